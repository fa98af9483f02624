//! Keeps a script that runs once for each schema from changing one object many times.

use super::lex::{Token, is_last, places, significant, starts_with};
use super::{Ident, Path, Statement, Verb};
use crate::{Error, Result};

/// Refuses a statement that would do the same whichever schema it is run for.
pub(crate) fn ensure_within(schema: &Ident, statements: &[Statement]) -> Result<()> {
    for statement in statements.iter().filter(|statement| !statement.is_implied) {
        let is_elsewhere =
            |path: &Path| path.schema.as_ref().is_some_and(|own| own != schema && own.as_str() != "pg_temp");
        let refusal = if statement.sets("search_path") {
            Error::refused("cannot set the search path in a script that runs for each schema")
                .with_hint("Remove the statement, and write each shared name with its schema.")
        } else if let Some(path) = subjects(statement).find(is_elsewhere) {
            Error::refused(format!("cannot change {path} once for each schema"))
                .with_hint("If each schema has its own, leave the schema out of the name. To change a shared object, run the statement by itself, without --schemas.")
        } else {
            continue;
        };
        return Err(refusal.at(&statement.location));
    }
    Ok(())
}

/// The relations that it makes or changes, as against those that it reads or refers to.
fn subjects(statement: &Statement) -> impl Iterator<Item = Path> {
    let changes_all = matches!(statement.verb, Verb::Drop | Verb::Truncate);
    let changes_first = statement.verb == Verb::Alter || (statement.creates.is_none() && !statement.says(&["atomic"]));
    let changed = statement.relations.iter().take(if changes_all { usize::MAX } else { usize::from(changes_first) });
    let named = changed.filter(|mention| !mention.referenced).chain(&statement.creates);
    named.map(|mention| mention.path.clone()).chain(statement.row_write().map(|write| write.table))
}

/// A name that a statement gives without a schema.
#[derive(Debug, PartialEq)]
pub(crate) struct BareName {
    pub name: Ident,
    /// `relation`, `type` or `function`.
    pub space: &'static str,
    /// Whether the statement makes it. If not, the server looks for it along the search path.
    pub is_made: bool,
    /// Whether the statement drops, renames or moves it.
    pub is_removed: bool,
}

impl Statement {
    /// The relations that it names, and the types and functions that it makes, alters or drops, in its own order.
    /// They are read from its words, since DML and `DO` blocks have no tree.
    pub fn bare_names(&self) -> Vec<BareName> {
        let mut names = bare_names(&self.sql);
        for Path { name, .. } in self.paths().filter(|path| path.schema.is_none()) {
            if names.iter().all(|known| known.name != *name) {
                names.push(BareName { name: name.clone(), space: RELATION, is_made: false, is_removed: false });
            }
        }
        names
    }
}

const RELATION: &str = "relation";
/// A relation's name follows each of these words, and more may follow after commas.
const BEFORE_LIST: [&str; 11] =
    ["from", "using", "table", "view", "index", "sequence", "truncate", "lock", "analyze", "vacuum", "inherits"];
const BEFORE_ONE: [&str; 6] = ["join", "update", "into", "references", "copy", "cluster"];
const AFTER_LIST: [&str; 14] = [
    "select",
    "where",
    "group",
    "order",
    "window",
    "having",
    "returning",
    "set",
    "into",
    "to",
    "values",
    "loop",
    "then",
    ";",
];
/// These may stand between such a word and the name.
const FILLERS: [&str; 7] = ["only", "if", "not", "exists", "concurrently", "verbose", "full"];
/// These may stand between a verb and the kind of its object.
const MODIFIERS: [&str; 10] =
    ["or", "replace", "temp", "temporary", "unlogged", "unique", "materialized", "foreign", "recursive", "local"];
const TAKE_A_NAME: [&str; 5] = ["nextval", "currval", "setval", "to_regclass", "pg_get_serial_sequence"];

fn bare_names(sql: &str) -> Vec<BareName> {
    let (tokens, mut names) = (significant(sql), Vec::new());
    // For each open bracket, the place of the word that began the list of relations which is under way there.
    let mut lists: Vec<Option<usize>> = vec![None];
    for (before, token, after) in places(&tokens) {
        let brackets = before.iter().rev().take_while(|token| token.is("(")).count();
        let list = lists.iter().rev().nth(brackets).copied().flatten();
        if let Some(text) = token.body() {
            names.extend(names_in_string(&text, before, after));
        } else if let Some(name) = token.ident().filter(|_| !token.is_any(&FILLERS) && !is_last(before, &["."])) {
            let lead = match before.iter().rposition(|token| !token.is_any(&FILLERS) && !token.is("(")) {
                Some(comma) if before.get(comma).is_some_and(|token| token.is(",")) => list,
                lead => lead,
            };
            names.extend(lead.and_then(|lead| bare_name(name, before, lead, after)));
        }
        match lists.last_mut() {
            _ if token.is_any(&["(", "["]) => lists.push(None),
            _ if token.is_any(&[")", "]"]) => drop(lists.pop()),
            Some(list) if token.is_any(&AFTER_LIST) => *list = None,
            Some(list) if begins_list(token, before) => *list = Some(before.len()),
            _ => {}
        }
    }
    names
}

