"""One folder goes through the real tool and pgrecast in turns."""

import pytest

STEPS = [
    "CREATE TABLE ran (at serial, n int); INSERT INTO ran (n) VALUES (1);"
    "CREATE TABLE big (id int PRIMARY KEY, n int); INSERT INTO big SELECT g, g FROM generate_series(1, 40000) g;",
    "ALTER TABLE big ALTER n TYPE bigint; INSERT INTO ran (n) VALUES (2);",
    "INSERT INTO ran (n) VALUES (3);",
    "CREATE INDEX CONCURRENTLY big_n ON big (n);",
    "INSERT INTO ran (n) VALUES (5);",
]
DOWN = "DELETE FROM ran WHERE n = 5;"


def dbmate_files(number, up):
    options = " transaction:false" if "CONCURRENTLY" in up else ""
    return {f"2024010100000{number}_step.sql": f"-- migrate:up{options}\n{up}\n\n-- migrate:down\n{DOWN}\n"}


def diesel_files(number, up):
    files = {"up.sql": up, "down.sql": DOWN}
    if "CONCURRENTLY" in up:
        files["metadata.toml"] = "run_in_transaction = false\n"
    return {f"2024-01-01-00000{number}_step/{name}": text for name, text in files.items()}


DBMATE = "dbmate --no-dump-schema --migrations-dir migrations"
DIESEL = "diesel migration --migration-dir migrations"
RUNNERS = {
    "dbmate": (dbmate_files, f"{DBMATE} migrate", f"{DBMATE} rollback"),
    "diesel": (diesel_files, f"{DIESEL} run", f"{DIESEL} revert"),
}


@pytest.mark.parametrize("first", [0, 1], ids=["tool first", "pgrecast first"])
@pytest.mark.parametrize("tool", RUNNERS)
def test_each_accepts_the_others_history(tool, first, write, ours, plain):
    files_of, migrate, roll_back = RUNNERS[tool]
    for database in ours, plain:
        database.environment["DATABASE_URL"] += "?sslmode=disable"
    runners = [migrate, "pgrecast migrate migrations"]

    for number, up in enumerate(STEPS):
        for name, text in files_of(number, up).items():
            write(f"migrations/{name}", text)
        # The second has nothing left to do.
        ours.run(runners[(first + number) % 2])
        ours.run(runners[(first + number + 1) % 2])
    ours.run(roll_back)
    assert "4 applied and 1 pending" in ours.run("pgrecast migrate migrations --status")
    ours.run(runners[1])

    plain.run(migrate)
    assert ours.rows("SELECT n FROM ran ORDER BY at") == [(1,), (2,), (3,), (5,)]
    assert ours.schema() == plain.schema()
