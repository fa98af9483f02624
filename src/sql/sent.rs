//! Reads a statement as a driver sends it: what it does to its session, and where its values stand.

use super::lex::{covered, is_next, outermost, path_at, significant, splice, split_at_commas, starts_with, stream};
use super::row_write::{in_brackets, split_at_word, strip};
use super::split::spans;
use super::{Clause, Ident, Kind, Path, Source, Statement, Verb, list, parse};
use crate::Result;

/// The name of a table in which a framework keeps its history, or the lock on that, ends in one of these.
const HISTORIES: [&str; 10] = [
    "migrations",
    "migrations_lock",
    "migration_versions",
    "migrationshistory",
    "schema_history",
    "alembic_version",
    "sequelizemeta",
    "goose_db_version",
    "databasechangelog",
    "databasechangeloglock",
];

#[derive(PartialEq)]
pub(crate) enum SessionEffect {
    Deallocates(String),
    DeallocatesAll,
    /// It may take the session's lock timeout away.
    Resets,
    /// It does nothing but take or free one of the session's advisory locks.
    Locks,
}

pub(crate) enum SavepointStep {
    Define(Ident),
    Release(Ident),
    RollBack(Ident),
}

/// The statements of one message. A file's checks do not apply, so it falls back on those of each statement.
pub(crate) fn parse_sent(text: &str) -> Result<Vec<Statement>> {
    let alone = |sql: &str| match parse(sql, None) {
        Err(_) if !stream(sql).next().is_some_and(|first| Verb::named(first.text).defines()) => {
            Ok(vec![Statement { sql: sql.to_owned(), ..Statement::default() }])
        }
        parsed => parsed,
    };
    parse(text, None).or_else(|_| {
        let parts = spans(text).into_iter().filter_map(|span| text.get(span)).map(alone);
        Ok(parts.collect::<Result<Vec<_>>>()?.concat())
    })
}

impl Statement {
    pub fn session_effect(&self) -> Option<SessionEffect> {
        let head = Vec::from_iter(stream(&self.sql).take(4));
        let is_lock = |name: &Ident| {
            name.as_str().starts_with("pg_") && name.as_str().contains("advisory") && !name.as_str().contains("xact")
        };
        match strip(strip(&head, "deallocate").1, "prepare").1 {
            [all] if is_next(&head, &["deallocate"]) && all.is("all") => Some(SessionEffect::DeallocatesAll),
            [name] if is_next(&head, &["deallocate"]) => {
                Some(SessionEffect::Deallocates(name.ident()?.as_str().to_owned()))
            }
            [verb, all] if verb.is_any(&["discard", "reset"]) && all.is("all") => Some(SessionEffect::Resets),
            _ if self.verb == Verb::Select && Source::new(&self.sql).calls().iter().any(is_lock) => {
                Some(SessionEffect::Locks)
            }
            _ => None,
        }
    }

    pub fn savepoint_step(&self) -> Option<SavepointStep> {
        let tokens = if self.verb == Verb::Savepoint { significant(&self.sql) } else { Vec::new() };
        let name = tokens.last()?.ident()?;
        match tokens.first()? {
            verb if verb.is("savepoint") => Some(SavepointStep::Define(name)),
            verb if verb.is("release") => Some(SavepointStep::Release(name)),
            _ => outermost(&tokens, "to").next().map(|_| SavepointStep::RollBack(name)),
        }
    }

    pub fn chains(&self) -> bool {
        self.says(&["and", "chain"])
    }

    /// Whether it is a query whose own words write nothing.
    pub fn only_reads(&self) -> bool {
        let writes = || {
            let tokens = significant(&self.sql);
            tokens.array_windows().any(|[before, word]| {
                word.is_any(&["insert", "update", "delete", "merge"]) && !before.is_any(&["for", "key"])
            })
        };
        let is_query = matches!(self.verb, Verb::Select | Verb::Values) || (self.verb == Verb::With && !writes());
        self.only_shows() || (is_query && !self.has(Clause::Into) && !matches!(self.kind, Kind::Setting { .. }))
    }

