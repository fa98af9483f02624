//! Makes the logs and checkpoints, starts to capture writes, and knows whether any was missed.

use std::collections::BTreeSet;

use super::moves::Moves;
use super::recorder::{LOG_OPTIONS, Recorder};
use super::{SyncSet, do_block, mirror, on_all};
use crate::Result;
use crate::db::{Session, pinned, pinned_plpgsql, strip_attachments, strip_grants};
use crate::model::Lock;
use crate::runtime::Job;
use crate::sql::{Ident, Literal, LockMode, Name, list};

/// Attaches the triggers to the users' tables, one short lock at a time.
pub(crate) async fn start_capture(job: &Job<'_>, session: &mut Session, set: &SyncSet) -> Result<()> {
    let lookups = set.watches().map(|watch| &watch.recorder);
    attach(job, session, set, set.links.iter().map(|link| &link.recorder).chain(lookups).collect()).await?;
    watch_references(job, session, set).await
}

/// The same for the tables that have joined since.
pub(super) async fn watch_latecomers(job: &Job<'_>, session: &mut Session, set: &SyncSet) -> Result<()> {
    let watched: Vec<(String,)> = session.rows(&format!("SELECT log::text FROM {}", set.own("watched"))).await?;
    let is_new = |recorder: &&Recorder| watched.iter().all(|(log,)| log != recorder.log.name.as_str());
    let all = set.links.iter().map(|link| &link.recorder).chain(set.suspects.recorders(true));
    attach(job, session, set, all.filter(is_new).collect()).await
}

/// The same for the users' tables at the other end of a risky foreign key.
pub(crate) async fn watch_references(job: &Job<'_>, session: &mut Session, set: &SyncSet) -> Result<()> {
    attach(job, session, set, set.suspects.recorders(true).collect()).await
}

async fn attach(job: &Job<'_>, session: &mut Session, set: &SyncSet, recorders: Vec<&Recorder>) -> Result<()> {
    for recorder in recorders {
        let lock = [Lock::table(&recorder.table, LockMode::ShareRowExclusive, true)];
        job.transact_briefly(session, &lock, "capture writes", &set.start(recorder)).await?;
    }
    Ok(())
}

/// Takes over from an earlier worker, which may have been of release 0.1 or have left a mirror on.
pub(super) async fn take_over(job: &Job<'_>, session: &mut Session, set: &SyncSet) -> Result<()> {
    if !session.has(&set.own("mirror")).await? {
        let sql = [set.create_for_replay(), set.strip(), set.hide_logs(), job.raise_format()].join(";");
        job.transact(session, &sql).await?;
    }
    mirror::stop(job, session, set).await
}

impl SyncSet {
    /// Makes the logs, the checkpoints and the functions.
    pub(super) fn create_logs(&self) -> String {
        let own = &self.schema;
        let checkpoints = format!(
            "CREATE TABLE {own}.watched (log name PRIMARY KEY, trigger oid, version xid, blocks bigint);
             CREATE TABLE {own}.chunks (log name, first bigint, beyond bigint, rows bigint, PRIMARY KEY (log, first));
             CREATE UNLOGGED TABLE {own}.sentinel AS SELECT"
        );
        let logs = self.recorders().map(Recorder::create).collect();
        [checkpoints, logs, self.create_for_replay(), self.strip(), self.hide_logs()].join(";\n")
    }

    fn create_for_replay(&self) -> String {
        let marker = self.own("mirror");
        format!("CREATE TABLE {marker} (is_on boolean); {} {}", self.create_evicted(), self.define_replay())
    }

    pub(super) fn create_evicted(&self) -> String {
        let mut sql = String::new();
        for link in self.links.iter().filter(|link| link.evicted == link.recorder.helper("evicted")) {
            let (table, columns) = (&link.evicted, link.recorder.log_columns());
            // The status view takes every relation whose name begins with `log_` for a log.
            let index = Ident::new(format!("index_of_{}", table.name.as_str()));
            sql += &format!("CREATE TABLE {table} (link int, {columns}) {LOG_OPTIONS};");
            sql += &format!("CREATE INDEX {index} ON {table} (link);");
        }
        sql
    }

    /// We delete from the logs, which a published table allows only with a replica identity.
    pub(super) fn strip(&self) -> String {
        let deleted_from = self.logs().into_iter().chain([self.own("mirror")]);
        let identities = deleted_from.map(|table| format!("ALTER TABLE ONLY {table} REPLICA IDENTITY FULL;"));
        [strip_attachments(&[&self.schema]), strip_grants(&[&self.schema]), identities.collect()].join(";")
    }

    pub fn hide_logs(&self) -> String {
        self.hide(&self.logs())
    }

    /// A member of `pg_read_all_data` can read any schema. Where row security guards a source, it
    /// therefore guards our copies of its rows and keys too, with no policy to let anybody in.
    pub fn hide(&self, copies: &[Name]) -> String {
        let hide: String =
            copies.iter().map(|table| format!("ALTER TABLE ONLY {table} ENABLE ROW LEVEL SECURITY;")).collect();
        let look = pinned_plpgsql(&format!(
            "is_guarded := EXISTS (SELECT FROM pg_class WHERE oid IN ({}) AND relrowsecurity);",
            list(&self.guarded_by)
        ));
        do_block("is_guarded boolean;", &format!("{look} IF is_guarded THEN {hide} END IF;"))
    }

