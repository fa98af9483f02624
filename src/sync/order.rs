//! Lets a copy go in the order of an index, and still in chunks.
//!
//! A sample cuts the values of the index's first column into numbered *lots*, which then stand in for
//! the table's blocks. A row whose value has changed since is in the log, as after any other copy.

use super::SyncSet;
use super::chunks::Chunk;
use super::link::Link;
use crate::Result;
use crate::db::{Session, pinned};
use crate::model::Order;
use crate::runtime::Job;
use crate::sql::{Ident, Literal, Name};

/// Chunks that are copied side by side take their pages in turn, so each is at most one of this many.
pub(super) const SHARES: i64 = 100;

/// Makes the lots that are missing, and says whether no value has so many rows that it fills more than a share.
pub(super) async fn deal(job: &Job<'_>, session: &mut Session, set: &SyncSet) -> Result<bool> {
    let mut is_even = true;
    for link in set.links.iter().filter(|link| !link.route.is_latecomer) {
        let (Some(order), lots) = (&link.route.order, lots(link)) else { continue };
        if !session.has(&lots).await? {
            let _turn = job.await_turn(session).await?;
            let make = pinned(&make_lots(link, order, &set.own("watched")));
            job.transact(session, &format!("{make}; {}", set.hide(std::slice::from_ref(&lots)))).await?;
        }
        let shares = format!("SELECT count(*) FROM {lots} GROUP BY bound::text");
        let query = format!("SELECT (max(count) * {SHARES} <= sum(count)) IS TRUE FROM ({shares}) shares");
        is_even &= session.scalar::<bool>(&query).await?;
    }
    Ok(is_even)
}

/// A lot has a hundred rows on average, about as many as a block. Each but lot 0 is listed, with the value at which it begins.
fn make_lots(link: &Link, Order { list, first, .. }: &Order, watched: &Name) -> String {
    let (lots, table, alias) = (lots(link), &link.from.name, &link.alias);
    let (index, log) =
        (Ident::new(format!("index_of_{}", lots.name.as_str())), Literal(link.recorder.log.name.as_str()));
    format!(
        "CREATE TABLE {lots} AS SELECT row_number() OVER (ORDER BY {list}) AS lot, {first} AS bound
         FROM ONLY {table} AS {alias} TABLESAMPLE SYSTEM (1) WHERE {first} IS DISTINCT FROM NULL;
         CREATE INDEX {index} ON {lots} (lot);
         UPDATE {watched} SET blocks = (SELECT count(*) + 1 FROM {lots}) WHERE log = {log}"
    )
}

/// The conditions for the chunk's rows, in order. NULL goes with the first or the last, and `OR` would scan the whole index.
pub(super) fn in_lots(link: &Link, order: &Order, chunk: &Chunk) -> Vec<String> {
    let Order { first, before, not_before, nulls_first, .. } = order;
    let lots = lots(link);
    let value = |lot| {
        format!("(SELECT recast_lot.bound FROM {lots} recast_lot WHERE recast_lot.lot OPERATOR(pg_catalog.=) {lot})")
    };
    let (is_first, is_last) = (chunk.blocks.start == 0, chunk.blocks.end == chunk.size);
    let from = (!is_first).then(|| format!("{first} {not_before} {}", value(chunk.blocks.start)));
    let to = (!is_last).then(|| format!("{first} {before} {}", value(chunk.blocks.end)));
    let range = from.into_iter().chain(to).reduce(|from, to| format!("{from} AND {to}"));
    let null = format!("{first} IS NOT DISTINCT FROM NULL");
    match range {
        None => vec!["true".to_owned()],
        Some(range) if is_first && *nulls_first => vec![null, range],
        Some(range) if is_last && !nulls_first => vec![range, null],
        Some(range) => vec![range],
    }
}

fn lots(Link { recorder, .. }: &Link) -> Name {
    Name::new(&recorder.log.schema, format!("lots_of_{}", recorder.log.name.as_str()))
}
