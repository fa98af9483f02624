//! Plans a transaction in a script: as written if that holds nothing up, and else as one change.

use crate::Result;
use crate::db::Session;
use crate::model::Options;
use crate::plan::block::{self, Setting, Sizes};
use crate::plan::planned::{Planned, Strategy};
use crate::plan::redirect::{redirect, search_replica_first};
use crate::plan::report::Plan;
use crate::plan::script_replica::ScriptReplica;
use crate::plan::size::size_of;
use crate::sql::{Block, Kind, Name, Statement};

/// What becomes of a transaction with several changes.
#[derive(Debug, Clone)]
pub(crate) enum Verdict {
    /// It runs as written.
    Quick,
    /// It is one recipe or transform, or is planned when its turn comes. The plan is that of its first statement.
    Whole(Box<Plan>, Vec<u32>),
    /// It cannot be kept whole, and the plan's refusal says why.
    Split(Box<Plan>),
}

/// `outer` is the replica on which the script's earlier statements have run. It leaves the transaction dirty.
pub(super) async fn judge(
    session: &mut Session,
    options: &Options,
    (outer, is_uncertain): (Option<&ScriptReplica>, bool),
    block: Block<'_>,
) -> Result<Verdict> {
    let statements = match outer {
        Some(outer) => aim(session, outer, block).await?,
        None => block.0.to_vec(),
    };
    let sizes = Sizes::of(options).for_statements(&options.tuning, block.0);
    let setting = Setting { tuning: &options.tuning, sizes, outer, is_uncertain };
    let to_real = |text: &str| outer.map_or_else(|| text.to_owned(), |outer| outer.to_real(text));
    session.execute("SAVEPOINT verdict").await?;
    let planned = block::plan_in_transaction(session, &setting, Block(&statements)).await;
    session.undo("verdict").await?;
    let planned: Planned = planned.map_err(|error| error.reworded(to_real))?;

    let Some(first) = block.0.iter().find(|one| !one.is_implied) else { return Ok(Verdict::Quick) };
    let tables: Vec<u32> = planned.tables.iter().map(|oid| outer.map_or(*oid, |outer| outer.real_oid(*oid))).collect();
    let (_, bytes) = size_of(session, &tables).await?;
    let refusal = planned.refusal().map(|refusal| refusal.at(&first.location));
    let plan = Box::new(Plan { refusal, ..planned.describe(first, bytes, options) }.reworded(to_real));
    Ok(match planned.strategy {
        Strategy::Direct => Verdict::Quick,
        Strategy::Blocking { .. } => Verdict::Split(plan),
        _ => Verdict::Whole(plan, tables),
    })
}

/// The statements, with the replica's relations taken for the real ones.
async fn aim(session: &mut Session, outer: &ScriptReplica, block: Block<'_>) -> Result<Vec<Statement>> {
    let renamer = outer.renamer();
    let new_name = |one: &Statement| {
        let new = one.creates.as_ref().filter(|_| !matches!(one.kind, Kind::Setting { .. }))?;
        let schema = new.path.schema.as_ref().or(one.target().and_then(|old| old.path.schema.as_ref()))?;
        let real = Name { schema: schema.clone(), name: new.path.name.clone() };
        Some((real.clone(), renamer.scratch(&real)))
    };
    let new_names: Vec<(Name, Name)> = block.changes().filter_map(new_name).collect();
    let mut statements = Vec::new();
    for statement in block.0 {
        statements.push(statement.rewritten(&redirect(session, renamer, &statement.sql, &new_names).await?)?);
    }
    search_replica_first(session, renamer, None).await?;
    Ok(statements)
}
