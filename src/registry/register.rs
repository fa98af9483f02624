//! Adds a change to the registry, and finds the changes that already hold a table.

use std::time::Duration;

use serde::Deserialize;
use sqlx::{PgConnection, PgPool};
use uuid::Uuid;

use super::FORMAT;
use crate::db::{Settings, ask, catalog};
use crate::error::SqlState;
use crate::model::{ChangeKind, Options, State};
use crate::{Error, Result};

/// Every release can carry out any recipe.
const RECIPE_FORMAT: i32 = 1;
/// The cap on the backlog, unless the caller gives one. That many entries take about 3.5 GB.
const MAX_BACKLOG: i64 = 100_000_000;

pub(crate) struct Registration<'a> {
    pub id: Uuid,
    pub kind: ChangeKind,
    pub table_name: &'a str,
    pub statement: &'a str,
    pub tables: &'a [u32],
    pub spec: serde_json::Value,
    pub settings: &'a Settings,
    pub options: &'a Options,
}

impl Registration<'_> {
    /// Must run in a transaction. Returns false if this very change is there already, and fails
    /// with 23505 if another of its kind holds one of the tables.
    pub async fn insert(&self, connection: &mut PgConnection) -> Result<bool> {
        let Options { tuning, throttle, window, hold, .. } = self.options;
        let inserted = sqlx::query(include_str!("register.sql"))
            .bind(self.id)
            .bind(self.kind.to_string())
            .bind(self.table_name)
            .bind(self.statement)
            .bind(serde_json::to_value(self.settings)?)
            .bind(serde_json::to_value(tuning)?)
            .bind(&self.spec)
            .bind(if self.kind == ChangeKind::Recipe { RECIPE_FORMAT } else { FORMAT })
            .bind(*hold && self.kind == ChangeKind::Transform)
            .bind(window.as_ref().map(|window| vec![window.opens.as_str(), &window.closes, &window.zone]))
            .bind(throttle.max_rate)
            .bind(throttle.max_lag.map(|lag| lag.as_secs_f64()))
            .bind(throttle.max_active)
            .bind(throttle.max_backlog.unwrap_or(MAX_BACKLOG))
            .bind(oids(self.tables))
            .bind(throttle.max_commit_delay.map(|delay| delay.as_secs_f64()))
            .bind(throttle.max_archive_backlog)
            .bind(throttle.max_disk)
            .execute(connection)
            .await?;
        Ok(inserted.rows_affected() > 0)
    }
}

/// An unfinished change that holds a table.
#[derive(Debug, Clone, Deserialize)]
pub(crate) struct Claimant {
    pub id: Uuid,
    pub kind: ChangeKind,
    pub state: State,
    pub table_name: String,
    pub statement: String,
    pub ours: bool,
    pub ending: bool,
    progress: f64,
    age_seconds: u64,
}

impl Claimant {
    /// The error for work that must wait for this change. `work` completes "could not".
    pub fn in_the_way_of(&self, work: &str) -> Error {
        let Self { id, kind, state, table_name, progress, .. } = self;
        let error = Error::busy(format!("could not {work}"));
        if *kind == ChangeKind::Revert && !self.ending && !state.has_taken_effect() {
            return error
                .with_detail(format!("The old tables of {table_name} are kept for revert {id}, and could not follow."))
                .with_hint(format!(
                    "Give them up with `pgrecast revert --discard {}`, or try again once their time is up.",
                    crate::words::argument(table_name)
                ));
        }
        if *state == State::Failed {
            return error
                .with_detail(format!(
                    "The {kind} {id} has failed after {progress:.0}% of {table_name}, and the other rows are unchanged."
                ))
                .with_hint(format!("Run it to its end, or give it up with `pgrecast cancel {id}`."));
        }
        if state.has_taken_effect() && !self.ending {
            return error
                .with_detail(format!("The {kind} {id} of {table_name} has taken effect, and is still {state}."))
                .with_hint(format!(
                    "Try again when it has ended. If nobody works on it, `pgrecast resume {id}` finishes it."
                ));
        }
        let age = crate::words::span(Duration::from_secs(self.age_seconds));
        let ending = if self.ending { " It has been cancelled or has failed, and awaits its cleanup." } else { "" };
        error
            .with_detail(format!(
                "The {kind} {id} has held {table_name} for {age}. It is {state}, and {progress:.0}% done.{ending}"
            ))
            .with_hint(match state {
                State::Ready => format!("Finish it with `pgrecast cutover {id}`, or run `pgrecast cancel {id}`."),
                _ => format!("Try again when it has ended, or run `pgrecast cancel {id}`."),
            })
    }
}

const CLAIMANTS: &str = "
    SELECT to_jsonb(claimant) FROM (
        SELECT id, kind, state, table_name, statement, progress, login = session_user AS ours,
               ending IS NOT NULL AS ending, greatest(0, date_part('epoch', now() - created_at))::bigint AS age_seconds
        FROM recast.registry
        WHERE id IN (SELECT id FROM recast.claims WHERE relation = ANY ($1::oid[])
                     UNION SELECT id FROM recast.claims JOIN recast.registry USING (id) WHERE strpos(statement, $2) > 0)
        ORDER BY created_at) claimant";

/// The changes that hold any of the tables.
pub(crate) async fn claimants(pool: &PgPool, tables: &[u32]) -> Result<Vec<Claimant>> {
    if tables.is_empty() { Ok(Vec::new()) } else { find(pool, tables, None).await }
}

/// The unfinished changes whose statements hold this text.
pub(crate) async fn claimants_saying(pool: &PgPool, text: &str) -> Result<Vec<Claimant>> {
    find(pool, &[], Some(text)).await
}

/// The time zone in which `partition` has last cut this table.
pub(crate) async fn zone_of_partitions(pool: &PgPool, table: &str) -> Result<Option<String>> {
    const SQL: &str = "
        SELECT tuning #>> '{layout,zone}' FROM recast.registry
        WHERE table_name = $1 AND kind = 'transform' AND state = 'completed' AND tuning #>> '{layout,zone}' IS NOT NULL
        ORDER BY created_at DESC LIMIT 1";
    if_readable(pool, async { ask!(pool, |connection| sqlx::query_scalar(SQL).bind(table).fetch_optional(connection)) })
        .await
}

async fn find(pool: &PgPool, tables: &[u32], text: Option<&str>) -> Result<Vec<Claimant>> {
    let query = sqlx::query_scalar(CLAIMANTS).bind(oids(tables)).bind(text);
    let rows = if_readable(pool, async { ask!(pool, |connection| query.fetch_all(connection)) }).await?;
    Ok(rows.into_iter().map(serde_json::from_value).collect::<Result<_, _>>()?)
}

/// What the query finds, or nothing if there is no catalog or this role cannot read it.
pub(super) async fn if_readable<T: Default>(pool: &PgPool, query: impl Future<Output = Result<T>>) -> Result<T> {
    if !catalog::exists(pool).await? {
        return Ok(T::default());
    }
    match query.await {
        Err(error) if error.is(SqlState::InsufficientPrivilege) => Ok(T::default()),
        found => found,
    }
}

fn oids(tables: &[u32]) -> Vec<i64> {
    tables.iter().copied().map(i64::from).collect()
}
