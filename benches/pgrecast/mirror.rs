//! What the mirror costs the writers, for as long as it is on.

use std::time::Duration;

use sqlx::{PgConnection, Postgres, Transaction};

use crate::overheads::peak_updates;
use crate::rig::{Result, Rig, compare, median};
use crate::workload::{self, CHANGE};

const BULK: [(&str, &str); 2] = [
    ("UPDATE", "UPDATE @ SET total = total + 1 WHERE id BETWEEN # * 100000 + 1 AND # * 100000 + 100000"),
    (
        "INSERT",
        "INSERT INTO @ SELECT id + 2000000, customer_id, status, total, created_at, note FROM twin
                WHERE id BETWEEN # * 100000 + 1 AND # * 100000 + 100000",
    ),
];

/// Writes two like tables in turn, of which one is captured and later mirrored.
pub async fn cost(rig: &Rig<'_>) -> Result {
    workload::create(&rig.pool, 2_000_000, false).await?;
    rig.sql("CREATE TABLE twin (LIKE orders INCLUDING ALL); INSERT INTO twin TABLE orders").await?;
    rig.pgrecast(&["apply", "--hold", "--max-mirror", "1h", CHANGE]).await?;
    rig.settle().await?;
    bulk(rig, "captured", 0..5).await?;

    // The cutover waits for one snapshot before it starts the mirror, and for the other after that.
    let mut first = snapshot(rig).await?;
    let measure = async {
        await_wait_for(rig, &mut first).await?;
        let mut second = snapshot(rig).await?;
        first.rollback().await?;
        await_wait_for(rig, &mut second).await?;
        let (mirrored, bare) = peak_updates(rig, 11).await?;
        compare("peak updates while mirrored", "a second", mirrored, "without", bare);
        bulk(rig, "mirrored", 5..10).await?;
        Result::Ok(second.rollback().await?)
    };
    tokio::try_join!(rig.pgrecast(&["cutover", "orders"]), measure).map(drop)
}

async fn bulk(rig: &Rig<'_>, phase: &str, rounds: std::ops::Range<u32>) -> Result {
    for (name, sql) in BULK {
        let (mut ours, mut bare) = (Vec::new(), Vec::new());
        for round in rounds.clone() {
            let sql = sql.replace('#', &round.to_string());
            ours.push(rig.sql(&sql.replace('@', "orders")).await? * 1000.0);
            bare.push(rig.sql(&sql.replace('@', "twin")).await? * 1000.0);
        }
        compare(&format!("{name} of 100,000 rows while {phase}"), "ms", median(ours), "without", median(bare));
    }
    Ok(())
}

async fn snapshot(rig: &Rig<'_>) -> Result<Transaction<'static, Postgres>> {
    Ok(rig.pool.begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1").await?)
}

async fn await_wait_for(rig: &Rig<'_>, holder: &mut PgConnection) -> Result {
    let pid: i32 = sqlx::query_scalar("SELECT pg_backend_pid()").fetch_one(holder).await?;
    let sql = "SELECT EXISTS (SELECT FROM recast.transforms WHERE waiting_for LIKE 'an old snapshot in session ' || $1 || ' %')";
    while !sqlx::query_scalar::<_, bool>(sql).bind(pid).fetch_one(&rig.pool).await? {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}
