//! What extensions and event triggers mean for a plan. A replica shows neither in full.

use crate::Result;
use crate::db::{Session, citus};
use crate::model::{Obstacle, Step};
use crate::plan::blueprint::try_on_citus;
use crate::plan::planned::{Planned, Strategy};
use crate::plan::resolved::Resolved;
use crate::schema::preconditions::{self, Needs};
use crate::sql::Kind;

/// The plan as it stands, or a blocking one that names them. They may also be the reason why no
/// plan could be made. The savepoint `classification` must be from before that attempt.
pub(super) async fn weigh(session: &mut Session, all: &[Resolved<'_>], planned: Result<Planned>) -> Result<Planned> {
    match &planned {
        Ok(Planned { strategy: Strategy::Direct | Strategy::Unanalysed, .. }) => return planned,
        Err(error) if error.is_transient() => return planned,
        Ok(_) => {}
        Err(_) => session.undo("classification").await?,
    }
    let relations = || all.iter().flat_map(|one| one.relations.iter().flatten());
    let tables: Vec<u32> = relations().map(|relation| relation.table_oid).collect();
    let rewrites = planned.as_ref().map_or(true, Planned::rewrites);
    let blocking = |obstacles: Vec<Obstacle>, reason: &str| Planned::hindered(reason, obstacles, rewrites);

    let obstacles = preconditions::rows_elsewhere(session, &tables).await?;
    if !obstacles.is_empty() {
        return Ok(Planned { is_size_known: false, ..blocking(obstacles, "may read every row under lock") });
    }
    let planned = match planned {
        Ok(planned) if citus::has_any(session, &tables).await? => Ok(on_citus(session, all, planned).await?),
        planned => planned,
    };
    let Some(table) = relations().next().map(|relation| relation.table.as_ref().unwrap_or(&relation.name)) else {
        return planned;
    };
    for needs in needs_of(&planned) {
        if let Some(obstacle) = preconditions::rejections(session, needs, &table.name).await? {
            let reason = planned.as_ref().map_or("cannot be rehearsed", |planned| &planned.reason);
            return Ok(blocking(vec![obstacle], reason));
        }
    }
    planned
}

/// The same for a plan that is about tables which Citus has in its charge.
async fn on_citus(session: &mut Session, all: &[Resolved<'_>], mut planned: Planned) -> Result<Planned> {
    let unsupported = |what: &str| {
        vec![Obstacle::new(what, "is not supported on Citus", "Run the statement with psql, at a quiet time.")]
    };
    let obstacles = match &planned.strategy {
        // It detaches nothing concurrently, and a plain detach scans nothing.
        Strategy::Recipe(recipe) if recipe.steps.iter().any(|step| matches!(step, Step::Detach { .. })) => {
            return Ok(Planned::direct());
        }
        Strategy::Batches(_) => unsupported("a change in batches"),
        Strategy::Transform(_) if all.iter().any(|one| matches!(one.statement.kind, Kind::Cluster { .. })) => {
            unsupported("a copy in the order of an index")
        }
        Strategy::Transform(blueprint) => {
            session.execute("ROLLBACK TO classification").await?;
            let obstacles = try_on_citus(session, blueprint).await?;
            session.execute("ROLLBACK TO classification").await?;
            obstacles
        }
        _ => Vec::new(),
    };
    if !obstacles.is_empty() {
        planned.strategy = Strategy::Blocking { obstacles, rewrites: planned.rewrites() };
    }
    Ok(planned)
}

/// A transform's needs are among its preconditions.
fn needs_of(planned: &Result<Planned>) -> Vec<Needs> {
    let steps = match planned {
        Ok(Planned { strategy: Strategy::Recipe(recipe), .. }) => &recipe.steps,
        Ok(_) => return Vec::new(),
        Err(_) => return vec![Needs::Rehearsal],
    };
    let builds = steps.iter().any(|step| matches!(step, Step::BuildIndex { .. }));
    let stages = steps.iter().any(|step| matches!(step, Step::Brief { undo, .. } if !undo.is_empty()));
    [builds.then_some(Needs::Index), stages.then_some(Needs::Constraint)].into_iter().flatten().collect()
}
