//! The only ways in which a name or a value becomes part of a statement.

use std::fmt::{self, Display};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use squawk_syntax::quote::quote_ident;

/// The server cuts identifiers to this many bytes.
const MAX_BYTES: usize = 63;

/// One identifier. It always displays quoted.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, derive_more::Display)]
#[display("\"{}\"", _0.replace('"', "\"\""))]
#[serde(transparent)]
pub(crate) struct Ident(String);

impl Ident {
    pub fn new(name: impl Into<String>) -> Self {
        let mut name = name.into();
        name.truncate(name.floor_char_boundary(MAX_BYTES));
        Self(name)
    }

    /// How the [plain name](Name::plain) of anything in this schema begins.
    pub fn as_qualifier(&self) -> String {
        format!("{}.", self.plain())
    }

    /// As a person would type it: quoted only where it must be.
    pub fn plain(&self) -> String {
        quote_ident(self.as_str()).to_string()
    }

    /// The name itself, to bind as a value or to show to a person.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// A name with its schema.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, derive_more::Display)]
#[display("{schema}.{name}")]
pub(crate) struct Name {
    pub schema: Ident,
    pub name: Ident,
}

impl Name {
    pub fn new(schema: &Ident, name: impl Into<String>) -> Self {
        Self { schema: schema.clone(), name: Ident::new(name) }
    }

    /// As a person would type it: quoted only where it must be.
    pub fn plain(&self) -> String {
        format!("{}.{}", self.schema.plain(), self.name.plain())
    }

    /// As a `regclass` constant.
    pub fn regclass(&self) -> String {
        format!("{}::pg_catalog.regclass", Literal(&self.to_string()))
    }
}

/// A name as a statement spells it, which the search path may still have to complete.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Path {
    pub schema: Option<Ident>,
    pub name: Ident,
}

impl Path {
    /// Whether it stands for `name` under some search path.
    pub fn may_be(&self, name: &Name) -> bool {
        self.name == name.name && self.schema.as_ref().is_none_or(|schema| *schema == name.schema)
    }
}

impl Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.schema {
            Some(schema) => write!(f, "{schema}.{}", self.name),
            None => self.name.fmt(f),
        }
    }
}

impl From<&Name> for Path {
    fn from(name: &Name) -> Self {
        Self { schema: Some(name.schema.clone()), name: name.name.clone() }
    }
}

/// A string constant, for the statements that take no parameters.
/// Every session has `standard_conforming_strings` on, so a backslash is a plain character.
#[derive(derive_more::Display)]
#[display("'{}'", _0.replace('\'', "''"))]
pub(crate) struct Literal<'a>(pub &'a str);

/// The items, separated by commas.
pub(crate) fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sql::lex::significant;

    #[test]
    fn any_text_quotes_to_one_token_that_reads_back() {
        let pieces = ["\"", "'", "\\", ";", "--", "/*", "$$", ".", " ", "\n", "é", "雪", "A", "b"];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let text: String = (0..random.usize(1..12)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let sql = format!("{} {}", Ident::new(&text), Literal(&text));
            let tokens = significant(&sql);
            assert_eq!(tokens.len(), 2, "{sql}");
            assert_eq!(tokens[0].ident(), Some(Ident::new(&text)));
            assert_eq!(tokens[1].string(), Some(text));
        }
    }

    #[test]
    fn a_path_may_be_any_name_that_its_schema_does_not_rule_out() {
        let name = Name { schema: Ident::new("app"), name: Ident::new("t") };
        let may_be =
            |schema: Option<&str>, last| Path { schema: schema.map(Ident::new), name: Ident::new(last) }.may_be(&name);
        assert!(may_be(None, "t") && may_be(Some("app"), "t"));
        assert!(!may_be(None, "u") && !may_be(Some("other"), "t"));
    }

    #[test]
    fn long_names_are_cut_between_characters() {
        assert_eq!(Ident::new("é".repeat(40)).as_str(), "é".repeat(31));
    }
}
