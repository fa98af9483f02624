//! Keeps those who still see the time before the swap from losing a write.

use super::SwapMode;
use crate::error::SqlState;
use crate::model::{Object, Workspace};
use crate::sql::{Ident, Name};
use crate::sync::{SyncSet, do_block, trigger_function};

const RETRY: &str =
    "RAISE serialization_failure USING MESSAGE = 'could not serialize access due to a concurrent table rewrite',
    HINT = 'The transaction might succeed if retried.'";

pub(super) fn require_exact(set: &SyncSet) -> String {
    let (is_exact, code) = (set.is_caught_up(), SqlState::NotExact);
    let check = format!("IF NOT ({is_exact}) THEN RAISE 'a write was not mirrored' USING ERRCODE = '{code}'; END IF;");
    do_block("", &check)
}

/// It exists from a guarded swap until the cleanup.
pub(crate) fn guard_function(space: &Workspace) -> Name {
    space.own("reject_stale_writer")
}

/// A snapshot from before the swap misses the rows of the last replay, so an UPDATE would skip them
/// and commit. Where the change writes rows, the UPDATE would commit on values that are newer than its snapshot.
/// Such a snapshot also misses the trigger's own row in the catalog, and gets 40001
/// instead. A row in a table of ours would be missing from a restored schema-only dump too.
///
/// At READ COMMITTED only COPY has so old a snapshot, and it reads nothing with it.
pub(super) fn reject_stale_writers(space: &Workspace, mode: SwapMode) -> Vec<String> {
    if mode == SwapMode::Exact && !space.blueprint.hides_from_old_snapshots() {
        return Vec::new();
    }
    let body = format!(
        "BEGIN
             IF TG_OP OPERATOR(pg_catalog.=) 'INSERT'
                AND pg_catalog.current_setting('transaction_isolation') OPERATOR(pg_catalog.=) 'read committed'
             THEN RETURN NULL; END IF;
             IF NOT EXISTS (SELECT FROM pg_catalog.pg_trigger
                            WHERE tgrelid OPERATOR(pg_catalog.=) TG_RELID AND tgname OPERATOR(pg_catalog.=) TG_NAME)
             THEN {RETRY}; END IF;
             RETURN NULL;
         END"
    );
    let (function, trigger) = (guard_function(space), Ident::new(format!("{}_guard", space.schema.as_str())));
    let mut sql = vec![trigger_function(&function, "STABLE", &body)];
    for table in space.shadow_tables() {
        sql.push(format!(
            "CREATE TRIGGER {trigger} BEFORE INSERT OR UPDATE OR DELETE ON {table} EXECUTE FUNCTION {function}()"
        ));
        sql.push(format!("ALTER TABLE ONLY {table} ENABLE ALWAYS TRIGGER {trigger}"));
    }
    sql
}

/// A parsed function that is already running knows the old table by its OID, and no lock that the
/// swap can take makes it look again. Its write must fail rather than vanish.
pub(super) fn close_old_tables(space: &Workspace, set: &SyncSet) -> Vec<String> {
    if !space.blueprint.source.objects.iter().any(Object::is_function) {
        return Vec::new();
    }
    let reject = |function: Name| trigger_function(&function, "VOLATILE", &format!("BEGIN {RETRY}; END"));
    vec![set.everywhere(|own| own.capture_functions().map(reject).collect())]
}
