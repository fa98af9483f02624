//! What a command does to its targets, which decides how a failure of one affects the others.

use crate::cli::args::Command;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    /// It makes a plan, and equal plans are shown once.
    Plans,
    Reads,
    /// It pauses, cancels or the like, which a failure elsewhere must not put off.
    Steers,
    Changes,
}

impl Effect {
    pub fn of(command: &Command) -> Self {
        match command {
            Command::Plan { .. } => Self::Plans,
            Command::Migrate(migrate) if migrate.dry_run => Self::Plans,
            Command::Widen(widen) if widen.dry_run => Self::Plans,
            Command::Partition(partition) if partition.dry_run => Self::Plans,
            Command::Status { .. } => Self::Reads,
            Command::Migrate(migrate) if migrate.status => Self::Reads,
            Command::Widen(widen) if widen.check => Self::Reads,
            Command::Pause { .. } | Command::Cancel(_) | Command::Throttle { .. } => Self::Steers,
            _ => Self::Changes,
        }
    }
}
