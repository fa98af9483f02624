//! Plans a transaction as one change, which takes effect entirely or not at all.
//!
//! A `survey` finds the statements that would hold a big table. If each has a recipe, the
//! transaction becomes one `recipe`. Otherwise it becomes one transform: `sort` says which
//! statements a copy takes in, and `copy` rehearses them. All others run as written, at the end.

mod access;
mod copy;
mod lineage;
mod order;
mod recipe;
mod sort;
mod survey;
mod trees;

use std::collections::BTreeSet;

use super::classify::Planner;
use super::planned::{Planned, Strategy};
use super::resolved::locks_of;
use super::script_replica::ScriptReplica;
use super::stamp::Stamp;
use crate::db::Session;
use crate::model::{Constants, Lock, Obstacle, Options, Tuning};
use crate::sql::{Block, Kind, Path, Statement};
use crate::{Error, ErrorKind, Result};
use survey::{Survey, Weight};

/// Which tables count as big.
#[derive(Clone)]
pub(crate) enum Sizes<'a> {
    Measured,
    /// All that are there before the transaction.
    Assumed,
    /// For a transform that is under way: as its first plan had them, and with that plan's constants.
    Again {
        big: &'a BTreeSet<u32>,
        constants: Constants,
    },
}

impl Sizes<'_> {
    pub fn of(options: &Options) -> Self {
        if options.assumes_large() { Self::Assumed } else { Self::Measured }
    }
}

/// What a transaction is planned against.
pub(super) struct Setting<'a> {
    pub tuning: &'a Tuning,
    pub sizes: Sizes<'a>,
    /// The replica on which a script's earlier statements have run.
    pub outer: Option<&'a ScriptReplica>,
    /// Whether some of those could not be run, so that a failed rehearsal says nothing.
    pub is_uncertain: bool,
}

/// Why a route is not taken.
enum Stop {
    Obstacles(Vec<Obstacle>),
    /// A statement failed on the replica, where it might not on the real tables.
    Doubt(Obstacle),
    Error(Error),
}

type Attempt<T> = Result<T, Stop>;

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

const APART: &str = "Move it to a transaction of its own.";

impl Stop {
    /// `cause` completes a sentence that begins with the statement.
    fn at(statement: &Statement, cause: impl Into<String>) -> Self {
        Self::Obstacles(vec![Obstacle::new(describe(statement), cause, APART)])
    }

    fn failed(statement: &Statement, error: Error, reword: impl Fn(&str) -> String) -> Self {
        if error.is_transient() && !error.gave_way() {
            return Self::Error(error);
        }
        let code = error.sqlstate().map(|code| format!(" ({code})")).unwrap_or_default();
        let cause =
            format!("fails when it is rehearsed on empty copies of the tables: {}{code}", reword(error.message()));
        Self::Doubt(Obstacle::new(describe(statement), cause, "Correct it, or move it to a transaction of its own."))
    }
}

fn describe(statement: &Statement) -> String {
    let words: Vec<&str> = statement.sql.split_whitespace().take(9).collect();
    let start: String = words.iter().take(8).copied().collect::<Vec<_>>().join(" ").chars().take(100).collect();
    format!("The statement at {} ({start}{})", statement.location, if words.len() > 8 { " ..." } else { "" })
}

/// It changes nothing. The settings with which the block opens must be in force.
pub(crate) async fn plan_block(
    session: &mut Session,
    tuning: &Tuning,
    block: Block<'_>,
    sizes: Sizes<'_>,
) -> Result<Planned> {
    let setting = Setting { tuning, sizes, outer: None, is_uncertain: false };
    let mut stamp = Stamp::take(session, block.0).await?;
    loop {
        Planner::new(session, tuning).begin().await?;
        let planned = plan_in_transaction(session, &setting, block).await;
        let undone = session.rollback().await;
        if undone.is_err() || stamp.holds(session).await? {
            return planned.and_then(|planned| undone.map(|()| planned));
        }
    }
}

/// Leaves the transaction dirty: the caller must roll it back.
pub(super) async fn plan_in_transaction(
    session: &mut Session,
    setting: &Setting<'_>,
    block: Block<'_>,
) -> Result<Planned> {
    let locks = locks_as_written(session, block.changes()).await?;
    let refuse = |obstacles| Planned::new(Strategy::Blocking { obstacles, rewrites: false }, "cannot be kept whole");
    let planned = match Box::pin(choose_route(session, setting, block)).await {
        Ok(planned) => planned,
        Err(Stop::Obstacles(obstacles)) => refuse(obstacles),
        Err(Stop::Doubt(_)) if setting.is_uncertain => Planned::in_turn(),
        Err(Stop::Doubt(obstacle)) => refuse(vec![obstacle]),
        Err(Stop::Error(error)) if setting.is_uncertain && error.kind() == ErrorKind::Failed => Planned::in_turn(),
        Err(Stop::Error(error)) => return Err(error),
    };
    Ok(Planned { locks, is_block: true, ..planned })
}

async fn choose_route(session: &mut Session, setting: &Setting<'_>, block: Block<'_>) -> Attempt<Planned> {
    let mut statements = Vec::new();
    for statement in block.body() {
        statements.extend(statement.apart()?);
    }
    session.execute("SAVEPOINT block").await?;
    let survey = Survey::take(session, setting, statements).await?;
    let must_copy = matches!(setting.sizes, Sizes::Again { .. });
    let as_written =
        Planned { tables: survey.named_tables(), ..Planned::new(Strategy::Direct, "holds no big table for long") };
    if survey.heavy().next().is_none() && !must_copy {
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
        copy::plan(session, setting, &survey).await
    };
    match online.await {
        Err(Stop::Obstacles(_) | Stop::Doubt(_)) if survey.blocks_no_table() && !must_copy => Ok(as_written),
        planned => planned,
    }
}

/// The worker's transaction is not the user's, and cannot take on its mode.
fn check_opening(block: Block<'_>) -> Attempt<()> {
    let sets_mode = |one: &&Statement| matches!(one.kind, Kind::Begin) && one.says(&["read", "only"]);
    block.0.iter().find(sets_mode).map_or(Ok(()), |begin| Err(Stop::at(begin, "makes the transaction read-only")))
}

/// The locks that the statements would take on the tables that are there now.
async fn locks_as_written<'a>(
    session: &mut Session,
    statements: impl Iterator<Item = &'a Statement>,
) -> Result<Vec<Lock>> {
    let mut locks: Vec<Lock> = Vec::new();
    for statement in statements.filter(|one| one.relations.iter().any(|mention| mention.lock.is_some())) {
        let paths: Vec<&Path> = statement.relations.iter().map(|mention| &mention.path).collect();
        for lock in locks_of(statement, &session.resolve(&paths).await?) {
            add_lock(&mut locks, lock);
        }
    }
    Ok(locks)
}

/// One lock for each relation, since to raise a lock's mode is to invite a deadlock.
fn add_lock(locks: &mut Vec<Lock>, lock: Lock) {
    match locks.iter_mut().find(|other| other.relation == lock.relation) {
        Some(other) => {
            *other = Lock::table(
                &lock.relation,
                lock.mode.max(other.mode),
                !lock.covers_descendants() && !other.covers_descendants(),
            )
        }
        None => locks.push(lock),
    }
}
