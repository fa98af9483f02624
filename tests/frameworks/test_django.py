import pytest

SETTINGS = """
import os
SECRET_KEY = "test"
INSTALLED_APPS = ["django.contrib.contenttypes", "django.contrib.auth", "shop"]
DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": os.environ["PGDATABASE"]}}
"""
INITIAL = """
    migrations.CreateModel("Customer", [("id", models.AutoField(primary_key=True)), ("name", models.TextField())]),
    migrations.CreateModel("Order", [
        ("id", models.AutoField(primary_key=True)),
        ("total", models.IntegerField()),
        ("note", models.CharField(max_length=50, null=True)),
        ("customer", models.ForeignKey("Customer", models.CASCADE)),
    ]),
"""
ROWS = """
    INSERT INTO shop_customer (name) SELECT 'customer ' || g FROM generate_series(1, 100) g;
    INSERT INTO shop_order (total, customer_id) SELECT g, g % 100 + 1 FROM generate_series(1, 50000) g
"""
WIDEN = 'migrations.AlterField("Order", "total", models.BigIntegerField()),'
DOUBLE = 'migrations.RunPython(lambda apps, _: apps.get_model("shop", "Order").objects.filter(id=1).update(total=2)),'
USUAL = [
    """migrations.CreateModel("Shop", [("id", models.BigAutoField(primary_key=True)), ("name", models.SlugField())]),
       migrations.AddField("Order", "shop", models.ForeignKey("Shop", models.CASCADE, null=True))""",
    'migrations.AddField("Order", "watchers", models.ManyToManyField("Customer", related_name="+"))',
    'migrations.AddField("Order", "code", models.CharField(max_length=9, null=True, unique=True))',
    'migrations.AddField("Order", "items", models.PositiveIntegerField(default=1))',
    'migrations.AddField("Order", "paid", models.BooleanField(db_default=False))',
    'migrations.AddIndex("Order", models.Index(fields=["-total", "note"], name="by_total"))',
    'migrations.AddConstraint("Order", models.CheckConstraint(condition=models.Q(total__gt=0), name="positive"))',
    'migrations.AlterUniqueTogether("Order", {("customer", "total")})',
    'migrations.AlterField("Order", "customer", models.ForeignKey("Customer", models.CASCADE, null=True))',
    'migrations.AlterField("Order", "customer", models.ForeignKey("Customer", models.CASCADE))',
    'migrations.AlterField("Order", "code", models.TextField(null=True, unique=True))',
    'migrations.AlterField("Order", "note", models.CharField(max_length=20, null=True, db_index=True))',
    'migrations.AlterField("Order", "id", models.BigAutoField(primary_key=True))',
    'migrations.AlterField("Order", "total", models.DecimalField(max_digits=12, decimal_places=2))',
    """migrations.AddField("Order", "twice", models.GeneratedField(
           expression=models.F("items") * 2, output_field=models.IntegerField(), db_persist=True))""",
    'migrations.RenameField("Order", "note", "remark"), migrations.RemoveField("Order", "shop"), migrations.DeleteModel("Shop")',
]
HISTORY = "SELECT app, name FROM django_migrations ORDER BY id"
OURS = "python -m django recast_migrate --settings=settings"
THEIRS = "python -m django migrate --settings=settings"


@pytest.fixture
def add(write):
    """Adds a migration after the last."""
    names = []

    def add(operations, extra=""):
        dependencies = [("shop", name) for name in names[-1:]]
        names.append(f"{len(names) + 1:04}_step")
        write(
            f"shop/migrations/{names[-1]}.py",
            "from django.contrib.postgres.operations import AddIndexConcurrently\n"
            "from django.db import migrations, models\n"
            "class Migration(migrations.Migration):\n"
            f"    dependencies = {dependencies}\n    {extra}\n    operations = [{operations}]\n",
        )

    return add


@pytest.fixture(autouse=True)
def project(write, add, guide, ours, monitor):
    write("settings.py", SETTINGS)
    # Django makes content types only for an app that has this module.
    write("shop/models.py", "")
    write("shop/__init__.py", "")
    write("shop/migrations/__init__.py", "")
    write("shop/management/commands/recast_migrate.py", guide("Django", "python"))
    add(INITIAL)
    ours.run(OURS)
    ours.rows(ROWS)


