import pytest

INITIAL = """
    op.create_table("orders", sa.Column("id", sa.Integer, primary_key=True), sa.Column("total", sa.Integer))
    op.add_column("orders", sa.Column("visits", sa.Integer, server_default="0"))
    op.execute("INSERT INTO orders (total) SELECT generate_series(1, 50000)")
"""
CENTS = """
    op.add_column("orders", sa.Column("cents", sa.BigInteger))
    op.execute("UPDATE orders SET cents = total * 100")
    op.alter_column("orders", "cents", nullable=False)
    op.drop_column("orders", "total")
"""
CONSTRAIN = """
    op.create_unique_constraint("one_price", "orders", ["cents"])
    op.create_check_constraint("positive", "orders", "cents > 0")
"""
CONCURRENTLY = """
    with op.get_context().autocommit_block():
        op.create_index("by_both", "orders", ["cents", "id"], postgresql_concurrently=True)
"""
REFER = """
    op.create_table("shops", sa.Column("id", sa.Integer, primary_key=True), sa.Column("kind", sa.Enum("a", "b", name="kind")))
    op.add_column("orders", sa.Column("shop_id", sa.Integer, sa.ForeignKey("shops.id"), index=True))
    op.add_column("orders", sa.Column("state", sa.Text, nullable=False, server_default="new", comment="100%"))
"""
ENUMERATE = """
    sa.Enum("new", "paid", name="state").create(op.get_bind())
    op.alter_column("orders", "state", server_default=None)
    op.alter_column("orders", "state", type_=sa.Enum(name="state"), postgresql_using="state::state")
"""
WIDEN = """
    op.alter_column("orders", "id", type_=sa.BigInteger)
"""
UPGRADE = "alembic upgrade head"
VERSION = "TABLE alembic_version"


@pytest.fixture
def add(write):
    """Adds a revision after the last."""
    revisions = [None]

    def add(body):
        revisions.append(f"r{len(revisions)}")
        write(
            f"alembic/versions/{revisions[-1]}.py",
            "import sqlalchemy as sa\nfrom alembic import op\n"
            f"down_revision, revision = {revisions[-2:]}\ndef upgrade():{body}",
        )

    return add


@pytest.fixture(autouse=True)
def project(add, ours, plain, tmp_path):
    """Makes the project that `alembic init` makes, with the connection left to the environment."""
    ours.run("alembic init alembic")
    for name, old, new in [
        ("alembic.ini", "driver://user:pass@localhost/dbname", "postgresql+psycopg://"),
        ("alembic/env.py", "connection=connection,", "connection=connection, transaction_per_migration=True,"),
    ]:
        text = (tmp_path / name).read_text()
        assert old in text
        (tmp_path / name).write_text(text.replace(old, new))
    add(INITIAL)
    ours.run(f"pgrecast run -- {UPGRADE}")
    plain.run(UPGRADE)


def test_it_ends_as_upgrade_does(add, compare, ours):
    for body in [CENTS, CONSTRAIN, CONCURRENTLY, REFER, ENUMERATE, WIDEN]:
        add(body)
    compare(UPGRADE, "orders", [VERSION])
    assert [kind for kind, _ in ours.changes()] == ["transform", "recipe", "recipe", "recipe", "transform", "transform"]


def test_an_interrupted_deploy_goes_on(add, ours):
    add(CENTS)
    add(WIDEN)
    ours.run(f"PGRECAST_FAILPOINT=copying:SIGKILL pgrecast run --lease-ttl 1s -- {UPGRADE}", fails=True)
    assert ours.rows(VERSION) == [("r1",)]
    ours.run(f"pgrecast run -- {UPGRADE}")
    assert ours.rows("SELECT version_num, max(cents) FROM alembic_version, orders GROUP BY 1") == [("r3", 5_000_000)]
    assert ours.changes() == [("transform", "completed")] * 2
