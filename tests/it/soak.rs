//! Seeded faults at random moments of every kind of change, under live writers. `scripts/soak` sets `FAULTS` and `SEED`.
//!
//! Each change adds one to the column `tally` of the rows that no writer touches, so one that is lost or made twice shows.

use std::collections::BTreeMap;
use std::time::Duration;

use nix::sys::signal::Signal;

use crate::faults::{crash_and_restart, reconnect};
use crate::sandbox::Sandbox;
use crate::servers::standby_of;
use crate::support::{Db, Fault, Process, Proxy, Session};
use crate::workload::{self, Writers};

/// The writers keep to the first half.
const ROWS: i32 = 10_000;
const SETUP: &str = "
    ALTER TABLE orders ADD tally int; UPDATE orders SET tally = 0 WHERE id > 5000;
    CREATE TABLE disk (full_until timestamptz); INSERT INTO disk VALUES (now());
    CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF (SELECT full_until > clock_timestamp() FROM public.disk) THEN RAISE disk_full; END IF;
        RETURN NEW;
    END $$;
    CREATE TRIGGER no_room BEFORE UPDATE ON recast.registry FOR EACH ROW EXECUTE FUNCTION no_room()";
const COUNT: &str = "UPDATE orders SET tally = tally + 1 WHERE tally IS NOT NULL";
const RETYPE: &str = "ALTER TABLE orders ALTER tally TYPE bigint USING tally + 1";
const PACE: [&str; 6] = ["--lease-ttl", "1s", "--max-rate", "50000", "--chunk-time", "20ms"];

struct Kind {
    name: &'static str,
    arguments: &'static [&'static str],
    /// What it adds to each tally.
    adds: i32,
    /// Fails unless it has taken effect, and leaves the table ready for the next.
    then: &'static str,
    /// About how many milliseconds it takes.
    time: u64,
}

const KINDS: [Kind; 9] = [
    Kind { name: "transform", arguments: &[RETYPE], adds: 1, then: "", time: 700 },
    Kind {
        name: "transform of the key",
        arguments: &["ALTER TABLE orders ALTER id TYPE bigint USING id + 0, ALTER tally TYPE int USING tally + 1"],
        adds: 1,
        then: "",
        time: 700,
    },
    Kind {
        name: "transaction",
        arguments: &[
            "--assume-large",
            "BEGIN; ALTER TABLE orders ADD extra int; UPDATE orders SET tally = tally + 1, extra = 1; CREATE TABLE done (); COMMIT",
        ],
        adds: 1,
        then: "ALTER TABLE orders DROP extra; DROP TABLE done",
        time: 700,
    },
    Kind { name: "rewrite", arguments: &["--rewrite", "--assume-large", COUNT], adds: 1, then: "", time: 700 },
    Kind { name: "batch", arguments: &["--batch", COUNT], adds: 1, then: "", time: 400 },
    Kind {
        name: "cluster",
        arguments: &["CLUSTER orders USING orders_customer_id_idx"],
        adds: 0,
        then: "ALTER TABLE orders SET WITHOUT CLUSTER",
        time: 700,
    },
    Kind {
        name: "index",
        arguments: &["ALTER TABLE orders ADD CONSTRAINT extra UNIQUE (id, total)"],
        adds: 0,
        then: "ALTER TABLE orders DROP CONSTRAINT extra",
        time: 80,
    },
    Kind {
        name: "constraint",
        arguments: &["ALTER TABLE orders ADD CONSTRAINT extra CHECK (total >= 0), ALTER status SET NOT NULL"],
        adds: 0,
        then: "ALTER TABLE orders DROP CONSTRAINT extra, ALTER status DROP NOT NULL",
        time: 80,
    },
    Kind {
        name: "kept",
        arguments: &[RETYPE, "--keep-old", "1h", "--down", "tally=tally - 1"],
        adds: 0,
        then: "",
        time: 900,
    },
];

/// A silence takes ten seconds to notice, and a failover a new server, so those are rarer.
fn choose_fault(random: &mut fastrand::Rng, kind: &Kind) -> &'static str {
    match random.u8(..40) {
        0 => "silence",
        1..3 => "failover",
        // Batches that have committed stay, so that change would be another one afterwards.
        3..7 if kind.name != "batch" => "full disk",
        _ => ["kill", "freeze", "disconnect", "crash"][random.usize(..4)],
    }
}

/// An old snapshot, which keeps a change from swapping.
struct Gate(Session);

impl Gate {
    async fn close(db: &Db) -> Self {
        Self(crate::mirror::snapshot(db).await)
    }

    /// The first wait is for the snapshots from before the mirror, and the second for this new one.
    async fn admit_to_mirror(&mut self, db: &Db) {
        db.until_change("waiting_for LIKE 'an old snapshot%'").await;
        *self = Self::close(db).await;
        let pid = self.0.text("pg_backend_pid()").await;
        db.until_change(&format!("waiting_for = 'an old snapshot in session {pid}'")).await;
    }
}

struct Soak {
    server: Sandbox,
    db: Db,
    writers: Option<Writers>,
    random: fastrand::Rng,
    tally: i32,
}

impl Soak {
    async fn start(seed: u64) -> Self {
        let server = Sandbox::start("fsync = off").unwrap();
        let db = Db::on(&server, "").await;
        workload::create(&db.pool, ROWS, true).await.unwrap();
        db.run(&["install"]).await.succeeded();
        db.sql(SETUP).await;
        let writers = Some(Writers::start(&db.url, ROWS / 2, 100).await.unwrap());
        Self { server, db, writers, random: fastrand::Rng::with_seed(seed), tally: 0 }
    }

