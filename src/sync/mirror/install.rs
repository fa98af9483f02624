//! The statements that make the capture triggers mirror.

use super::Quota;
use super::write::{ARGUMENTS, PARAMETERS, Writer};
use crate::db::{Settings, millis, pinned};
use crate::model::Value;
use crate::sql::{Literal, Name};
use crate::sync::link::Link;
use crate::sync::{SyncSet, do_block, plpgsql};

/// Set for the rest of a transaction whose mirrored write has failed, so that it waits or fails only once.
const ONLY_LOGS: &str = "recast.only_logs";
/// Counts the rows of a transaction that its [`Quota`] covers.
const MIRRORED: &str = "recast.mirrored";
const MOST_MIRRORED: u32 = 500;
/// The function that [`define_column_names`] makes.
pub(super) const COLUMN_NAMES: &str = "column_names";

/// What the function must not take from the writer's session, whatever it converts.
const OWN_SETTINGS: &str = "
    SET search_path FROM CURRENT SET lock_timeout FROM CURRENT SET standard_conforming_strings = on
    SET exit_on_error = off SET row_security = off SET client_min_messages = error SET enable_seqscan = off
    SET enable_tidscan = on SET enable_indexscan = on SET plan_cache_mode = force_generic_plan SET jit = off";

pub(in crate::sync) struct Installation<'a> {
    pub set: &'a SyncSet,
    pub settings: &'a Settings,
    pub lock_timeout: std::time::Duration,
    /// The advisory lock that is held for as long as writers are to mirror.
    pub switch: i64,
    pub quota: Quota,
    /// Whether the server's `ON CONFLICT` takes a predicate lock on the row that it finds.
    pub locks_conflicts: bool,
}

