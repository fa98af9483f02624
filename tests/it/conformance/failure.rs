//! The ways in which a case can fail.

use std::fmt::{self, Display};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    /// The case does not do what it says even as plain DDL.
    BadCase,
    WrongPlan,
    /// A write ended otherwise than it does with no change under way.
    WriterNoticed,
    WrongOutcome,
    DatabasesDiffer,
    /// A migration file's row is in the history although it failed, or is missing although it succeeded.
    WrongHistory,
    DryRunWrote,
    /// The harness gave up, as it does when a process never ends.
    Panicked,
}

#[derive(Debug)]
pub struct Failure {
    pub fault: Fault,
    detail: String,
}

impl Fault {
    pub fn because(self, detail: impl Into<String>) -> Failure {
        Failure { fault: self, detail: detail.into() }
    }
}

impl Failure {
    pub fn by(self, route: &str) -> Self {
        Self { detail: format!("[{route}] {}", self.detail), ..self }
    }

    /// The first failure's fault stands for both.
    pub fn and(self, other: Self) -> Self {
        Self { detail: format!("{}\n  and {other}", self.detail.trim_end()), ..self }
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.fault, self.detail)
    }
}
