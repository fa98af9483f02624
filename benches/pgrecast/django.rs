//! Django's migration of five related tables to 64-bit keys, under writes to all of them.

use std::time::Duration;

use crate::rig::{Result, Rig, compare};
use crate::stalls::report_swap;
use crate::workload::{Report, Writers};

const ORDERS: i32 = 500_000;
const CHANGE: &str = include_str!("../../tests/django/big_keys.sql");
/// The writes keep the three sums equal.
const IS_BALANCED: &str = "
    SELECT (SELECT sum(total) FROM shop_order) = ALL (SELECT sum(amount) FROM shop_payment UNION SELECT sum(quantity) FROM shop_line)";

fn choose_write(random: &mut fastrand::Rng) -> &'static str {
    match random.u8(..10) {
        0 => "INSERT INTO shop_customer (name) VALUES ($1::text)",
        1 => "INSERT INTO shop_product (name) VALUES ($1::text)",
        _ => {
            "WITH o AS (UPDATE shop_order SET total = total + 1 WHERE id = $1 RETURNING id, customer_id),
                  p AS (INSERT INTO shop_payment (amount, order_id) SELECT 1, id FROM o)
             INSERT INTO shop_line (quantity, order_id, product_id) SELECT 1, id, customer_id FROM o"
        }
    }
}

pub async fn big_keys(rig: &Rig<'_>) -> Result {
    // As written, it would be a deadlock's victim. A writer may still be one, which is not our doing.
    let locked = format!("BEGIN; LOCK shop_order, shop_payment, shop_line, shop_product, shop_customer; {CHANGE}");
    let plain = under_writes(rig, rig.sql(&locked)).await?;
    let ours = under_writes(rig, rig.pgrecast(&["apply", "--", CHANGE])).await?;
    if !ours.errors.is_empty() || !plain.errors.iter().all(is_deadlock) {
        return Err(format!("writes have failed: {ours:?}, and under plain DDL {plain:?}").into());
    }
    let transforms: i64 = sqlx::query_scalar("SELECT count(*) FROM recast.transforms").fetch_one(&rig.pool).await?;
    if transforms != 1 {
        return Err(format!("it took {transforms} changes").into());
    }
    let [ours, plain] = [ours, plain].map(|report| report.worst.as_secs_f64() * 1000.0);
    compare("worst stall, Django's keys of five tables", "ms", ours, "plain DDL", plain);
    report_swap(rig, "Django's keys of five tables").await
}

fn is_deadlock(error: &sqlx::Error) -> bool {
    error.as_database_error().and_then(|error| error.code()).is_some_and(|code| code == "40P01")
}

async fn under_writes<T>(rig: &Rig<'_>, change: impl Future<Output = Result<T>>) -> Result<Report> {
    rig.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public").await?;
    rig.sql(include_str!("../../tests/django/initial.sql")).await?;
    rig.sql(&format!("SET shop.orders = {ORDERS}; {}", include_str!("../../tests/django/rows.sql"))).await?;
    rig.settle().await?;
    let writers = Writers::start_with(&rig.url, ORDERS, 1000, choose_write).await?;
    tokio::select! {
        changed = change => drop(changed?),
        watched = watch_foreign_keys(rig) => watched?,
    }
    let report = writers.stop().await;
    let is_balanced: bool = sqlx::query_scalar(IS_BALANCED).fetch_one(&rig.pool).await?;
    if !is_balanced || report.writes == 0 {
        return Err(format!("balanced: {is_balanced}, after {report:?}").into());
    }
    Ok(report)
}

/// Returns only if it sees one missing.
async fn watch_foreign_keys(rig: &Rig<'_>) -> Result {
    const SQL: &str =
        "SELECT count(*) FROM pg_constraint WHERE contype = 'f' AND connamespace = 'public'::regnamespace";
    while sqlx::query_scalar::<_, i64>(SQL).fetch_one(&rig.pool).await? >= 4 {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    Err("a foreign key was missing".into())
}
