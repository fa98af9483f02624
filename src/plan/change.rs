//! Plans one change against the real tables: a statement, a transaction, or statements that take effect together.

use super::block::{Sizes, plan_block};
use super::classify::Planner;
use super::planned::Planned;
use super::{partition, reversal};
use crate::Result;
use crate::db::Session;
use crate::model::Tuning;
use crate::sql::{Block, Kind, Statement, wrapped};

/// It changes nothing.
pub(crate) async fn plan_change(
    session: &mut Session,
    tuning: &Tuning,
    statements: &[Statement],
    sizes: Sizes<'_>,
) -> Result<Planned> {
    let sizes = sizes.for_statements(tuning, statements);
    let planned = match (&tuning.layout, Block::at_start_of(statements), statements) {
        (Some(layout), ..) => Box::pin(partition::plan(session, tuning, layout)).await?,
        (_, Some(block), _) => Box::pin(plan_block(session, tuning, block, sizes)).await?,
        (_, _, [one]) if sizes.must_copy() && one.changes_rows() && !matches!(one.kind, Kind::Batch) => {
            Box::pin(plan_block(session, tuning, Block(&wrapped(one)?), sizes)).await?
        }
        _ => {
            let mut planner = Planner::new(session, tuning);
            let is_copyable =
                |first: &Statement| matches!(first.kind, Kind::AlterTable(_) | Kind::VacuumFull | Kind::AlterSequence);
            if sizes.must_copy() && statements.first().is_some_and(is_copyable) {
                planner.must_copy(sizes.constants());
            }
            planner.plan(statements).await?
        }
    };
    if tuning.keep_old.is_none() {
        return Ok(planned);
    }
    Box::pin(reversal::add(session, tuning, planned)).await
}