    pub fn only_shows(&self) -> bool {
        stream(&self.sql).next().is_some_and(|first| first.is("show"))
    }

    /// Whether all its effect is on the database, and its transaction can be run again elsewhere.
    pub fn can_be_rehearsed(&self) -> bool {
        let is_known = !matches!(self.verb, Verb::Other | Verb::Copy | Verb::Savepoint);
        is_known || self.only_shows() || self.savepoint_step().is_some()
    }

    /// Whether it may fail inside a transaction, and not outside one.
    pub fn may_need_no_transaction(&self) -> bool {
        self.needs_no_transaction() || matches!(self.kind, Kind::Commit | Kind::Rollback) || self.verb == Verb::Call
    }

    /// Whether it makes a temporary object that is to outlast its transaction.
    pub fn makes_lasting_temporary(&self) -> bool {
        let is_temporary = self.has(Clause::Temporary) || self.words().contains(&Ident::new("pg_temp"));
        is_temporary && !self.says(&["on", "commit", "drop"])
    }

    /// Whether it is a query that asks the server how big some table is.
    pub fn asks_size(&self) -> bool {
        const FIGURES: [&str; 6] =
            ["reltuples", "relpages", "n_live_tup", "pg_relation_size", "pg_table_size", "pg_total_relation_size"];
        self.only_reads() && stream(&self.sql).any(|token| token.is_any(&FIGURES))
    }

    pub fn sets_role(&self) -> bool {
        self.sets("role") || self.sets("session_authorization")
    }

    /// Whether its result may depend on who runs it, or on owners and grants.
    pub fn asks_about_roles(&self) -> bool {
        let words = self.words();
        let has = |is_wanted: fn(&str) -> bool| words.iter().any(|word| is_wanted(word.as_str()));
        let reads_catalog =
            has(|word| word.starts_with("pg_") || word.starts_with("has_") || word == "information_schema");
        let names_rights = has(|word| {
            ["owner", "acl", "privilege", "privileges", "_grants", "_role"].iter().any(|ending| word.ends_with(ending))
        });
        let names_self =
            stream(&self.sql).any(|token| token.is_any(&["current_user", "current_role", "session_user", "user"]));
        self.only_reads() && (names_self || (reads_catalog && names_rights))
    }

    pub fn may_conflict(&self) -> bool {
        self.says(&["on", "conflict"])
    }

    /// A regular expression for the names of the tables in which frameworks keep their histories.
    pub fn history_pattern() -> String {
        format!("({})$", HISTORIES.join("|"))
    }

    /// Whether it seems to be about a framework's own tables.
    pub fn keeps_history(&self) -> bool {
        self.written_name().is_some_and(|name| HISTORIES.iter().any(|part| name.ends_with(part)))
    }

    /// Whether it seems to record that a migration is applied.
    pub fn records_migration(&self) -> bool {
        self.keeps_history() && self.written_name().is_some_and(|name| !name.ends_with("lock"))
    }

    /// The table that it writes, in lower case.
    fn written_name(&self) -> Option<String> {
        Some(self.written_table()?.name.as_str().to_lowercase())
    }

    /// The first table that it writes.
    pub fn written_table(&self) -> Option<Path> {
        let tokens = if self.verb.is_dml() { significant(&self.sql) } else { Vec::new() };
        let verb = tokens.iter().position(|token| token.is_any(&["insert", "update", "delete"]))?;
        let name = strip(strip(tokens.get(verb + 1..)?, "into").1, "from").1;
        Some(path_at(name)?.0)
    }

    /// The tag with which the server would answer, if it counted no row.
    pub fn command_tag(&self) -> String {
        let verb = stream(&self.sql).next().map(|first| first.text.to_uppercase()).unwrap_or_default();
        match (self.verb, self.object) {
            (Verb::Insert, _) => "INSERT 0 0".to_owned(),
            (Verb::Update | Verb::Delete, _) => format!("{verb} 0"),
            (Verb::Truncate, _) => "TRUNCATE TABLE".to_owned(),
            (own, Some(object)) if own.defines() => format!("{verb} {object}"),
            _ => verb,
        }
    }

