import pytest

SETTINGS = """
import os
SECRET_KEY = "test"
INSTALLED_APPS = [f"django.contrib.{name}" for name in "admin auth contenttypes flatpages redirects sessions sites".split()] + ["shop"]
DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": os.environ["PGDATABASE"]}}
"""
INITIAL = """
    migrations.CreateModel("Customer", [("id", models.AutoField(primary_key=True)), ("name", models.TextField())]),
    migrations.CreateModel("Order", [
        ("id", models.AutoField(primary_key=True)),
        ("total", models.IntegerField()),
        ("visits", models.IntegerField(db_default=0)),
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
TEXTBOOK = """
    migrations.AddField("Order", "code", models.TextField(null=True)),
    migrations.RunPython(lambda apps, _: [
        setattr(order, "code", str(order.id)) or order.save() for order in apps.get_model("shop", "Order").objects.all()
    ]),
    migrations.AlterField("Order", "code", models.TextField()),
"""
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
THEIRS = "python -m django migrate --skip-checks --settings=settings"
OURS = f"pgrecast run -- {THEIRS}"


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
def project(write, add, ours):
    write("settings.py", SETTINGS)
    # Django makes content types only for an app that has this module.
    write("shop/models.py", "")
    write("shop/__init__.py", "")
    write("shop/migrations/__init__.py", "")
    add(INITIAL)
    ours.run(OURS)


@pytest.fixture
def big(ours, plain):
    plain.run(THEIRS)
    for database in [ours, plain]:
        database.rows(ROWS)


def test_the_contrib_apps_migrate_on_a_fresh_database_with_no_catalog(ours, plain):
    plain.run(THEIRS)
    assert ours.schema() == plain.schema()
    assert ours.rows(HISTORY) == plain.rows(HISTORY)
    assert ours.rows("SELECT to_regnamespace('recast')") == [(None,)]


def test_it_ends_as_migrate_does(add, big, compare, ours):
    add(WIDEN + 'migrations.AddField("Order", "status", models.CharField(max_length=9, default="100%", db_index=True)),')
    add('migrations.AlterField("Order", "note", models.CharField(max_length=50, default="none")),')
    add(DOUBLE)
    add('migrations.AlterField("Customer", "id", models.BigAutoField(primary_key=True)),')
    add('AddIndexConcurrently("Order", models.Index(fields=["total"], name="by_total")),', "atomic = False")
    add('migrations.RenameModel("Customer", "Client"), migrations.RunSQL("SELECT 1 -- no semicolon"),')
    add(
        'migrations.RenameField("Order", "customer", "buyer"),'
        'migrations.AlterField("Order", "buyer", models.ForeignKey("Client", models.CASCADE, db_constraint=False))'
    )
    compare(THEIRS, "shop_order", [HISTORY, "TABLE django_content_type ORDER BY id", "TABLE auth_permission ORDER BY id"])
    assert [kind for kind, _ in ours.changes()][:3] == ["transform"] * 3


def test_the_usual_operations_end_as_under_migrate(add, big, compare):
    for operations in USUAL:
        add(operations)
    compare(THEIRS, "shop_order", [HISTORY])


def test_the_deploy_after_a_killed_one_applies_a_migration_once(add, big, ours):
    # An index is deferred SQL, after which Django records the migration in a transaction of its own.
    add(WIDEN + 'migrations.RunSQL("UPDATE shop_order SET total = total * 2"), migrations.AddField("Order", "x", models.SlugField(null=True))')
    ours.run(f"PGRECAST_FAILPOINT=copying:SIGKILL pgrecast run --lease-ttl 1s -- {THEIRS}", fails=True)
    ours.run(OURS)
    assert ours.rows("SELECT max(total) FROM shop_order") == [(100_000,)]
    assert ours.rows(HISTORY).count(("shop", "0002_step")) == 1


def test_a_migration_that_fails_is_neither_applied_nor_recorded(add, big, ours):
    before = ours.schema(), ours.rows(HISTORY)
    add('migrations.AddField("Order", "x", models.TextField(null=True)), migrations.AlterField("Order", "total", models.SmallIntegerField()),')
    assert "DataError: smallint out of range" in ours.run(OURS, fails=True)
    assert (ours.schema(), ours.rows(HISTORY)) == before


def test_code_between_two_changes_runs_on_a_small_table(add, ours):
    ours.rows(ROWS.replace("50000", "50"))
    add(TEXTBOOK)
    ours.run(OURS)
    assert ours.rows("SELECT count(*) FROM shop_order WHERE code = id::text") == [(50,)]


def test_code_between_two_changes_of_a_big_table_is_told_to_split(add, big, ours):
    before = ours.schema(), ours.rows(HISTORY)
    add(TEXTBOOK)
    assert "put RunPython in a migration by itself" in ours.run(OURS, fails=True)
    assert (ours.schema(), ours.rows(HISTORY)) == before


def test_a_dry_run_prints_the_plans_and_changes_nothing(add, big, ours):
    before = ours.schema(), ours.rows(HISTORY)
    add(WIDEN)
    add('migrations.RemoveField("Order", "note")')
    assert "transform" in ours.run(f"pgrecast run --dry-run --deny dml -- {THEIRS}")
    assert "drop" in ours.run(f"pgrecast run --dry-run --deny drop -- {THEIRS}", fails=True)
    assert (ours.schema(), ours.rows(HISTORY)) == before
