//! Writes under a lease: `DATABASE_URL=… cargo run --example lock`.

use std::time::Duration;

use pgrecast::Client;
use pgrecast::lease::Terms;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let pool = sqlx::PgPool::connect(&std::env::var("DATABASE_URL")?).await?;
    Ok(archive_orders(&pool).await?)
}

pub async fn archive_orders(pool: &sqlx::PgPool) -> pgrecast::Result<()> {
    let locks = Client::from_pool(pool).await?.locks().await?;
    let lease = locks.acquire("archive", &Terms::new().wait(Duration::from_secs(60))).await?;

    let mut transaction = pool.begin().await?;
    // Fails if the lease has ended, and else keeps a successor out until the commit.
    lease.fence(&mut transaction).await?;
    sqlx::query("UPDATE orders SET status = 'archived' WHERE status = 'sent'").execute(&mut *transaction).await?;
    transaction.commit().await?;

    lease.release().await
}
