//! Finds transactions that still see the past.

use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use super::reason::SESSION;
use super::{Dispatch, Node, Reason, Session, Work, pinned_plpgsql};
use crate::Result;
use crate::error::SqlState;
use crate::sql::{Ident, Literal, list};

/// The sessions in which a migration tool's runner waits for its lock. sqlx's key is a multiple of a constant.
/// Any other is known by the session that holds it for `migrate`, which also holds the keys that spell "reca" and "tool".
pub(crate) const WAITING_RUNNERS: &str = "
    SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND NOT granted AND objsubid = 1
    AND (classid <> 0 AND ((classid::int8 << 32) | objid::int8) % x'3d32ad9e'::int8 = 0
         OR pg_blocking_pids(pid) && ARRAY(
             SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 2
                                        AND classid::int8 = x'72656361'::int8 AND objid::int8 = x'746f6f6c'::int8))";

/// The end of a query for the sessions `a` that hold a snapshot, with their transactions `l`.
///
/// Background workers, VACUUM and our own workers hold snapshots too, but never read rows for an application.
/// Nor does a migration runner while it waits for its lock, which the run that waits here may hold.
fn snapshots() -> String {
    format!(
        "FROM pg_stat_activity a JOIN pg_locks l ON l.pid = a.pid AND l.locktype = 'virtualxid' AND l.granted
         WHERE a.datname = current_database() AND a.usesysid IS NOT NULL AND a.application_name <> 'pgrecast worker'
           AND a.pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum) AND a.pid NOT IN ({WAITING_RUNNERS})
           AND a.backend_xmin IS NOT NULL"
    )
}

/// A statement that raises [`SqlState::Overlapped`] if a transaction would read on with its snapshot after this one commits.
///
/// The server shows no other session's isolation level. One that is idle and has a snapshot is sure to use it again.
/// With `suspects_all`, so is any that has a snapshot now and still has one when the statement runs.
pub(crate) async fn give_way_to_snapshots(session: &mut Session, suspects_all: bool) -> Result<String> {
    const WAITING_CALLER: &str = r"a.wait_event = 'PgSleep' AND a.query ~* '\mcall\s+recast\.(apply|wait)\M'";
    let snapshots = snapshots();
    let open = format!("SELECT to_jsonb(l.virtualxid) {snapshots} AND ({WAITING_CALLER}) IS NOT TRUE AND $1::boolean");
    // The server reads pg_stat_activity once in a transaction, unless it is told to forget it.
    session.execute("SELECT pg_catalog.pg_stat_clear_snapshot()").await?;
    let suspects: Vec<String> = session.json(&open, json!(suspects_all)).await?;
    Ok(pinned_plpgsql(&format!(
        "PERFORM pg_stat_clear_snapshot();
         IF EXISTS (SELECT {snapshots} AND (a.state = 'idle in transaction' OR l.virtualxid = ANY ({}::text[])))
         THEN RAISE 'an old snapshot would see a part of the change' USING ERRCODE = '{}'; END IF;",
        Literal(&format!("{{{}}}", list(suspects))),
        SqlState::Overlapped
    )))
}

