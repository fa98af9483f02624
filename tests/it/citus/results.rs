//! The same result as plain DDL on Citus, or a refusal at `plan`.

use super::Citus;
use crate::support::{assert_same, folder, path};

const TABLES: &str = "
    CREATE SCHEMA app;
    CREATE TABLE app.countries (code text PRIMARY KEY, people int);
    SELECT create_reference_table('app.countries');
    INSERT INTO app.countries VALUES ('de', 1), ('fr', 2);
    CREATE TABLE app.orders (tenant int, gone int, id bigserial, n int CHECK (n > 0), country text, note text DEFAULT 'x',
                             PRIMARY KEY (tenant, id)) WITH (fillfactor = 90);
    ALTER TABLE app.orders DROP gone;
    SELECT create_distributed_table('app.orders', 'tenant');
    ALTER TABLE app.orders ADD CONSTRAINT placed FOREIGN KEY (country) REFERENCES app.countries;
    CREATE INDEX by_n ON app.orders (n);
    INSERT INTO app.orders (tenant, n, country) SELECT g % 50, g, 'de' FROM generate_series(1, 20000) g;
    CREATE TABLE app.lines (tenant int, line serial, order_id bigint, amount int);
    SELECT create_distributed_table('app.lines', 'tenant');
    ALTER TABLE app.lines ADD CONSTRAINT belongs FOREIGN KEY (tenant, order_id) REFERENCES app.orders ON DELETE CASCADE;
    INSERT INTO app.lines (tenant, order_id, amount) SELECT g % 50, g, g FROM generate_series(1, 20000) g;";

const PARTITIONED: &str = "
    CREATE TABLE app.events (tenant int, day int, n int, PRIMARY KEY (tenant, day, n), size int) PARTITION BY RANGE (day);
    SELECT create_distributed_table('app.events', 'tenant');
    CREATE TABLE app.events_a PARTITION OF app.events FOR VALUES FROM (0) TO (5);
    CREATE TABLE app.events_b PARTITION OF app.events FOR VALUES FROM (5) TO (10);
    CREATE INDEX by_size ON app.events (size);
    INSERT INTO app.events SELECT g % 50, g % 10, g, g FROM generate_series(1, 30000) g;";

const DEPENDENTS: &str = "
    CREATE VIEW app.notes AS SELECT tenant, note FROM app.orders;
    ALTER TABLE app.orders ENABLE ROW LEVEL SECURITY;
    CREATE POLICY own ON app.orders USING (tenant = 1);
    GRANT SELECT ON app.orders TO PUBLIC;
    COMMENT ON TABLE app.orders IS 'Orders';
    CREATE STATISTICS app.pairs ON tenant, note FROM app.orders;
    CREATE FUNCTION app.pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
    SET citus.enable_unsafe_triggers = on;
    CREATE TRIGGER pass BEFORE INSERT ON app.orders FOR EACH ROW EXECUTE FUNCTION app.pass();";

const SINGLE_SHARD: &str = "
    CREATE TABLE app.single (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, n int);
    SELECT create_distributed_table('app.single', NULL);
    SELECT citus_move_shard_placement(shardid, own.nodeid, first.nodeid, 'block_writes')
    FROM pg_dist_shard JOIN pg_dist_placement USING (shardid) JOIN pg_dist_node own USING (groupid), pg_dist_node first
    WHERE logicalrelid = 'app.single'::regclass AND own.groupid = 2 AND first.groupid = 1;
    INSERT INTO app.single (n) SELECT generate_series(1, 1000);";

const LOCAL: &str = "CREATE TABLE app.here (id serial PRIMARY KEY, n int); INSERT INTO app.here (n) VALUES (1), (2);";

