import pytest

MIGRATE = """
require "active_record"
ActiveRecord::Base.establish_connection(adapter: "postgresql", database: ENV["PGDATABASE"])
ActiveRecord::Tasks::DatabaseTasks.migrations_paths = ActiveRecord::Migrator.migrations_paths
ActiveRecord::Tasks::DatabaseTasks.migrate
"""
ORDERS = "CREATE TABLE orders (id serial PRIMARY KEY, total int); INSERT INTO orders (total) SELECT generate_series(1, 50000)"
FILE = "db/migrate/20240101000000_widen_order_totals.rb"
STATE = "SELECT pg_typeof(total)::text, (SELECT count(*) FROM schema_migrations) FROM orders LIMIT 1"


@pytest.fixture(autouse=True)
def project(write, ours, monitor):
    write("migrate.rb", MIGRATE)
    ours.rows(ORDERS)


def test_the_change_is_made_online_and_then_recorded(write, guide, ours):
    write(FILE, guide("Rails and others", "ruby"))
    for _ in range(2):
        ours.run("ruby migrate.rb")
    assert ours.rows(STATE) == [("bigint", 1)]
    assert ours.changes() == [("transform", "completed")]


def test_a_deploy_that_dies_before_it_is_recorded_converts_once(write, guide, ours):
    write(FILE, guide("Rails and others", "ruby").replace("    SQL\n", "    SQL\n    exit! 1\n"))
    ours.run("ruby migrate.rb", fails=True)
    write(FILE, guide("Rails and others", "ruby"))
    ours.run("ruby migrate.rb")
    assert ours.rows("SELECT min(total), (SELECT count(*) FROM schema_migrations) FROM orders") == [(100, 1)]


@pytest.mark.parametrize(
    "old, new, error",
    [("bigint", "smallint", "PG::NumericValueOutOfRange"), ("disable_ddl_transaction!", "", "PG::ActiveSqlTransaction")],
)
def test_a_call_that_fails_is_not_recorded(write, guide, ours, old, new, error):
    write(FILE, guide("Rails and others", "ruby").replace(old, new))
    assert error in ours.run("ruby migrate.rb", fails=True)
    assert ours.rows(STATE) == [("integer", 0)]
