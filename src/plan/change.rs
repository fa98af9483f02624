//! Plans one change: a statement, a transaction, or statements that take effect together. Every route comes through here.

use super::block::{self, Setting, Sizes};
use super::classify::Planner;
use super::planned::{Planned, Strategy};
use super::redirect::{redirect, search_replica_first};
use super::script_replica::ScriptReplica;
use super::stamp::Stamp;
use super::{partition, reversal};
use crate::db::Session;
use crate::model::Tuning;
use crate::sql::{Block, Kind, Name, Statement, wrapped};
use crate::{Error, Result};

/// Plans against the real tables, and changes nothing. The settings with which a block opens must be in force.
pub(crate) async fn plan_change(
    session: &mut Session,
    tuning: &Tuning,
    statements: &[Statement],
    sizes: Sizes<'_>,
) -> Result<Planned> {
    let mut planned = match &tuning.layout {
        Some(layout) => Box::pin(partition::plan(session, tuning, layout)).await?,
        None => {
            let setting = Setting { tuning, sizes, outer: None, is_uncertain: false };
            let mut stamp = Stamp::take(session, statements).await?;
            loop {
                Planner::new(session, tuning).begin().await?;
                let planned = plan_in_transaction(session, &setting, statements).await;
                if let Some(planned) = stamp.accept(session, planned).await? {
                    break planned;
                }
            }
        }
    };
    if let Some(scatter) = &tuning.scatter {
        add_closing(&mut planned, &scatter.closing)?;
    }
    if tuning.keep_old.is_none() {
        return Ok(planned);
    }
    Box::pin(reversal::add(session, tuning, statements, planned)).await
}

/// The block is incomplete without them, so it must not run in any other way.
fn add_closing(planned: &mut Planned, closing: &[String]) -> Result<()> {
    if let Strategy::Transform(blueprint) = &mut planned.strategy
        && let Some(rest) = &mut blueprint.block
    {
        rest.statements.extend_from_slice(closing);
        return Ok(());
    }
    let cause = planned.refusal().and_then(|refusal| refusal.detail().map(str::to_owned));
    Err(Error::refused("cannot move these rows through a copy")
        .with_detail(cause.unwrap_or_else(|| format!("The change {}.", planned.reason))))
}

/// It leaves the transaction dirty, so the caller must roll back.
pub(super) async fn plan_in_transaction(
    session: &mut Session,
    setting: &Setting<'_>,
    statements: &[Statement],
) -> Result<Planned> {
    let setting = Setting { sizes: setting.sizes.clone().for_statements(setting.tuning, statements), ..*setting };
    let must_copy = setting.sizes.must_copy();
    let block = match (Block::at_start_of(statements), statements) {
        (Some(block), _) => Some(block.0.to_vec()),
        (_, [only]) if must_copy && only.changes_rows() && !matches!(only.kind, Kind::Batch) => Some(wrapped(only)?),
        (_, [only]) if only.guards_slow_ddl() => Some(wrapped(only)?),
        _ => None,
    };
    if let Some(mut block) = block {
        if let Some(outer) = setting.outer {
            block = aim(session, outer, &block).await?;
        }
        return Box::pin(block::plan(session, &setting, Block(&block))).await;
    }
    let mut planner = Planner::new(session, setting.tuning);
    let is_copyable =
        |first: &Statement| matches!(first.kind, Kind::AlterTable(_) | Kind::VacuumFull | Kind::AlterSequence);
    if must_copy && statements.first().is_some_and(is_copyable) {
        planner.must_copy(setting.sizes.constants());
    }
    match (setting.outer, statements) {
        (Some(outer), [only]) => Box::pin(outer.plan(&mut planner, only)).await,
        _ => Box::pin(planner.plan(statements)).await,
    }
}

/// The statements of a block, with the replica's relations taken for the real ones.
async fn aim(session: &mut Session, outer: &ScriptReplica, block: &[Statement]) -> Result<Vec<Statement>> {
    let renamer = outer.renamer();
    let new_name = |statement: &Statement| {
        let new = statement.creates.as_ref()?;
        let schema = new.path.schema.as_ref().or(statement.target().and_then(|old| old.path.schema.as_ref()))?;
        let real = Name { schema: schema.clone(), name: new.path.name.clone() };
        Some((real.clone(), renamer.scratch(&real)))
    };
    let new_names: Vec<(Name, Name)> = block.iter().filter_map(new_name).collect();
    let mut statements = Vec::new();
    for statement in block {
        statements.push(statement.rewritten(&redirect(session, renamer, &statement.sql, &new_names).await?)?);
    }
    search_replica_first(session, renamer, None).await?;
    Ok(statements)
}
