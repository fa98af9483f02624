//! What the words of one statement in batches say about its relation to another.

use crate::Result;
use crate::model::Batches;
use crate::sql::{Ident, Statement, Token, parse, same_words, significant};

pub(super) struct Run {
    pub text: String,
    pub is_completed: bool,
    pub batches: Batches,
    /// The parts of its condition that AND joins.
    terms: Vec<String>,
    /// Each column with its new value, as of the run's own clock. There are none unless the UPDATE has the plain form.
    assignments: Vec<(Ident, String)>,
}

impl Run {
    pub fn new(text: String, is_completed: bool, batches: Batches) -> Result<Self> {
        let terms =
            parse(&text, None)?.iter().filter_map(Statement::row_write).flat_map(|write| write.terms()).collect();
        let head = parse(&batches.head, None)?;
        let assignments = head.iter().filter_map(Statement::row_change).flat_map(|change| change.assignments);
        let assignments = assignments.map(|(column, value)| (column, value.to_owned())).collect();
        Ok(Self { text, is_completed, batches, terms, assignments })
    }

    /// Whether its words alone show that it has taken the `earlier` run over, or has written all rows of that run.
    pub fn supersedes(&self, earlier: &Self) -> bool {
        let takes_all = self.terms_beyond(earlier).iter().all(|term| self.takes_every_key(term));
        same_words(&self.text, &earlier.text) || (self.is_completed && takes_all && self.sets_all_of(earlier))
    }

    /// Whether it asks in so many words for the rows that the `earlier` run has changed too.
    pub fn asks_for_all(&self, earlier: &Self) -> bool {
        self.terms_beyond(earlier).iter().any(|term| self.takes_every_key(term))
    }

    /// Whether it has only corrected values, as the application might, and so has done none of the `earlier` run's work.
    pub fn only_mends(&self, earlier: &Self) -> bool {
        let is_constant = |(_, value): &(Ident, String)| names_only(value, &["null", "true", "false"], |_| false);
        let changed = self.batches.cursor.changed;
        let is_correction = self.assignments.iter().all(is_constant)
            || (changed == 1 && self.independent_assignments().count() == self.assignments.len());
        let is_other_work = !self.assignments.is_empty() && !self.has_head_of(earlier);
        self.is_completed && (changed == 0 || (is_other_work && is_correction))
    }

    /// The condition on the key under which it has done the `earlier` run's work, if it has done a part of that.
    pub fn share_of(&self, earlier: &Self) -> Option<String> {
        let added = self.terms_beyond(earlier);
        let goes_on = self.has_head_of(earlier) || added.iter().any(|term| self.says_of_key(term, &[">"]));
        let is_share = self.is_completed
            && goes_on
            && self.sets_all_of(earlier)
            && self.batches.key_columns() == earlier.batches.key_columns()
            && added.iter().all(|term| self.terms_on_key().any(|one| one == *term));
        is_share.then(|| added.iter().map(|term| format!("({term})")).collect::<Vec<_>>().join(" AND "))
    }

    pub fn sets_all_of(&self, other: &Self) -> bool {
        let (own, other) = (&self.batches, &other.batches);
        let by_number = own.oid == other.oid && !other.numbers.is_empty();
        other.columns.iter().all(|column| own.columns.contains(column))
            || (by_number && other.numbers.iter().all(|number| own.numbers.contains(number)))
    }

    /// The assignments whose values read neither a column that the statement sets, nor the whole row.
    pub fn independent_assignments(&self) -> impl Iterator<Item = &(Ident, String)> {
        self.assignments.iter().filter(|(_, value)| {
            let tokens = significant(value);
            let depends = |(place, token): (usize, &Token<'_>)| {
                let has_field =
                    || matches!(tokens.get(place + 1..place + 3), Some([dot, field]) if dot.is(".") && !field.is("*"));
                let is_read =
                    |name| self.batches.columns.contains(&name) || (name == self.batches.alias && !has_field());
                token.is("default") || token.ident().is_some_and(is_read)
            };
            !tokens.iter().enumerate().any(depends)
        })
    }

    fn has_head_of(&self, other: &Self) -> bool {
        same_words(&self.batches.head, &other.batches.head)
    }

    fn takes_every_key(&self, term: &str) -> bool {
        let phrase = ["is", "not", "null"];
        self.says_of_key(term, &phrase) && !significant(term).iter().any(|token| token.is_any(&["and", "or"]))
    }

    /// The terms that it has more often than `other`.
    fn terms_beyond(&self, other: &Self) -> Vec<&String> {
        let count = |run: &Self, term: &str| run.terms.iter().filter(|one| same_words(one, term)).count();
        self.terms.iter().filter(|term| count(self, term) > count(other, term)).collect()
    }

    /// The terms that compare columns of the key with constants.
    pub fn terms_on_key(&self) -> impl Iterator<Item = &String> {
        let is_known = |name: Ident| name == self.batches.alias || self.batches.key.iter().any(|part| part.0 == name);
        let words = ["and", "or", "not", "in", "between", "is", "null"];
        self.terms.iter().filter(move |term| names_only(term, &words, is_known))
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

/// Whether each word of the expression is one of `words`, a known name, or the type of a cast.
fn names_only(sql: &str, words: &[&str], is_known: impl Fn(Ident) -> bool) -> bool {
    let tokens = significant(sql);
    tokens.iter().enumerate().all(|(place, token)| {
        let is_type = place.checked_sub(1).and_then(|before| tokens.get(before)).is_some_and(|one| one.is(":"));
        is_type || token.is_any(words) || token.ident().is_none_or(&is_known)
    })
}
