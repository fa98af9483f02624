//! Reads the form of one value that an UPDATE assigns, or of one term of its condition.

use super::Ident;
use super::lex::{Token, is_last, is_next, places, significant, starts_with};

pub(crate) struct Term<'a>(Vec<Token<'a>>);

impl<'a> Term<'a> {
    pub fn new(sql: &'a str) -> Self {
        Self(significant(sql))
    }

    pub fn is_constant(&self) -> bool {
        self.names_only(&["null", "true", "false"], |_| false)
    }

    /// Whether it does no more than compare the known names with constants.
    pub fn only_compares(&self, is_known: impl Fn(Ident) -> bool) -> bool {
        self.names_only(&["and", "or", "not", "in", "between", "is", "null"], is_known)
    }

    /// Whether it is `DEFAULT`, or reads one of the columns, or the whole row that goes by `alias`.
    pub fn may_depend_on(&self, columns: &[Ident], alias: &Ident) -> bool {
        places(&self.0).any(|(_, token, after)| {
            let has_field = matches!(after, [dot, field, ..] if dot.is(".") && !field.is("*"));
            token.is("default")
                || token.ident().is_some_and(|name| columns.contains(&name) || (name == *alias && !has_field))
        })
    }

    /// Whether it begins by putting a lower bound on these columns together.
    pub fn bounds_below<'c>(&self, columns: impl Iterator<Item = &'c Ident>) -> bool {
        self.begins_with(columns, &[">"])
    }

    /// Whether it says only that these columns are not null.
    pub fn only_requires<'c>(&self, columns: impl Iterator<Item = &'c Ident>) -> bool {
        self.begins_with(columns, &["is", "not", "null"]) && !self.0.iter().any(|token| token.is_any(&["and", "or"]))
    }

    /// Whether it begins with the columns and then the phrase, apart from brackets and the names of tables.
    fn begins_with<'c>(&self, mut columns: impl Iterator<Item = &'c Ident>, phrase: &[&str]) -> bool {
        let words =
            places(&self.0).filter(|(_, token, after)| !token.is_any(&["(", ")", ",", "."]) && !is_next(after, &["."]));
        let mut words = words.map(|(_, token, _)| *token);
        columns.all(|column| words.next().and_then(|word| word.ident()).as_ref() == Some(column))
            && starts_with(&words.collect::<Vec<_>>(), phrase)
    }

    /// Whether each word is one of `keywords`, a known name, or the type of a cast.
    fn names_only(&self, keywords: &[&str], is_known: impl Fn(Ident) -> bool) -> bool {
        places(&self.0).all(|(before, token, _)| {
            is_last(before, &[":"]) || token.is_any(keywords) || token.ident().is_none_or(&is_known)
        })
    }
}