/// More set-up, a change, and its class.
const CASES: [(&str, &str, &str); 22] = [
    ("", "ALTER TABLE app.orders ADD paid bool DEFAULT false", "direct"),
    ("", "ALTER TABLE app.orders RENAME note TO remark", "direct"),
    ("", "CREATE INDEX by_note ON app.orders (note)", "online"),
    ("", "DROP INDEX app.by_n", "online"),
    ("", "REINDEX INDEX app.by_n", "online"),
    ("", "ALTER TABLE app.orders ADD CONSTRAINT once UNIQUE (tenant, n)", "online"),
    ("", "ALTER TABLE app.lines ADD CONSTRAINT lines_pkey PRIMARY KEY (tenant, line)", "online"),
    ("", "ALTER TABLE app.orders ALTER n SET NOT NULL", "online"),
    ("", "ALTER TABLE app.orders ADD CHECK (n <> 0); ALTER TABLE app.orders ADD CHECK (id <> 0)", "online"),
    ("", "ALTER TABLE app.lines ADD CONSTRAINT again FOREIGN KEY (tenant, order_id) REFERENCES app.orders", "online"),
    (PARTITIONED, "CREATE INDEX by_n_too ON app.events (n)", "online"),
    (PARTITIONED, "ALTER TABLE app.events DETACH PARTITION app.events_a", "direct"),
    (DEPENDENTS, "ALTER TABLE app.orders ALTER n TYPE bigint", "transform"),
    ("", "ALTER TABLE app.lines ALTER amount TYPE numeric(12, 2) USING amount / 100.0", "transform"),
    ("", "ALTER TABLE app.countries ALTER people TYPE bigint", "transform"),
    ("", "ALTER TABLE app.lines ADD twice int GENERATED ALWAYS AS (amount * 2) STORED", "transform"),
    ("", "ALTER TABLE app.lines SET UNLOGGED", "transform"),
    ("", "VACUUM FULL app.orders", "transform"),
    (PARTITIONED, "ALTER TABLE app.events ALTER size TYPE bigint", "transform"),
    (SINGLE_SHARD, "ALTER TABLE app.single ALTER n TYPE bigint", "transform"),
    (LOCAL, "ALTER TABLE app.here ALTER n TYPE bigint", "transform"),
    (
        "",
        "BEGIN; ALTER TABLE app.orders ADD half int; UPDATE app.orders SET half = n / 2; ALTER TABLE app.orders ALTER n TYPE bigint;
         ALTER TABLE app.lines ALTER amount TYPE bigint; ALTER TABLE app.lines ADD CHECK (amount > 0);
         CREATE TABLE app.audit (id int); COMMIT",
        "transform",
    ),
];

impl Citus {
    async fn set_up(&self, more: &str) {
        self.psql(&format!("DROP SCHEMA IF EXISTS app CASCADE; {TABLES} {more}")).await;
        self.db().sql("CALL citus_cleanup_orphaned_resources()").await;
        self.nodes[1].sql("INSERT INTO app.orders (tenant, n) VALUES (1, 1000000)").await;
    }

    async fn describe(&self) -> String {
        let mut all = String::new();
        for node in &self.nodes {
            all += &node.dump().await;
            all +=
                &node.tool("psql", &["-XqAt", "-v", "ON_ERROR_STOP=1"], include_str!("describe.sql")).await.succeeded();
        }
        all
    }
}

#[tokio::test]
#[ignore = "needs Citus"]
async fn each_class_of_change_ends_as_plain_ddl_does_on_every_node() {
    let citus = Citus::start().await;
    for (more, change, class) in CASES {
        println!("{change}");
        citus.set_up(more).await;
        citus.psql(&format!("{change};")).await;
        let expected = citus.describe().await;
        citus.set_up(more).await;
        let outcomes = citus.db().run(&["apply", "--json", change]).await.json();
        assert_eq!(outcomes.as_array().unwrap().last().unwrap()["class"], class);
        citus.assert_nothing_left().await;
        assert_same(&expected, &citus.describe().await);
    }
}

