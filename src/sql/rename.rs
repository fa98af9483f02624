//! Moves deparsed SQL between the real schemas and their scratch schemas.
//!
//! Definitions are read with only `pg_catalog` on the search path, so every other name in them
//! carries its schema, and swapping that schema is all that it takes to aim one at a replica.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::lex::{Token, is_last, is_next, places, significant, splice, stream};
use super::{Ident, Literal, Name};

/// Objects in different spaces may share a name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Space {
    /// Tables, views, indexes and sequences, and the row types that share their names.
    Relation,
    Function,
    Statistics,
}

/// Which names need quotes depends on the server's version and settings.
pub(crate) type Spellings = BTreeMap<Ident, String>;

/// The objects that have a copy in a scratch schema, and the scratch schema of each real one.
#[derive(Debug, Clone)]
pub(crate) struct Renamer {
    prefix: String,
    schemas: BTreeMap<Ident, Ident>,
    names: HashSet<(Space, Name)>,
}

impl Renamer {
    /// Scratch schemas are named `prefix` and a number.
    pub fn new(prefix: String) -> Self {
        Self { prefix, schemas: BTreeMap::new(), names: HashSet::new() }
    }

    /// The scratch schema of the real one that is added in this place.
    pub fn numbered(&self, place: usize) -> Ident {
        Ident::new(format!("{}_{place}", self.prefix))
    }

    /// Gives a real schema a scratch schema.
    pub fn add_schema(&mut self, schema: &Ident) {
        let next = self.numbered(self.schemas.len());
        self.schemas.entry(schema.clone()).or_insert(next);
    }

    pub fn add(&mut self, space: Space, name: &Name) {
        self.add_schema(&name.schema);
        self.names.insert((space, name.clone()));
    }

    pub fn contains(&self, name: &Name) -> bool {
        self.names.contains(&(Space::Relation, name.clone()))
    }

    /// Each real schema with its scratch schema.
    pub fn schemas(&self) -> impl Iterator<Item = (&Ident, &Ident)> {
        self.schemas.iter()
    }

    pub fn scratch_schemas(&self) -> Vec<&Ident> {
        self.schemas.values().collect()
    }

    pub fn scratch_schema(&self, real: &Ident) -> Option<&Ident> {
        self.schemas.get(real)
    }

    /// The name in its schema's scratch schema.
    pub fn scratch(&self, name: &Name) -> Name {
        Name { schema: self.schemas.get(&name.schema).unwrap_or(&name.schema).clone(), name: name.name.clone() }
    }

    /// The real schema that the scratch schema `schema` stands for.
    pub fn real_schema(&self, schema: &str) -> Option<&Ident> {
        self.schemas.iter().find(|(_, scratch)| scratch.as_str() == schema).map(|(real, _)| real)
    }

    /// `sql` aimed at the scratch schemas.
    pub fn to_scratch(&self, sql: &str) -> String {
        let tokens = significant(sql);
        let moved = qualified_names(&tokens).filter(|found| self.names.contains(&(found.space, found.name.clone())));
        let schemas = moved.map(|found| (found.schema_span, self.scratch(&found.name).schema.to_string()));
        let constants =
            name_constants(&tokens).map(|(text, span)| (span, Literal(&self.to_scratch(&text)).to_string()));
        splice(sql, schemas.chain(constants))
    }

    /// `sql` aimed at the real objects again. `spellings` has each real schema as the server prints it.
    pub fn to_real(&self, sql: &str, spellings: &Spellings) -> String {
        respell(sql, &self.prefix, &|name, _| spellings.get(self.real_schema(name.as_str())?).cloned())
    }

    /// The same where the spelling does not matter.
    pub fn to_real_quoted(&self, sql: &str) -> String {
        self.to_real(sql, &self.schemas.keys().map(|real| (real.clone(), real.to_string())).collect())
    }

