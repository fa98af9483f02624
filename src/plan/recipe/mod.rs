//! Recipes: the native steps that give a statement's result with no long lock.

mod constraints;
mod draft;
mod indexes;
mod probes;
mod refresh;
mod soundness;

pub(super) use constraints::from_rehearsal;
pub(super) use indexes::{drop_indexes, rebuild_indexes};
pub(super) use refresh::refresh;