impl Installation<'_> {
    /// `column_counts` has each link's number of columns, dropped ones included, and the digest of their names.
    pub fn sql(&self, column_counts: &[(i32, String)]) -> String {
        // A writer's temporary table must not stand in for a type or table that a conversion names.
        // Waiting for less than `deadlock_timeout` means that a writer is never a deadlock's victim.
        let patience = pinned(&format!(
            "SELECT set_config('lock_timeout', least({}, setting::int / 2 + 1)::text, true)
                 FROM pg_settings WHERE name = 'deadlock_timeout'",
            millis(self.lock_timeout)
        ));
        let path = "SELECT pg_catalog.set_config('search_path',
                 pg_catalog.concat_ws(', ', pg_catalog.current_setting('search_path'), 'pg_temp'), true)";
        let links = self.set.links.iter().zip(column_counts);
        let functions: String = links.map(|(link, (count, names))| self.link(link, *count, names)).collect();
        let checks: String = self.set.links.iter().map(Link::check_shape).collect();
        let (marker, draw) = (self.set.own("mirror"), self.draw());
        format!("INSERT INTO {marker} VALUES (true); {patience}; {path}; {draw} {functions} {}", do_block("", &checks))
    }

    fn link(&self, link: &Link, column_count: i32, column_names: &str) -> String {
        let (mirror, replace) = (link.recorder.helper("mirror"), link.recorder.helper("replace"));
        let has_conditions = link.filter.is_some() || !link.rejections.is_empty() || link.keeps_old_values();
        let converts = has_conditions || link.has_generated || link.columns.iter().any(|mapped| !mapped.is_unconverted);
        let (clauses, has_same_settings) =
            if converts { self.settings.for_function() } else { (String::new(), "true".to_owned()) };
        let writer = Writer { link, draw: &self.set.own("draw"), claims: self.locks_conflicts };
        let define = |name: &Name, body: String| {
            format!(
                "CREATE OR REPLACE FUNCTION {name}({PARAMETERS}) RETURNS boolean LANGUAGE plpgsql {OWN_SETTINGS} {clauses}
                 AS {body};"
            )
        };
        // The planner folds the test of the names, and does so again after any DDL on the table. A row
        // with a new column must reach the log, or that column's value would be lost.
        let is_counted = match self.quota {
            Quota::DearRows if link.deferrable.is_empty() => "pg_catalog.age(OLD.xmin) OPERATOR(pg_catalog.<=) 0",
            _ => "true",
        };
        // The count is kept as a text of that length.
        let count = format!("pg_catalog.concat(pg_catalog.current_setting('{MIRRORED}', true), '.')");
        let attempt = format!(
            "IF coalesce(pg_catalog.current_setting('{ONLY_LOGS}', true), '') OPERATOR(pg_catalog.<>) 'on'
                AND {}('{}'::pg_catalog.regclass, {column_count}) OPERATOR(pg_catalog.=) {} AND {has_same_settings}
                AND NOT pg_catalog.pg_try_advisory_xact_lock_shared({}::bigint) THEN
                 DECLARE recast_has_claimed boolean := false; BEGIN
                     BEGIN
                         IF {is_counted} THEN
                             IF pg_catalog.length(pg_catalog.set_config('{MIRRORED}', {count}, true)) OPERATOR(pg_catalog.>) {MOST_MIRRORED}
                             THEN RAISE program_limit_exceeded; END IF;
                         END IF;
                         IF {mirror}({ARGUMENTS}) THEN RETURN NULL; END IF;
                         recast_has_claimed := true;
                     EXCEPTION WHEN OTHERS OR assert_failure THEN NULL;
                     END;
                     IF recast_has_claimed THEN IF {replace}({ARGUMENTS}) THEN RETURN NULL; END IF; END IF;
                     PERFORM pg_catalog.set_config('{ONLY_LOGS}', 'on', true);
                 END;
             END IF;",
            self.set.own(COLUMN_NAMES),
            link.from.oid,
            Literal(column_names),
            self.switch
        );
        let replacement = if self.locks_conflicts { define(&replace, writer.replace()) } else { String::new() };
        [define(&mirror, writer.body()), replacement, link.recorder.define(&attempt)].concat()
    }

    /// `nextval` would change what the writer's `lastval` returns. The lock keeps two writers from
    /// drawing one value, and only a rollback frees it before the transaction ends.
    fn draw(&self) -> String {
        let mut columns = self.set.links.iter().flat_map(|link| &link.columns);
        if !columns.any(|mapped| matches!(mapped.value, Value::Drawn(_))) {
            return String::new();
        }
        let body = format!(
            "BEGIN
                 PERFORM pg_advisory_xact_lock({}::bigint + 1);
                 SELECT setval($1, coalesce(pg_sequence_last_value($1) + seqincrement, seqstart)) INTO drawn
                 FROM pg_sequence WHERE seqrelid = $1;
                 RAISE no_data_found;
             EXCEPTION WHEN no_data_found THEN RETURN drawn;
             END;",
            self.switch
        );
        format!(
            "CREATE OR REPLACE FUNCTION {}(regclass) RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS {};",
            self.set.own("draw"),
            plpgsql("drawn bigint;", &body)
        )
    }
}

/// Makes the function that digests the names of a table's first columns, and of the one after them.
/// It reads the server's caches, which unlike a query of the catalog are never behind.
pub(super) fn define_column_names(set: &SyncSet) -> String {
    let address =
        "pg_catalog.pg_identify_object_as_address('pg_catalog.pg_class'::pg_catalog.regclass::pg_catalog.oid, $1, n)";
    format!(
        "CREATE OR REPLACE FUNCTION {}(pg_catalog.regclass, int) RETURNS pg_catalog.text IMMUTABLE RETURN (
             SELECT pg_catalog.md5(pg_catalog.array_agg(({address}).object_names[3] ORDER BY n)::pg_catalog.text)
             FROM pg_catalog.generate_series(1, $2 OPERATOR(pg_catalog.+) 1) n)",
        set.own(COLUMN_NAMES)
    )
}
