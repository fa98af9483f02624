//! What takes a server of its own, or two: replication, crashes, tablespaces and TLS.

use std::process::Command;

use nix::sys::signal::Signal;

use crate::faults::{crash_and_restart, reconnect};
use crate::sandbox::Sandbox;
use crate::support::{Db, IS_WIDE, Process, SMALL_TABLE, WIDEN, assert_same, until};
use crate::workload::{self, Writers};

const ROWS: &str = "SELECT md5(string_agg(t::text, '' ORDER BY id)) FROM t";

pub fn standby_of(primary: &Sandbox) -> Sandbox {
    let source = primary.url("postgres", "postgres");
    Sandbox::start_from(
        "pg_basebackup",
        &["--dbname", &source, "--write-recovery-conf", "--checkpoint=fast", "--no-sync"],
        "",
    )
    .unwrap()
}

#[tokio::test]
async fn a_subscriber_stays_in_step_and_is_itself_refused() {
    let servers = ["wal_level = logical", "wal_level = logical"]
        .map(|setting| Sandbox::start(&format!("fsync = off\n{setting}")).unwrap());
    let source = Db::on(&servers[0], &format!("{SMALL_TABLE} CREATE PUBLICATION feed FOR TABLE t")).await;
    let copy = Db::on(&servers[1], "CREATE TABLE t (id int PRIMARY KEY, n bigint, note text)").await;
    copy.sql(&format!("CREATE SUBSCRIPTION feed CONNECTION '{}' PUBLICATION feed", source.url)).await;
    copy.until("SELECT count(*) = 1000 FROM t").await;

    let stop =
        crate::cutover::traffic(&source, &["UPDATE t SET n = n + 1 WHERE id = 1", "INSERT INTO t (n) VALUES (0)"])
            .await;
    source.run(&["apply", WIDEN]).await.succeeded();
    stop().await;
    source.sql("UPDATE t SET n = 2 ^ 40 WHERE id = 2; DELETE FROM t WHERE id = 3").await;
    until("the subscriber to catch up", async || copy.text(ROWS).await == source.text(ROWS).await).await;
    copy.run(&["apply", "ALTER TABLE t ALTER id TYPE bigint"]).await.failed(3, &["subscription"]);
}

#[tokio::test]
async fn a_transform_finishes_on_a_standby_promoted_in_mid_copy() {
    let primary = Sandbox::start("fsync = off").unwrap();
    let old = Db::on(&primary, "").await;
    workload::create(&old.pool, 20_000, true).await.unwrap();
    let standby = standby_of(&primary);
    let (new, writers) = (Db::on(&standby, "").await, Writers::start(&old.url, 20_000, 200).await.unwrap());
    new.run(&["apply", workload::CHANGE]).await.failed(1, &["25006", "primary"]);
    let apply = old.spawn(&["apply", workload::CHANGE, "--max-rate", "500", "--lease-ttl", "2s"]);
    new.until_change("state = 'copying' AND rows_copied > 0").await;
    primary.control(&["stop", "--mode", "immediate"]).unwrap();
    drop((apply, writers));
    standby.control(&["promote"]).unwrap();

    let writers = Writers::start(&new.url, 20_000, 200).await.unwrap();
    new.sql("SELECT recast.throttle('orders', 0)").await;
    new.run(&["apply", workload::CHANGE]).await.succeeded();
    assert!(writers.stop().await.errors.is_empty());
    assert_eq!((workload::differing_rows(&new.pool).await.unwrap(), new.events("event = 'copying'").await), (0, 1));
    new.assert_nothing_left().await;
}

#[tokio::test]
async fn the_copy_waits_for_a_lagging_standby_and_for_a_busy_server() {
    let primary = Sandbox::start("fsync = off\nwal_receiver_status_interval = 1").unwrap();
    let db = Db::on(&primary, SMALL_TABLE).await;
    let standby = standby_of(&primary);
    let replica = Db::on(&standby, "SELECT pg_wal_replay_pause()").await;
    db.sql("UPDATE t SET n = n").await;
    db.until("SELECT replay_lag > '200 ms' FROM pg_stat_replication").await;
    let mut gate = db.session("SELECT pg_advisory_lock(1)").await;
    let stop = crate::cutover::traffic(&db, &["SELECT pg_advisory_xact_lock_shared(1)"; 6]).await;

    let apply = db.spawn(&["apply", WIDEN, "--max-lag", "200ms", "--max-active", "5"]);
    db.until_change("waiting_for LIKE 'standby % lags by%' AND rows_copied = 0").await;
    replica.sql("SELECT pg_wal_replay_resume()").await;
    db.until_change("waiting_for LIKE 'fewer active connections%' AND rows_copied = 0").await;
    gate.sql("SELECT pg_advisory_unlock(1)").await;
    stop().await;
    apply.wait().await.succeeded();
    replica.until(IS_WIDE).await;
}

