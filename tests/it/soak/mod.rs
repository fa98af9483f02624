//! Seeded faults in every state of every kind of change, under live writers. `scripts/soak` sets `FAULTS` and `SEED`.

mod kinds;
mod prepared;

use std::collections::BTreeMap;
use std::time::Duration;

use nix::sys::signal::Signal;
use sqlx::AssertSqlSafe;

use crate::faults::{crash_and_restart, reconnect};
use crate::sandbox::Sandbox;
use crate::servers::standby_of;
use crate::support::{Db, Fault, Process, Proxy, until};
use crate::workload::{self, Writers};
use kinds::{KINDS, Kind};
use prepared::PreparingWriter;

/// The usual writers keep to the first half, and the one that prepares its transactions to the second.
const ROWS: i32 = 10_000;
const WRITES_PER_SECOND: u32 = 60;
const SETUP: &str = "
    ALTER TABLE orders ADD tally int; UPDATE orders SET tally = 0 WHERE id > 5000;
    CREATE TABLE disk (full_until timestamptz); INSERT INTO disk VALUES (now());
    CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF (SELECT full_until > clock_timestamp() FROM public.disk) THEN RAISE disk_full; END IF;
        RETURN NEW;
    END $$;
    CREATE TRIGGER no_room BEFORE UPDATE ON recast.registry FOR EACH ROW EXECUTE FUNCTION no_room()";
/// The worker holds an advisory lock for as long as the mirror is on.
const STATE: &str = "
    CASE WHEN state = 'cutting_over' AND EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND mode = 'ExclusiveLock')
         THEN 'mirroring' WHEN finished_at IS NULL THEN state ELSE 'ended' END";
const RESUME: [&str; 2] = ["resume", "orders"];

/// What befalls one change, in one state after another.
fn choose_faults(random: &mut fastrand::Rng, kind: &Kind) -> Vec<&'static str> {
    let count = random.usize(1..8);
    let mut faults: Vec<_> =
        (0..count).map(|_| ["kill", "freeze", "disconnect", "crash", "none"][random.usize(..5)]).collect();
    // After these the change may start again. A silence takes ten seconds to notice, and a failover a new server.
    faults[count - 1] = match random.u8(..10) {
        0 => "silence",
        1 => "failover",
        // Batches that have committed stay, and a way back is given up, so neither could simply be run again.
        2..5 if kind.name != "batch" && !kind.is_revert() => "full disk",
        _ => faults[count - 1],
    };
    faults
}

/// One change, and the processes that work on it or wait for it.
struct Round<'a> {
    command: Vec<&'a str>,
    successor: Vec<&'a str>,
    /// The change's place in the registry.
    number: String,
    proxy: Proxy,
    url: String,
    running: Vec<Process>,
}

struct Soak {
    server: Sandbox,
    db: Db,
    writers: Option<(Writers, PreparingWriter)>,
    random: fastrand::Rng,
    tally: i32,
}

async fn start_writers(db: &Db) -> (Writers, PreparingWriter) {
    let usual = Writers::start(&db.url, ROWS / 2, WRITES_PER_SECOND).await.unwrap();
    (usual, PreparingWriter::start(&db.url, ROWS / 2 + 1..ROWS))
}

impl Soak {
    async fn start(seed: u64) -> Self {
        let server = Sandbox::start("fsync = off\nmax_prepared_transactions = 1").unwrap();
        let db = Db::on(&server, "").await;
        workload::create(&db.pool, ROWS, true).await.unwrap();
        db.run(&["install"]).await.succeeded();
        db.sql(SETUP).await;
        let writers = Some(start_writers(&db).await);
        Self { server, db, writers, random: fastrand::Rng::with_seed(seed), tally: 0 }
    }

    /// Returns each fault that has struck, with the state that it met.
    async fn round(&mut self, kind: &Kind, key: &str) -> Vec<(&'static str, String)> {
        let faults = choose_faults(&mut self.random, kind);
        let mut standby = faults.contains(&"failover").then(|| standby_of(&self.server));
        let proxy = Proxy::to(&self.db.url).await;
        let mut round = Round {
            command: kind.command(key),
            successor: if kind.is_revert() { RESUME.to_vec() } else { kind.command(key) },
            number: self.db.text("SELECT count(finished_at) FROM recast.registry").await,
            url: if faults.contains(&"silence") { proxy.url.clone() } else { self.db.url.clone() },
            proxy,
            running: Vec::new(),
        };
        let (mut state, mut struck) = (self.state(&round).await, Vec::new());
        round.running.push(Process::spawn(&round.url, &round.command, &[]));
        for fault in faults {
            until(&format!("the state after {state:?}"), async || self.state(&round).await != state).await;
            tokio::time::sleep(Duration::from_millis(self.random.u64(..40))).await;
            state = self.state(&round).await;
            match fault {
                _ if state == "ended" => break,
                "none" => continue,
                "failover" => self.fail_over(&mut round, standby.take().unwrap()).await,
                _ => self.strike(fault, &mut round).await,
            }
            println!("  {fault} in {state}");
            struck.push((fault, state.clone()));
        }
        self.finish(kind, round, struck.last().is_some_and(|(fault, _)| *fault == "full disk")).await;
        self.check(kind).await;
        struck
    }

