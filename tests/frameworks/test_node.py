"""The frameworks that come from npm, each with its own command and its default use of transactions."""

import os

import pytest


@pytest.fixture(autouse=True)
def packages(tmp_path, orders):
    (tmp_path / "node_modules").symlink_to(os.environ["NODE_MODULES"])


def test_knex(write, compare):
    write("knexfile.js", "module.exports = {client: 'pg', connection: process.env.DATABASE_URL}")
    for name, body in [
        ("1_shops", "await knex.schema.createTable('shops', t => { t.increments(); t.string('name') }); await knex('shops').insert({name: 'a'})"),
        ("2_widen", "await knex.schema.alterTable('orders', t => { t.bigInteger('total').alter(); t.integer('shop').references('shops.id').index() })"),
        ("3_rename", "if (await knex.schema.hasColumn('orders', 'shop')) await knex.schema.alterTable('orders', t => t.renameColumn('note', 'remark'))"),
    ]:
        write(f"migrations/{name}.js", f"exports.up = async knex => {{ {body} }}; exports.down = async () => {{}}")
    histories = ["SELECT name, batch FROM knex_migrations ORDER BY id", "TABLE knex_migrations_lock", "TABLE shops"]
    compare("node_modules/.bin/knex migrate:latest", "orders", histories)


@pytest.mark.parametrize("flag", ["--hold", "--keep-old 1h"])
def test_knex_is_held_or_kept_with_its_history(write, ours, flag):
    write("knexfile.js", "module.exports = {client: 'pg', connection: process.env.DATABASE_URL}")
    write("migrations/1_widen.js", "exports.up = knex => knex.raw('ALTER TABLE orders ALTER total TYPE bigint'); exports.down = () => {}")
    state = "SELECT pg_typeof(total)::text, (SELECT count(*) FROM knex_migrations) FROM orders LIMIT 1"
    states = [[("integer", 0)], [("bigint", 1)]]
    ours.run(f"pgrecast run {flag} -- node_modules/.bin/knex migrate:latest")
    first = ours.rows(state)
    ours.run("pgrecast cutover orders" if flag == "--hold" else "pgrecast revert orders")
    assert [first, ours.rows(state)] == (states if flag == "--hold" else states[::-1])


def test_typeorm(write, compare):
    source = "new (require('typeorm').DataSource)({type: 'postgres', url: process.env.DATABASE_URL, migrations: ['migrations/*.js']})"
    write("source.js", f"exports.source = {source}")
    for number, body in enumerate(
        [
            "await runner.createTable(new Table({name: 'shops', columns: [{name: 'id', type: 'serial', isPrimary: true}]}))",
            "await runner.query('ALTER TABLE orders ALTER total TYPE bigint')",
            "await runner.addColumn('orders', new TableColumn({name: 'shop', type: 'int', isNullable: true}));"
            "await runner.createIndex('orders', new TableIndex({name: 'by_shop', columnNames: ['shop']}))",
        ]
    ):
        name = f"Step170000000000{number}"
        imports = "const {Table, TableColumn, TableIndex} = require('typeorm')"
        write(f"migrations/{name}.js", f"{imports}\nexports.{name} = class {name} {{ async up(runner) {{ {body} }} async down() {{}} }}")
    compare("node_modules/.bin/typeorm migration:run -d source.js", "orders", ["TABLE migrations ORDER BY id"])


def test_sequelize(write, compare):
    write("config/config.json", '{"development": {"use_env_variable": "DATABASE_URL", "dialect": "postgres"}}')
    for name, body in [
        ("1-widen", "await q.changeColumn('orders', 'total', {type: types.BIGINT, allowNull: false})"),
        (
            "2-state",
            "await q.sequelize.transaction(async transaction => {"
            "await q.addColumn('orders', 'state', types.ENUM('new', 'paid'), {transaction});"
            "await q.bulkUpdate('orders', {state: 'new'}, {}, {transaction});"
            "await q.addIndex('orders', ['state'], {transaction}) })",
        ),
    ]:
        write(f"migrations/{name}.js", f"exports.up = async (q, types) => {{ {body} }}")
    compare("node_modules/.bin/sequelize db:migrate", "orders", ['TABLE "SequelizeMeta" ORDER BY 1'])


SCHEMA = """
const {pgTable, serial, integer, bigint, text, index} = require('drizzle-orm/pg-core')
exports.orders = pgTable('orders', {id: serial().primaryKey(), total: integer(), note: text(), visits: integer().notNull().default(0)})
"""
DRIZZLE_HISTORY = "SELECT hash, created_at FROM drizzle.__drizzle_migrations ORDER BY id"


@pytest.fixture
def drizzle(write, ours, tmp_path):
    """A folder that drizzle-kit has generated. The first migration stands for the table that is there."""
    write("drizzle.config.js", "module.exports = {dialect: 'postgresql', schema: 'schema.js', dbCredentials: {url: process.env.DATABASE_URL}}")
    write("schema.js", SCHEMA)
    ours.run("node_modules/.bin/drizzle-kit generate --name first")
    (first,) = tmp_path.glob("drizzle/*first.sql")
    first.write_text(first.read_text().replace("CREATE TABLE", "CREATE TABLE IF NOT EXISTS"))
    widened = SCHEMA.replace("total: integer()", "total: bigint({mode: 'number'})")
    for schema in [widened, widened.replace("(0)})", "(0)}, t => [index('by_note').on(t.note)])")]:
        write("schema.js", schema)
        ours.run("node_modules/.bin/drizzle-kit generate")


def test_drizzle(drizzle, compare):
    compare("node_modules/.bin/drizzle-kit migrate", "orders", [DRIZZLE_HISTORY])


def test_migrate_takes_drizzles_folder(drizzle, ours, plain):
    ours.run("pgrecast migrate drizzle")
    ours.run("node_modules/.bin/drizzle-kit migrate")
    plain.run("node_modules/.bin/drizzle-kit migrate")
    assert ours.schema() == plain.schema()
    assert ours.rows(DRIZZLE_HISTORY) == plain.rows(DRIZZLE_HISTORY)
    assert ours.changes() == [("transform", "completed"), ("recipe", "completed")]