    /// Gives the copies the replica identity that a publication demands of a table we delete from.
    pub fn identify_copies(&self, identity: &str) -> String {
        self.published.iter().map(|copy| format!("ALTER TABLE ONLY {copy} REPLICA IDENTITY {identity};")).collect()
    }

    /// Starts to capture, for a caller that has locked the tables.
    pub fn start_links(&self) -> String {
        self.links.iter().map(|link| self.start(&link.recorder) + ";").collect()
    }

    /// Notes that the tables whose old rows are there already need no copy.
    pub fn skip_keyed_tables(&self) -> String {
        let keyed = self.links.iter().filter(|link| link.key.hidden_column().is_none());
        let logs = list(keyed.map(|link| Literal(link.recorder.log.name.as_str())));
        pinned(&format!("UPDATE {} SET blocks = 0 WHERE log = ANY (ARRAY[{logs}]::name[])", self.own("watched")))
    }

    /// Makes what a way back could not have before its tables were as they are now.
    pub fn finish_adoption(&self) -> String {
        let suspects: String = self.suspects.sides.iter().map(|side| side.recorder.create()).collect();
        [suspects, self.define_replay(), self.strip(), self.hide_logs()].join(";\n")
    }

    /// Under the lock no write is in flight, so every row beyond the blocks counted here gets logged.
    pub(super) fn start(&self, recorder: &Recorder) -> String {
        let table = recorder.table.regclass();
        let note = format!(
            "INSERT INTO {} SELECT {}, oid, xmin, pg_relation_size({table}) / current_setting('block_size')::bigint
             FROM pg_trigger WHERE tgrelid = {table} AND tgname = {}
             ON CONFLICT (log) DO UPDATE SET trigger = excluded.trigger, version = excluded.version",
            self.own("watched"),
            Literal(recorder.log.name.as_str()),
            Literal(recorder.trigger().as_str())
        );
        format!("{} {}", recorder.attach(), pinned(&note))
    }

    /// A condition that holds if no crash has emptied an unlogged table, and each trigger whose row `w`
    /// meets `condition` is as it was installed.
    pub(super) fn intact_where(&self, condition: &str) -> String {
        format!(
            "({} OR EXISTS (SELECT FROM {})) AND NOT EXISTS (
                 SELECT FROM {} w WHERE {condition} AND NOT EXISTS (
                     SELECT FROM pg_catalog.pg_trigger t WHERE t.oid = w.trigger AND t.xmin = w.version))",
            !self.is_unlogged,
            self.own("sentinel"),
            self.own("watched")
        )
    }

    /// Drops the triggers on the tables at the other end of a foreign key, and the functions that depend on the sources.
    pub(super) fn drop_ties(&self) -> Vec<String> {
        let anchors = self.recorders().map(|recorder| format!("DROP FUNCTION IF EXISTS {}", recorder.helper("anchor")));
        self.suspects.recorders(true).map(Recorder::detach).chain(anchors).collect()
    }

    /// The logs have columns of the users' types. No trigger must be left to write them.
    pub fn drop_logs(&self) -> String {
        self.everywhere(|own| on_all("DROP TABLE", own.logs()))
    }

    /// The functions of the triggers that capture writes.
    pub fn capture_functions(&self) -> impl Iterator<Item = Name> {
        self.links.iter().map(|link| link.recorder.function())
    }

    pub(super) fn recorders(&self) -> impl Iterator<Item = &Recorder> {
        let sides = self.suspects.sides.iter().map(|side| &side.recorder);
        self.links.iter().map(|link| &link.recorder).chain(sides).chain(self.watches().map(|watch| &watch.recorder))
    }

    /// Every table that holds keys of users' rows.
    pub(super) fn logs(&self) -> Vec<Name> {
        let suspects = self.suspects.sides.iter().map(|side| side.recorder.log.clone());
        let unjoined = self.watches().filter(|watch| watch.join.is_none()).map(|watch| watch.recorder.log.clone());
        self.backlogs().into_iter().cloned().chain(suspects).chain(unjoined).collect()
    }

    /// The tables that hold the keys of rows which may differ between the two ends.
    pub(super) fn backlogs(&self) -> Vec<&Name> {
        let evicted: BTreeSet<&Name> = self.links.iter().map(|link| &link.evicted).collect();
        let moves = self.links.iter().flat_map(|link| &link.recorder.moves).flat_map(Moves::tables);
        let of_way_back: BTreeSet<&Name> = self.links.iter().flat_map(|link| &link.stash).chain(moves).collect();
        let joined = self.watches().filter(|watch| watch.join.is_some()).map(|watch| &watch.recorder.log);
        self.links.iter().map(|link| &link.recorder.log).chain(evicted).chain(of_way_back).chain(joined).collect()
    }
}
