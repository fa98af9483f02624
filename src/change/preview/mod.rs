//! Tries a blueprint on the real rows, in one transaction that is rolled back.
//!
//! The rows go into scratch shadows by the copy's own statements, so the server judges them as it would then.

mod estimate;
mod findings;
mod rows;

use std::ops::Range;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use uuid::Uuid;

use super::transform::pieces::pieces_of;
use crate::db::{Database, Session, with_schema_first};
use crate::model::{Blueprint, Object, Options, Stage, Value, Workspace, create_tables, schemas};
use crate::runtime::Gauge;
use crate::schema::open_schemas;
use crate::sql::{Name, with_calls_to};
use crate::sync::SyncSet;
use crate::{Error, Result};

const POLL: Duration = Duration::from_millis(100);
const SETTINGS: &str = "
    SET LOCAL row_security = off; SET LOCAL check_function_bodies = off; SET LOCAL default_tablespace = '';
    SET LOCAL client_min_messages = error; SET LOCAL idle_in_transaction_session_timeout = 0;
    SET LOCAL application_name = 'pgrecast worker'";

pub(crate) struct Preview<'a> {
    db: &'a Database,
    options: &'a Options,
    space: Workspace,
    set: SyncSet,
    gauge: tokio::sync::Mutex<Gauge>,
}

impl<'a> Preview<'a> {
    pub fn new(db: &'a Database, options: &'a Options, blueprint: Blueprint) -> Result<Self> {
        if blueprint.source.is_distributed() {
            return Err(Error::refused("cannot try a change on the rows of a distributed table")
                .with_hint("Leave out --check-rows and --estimate."));
        }
        let mut space = Workspace::new(Uuid::now_v7(), blueprint)?;
        spare_real_sequences(&mut space);
        Ok(Self { db, options, set: SyncSet::of(&space, false), space, gauge: Default::default() })
    }

    /// Opens the transaction, and makes the shadows as the copy finds them.
    async fn open(&self, session: &mut Session, is_logged: bool) -> Result<()> {
        let (space, own) = (&self.space, &self.space.schema);
        let mut tables = space.blueprint.target.tables.clone();
        tables.iter_mut().for_each(|table| table.unlogged |= !is_logged && table.holds_rows());
        let mut statements = create_tables(&tables);
        statements.extend(space.blueprint.statements(Stage::Table).into_iter().chain(space.add_positions()));

        let made = schemas::made(own);
        let shadows = space.shadows.scratch_schemas();
        let prelude = space.blueprint.prelude.iter().flat_map(|prelude| &prelude.definitions);
        let early = space.blueprint.block.iter().flat_map(|rest| &rest.early);
        let sql = [
            format!("BEGIN ISOLATION LEVEL REPEATABLE READ; {SETTINGS}"),
            shadows.iter().chain([&own, &&made]).map(|schema| format!("CREATE SCHEMA {schema};")).collect(),
            open_schemas(&shadows),
            format!("CREATE SEQUENCE {}; {}", space.own("draws"), self.set.define_reject()),
            format!(
                "CREATE FUNCTION {}(pg_catalog.regclass) RETURNS bigint RETURN pg_catalog.nextval({})",
                space.own("draw"),
                space.own("draws").regclass()
            ),
            prelude.map(|sql| format!("{sql}\n;")).collect(),
            early.map(|sql| with_schema_first(&made, sql) + ";").collect(),
            space.on_shadows(statements),
            pieces_of(space, Stage::Early).map(|piece| piece.sql + "\n;").collect(),
        ];
        session.execute(&sql.join(";\n")).await.map(drop)
    }

    /// Whether the tables have no such index yet.
    fn is_new_index(&self, index: &Object) -> bool {
        let body =
            |object: &Object| object.index().map(|index| (object.label.clone(), index.unique, index.body.clone()));
        body(index).is_some() && self.space.blueprint.source.objects.iter().all(|old| body(old) != body(index))
    }

    async fn count_blocks(session: &mut Session, table: &Name) -> Result<i64> {
        let query = format!("SELECT pg_relation_size({}) / current_setting('block_size')::bigint", table.regclass());
        session.scalar(&query).await
    }

    /// Returns once `rows`, read since `since`, are within the caller's limits.
    async fn throttle(&self, rows: i64, since: Instant) -> Result<()> {
        let limits = &self.options.throttle;
        if let Some(rate) = limits.max_rate.filter(|rate| *rate > 0) {
            sleep(Duration::from_secs_f64(rows as f64 / rate as f64).saturating_sub(since.elapsed())).await;
        }
        let (limits, mut gauge, mut has_told) = (limits.for_reading(), self.gauge.lock().await, false);
        while let Some(strain) = gauge.read(self.db, &limits, 0).await? {
            if !std::mem::replace(&mut has_told, true) {
                tracing::info!("waiting for {strain}");
            }
            sleep(POLL).await;
        }
        Ok(())
    }
}

/// No rollback gives back what `nextval` has drawn.
fn spare_real_sequences(space: &mut Workspace) {
    let draw = space.own("draw").to_string();
    for conversion in space.blueprint.transfers.iter_mut().flat_map(|transfer| &mut transfer.columns) {
        let Value::Volatile(sql) = &mut conversion.value else { continue };
        *sql = with_calls_to(sql, "nextval", &draw);
    }
}

/// Consecutive ranges of `size` blocks.
fn chunks(blocks: i64, size: i64) -> impl Iterator<Item = Range<i64>> {
    (0..blocks).step_by(size.max(1) as usize).map(move |start| start..(start + size).min(blocks))
}
