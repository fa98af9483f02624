//! Keeps a table's range partitions up. It only writes the statements, and the runner makes each change.

mod grid;
mod steps;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::bounds::AHEAD;
use crate::coordinator::{Coordinator, Patience};
use crate::db::{Database, Session, ask};
use crate::model::ChangeKind;
use crate::sql::{Ident, Literal, Name, parse};
use crate::{Error, Options, Outcome, Result, registry, worker};
use steps::Step;

/// What [`Client::maintain`](crate::Client::maintain) does for a table.
#[derive(Debug, Clone)]
#[must_use]
pub struct Upkeep {
    ahead: u32,
    retain: Option<Duration>,
}

impl Default for Upkeep {
    fn default() -> Self {
        Self { ahead: AHEAD, retain: None }
    }
}

impl Upkeep {
    /// It keeps four partitions ahead, and drops none.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        /// How many partitions follow the present one. Default: 4.
        pub fn ahead(count: u32) => ahead = count;
        /// Drops each partition whose range of time ended longer ago than this.
        pub fn retain(time: Duration) => retain = Some(time);
    }
}

#[derive(Deserialize)]
struct Facts {
    column: Ident,
    type_name: String,
    /// The table's owner, if that is another role.
    owner: Option<Ident>,
    /// The columns that are not generated.
    stored: Vec<Ident>,
    members: Vec<Member>,
    default: Option<DefaultPartition>,
    /// The schema of pg_partman, if that is installed.
    partman: Option<Ident>,
}

/// A partition, with its bounds as text.
#[derive(Serialize, Deserialize)]
struct Member {
    name: Name,
    from: String,
    to: String,
}

#[derive(Deserialize)]
struct DefaultPartition {
    name: Name,
    oid: u32,
    bytes: u64,
    /// Those that are enabled, each with its mode.
    triggers: Vec<(Ident, String)>,
    /// Why no transform can move its rows, as a phrase.
    hindrance: Option<String>,
    /// A foreign key by which the table refers to another.
    key: Option<String>,
}

impl Facts {
    fn is_time(&self) -> bool {
        self.type_name == "date" || self.type_name.starts_with("timestamp")
    }
}

/// Waits for any other upkeep of the table, and finishes what an interrupted one has left.
pub(crate) async fn run(db: &Database, table: &str, upkeep: &Upkeep, options: &Options) -> Result<Vec<Outcome>> {
    let mut session = db.session().await?;
    let (_, name) = session.find_table(table).await?;
    let mut patience = Patience::new(options.wait, format!("another upkeep of {}", name.plain()));
    // The first key spells "rkup".
    let lock = format!("SELECT pg_try_advisory_lock(x'726b7570'::int, hashtext({}))", Literal(&name.plain()));
    while !session.scalar::<bool>(&lock).await? {
        patience.pause().await?;
    }
    let (oid, _) = session.find_table(table).await?;
    let default = read_facts(&mut session, oid, &name).await?.default.map(|default| default.oid);
    for change in registry::claimants(db.pool(), default.as_slice()).await? {
        if change.ours && change.statement.contains(steps::BOUNDS) {
            match worker::follow(db, change.id, options).await {
                Err(error) if error.is_transient() => return Err(error),
                _ => {}
            }
        }
    }
    let mut outcomes = Vec::new();
    for Step { sql, scatter } in plan(db, &mut session, table, upkeep, options).await? {
        let mut options = options.clone();
        options.assume_large |= scatter.is_some();
        options.tuning.scatter = scatter;
        let made = Box::pin(Coordinator::new(db, &options).await?.apply(parse(&sql, None)?)).await;
        outcomes.extend(made.map_err(Error::unplaced)?);
    }
    Ok(outcomes)
}

/// The blocking script that has the same result, if there is anything to do.
pub(crate) async fn script(db: &Database, table: &str, upkeep: &Upkeep, options: &Options) -> Result<Option<String>> {
    let steps = plan(db, &mut db.session().await?, table, upkeep, options).await?;
    Ok((!steps.is_empty()).then(|| steps.iter().map(Step::by_hand).collect()))
}

/// Keeps up each table that this login has partitioned by ranges, and on which no change is unfinished.
pub(crate) async fn keep_all(db: &Database, allow_publish_all: bool) -> Result<()> {
    const SQL: &str = "
        SELECT DISTINCT table_name FROM recast.registry r
        JOIN pg_namespace n ON nspname = tuning #>> '{layout,table,schema}'
        JOIN pg_class c ON relnamespace = n.oid AND relname = tuning #>> '{layout,table,name}' AND relkind = 'p'
        WHERE kind = 'transform' AND state = 'completed' AND login = session_user AND tuning #>> '{layout,method}' = 'RANGE'
          AND NOT EXISTS (SELECT FROM recast.claims WHERE relation = c.oid)";
    let tables: Vec<String> = ask!(db.pool(), |connection| sqlx::query_scalar(SQL).fetch_all(connection))?;
    let options = Options::new().wait(Duration::ZERO).allow_publish_all(allow_publish_all);
    for table in tables {
        match run(db, &table, &Upkeep::new(), &options).await {
            Ok(outcomes) if outcomes.is_empty() => {}
            Ok(_) => tracing::info!(table, "made the partitions that were due"),
            Err(error) => {
                tracing::warn!(
                    table,
                    detail = error.detail(),
                    hint = error.hint(),
                    "could not keep the partitions up: {}",
                    error.message()
                )
            }
        }
    }
    Ok(())
}

