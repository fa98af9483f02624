//! A change's row, as its worker reads and updates it.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use sqlx::postgres::PgArguments;
use sqlx::query::Query;
use sqlx::types::Json;
use sqlx::{AssertSqlSafe, Connection, PgPool, Postgres};
use uuid::Uuid;

use super::{DISK_ADDED, no_such_change};
use crate::db::{Database, Settings, Wait, ask};
use crate::error::SqlState;
use crate::failpoint::failpoint;
use crate::lease::Lease;
use crate::model::{ChangeKind, Limits, State, Tuning};
use crate::sql::Literal;
use crate::{Error, Result};

/// The newest layout of `registry.spec` and of a workspace. Format 2 has transactions, evicted keys and the mirror.
/// In format 3 a way back orders its moves by a clock, follows rows between partitions, and can be frozen.
pub(crate) const FORMAT: i32 = 3;

#[derive(Debug, Clone, Deserialize)]
pub(crate) struct Change {
    pub id: Uuid,
    pub kind: ChangeKind,
    pub state: State,
    pub table_name: String,
    pub statement: String,
    pub login: String,
    /// Whether this connection has the login that registered it.
    pub ours: bool,
    pub settings: Settings,
    pub tuning: Tuning,
    pub format: i32,
    pub step: usize,
    pub horizon: Option<String>,
    pub hold: bool,
    /// Whether the time of day allows a cutover.
    pub in_window: bool,
    pub ending: Option<State>,
    pub failures: u32,
    pub error: Option<Error>,
    pub misfits: Option<i64>,
    /// How far the work of the present state had come.
    pub checkpoint: Option<serde_json::Value>,
    #[serde(flatten)]
    pub limits: Limits,
}

/// What a worker reports as it goes.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Progress {
    pub percent: Option<f64>,
    pub rows_copied: Option<i64>,
    pub rows_per_second: Option<f64>,
    pub seconds_left: Option<f64>,
    pub waiting_for: Option<Wait>,
}

/// What an error means for its change.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Consequence {
    /// It is only shown.
    None,
    /// It counts towards the limit of retries.
    Counts,
    /// The change fails, once it has been cleaned up.
    Fails,
}

impl Change {
    pub async fn read(pool: &PgPool, id: Uuid) -> Result<Self> {
        let sql =
            include_str!("change.sql").replace("@IN_WINDOW@", super::IN_WINDOW).replace("@DISK_ADDED@", DISK_ADDED);
        let query = sqlx::query_scalar(AssertSqlSafe(sql)).bind(id);
        let row = ask!(pool, |connection| query.fetch_optional(connection))?;
        Ok(serde_json::from_value(row.ok_or_else(|| no_such_change(&id.to_string()))?)?)
    }

    pub async fn spec<T: DeserializeOwned>(&self, pool: &PgPool) -> Result<T> {
        let spec = sqlx::query_scalar("SELECT spec FROM recast.registry WHERE id = $1").bind(self.id);
        Ok(serde_json::from_value(ask!(pool, |connection| spec.fetch_one(connection))?)?)
    }

    pub fn may_cut_over(&self) -> bool {
        !self.hold && self.in_window
    }

    /// Whether it is ready, and may not cut over yet.
    pub fn is_resting(&self) -> bool {
        self.ending.is_none() && self.state == State::Ready && !self.may_cut_over()
    }

    /// Fails unless this process may work on it.
    pub fn ensure_workable(&self) -> Result<()> {
        if !is_known(&self.kind, &self.state, self.format) {
            return Err(Error::refused(format!("cannot work on {} {}, which is {}", self.kind, self.id, self.state))
                .with_detail("A later release of pgrecast wrote it.")
                .with_hint("Upgrade pgrecast."));
        }
        // Removing a shadow runs none of the SQL that its login has stored.
        let is_removed = match self.kind {
            ChangeKind::Recipe => false,
            ChangeKind::Revert => self.ending == Some(State::Cancelled),
            _ => self.ending.is_some(),
        };
        let only_removes = is_removed && !self.state.has_taken_effect();
        if !self.ours && !only_removes {
            return Err(self.needs_its_login());
        }
        Ok(())
    }

    /// The error for another login, which must not run the SQL that this change has stored.
    pub fn needs_its_login(&self) -> Error {
        Error::refused(format!("cannot work on {} {} with this login", self.kind, self.id))
            .with_hint(format!("Connect as \"{}\", which registered it.", self.login))
    }

    /// A statement that updates the row if it is still in the state that was read, and else raises.
    /// A pause or a cancellation therefore stops the transaction that holds it.
    pub fn update_sql(&self, assignments: &str) -> String {
        self.update_sql_if("true", assignments)
    }

