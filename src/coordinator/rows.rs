//! What `--batch` and `--rewrite` mean for a script.

use super::Coordinator;
use crate::change::batch::doubt_about;
use crate::model::Batches;
use crate::plan::{Planned, Strategy};
use crate::registry::batch_runs;
use crate::sql::{Ident, Kind, Statement, Token, parse, same_words, significant, text_of};
use crate::{Error, Result};

impl Coordinator<'_> {
    /// Fails if either flag has no statement to apply to, or one that it cannot apply to.
    pub(super) fn check_row_flags(&self, statements: &[Statement]) -> Result<()> {
        let flag = [(self.options.batch, "--batch"), (self.options.tuning.rewrite, "--rewrite")];
        match flag.into_iter().find(|(is_given, _)| *is_given) {
            Some((_, flag)) if !statements.iter().any(Statement::changes_rows) => {
                Err(Error::refused(format!("cannot use {flag}, since there is no UPDATE or DELETE")))
            }
            _ => self.check_temporary(statements),
        }
    }

    /// The planner finds a temporary table only once that exists, which may be after other statements have run.
    fn check_temporary(&self, statements: &[Statement]) -> Result<()> {
        let mut temporary = Vec::new();
        for statement in statements {
            let is_batch = matches!(statement.kind, Kind::Batch) || (self.options.batch && statement.changes_rows());
            let names = if is_batch || !temporary.is_empty() { statement.bare_names() } else { Vec::new() };
            if let Some(used) = names.iter().find(|bare| is_batch && temporary.contains(&bare.name)) {
                return Err(Error::refused(format!("cannot use temporary object {} in batches", used.name.as_str()))
                    .with_detail("It belongs to this session, and the batches run in another.")
                    .with_hint("Make it an ordinary one, and drop it afterwards.")
                    .at(&statement.location));
            }
            temporary.retain(|name| !names.iter().any(|bare| bare.is_removed && bare.name == *name));
            temporary.extend(statement.temporary_names());
        }
        Ok(())
    }

    /// The statements, of which those that change rows are in batches if the caller wants that.
    pub(super) fn mark_batches(&self, statements: Vec<Statement>) -> Vec<Statement> {
        let mark = |one: Statement| if self.options.batch && one.changes_rows() { one.in_batches() } else { one };
        statements.into_iter().map(mark).collect()
    }

    /// An UPDATE that began at the top again would change some rows twice. A DELETE may as well.
    pub(super) async fn go_on_after_earlier_batches(
        &mut self,
        statements: &[Statement],
        planned: &mut Planned,
    ) -> Result<()> {
        let Strategy::Batches(batches) = &mut planned.strategy else { return Ok(()) };
        let runs = batch_runs(self.db.pool(), batches).await?.into_iter();
        let runs =
            runs.map(|run| Run::new(run.statement, run.is_completed, run.batches)).collect::<Result<Vec<_>>>()?;
        let new = Run::new(text_of(statements), false, (**batches).clone())?;
        for (place, old) in runs.iter().enumerate() {
            let mut later = runs.iter().skip(place + 1).filter(|run| run.batches.overlaps(&old.batches));
            if old.is_completed || !new.batches.overlaps(&old.batches) || later.clone().any(|run| run.settles(old)) {
                continue;
            }
            let is_same = same_words(&new.text, &old.text);
            let doubt = match is_same {
                true if later.next().is_some() => Some("another statement has since changed the same columns"),
                true => self.doubt_about_rest(&old.batches, &new.batches).await?,
                false if new.batches.is_repeatable || self.keeps_clear_of(&new, old).await? => None,
                false => Some("this statement is another, and would change them again"),
            };
            match doubt {
                Some(cause) if !new.batches.is_repeatable => return Err(old.batches.in_doubt(cause)),
                None if is_same => {
                    let Batches { head, condition, cursor, strays, needs_census, census, .. } = old.batches.clone();
                    let note = format!("It goes on after the {} rows that an earlier run has updated.", cursor.changed);
                    **batches =
                        Batches { head, condition, cursor, strays, needs_census, census, ..new.batches.clone() };
                    tracing::info!("{note}");
                    planned.notes.push(note);
                }
                _ => {}
            }
        }
        Ok(())
    }

    async fn doubt_about_rest(&mut self, old: &Batches, new: &Batches) -> Result<Option<&'static str>> {
        if old.key_columns() != new.key_columns() || !old.files.is_subset(&new.files) {
            return Ok(Some("the table has since been emptied, rewritten or given another key"));
        }
        doubt_about(&mut self.session, old).await
    }

    /// Whether `new` asks for all rows in so many words, or its conditions on the key leave out each row that `old` may have changed.
    async fn keeps_clear_of(&mut self, new: &Run, old: &Run) -> Result<bool> {
        if new.terms_beyond(old).iter().any(|term| new.says_of_key(term, &["is", "not", "null"])) {
            return Ok(true);
        }
        let mut terms: Vec<&String> = new.terms_on_key().collect();
        if terms.is_empty() || new.batches.key_columns() != old.batches.key_columns() {
            return Ok(false);
        }
        terms.extend(old.terms_on_key().filter(|_| old.batches.alias == new.batches.alias));
        let terms: String = terms.iter().map(|term| format!(" AND ({term}\n)")).collect();
        let stopped = Batches { alias: new.batches.alias.clone(), ..old.batches.clone() };
        let (rows, alias, is_passed) = (new.batches.own_rows(), &stopped.alias, stopped.is_passed());
        self.session
            .scalar_as_user(&format!("SELECT NOT EXISTS (SELECT FROM {rows} AS {alias} WHERE {is_passed}{terms})"))
            .await
    }
}

