//! What a fleet costs beyond its targets' own work.

use crate::rig::{self, Result, Rig, compare, median, state};

const SCHEMAS: usize = 1000;
const FILES: usize = 20;

pub async fn tenants(rig: &Rig<'_>) -> Result {
    let folder = tempfile::tempdir()?;
    for version in 1..=FILES {
        let sql = if version == 1 {
            "CREATE TABLE t (id int)".to_owned()
        } else {
            format!("ALTER TABLE t ADD c{version} int")
        };
        std::fs::write(folder.path().join(format!("{version}_step.sql")), sql)?;
    }
    let (path, schemas) = (folder.path().to_string_lossy(), || (0..SCHEMAS).map(|n| format!("tenant_{n}")));
    rig.sql(&schemas().map(|schema| format!("CREATE SCHEMA {schema};")).collect::<String>()).await?;
    let migrate = ["migrate", "--tool", "sqlx", "--schemas", "tenant_*", &path];
    state("`migrate`, 1,000 schemas, 20 files pending in each", "s", rig.pgrecast(&migrate).await?.seconds);
    rig.settle().await?;

    let script = tempfile::NamedTempFile::new()?;
    std::fs::write(&script, schemas().map(|schema| format!("TABLE {schema}._sqlx_migrations;")).collect::<String>())?;
    let (mut ours, mut psql, mut megabytes) = (Vec::new(), Vec::new(), None);
    for _ in 0..5 {
        let run = rig.pgrecast(&migrate).await?;
        ours.push(run.seconds);
        megabytes = run.megabytes.or(megabytes);
        psql.push(rig::run(rig.tool("psql")?.arg("-Xf").arg(script.path()).arg(&rig.url)).await?.seconds);
    }
    compare("`migrate`, 1,000 schemas, nothing pending", "s", median(ours), "psql reads each history", median(psql));
    megabytes.inspect(|&peak| state("peak memory, `migrate`, 1,000 schemas", "MB", peak));
    Ok(())
}
