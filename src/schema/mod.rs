//! What a set of tables is: its definition, all that depends on it, and an empty replica of both.

mod definition;
mod fingerprint;
mod obstacle;
mod order;
pub(crate) mod preconditions;
mod replica;
mod scope;
mod table;
mod uses;

pub(crate) use definition::{Definition, Detail, ForeignKey, Index, KeyPair, Object, Sequence, Stage};
pub(crate) use fingerprint::Fingerprint;
pub use obstacle::Obstacle;
pub(crate) use replica::{Replica, close_schemas, open_schemas};
pub(crate) use scope::{Dependent, Request, Scope, family};
pub(crate) use table::{Column, KeyColumn, SHAPE, Table, create_tables};
pub(crate) use uses::Use;

/// Matches the names of the schemas that belong to a transform.
pub(crate) const WORKING_SCHEMAS: &str = "^recast_[0-9a-f]{12}(_|$)";

/// Opens a savepoint in which the server prints definitions alike whatever the user's settings,
/// and plans each catalog query only once. Rolling it back also frees the locks that printing takes.
const READING: &str = "SAVEPOINT reading; SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL DateStyle = ISO;
    SET LOCAL IntervalStyle = postgres; SET LOCAL extra_float_digits = 3; SET LOCAL quote_all_identifiers = off;
    SET LOCAL plan_cache_mode = force_generic_plan; SET LOCAL enable_seqscan = off; SET LOCAL enable_mergejoin = off;
    SET LOCAL enable_hashjoin = off; SET LOCAL join_collapse_limit = 1; SET LOCAL max_parallel_workers_per_gather = 0";
