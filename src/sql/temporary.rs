//! Follows what a script leaves in its session: temporary objects, and the settings that its code makes. In any other
//! session the same names stand for nothing, or for other objects.

use std::collections::BTreeSet;

use super::lex::significant;
use super::{Ident, only_tunes};

/// How deep strings within strings are read, as for an `EXECUTE` in a `DO` block.
const DEEPEST: usize = 3;

/// The names of the temporary objects that one session has.
#[derive(Clone, Default)]
pub(crate) struct Temporaries(BTreeSet<Ident>);

impl FromIterator<Ident> for Temporaries {
    fn from_iter<I: IntoIterator<Item = Ident>>(names: I) -> Self {
        Self(names.into_iter().collect())
    }
}

impl Temporaries {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds the objects that `sql` leaves behind, and forgets those that it drops.
    pub fn follow(&mut self, sql: &str) {
        let lower = sql.to_ascii_lowercase();
        if self.is_empty() && !lower.contains("temp") {
            return;
        }
        for statement in words(sql, DEEPEST).split(|word| word == ";") {
            let ends_with_its_transaction = statement.array_windows().any(|[a, b]| a == "commit" && b == "drop");
            let drops = statement.first().is_some_and(|verb| verb == "drop");
            for (before, name) in places(statement) {
                if drops && !is_in_real_schema(before) {
                    self.0.remove(&name);
                } else if makes_temporary(before, &name) && !ends_with_its_transaction {
                    self.0.insert(name);
                }
            }
        }
    }

    /// The first of the names that `sql` uses, when it runs in a session that lacks the objects.
    /// Those that it makes again are forgotten.
    pub fn missed_by(&mut self, sql: &str) -> Option<Ident> {
        let words = if self.is_empty() { Vec::new() } else { words(sql, DEEPEST) };
        for (before, name) in places(&words) {
            if makes_temporary(before, &name) {
                self.0.remove(&name);
            } else if self.0.contains(&name) && !is_in_real_schema(before) {
                return Some(name);
            }
        }
        None
    }
}

/// The first word of each setting that code sets for its session, other than those that only tune.
pub(crate) fn settings_made_by(code: &str) -> Vec<String> {
    let words = words(code, DEEPEST);
    let mut names = Vec::new();
    for statement in words.split(|word| word == ";") {
        let statement: Vec<&str> = [";"].into_iter().chain(statement.iter().map(String::as_str)).collect();
        let is_local = statement.array_windows().any(|end| *end == [",", "true", ")"]);
        names.extend(statement.array_windows().filter_map(|words| match *words {
            [_, "set", "local" | "constraints" | "transaction"] => None,
            [";" | "begin" | "then" | "else" | "loop" | "execute" | "(", "set", name] => Some(name.to_owned()),
            ["set_config", "(", name] if !is_local => Some(name.to_owned()),
            _ => None,
        }));
    }
    names.retain(|name| !only_tunes(name));
    names
}

/// The names, keywords and punctuation of `sql`, with those inside its strings.
fn words(sql: &str, depth: usize) -> Vec<String> {
    let mut all = Vec::new();
    for token in significant(sql) {
        match (token.body().filter(|_| depth > 0), token.ident()) {
            (Some(body), _) => all.extend(words(&body, depth - 1)),
            (None, Some(name)) => all.push(name.as_str().to_owned()),
            (None, None) => all.push(token.text.to_owned()),
        }
    }
    all
}

fn places(words: &[String]) -> impl Iterator<Item = (&[String], Ident)> {
    words.iter().enumerate().map(|(index, word)| (words.split_at(index).0, Ident::new(word)))
}

fn is_in_real_schema(before: &[String]) -> bool {
    matches!(before, [.., schema, dot] if dot == "." && schema != "pg_temp")
}

/// Whether a statement that has come this far makes a temporary object of this name.
fn makes_temporary(before: &[String], name: &Ident) -> bool {
    const FILLERS: [&str; 5] = ["exists", "if", "not", "or", "replace"];
    let last = before.iter().rev().map(String::as_str).filter(|word| !FILLERS.contains(word)).take(4);
    let is_name = !FILLERS.contains(&name.as_str()) && !["table", "pg_temp"].contains(&name.as_str());
    is_name
        && matches!(
            last.collect::<Vec<_>>().as_slice(),
            ["table" | "view" | "sequence", "temp" | "temporary", ..]
                | ["temp" | "temporary", "into", ..]
                | [".", "pg_temp", _, "create" | "temp" | "temporary"]
        )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn missed(done: &str, left: &str) -> Option<String> {
        let mut temporaries = Temporaries::default();
        temporaries.follow(done);
        temporaries.missed_by(left).map(|name| name.as_str().to_owned())
    }

    #[test]
    fn an_object_is_missed_however_it_was_made() {
        for done in [
            "CREATE TEMP TABLE IF NOT EXISTS Orders AS SELECT * FROM public.orders",
            "SELECT 1 INTO TEMPORARY orders",
            "create or replace view pg_temp.orders as select",
            "DO $$ BEGIN EXECUTE 'CREATE TEMP TABLE orders ()'; END $$",
            "CREATE TEMP TABLE orders (); DROP TABLE public.orders",
        ] {
            assert_eq!(missed(done, "DROP TABLE orders").as_deref(), Some("orders"), "{done}");
        }
    }

    #[test]
    fn only_a_setting_that_outlasts_its_code_and_has_a_meaning_counts() {
        let code = "DO $$ BEGIN SET search_path = a; SET LOCAL role = b; UPDATE t SET n = 1; SET work_mem = 9;
            PERFORM set_config('timezone', 'utc', false); PERFORM set_config('datestyle', 'iso', true); END $$";
        assert_eq!(settings_made_by(code), ["search_path", "timezone"]);
    }

    #[test]
    fn an_object_that_is_gone_qualified_or_made_again_is_not_missed() {
        let made = "CREATE TEMP TABLE orders ()";
        assert_eq!(missed("CREATE TEMP TABLE orders () ON COMMIT DROP", "TABLE orders"), None);
        assert_eq!(missed(&format!("{made}; DROP TABLE orders"), "TABLE orders"), None);
        assert_eq!(missed(made, "TABLE public.orders"), None);
        assert_eq!(missed(made, &format!("{made}; TABLE orders")), None);
    }
}
