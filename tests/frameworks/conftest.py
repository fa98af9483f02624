"""A throwaway server, and ways to run frameworks against it."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
import uuid
from pathlib import Path

import psycopg
import pytest

PASSWORD = uuid.uuid4().hex


class Database:
    def __init__(self, server, directory):
        self.directory = directory
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("PG") and k != "DATABASE_URL"}
        self.environment |= {"PGHOST": "127.0.0.1", "PGPORT": str(server), "PGUSER": "postgres", "PGPASSWORD": PASSWORD}
        self.environment["PGDATABASE"] = f"test_{uuid.uuid4().hex}"
        self.url = f"postgresql://postgres:{PASSWORD}@127.0.0.1:{server}/{self.environment['PGDATABASE']}"
        self.environment["DATABASE_URL"] = self.url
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
        return psycopg.connect(self.url, autocommit=True)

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
def server():
    """The port of a server on the loopback interface, which some drivers need."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    directory = tempfile.mkdtemp()
    # The server refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    if user:
        shutil.chown(directory, user)

    def run(*command):
        subprocess.run(command, cwd=directory, user=user, check=True, stdout=subprocess.DEVNULL)

    Path(directory, "password").write_text(PASSWORD)
    run("initdb", "--no-sync", "--auth=scram-sha-256", "--pwfile=password", "--username=postgres", "--encoding=UTF8", "--locale=C", "data")
    run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", f"-k {directory} -c listen_addresses=127.0.0.1 -c fsync=off -p {port}")
    yield port
    run("pg_ctl", "stop", "-D", "data", "-m", "immediate")
    shutil.rmtree(directory)


@pytest.fixture
def ours(server, tmp_path):
    """The database that is migrated through pgrecast."""
    return Database(server, tmp_path)


@pytest.fixture
def plain(server, tmp_path):
    """The database that the framework migrates by itself."""
    return Database(server, tmp_path)


@pytest.fixture
def compare(ours, plain):
    """Runs a command through pgrecast while `table` is written, and alone after the same writes. Both must end alike."""

    def compare(command, table, histories=()):
        writes, failures, stop = [], [], threading.Event()

        def write_on():
            with ours.connect() as connection:
                for row in itertools.takewhile(lambda _: not stop.wait(0.005), itertools.count(1)):
                    writes.append(f"UPDATE {table} SET visits = visits + 1 WHERE id = {row}")
                    try:
                        assert connection.execute(writes[-1]).rowcount == 1
                    except Exception as failure:
                        failures.append(failure)

        writer = threading.Thread(target=write_on)
        writer.start()
        try:
            ours.run(f"pgrecast run -- {command}")
        finally:
            stop.set()
            writer.join()
        assert writes and not failures
        plain.rows(";".join(writes))
        plain.run(command)
        assert ours.schema() == plain.schema()
        for query in [f"TABLE {table} ORDER BY id", *histories]:
            assert ours.rows(query) == plain.rows(query), query
        assert {state for _, state in ours.changes()} == {"completed"}
        assert not ours.rows("SELECT datname FROM pg_database WHERE datname ^@ 'pgrecast_clone'")

    return compare


@pytest.fixture
def orders(ours, plain):
    """A big table, for a framework that keeps no state of its own about the schema."""
    for database in [ours, plain]:
        database.rows(
            """CREATE TABLE orders (id serial PRIMARY KEY, total int, note text, visits int NOT NULL DEFAULT 0);
               INSERT INTO orders (total, note) SELECT g, 'order ' || g FROM generate_series(1, 50000) g"""
        )


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    return write
