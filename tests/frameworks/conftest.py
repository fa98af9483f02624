"""A throwaway server, and ways to run the guides against it."""

import os
import re
import shutil
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import psycopg
import pytest

GUIDES = (Path(__file__).parents[2] / "docs/frameworks.md").read_text()


class Database:
    def __init__(self, sockets, directory):
        self.directory = directory
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("PG") and k != "DATABASE_URL"}
        self.environment |= {"PGHOST": sockets, "PGUSER": "postgres", "PGDATABASE": f"test_{uuid.uuid4().hex}"}
        self.run("createdb")

    def run(self, script, fails=False):
        """Runs a shell script in the project, and returns what it prints, or else its error."""
        ended = subprocess.run(
            ["sh", "-c", script], cwd=self.directory, env=self.environment, capture_output=True, text=True, timeout=300
        )
        assert (ended.returncode != 0) == fails, ended.stdout + ended.stderr
        return ended.stderr if fails else ended.stdout

    def start(self, command):
        return subprocess.Popen(command.split(), cwd=self.directory, env=self.environment)

    def connect(self):
        host, name = self.environment["PGHOST"], self.environment["PGDATABASE"]
        return psycopg.connect(host=host, user="postgres", dbname=name, autocommit=True)

    def rows(self, sql):
        with self.connect() as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else None

    def until(self, query):
        """Waits for a query to have a row."""
        deadline = time.monotonic() + 60
        while not self.rows(query):
            assert time.monotonic() < deadline, query
            time.sleep(0.05)

    def schema(self):
        dump = self.run("pg_dump --schema-only --exclude-schema=recast")
        return [line for line in dump.splitlines() if line and not line.startswith(("--", "\\"))]

    def changes(self):
        return self.rows("SELECT kind, state FROM recast.transforms ORDER BY created_at")


@pytest.fixture(scope="session")
def sockets():
    """The directory of a server that listens on no port."""
    directory = tempfile.mkdtemp()
    # The server refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    if user:
        shutil.chown(directory, user)

    def run(*command):
        subprocess.run(command, cwd=directory, user=user, check=True, stdout=subprocess.DEVNULL)

    run("initdb", "--no-sync", "--auth=trust", "--username=postgres", "--encoding=UTF8", "--locale=C", "data")
    run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", f"-k {directory} -c listen_addresses= -c fsync=off -p 5432")
    yield directory
    run("pg_ctl", "stop", "-D", "data", "-m", "immediate")
    shutil.rmtree(directory)


@pytest.fixture
def ours(sockets, tmp_path):
    """The database that the guide migrates."""
    return Database(sockets, tmp_path)


@pytest.fixture
def plain(sockets, tmp_path):
    """The database that the framework migrates by itself."""
    return Database(sockets, tmp_path)


@pytest.fixture
def monitor(ours):
    ours.run("pgrecast install")
    with ours.start("pgrecast monitor") as process:
        yield
        process.terminate()


@pytest.fixture
def guide():
    """Gives the first block of a language under a heading."""
    return lambda heading, language: re.search(rf"## {heading}\n.*?```{language}\n(.*?)```", GUIDES, re.S)[1]


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    return write
