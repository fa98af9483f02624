//! The ways in which a change can reach pgrecast, and which of them a case can take.

use regex::Regex;

use super::case::{Case, Expectation};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Route {
    /// `apply` of the change as it is written, with the writes in flight.
    Alone,
    /// `apply` of the change between BEGIN and COMMIT.
    Block,
    /// `migrate` of a folder that holds the change.
    File,
    /// `recast.apply`, with a monitor.
    Sql,
    /// `plan` and `migrate --dry-run`, which are compared with the runs that they foretell.
    DryRun,
}

impl Route {
    pub const ALL: [Self; 5] = [Self::Alone, Self::Block, Self::File, Self::Sql, Self::DryRun];

    pub fn name(self) -> &'static str {
        match self {
            Self::Alone => "alone",
            Self::Block => "block",
            Self::File => "file",
            Self::Sql => "sql",
            Self::DryRun => "dry-run",
        }
    }

    /// `is_transactional` says whether PostgreSQL allows the change inside a transaction block.
    pub fn takes(self, case: &Case, is_transactional: bool) -> bool {
        let change = case.sql("change");
        let has_any = |flags: &[&str]| case.flags().iter().any(|flag| flags.contains(flag));
        let is_a_block = inside_of_block(&change).is_some();
        // A script that fails keeps its earlier statements, which a transaction would not.
        let fails_halfway = case.expectation == Expectation::Error && !is_a_block && change.matches(';').count() > 1;
        let is_batched = has_any(&["--batch"]) || change.contains("-- pgrecast: batch");
        // A migration tool would write its history as that role, which has no right to.
        let sets_role = change.contains("SET ROLE");
        match self {
            Self::Alone => true,
            _ if case.header("except").split(' ').any(|name| name == self.name()) => false,
            _ if !case.header("command").is_empty() || has_any(&["--together"]) => false,
            Self::Block => is_transactional && !is_a_block && !is_batched && !fails_halfway,
            Self::File => !has_any(&["--batch", "--rewrite"]) && !fails_halfway && !sets_role,
            Self::Sql | Self::DryRun => true,
        }
    }
}

/// The statements of a change that is one BEGIN … COMMIT block.
pub fn inside_of_block(change: &str) -> Option<&str> {
    let inside = change.trim().strip_prefix("BEGIN;")?.strip_suffix("COMMIT;")?;
    (!inside.contains("COMMIT;")).then_some(inside)
}

/// Whether the change names a command that PostgreSQL forbids in a block, always or on some tables.
pub fn may_forbid_a_block(change: &str) -> bool {
    Regex::new(r"(?i)\b(concurrently|vacuum|cluster|reindex)\b").unwrap().is_match(change)
}

#[test]
fn a_case_takes_every_route_that_its_nature_allows() {
    for (headers, change, is_transactional, expected) in [
        ("transform", "ALTER TABLE t ADD n serial;", true, "alone block file sql dry-run"),
        ("error", "ALTER TABLE t ADD n serial;", true, "alone block file sql dry-run"),
        ("error", "DROP TABLE a; DROP TABLE b;", true, "alone sql dry-run"),
        ("error", "BEGIN; DROP TABLE a; DROP TABLE b; COMMIT;", true, "alone file sql dry-run"),
        ("transform", "VACUUM FULL t;", false, "alone file sql dry-run"),
        ("online\n-- flags: --batch", "DELETE FROM t;", true, "alone sql dry-run"),
        ("transform\n-- flags: --together", "ALTER TABLE t ADD n serial;", true, "alone"),
        ("transform\n-- command: widen t.id", "", true, "alone"),
    ] {
        let case = Case::parse(&format!("-- group: rows\n-- expect: {headers}\n-- [change]\n{change}")).unwrap();
        let taken = Route::ALL.into_iter().filter(|route| route.takes(&case, is_transactional));
        assert_eq!(taken.map(Route::name).collect::<Vec<_>>().join(" "), expected, "{headers}: {change}");
    }
}
