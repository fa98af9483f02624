//! Runs plain PostgreSQL DDL on big tables that must stay in service.
//!
//! The result is the same as that of plain DDL, with no lost write and no long stall, or else the
//! change is refused before anything happens. Start with [`Client`].
//!
//! ```no_run
//! # async fn example(pool: sqlx::PgPool) -> pgrecast::Result<()> {
//! use pgrecast::{Client, Options};
//!
//! let client = Client::from_pool(&pool).await?;
//! let options = Options::new().on_progress(|status| println!("{} {:.0}%", status.state, status.progress));
//! client.apply("ALTER TABLE orders ALTER COLUMN id TYPE bigint", &options).await?;
//! # Ok(())
//! # }
//! ```
//!
//! Each of these has an example:
//!
//! | to | see |
//! | --- | --- |
//! | plan and run SQL | [`Client::plan`], [`Client::apply`] |
//! | apply a folder of migrations | [`Client::migrate`] |
//! | widen a key | [`Client::widen`] |
//! | partition a table, and keep it up | [`Client::partition`], [`Client::maintain`] |
//! | undo a change | [`Client::revert`] |
//! | follow and steer a change | [`Client::status`], [`Client::throttle`], [`Client::cutover`] |
//! | work in the background | [`Monitor`] |
//! | change many schemas or databases | [`Fleet`] |
//! | take a lock | [`lease`], [`Client::lock_row`] |

#![warn(missing_docs)]
#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

#[macro_use]
mod setters;

mod change;
mod client;
mod coordinator;
mod db;
mod error;
mod failpoint;
mod fleet;
mod guard;
#[doc(hidden)]
#[allow(missing_docs)]
pub mod hook;
pub mod lease;
mod migrate;
mod model;
mod monitor;
mod partition;
mod plan;
mod registry;
mod revert;
#[doc(hidden)]
#[allow(missing_docs)]
pub mod run;
mod runtime;
#[doc(hidden)]
#[allow(missing_docs)]
pub mod sandbox;
mod schema;
mod sql;
mod swap;
mod sync;
mod uninstall;
mod widen;
#[doc(hidden)]
pub mod words;
mod worker;

pub use client::Client;
pub use coordinator::Outcome;
pub use error::{Error, ErrorKind, Result};
pub use fleet::{Fleet, Report, TargetState};
pub use migrate::{FileState, FileStatus, Folder, FolderStatus, Migration, Tool};
pub use model::{Blocker, Obstacle, Options, State, Status, Throttle, Window};
pub use monitor::Monitor;
pub use partition::{Partitioning, Upkeep};
pub use plan::{Class, Plan, RowCheck, RowGroup, Undo};
pub use sql::{Risk, read_script};
pub use widen::Headroom;
