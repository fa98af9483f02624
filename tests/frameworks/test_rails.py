import pytest

MIGRATE = """
require "active_record"
ActiveRecord::Base.establish_connection(ENV["DATABASE_URL"])
ActiveRecord::Tasks::DatabaseTasks.migrations_paths = ActiveRecord::Migrator.migrations_paths
ActiveRecord::Tasks::DatabaseTasks.migrate
"""
STEPS = [
    "change_column :orders, :total, :bigint, using: 'total * 100'",
    "create_table(:shops) { |t| t.string :name }; add_reference :orders, :shop, foreign_key: true",
    "add_index :orders, :note; rename_column :orders, :note, :remark",
    "add_column :orders, :state, :string; raise unless update(\"UPDATE orders SET state = 'new'\") == 50000; change_column_null :orders, :state, false",
    "shop = Class.new(ActiveRecord::Base) { self.table_name = 'shops' }; shop.create!(name: 'a'); change_column :orders, :id, :bigint; shop.create!(name: shop.last.name + 'b')",
]
VERSIONS = "TABLE schema_migrations ORDER BY 1"


@pytest.fixture
def add(write, orders):
    write("migrate.rb", MIGRATE)

    def add(number, body, extra=""):
        text = f"class Step{number} < ActiveRecord::Migration[6.1]\n  {extra}\n  def up\n    {body}\n  end\nend\n"
        write(f"db/migrate/{number + 1}_step{number}.rb", text)

    return add


def test_it_ends_as_db_migrate_does(add, compare, ours):
    for number, body in enumerate(STEPS):
        add(number, body)
    add(9, "add_index :orders, :total, algorithm: :concurrently", "disable_ddl_transaction!")
    compare("ruby migrate.rb", "orders", [VERSIONS, "TABLE shops ORDER BY id"])
    assert [kind for kind, _ in ours.changes()].count("transform") >= 3


def test_a_deploy_that_dies_before_it_is_recorded_converts_once(add, ours):
    add(0, STEPS[0] + "; exit! 1", "disable_ddl_transaction!")
    ours.run("pgrecast run -- ruby migrate.rb", fails=True)
    add(0, STEPS[0], "disable_ddl_transaction!")
    ours.run("pgrecast run -- ruby migrate.rb")
    assert ours.rows("SELECT min(total), (SELECT count(*) FROM schema_migrations) FROM orders") == [(100, 1)]


def test_the_servers_error_reaches_rails(add, ours):
    add(0, STEPS[0].replace("bigint", "smallint"))
    assert "PG::NumericValueOutOfRange" in ours.run("pgrecast run -- ruby migrate.rb", fails=True)
    assert ours.rows(VERSIONS) == []