    /// Its SQL with these in the places of `$1`, `$2` and so on.
    pub fn with_parameters(&self, values: &[String]) -> String {
        let value = |text: &str| values.get(text.strip_prefix('$')?.parse::<usize>().ok()?.checked_sub(1)?);
        splice(
            &self.sql,
            stream(&self.sql).filter_map(|token| Some((token.span(), format!("({})", value(token.text)?)))),
        )
    }

    /// An INSERT of one row, with these values for those of the columns that it leaves to their defaults.
    pub fn with_defaults(&self, defaults: &[(Ident, String)]) -> Option<String> {
        let tokens = significant(&self.sql);
        let (body, returning) = split_at_word(&tokens, "returning");
        let (head, row) = split_at_word(body, "values");
        let columns = path_at(head.get(2..)?)?.1;
        let target = covered(&self.sql, head.get(..head.len() - columns.len())?)?;
        let (columns, row) = match row? {
            [] if starts_with(columns, &["default"]) => (Vec::new(), Vec::new()),
            row if super::lex::outside_brackets(row).count() == 1 => {
                (split_at_commas(in_brackets(columns)?), split_at_commas(in_brackets(row)?))
            }
            _ => return None,
        };
        let mut given = Vec::new();
        for (column, value) in columns.into_iter().zip(row).filter(|(_, value)| !is_next(value, &["default"])) {
            let [column] = column else { return None };
            given.push((column.ident()?, covered(&self.sql, value)?.to_owned()));
        }
        let added =
            Vec::from_iter(defaults.iter().filter(|(name, _)| given.iter().all(|(own, _)| own != name)).cloned());
        let all = || given.iter().chain(&added);
        let (names, values) = (list(all().map(|(name, _)| name)), list(all().map(|(_, value)| value)));
        let returning = covered(&self.sql, returning?)?;
        (!added.is_empty())
            .then(|| format!("{target} ({names}) OVERRIDING SYSTEM VALUE VALUES ({values}) RETURNING {returning}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn one(sql: &str) -> Statement {
        parse_sent(sql).unwrap().remove(0)
    }

    #[test]
    fn a_parameter_is_replaced_only_outside_strings() {
        let values = Vec::from_iter((1..=10).map(|number| format!("v{number}")));
        assert_eq!(
            one("SELECT $1, '$1', $a$ $2 $a$, $10::int").with_parameters(&values),
            "SELECT (v1), '$1', $a$ $2 $a$, (v10)::int"
        );
    }

    #[test]
    fn only_defaults_of_a_single_row_are_written_in() {
        let pin = |sql: &str| one(sql).with_defaults(&[(Ident::new("id"), "'7'".to_owned())]);
        let pinned = r#"INSERT INTO t ("a", "id") OVERRIDING SYSTEM VALUE VALUES (f(1, 2), '7') RETURNING id"#;
        assert_eq!(pin("INSERT INTO t (a) VALUES (f(1, 2)) RETURNING id").unwrap(), pinned);
        assert_eq!(pin("INSERT INTO t (id, a) VALUES (DEFAULT, f(1, 2)) RETURNING id").unwrap(), pinned);
        assert!(pin("INSERT INTO t DEFAULT VALUES RETURNING id").unwrap().contains("VALUES ('7')"));
        for sql in ["(id) VALUES (1)", "(a) VALUES (1), (2)", "VALUES (1)", "(a) VALUES (1) ON CONFLICT DO NOTHING"] {
            assert_eq!(pin(&format!("INSERT INTO t {sql} RETURNING id")), None, "{sql}");
        }
    }

    #[test]
    fn a_marker_of_a_file_means_nothing_in_a_message() {
        assert_eq!(parse_sent("-- +goose Up\nSELECT 1; SELECT 2").unwrap().len(), 2);
    }
}
