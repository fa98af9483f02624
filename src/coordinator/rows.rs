//! What `--batch` and `--rewrite` mean for a script.

mod earlier;
mod run;

use super::Coordinator;
use crate::sql::{Kind, Statement, Temporaries, Verb};
use crate::{Error, Result};

impl Coordinator<'_> {
    /// Fails if either flag has no statement to apply to, or one that it cannot apply to.
    pub(super) fn check_row_flags(&self, statements: &[Statement]) -> Result<()> {
        let flag = [(self.options.batch, "--batch"), (self.options.tuning.rewrite, "--rewrite")];
        match flag.into_iter().find(|(is_given, _)| *is_given) {
            Some((_, flag))
                if !statements
                    .iter()
                    .any(|one| one.changes_rows() || (self.options.batch && inserts_by_query(one))) =>
            {
                let nor = if self.options.batch { ", nor an INSERT with a SELECT" } else { "" };
                Err(Error::refused(format!("cannot use {flag}, since there is no UPDATE or DELETE{nor}")))
            }
            _ => self.check_temporary(statements),
        }
    }

    /// The planner finds a temporary table only once that exists, which may be after other statements have run.
    fn check_temporary(&self, statements: &[Statement]) -> Result<()> {
        let mut temporaries = Temporaries::default();
        for statement in statements {
            let is_batch = matches!(statement.kind, Kind::Batch) || (self.options.batch && statement.changes_rows());
            if is_batch && let Some(name) = temporaries.missed_by(&statement.sql) {
                return Err(Error::refused(format!("cannot use temporary object {} in batches", name.as_str()))
                    .with_detail("It belongs to this session, and the batches run in another.")
                    .with_hint("Make it an ordinary one, and drop it afterwards.")
                    .at(&statement.location));
            }
            temporaries.follow(&statement.sql);
        }
        Ok(())
    }

    /// The statements, of which those that change rows are in batches if the caller wants that.
    pub(super) fn mark_batches(&self, statements: Vec<Statement>) -> Vec<Statement> {
        if !self.options.batch {
            return statements;
        }
        // Beside an UPDATE or a DELETE, an INSERT that batches cannot take may be one that prepares for those.
        let (mut temporaries, only_inserts) = (Temporaries::default(), !statements.iter().any(Statement::changes_rows));
        let mark = |one: Statement| {
            let fits = one.in_ranges().is_some() && temporaries.missed_by(&one.sql).is_none();
            temporaries.follow(&one.sql);
            if one.changes_rows() || (inserts_by_query(&one) && (fits || only_inserts)) {
                one.in_batches()
            } else {
                one
            }
        };
        statements.into_iter().map(mark).collect()
    }
}

fn inserts_by_query(statement: &Statement) -> bool {
    statement.verb == Verb::Insert && statement.may_scan_as_query()
}
