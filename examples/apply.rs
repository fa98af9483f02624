//! Widens a column online, and prints the progress: `DATABASE_URL=… cargo run --example apply`.

use pgrecast::{Client, Options};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let pool = sqlx::PgPool::connect(&std::env::var("DATABASE_URL")?).await?;
    Ok(widen_customer_id(&pool).await?)
}

pub async fn widen_customer_id(pool: &sqlx::PgPool) -> pgrecast::Result<()> {
    let client = Client::from_pool(pool).await?;
    let sql = "ALTER TABLE orders ALTER COLUMN customer_id TYPE bigint";
    for plan in client.plan(sql, &Options::new()).await? {
        println!("{}: {}", plan.class, plan.reason);
    }
    let options = Options::new().on_progress(|status| println!("{} {:.0}%", status.state, status.progress));
    client.apply(sql, &options).await?;
    Ok(())
}