    /// The same, for the update that decides on the cutover. A hold or a closed window stops it too.
    pub fn cutover_sql(&self, assignments: &str) -> String {
        self.update_sql_if(concat!("NOT hold AND ", include_str!("in_window.sql")), assignments)
    }

    fn update_sql_if(&self, condition: &str, assignments: &str) -> String {
        let (id, state) = (self.id, &self.state);
        let ending = if self.ending.is_some() { "IS NOT NULL" } else { "IS NULL" };
        let row = format!("id = '{id}' AND state = '{state}' AND ending {ending} AND {condition}");
        unless_steered(&format!("UPDATE recast.registry SET {assignments} WHERE {row}"))
    }

    pub async fn report(&self, db: &Database, lease: &Lease, progress: &Progress) -> Result<()> {
        let wait = progress.waiting_for.as_ref();
        let query = sqlx::query(include_str!("report.sql")).bind(self.id).bind(lease.holder());
        let query = query.bind(progress.percent).bind(progress.rows_copied).bind(progress.rows_per_second);
        let query = query.bind(progress.seconds_left).bind(wait.map(|wait| &wait.subject));
        let query = query.bind(wait.and_then(|wait| wait.pid));
        ask!(db.pool(), |connection| query.execute(connection)).map(drop)
    }

    pub async fn record(&self, pool: &PgPool, lease: &Lease, error: &Error, consequence: Consequence) -> Result<()> {
        let query = sqlx::query(include_str!("record.sql")).bind(self.id).bind(serde_json::to_value(error)?);
        let query = query.bind(consequence == Consequence::Fails).bind(i32::from(consequence != Consequence::None));
        write_fenced(pool, lease, query).await.map(drop)
    }

    /// Adds a line to the change's timeline.
    pub fn event_sql(&self, event: &str, detail: &str, waited_and_held: &str) -> String {
        let (id, table, event, detail) = (self.id, Literal(&self.table_name), Literal(event), Literal(detail));
        format!(
            "INSERT INTO recast.event_log (transform_id, table_name, event, detail, waited, held)
             VALUES ('{id}', {table}, {event}, {detail}, {waited_and_held})"
        )
    }
}

/// A statement that runs the update, and raises if that finds no row.
pub(super) fn unless_steered(update: &str) -> String {
    let code = SqlState::Steered;
    format!("WITH updated AS ({update} RETURNING true) SELECT recast.expect(EXISTS (SELECT FROM updated), '{code}')")
}

/// Runs the query while the lease is live, and returns the rows that it touched.
pub(super) async fn write_fenced(pool: &PgPool, lease: &Lease, query: Query<'_, Postgres, PgArguments>) -> Result<u64> {
    ask!(pool, |connection| async {
        let mut transaction = connection.begin().await?;
        lease.fence(&mut transaction).await?;
        failpoint!("fenced");
        let rows = query.execute(&mut *transaction).await?.rows_affected();
        transaction.commit().await.map(|()| rows).map_err(Error::from)
    })
}

fn is_known(kind: &ChangeKind, state: &State, format: i32) -> bool {
    !matches!(kind, ChangeKind::Unknown(_)) && !matches!(state, State::Unknown(_)) && format <= FORMAT
}

/// An unfinished change of this login that nobody works on.
#[derive(Debug)]
pub(crate) struct Workable {
    pub id: Uuid,
    /// Whether this release understands it.
    pub known: bool,
    /// Whether all that it needs is to be kept caught up.
    pub resting: bool,
}

/// Oldest first, without those that are paused.
pub(crate) async fn workable(pool: &PgPool) -> Result<Vec<Workable>> {
    let sql = "SELECT id, to_jsonb(kind), to_jsonb(state), format, state = 'ready' AND ending IS NULL
               FROM recast.registry r
               WHERE finished_at IS NULL AND login = session_user AND (state <> 'paused' OR ending IS NOT NULL)
                 AND NOT (hold AND ending IS NULL AND tuning @> '{\"is_aside\": true}')
                 AND NOT EXISTS (SELECT FROM recast.locks WHERE kind = 'work' AND key = r.id::text)
               ORDER BY created_at";
    type Row = (Uuid, Json<ChangeKind>, Json<State>, i32, bool);
    let rows: Vec<Row> = ask!(pool, |connection| sqlx::query_as(sql).fetch_all(connection))?;
    let workable =
        |(id, kind, state, format, resting): Row| Workable { id, known: is_known(&kind, &state, format), resting };
    Ok(rows.into_iter().map(workable).collect())
}