#[tokio::test]
async fn a_crash_that_empties_an_unlogged_shadow_or_source_is_noticed() {
    let server = Sandbox::start("fsync = off").unwrap();
    let db = Db::on(&server, SMALL_TABLE).await;
    for (change, rows) in [("ALTER TABLE t SET UNLOGGED", "1000"), ("ALTER TABLE t SET LOGGED", "0")] {
        db.hold(change).await;
        crash_and_restart(&server);
        db.run(&["cutover", "t"]).await.succeeded();
        reconnect(&db).await;
        assert_eq!(db.text("SELECT count(*) FROM t").await, rows);
    }
}

#[tokio::test]
async fn tablespaces_and_access_methods_end_up_as_after_plain_ddl() {
    let server = Sandbox::start("fsync = off\nallow_in_place_tablespaces = on").unwrap();
    let db = Db::on(&server, "CREATE TABLESPACE cold LOCATION ''").await;
    let mut changes = vec![
        "ALTER TABLE t SET TABLESPACE cold",
        "ALTER INDEX t_pkey SET TABLESPACE cold",
        WIDEN,
        "ALTER TABLE t SET TABLESPACE pg_default",
    ];
    changes.extend(
        db.is("current_setting('server_version_num')::int >= 150000")
            .await
            .then_some("ALTER TABLE t SET ACCESS METHOD other"),
    );
    let setup = format!("DROP TABLE IF EXISTS t; {SMALL_TABLE} CREATE INDEX ON t (n) TABLESPACE cold WHERE n > 0");
    db.sql(&format!("CREATE ACCESS METHOD other TYPE TABLE HANDLER heap_tableam_handler; {setup}")).await;
    let mut expected = Vec::new();
    for change in &changes {
        db.sql(change).await;
        expected.push(db.dump().await + &db.text(ROWS).await);
    }
    db.sql(&setup).await;
    for (change, expected) in changes.iter().zip(expected) {
        assert_ne!(db.run(&["apply", "--json", change]).await.json()[0]["class"], "direct");
        assert_same(&expected, &(db.dump().await + &db.text(ROWS).await));
    }
}

#[tokio::test]
async fn tls_and_scram_work_and_their_failures_are_clear() {
    let server = Sandbox::start("fsync = off\nlisten_addresses = '127.0.0.1'").unwrap();
    let db = Db::on(&server, &format!("CREATE ROLE me LOGIN SUPERUSER PASSWORD 'p@ss/word'; {SMALL_TABLE}")).await;
    let (data, path) = (server.directory.join("data"), |name: &str| server.directory.join("data").join(name));
    for name in ["server", "stranger"] {
        let extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
        let request =
            format!("req -new -x509 -nodes -days 2 -subj /CN={name} -keyout {name}.key -out {name}.crt {extensions}");
        assert!(Command::new("openssl").args(request.split(' ')).current_dir(&data).output().unwrap().status.success());
    }
    let owner = std::fs::metadata(&data).map(|data| std::os::unix::fs::MetadataExt::uid(&data)).unwrap();
    std::os::unix::fs::chown(path("server.key"), Some(owner), None).unwrap();
    std::fs::write(path("pg_hba.conf"), "local all all trust\nhostssl all all 127.0.0.1/32 scram-sha-256\n").unwrap();
    server.control(&["restart", "-o", "-c ssl=on"]).unwrap();

    let apply = async |password: &str, root: &str| {
        let url = format!(
            "postgres://me:{password}@127.0.0.1:{}/postgres?sslmode=verify-full&sslrootcert={}",
            server.port,
            path(root).display()
        );
        Process::spawn(&url, &["apply", WIDEN], &[]).wait().await
    };
    apply("wrong", "server.crt").await.failed(1, &["28P01"]);
    apply("p%40ss%2Fword", "stranger.crt").await.failed(1, &["certificate"]);
    apply("p%40ss%2Fword", "server.crt").await.succeeded();
    db.until(IS_WIDE).await;
}

