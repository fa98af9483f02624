//! Lets a copy go in the order of an index, and still in chunks.
//!
//! One sort deals the rows' places into numbered *lots*, which then stand in for the table's blocks.
//! A row that has moved since is in the log, as it would be after any other copy.

use std::ops::Range;

use super::SyncSet;
use super::link::Link;
use crate::Result;
use crate::db::{Session, pinned};
use crate::runtime::Job;
use crate::sql::{Ident, Literal, Name};

/// About as many rows as a block has.
const ROWS_IN_LOT: u32 = 100;

/// Makes the lots that are missing.
pub(super) async fn sort(job: &Job<'_>, session: &mut Session, set: &SyncSet) -> Result<()> {
    for link in set.links.iter().filter(|link| !link.is_latecomer) {
        let Some(order) = &link.order else { continue };
        let is_sorted = format!("SELECT to_regclass({}) IS NOT NULL", Literal(&lots(link).to_string()));
        if !session.scalar::<bool>(&is_sorted).await? {
            job.await_calm().await?;
            job.transact(session, &pinned(&make_lots(link, order, &set.own("watched")))).await?;
        }
    }
    Ok(())
}

fn make_lots(link: &Link, order: &str, watched: &Name) -> String {
    let (lots, table, alias) = (lots(link), &link.from.name, &link.alias);
    let (index, log) =
        (Ident::new(format!("index_of_{}", lots.name.as_str())), Literal(link.recorder.log.name.as_str()));
    format!(
        "SELECT set_config('work_mem', current_setting('maintenance_work_mem'), true); SET LOCAL enable_indexscan = off;
         CREATE TABLE {lots} AS SELECT lot, array_agg(place) AS places
         FROM (SELECT {alias}.ctid, (row_number() OVER (ORDER BY {order}) - 1) / {ROWS_IN_LOT}
               FROM ONLY {table} AS {alias}) dealt (place, lot)
         GROUP BY lot;
         CREATE INDEX {index} ON {lots} (lot);
         UPDATE {watched} SET blocks = (SELECT count(*) FROM {lots}) WHERE log = {log}"
    )
}

/// The condition that a row is in one of these lots.
pub(super) fn in_lots(link: &Link, Range { start, end }: &Range<i64>) -> String {
    format!(
        "{}.ctid OPERATOR(pg_catalog.=) ANY (ARRAY(
             SELECT pg_catalog.unnest(recast_lot.places) FROM {} recast_lot
             WHERE recast_lot.lot OPERATOR(pg_catalog.>=) {start} AND recast_lot.lot OPERATOR(pg_catalog.<) {end}))",
        link.alias,
        lots(link)
    )
}

fn lots(Link { recorder, .. }: &Link) -> Name {
    Name::new(&recorder.log.schema, format!("lots_of_{}", recorder.log.name.as_str()))
}
