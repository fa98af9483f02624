//! Keeps a session's temporary objects apart from an online change, which runs in other sessions. There such a name
//! would stand for nothing, or for a real table.

use std::collections::BTreeSet;

use super::backend::Backend;
use crate::sql::{Ident, Statement};
use crate::{Error, Result};

/// The names of one session's temporary objects.
#[derive(Default)]
pub(super) struct Temporaries {
    all: BTreeSet<Ident>,
    /// Those that hide a lasting object, which a function's body could also mean.
    hiding: BTreeSet<Ident>,
}

impl Temporaries {
    pub async fn of(backend: &mut Backend) -> Result<Self> {
        let found: Vec<(Ident, bool)> = backend.json(include_str!("namesakes.sql")).await?;
        let hiding = found.iter().filter(|(_, hides)| *hides).map(|(name, _)| name.clone()).collect();
        Ok(Self { all: found.into_iter().map(|(name, _)| name).collect(), hiding })
    }

    /// Fails unless the statement means the same in another session.
    pub fn check(&self, statement: &Statement) -> Result<()> {
        let named = || self.all.intersection(&statement.all_words()).next().cloned();
        if self.all.is_empty() { Ok(()) } else { self.hiding.first().cloned().or_else(named).map_or(Ok(()), refusal) }
    }

    /// Fails if the transaction on a clone has made one that is to outlast it.
    pub fn check_none_stays(&self, block: &[Statement]) -> Result<()> {
        let made = block.iter().filter(|statement| statement.makes_lasting_temporary()).flat_map(Statement::all_words);
        made.into_iter().find(|name| self.all.contains(name)).map_or(Ok(()), refusal)
    }
}

fn refusal(name: Ident) -> Result<()> {
    Err(Error::refused(format!("cannot change a big table beside the temporary object {}", name.as_str()))
        .with_detail("The change runs in other sessions, which do not have it.")
        .with_hint(
            "Use an ordinary table. If no change of a big table reads it, you can also make it ON COMMIT DROP in the same transaction, under a name of its own.",
        ))
}
