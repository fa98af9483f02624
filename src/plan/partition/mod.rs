//! Plans the transform that turns an ordinary table into a partitioned one.
//!
//! No statement does that, so the target comes from a second replica: a `draft` of the table as a
//! partitioned one, to which the server then adds the partitions with their indexes and triggers.

mod draft;

use std::collections::BTreeSet;

use serde_json::json;

use super::blueprint::{self, Altered, Refusals};
use super::classify::Planner;
use super::lock_table::Load;
use super::planned::{Planned, Strategy};
use super::rehearsal::{Rehearsal, Rehearsed};
use crate::db::Session;
use crate::error::SqlState;
use crate::model::{
    Blueprint, Constants, Conversion, Definition, KeyPart, Layout, Obstacle, Request, Table, Transfer, Tuning, Value,
};
use crate::schema::{Replica, preconditions};
use crate::sql::{Ident, Path, Space};
use crate::{Error, Result};
use draft::Draft;

const REASON: &str = "rewrites the table as a partitioned one";

/// It changes nothing, and refuses what it cannot carry.
pub(super) async fn plan(session: &mut Session, tuning: &Tuning, layout: &Layout) -> Result<Planned> {
    Planner::new(session, tuning).begin().await?;
    let planned = plan_in_transaction(session, tuning, layout).await;
    let undone = session.rollback().await;
    planned.and_then(|planned| undone.map(|()| planned))
}

async fn plan_in_transaction(session: &mut Session, tuning: &Tuning, layout: &Layout) -> Result<Planned> {
    let missing = || Error::failed(format!("table {} does not exist", layout.table.plain()));
    let table = session.resolve_one(&Path::from(&layout.table)).await?;
    let oid = table.ok_or_else(|| missing().with_sqlstate(SqlState::UndefinedTable))?.oid;
    let request = Request { tables: vec![oid], rebuild_views: tuning.rebuild_views, ..Request::default() };
    let mut rehearsal = match Rehearsal::open(session, request, Load::Rewrite, &[]).await? {
        Rehearsed::Done(rehearsal) => *rehearsal,
        Rehearsed::TooMany { obstacle, .. } => return Err(refusal(layout, &[obstacle])),
    };
    let mut obstacles = rehearsal.obstacles(session, false).await?;
    obstacles.extend(rehearsal.lock_table.with_partitions(layout.partitions.len() as u64).obstacle(Load::Transform));
    if rehearsal.source.is_distributed() {
        obstacles.push(Obstacle::new("the table", "is distributed", "Make a partitioned table, and move the rows."));
    }
    let input = json!({"table": oid, "column": layout.column});
    obstacles.extend(session.json::<Obstacle>(include_str!("obstacles.sql"), input).await?);
    let draft = Draft::new(&rehearsal.source, layout, &mut obstacles);
    ensure_none(layout, &obstacles)?;

    rehearsal.after = draft.rehearse(session, &rehearsal.request, &mut obstacles).await?;
    obstacles.extend(taken_names(session, &rehearsal).await?);
    ensure_none(layout, &obstacles)?;
    let blueprint = draw(session, &rehearsal, layout, &mut obstacles).await?;
    ensure_none(layout, &obstacles)?;
    let mut notes = draft.notes;
    let triggers = "SELECT to_jsonb(tgname) FROM pg_trigger WHERE tgrelid = ($1 #>> '{}')::oid AND NOT tgisinternal AND tgtype & 1 = 1";
    let named = |trigger: &Ident| {
        format!("In trigger {}, TG_TABLE_NAME will be the name of the row's partition.", trigger.as_str())
    };
    notes.extend(session.json::<Ident>(triggers, json!(oid)).await?.iter().map(named));
    notes.extend(preconditions::warnings(session, &rehearsal.source).await?);
    Ok(Planned {
        table: Some(layout.table.clone()),
        tables: vec![oid],
        notes,
        fingerprint: Some(rehearsal.fingerprint),
        ..Planned::new(Strategy::Transform(Box::new(blueprint)), REASON)
    })
}

impl Draft {
    /// The definition that it has with its partitions.
    async fn rehearse(
        &self,
        session: &mut Session,
        request: &Request,
        obstacles: &mut Vec<Obstacle>,
    ) -> Result<Definition> {
        let mut replica = Replica::open(session, false).await?;
        replica.build(session, &self.definition, &[]).await?;
        self.partitions.iter().for_each(|name| replica.renamer.add(Space::Relation, name));
        let remedy = "A partitioned table cannot have it as it is, so change or drop it first.";
        obstacles.extend(replica.flaws.iter().map(|flaw| Obstacle::new(&flaw.object, &flaw.cause, remedy)));
        if obstacles.is_empty()
            && let Some(error) = replica.attempt(session, self.statements.clone()).await?
        {
            return Err(error.reworded(|text| replica.renamer.to_real_prose(text)));
        }
        replica.read(session, &self.definition, request, &[]).await
    }
}

/// The new tables and indexes whose names something else has.
async fn taken_names(session: &mut Session, Rehearsal { source, after, .. }: &Rehearsal) -> Result<Vec<Obstacle>> {
    let names = after.objects.iter().filter_map(|object| object.name.as_ref());
    let new = names.filter(|name| source.objects.iter().all(|old| old.name.as_ref() != Some(name)));
    let new: BTreeSet<_> = new.map(|(_, name)| name).collect();
    let taken = session.resolve(new).await?.into_iter().flatten();
    let cause = "has the name that a partition or one of its indexes would get";
    Ok(taken.map(|other| Obstacle::new(other.name.plain(), cause, "Rename it.")).collect())
}

/// No value changes, so every sequence goes on and no foreign key can break.
async fn draw(
    session: &mut Session,
    rehearsal: &Rehearsal,
    layout: &Layout,
    obstacles: &mut Vec<Obstacle>,
) -> Result<Blueprint> {
    let Rehearsal { source, after, .. } = rehearsal;
    let transfers = after.table(&layout.table).map(transfer).into_iter().collect();
    let altered = Altered { target: after, columns: Vec::new() };
    let (constants, refusals) = (&Constants::new(), &mut Refusals(obstacles));
    let blueprint = blueprint::assemble(session, rehearsal, transfers, &altered, (constants, &[]), refusals).await?;
    let surviving_sequences = source.sequences().map(|(_, name, _)| name.clone()).collect();
    Ok(Blueprint { surviving_sequences, risky_keys: Vec::new(), ..blueprint })
}

/// The rows go to the new root, which routes them. Its key has the partition column, so a search of it reads one partition.
fn transfer(root: &Table) -> Transfer {
    let alias = &root.name.name;
    let copied = root.columns.iter().filter(|column| column.generated.is_none());
    let columns = copied.map(|column| Conversion::new(column, Value::Repeatable(format!("{alias}.{}", column.name))));
    let key = root.key.iter().filter_map(|key| Some(KeyPart::new(root.column(&key.column)?, &key.equals))).collect();
    let stored = root.columns.iter().filter(|column| column.is_stored_generated());
    let recomputed = stored.map(|column| column.name.clone()).collect();
    Transfer { recomputed, key, ..Transfer::new(&root.name, alias, columns.collect()) }
}

fn ensure_none(layout: &Layout, obstacles: &[Obstacle]) -> Result<()> {
    if obstacles.is_empty() { Ok(()) } else { Err(refusal(layout, obstacles)) }
}

fn refusal(layout: &Layout, obstacles: &[Obstacle]) -> Error {
    let causes: Vec<String> = obstacles.iter().map(ToString::to_string).collect();
    Error::refused(format!("cannot partition {}", layout.table.plain())).with_detail(causes.join("\n"))
}
