//! Where a script's transactions begin and end.

use super::{Kind, Location, Statement, parse};
use crate::Result;

/// The statements from a `BEGIN` to its `COMMIT` or `ROLLBACK`.
#[derive(Clone, Copy)]
pub(crate) struct Block<'a>(pub &'a [Statement]);

impl<'a> Block<'a> {
    /// The block with which the statements begin, if they do and it has an end.
    pub fn at_start_of(statements: &'a [Statement]) -> Option<Self> {
        statements.first().filter(|first| matches!(first.kind, Kind::Begin))?;
        let end = statements.iter().position(|one| matches!(one.kind, Kind::Commit | Kind::Rollback))?;
        statements.get(..=end).map(Self)
    }

    pub fn commits(self) -> bool {
        self.0.last().is_some_and(|last| matches!(last.kind, Kind::Commit))
    }

    /// Whether it is a migration's runner that begins it.
    pub fn is_implied(self) -> bool {
        self.0.first().is_some_and(|first| first.is_implied)
    }

    pub fn changes(self) -> impl Iterator<Item = &'a Statement> {
        self.0.iter().filter(|one| one.is_change())
    }

    /// How many statements come before its first change.
    pub fn opening(self) -> usize {
        self.0.iter().take_while(|one| !one.is_change()).count()
    }

    /// From its first change to the last that it holds itself, and then what its runner adds.
    pub fn body(self) -> Vec<&'a Statement> {
        let end = self.0.iter().rposition(|one| one.is_change() && !one.is_implied).map_or(0, |last| last + 1);
        let (own, after) = self.0.split_at(end);
        own.iter().skip(self.opening()).chain(after.iter().filter(|one| one.is_change())).collect()
    }
}

/// The block or the single statement that begins at `position`.
pub(crate) fn change_at(statements: &[Statement], position: usize) -> &[Statement] {
    let rest = statements.get(position..).unwrap_or_default();
    Block::at_start_of(rest).map_or(rest.get(..1).unwrap_or_default(), |block| block.0)
}

/// The statements as the registry records them.
pub(crate) fn text_of(statements: &[Statement]) -> String {
    statements.iter().map(|statement| statement.sql.as_str()).collect::<Vec<_>>().join(";\n")
}

/// A file's statements between the `BEGIN` and `COMMIT` of its runner, where it has none of its
/// own. `record` is the runner's last statement.
pub(crate) fn in_runners_transaction(statements: &[Statement], record: &str) -> Result<Vec<Statement>> {
    let (Some(first), Some(last)) = (statements.first(), statements.last()) else { return Ok(Vec::new()) };
    let implied = |sql: &str, location: &Location| -> Result<Vec<Statement>> {
        let place = |one: Statement| Statement { location: location.clone(), is_implied: true, ..one };
        Ok(parse(sql, None)?.into_iter().map(place).collect())
    };
    let record = implied(record, &last.location)?;
    Ok(match (Block::at_start_of(statements), statements.split_last()) {
        (Some(block), Some((end, own))) if block.0.len() == statements.len() => [own, &record, std::slice::from_ref(end)].concat(),
        _ => [&implied("BEGIN", &first.location)?, statements, &record, &implied("COMMIT", &last.location)?].concat(),
    })
}