/// One statement in batches.
struct Run {
    text: String,
    is_completed: bool,
    batches: Batches,
    /// The parts of its condition that AND joins.
    terms: Vec<String>,
}

impl Run {
    fn new(text: String, is_completed: bool, batches: Batches) -> Result<Self> {
        let terms =
            parse(&text, None)?.iter().filter_map(Statement::row_write).flat_map(|write| write.terms()).collect();
        Ok(Self { text, is_completed, batches, terms })
    }

    /// Whether nothing is left to go on with of the `earlier` run, because this one has taken it over or done its rest.
    fn settles(&self, earlier: &Self) -> bool {
        let added = self.terms_beyond(earlier);
        let phrases = [&[">"][..], &["not", "in"], &["is", "not", "null"]];
        let says_where = |term: &&String| phrases.iter().any(|phrase| self.says_of_key(term, phrase));
        let is_whole =
            !added.is_empty() || earlier.batches.columns.iter().all(|one| self.batches.columns.contains(one));
        same_words(&self.text, &earlier.text) || (self.is_completed && is_whole && added.iter().all(says_where))
    }

    /// The terms that it has more often than `other`.
    fn terms_beyond(&self, other: &Self) -> Vec<&String> {
        let count = |run: &Self, term: &str| run.terms.iter().filter(|one| same_words(one, term)).count();
        self.terms.iter().filter(|term| count(self, term) > count(other, term)).collect()
    }

    /// The terms that compare columns of the key with constants.
    fn terms_on_key(&self) -> impl Iterator<Item = &String> {
        let is_known = |name: Ident| name == self.batches.alias || self.batches.key.iter().any(|part| part.0 == name);
        self.terms.iter().filter(move |term| {
            let tokens = significant(term);
            tokens.iter().enumerate().all(|(place, token)| {
                let is_type = place.checked_sub(1).and_then(|before| tokens.get(before)).is_some_and(|one| one.is(":"));
                is_type
                    || token.is_any(&["and", "or", "not", "in", "between", "is", "null"])
                    || token.ident().is_none_or(is_known)
            })
        })
    }

    /// Whether the term begins with all columns of the key, and goes on with these words.
    fn says_of_key(&self, term: &str, phrase: &[&str]) -> bool {
        let tokens = significant(term);
        let qualifies = |place: usize| tokens.get(place + 1).is_some_and(|next| next.is("."));
        let is_word = |(place, token): &(usize, &Token<'_>)| !token.is_any(&["(", ")", ",", "."]) && !qualifies(*place);
        let mut words = tokens.iter().enumerate().filter(is_word).map(|(_, token)| token);
        self.batches.key.iter().all(|(column, _)| words.next().and_then(Token::ident).as_ref() == Some(column))
            && phrase.iter().all(|word| words.next().is_some_and(|token| token.is(word)))
            && self.terms_on_key().any(|one| one == term)
    }
}
