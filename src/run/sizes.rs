//! Knows by their names the tables that a statement must not lock as it is written.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use super::Shared;
use crate::Result;
use crate::plan::big_tables;
use crate::sql::{Ident, Kind, Statement, Verb};

/// Sizes are kept for this many times as long as they took to read.
const SIZES_LAST: u32 = 20;

#[derive(Default)]
pub(super) struct Sizes {
    pub big: Vec<u32>,
    /// Those of the big tables, of their indexes, and of the types of their columns.
    names: BTreeSet<Ident>,
    good_until: Option<Instant>,
}

impl Shared {
    /// Reads the sizes again if they are old, or with `may_read` false only if it has none. A table that the command
    /// has locked would count as big.
    pub async fn sizes(&self, may_read: bool) -> Result<tokio::sync::MutexGuard<'_, Sizes>> {
        const NAMES: &str = "
            WITH big AS (
                SELECT given::oid AS oid FROM jsonb_array_elements_text($1 -> 0) given
                UNION SELECT oid FROM pg_class WHERE ($1 -> 1)::boolean AND oid >= 16384 AND relkind IN ('r', 'p', 'm'))
            SELECT to_jsonb(relname) FROM pg_class WHERE oid IN (TABLE big UNION SELECT indexrelid FROM big JOIN pg_index ON indrelid = oid)
            UNION SELECT to_jsonb(typname) FROM big JOIN pg_attribute ON attrelid = big.oid JOIN pg_type t ON t.oid = atttypid AND t.oid >= 16384";
        let (mut sizes, began) = (self.sizes.lock().await, Instant::now());
        if sizes.good_until.is_none_or(|until| may_read && until < began) {
            let mut session = self.keeper.lock().await;
            let big = big_tables(&mut session).await?;
            let names = session.json(NAMES, json!([big, self.options.assume_large])).await?.into_iter().collect();
            let life = (began.elapsed() * SIZES_LAST).min(Duration::from_secs(2));
            *sizes = Sizes { big, names, good_until: Some(Instant::now() + life) };
        }
        Ok(sizes)
    }

    /// Whether the statement may lock a big table against the application, or asks for batches.
    pub async fn is_online_work(&self, statement: &Statement, may_read: bool) -> Result<bool> {
        let guarded = statement.guarded_statements();
        let locks = |one: &Statement| one.takes_locks() || one.may_read_rows();
        if !locks(statement) && !guarded.iter().any(locks) {
            return Ok(false);
        }
        let names = &self.sizes(may_read).await?.names;
        let names_big = |one: &Statement| match &one.kind {
            Kind::ChangeType { name, .. } => names.contains(&name.name),
            Kind::Blocking(_) | Kind::Batch => true,
            _ if !one.understood => !one.words().is_disjoint(names),
            _ => {
                one.paths().any(|path| names.contains(&path.name))
                    || (one.verb == Verb::Reindex && one.relations.is_empty())
            }
        };
        Ok([statement].into_iter().chain(&guarded).any(|one| locks(one) && names_big(one)))
    }
}
