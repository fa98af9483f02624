//! Removes the catalog.

use itertools::Itertools;

use crate::change::transform;
use crate::db::{Database, catalog};
use crate::registry::IS_MIGRATION;
use crate::sql::Ident;
use crate::{Error, Result};

/// What stands in the way, each as a phrase. Row guards are ours, and go with the catalog.
const IN_USE: &str = "
    SELECT format('%s %s on %s is %s', kind, id, table_name, state) FROM recast.registry WHERE finished_at IS NULL
    UNION ALL
    SELECT format('migration %s of %s is half applied', number, program) FROM recast.journal WHERE done > 0 AND @MIGRATION@
    UNION ALL
    SELECT format('submission %s is %s', id, state) FROM recast.queue WHERE finished_at IS NULL AND NOT stopping
    UNION ALL
    SELECT format('%s holds %s lock \"%s\"', owner, kind, key) FROM recast.locks WHERE kind NOT IN ('work', 'cutover')
    UNION ALL
    SELECT DISTINCT format('%s %s depends on it', outside.type, outside.identity)
    FROM pg_depend member
    JOIN pg_depend d ON (d.refclassid, d.refobjid) = (member.classid, member.objid) AND d.deptype = 'n'
    CROSS JOIN pg_identify_object(d.classid, d.objid, 0) outside
    WHERE member.refclassid = 'pg_namespace'::regclass AND member.refobjid = 'recast'::regnamespace
      AND d.classid <> 'pg_trigger'::regclass AND outside.identity !~ '(^| on | for )recast\\.'";

pub(crate) async fn run(db: &Database) -> Result<()> {
    if !db.open_catalog().await? {
        return Ok(());
    }
    let mut session = db.session().await?;
    // The locks keep anything from being registered or granted between the look and the drop.
    let look = format!(
        "BEGIN; SET LOCAL search_path = pg_catalog, pg_temp; {}; LOCK recast.registry, recast.mutex, recast.queue IN SHARE MODE",
        catalog::INSTALL_LOCK
    );
    for is_last in [false, true] {
        session.execute(&look).await?;
        let uses: Vec<(String,)> = session.rows(&IN_USE.replace("@MIGRATION@", IS_MIGRATION)).await?;
        if !uses.is_empty() {
            return Err(Error::refused("cannot uninstall while the catalog is in use")
                .with_detail(uses.into_iter().map(|(phrase,)| format!("{phrase}.")).join("\n"))
                .with_hint(
                    "Finish or cancel each change and submission, finish each migration, and release each lock. `pgrecast revert --discard ID` drops kept tables.",
                ));
        }
        if is_last {
            session.execute("SET LOCAL lock_timeout = '200ms'; DROP SCHEMA recast CASCADE; COMMIT").await?;
        } else {
            session.rollback().await?;
            transform::sweep(db).await?;
            transform::remove_triggers(&mut session, &Ident::new("recast")).await?;
        }
    }
    Ok(())
}