async fn read_facts(session: &mut Session, oid: u32, table: &Name) -> Result<Facts> {
    let refusal = |cause: &str| Error::refused(format!("cannot keep up {}, which {cause}", table.plain()));
    let facts: Option<Facts> = session.json(include_str!("facts.sql"), json!(oid)).await?.pop();
    let is_number = |facts: &Facts| ["smallint", "integer", "bigint", "numeric"].contains(&facts.type_name.as_str());
    let facts = facts.filter(|facts| facts.is_time() || is_number(facts));
    let facts = facts.ok_or_else(|| refusal("is not partitioned by ranges of one date, timestamp or number"))?;
    if let Some(schema) = &facts.partman {
        let name = format!("{}.{}", table.schema.as_str(), table.name.as_str());
        if session
            .scalar(&format!(
                "SELECT EXISTS (SELECT FROM {schema}.part_config WHERE parent_table = {})",
                Literal(&name)
            ))
            .await?
        {
            return Err(refusal("pg_partman manages").with_hint("Leave it to pg_partman's run_maintenance."));
        }
    }
    Ok(facts)
}

async fn plan(
    db: &Database,
    session: &mut Session,
    table: &str,
    upkeep: &Upkeep,
    options: &Options,
) -> Result<Vec<Step>> {
    if options.hold || options.detach || options.is_one_change() || options.key.is_some() {
        return Err(Error::usage("--maintain takes no --hold, --detach or --keep-old"));
    }
    if upkeep.ahead > 1000 {
        return Err(Error::usage("--ahead must be at most 1000"));
    }
    let (oid, table) = session.find_table(table).await?;
    let zone = registry::zone_of_partitions(db.pool(), &table.plain()).await?;
    let zone = zone.map(|zone| format!("SET LOCAL TimeZone = {}", Literal(&zone))).unwrap_or_default();
    session.execute(&format!("BEGIN; SET LOCAL row_security = off; SET LOCAL DateStyle = ISO; {zone}")).await?;
    let facts = read_facts(session, oid, &table).await?;
    let cells = grid::read(session, &table, &facts).await?;
    let present = grid::present(session, &cells).await?;
    let missing = grid::missing(&cells, present, upkeep.ahead as usize);
    let taken = session.resolve(Vec::from_iter(missing.iter().map(|cell| steps::name(&table, cell)))).await?;
    if let Some(other) = taken.iter().flatten().next() {
        return Err(Error::refused(format!(
            "cannot make partition {}, since something else has its name",
            other.name.plain()
        ))
        .with_hint("Rename that."));
    }
    if let Some(other) = registry::claimants(db.pool(), &[oid])
        .await?
        .iter()
        .find(|other| other.kind == ChangeKind::Revert && !missing.is_empty())
    {
        return Err(other.in_the_way_of(&format!("make partitions of {}", table.plain())));
    }
    let mut all = steps::make(&table, &facts, &missing)?;
    if let Some(time) = upkeep.retain {
        if !facts.is_time() {
            return Err(Error::usage(format!(
                "--retain needs ranges of time, and column {} is {}",
                facts.column, facts.type_name
            )));
        }
        let is_minutes = time < Duration::from_secs(86_400) && !time.as_secs().is_multiple_of(3600);
        if is_minutes && cells.iter().all(|cell| cell.is_whole_days) {
            return Err(Error::usage(format!("--retain of {} is far less than one range", crate::words::span(time)))
                .with_hint("The unit m means minutes. Write months in full, as in 3months."));
        }
        let new = missing.iter().map(|cell| json!({"name": steps::name(&table, cell), "to": cell.to}));
        let expired = format!(
            "SELECT name FROM jsonb_to_recordset({}) given (name jsonb, \"to\" text), CAST(nullif(\"to\", 'MAXVALUE') AS {}) last
             WHERE last <= now() - make_interval(secs => {}) ORDER BY last",
            Literal(&json!(Vec::from_iter(facts.members.iter().map(|member| json!(member)).chain(new))).to_string()),
            facts.type_name,
            time.as_secs()
        );
        let expired: Vec<(sqlx::types::Json<Name>,)> = session.rows(&expired).await?;
        all.extend(expired.iter().map(|(partition,)| steps::drop(&table, partition)));
    }
    session.rollback().await.map(|()| all)
}
