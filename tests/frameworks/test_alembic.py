import pytest

INITIAL = """
    op.create_table("orders", sa.Column("id", sa.Integer, primary_key=True), sa.Column("total", sa.Integer))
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
def deploy(add, guide, ours, tmp_path):
    """Makes the project that `alembic init` makes, and gives the guide's lines."""
    ours.run("alembic init alembic")
    for name, old, new in [
        ("alembic.ini", "driver://user:pass@localhost/dbname", "postgresql+psycopg://"),
        ("alembic/env.py", "literal_binds=True,", "literal_binds=True, transaction_per_migration=True,"),
    ]:
        text = (tmp_path / name).read_text()
        assert old in text
        (tmp_path / name).write_text(text.replace(old, new))
    add(INITIAL)
    ours.run(guide("Alembic", "sh"))
    return guide("Alembic", "sh")


def test_it_ends_as_upgrade_does(add, deploy, ours, plain):
    for body in [CENTS, CONSTRAIN, CONCURRENTLY, REFER, ENUMERATE, WIDEN]:
        add(body)
    # The second deploy has nothing to do.
    ours.run(deploy)
    ours.run(deploy)
    plain.run("alembic upgrade head")

    assert ours.schema() == plain.schema()
    for query in [VERSION, "TABLE orders ORDER BY id"]:
        assert ours.rows(query) == plain.rows(query)
    kinds = ["transform", "recipe", "recipe", "recipe", "transform", "transform"]
    assert ours.changes() == [(kind, "completed") for kind in kinds]


def test_a_revision_that_fails_is_neither_applied_nor_recorded(add, deploy, ours):
    before = ours.schema()
    add(CENTS.replace("BigInteger", "SmallInteger"))
    assert "22003" in ours.run(deploy, fails=True)
    assert (ours.schema(), ours.rows(VERSION)) == (before, [("r1",)])


def test_an_interrupted_deploy_goes_on(add, deploy, ours):
    add(CENTS)
    add(WIDEN)
    ours.run(f"export PGRECAST_FAILPOINT=copying:SIGKILL\n{deploy.strip()} --lease-ttl 1s", fails=True)
    assert ours.rows(VERSION) == [("r1",)]
    ours.run(deploy)
    assert ours.rows("SELECT version_num, max(cents) FROM alembic_version, orders GROUP BY 1") == [("r3", 5_000_000)]
    assert ours.changes() == [("transform", "completed")] * 2


def test_a_revision_that_reads_rows_stops_the_deploy_before_any_change(add, deploy, ours):
    add(WIDEN)
    add('\n    op.get_bind().execute(sa.text("SELECT 1")).fetchall()')
    assert "AttributeError" in ours.run(deploy, fails=True)
    assert ours.rows(VERSION) == [("r1",)]