    /// Returns the fault, and the state in which it struck, unless the change was quicker.
    async fn round(&mut self, kind: &Kind, key: &str) -> Option<(&'static str, String)> {
        let fault = choose_fault(&mut self.random, kind);
        let arguments = [&["apply", "--key", key], kind.arguments, &PACE].concat();
        let standby = (fault == "failover").then(|| standby_of(&self.server));
        let proxy = Proxy::to(&self.db.url).await;
        // The mirror is on for too short a time to be hit by chance.
        let is_gated = kind.name.starts_with("transform") && self.random.u8(..3) == 0;
        let mut gate = if is_gated { Some(Gate::close(&self.db).await) } else { None };
        let before = self.db.text("SELECT count(*) FROM recast.registry").await;
        let apply = Process::spawn(if fault == "silence" { &proxy.url } else { &self.db.url }, &arguments, &[]);
        self.db.until(&format!("SELECT count(*) > {before} FROM recast.registry")).await;
        if let Some(gate) = &mut gate {
            gate.admit_to_mirror(&self.db).await;
        }
        tokio::time::sleep(Duration::from_millis(self.random.u64(..kind.time))).await;
        let state = self
            .db
            .text(&format!("SELECT state FROM recast.registry ORDER BY created_at OFFSET {before} LIMIT 1"))
            .await;
        let state = gate.take().map_or(state, |_| "mirroring".to_owned());
        match (fault, standby) {
            _ if state == "completed" => drop(apply.wait().await.succeeded()),
            (_, Some(standby)) => self.fail_over(apply, standby).await,
            (fault, None) => self.strike(fault, apply, &proxy).await,
        }
        self.db.run(&arguments).await.succeeded();
        self.check(kind).await;
        (state != "completed").then_some((fault, state))
    }

    async fn strike(&self, fault: &str, apply: Process, proxy: &Proxy) {
        match fault {
            "kill" => return drop(apply),
            "freeze" => {
                apply.signal(Signal::SIGSTOP);
                self.db.run(&["resume", "orders"]).await.succeeded();
                apply.signal(Signal::SIGCONT);
            }
            "silence" => proxy.once("recast.fence", Fault::Ignore),
            "disconnect" => self
                .db
                .sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name LIKE 'pgrecast%'")
                .await,
            "crash" => {
                crash_and_restart(&self.server);
                reconnect(&self.db).await;
            }
            _ => self.db.sql("UPDATE disk SET full_until = now() + '300 ms'").await,
        }
        let ended = apply.wait().await;
        assert!(ended.status == Some(0) || (fault == "full disk" && ended.err.contains("53100")), "{ended:?}");
        self.db.until("SELECT full_until < now() FROM disk").await;
    }

    /// The standby is asynchronous, so the last steps of the change may be lost, but not those of earlier ones.
    async fn fail_over(&mut self, apply: Process, standby: Sandbox) {
        self.server.control(&["stop", "--mode", "immediate"]).unwrap();
        drop(apply);
        self.stop_writers().await;
        standby.control(&["promote"]).unwrap();
        self.db = Db::on(&standby, "").await;
        self.server = standby;
        self.writers = Some(Writers::start(&self.db.url, ROWS / 2, 100).await.unwrap());
    }

    async fn check(&mut self, kind: &Kind) {
        if kind.name == "kept" {
            self.db.run(&["revert", "orders"]).await.succeeded();
        }
        self.db.sql(kind.then).await;
        self.tally += kind.adds;
        let tallies = "SELECT concat(count(tally), ' ', min(tally), ' ', max(tally)) FROM orders";
        assert_eq!(self.db.text(tallies).await, format!("{} {1} {1}", ROWS / 2, self.tally));
        assert_eq!(workload::differing_rows(&self.db.pool).await.unwrap(), 0);
        self.db.assert_nothing_left().await;
    }

    /// A server that was stopped on purpose cuts connections, which is not our doing.
    async fn stop_writers(&mut self) {
        let report = self.writers.take().unwrap().stop().await;
        let is_ours = |error: &&sqlx::Error| {
            error.as_database_error().and_then(|error| error.code()).is_some_and(|code| !code.starts_with("57P"))
        };
        assert!(
            report.writes > 0 && !report.errors.iter().any(|error| is_ours(&error)),
            "{:?}",
            report.errors.iter().find(is_ours)
        );
    }
}

#[tokio::test]
async fn seeded_faults_at_random_moments() {
    let number = |name: &str, default: u64| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let mut soak = Soak::start(number("SEED", 1)).await;
    let (mut counts, mut struck) = (BTreeMap::<String, u64>::new(), 0);
    for (round, kind) in KINDS.iter().cycle().enumerate() {
        if struck >= number("FAULTS", 9) {
            break;
        }
        println!("round {round}: {}", kind.name);
        let Some((fault, state)) = soak.round(kind, &format!("round {round}")).await else { continue };
        for subject in [format!("change: {}", kind.name), format!("fault: {fault}"), format!("state: {state}")] {
            *counts.entry(subject).or_default() += 1;
        }
        struck += 1;
    }
    soak.stop_writers().await;
    println!("{struck} faults: {counts:#?}");
}
