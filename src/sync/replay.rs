//! The function that applies the captured writes, a bounded piece at a time.
//!
//! One statement, and so one snapshot, takes a log's entries, deletes their rows from the copy and
//! reads them again from the source. It needs the whole log: a row read now could collide, in a
//! unique index, with a stale row whose entry is still to come. So a log that is too long for one
//! piece is first *evicted*: its rows are only deleted, and their keys kept for later pieces.
//!
//! The pieces go in the order of the keys, so that a table which outgrows the cache is not read at random.
//!
//! Under a third of a replay's time goes to evicting rows, and the rest to inserting them into the table and every
//! index. A parallel replay would give up the single snapshot.

use super::link::Link;
use super::lookups::Watch;
use super::{SyncSet, moves, plpgsql, stash};

/// A log's statistics are always stale, and one bad guess would scan a big table under a lock.
/// Sorting the entries, rather than hashing them, visits the pages in order and halves a long replay.
pub(crate) const BY_INDEX: &str = "
    SET LOCAL enable_seqscan = off; SET LOCAL enable_hashjoin = off; SET LOCAL enable_hashagg = off;
    SET LOCAL enable_mergejoin = off; SET LOCAL enable_bitmapscan = off; SET LOCAL enable_memoize = off";

/// Undoes [`BY_INDEX`], for a query that reads many rows.
pub(super) const BY_ANY_PLAN: &str = "
    SET LOCAL enable_seqscan = on; SET LOCAL enable_hashjoin = on; SET LOCAL enable_hashagg = on;
    SET LOCAL enable_mergejoin = on; SET LOCAL enable_bitmapscan = on; SET LOCAL enable_memoize = on";

/// A piece takes the lowest keys of this many pieces' entries. Its rows then share more pages, which doubles the gain on
/// the writers when the table outgrows the memory. A sort of the whole log for each piece would take quadratic time.
const PIECES_SORTED: u32 = 20;

/// How many entries one call of the function has replayed, and whether it has left none that its snapshot sees.
pub(super) type Replayed = (i64, bool);

impl SyncSet {
    /// The query that replays at most `limit` entries, and returns a [`Replayed`].
    pub(super) fn replay(&self, limit: i64) -> String {
        format!("SELECT recast_entries, recast_is_last FROM {}({limit})", self.own("replay"))
    }

    /// The same, and after the last piece it checks the foreign keys that the writes may have broken.
    /// Both must see one state of the tables: in one snapshot, or under a lock on all of them.
    pub(super) fn replay_and_check(&self, limit: i64) -> String {
        format!("{}, LATERAL {}(recast_is_last)", self.replay(limit), self.own("check_suspects"))
    }

    /// The statement that replays and checks all, for a caller that has locked every writer out.
    pub fn replay_all(&self) -> String {
        self.replay_and_check(i64::from(i32::MAX))
    }

    /// A condition that holds if both ends are equal.
    pub fn is_caught_up(&self) -> String {
        let empty = self.backlogs().into_iter().map(|log| format!("NOT EXISTS (SELECT FROM {log})"));
        empty.fold("true".to_owned(), |all, is_empty| format!("{all} AND {is_empty}"))
    }

    /// It is a function so that a replay under a lock finds its statements already planned.
    pub fn define_replay(&self) -> String {
        let forward = self.links.iter().enumerate().filter(|(_, link)| link.stash.is_none());
        let links: String = forward
            .map(|(number, link)| link.forward_lookups() + &replay(link, number) + &link.refill())
            .chain([self.replay_stashes()])
            .collect();
        let others = [stash::VARIABLES, moves::VARIABLES].join(" ");
        let variables = format!("recast_room bigint := recast_limit; recast_count bigint; {others}");
        let body = format!(
            "{links} recast_entries := recast_limit OPERATOR(pg_catalog.-) recast_room;
             recast_is_last := recast_room OPERATOR(pg_catalog.>) 0;"
        );
        let check = self.suspects.define_check(&self.own("check_suspects"), &self.reject_misfits());
        let probes: String = self.watches().map(Watch::define_probes).collect();
        format!("{probes} {}; {check}; {}", self.replay_function(&plpgsql(&variables, &body)), self.define_reject())
    }

    pub(super) fn replay_function(&self, body: &str) -> String {
        format!(
            "CREATE OR REPLACE FUNCTION {}(recast_limit bigint, OUT recast_entries bigint, OUT recast_is_last boolean)
             LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS {body}",
            self.own("replay")
        )
    }

    /// The function that [rejections](Link::rejections) call.
    pub fn define_reject(&self) -> String {
        format!(
            "CREATE OR REPLACE FUNCTION {}(pg_catalog.text, pg_catalog.text) RETURNS boolean LANGUAGE plpgsql PARALLEL SAFE AS {}",
            self.own("reject"),
            plpgsql("", "RAISE USING ERRCODE = $1, MESSAGE = $2;")
        )
    }
}

/// Uses up `recast_room`, or else leaves nothing of the link's backlog.
fn replay(link: &Link, number: usize) -> String {
    let (log, evicted, copy) = (&link.recorder.log, &link.evicted, link.copy_rows());
    let keys = link.key.in_log();
    let is_own = format!("link OPERATOR(pg_catalog.=) {number}");
    let first = |rows: &str, count: &str| {
        let near = format!("SELECT ctid, {keys} FROM {rows} LIMIT recast_room OPERATOR(pg_catalog.*) {PIECES_SORTED}");
        format!(
            "ctid OPERATOR(pg_catalog.=) ANY (ARRAY(SELECT ctid FROM ({near}) recast_near ORDER BY {keys} LIMIT {count}))"
        )
    };
    let is_logged = |matches: String| format!("EXISTS (SELECT FROM recast_log WHERE {matches})");
    let delete =
        format!("DELETE FROM {copy} AS recast_row WHERE {} RETURNING true", is_logged(link.copy_matches("recast_log")));
    // Counting the deleted rows makes the delete run first, as the unique indexes require.
    let read = link.insert(&format!(
        "(SELECT pg_catalog.count(*) FROM recast_gone) IS NOT NULL AND {}",
        is_logged(link.source_matches("recast_log"))
    ));
    format!(
        "IF recast_room OPERATOR(pg_catalog.>) 0
            AND (EXISTS (SELECT FROM {log}) OR EXISTS (SELECT FROM {evicted} WHERE {is_own})) THEN
             SELECT pg_catalog.count(*) INTO recast_count FROM (SELECT FROM {log} LIMIT recast_room) recast_first;
             IF recast_count OPERATOR(pg_catalog.=) recast_room THEN
                 WITH recast_log AS (DELETE FROM {log} WHERE {} RETURNING *), recast_gone AS ({delete})
                 INSERT INTO {evicted} SELECT {number}, {keys} FROM recast_log;
             ELSE
                 WITH recast_new AS (DELETE FROM {log} RETURNING {keys}),
                      recast_old AS (DELETE FROM {evicted} WHERE {} RETURNING {keys}),
                      recast_log AS MATERIALIZED (TABLE recast_new UNION ALL TABLE recast_old),
                      recast_gone AS ({delete}), recast_read AS ({read})
                 SELECT pg_catalog.count(*) INTO recast_count FROM recast_log;
             END IF;
             recast_room := recast_room OPERATOR(pg_catalog.-) recast_count;
             {}
         END IF;",
        first(&log.to_string(), "recast_room"),
        first(&format!("{evicted} WHERE {is_own}"), "(recast_room OPERATOR(pg_catalog.-) recast_count)"),
        link.check_shape()
    )
}