/// The first word of the statement that these tokens end in, also inside a `DO` block.
fn verb_is(before: &[Token<'_>], verbs: &[&str]) -> bool {
    let own = before.rsplit(|token| token.is_any(&[";", "begin", "then", "else", "loop"])).next();
    own.and_then(<[_]>::first).is_some_and(|verb| verb.is_any(verbs))
}

fn begins_list(word: &Token<'_>, before: &[Token<'_>]) -> bool {
    (word.is_any(&BEFORE_LIST) && !is_last(before, &["distinct"]))
        || word.is("with")
        || (word.is_any(&["type", "domain", "function", "procedure"]) && is_last(before, &["drop"]))
        || (word.is("on") && verb_is(before, &["grant", "revoke"]))
}

/// What `name` is, given the word at `lead` that introduces it.
fn bare_name(name: Ident, before: &[Token<'_>], lead: usize, after: &[Token<'_>]) -> Option<BareName> {
    let (word, earlier) = (before.get(lead)?, before.get(..lead)?);
    let verb = earlier.iter().rfind(|token| !token.is_any(&MODIFIERS));
    let does = |verbs: &[&str]| verb.is_some_and(|verb| verb.is_any(verbs));
    let is_defined = does(&["create", "alter", "drop"]);
    if starts_with(after, &["."]) {
        let is_table = word.is("column") && does(&["on"]) && !after.get(2).is_some_and(|next| next.is("."));
        return is_table.then_some(BareName { name, space: RELATION, is_made: false, is_removed: false });
    }
    let is_new_name = word.is("to") && does(&["rename"]);
    let is_query = starts_with(after, &["as", "("]) && word.is_any(&["with", "recursive"]);
    if word.is("with") && !is_query {
        return None;
    }
    let is_host = word.is("on") && verb_is(earlier, &["create", "drop", "comment", "alter"]);
    let space = match () {
        () if is_defined && word.is_any(&["type", "domain"]) => "type",
        () if is_defined && word.is_any(&["function", "procedure", "routine", "aggregate"]) => "function",
        () if word.is_any(&["using", "update"]) && is_last(before, &["("]) => return None,
        () if is_host && !is_last(before, &["("]) => RELATION,
        () if is_new_name || is_query || word.is_any(&BEFORE_ONE) || begins_list(word, earlier) => RELATION,
        () => return None,
    };
    let is_filled = word.is("into") && !does(&["insert", "merge"]);
    let is_moved =
        does(&["alter"]) && (starts_with(after, &["rename", "to"]) || starts_with(after, &["set", "schema"]));
    let is_made = does(&["create"]) || is_new_name || is_query || is_filled;
    Some(BareName { name, space, is_made, is_removed: does(&["drop"]) || is_moved })
}

/// A string may be code that runs at once, or a relation's name. A function's body runs only when it is called.
fn names_in_string(text: &str, before: &[Token<'_>], after: &[Token<'_>]) -> Vec<BareName> {
    let is_argument_of = |names: &[&str]| matches!(before, [.., name, open] if name.is_any(names) && open.is("("));
    if verb_is(before, &["do"]) || is_last(before, &["execute"]) || is_argument_of(&["format"]) {
        bare_names(text)
    } else if is_argument_of(&TAKE_A_NAME) || starts_with(after, &[":", ":", "regclass"]) {
        bare_names(&format!("TABLE {text}"))
    } else {
        Vec::new()
    }
}

#[cfg(test)]
mod tests {
    use crate::sql::parse;

    #[test]
    fn names_are_found_where_the_server_looks_for_a_table() {
        for (sql, expected) in [
            (
                "UPDATE ONLY a SET x = b, y = c FROM d e, s.f JOIN g ON h, (i JOIN j USING (k)) WHERE l IS DISTINCT FROM m",
                "a d g i j",
            ),
            (
                "WITH a AS (SELECT x, y FROM b), c AS (TABLE a) INSERT INTO d (x, y) SELECT nextval('e') FROM c",
                "+a b +c a d e c",
            ),
            ("DROP TABLE IF EXISTS a, s.b, c", "-a -c"),
            ("ALTER TABLE a RENAME TO b", "-a +b"),
            ("CREATE UNIQUE INDEX a ON b (x, y)", "+a b"),
            ("DO $$ BEGIN DELETE FROM a; EXECUTE 'DROP TYPE b'; RAISE 'from c'; END $$", "a -b"),
            ("CREATE FUNCTION a() RETURNS int LANGUAGE sql AS 'TABLE b'", "+a"),
            ("COMMENT ON COLUMN a.x IS 'x'", "a"),
            ("GRANT SELECT ON a, b TO x, y", "a b"),
        ] {
            let names = parse(sql, None).unwrap()[0].bare_names();
            let sign = |bare: &super::BareName| match (bare.is_made, bare.is_removed) {
                (true, _) => "+",
                (_, true) => "-",
                _ => "",
            };
            let names = names.iter().filter(|bare| bare.name.as_str().len() == 1);
            let names: Vec<String> = names.map(|bare| format!("{}{}", sign(bare), bare.name.as_str())).collect();
            assert_eq!(names.join(" "), expected, "{sql}");
        }
    }
}
