//! Takes an ALTER TABLE that adds a column apart, so that the column can come before its constraints.

use super::{Action, Clause, Effect, Kind, Statement, list, parse};
use crate::Result;

impl Statement {
    /// Statements with the same effect, in the order in which the server takes the subcommands:
    /// drops and changes of type, each new column, and then the rest.
    pub fn apart(&self) -> Result<Vec<Self>> {
        let adds = |action: &Action| matches!(action.effect, Effect::AddColumn { .. });
        let (Kind::AlterTable(alter), Some(table)) = (&self.kind, self.target()) else { return Ok(vec![self.clone()]) };
        if !self.understood || !alter.actions.iter().any(adds) {
            return Ok(vec![self.clone()]);
        }
        let (mut first, mut columns, mut last) = (Vec::new(), Vec::new(), Vec::new());
        for action in &alter.actions {
            match action.parts.split_first() {
                Some((column, constraints)) => {
                    columns.push(vec![column]);
                    last.extend(constraints);
                }
                None if action.has(Clause::Drop) || matches!(action.effect, Effect::SetType { .. }) => {
                    first.push(&action.sql)
                }
                None => last.push(&action.sql),
            }
        }
        let head = self.sql.get(..table.span.end).unwrap_or_default();
        let groups = [first].into_iter().chain(columns).chain([last]).filter(|actions| !actions.is_empty());
        groups.map(|actions| self.rewritten(&format!("{head} {}", list(actions)))).collect()
    }

    /// Another text, in this statement's place.
    pub fn rewritten(&self, sql: &str) -> Result<Self> {
        let placed = |new: Self| Self { location: self.location.clone(), is_implied: self.is_implied, ..new };
        let statement = parse(sql, None)?.pop().map_or_else(|| self.clone(), placed);
        Ok(if matches!(self.kind, Kind::Batch) { statement.in_batches() } else { statement })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_comes_after_the_drops_and_before_its_constraints() {
        let sql = "ALTER TABLE t ADD a int CONSTRAINT k REFERENCES p DEFERRABLE NOT NULL UNIQUE CHECK (a > 0), DROP a, ADD IF NOT EXISTS b int UNIQUE";
        let parts = parse(sql, None).unwrap()[0].apart().unwrap();
        let parts = Vec::from_iter(parts.iter().map(|part| Vec::from_iter(part.sql.split_whitespace()).join(" ")));
        assert_eq!(
            parts,
            [
                "ALTER TABLE t DROP a",
                "ALTER TABLE t ADD a int NOT NULL",
                "ALTER TABLE t ADD IF NOT EXISTS b int UNIQUE",
                "ALTER TABLE t ADD CONSTRAINT k FOREIGN KEY (a) REFERENCES p DEFERRABLE, ADD UNIQUE (a), ADD CHECK (a > 0)",
            ]
        );
    }
}
