//! What a transaction is planned against.

use std::collections::BTreeSet;

use crate::model::{Constants, Options, Tuning};
use crate::plan::script_replica::ScriptReplica;

/// Which tables count as big.
#[derive(Clone)]
pub(crate) enum Sizes<'a> {
    Measured,
    /// All that are there before the transaction.
    Assumed,
    /// For a transform that is under way: as its first plan had them, and with that plan's constants.
    Again {
        big: &'a BTreeSet<u32>,
        constants: Constants,
    },
}

impl Sizes<'_> {
    pub fn of(options: &Options) -> Self {
        if options.assumes_large() { Self::Assumed } else { Self::Measured }
    }
}

pub(in crate::plan) struct Setting<'a> {
    pub tuning: &'a Tuning,
    pub sizes: Sizes<'a>,
    /// The replica on which a script's earlier statements have run.
    pub outer: Option<&'a ScriptReplica>,
    /// Whether some of those could not be run, so that a failed rehearsal says nothing.
    pub is_uncertain: bool,
}
