//! Where a file of Prisma's has to commit.
//!
//! Before 7.4 Prisma sends a file as one query, which the server makes one transaction. Later releases send
//! each statement alone, so a file may use an enum label that it has just added, which one transaction
//! forbids. Such a file commits once it has added the label. Any other stays whole, which suits both.

use crate::Result;
use crate::migrate::file::Script;
use crate::sql::{Alteration, Clause, Ident, Kind, Statement, constants, in_runners_transactions};

pub(super) fn with_commits(script: Script) -> Result<Script> {
    let commits = commits(&script.statements);
    if commits.is_empty() || script.statements.iter().any(Statement::needs_no_transaction) {
        return Ok(script);
    }
    let (mut statements, mut start) = (Vec::new(), 0);
    for end in commits.into_iter().chain([script.statements.len()]) {
        statements.extend(in_runners_transactions(script.statements.get(start..end).unwrap_or_default(), None)?);
        start = end;
    }
    Ok(Script { statements, is_transaction: false })
}

/// For each commit, how many statements come before it. None falls inside a block of the file's own.
fn commits(statements: &[Statement]) -> Vec<usize> {
    let (mut commits, mut uncommitted, mut after_last, mut is_in_block) = (Vec::new(), Vec::<Label>::new(), 0, false);
    for (position, statement) in statements.iter().enumerate() {
        match (&statement.kind, Label::added_by(statement)) {
            (Kind::Begin, _) => is_in_block = true,
            (Kind::Commit | Kind::Rollback, _) => is_in_block = false,
            (_, Some(label)) if !is_in_block => {
                uncommitted.push(label);
                after_last = position + 1;
            }
            (_, None) if uncommitted.iter().any(|label| label.may_be_used_by(statement)) => {
                commits.push(after_last);
                uncommitted.clear();
            }
            _ => {}
        }
    }
    commits
}

struct Label {
    enumeration: Ident,
    /// There is none if it is written with escapes or dollar quotes.
    text: Option<String>,
}

impl Label {
    fn added_by(statement: &Statement) -> Option<Self> {
        let Some(Alteration::AddLabel(text)) = statement.alteration.clone() else { return None };
        Some(Self { enumeration: statement.altered()?.path.name, text })
    }

    /// A statement may spell the label in a string, list the type's labels, or cast values that hold it.
    fn may_be_used_by(&self, statement: &Statement) -> bool {
        let Some(text) = &self.text else { return true };
        let has_label = |literal: String| {
            let is_word = |c: char| c.is_alphanumeric() || c == '_';
            let stands_alone = |(start, _): (usize, &str)| {
                let (before, after) = (literal.get(..start), literal.get(start + text.len()..));
                !before.is_some_and(|before| before.ends_with(is_word))
                    && !after.is_some_and(|after| after.starts_with(is_word))
            };
            literal.match_indices(text.as_str()).any(stands_alone)
        };
        let words = statement.all_words();
        let lists = ["enum_range", "enum_first", "enum_last"].iter().any(|name| words.contains(&Ident::new(*name)));
        let casts = words.contains(&self.enumeration)
            && (matches!(statement.kind, Kind::NotAnalysed | Kind::Batch) || statement.has(Clause::Using));
        lists || casts || constants(&statement.sql).any(has_label)
    }
}
