//! What the words of one statement in batches say about its relation to another.

use crate::Result;
use crate::model::Batches;
use crate::sql::{Ident, Statement, Term, parse, same_words};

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
            parse(&text, None)?.iter().filter_map(Statement::in_ranges).flat_map(|write| write.terms()).collect();
        let head = parse(&batches.head, None)?;
        let assignments = head
            .iter()
            .filter_map(Statement::row_change)
            .filter(|change| !change.joins())
            .flat_map(|change| change.assignments);
        Ok(Self { text, is_completed, terms, assignments: assignments.collect(), batches })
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
        let is_constant = |(_, value): &(Ident, String)| Term::new(value).is_constant();
        let changed = self.batches.cursor.changed;
        let is_correction = self.assignments.iter().all(is_constant)
            || (changed == 1 && self.independent_assignments().count() == self.assignments.len());
        let is_other_work = !self.assignments.is_empty() && !self.has_head_of(earlier);
        self.is_completed && (changed == 0 || (is_other_work && is_correction))
    }

    /// The condition on the key under which it has done the `earlier` run's work, if it has done a part of that.
    pub fn share_of(&self, earlier: &Self) -> Option<String> {
        let added = self.terms_beyond(earlier);
        let goes_on = self.has_head_of(earlier)
            || added.iter().any(|term| self.is_on_key(term) && Term::new(term).bounds_below(self.key()));
        let is_share = self.is_completed
            && goes_on
            && self.sets_all_of(earlier)
            && self.batches.key_columns() == earlier.batches.key_columns()
            && added.iter().all(|term| self.is_on_key(term));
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
        let Batches { columns, alias, .. } = &self.batches;
        self.assignments.iter().filter(|(_, value)| !Term::new(value).may_depend_on(columns, alias))
    }

    fn has_head_of(&self, other: &Self) -> bool {
        same_words(&self.batches.head, &other.batches.head)
    }

    fn takes_every_key(&self, term: &str) -> bool {
        self.is_on_key(term) && Term::new(term).only_requires(self.key())
    }

    /// The terms that it has more often than `other`.
    fn terms_beyond(&self, other: &Self) -> Vec<&String> {
        let count = |run: &Self, term: &str| run.terms.iter().filter(|other| same_words(other, term)).count();
        self.terms.iter().filter(|term| count(self, term) > count(other, term)).collect()
    }

    /// The terms that compare columns of the key with constants.
    pub fn terms_on_key(&self) -> impl Iterator<Item = &String> {
        self.terms.iter().filter(|term| self.is_on_key(term))
    }

    fn is_on_key(&self, term: &str) -> bool {
        Term::new(term).only_compares(|name| name == self.batches.alias || self.key().any(|column| *column == name))
    }

    fn key(&self) -> impl Iterator<Item = &Ident> {
        self.batches.key.iter().map(|(column, _)| column)
    }
}