/// A standby with `hot_standby_feedback` reports its oldest snapshot, in its slot if it has one. It is taken to do so as
/// often as this server would.
const OLD_STANDBYS: &str = "
    SELECT jsonb_build_array(standby, coalesce((SELECT date_part('epoch', replay_lag) FROM pg_stat_replication WHERE pid = sender), 0),
                             date_part('epoch', current_setting('wal_receiver_status_interval')::interval)) FROM (
        SELECT concat('the standby ', nullif(application_name, '') || ' ', 'of WAL sender ', pid), pid, backend_xmin
        FROM pg_stat_get_activity(NULL) WHERE datid IS NULL AND pid IN (SELECT pid FROM pg_stat_replication)
        UNION ALL
        SELECT 'the standby of slot ' || slot_name, active_pid, xmin FROM pg_replication_slots WHERE slot_type = 'physical' AND active
    ) feedback (standby, sender, oldest)
    WHERE age(oldest) >= age(($1 #>> '{}')::xid8::xid)";

/// Our own looks at the registry have snapshots too, and nobody should be told to end those.
const IS_FLEETING: &str =
    "(a.application_name = 'pgrecast' AND a.xact_start > clock_timestamp() - interval '2 s') IS TRUE";

/// Transaction ids mean nothing on another server, so there every snapshot counts.
const ON_WORKER: &str = "
    SELECT @HERE@, l.virtualxid, a.pid
    FROM pg_stat_activity a JOIN pg_locks l ON l.pid = a.pid AND l.locktype = 'virtualxid' AND l.granted
    WHERE a.datname = current_database() AND a.usesysid IS NOT NULL AND a.backend_xmin IS NOT NULL
      AND a.pid <> pg_backend_pid() AND a.pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum)
      AND a.application_name <> 'Citus Maintenance Daemon'";

/// The snapshots that may miss one committed transaction.
///
/// Only transactions that run at the first look count. One slow writer anywhere in the cluster
/// gives every new snapshot an old xmin, so waiting for all such snapshots could take for ever.
pub(crate) struct OldSnapshots {
    horizon: String,
    transactions: Option<Vec<String>>,
    /// The seconds by which a standby may lag and still be waited for, if any is.
    most_lag: Option<f64>,
    passed_over: Vec<String>,
    /// The workspace whose [`Dispatch`] reaches the workers of a Citus cluster, where the snapshots of its shards are.
    workspace: Option<Ident>,
    /// The node, transaction and session of each snapshot there that has lasted since the first look.
    on_workers: Option<Vec<(i32, String, i32)>>,
    /// Whether the last look found one. Otherwise the reason for waiting is somebody else's to clear.
    had_some: bool,
    next_report: Option<Instant>,
}

impl OldSnapshots {
    /// Those on this server that are older than the transaction with this id.
    pub fn before(horizon: String) -> Self {
        Self {
            horizon,
            transactions: None,
            most_lag: None,
            passed_over: Vec::new(),
            workspace: None,
            on_workers: None,
            had_some: false,
            next_report: None,
        }
    }

    /// Those on this server that are open now.
    pub async fn open(session: &mut Session) -> Result<Self> {
        Ok(Self::before(session.scalar("SELECT pg_current_xact_id()::text").await?))
    }

    /// And those on the standbys that lag by no more than so many seconds.
    pub fn with_standbys(self, most_lag: f64) -> Self {
        Self { most_lag: Some(most_lag), ..self }
    }

    /// The standbys that lagged by more at the last look.
    pub fn passed_over(&self) -> &[String] {
        &self.passed_over
    }

    /// And those that are open on the workers, if there is a workspace whose [`Dispatch`] reaches them.
    pub fn with_workers(self, workspace: Option<&Ident>) -> Self {
        Self { workspace: workspace.cloned(), ..self }
    }

    /// When the standby that was waited for last will report again, once no snapshot remains.
    pub fn next_report(&self) -> Option<Instant> {
        self.next_report
    }

    pub async fn remain(&mut self, session: &mut Session, reason: &Reason) -> Result<bool> {
        let sql = format!(
            "SELECT jsonb_build_array(l.virtualxid, a.pid, {SESSION}, {IS_FLEETING}) {} AND age(a.backend_xmin) >= age(($1 ->> 'horizon')::xid8::xid)
             AND ($1 -> 'awaited' = 'null' OR $1 -> 'awaited' ? l.virtualxid) ORDER BY {IS_FLEETING}",
            snapshots()
        );
        let old: Vec<(String, i32, String, bool)> =
            session.json(&sql, json!({"horizon": self.horizon, "awaited": self.transactions})).await?;
        let (pid, is_fleeting) =
            old.first().map_or((None, false), |(_, pid, _, is_fleeting)| (Some(*pid), *is_fleeting));
        let mut place = old.first().map(|(_, _, holder, _)| format!("in {holder}"));
        self.transactions = Some(old.into_iter().map(|(transaction, ..)| transaction).collect());
        place = place.or(self.place_on_workers(session).await?);
        if place.is_none() {
            place = self.place_on_standbys(session).await?;
        }
        match &place {
            Some(_) if is_fleeting => {}
            Some(place) => reason.set_blocker(format!("an old snapshot {place}"), pid),
            None if self.had_some => reason.clear(),
            None => {}
        }
        self.had_some = place.is_some();
        Ok(self.had_some)
    }

    async fn place_on_standbys(&mut self, session: &mut Session) -> Result<Option<String>> {
        let Some(most_lag) = self.most_lag else { return Ok(None) };
        let old: Vec<(String, f64, f64)> = session.json(OLD_STANDBYS, json!(self.horizon)).await?;
        let (mut awaited, late): (Vec<_>, Vec<_>) = old.into_iter().partition(|(_, lag, _)| *lag <= most_lag);
        self.passed_over = late.into_iter().map(|(standby, ..)| standby).collect();
        let Some((standby, lag, interval)) = awaited.pop() else { return Ok(None) };
        self.next_report = Duration::try_from_secs_f64(interval).ok().map(|interval| Instant::now() + interval);
        Ok(Some(if lag < 1.0 { format!("on {standby}") } else { format!("on {standby}, which lags by {lag:.0} s") }))
    }

    /// Where on the workers one of the snapshots of the first look still is.
    async fn place_on_workers(&mut self, session: &mut Session) -> Result<Option<String>> {
        let Some(workspace) = &self.workspace else { return Ok(None) };
        let work = Work::ask(ON_WORKER.replace("@HERE@", Node::HERE));
        let query = Dispatch(workspace).on_all(None, work, &["int4", "text", "int4"]);
        let mut open: Vec<(i32, String, i32)> = session.rows_as_user(&query).await?;
        open.retain(|snapshot| self.on_workers.as_ref().is_none_or(|awaited| awaited.contains(snapshot)));
        let first = self.on_workers.insert(open).first();
        Ok(first.map(|(node, _, pid)| format!("in session {pid} on the worker of group {node}")))
    }
}
