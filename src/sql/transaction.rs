//! Where a script's transactions begin and end.

use super::{Alteration, Kind, Statement, Verb};
use crate::error::SqlState;
use crate::{Error, Result};

/// The statements from a `BEGIN` to its `COMMIT` or `ROLLBACK`.
#[derive(Clone, Copy)]
pub(crate) struct Block<'a>(pub &'a [Statement]);

impl<'a> Block<'a> {
    /// The block with which the statements begin, if they do and it has an end.
    pub fn at_start_of(statements: &'a [Statement]) -> Option<Self> {
        statements.first().filter(|first| matches!(first.kind, Kind::Begin))?;
        let end = statements.iter().position(|statement| matches!(statement.kind, Kind::Commit | Kind::Rollback))?;
        statements.get(..=end).map(Self)
    }

    pub fn commits(self) -> bool {
        self.0.last().is_some_and(|last| matches!(last.kind, Kind::Commit))
    }

    pub fn changes(self) -> impl Iterator<Item = &'a Statement> {
        self.0.iter().filter(|statement| statement.is_change())
    }

    /// How many statements come before its first change.
    pub fn opening(self) -> usize {
        self.0.iter().take_while(|statement| !statement.is_change()).count()
    }

    /// How many statements come before what follows the last change that it holds itself.
    pub fn closing(self) -> usize {
        self.0.iter().rposition(|statement| statement.is_change() && !statement.is_implied).map_or(0, |last| last + 1)
    }

    /// From its first change to the last that it holds itself, and then what its runner adds.
    pub fn body(self) -> Vec<&'a Statement> {
        let (own, after) = self.0.split_at(self.closing());
        let own = own.iter().skip(self.opening()).filter(|statement| !matches!(statement.kind, Kind::Begin));
        own.chain(after.iter().filter(|statement| statement.is_change())).collect()
    }
}

/// The block or the single statement that begins at `position`.
pub(crate) fn change_at(statements: &[Statement], position: usize) -> &[Statement] {
    let rest = statements.get(position..).unwrap_or_default();
    Block::at_start_of(rest).map_or(rest.get(..1).unwrap_or_default(), |block| block.0)
}

/// A statement that the input does not hold, such as a runner issues. It has the location of the statement `beside` it.
pub(crate) fn implied(sql: &str, beside: &Statement) -> Result<Statement> {
    Statement { is_implied: true, ..beside.clone().at_once() }.rewritten(sql)
}

/// The statement as a transaction of its own.
pub(crate) fn wrapped(statement: &Statement) -> Result<Vec<Statement>> {
    Ok(vec![implied("BEGIN", statement)?, statement.clone(), implied("COMMIT", statement)?])
}

/// The statements as the registry records them.
pub(crate) fn text_of(statements: &[Statement]) -> String {
    statements.iter().map(|statement| statement.sql.as_str()).collect::<Vec<_>>().join(";\n")
}

/// Whether there is DDL beside a statement that may read a whole table, or slow DDL in a `DO` block. A statement's own
/// plan shows neither.
pub(crate) fn mixes_rows_and_ddl(statements: &[Statement]) -> bool {
    let own = || statements.iter().filter(|statement| !statement.is_implied);
    let (defines, scans) = (|one: &Statement| one.verb.defines(), Statement::may_scan_as_query);
    let guarded: Vec<Statement> = own().flat_map(Statement::guarded_statements).collect();
    let all = || own().chain(&guarded);
    (all().any(defines) && all().any(scans)) || guarded.iter().any(Statement::may_read_rows)
}

/// Fails as the server would, if the user's own `BEGIN` encloses a statement that allows no transaction.
pub(crate) fn ensure_none_enclosed(statements: &[Statement]) -> Result<()> {
    let mut is_open = false;
    for statement in statements {
        match statement.kind {
            Kind::Begin => is_open |= !statement.is_implied,
            Kind::Commit | Kind::Rollback => is_open &= statement.chains(),
            _ if is_open && statement.needs_no_transaction() => {
                return Err(Error::failed("this statement cannot run inside a transaction block")
                    .with_sqlstate(SqlState::ActiveTransaction)
                    .with_hint("Move it out of the block, or leave out CONCURRENTLY if it has that.")
                    .at(&statement.location));
            }
            _ => {}
        }
    }
    Ok(())
}

/// A file's statements, with the `BEGIN` and `COMMIT` that its runner implies. If they make one
/// transaction, that ends with `record`.
pub(crate) fn in_runners_transactions(statements: &[Statement], record: Option<&str>) -> Result<Vec<Statement>> {
    let Some(last) = statements.last() else { return Ok(Vec::new()) };
    let is_end = |statement: &Statement| matches!(statement.kind, Kind::Commit | Kind::Rollback);
    let (mut all, mut rest, mut has_left) = (Vec::new(), statements, false);
    while let Some(first) = rest.first() {
        let is_begun = matches!(first.kind, Kind::Begin);
        // The server passes over a BEGIN in the runner's transaction, so that does not end what the file has done so far.
        let mut is_open = is_begun;
        let bound = rest.iter().position(|statement| {
            is_open |= all.is_empty() && statement.is_change();
            is_end(statement) || (!is_open && matches!(statement.kind, Kind::Begin))
        });
        let has_end = bound.and_then(|bound| rest.get(bound)).is_some_and(is_end);
        let (part, after) = rest.split_at(bound.map_or(rest.len(), |bound| bound + usize::from(has_end)));
        let is_whole = part.len() == statements.len();
        // A new label cannot be used in the transaction that adds it.
        let may_need_commits = |statement: &Statement| {
            matches!(statement.alteration, Some(Alteration::AddLabel(_))) || statement.verb == Verb::Call
        };
        let is_wrapped = !is_begun
            && !has_left
            && part.iter().any(Statement::is_change)
            && (is_whole || has_end || !part.iter().any(may_need_commits));
        if is_wrapped {
            all.push(implied("BEGIN", first)?);
        }
        all.extend_from_slice(part);
        if (is_begun || is_wrapped) && !has_end {
            all.push(implied("COMMIT", part.last().unwrap_or(first))?);
        }
        has_left = !part.iter().any(|statement| matches!(statement.kind, Kind::Begin)) && (has_left || has_end);
        rest = after;
    }
    let is_one_transaction =
        Block::at_start_of(&all).is_some_and(|block| block.commits() && block.0.len() == all.len());
    if let Some(record) = record.filter(|_| is_one_transaction) {
        all.insert(all.len() - 1, implied(record, last)?);
    }
    Ok(all)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sql::parse;

    #[test]
    fn a_file_is_in_its_runners_transaction_until_it_leaves() {
        for (file, expected) in [
            ("a; b", "<BEGIN> a b <record> <COMMIT>"),
            ("BEGIN; a; COMMIT", "BEGIN a <record> COMMIT"),
            ("a; COMMIT; b; c; BEGIN; d", "<BEGIN> a COMMIT b c BEGIN d <COMMIT>"),
            ("COMMIT; a; BEGIN", "COMMIT a BEGIN <COMMIT>"),
            ("a; BEGIN; b; COMMIT; c", "<BEGIN> a BEGIN b COMMIT <BEGIN> c <COMMIT>"),
            ("a; ROLLBACK", "<BEGIN> a ROLLBACK"),
        ] {
            let statements = in_runners_transactions(&parse(file, None).unwrap(), Some("record")).unwrap();
            let show = |statement: &Statement| {
                if statement.is_implied { format!("<{}>", statement.sql) } else { statement.sql.clone() }
            };
            assert_eq!(statements.iter().map(show).collect::<Vec<_>>().join(" "), expected);
        }
    }
}
