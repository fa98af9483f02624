//! What `--batch` and `--rewrite` mean for a script.

use super::Coordinator;
use crate::model::Batches;
use crate::plan::{Planned, Strategy};
use crate::registry::stopped_batches;
use crate::sql::{Statement, text_of};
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
        let earlier = stopped_batches(self.db.pool(), &new.table.plain(), &text_of(statements)).await?;
        let Some(Batches { key, head, condition, cursor, .. }) = earlier.filter(|old| old.is_update) else {
            return Ok(());
        };
        let rows = cursor.changed;
        if !key.iter().map(|(column, _)| column).eq(new.key.iter().map(|(column, _)| column)) {
            return Err(Error::refused(
                "cannot go on after an earlier run of this statement, since the key has changed",
            )
            .with_detail(format!("That run has updated {rows} rows."))
            .with_hint("Give the statement a condition that leaves those rows out."));
        }
        (new.head, new.condition, new.cursor) = (head, condition, cursor);
        let note =
            format!("It goes on after the {rows} rows that an earlier run has updated. To start over, reword it.");
        tracing::info!("{note}");
        planned.notes.push(note);
        Ok(())
    }
}
