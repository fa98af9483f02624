//! `cargo bench` measures the headline change, idle and live. `cargo bench -- NAME…` measures
//! others, and `all` every one. Each prints rows of the table in `docs/benchmarks.md`.

mod chart;
mod citus;
mod cluster;
mod django;
mod fleet;
mod history;
mod mirror;
mod moves;
mod overheads;
mod rails;
mod rig;
mod rows;
#[path = "../../src/sandbox.rs"]
mod sandbox;
mod speed;
mod stalls;
mod unnoticed;
#[path = "../../src/workload.rs"]
mod workload;

use rig::{Result, Rig};

const ALL: [&str; 25] = [
    "idle",
    "scale",
    "shapes",
    "live",
    "peak",
    "reads",
    "partitions",
    "widen",
    "django",
    "revert",
    "rows",
    "moves",
    "rails",
    "recipes",
    "readers",
    "capture",
    "mirror",
    "plan",
    "scripts",
    "locks",
    "history",
    "fleet",
    "citus",
    "dump",
    "huge",
];

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let names: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let names = match names.as_slice() {
        [] => &["idle", "live"][..],
        // `scale` begins with `idle`, and `huge` needs 60 GB of disk.
        ["all"] => &ALL[1..ALL.len() - 1],
        ["chart"] => return chart::draw(),
        names => names,
    };
    if let Some(name) = names.iter().find(|name| !ALL.contains(name)) {
        return Err(format!("there is no benchmark {name}; there are {}, all and chart", ALL.join(", ")).into());
    }
    let server = rig::server()?;
    println!("| measure | pgrecast | baseline | ratio |\n| --- | --- | --- | --- |");
    for name in names {
        let rig = Rig::new(&server, name).await?;
        match *name {
            "idle" => speed::idle(&rig).await.map(drop)?,
            "scale" => speed::scale(&rig).await?,
            "shapes" => speed::shapes(&rig).await?,
            "live" => stalls::live(&rig).await?,
            "peak" => unnoticed::writes(&rig).await?,
            "reads" => unnoticed::reads(&rig).await?,
            "huge" => unnoticed::huge(&rig).await?,
            "partitions" => stalls::partitions(&rig).await?,
            "widen" => stalls::widen(&rig).await?,
            "django" => django::big_keys(&rig).await?,
            "revert" => stalls::revert(&rig).await?,
            "rows" => rows::forms(&rig).await?,
            "moves" => moves::fill(&rig).await?,
            "rails" => rails::migrations(&rig).await?,
            "recipes" => stalls::recipes(&rig).await?,
            "readers" => stalls::slow_readers(&rig).await?,
            "capture" => overheads::capture(&rig).await?,
            "mirror" => mirror::cost(&rig).await?,
            "plan" => overheads::plan(&rig).await?,
            "scripts" => overheads::scripts(&rig).await?,
            "locks" => overheads::locks(&rig).await?,
            "history" => overheads::history(&rig).await?,
            "fleet" => fleet::tenants(&rig).await?,
            "citus" => citus::transform().await?,
            _ => overheads::dump(&rig).await?,
        }
        rig.sql("DROP SCHEMA public CASCADE").await?;
    }
    Ok(())
}
