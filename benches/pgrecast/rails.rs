//! Active Record's migrations through `run`. It needs Ruby with the gems activerecord and pg.

use tokio::process::Command;

use crate::rig::{self, Result, Rig, compare, median};
use crate::stalls::stall;
use crate::workload::{self, CHANGE};

const ROWS: i32 = 2_000_000;
const MIGRATE: &str = r#"require "active_record"; ActiveRecord::Base.establish_connection(ENV["DATABASE_URL"])
    ActiveRecord::Tasks::DatabaseTasks.migrations_paths = ["db/migrate"]; ActiveRecord::Tasks::DatabaseTasks.migrate"#;

/// A project with one migration for each body.
fn project(bodies: impl Iterator<Item = String>) -> Result<tempfile::TempDir> {
    let project = tempfile::tempdir()?;
    let folder = project.path().join("db/migrate");
    std::fs::create_dir_all(&folder)?;
    for (number, body) in (1..).zip(bodies) {
        let text = format!("class Step{number} < ActiveRecord::Migration[6.1]\n  def up\n    {body}\n  end\nend\n");
        std::fs::write(folder.join(format!("{number}_step{number}.rb")), text)?;
    }
    Ok(project)
}

pub async fn migrations(rig: &Rig<'_>) -> Result {
    let through_run = || rig.command(&["run", "--", "ruby", "-e", MIGRATE]);
    let reset = async || rig.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public").await;
    let retype = project(["change_column :orders, :id, :bigint".to_owned()].into_iter())?;
    let (mut applied, mut ours) = (Vec::new(), Vec::new());
    for _ in 0..5 {
        workload::create(&rig.pool, ROWS, true).await?;
        applied.push(stall(rig, ROWS, 1000, rig.pgrecast(&["apply", CHANGE])).await?);
        reset().await?;
        workload::create(&rig.pool, ROWS, true).await?;
        ours.push(stall(rig, ROWS, 1000, rig::run(through_run().current_dir(&retype))).await?);
    }
    compare("worst stall, a Rails migration through `run`", "ms", median(ours), "`apply`", median(applied));

    let small = project((0..300).map(|number| match (number / 3, number % 3) {
        (table, 0) => format!("create_table(:t{table}) {{ |t| t.string :name; t.timestamps }}"),
        (table, 1) => format!("add_column :t{table}, :n, :integer; add_index :t{table}, :name"),
        (table, _) => format!("change_column :t{table}, :n, :bigint"),
    }))?;
    reset().await?;
    let mut alone = Command::new("ruby");
    // Active Record takes no socket's directory from a URL's host.
    let url = rig.url.parse::<sqlx::postgres::PgConnectOptions>()?;
    let host = url.get_socket().map_or(url.get_host().into(), Clone::clone);
    alone.env("PGHOST", host).env("PGPORT", url.get_port().to_string()).env("PGUSER", &rig.name);
    alone.env("DATABASE_URL", format!("postgresql:///{}", rig.name)).args(["-e", MIGRATE]);
    let alone = rig::run(alone.current_dir(&small)).await?.seconds;
    reset().await?;
    let ours = rig::run(through_run().current_dir(&small)).await?.seconds;
    compare("time of 300 small Rails migrations through `run`", "s", ours, "alone", alone);
    Ok(())
}
