//! Why a route for a transaction is not taken.

use crate::Error;
use crate::model::Obstacle;
use crate::sql::Statement;

pub(super) enum Stop {
    Obstacles(Vec<Obstacle>),
    /// A statement failed on the replica, where it might not on the real tables.
    Doubt(Obstacle),
    Error(Error),
}

pub(super) type Attempt<T> = Result<T, Stop>;

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

pub(super) const APART: &str = "Move it to a transaction of its own.";

impl Stop {
    /// `cause` completes a sentence that begins with the statement.
    pub fn at(statement: &Statement, cause: impl Into<String>) -> Self {
        Self::with_remedy(statement, cause, APART)
    }

    pub fn with_remedy(statement: &Statement, cause: impl Into<String>, remedy: &str) -> Self {
        Self::Obstacles(vec![Obstacle::new(describe(statement), cause, remedy)])
    }

    pub fn failed(statement: &Statement, error: Error, reword: impl Fn(&str) -> String) -> Self {
        if error.is_transient() && !error.gave_way() {
            return Self::Error(error);
        }
        let code = error.sqlstate().map(|code| format!(" ({code})")).unwrap_or_default();
        let cause =
            format!("fails when it is rehearsed on empty copies of the tables: {}{code}", reword(error.message()));
        Self::Doubt(Obstacle::new(describe(statement), cause, "Correct it, or move it to a transaction of its own."))
    }
}

pub(super) fn describe(statement: &Statement) -> String {
    let words: Vec<&str> = statement.sql.split_whitespace().take(9).collect();
    let start: String = words.iter().take(8).copied().collect::<Vec<_>>().join(" ").chars().take(100).collect();
    // An open quote would make all that follows in the message pass for a name.
    let start = if start.matches('"').count().is_multiple_of(2) { start } else { start + "\"" };
    format!("The statement at {} ({start}{})", statement.location, if words.len() > 8 { " ..." } else { "" })
}
