//! What is stored in the catalog, and what the layers share: data, with no I/O.
//!
//! The serialized forms of the blueprint, the recipe and all that they hold are the stored format.

mod batches;
mod blueprint;
mod definition;
mod distribution;
mod dropped;
mod limits;
mod lock;
mod lookup;
mod obstacle;

mod options;
mod partitioning;
mod place;
mod recipe;
mod reversal;
pub(crate) mod schemas;
mod status;
mod table;
mod uses;
mod way_back;
mod workspace;

use serde_json::Value as Json;

pub(crate) use batches::{Batches, Cursor, Filled};
pub(crate) use blueprint::{Assertion, Blueprint, Constants, Conversion, KeyPart, Order, Rest, Route, Transfer, Value};
pub(crate) use definition::{Definition, Detail, ForeignKey, Index, KeyPair, Object, Request, Sequence, Stage};
pub(crate) use distribution::{Distribution, PLACEMENTS, Spread, distribute, shard_pairs};
pub(crate) use dropped::{CutKey, Dropped, Moved};
pub use limits::Throttle;
pub(crate) use limits::{DiskLimit, Limits};
pub(crate) use lock::Lock;
pub(crate) use lookup::{FOUND, Join, Lookup, LookupIndex};
pub use obstacle::Obstacle;
pub(crate) use options::{Down, Observer, Tuning, validate_ttl};
pub use options::{Options, Window};
pub(crate) use partitioning::{Layout, Partition, Scatter};
pub(crate) use place::{BOUNDS, Place};
pub(crate) use recipe::{Prelude, Probe, Recipe, Step};
pub(crate) use reversal::{Edit, Formula, Pairing, Reversal, Thing};
pub(crate) use status::ChangeKind;
pub use status::{Blocker, State, Status};
pub(crate) use table::{Column, KeyColumn, SHAPE, Table, create_tables};
pub(crate) use uses::Use;
pub(crate) use workspace::{Direction, POSITION, Workspace, add_position};

/// Applies `reword` to each text and name in the JSON form of a value.
pub(crate) fn reword_json(value: &mut Json, reword: &impl Fn(&str) -> String) {
    match value {
        Json::String(text) => *text = reword(text),
        Json::Array(items) => items.iter_mut().for_each(|item| reword_json(item, reword)),
        Json::Object(fields) => fields.values_mut().for_each(|field| reword_json(field, reword)),
        _ => {}
    }
}