def test_it_ends_as_migrate_does(add, ours, plain):
    plain.run(THEIRS)
    plain.rows(ROWS)
    add(WIDEN + 'migrations.AddField("Order", "status", models.CharField(max_length=9, default="100%", db_index=True)),')
    add('migrations.AlterField("Order", "note", models.CharField(max_length=50, default="none")),')
    add(DOUBLE)
    add('migrations.AlterField("Customer", "id", models.BigAutoField(primary_key=True)),')
    add('AddIndexConcurrently("Order", models.Index(fields=["total"], name="by_total")),', "atomic = False")
    add('migrations.RenameModel("Customer", "Client"), migrations.RunSQL("SELECT 1 -- no semicolon"),')
    add('migrations.AlterModelOptions("Order", {"ordering": ["id"]}),')
    ours.run(OURS)
    plain.run(THEIRS)

    assert ours.schema() == plain.schema()
    for query in [HISTORY, "TABLE shop_order ORDER BY id", "TABLE django_content_type ORDER BY id", "TABLE auth_permission ORDER BY id"]:
        assert ours.rows(query) == plain.rows(query)
    assert ours.changes() == [("transform", "completed")] * 3 + [("recipe", "completed")] * 2
    assert "No migrations to apply" in ours.run(THEIRS)


def test_the_usual_operations_end_as_under_migrate(add, ours, plain):
    plain.run(THEIRS)
    plain.rows(ROWS)
    for operations in USUAL:
        add(operations)
    ours.run(OURS)
    plain.run(THEIRS)

    assert ours.schema() == plain.schema()
    for query in [HISTORY, "TABLE shop_order ORDER BY id"]:
        assert ours.rows(query) == plain.rows(query)
    assert {state for _, state in ours.changes()} == {"completed"}


@pytest.mark.parametrize("is_noticed", [False, True])
def test_the_deploy_after_a_killed_one_applies_a_migration_once(add, ours, is_noticed):
    add(WIDEN + 'migrations.RunSQL("UPDATE shop_order SET total = total * 2"),')
    with ours.connect() as reader:
        # The swap waits for this snapshot.
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        with ours.start(OURS) as killed:
            ours.until("SELECT 1 FROM recast.transforms WHERE waiting_for LIKE '%snapshot%'")
            killed.kill()
        if is_noticed:
            ours.until("SELECT 1 FROM recast.submissions WHERE state = 'cancelled'")
        (submitted,) = ours.rows("SELECT count(*) FROM recast.submissions")[0]
        deploy = ours.start(OURS)
        ours.until(f"SELECT 1 FROM recast.submissions OFFSET {submitted}")
    assert deploy.wait(timeout=120) == 0
    assert ours.rows("SELECT max(total) FROM shop_order") == [(100_000,)]
    assert ours.rows(HISTORY).count(("shop", "0002_step")) == 1


def test_a_migration_that_fails_is_neither_applied_nor_recorded(add, ours):
    before = ours.schema(), ours.rows(HISTORY)
    add('migrations.AddField("Order", "x", models.TextField(null=True)), migrations.AlterField("Order", "total", models.SmallIntegerField()),')
    assert "smallint out of range" in ours.run(OURS, fails=True)
    assert (ours.schema(), ours.rows(HISTORY)) == before
    assert ours.changes() == [("transform", "failed")]


@pytest.mark.parametrize(
    "operations, message",
    [
        (WIDEN + DOUBLE, "mixes RunPython"),
        (f"{WIDEN} migrations.SeparateDatabaseAndState([{DOUBLE}])", "mixes RunPython"),
        (
            'migrations.RenameField("Order", "customer", "buyer"),'
            'migrations.AlterField("Order", "buyer", models.ForeignKey("Customer", models.CASCADE, db_constraint=False))',
            "has just made or renamed",
        ),
    ],
)
def test_what_cannot_be_written_as_sql_is_refused_and_left_to_migrate(add, ours, operations, message):
    before = ours.schema(), ours.rows(HISTORY), ours.rows("SELECT sum(total) FROM shop_order")
    add(operations)
    assert message in ours.run(OURS, fails=True)
    assert (ours.schema(), ours.rows(HISTORY), ours.rows("SELECT sum(total) FROM shop_order")) == before
    ours.run(f"{THEIRS} shop 0002")
    assert "No migrations to apply" in ours.run(OURS)
