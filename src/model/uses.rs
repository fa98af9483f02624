//! What gives an expression its meaning, beyond the row that it reads.

use serde::{Deserialize, Serialize};

/// A user's function, view, type, cast, operator or text search object that an expression may rely on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Use {
    pub oid: u32,
    pub label: String,
    /// A digest of what it does.
    pub definition: String,
    /// Moves whenever it is replaced, even by the same definition or by another and back.
    pub version: String,
}

impl Use {
    /// The first that is not defined alike in both lists.
    pub fn first_redefined<'a>(old: &'a [Self], new: &'a [Self]) -> Option<&'a Self> {
        let is_in = |used: &Self, others: &[Self]| {
            others.iter().any(|other| other.oid == used.oid && other.definition == used.definition)
        };
        old.iter().chain(new).find(|used| !is_in(used, old) || !is_in(used, new))
    }
}
