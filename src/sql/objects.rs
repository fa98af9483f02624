//! What a statement makes, renames or names, as far as its words show.

use std::collections::BTreeSet;
use std::ops::Range;

use super::lex::{Token, significant, splice, stream};
use super::row_change::{path_at, split_at_word};
use super::{Ident, Kind, Name, Path, Statement};

/// The kinds of object that a column, an index or a constraint can need.
const KINDS: [&str; 7] = ["TYPE", "DOMAIN", "FUNCTION", "SEQUENCE", "TABLE", "COLLATION", "EXTENSION"];

/// The object of a `CREATE`, `ALTER` or `DROP` statement.
#[derive(Debug, Clone)]
pub(crate) struct Subject {
    /// One of [`KINDS`].
    pub kind: &'static str,
    pub path: Path,
    pub span: Range<usize>,
}

impl Subject {
    pub fn is_type(&self) -> bool {
        ["TYPE", "DOMAIN"].contains(&self.kind)
    }

    pub fn is_temporary(&self) -> bool {
        self.path.schema.as_ref().is_some_and(|schema| schema.as_str() == "pg_temp")
    }
}

impl Statement {
    /// The object that it makes, if it is one that others can need.
    pub fn made(&self) -> Option<Subject> {
        self.subject_of("create")
    }

    /// The first object that it alters or drops, as `verb` says.
    pub fn subject_of(&self, verb: &str) -> Option<Subject> {
        let tokens = significant(&self.sql);
        let (first, rest) = tokens.split_first()?;
        let skip = |tokens: &[Token<'_>], words: &[&str]| tokens.iter().take_while(|token| token.is_any(words)).count();
        let (kind, rest) = rest.get(skip(rest, &["or", "replace", "unlogged"])..)?.split_first()?;
        let kind = KINDS.into_iter().find(|word| first.is(verb) && kind.is(word))?;
        let rest = rest.get(skip(rest, &["if", "not", "exists", "only"])..)?;
        let (path, after) = path_at(rest)?;
        let span = rest.first()?.start..rest.get(rest.len() - after.len() - 1)?.end();
        Some(Subject { kind, path, span })
    }

    /// The first two words without those that only qualify them, as `create index` for `CREATE UNIQUE INDEX`.
    pub fn command(&self) -> Option<(Ident, Ident)> {
        let qualifiers = "constraint global local materialized or recursive replace temp temporary unique unlogged";
        let mut words = stream(&self.sql).filter(|word| !qualifiers.split(' ').any(|other| word.is(other)));
        words.next()?.ident().zip(words.next()?.ident())
    }

    /// Whether it makes a table or a materialized view, and fills that from a query.
    pub fn fills_new_relation(&self) -> bool {
        let is_stored = self.command().is_some_and(|(verb, object)| {
            verb.as_str() == "create" && (object.as_str() == "table" || self.says(&["materialized", "view"]))
        });
        is_stored && split_at_word(&significant(&self.sql), "as").1.is_some() && !self.says(&["with", "no", "data"])
    }

    /// The code, if it is a `DO` block in PL/pgSQL.
    pub fn plpgsql_body(&self) -> Option<String> {
        let tokens = significant(&self.sql);
        let (verb, rest) = tokens.split_first()?;
        let mut bodies = rest.iter().filter(|token| !token.is_any(&["language", "plpgsql"]));
        bodies.next().filter(|_| verb.is("do") && bodies.next().is_none())?.body()
    }

    /// The table, if it is an `INSERT` of nothing but `VALUES`.
    pub fn filled_table(&self) -> Option<Path> {
        let tokens = significant(&self.sql);
        let is_plain = self.begins_with(&["insert"]) && self.says(&["values"]) && !self.says(&["select"]);
        Some(path_at(tokens.get(2..).filter(|_| is_plain)?)?.0)
    }

    /// Whether it leaves alone, or replaces, an object that is already there.
    pub fn is_conditional(&self) -> bool {
        self.says(&["if", "not", "exists"]) || self.says(&["create", "or", "replace"])
    }

    /// The statement in a form that fails if its object is already there.
    pub fn unconditional(&self) -> String {
        let tokens = significant(&self.sql);
        let span_of = |phrase: &[&str]| {
            let found = tokens
                .windows(phrase.len())
                .find(|words| words.iter().zip(phrase).all(|(word, wanted)| word.is(wanted)))?;
            Some((found.first()?.start..found.last()?.end(), String::new()))
        };
        splice(&self.sql, span_of(&["or", "replace"]).into_iter().chain(span_of(&["if", "not", "exists"])).collect())
    }

    /// The new name, if it is `ALTER … RENAME TO`.
    pub fn new_name(&self) -> Option<Ident> {
        match significant(&self.sql).as_slice() {
            [alter, .., rename, to, name] if alter.is("alter") && rename.is("rename") && to.is("to") => name.ident(),
            _ => None,
        }
    }

    pub fn renames_type(&self) -> bool {
        self.subject_of("alter").is_some_and(|subject| subject.is_type()) && self.new_name().is_some()
    }

    /// The old name and the new, if it renames a table's column.
    pub fn renamed_column(&self) -> Option<(Ident, Ident)> {
        match significant(&self.sql).as_slice() {
            [.., rename, old, to, new]
                if rename.is_any(&["rename", "column"]) && to.is("to") && self.says(&["rename"]) =>
            {
                old.ident().zip(new.ident()).filter(|_| matches!(self.kind, Kind::AlterTable(_)))
            }
            _ => None,
        }
    }

    /// Every name and keyword, outside strings.
    pub fn words(&self) -> BTreeSet<Ident> {
        significant(&self.sql).iter().filter_map(Token::ident).collect()
    }

    /// The same, with the words in strings, such as a function's body.
    pub fn all_words(&self) -> BTreeSet<Ident> {
        all_words(&self.sql)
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
    spellings.chain(significant(sql).iter().filter_map(Token::ident)).collect()
}

/// A name with its schema, or a column with its table.
pub(crate) struct Qualified {
    pub name: Name,
    pub span: Range<usize>,
    /// Whether a bracket follows it, or `::` comes before it.
    pub is_call_or_type: bool,
}

pub(crate) fn qualified(sql: &str) -> Vec<Qualified> {
    let tokens = significant(sql);
    let at = |(index, [first, dot, second]): (usize, &[Token<'_>; 3])| {
        let follows =
            |word: &str| index.checked_sub(1).and_then(|index| tokens.get(index)).is_some_and(|token| token.is(word));
        let name = if second.is("*") { Ident::new("*") } else { second.ident()? };
        let is_call_or_type = follows(":") || tokens.get(index + 3).is_some_and(|next| next.is("("));
        let name = Name { schema: first.ident()?, name };
        (dot.is(".") && !follows(".")).then(|| Qualified { name, span: first.start..second.end(), is_call_or_type })
    };
    tokens.array_windows().enumerate().filter_map(at).collect()
}

#[cfg(test)]
mod tests {
    use crate::sql::parse;

    #[test]
    fn a_made_object_is_found_behind_any_condition() {
        let script = r#"CREATE OR REPLACE FUNCTION s."F"() RETURNS int RETURN 1; create table if not exists T ()"#;
        let found: Vec<_> = parse(script, None)
            .unwrap()
            .iter()
            .map(|one| (one.made().unwrap().path.to_string(), one.unconditional()))
            .collect();
        assert_eq!(found[0], (r#""s"."F""#.into(), r#"CREATE  FUNCTION s."F"() RETURNS int RETURN 1"#.into()));
        assert_eq!(found[1], (r#""t""#.into(), "create table  T ()".into()));
    }
}