#[tokio::test]
#[ignore = "needs PgBouncer, which .ci/run installs"]
async fn a_pooler_works_in_session_mode_and_is_refused_in_the_others() {
    let server = Sandbox::start("fsync = off").unwrap();
    let db = Db::on(&server, SMALL_TABLE).await;
    let (directory, port) = (server.directory.display(), server.port);
    let pools = ["session", "transaction", "statement"]
        .map(|mode| format!("{mode} = host={directory} port={port} dbname=postgres user=postgres pool_mode={mode}\n"));
    let settings = format!(
        "[databases]\n{}[pgbouncer]\nunix_socket_dir = {directory}\nlisten_port = 1\nauth_type = any\n\
         ignore_startup_parameters = extra_float_digits\n",
        pools.concat()
    );
    let file = server.directory.join("pgbouncer.ini");
    std::fs::write(&file, settings).unwrap();
    let mut pgbouncer = crate::sandbox::unprivileged("/usr/sbin/pgbouncer").unwrap();
    pgbouncer.arg(&file);
    let _pgbouncer = Process::start(pgbouncer.into());
    until("the pooler listens", async || server.directory.join(".s.PGSQL.1").exists()).await;

    let url = |mode: &str| format!("postgres://postgres@localhost:1/{mode}?host={directory}");
    for mode in ["transaction", "statement"] {
        Process::spawn(&url(mode), &["apply", WIDEN], &[]).wait().await.failed(3, &["pooler", "session mode"]);
        let mut application = sqlx::PgPool::connect(&url(mode)).await.unwrap().acquire().await.unwrap();
        let jit = sqlx::raw_sql("SHOW jit").fetch_one(&mut *application).await.unwrap();
        assert_eq!(sqlx::Row::get::<String, _>(&jit, 0), "on", "a setting has leaked into the pool");
    }
    assert_nothing_leaks_under_load(&url("transaction")).await;
    Process::spawn(&url("session"), &["apply", WIDEN], &[]).wait().await.succeeded();
    assert!(db.is(IS_WIDE).await);

    db.sql("CREATE SCHEMA s; CREATE TABLE s.e (at timestamp); INSERT INTO s.e VALUES ('2027-01-01')").await;
    let (prisma, change) =
        (format!("{}&schema=s", url("session")), "SELECT 1; ALTER TABLE e ALTER at TYPE timestamptz");
    Process::spawn(&prisma, &["apply", change], &[("PGTZ", "Asia/Tokyo")]).wait().await.succeeded();
    assert!(db.is("SELECT at = '2027-01-01 00:00+09' FROM s.e").await);
}

/// Other clients' transactions shuffle the pooler's backends while pgrecast looks at them.
async fn assert_nothing_leaks_under_load(url: &str) {
    const IS_CLEAN: &str = "
        SELECT current_setting('search_path') = '\"$user\", public' AND current_setting('jit') = 'on'
               AND NOT EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory') FROM pg_sleep(random() / 200)";
    let application = async || {
        let mut session = crate::support::Session::open(url, "").await;
        loop {
            assert_eq!(session.text(IS_CLEAN).await, "true", "something has leaked into the pool");
        }
    };
    let commands = async {
        let script = "SET search_path = leaked; SELECT pg_advisory_lock(1)";
        for _ in 0..60 {
            let error = async { pgrecast::Client::connect(url).await?.apply(script, &Default::default()).await };
            assert!(error.await.unwrap_err().message().contains("pooler"));
        }
    };
    tokio::select! {
        _ = futures_util::future::join_all((0..6).map(|_| application())) => {}
        () = commands => {}
    }
}

#[tokio::test]
async fn a_backup_taken_in_mid_transform_restores_to_a_working_table() {
    let server = Sandbox::start("fsync = off").unwrap();
    let (db, restored) = (Db::on(&server, SMALL_TABLE).await, Db::new("").await);
    let apply = db.spawn_failing(&["apply", WIDEN], "ready:SIGSTOP");
    apply.frozen().await;
    let dump = Command::new(crate::sandbox::programs().unwrap().join("pg_dump"))
        .args(["--no-owner", &db.url])
        .output()
        .unwrap();
    apply.signal(Signal::SIGKILL);
    restored.psql(&format!("\\set ON_ERROR_STOP on\n{}", String::from_utf8(dump.stdout).unwrap())).await.succeeded();
    restored.sql("UPDATE t SET n = 0; UPDATE recast.mutex SET expires_at = now()").await;
    restored.run(&["cancel", "t"]).await.succeeded();
    restored.assert_nothing_left().await;
    restored.run(&["apply", WIDEN]).await.succeeded();
    assert!(restored.is("SELECT count(*) = 1000 AND max(n) = 0 FROM t").await);
}
