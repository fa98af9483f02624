//! What a transaction is planned against.

use std::collections::BTreeSet;

use crate::model::{Constants, Options, Tuning};
use crate::plan::script_replica::ScriptReplica;
use crate::sql::Statement;

/// Which tables count as big.
#[derive(Clone)]
pub(crate) enum Sizes<'a> {
    Measured,
    /// All that are there before the transaction.
    Assumed,
    /// The same, and nothing may take effect before the cutover.
    Held,
    /// The same, and the change copies its tables even if it need not.
    Forced,
    /// For a transform that is under way: as its first plan had them, and with that plan's constants.
    Again {
        big: &'a BTreeSet<u32>,
        constants: Constants,
        /// The positions of the statements that its prelude has done.
        taken: &'a BTreeSet<usize>,
    },
}

impl Sizes<'_> {
    pub fn of(options: &Options) -> Self {
        match options.tuning.keep_old {
            Some(_) => Self::Forced,
            None if options.hold => Self::Held,
            None if options.assumes_large() => Self::Assumed,
            None => Self::Measured,
        }
    }

    /// The same, unless `--rewrite` has these statements copy their tables.
    pub fn for_statements(self, tuning: &Tuning, statements: &[Statement]) -> Self {
        let is_rewrite = tuning.rewrite && statements.iter().any(Statement::changes_rows);
        if is_rewrite && !self.must_copy() { Self::Forced } else { self }
    }

    pub fn must_copy(&self) -> bool {
        matches!(self, Self::Forced | Self::Again { .. })
    }

    pub fn without_taken(&self, statements: impl Iterator<Item = Statement>) -> Vec<Statement> {
        let is_taken = |index: usize| matches!(self, Self::Again { taken, .. } if taken.contains(&index));
        statements.enumerate().filter(|(index, _)| !is_taken(*index)).map(|(_, statement)| statement).collect()
    }

    /// The values that an earlier plan has already written into rows.
    pub fn constants(&self) -> Constants {
        if let Self::Again { constants, .. } = self { constants.clone() } else { Constants::new() }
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
