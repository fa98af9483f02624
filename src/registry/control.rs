//! Steering, through the same SQL functions that any client can call.

use sqlx::PgPool;
use uuid::Uuid;

use crate::{Error, Result, Throttle, Window};

pub(crate) enum Command<'a> {
    Pause,
    Resume,
    Cancel,
    Cutover,
    Hold(bool),
    Throttle(&'a Throttle),
    Window(Option<&'a Window>),
}

/// Returns the id of the change that `target` stands for.
pub(crate) async fn steer(pool: &PgPool, target: &str, command: Command<'_>) -> Result<Uuid> {
    let call = |sql: &'static str| sqlx::query_scalar(sql).bind(target);
    let query = match command {
        Command::Pause => call("SELECT recast.pause($1)"),
        Command::Resume => call("SELECT recast.resume($1)"),
        Command::Cancel => call("SELECT recast.cancel($1)"),
        Command::Cutover => call("SELECT recast.cutover($1)"),
        Command::Hold(hold) => call(
            "UPDATE recast.registry SET hold = $2 WHERE id = (SELECT id FROM recast.steer($1, 'hold')) RETURNING id",
        )
        .bind(hold),
        Command::Throttle(limits) => call("SELECT recast.throttle($1, $2, $3 * interval '1 s', $4, $5)")
            .bind(limits.max_rate)
            .bind(limits.max_lag.map(|lag| lag.as_secs_f64()))
            .bind(limits.max_active)
            .bind(limits.max_backlog),
        Command::Window(window) => call("SELECT recast.set_window($1, $2::time, $3::time, $4)")
            .bind(window.map(|window| &window.opens))
            .bind(window.map(|window| &window.closes))
            .bind(window.map_or("UTC", |window| &window.zone)),
    };
    let mut transaction = pool.begin().await?;
    // A swap that is under way holds the row, and decides what steering is still possible.
    sqlx::query("SET LOCAL lock_timeout = '30s'").execute(&mut *transaction).await?;
    let id = query.fetch_one(&mut *transaction).await?;
    transaction.commit().await?;
    Ok(id)
}

/// Cancels this login's transforms whose backlog has outgrown its cap.
pub(crate) async fn cancel_overflowing(pool: &PgPool) -> Result<()> {
    let error = Error::failed("the backlog of captured writes outgrew its cap")
        .with_hint("Run the change at a quieter time, or raise --max-backlog.");
    let sql = "UPDATE recast.registry r SET ending = 'cancelled', error = $1
               WHERE finished_at IS NULL AND ending IS NULL AND state <> 'validating' AND login = session_user
                 AND max_backlog < (SELECT backlog FROM recast.transforms t WHERE t.id = r.id)";
    sqlx::query(sql).bind(serde_json::to_value(error)?).execute(pool).await?;
    Ok(())
}
