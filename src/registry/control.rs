//! Steering, through the same SQL functions that any client can call.

use std::time::Duration;

use sqlx::{AssertSqlSafe, Connection, PgPool};
use uuid::Uuid;

use super::{Change, DISK_ADDED, Unreported};
use crate::db::{ANSWER_LIMIT, Database, ask};
use crate::error::SqlState;
use crate::model::{Options, Throttle, Tuning, Window};
use crate::{Error, Result};

pub(crate) enum Command<'a> {
    Pause,
    Resume,
    Cancel,
    Cutover,
    Hold(bool),
    /// It also notes that a command owes the revert's result.
    Revert(&'a Tuning),
    Discard,
    LockTimeout(Duration),
    Throttle(&'a Throttle),
    Window(Option<&'a Window>),
}

/// Returns the id of the change that `target` stands for.
pub(crate) async fn steer(pool: &PgPool, target: &str, command: Command<'_>) -> Result<Uuid> {
    let call = |sql: &'static str| sqlx::query_scalar::<_, Uuid>(sql).bind(target);
    let is_owed = matches!(command, Command::Revert(_));
    let query = match command {
        Command::Pause => call("SELECT recast.pause($1)"),
        Command::Resume => call("SELECT recast.resume($1)"),
        Command::Cancel => call("SELECT recast.cancel($1)"),
        Command::Cutover => call("SELECT recast.cutover($1)"),
        Command::Revert(tuning) => call("SELECT recast.revert($1, $2 * interval '1 s', $3)")
            .bind(tuning.keep_old.map(|time| time.as_secs_f64()))
            .bind(tuning.allow_rounding),
        Command::Discard => call("SELECT recast.discard($1)"),
        Command::Hold(hold) => call(
            "UPDATE recast.registry SET hold = $2 WHERE id = (SELECT id FROM recast.steer($1, 'hold')) RETURNING id",
        )
        .bind(hold),
        Command::LockTimeout(timeout) => {
            call("SELECT recast.set_lock_timeout($1, $2 * interval '1 s')").bind(timeout.as_secs_f64())
        }
        Command::Throttle(limits) => {
            call("SELECT recast.throttle($1, $2, $3 * interval '1 s', $4, $5, $6 * interval '1 s', $7, $8)")
                .bind(limits.max_rate)
                .bind(limits.max_lag.map(|lag| lag.as_secs_f64()))
                .bind(limits.max_active)
                .bind(limits.max_backlog)
                .bind(limits.max_commit_delay.map(|delay| delay.as_secs_f64()))
                .bind(limits.max_archive_backlog)
                .bind(limits.max_disk)
        }
        Command::Window(window) => call("SELECT recast.set_window($1, $2::time, $3::time, $4)")
            .bind(window.map(|window| &window.opens))
            .bind(window.map(|window| &window.closes))
            .bind(window.map_or("UTC", |window| &window.zone)),
    };
    ask!(pool, Duration::from_secs(30) + ANSWER_LIMIT, |connection| async {
        let mut transaction = connection.begin().await?;
        // A swap that is under way holds the row, and decides what steering is still possible.
        sqlx::query("SET LOCAL lock_timeout = '30s'").execute(&mut *transaction).await?;
        let id = query.fetch_one(&mut *transaction).await?;
        if is_owed {
            Unreported::mark(&mut transaction, id).await?;
        }
        transaction.commit().await.map(|()| id).map_err(Error::from)
    })
}

/// Gives a change the lock timeout of a call that follows it, unless it has ended.
pub(crate) async fn follow_lock_timeout(db: &Database, id: Uuid, options: &Options) -> Result<()> {
    let Some(timeout) = options.given_lock_timeout else { return Ok(()) };
    if Change::read(db.pool(), id).await?.tuning.lock_timeout == timeout {
        return Ok(());
    }
    match steer(db.pool(), &id.to_string(), Command::LockTimeout(timeout)).await {
        Err(error) if error.is(SqlState::ObjectNotInPrerequisiteState) => Ok(()),
        result => result.map(drop),
    }
}

/// Cancels this login's changes that have outgrown their cap on the backlog or on the disk. A way back fails instead,
/// which keeps its tables.
pub(crate) async fn cancel_overflowing(pool: &PgPool) -> Result<()> {
    cancel_overflowing_given(pool, None).await
}

/// `measured` is a change and the bytes that it has added, which may be more than the catalogs show.
pub(crate) async fn cancel_overflowing_given(pool: &PgPool, measured: Option<(Uuid, i64)>) -> Result<()> {
    let backlog = Error::failed("the backlog of captured writes outgrew its cap")
        .with_hint("Run the change at a quieter time, or raise --max-backlog.");
    let disk = Error::failed("the change outgrew the disk that --max-disk allows it")
        .with_hint("Make room on the disk, and apply it again with a higher limit.");
    let sql = format!(
        "UPDATE recast.registry SET ending = CASE kind WHEN 'revert' THEN 'failed' ELSE 'cancelled' END, error = cause
         FROM (SELECT id, CASE WHEN max_backlog < (SELECT backlog FROM recast.transforms t WHERE t.id = r.id) THEN $1
                               WHEN max_disk IS NOT NULL THEN (
                                   SELECT $2 || jsonb_build_object('detail', format('It had added %s, and was %s%% done.',
                                                                                    pg_size_pretty(added::numeric), progress::int))
                                   FROM (SELECT greatest({DISK_ADDED}, CASE WHEN id = $3 THEN $4 END) OFFSET 0) size (added)
                                   WHERE added > max_disk) END
               FROM recast.registry r WHERE finished_at IS NULL AND login = session_user) overflow (change, cause)
         WHERE id = change AND cause IS NOT NULL AND finished_at IS NULL AND ending IS NULL AND state <> 'validating'"
    );
    let query = sqlx::query(AssertSqlSafe(sql)).bind(serde_json::to_value(backlog)?).bind(serde_json::to_value(disk)?);
    let (id, added) = measured.unzip();
    ask!(pool, |connection| query.bind(id).bind(added).execute(connection)).map(drop)
}