    /// Prose, such as a server's message, with the real schemas in place of the scratch ones.
    pub fn to_real_prose(&self, text: &str) -> String {
        let mut pairs: Vec<_> = self.schemas().collect();
        pairs.sort_by_key(|(_, scratch)| std::cmp::Reverse(scratch.as_str().len()));
        pairs.iter().fold(text.to_owned(), |text, (real, scratch)| text.replace(scratch.as_str(), real.as_str()))
    }
}

/// `sql` with `schema` wherever it names `placeholder`. Neither name may need quotes.
pub(crate) fn with_schema_for(sql: &str, placeholder: &str, schema: &Ident) -> String {
    respell(sql, placeholder, &|name, text| {
        (name.as_str() == placeholder).then(|| text.replace(placeholder, schema.as_str()))
    })
}

/// `sql` with the text that `spell` gives for a name and its present text, also inside string constants.
/// Only SQL that holds `prefix` is read.
fn respell(sql: &str, prefix: &str, spell: &dyn Fn(&Ident, &str) -> Option<String>) -> String {
    if !sql.contains(prefix) {
        return sql.to_owned();
    }
    let edit = |token: &Token<'_>| match token.string() {
        Some(text) => Some(Literal(&respell(&text, prefix, spell)).to_string()),
        None => spell(&token.ident()?, token.text),
    };
    splice(sql, stream(sql).filter_map(|token| Some((token.span(), edit(&token)?))))
}

/// Every schema-qualified name in `sql`, constants included.
pub(crate) fn mentions(sql: &str) -> Vec<(Space, Name)> {
    let tokens = significant(sql);
    let in_constants = name_constants(&tokens).flat_map(|(text, _)| mentions(&text));
    qualified_names(&tokens).map(|found| (found.space, found.name)).chain(in_constants).collect()
}

/// A name with its schema, or a column with its table.
pub(crate) struct Qualified {
    pub name: Name,
    pub span: Range<usize>,
    /// Whether a bracket follows it, or `::` comes before it.
    pub is_call_or_type: bool,
    /// What it names, if the server has printed it.
    space: Space,
    schema_span: Range<usize>,
}

pub(crate) fn qualified(sql: &str) -> Vec<Qualified> {
    qualified_names(&significant(sql)).collect()
}