#[tokio::test]
#[ignore = "needs Citus"]
async fn what_is_not_supported_is_refused_by_name_at_plan() {
    let citus = Citus::start().await;
    citus.set_up(
        "CREATE TABLE app.managed (n int, country text REFERENCES app.countries);
         CREATE TABLE app.alone (id int PRIMARY KEY, n int); SELECT create_distributed_table('app.alone', 'id', colocate_with => 'none');
         SET citus.enable_schema_based_sharding = on; CREATE SCHEMA tenant; CREATE TABLE tenant.t (n int);",
    )
    .await;
    let before = citus.describe().await;
    let cases: [(&[&str], i32, &str); 15] = [
        (&["ALTER TABLE app.orders DROP tenant CASCADE"], 1, "involving partition column"),
        (&["CREATE UNIQUE INDEX ON app.orders (n)"], 1, "non-partition columns"),
        (&["ALTER TABLE app.orders ALTER n TYPE bigint, ADD UNIQUE (n)"], 3, "cannot be distributed"),
        (
            &["BEGIN; ALTER TABLE app.orders ALTER n TYPE bigint; ALTER TABLE app.orders ADD UNIQUE (n); COMMIT"],
            1,
            "partition column",
        ),
        (
            &[
                "BEGIN; ALTER TABLE app.lines ALTER amount TYPE bigint; ALTER SEQUENCE app.lines_line_seq CACHE 5; COMMIT",
            ],
            3,
            "sequence of a distributed table",
        ),
        (&["ALTER TABLE app.alone ALTER id TYPE text"], 3, "belong in other shards"),
        (&["--together", "ALTER TABLE app.lines ALTER tenant TYPE bigint"], 3, "app.orders is colocated"),
        (&["ALTER TABLE app.alone ADD number bigserial"], 3, "numbered by each node"),
        (&["ALTER TABLE app.countries ADD luck float DEFAULT random()"], 3, "other values on each node"),
        (&["ALTER TABLE app.managed ALTER n TYPE bigint"], 3, "local table in the metadata"),
        (&["ALTER TABLE tenant.t ALTER n TYPE bigint"], 3, "distributed schema"),
        (&["CLUSTER app.alone USING alone_pkey"], 3, "not supported on Citus"),
        (&["--batch", "UPDATE app.orders SET n = n + 1"], 3, "not supported on Citus"),
        (&["--keep-old", "1h", "ALTER TABLE app.alone ALTER n TYPE bigint"], 3, "is distributed"),
        (&["--check-rows", "ALTER TABLE app.alone ALTER n TYPE bigint"], 3, "distributed table"),
    ];
    for (arguments, status, cause) in cases {
        let ended = citus.db().run(&[&["plan"], arguments].concat()).await;
        assert!(
            ended.status == Some(status) && (ended.out.clone() + &ended.err).contains(cause),
            "{arguments:?}: {ended:?}"
        );
    }
    citus.assert_nothing_left().await;
    assert_same(&before, &citus.describe().await);
}

#[tokio::test]
#[ignore = "needs Citus"]
async fn plan_gives_the_size_of_the_shards_and_a_folder_goes_by_it() {
    let citus = Citus::start().await;
    citus.set_up("").await;
    let plans = citus.db().run(&["plan", "--json", "VACUUM FULL app.orders"]).await.json();
    assert_eq!(
        plans[0]["extra_disk_bytes"].to_string(),
        citus.db().text("citus_total_relation_size('app.orders') + pg_total_relation_size('app.orders')").await
    );

    let files = folder(&[
        (
            "1_new.sql",
            "CREATE TABLE app.new (id int PRIMARY KEY); SELECT create_distributed_table('app.new', 'id'); CREATE INDEX ON app.new (id);",
        ),
        ("2_widen.sql", "ALTER TABLE app.orders ALTER n TYPE bigint; ALTER TABLE app.orders ADD paid bool;"),
    ]);
    citus.db().run(&["migrate", "--tool", "sqlx", path(&files)]).await.succeeded();
    assert_eq!(citus.db().text("SELECT string_agg(table_name, ' ') FROM recast.transforms").await, "app.orders");
    citus.db().run(&["uninstall"]).await.succeeded();
    citus.assert_nothing_left().await;
}

#[tokio::test]
#[ignore = "needs Citus"]
async fn a_distribution_column_and_a_serial_are_widened_although_citus_refuses() {
    let citus = Citus::start().await;
    let wide = TABLES.replace("tenant int", "tenant bigint").replace("line serial", "line bigserial");
    citus.psql(&wide).await;
    citus.nodes[1].sql("INSERT INTO app.orders (tenant, n) VALUES (1, 1000000)").await;
    let expected = citus.describe().await;

    citus.set_up("").await;
    citus.db().run(&["widen", "app.orders.tenant", "app.lines.line"]).await.succeeded();
    citus.assert_nothing_left().await;
    assert_same(&expected, &citus.describe().await);
    let found = "SELECT count(*) FROM app.orders o JOIN app.lines l ON (l.tenant, l.order_id) = (o.tenant, o.id) WHERE o.tenant = 7";
    assert_eq!(citus.nodes[2].text(found).await, "400");
}
