//! Every test that needs a server, in one binary, which links fastest.

#[path = "../../benches/pgrecast/cluster.rs"]
mod cluster;
#[path = "../../benches/pgrecast/history.rs"]
mod history;
#[path = "../../src/sandbox.rs"]
mod sandbox;
mod support;
#[path = "../../src/workload.rs"]
mod workload;

mod ambiguity;
mod backlog;
mod batches;
mod citus;
mod command;
mod concurrency;
mod conformance;
mod connections;
mod control;
mod cutover;
mod docs;
mod dumps;
mod faults;
mod fleets;
mod generated;
mod guard;
mod hints;
mod hold;
mod input;
mod layout;
mod leases;
mod migrate;
mod mirror;
mod misfits;
mod monitor;
mod moves;
mod on_call;
mod once;
mod order;
mod pacing;
mod partitions;
mod planning;
mod preconditions;
mod preludes;
mod preview;
mod recipes;
mod recovery;
mod released;
mod revert;
mod review;
mod routes;
mod run;
mod run_sequences;
mod scripts;
mod search_path;
mod servers;
mod snapshots;
mod soak;
mod stalls;
mod submissions;
mod tools;
mod transactions;
mod unattended;
mod upkeep;
mod widen;
