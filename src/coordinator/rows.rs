//! What `--batch` and `--rewrite` mean for a script.

use super::Coordinator;
use crate::model::Batches;
use crate::plan::{Planned, Strategy};
use crate::registry::batch_runs;
use crate::sql::{Literal, Statement, list, same_words, text_of};
use crate::{Error, Result};

impl Coordinator<'_> {
    /// Fails if either flag has no statement to apply to.
    pub(super) fn check_row_flags(&self, statements: &[Statement]) -> Result<()> {
        let flag = [(self.options.batch, "--batch"), (self.options.tuning.rewrite, "--rewrite")];
        match flag.into_iter().find(|(is_given, _)| *is_given) {
            Some((_, flag)) if !statements.iter().any(Statement::changes_rows) => {
                Err(Error::refused(format!("cannot use {flag}, since there is no UPDATE or DELETE")))
            }
            _ => Ok(()),
        }
    }

    /// The statements, of which those that change rows are in batches if the caller wants that.
    pub(super) fn mark_batches(&self, statements: Vec<Statement>) -> Vec<Statement> {
        let mark = |one: Statement| if self.options.batch && one.changes_rows() { one.in_batches() } else { one };
        statements.into_iter().map(mark).collect()
    }

    /// An UPDATE that began at the top again would change some rows twice. A DELETE may as well.
    pub(super) async fn go_on_after_earlier_batches(
        &self,
        statements: &[Statement],
        planned: &mut Planned,
    ) -> Result<()> {
        let Strategy::Batches(new) = &mut planned.strategy else { return Ok(()) };
        let (runs, text) = (batch_runs(self.db.pool(), &new.table.plain()).await?, text_of(statements));
        let same = runs.iter().find(|run| same_words(&run.statement, &text)).and_then(|run| run.stopped.as_ref());
        let Some(old) = same.filter(|old| !old.columns.is_empty()) else {
            return match runs.first().and_then(|last| last.stopped.as_ref()) {
                Some(old) if new.accumulates_in(&old.columns) && !new.has_condition_on_key() => {
                    Err(in_doubt(old, "this statement is another, and would change them again"))
                }
                _ => Ok(()),
            };
        };
        let has_same_key = old.key.iter().map(|(column, _)| column).eq(new.key.iter().map(|(column, _)| column));
        if !has_same_key || !old.files.is_subset(&new.files) {
            return Err(in_doubt(old, "the table has since been emptied, rewritten or given another key"));
        }
        (new.head, new.condition, new.cursor) = (old.head.clone(), old.condition.clone(), old.cursor.clone());
        let note = format!("It goes on after the {} rows that an earlier run has updated.", old.cursor.changed);
        tracing::info!("{note}");
        planned.notes.push(note);
        Ok(())
    }
}

fn in_doubt(old: &Batches, cause: &str) -> Error {
    let key = list(old.key.iter().map(|(column, _)| column));
    let done = list(old.cursor.done.iter().flatten().map(|part| Literal(part)));
    Error::refused("cannot tell whether to go on after an earlier UPDATE that has stopped half way")
        .with_detail(format!("It has updated {} rows of {}, but {cause}.", old.cursor.changed, old.table.plain()))
        .with_hint(format!(
            "Add a condition on the key: ({key}) > ({done}) goes on after those rows, and ({key}) IS NOT NULL takes all."
        ))
}
