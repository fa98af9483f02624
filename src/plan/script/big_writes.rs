//! Warns of an UPDATE or DELETE that would run as one statement over a big table.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::Result;
use crate::db::Session;
use crate::model::Options;
use crate::plan::access::Access;
use crate::plan::size;
use crate::sql::{Path, Statement};

/// A script with more of them names its rows one by one.
const MOST_LOOKS: usize = 1000;

#[derive(Clone, Default)]
pub(super) struct BigWrites {
    is_big: BTreeMap<Path, bool>,
    looks: usize,
}

impl BigWrites {
    /// It must run in a transaction.
    pub async fn warning(
        &mut self,
        session: &mut Session,
        statement: &Statement,
        options: &Options,
    ) -> Result<Option<String>> {
        let is_wanted = self.looks < MOST_LOOKS && statement.changes_rows();
        let Some(table) = is_wanted.then(|| statement.table()).flatten() else { return Ok(None) };
        if !self.is_big.contains_key(&table) {
            let is_big = is_big(session, &table, options).await?;
            self.is_big.insert(table.clone(), is_big);
        }
        if self.is_big.get(&table) != Some(&true) {
            return Ok(None);
        }
        self.looks += 1;
        session.execute("SAVEPOINT access").await?;
        let access = Access::of(session, &statement.sql).await;
        session.undo("access").await?;
        // It may use a column that an earlier statement is yet to add.
        let may_scan = access.as_ref().map_or(true, |access| !access.scanned.is_empty());
        let reads_itself = access.is_ok_and(|access| {
            access.scanned.iter().chain(&access.looked_up).duplicates().any(|name| table.may_be(name))
        });
        let fits_batches = statement.row_write().is_some_and(|write| !write.returns) && !reads_itself;
        let batch = if fits_batches { ", or by ranges of the table's key with `apply --batch`" } else { "" };
        Ok(may_scan.then(|| {
            format!(
                "It may change much of {} in one transaction, and writers of those rows wait until that ends. \
                 By itself, it can run through a copy with `apply --rewrite`{batch}.",
                table.name.as_str()
            )
        }))
    }
}

async fn is_big(session: &mut Session, table: &Path, options: &Options) -> Result<bool> {
    let Some(table) = session.resolve_one(table).await?.filter(|table| table.is_table()) else { return Ok(false) };
    Ok(options.assume_large || size::is_big(session, &[table.oid]).await?)
}