    async fn state(&self, round: &Round<'_>) -> String {
        let sql = format!("SELECT {STATE} FROM recast.registry ORDER BY created_at OFFSET $1::int LIMIT 1");
        let state = sqlx::query_scalar(AssertSqlSafe(sql)).bind(&round.number);
        state.fetch_optional(&self.db.pool).await.unwrap().unwrap_or_default()
    }

    async fn strike(&self, fault: &str, round: &mut Round<'_>) {
        match fault {
            "kill" => {
                round.running.clear();
                self.take_over(round, &round.successor.clone()).await;
            }
            "freeze" => {
                round.running.iter().for_each(|process| process.signal(Signal::SIGSTOP));
                // The same command would wait for the frozen one's key.
                self.take_over(round, &RESUME).await;
                round.running.iter().for_each(|process| process.signal(Signal::SIGCONT));
            }
            "silence" => round.proxy.once("recast.fence", Fault::Ignore),
            "disconnect" => {
                let ours = "FROM pg_stat_activity WHERE application_name LIKE 'pgrecast%'";
                self.db.sql(&format!("SELECT pg_terminate_backend(pid) {ours}")).await;
            }
            "crash" => {
                crash_and_restart(&self.server);
                reconnect(&self.db).await;
            }
            _ => self.db.sql("UPDATE disk SET full_until = now() + '300 ms'").await,
        }
    }

    /// A new lease alone proves nothing, since the stopped process may have asked for it. The next fault would then strike
    /// a command that has yet to find its change, and such a command fails as psql does.
    async fn take_over(&self, round: &mut Round<'_>, command: &[&str]) {
        let successor = Process::spawn(&round.url, command, &[]);
        let has_lease =
            format!("EXISTS (SELECT FROM recast.mutex WHERE kind = 'work' AND owner LIKE '%:{}')", successor.pid());
        round.running.push(successor);
        until("a takeover", async || self.db.is(&has_lease).await || self.state(round).await == "ended").await;
    }

    /// The standby is asynchronous, so the last steps of the change may be lost, but not those of earlier ones.
    async fn fail_over(&mut self, round: &mut Round<'_>, standby: Sandbox) {
        self.server.control(&["stop", "--mode", "immediate"]).unwrap();
        round.running.clear();
        self.stop_writers().await;
        standby.control(&["promote"]).unwrap();
        self.db = Db::on(&standby, "").await;
        self.server = standby;
        self.writers = Some(start_writers(&self.db).await);
    }

    /// Every process that is left must succeed, and so must the same command once more.
    async fn finish(&self, kind: &Kind, mut round: Round<'_>, was_full: bool) {
        for process in std::mem::take(&mut round.running) {
            let ended = process.wait().await;
            assert!(ended.status == Some(0) || (was_full && ended.err.contains("53100")), "{ended:?}");
        }
        self.db.until("SELECT full_until < now() FROM disk").await;
        if !kind.is_revert() || self.state(&round).await != "ended" {
            self.db.run(&round.command).await.succeeded();
        }
    }

    async fn check(&mut self, kind: &Kind) {
        self.db.sql(kind.then).await;
        self.tally += kind.adds;
        let tallies = "SELECT concat(count(tally), ' ', min(tally), ' ', max(tally)) FROM orders";
        assert_eq!(self.db.text(tallies).await, format!("{} {1} {1}", ROWS / 2, self.tally));
        assert_eq!(workload::differing_rows(&self.db.pool).await.unwrap(), 0);
        if !kind.keeps_old() {
            self.db.assert_nothing_left().await;
            assert_eq!(
                self.db.text("SELECT string_agg(state, ', ') FROM recast.registry WHERE finished_at IS NULL").await,
                ""
            );
        }
    }

    /// A server that was stopped on purpose cuts connections, which is not our doing.
    async fn stop_writers(&mut self) {
        let (usual, preparing) = self.writers.take().unwrap();
        let report = usual.stop().await.merge(preparing.stop().await);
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
        if struck >= number("FAULTS", 20) {
            break;
        }
        println!("round {round}: {}", kind.name);
        for (fault, state) in soak.round(kind, &format!("round {round}")).await {
            for subject in [format!("change: {}", kind.name), format!("fault: {fault}"), format!("state: {state}")] {
                *counts.entry(subject).or_default() += 1;
            }
            struck += 1;
        }
    }
    soak.stop_writers().await;
    println!("{struck} faults: {counts:#?}");
}
