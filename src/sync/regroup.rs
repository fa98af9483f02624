//! Takes a set over from another that had some other tables, and keeps what holds for those that stay.

use std::collections::BTreeSet;

use super::recorder::Recorder;
use super::{Link, SyncSet, on_all};
use crate::db::pinned;
use crate::sql::{Ident, Literal, Name, list};

pub(crate) struct Regrouping<'a> {
    pub old: &'a SyncSet,
    pub new: &'a SyncSet,
}

impl Regrouping<'_> {
    fn kept(&self) -> impl Iterator<Item = &Recorder> {
        self.old.recorders().filter(|old| self.new.recorders().any(|new| new == *old))
    }

    /// The triggers that must stay on the users' tables. All others must go before [`statements`](Self::statements) run.
    pub fn kept_triggers(&self) -> BTreeSet<Ident> {
        self.kept().flat_map(Recorder::triggers).collect()
    }

    fn is_kept(&self, column: &str) -> String {
        let logs = list(self.kept().map(|recorder| Literal(recorder.log.name.as_str())));
        format!("{column} = ANY (ARRAY[{logs}]::name[])")
    }

    /// A condition that holds if no write to a table that stays has been missed.
    pub fn intact(&self) -> String {
        self.old.intact_where(&self.is_kept("w.log"))
    }

    /// Deletes the stale rows from one copy, which a new partition's bounds may have no room for. They stay in the log.
    pub fn forget_logged_rows(&self, copy: &Name) -> String {
        let links = self.old.links.iter().filter(|link| link.to == *copy);
        let delete = |link: &Link| {
            let (log, matches) = (&link.recorder.log, link.copy_matches("recast_log"));
            let is_logged = format!("EXISTS (SELECT FROM {log} recast_log WHERE {matches})");
            format!("ANALYZE {log}; DELETE FROM ONLY {copy} AS recast_row WHERE {is_logged};")
        };
        links.map(delete).collect()
    }

    /// Drops the logs that have lost their tables, and makes the new ones. Capture is still to be started for those.
    pub fn statements(&self) -> String {
        let Self { old, new } = self;
        let kept: Vec<&Recorder> = self.kept().collect();
        let mut sql = String::new();
        // Links share these tables, and are known in them by their places.
        for (place, link) in old.links.iter().enumerate() {
            let (keys, evicted) = (link.key.in_log(), &link.evicted);
            let own = format!("link OPERATOR(pg_catalog.=) {place}");
            sql += &format!("INSERT INTO {} SELECT {keys} FROM {evicted} WHERE {own};", link.recorder.log);
        }
        sql += &on_all("DROP TABLE", old.links.iter().map(|link| &link.evicted).collect::<BTreeSet<_>>());
        sql.extend(old.recorders().filter(|recorder| !kept.contains(recorder)).map(Recorder::discard));
        for table in ["watched", "chunks"] {
            sql += &pinned(&format!("DELETE FROM {} WHERE NOT {}", old.own(table), self.is_kept("log")));
            sql += ";";
        }
        sql.extend(new.recorders().filter(|recorder| !kept.contains(recorder)).map(Recorder::create));
        [sql, new.create_evicted(), new.define_replay(), new.strip(), new.hide_logs()].join(";\n")
    }
}
