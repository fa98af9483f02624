//! Plans a transaction as one change, which takes effect entirely or not at all.
//!
//! A `survey` finds the statements that would hold a big table. If each has a recipe, the
//! transaction becomes one `recipe`. Otherwise it becomes one transform: `sort` says which
//! statements a copy takes in, and `copy` rehearses them. All others run as written, at the end.
//! A `prelude` takes out what is better done before the copy.
//!
//! The survey runs the block on one replica, and weighs each statement as if it ran alone. A recipe puts the slow
//! steps first and all the rest into one short last step, and is used only if its rehearsal ends as the block does.

mod catalogs;
mod copy;
mod demands;
mod early;
mod effects;
mod lineage;
mod moves;
mod new_objects;
mod order;
mod performer;
mod prelude;
mod reach;
mod recipe;
mod setting;
mod shape;
mod sort;
mod stop;
mod survey;
mod surveyor;
mod trees;
mod unfold;

pub(super) use setting::Setting;
pub(crate) use setting::Sizes;

use super::alone;
use super::planned::{Planned, Strategy};
use super::resolved::locks_as_written;
use crate::db::Session;
use crate::sql::{Block, Clause, Statement};
use crate::{ErrorKind, Result};
use stop::{APART, Attempt, Stop};
use survey::{Survey, Weight};

const NO_REWRITE: &str = "cannot run through a copy of the table";

/// Leaves the transaction dirty: the caller must roll it back.
pub(super) async fn plan(session: &mut Session, setting: &Setting<'_>, block: Block<'_>) -> Result<Planned> {
    // A condition must be put to the tables as the script's earlier changes leave them.
    if setting.outer.is_some() && block.changes().any(|one| !one.guarded_statements().is_empty()) {
        return Ok(Planned { is_block: true, ..Planned::in_turn() });
    }
    let locks = locks_as_written(session, block.changes()).await?;
    let refuse = |obstacles| Planned::new(Strategy::Blocking { obstacles, rewrites: false }, "cannot be kept whole");
    session.execute("SAVEPOINT route").await?;
    let route = Box::pin(choose_route(session, setting, block)).await;
    let undone = session.undo("route").await;
    let planned = match route {
        Ok(planned) => planned,
        Err(Stop::Obstacles(obstacles)) => refuse(obstacles),
        Err(Stop::Doubt(_)) if setting.is_uncertain => Planned::in_turn(),
        Err(Stop::Doubt(obstacle)) => refuse(vec![obstacle]),
        Err(Stop::Error(error)) if setting.is_uncertain && error.kind() == ErrorKind::Failed => Planned::in_turn(),
        Err(Stop::Error(error)) => return Err(error),
    };
    undone?;
    let mut planned = Planned { locks, is_block: true, ..planned };
    if let Some(Some(default)) =
        session.resolve(setting.tuning.scatter.iter().map(|scatter| &scatter.partition)).await?.pop()
    {
        alone::narrow(session, setting.tuning, &mut planned, &default).await?;
    }
    if let [only] = block.changes().collect::<Vec<_>>().as_slice()
        && let Some(write) = only.row_write()
    {
        if let Some(table) = session.resolve_one(&write.table).await? {
            alone::narrow(session, setting.tuning, &mut planned, &table).await?;
            planned.table = Some(table.name);
        }
        if let Strategy::Blocking { obstacles, .. } = &mut planned.strategy
            && setting.tuning.rewrite
        {
            for obstacle in obstacles.iter_mut().filter(|obstacle| obstacle.remedy == APART) {
                obstacle.remedy = "Run it without --rewrite.".to_owned();
            }
            planned = Planned { reason: NO_REWRITE.to_owned(), is_block: false, ..planned };
        }
    }
    Ok(planned)
}

async fn choose_route(session: &mut Session, setting: &Setting<'_>, block: Block<'_>) -> Attempt<Planned> {
    let mut statements = Vec::new();
    for statement in block.body() {
        statements.extend(statement.apart()?);
    }
    session.execute("SAVEPOINT block").await?;
    let survey = Survey::take(session, setting, setting.sizes.without_taken(statements.into_iter())).await?;
    let must_copy = setting.sizes.must_copy();
    let as_written =
        Planned { tables: survey.named_tables(), ..Planned::new(Strategy::Direct, "holds no big table for long") };
    if !must_copy && (survey.heavy().next().is_none() || survey.only_fills()) {
        return Ok(as_written);
    }
    let online = async {
        check_opening(block)?;
        survey.check()?;
        if !must_copy && survey.heavy().all(|one| matches!(one.weight, Weight::Prepared(_))) {
            session.execute("ROLLBACK TO block").await?;
            if let Some(planned) = recipe::plan(session, &survey).await? {
                return Ok(planned);
            }
        }
        session.execute("ROLLBACK TO block").await?;
        prelude::plan(session, setting, &survey).await
    };
    let may_run_as_written = survey.blocks_no_table() && !must_copy && setting.tuning.scatter.is_none();
    match online.await {
        Err(Stop::Obstacles(_) | Stop::Doubt(_)) if may_run_as_written => Ok(as_written),
        planned => planned,
    }
}

/// The worker's transaction is not the user's, and cannot take on its mode.
fn check_opening(block: Block<'_>) -> Attempt<()> {
    let sets_mode = |statement: &&Statement| statement.has(Clause::ReadOnly);
    block.0.iter().find(sets_mode).map_or(Ok(()), |begin| Err(Stop::at(begin, "makes the transaction read-only")))
}
