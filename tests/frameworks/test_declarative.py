"""The blocks of docs/declarative.md, as they are written there."""

import os
import re
from pathlib import Path

import pytest

GUIDE = (Path(__file__).parents[2] / "docs/declarative.md").read_text()
(PROFILE,) = re.findall(r"```text\n(.*?)```", GUIDE, re.S)
PLAN, APPLY, CHECK = re.findall(r"```bash\n(.*?)```", GUIDE, re.S)

DEPLOYED = "CREATE TABLE orders (id serial PRIMARY KEY, total int, note text, visits int NOT NULL DEFAULT 0);"
WIDENED = DEPLOYED.replace("total int", "total bigint")


@pytest.fixture
def plan(ours, plain, orders, write, tmp_path):
    """Plans the way to a schema, with `plain` as the scratch database."""
    (tmp_path / "node_modules").symlink_to(os.environ["NODE_MODULES"])
    write("profile.json", PROFILE)
    ours.environment["SCRATCH_URL"] = plain.url

    def plan(schema):
        write("schema.sql", schema)
        plain.run("dropdb $PGDATABASE && createdb")
        ours.run(PLAN)

    return plan


def test_a_plan_is_applied_online(plan, ours, plain):
    rows = ours.rows("TABLE orders ORDER BY id")
    plan(WIDENED + "CREATE INDEX by_note ON orders (note);")
    ours.run(APPLY)
    assert ours.schema() == plain.schema()
    assert ours.rows("TABLE orders ORDER BY id") == rows
    assert ours.changes() == [("transform", "completed"), ("recipe", "completed")]

    plan(WIDENED + "CREATE INDEX by_note ON orders (note);")
    assert "completed" not in ours.run(APPLY)


def test_a_plan_of_several_files_runs_in_order(plan, ours, plain, tmp_path):
    ours.rows("CREATE TYPE state AS ENUM ('new')")
    plan("CREATE TYPE state AS ENUM ('new', 'paid');" + DEPLOYED.replace("0)", "0, state state DEFAULT 'paid')"))
    ours.run(APPLY)
    assert len(list(tmp_path.glob("step_*.sql"))) > 1
    assert ours.schema() == plain.schema()


def test_a_rename_drops_nothing(plan, ours):
    before = ours.schema()
    plan(DEPLOYED.replace("note", "remark"))
    assert "--allow-drops" in ours.run(APPLY, fails=True)
    assert ours.schema() == before


def test_a_change_under_way_is_not_drift(plan, ours):
    ours.run("pgrecast apply --hold --keep-old 1h 'ALTER TABLE orders ALTER total TYPE bigint'")
    assert ours.rows("SELECT tgname FROM pg_trigger WHERE tgrelid = 'orders'::regclass")
    plan(DEPLOYED)
    ours.run(CHECK)

    ours.run("pgrecast cutover orders")
    plan(WIDENED)
    ours.run(CHECK)


def test_a_trigger_made_by_hand_is_drift(plan, ours):
    ours.rows("CREATE TRIGGER by_hand BEFORE UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()")
    ours.run("pgrecast apply --hold 'ALTER TABLE orders ALTER total TYPE bigint'")
    plan(DEPLOYED)
    (difference,) = ours.run(f"({CHECK}) >&2", fails=True).splitlines()
    assert difference.startswith('DROP TRIGGER "by_hand"')
