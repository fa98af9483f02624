//! A plan as its reader sees it.

use std::fmt;

use serde::Serialize;

use crate::model::{Obstacle, Options};
use crate::sql::{Location, Risk, Statement};
use crate::{Error, Result};

/// The way in which a statement runs. It does not depend on the table's size.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Class {
    /// As written, under a short lock timeout, with retries.
    #[default]
    Direct,
    /// By a native recipe, such as `CONCURRENTLY`, or `NOT VALID` and then `VALIDATE`, or in batches.
    Online,
    /// Through a shadow table.
    Transform,
    /// It has no online way, and is refused unless blocking is allowed.
    Blocking,
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What applying one statement would do.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Plan {
    /// The statement.
    pub sql: String,
    /// How it would run.
    pub class: Class,
    /// Why it has that class.
    pub reason: String,
    /// False for a statement that runs as written, such as DML or a `DO` block.
    pub analysed: bool,
    /// The file that it came from.
    pub file: Option<String>,
    /// The line on which it begins.
    pub line: usize,
    /// The table that it is about.
    pub table: Option<String>,
    /// A digest of that table's columns as they are now. Targets whose digests differ have drifted apart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub column_digest: Option<String>,
    /// What would be done, in order.
    pub steps: Vec<String>,
    /// The locks that would block the application, each for a moment.
    pub locks: Vec<String>,
    /// What [`locks`](Self::locks) becomes if the statement runs as written after all.
    #[serde(skip)]
    pub(crate) locks_as_written: Vec<String>,
    /// About how much more disk a transform needs while it runs, not counting WAL.
    pub extra_disk_bytes: Option<u64>,
    /// About how much of its WAL would stay on the disk, for a slot that nobody reads or an archive that is failing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept_wal_bytes: Option<u64>,
    /// What else is worth knowing.
    pub notes: Vec<String>,
    /// For each table that it drops, how that has been used, as far as the statistics show.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub activity: Vec<String>,
    /// What keeps it from running online.
    pub obstacles: Vec<Obstacle>,
    /// Why `apply` would refuse it, if it would.
    pub refusal: Option<Error>,
    /// The tables that would be copied.
    pub copies: Vec<String>,
    /// The relations that [`locks`](Self::locks) names.
    pub locked: Vec<String>,
    /// Whether it is part of one change with the statement before it. The first of them describes that change.
    pub continues: bool,
    /// The ways in which the statement may lose data or break a running application.
    pub risks: Vec<Risk>,
    /// What [`Options::check_rows`](crate::Options::check_rows) has found, for the whole script.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows: Option<RowCheck>,
    /// With [`Options::estimate`](crate::Options::estimate), about how long the whole script takes, without waits and throttles.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimated_seconds: Option<f64>,
    /// About how much WAL it writes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimated_wal_bytes: Option<u64>,
}

/// What a change would make of the rows as they are now.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RowCheck {
    /// How many were read.
    pub rows: u64,
    /// Those that would fail the change. A row counts once, under the first error that it meets.
    pub failing: Vec<RowGroup>,
    /// Those of which a cast would round or cut a value.
    pub rounded: Vec<RowGroup>,
}

/// The rows of one table that have one cause.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RowGroup {
    /// Their table.
    pub table: String,
    /// The code of their error, if they fail.
    pub sqlstate: Option<String>,
    /// The first one's error, or what becomes of their values.
    pub cause: String,
    /// How many there are.
    pub count: u64,
    /// The first ten, each as in `(id)=(417)`.
    pub keys: Vec<String>,
}

impl Options {
    /// Fails for the first of the plans that has a kind which [`deny`](Self::deny) has named.
    pub fn refuse_denied<'a>(&self, plans: impl IntoIterator<Item = &'a Plan>) -> Result<()> {
        plans.into_iter().flat_map(|plan| plan.denials(&self.denied)).next().map_or(Ok(()), Err)
    }
}

impl Plan {
    /// The name of each risk and class that the statement has, with a phrase that follows "it".
    pub fn kinds(&self) -> Vec<(String, &str)> {
        let class = (self.class != Class::Direct && !self.continues).then(|| (self.class.to_string(), &*self.reason));
        self.risks.iter().map(|risk| (risk.to_string(), risk.consequence())).chain(class).collect()
    }

    /// An error for each of its [`kinds`](Self::kinds) that is among the `denied`.
    pub fn denials(&self, denied: &[String]) -> Vec<Error> {
        let place = Location { file: self.file.clone(), line: self.line };
        let denial = |(kind, effect)| {
            Error::refused(format!("the statement at {place} is denied by --deny {kind}"))
                .with_detail(format!("It {effect}."))
        };
        self.kinds().into_iter().filter(|(kind, _)| denied.contains(kind)).map(denial).collect()
    }

    /// The plan for a statement that runs as written after all, because its tables are new or small.
    pub(crate) fn run_as_written(self) -> Self {
        if self.class == Class::Direct {
            return Self { refusal: None, ..self };
        }
        let notes = vec!["Its tables are new or under 1 MB, so it runs as written.".to_owned()];
        Self {
            notes,
            steps: Vec::new(),
            locks: self.locks_as_written.clone(),
            obstacles: Vec::new(),
            extra_disk_bytes: None,
            kept_wal_bytes: None,
            refusal: None,
            copies: Vec::new(),
            ..self
        }
    }

    /// The plan of a statement that does nothing beside what `reason` says.
    pub(super) fn bare(statement: &Statement, class: Class, reason: &str) -> Self {
        Self {
            sql: statement.sql.clone(),
            class,
            reason: reason.to_owned(),
            analysed: true,
            file: statement.location.file.clone(),
            line: statement.location.line,
            risks: statement.risks(),
            ..Self::default()
        }
    }

    /// The plan for a later statement of the change that this plan describes.
    pub(crate) fn continued_by(&self, statement: &Statement) -> Self {
        let bare = Self::bare(statement, self.class, "takes effect together with the first statement");
        Self { analysed: self.analysed, continues: true, ..bare }
    }

    /// The same plan, with `reword` applied to its texts.
    pub(super) fn reworded(mut self, reword: impl Fn(&str) -> String) -> Self {
        let mut texts = vec![&mut self.reason];
        texts.extend(&mut self.table);
        texts.extend(&mut self.steps);
        texts.extend(&mut self.locks);
        texts.extend(&mut self.notes);
        texts.extend(&mut self.copies);
        texts.extend(&mut self.locked);
        for obstacle in &mut self.obstacles {
            texts.extend([&mut obstacle.object, &mut obstacle.cause]);
        }
        for text in texts {
            *text = reword(text);
        }
        self.refusal = self.refusal.map(|error: Error| error.reworded(&reword));
        self
    }
}