fn qualified_names<'a>(tokens: &'a [Token<'a>]) -> impl Iterator<Item = Qualified> + 'a {
    let starts = places(tokens).filter(|(before, _, after)| is_next(after, &["."]) && !is_last(before, &["."]));
    starts.filter_map(read_qualified)
}

fn read_qualified((before, first, after): (&[Token<'_>], &Token<'_>, &[Token<'_>])) -> Option<Qualified> {
    let [_dot, second, after @ ..] = after else { return None };
    let name = Name { schema: first.ident()?, name: if second.is("*") { Ident::new("*") } else { second.ident()? } };
    let bracket = after.first().filter(|next| next.is("("));
    let space = match bracket {
        _ if is_last(before, &["statistics"]) => Space::Statistics,
        // The server prints a space between a table and its column list, except in a foreign key.
        Some(bracket) if bracket.start == second.end() && !is_last(before, &["references"]) => Space::Function,
        _ => Space::Relation,
    };
    let is_call_or_type = bracket.is_some() || is_last(before, &[":"]);
    Some(Qualified { name, span: first.start..second.end(), is_call_or_type, space, schema_span: first.span() })
}

/// The text and span of each constant that the server resolves to an object.
fn name_constants<'a>(tokens: &'a [Token<'a>]) -> impl Iterator<Item = (String, Range<usize>)> + 'a {
    tokens.array_windows().filter_map(|[constant, colon, _, kind]| {
        let names_object = colon.is(":") && kind.is_any(&["regclass", "regtype", "regprocedure"]);
        Some((constant.string().filter(|_| names_object)?, constant.span()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sql::arbitrary;

    #[test]
    fn only_the_listed_objects_move_and_they_move_back() {
        let mut renamer = Renamer::new("tmp".into());
        renamer.add(Space::Relation, &Name::new(&Ident::new("it's"), "t"));
        let real = r#"SELECT "it's".t(1), '"it''s".t', '"it''s".t'::regclass FROM "it's".t, "it's".u"#;
        let scratch = renamer.to_scratch(real);
        assert_eq!(scratch, r#"SELECT "it's".t(1), '"it''s".t', '"tmp_0".t'::regclass FROM "tmp_0".t, "it's".u"#);
        let spellings = Spellings::from([(Ident::new("it's"), r#""it's""#.to_owned())]);
        assert_eq!(renamer.to_real(&scratch, &spellings), real);
    }

    #[test]
    fn a_placeholder_is_replaced_only_where_it_is_a_whole_name() {
        let sql = with_schema_for(r#"made.t, "made".t, 'made.s'::regclass, made_by"#, "made", &Ident::new("own"));
        assert_eq!(sql, r#"own.t, "own".t, 'own.s'::regclass, made_by"#);
    }

    /// With a space before each, as the server prints them.
    const NAMES: [&str; 9] = [
        " shop.t",
        " shop.other",
        " shop.f(",
        " shop.t(",
        " statistics shop.s",
        r#" "it's ""a"".b"."雪""#,
        " 'shop.t'::regclass",
        " 'shop.f(shop.t)'::regprocedure",
        r#" '"it''s ""a"".b"."雪"'::regtype"#,
    ];

    fn shop() -> (Renamer, Spellings) {
        let (shop, odd) = (Ident::new("shop"), Ident::new(r#"it's "a".b"#));
        let mut renamer = Renamer::new("tmp".into());
        renamer.add(Space::Relation, &Name::new(&shop, "t"));
        renamer.add(Space::Function, &Name::new(&shop, "f"));
        renamer.add(Space::Statistics, &Name::new(&shop, "s"));
        renamer.add(Space::Relation, &Name::new(&odd, "雪"));
        (renamer, Spellings::from([(shop, "shop".to_owned()), (odd.clone(), odd.to_string())]))
    }

    fn arbitrary_texts(words: &[&str]) -> impl Iterator<Item = String> {
        (0..10_000).map(|seed| arbitrary::text(&mut fastrand::Rng::with_seed(seed), words))
    }

    #[test]
    fn any_text_moves_there_and_back() {
        let (renamer, spellings) = shop();
        let mut moved = 0;
        for real in arbitrary_texts(&NAMES) {
            let scratch = renamer.to_scratch(&real);
            assert_eq!(renamer.to_real(&scratch, &spellings), real, "{scratch:?}");
            assert_eq!(renamer.to_scratch(&scratch), scratch, "{real:?}");
            moved += usize::from(scratch != real);
        }
        assert!(moved > 2_000, "{moved}");
    }

    #[test]
    fn exactly_the_listed_names_in_any_text_move() {
        let (renamer, _) = shop();
        for real in arbitrary_texts(&NAMES) {
            let mut expected = mentions(&real);
            for (space, name) in &mut expected {
                if renamer.names.contains(&(*space, name.clone())) {
                    name.schema = renamer.schemas[&name.schema].clone();
                }
            }
            assert_eq!(mentions(&renamer.to_scratch(&real)), expected, "{real:?}");
        }
    }

    #[test]
    fn any_text_that_names_no_moved_object_stays_as_it_is() {
        let (renamer, spellings) = shop();
        for text in arbitrary_texts(&[" shop.other", " tmp_x.t", " tmp_00.t", " 'tmp_x.t'::regclass"]) {
            assert_eq!(renamer.to_scratch(&text), text);
            assert_eq!(renamer.to_real(&text, &spellings), text);
        }
    }

    #[test]
    fn prose_gets_its_schemas_back_though_one_scratch_name_begins_another() {
        let mut renamer = Renamer::new("tmp".into());
        (0..12).for_each(|place| renamer.add_schema(&Ident::new(format!("s{place}x"))));
        for (real, scratch) in renamer.schemas() {
            let prose = |schema: &Ident| format!("no table {}.t", schema.as_str());
            assert_eq!(renamer.to_real_prose(&prose(scratch)), prose(real));
        }
    }
}
