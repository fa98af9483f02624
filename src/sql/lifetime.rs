//! What a statement sets up only until its transaction ends. That matters where a script that was
//! written for one transaction runs statement by statement.

use std::ops::Range;

use super::lex::{is_next, significant, splice};
use super::{Clause, Kind, Statement, Verb};

impl Statement {
    /// Whether it is `SET LOCAL`, or the `set_config` call that does the same.
    pub fn is_local_setting(&self) -> bool {
        !self.widening().is_empty()
    }

    /// Whether it sets something that cannot change what a statement does to the schema and the rows.
    pub fn only_tunes(&self) -> bool {
        matches!(&self.kind, Kind::Setting { name: Some(name) } if only_tunes(&name.to_lowercase()))
    }

    /// Whether it says which triggers and rules fire.
    pub fn sets_replication_role(&self) -> bool {
        self.sets("session_replication_role")
    }

    pub fn sets(&self, setting: &str) -> bool {
        matches!(&self.kind, Kind::Setting { name: Some(name) } if name.eq_ignore_ascii_case(setting))
    }

    /// The statement with a local setting widened to the session.
    pub fn for_session(&self) -> String {
        splice(&self.sql, self.widening())
    }

    fn widening(&self) -> Vec<(Range<usize>, String)> {
        let tokens = if matches!(self.kind, Kind::Setting { .. }) { significant(&self.sql) } else { Vec::new() };
        if let [set, local, ..] = tokens.as_slice()
            && set.is("set")
        {
            return Vec::from_iter(local.is("local").then(|| (local.span(), String::new())));
        }
        let (mut depth, mut edits) = (0, Vec::new());
        for [before, token, after] in tokens.array_windows() {
            depth += token.nesting();
            if depth == 1 && before.is(",") && token.is_any(&["true", "'t'", "'true'", "'on'"]) && after.is(")") {
                edits.push((token.span(), "false".to_owned()));
            }
        }
        edits
    }

    /// What it leaves for later statements of its transaction, other than a setting.
    pub fn leaves_for_its_transaction(&self) -> Option<&'static str> {
        let tokens = significant(&self.sql);
        let calls = |name: &str| tokens.iter().any(|token| token.text.to_lowercase().contains(name));
        let locks_rows = || ["update", "share", "key", "no"].iter().any(|mode| self.says(&["for", mode]));
        if self.verb == Verb::Lock || (self.verb == Verb::Select && (calls("_xact_lock") || locks_rows())) {
            Some("a lock")
        } else if is_next(&tokens, &["savepoint"]) {
            Some("a savepoint")
        } else if is_next(&tokens, &["declare"]) && !self.says(&["with", "hold"]) {
            Some("a cursor")
        } else if self.has(Clause::Temporary) && self.says(&["on", "commit"]) && !self.says(&["commit", "preserve"]) {
            Some("a temporary table's rows")
        } else if self.verb.sets() && (self.says(&["set", "transaction"]) || self.says(&["deferred"])) {
            Some("a transaction mode")
        } else {
            None
        }
    }
}

/// Whether the setting of this name, in lower case, is known to change only limits, speed or messages.
pub(crate) fn only_tunes(name: &str) -> bool {
    let is_tuning = ["enable_", "log_", "max_parallel_"].iter().any(|prefix| name.starts_with(prefix))
        || ["_cost", "_mem", "_messages", "_timeout"].iter().any(|suffix| name.ends_with(suffix))
        || ["jit", "synchronous_commit"].contains(&name);
    is_tuning && !name.contains('.')
}

/// Those of the statements whose settings are still in force once all have run.
pub(crate) fn lasting_settings(statements: &[Statement]) -> Vec<Statement> {
    let (mut lasting, mut committed) = (Vec::<Statement>::new(), 0);
    for statement in statements {
        match statement.kind {
            Kind::Setting { .. } => lasting.push(statement.clone()),
            Kind::Begin => committed = lasting.len(),
            Kind::Commit => lasting.retain(|setting| !setting.is_local_setting()),
            Kind::Rollback => lasting.truncate(committed),
            _ => {}
        }
    }
    lasting
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sql::parse;

    #[test]
    fn a_setting_is_known_by_each_of_its_spellings() {
        for (sql, name) in [
            ("SET LOCAL ROLE app", "role"),
            ("SET SESSION SESSION AUTHORIZATION 'app'", "session_authorization"),
            ("RESET SESSION AUTHORIZATION", "session_authorization"),
            ("SET SCHEMA 'other'", "search_path"),
            ("SET TIME ZONE 'UTC'", "timezone"),
            ("SET work_mem FROM CURRENT", "work_mem"),
            ("SET role.\"name\" = 1", "role.name"),
        ] {
            assert!(parse(sql, None).unwrap()[0].sets(name), "{sql}");
        }
    }

    #[test]
    fn a_local_setting_lasts_until_the_commit() {
        let script = "SET LOCAL a = 1; COMMIT; BEGIN; SET b = 2; ROLLBACK; SET c = 3; set local d = 4;
                      SELECT set_config('e', current_setting('x', true), TRUE)";
        let lasting = lasting_settings(&parse(script, None).unwrap());
        assert_eq!(
            lasting.iter().map(Statement::for_session).collect::<Vec<_>>(),
            ["SET c = 3", "set  d = 4", "SELECT set_config('e', current_setting('x', true), false)"]
        );
    }
}
