//! What a statement makes, alters, drops or names.

use std::collections::BTreeSet;
use std::ops::Range;

use super::lex::{Token, path_at, significant, splice, stream};
use super::{Clause, Ident, ObjectKind, Path, Source, Statement, Verb, names};

/// The object of a `CREATE`, `ALTER` or `DROP` statement.
#[derive(Debug, Clone)]
pub(crate) struct Subject {
    pub kind: ObjectKind,
    pub path: Path,
    pub span: Range<usize>,
}

impl Subject {
    pub fn is_temporary(&self) -> bool {
        self.path.schema.as_ref().is_some_and(|schema| schema.as_str() == "pg_temp")
    }
}

/// The one thing that an `ALTER` statement does to its object.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Alteration {
    RenameTo(Ident),
    SetSchema(Ident),
    /// Adds a label to an enum. The text is unknown if it is written with escapes or dollar quotes.
    AddLabel(Option<String>),
    /// Gives a sequence the type of this name, in lower case, and does nothing else.
    SequenceType(String),
}

impl Statement {
    /// The first object that it makes, alters or drops, if that is one which a table can need.
    pub fn subject(&self) -> Option<Subject> {
        self.named.clone().filter(|object| object.kind.can_be_needed() && !self.has(Clause::Temporary))
    }

    pub fn made(&self) -> Option<Subject> {
        self.subject().filter(|_| self.verb == Verb::Create)
    }

    pub fn altered(&self) -> Option<Subject> {
        self.subject().filter(|_| self.verb == Verb::Alter)
    }

    pub fn dropped(&self) -> Option<Subject> {
        self.subject().filter(|_| self.verb == Verb::Drop)
    }

    /// Whether it makes a table or a materialized view, and fills that from a query.
    pub fn fills_new_relation(&self) -> bool {
        let may_have_query = !self.understood && self.is(Verb::Create, ObjectKind::Table) && self.has(Clause::Select);
        (self.has(Clause::AsQuery) || may_have_query) && !self.has(Clause::NoData)
    }

    /// The procedure's name, if it is a `CALL`.
    pub fn called_procedure(&self) -> Option<Ident> {
        stream(&self.sql).take_while(|token| !token.is("(")).last().filter(|_| self.verb == Verb::Call)?.ident()
    }

    /// Whether it is a `DO` block whose own code commits.
    pub fn is_committing_block(&self) -> bool {
        self.verb == Verb::Do
            && stream(&self.sql).filter_map(|token| token.body()).any(|body| Source::new(&body).commits())
    }

    /// Whether the verb stands anywhere in it, its strings included.
    pub fn may_run(&self, verb: Verb) -> bool {
        self.all_words().iter().any(|word| Verb::named(word.as_str()) == verb)
    }

    /// The code, if it is a `DO` block in PL/pgSQL.
    pub fn plpgsql_body(&self) -> Option<String> {
        let mut bodies = stream(&self.sql).skip(1).filter(|token| !token.is_any(&["language", "plpgsql"]));
        bodies.next().filter(|_| self.verb == Verb::Do && bodies.next().is_none())?.body()
    }

    /// The table, if it is an `INSERT` of nothing but `VALUES`.
    pub fn filled_table(&self) -> Option<Path> {
        let tokens = significant(&self.sql);
        let is_plain = self.verb == Verb::Insert && self.says(&["values"]) && !self.says(&["select"]);
        Some(path_at(tokens.get(2..).filter(|_| is_plain)?)?.0)
    }

    /// Whether it leaves alone, or replaces, an object that is already there.
    pub fn is_conditional(&self) -> bool {
        self.has_any(&[Clause::IfNotExists, Clause::OrReplace])
    }

    /// The statement in a form that fails if its object is already there.
    pub fn unconditional(&self) -> String {
        let removals =
            [Clause::OrReplace, Clause::IfNotExists].into_iter().filter_map(|clause| self.removal_of(clause));
        splice(&self.sql, removals)
    }

    /// The new name, if it is `ALTER … RENAME TO`.
    pub fn new_name(&self) -> Option<Ident> {
        if let Some(Alteration::RenameTo(name)) = &self.alteration { Some(name.clone()) } else { None }
    }

    pub fn renames_type(&self) -> bool {
        self.object.is_some_and(ObjectKind::is_type) && self.new_name().is_some()
    }

    /// Every name and keyword, outside strings.
    pub fn words(&self) -> BTreeSet<Ident> {
        names(&self.sql)
    }

    /// The same, with the words in strings, such as a function's body.
    pub fn all_words(&self) -> BTreeSet<Ident> {
        all_words(&self.sql)
    }

    /// The words that may name a relation. The keyword in a routine's `LANGUAGE sql` is none, although a table may have that name.
    pub fn possible_relations(&self) -> BTreeSet<Ident> {
        let tokens = significant(&self.sql);
        let is_routine =
            matches!(self.object, Some(ObjectKind::Function | ObjectKind::Procedure)) || self.verb == Verb::Do;
        let is_language = |token: &Token<'_>| token.is_any(&["sql", "plpgsql", "'sql'", "'plpgsql'"]);
        let clause = tokens.array_windows().find(|[word, name]| is_routine && word.is("language") && is_language(name));
        let sql = splice(&self.sql, clause.map(|[word, _]| (word.span(), String::new())));
        if self.verb.runs_code() { all_words(&sql) } else { names(&sql) }
    }

    /// Whether it makes a table from nothing but its own columns and constraints.
    pub fn makes_plain_table(&self) -> bool {
        self.made().is_some_and(|made| made.kind == ObjectKind::Table)
            && !self.has_any(&[Clause::Borrows, Clause::AsQuery, Clause::Select])
    }

    /// Whether the name stands where it may be a type's.
    pub fn may_name_type(&self, name: &Ident) -> bool {
        const BEFORE_A_COLUMN: [&str; 12] =
            ["(", ",", "=", "column", "alter", "add", "drop", "set", "using", "where", "and", "or"];
        let is_type =
            |[before, word]: &[Token<'_>; 2]| word.ident().as_ref() == Some(name) && !before.is_any(&BEFORE_A_COLUMN);
        significant(&self.sql).array_windows().any(is_type)
    }
}

/// Every name and keyword of `sql`, with the words in its strings.
pub(crate) fn all_words(sql: &str) -> BTreeSet<Ident> {
    let bare = sql.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    let spellings = bare.flat_map(|word| [Ident::new(word), Ident::new(word.to_ascii_lowercase())]);
    spellings.chain(names(sql)).collect()
}

#[cfg(test)]
mod tests {
    use crate::sql::parse;

    #[test]
    fn a_made_object_is_found_behind_any_condition() {
        let script = r#"CREATE OR REPLACE FUNCTION s."F"() RETURNS int RETURN 1; create table if not exists T ()"#;
        let creates = parse(script, None).unwrap().into_iter();
        let found = Vec::from_iter(creates.map(|sql| (sql.made().unwrap().path.to_string(), sql.unconditional())));
        assert_eq!(found[0], (r#""s"."F""#.into(), r#"CREATE  FUNCTION s."F"() RETURNS int RETURN 1"#.into()));
        assert_eq!(found[1], (r#""t""#.into(), "create table  T ()".into()));
    }
}
