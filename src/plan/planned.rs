//! A plan as the coordinator runs it.

use super::aside::Aside;
use super::report::Class;
use crate::error::SqlState;
use crate::model::{Batches, Blueprint, Lock, Obstacle, Options, Recipe};
use crate::schema::Fingerprint;
use crate::schema::preconditions::REBUILD_VIEW;
use crate::sql::{Kind, Name, Statement};
use crate::{Error, Result};

/// A plan with all that running it takes.
#[derive(Debug, Default)]
pub(crate) struct Planned {
    pub strategy: Strategy,
    pub reason: String,
    pub table: Option<Name>,
    /// The tables that it reads or rewrites.
    pub tables: Vec<u32>,
    /// The other tables that it would scan, as written, to check their foreign keys again.
    pub referrers: Vec<u32>,
    /// What the statement would lock if it ran as written.
    pub locks: Vec<Lock>,
    /// If this moves, the statement must be planned again.
    pub fingerprint: Option<Fingerprint>,
    pub notes: Vec<String>,
    /// Whether the size of `tables` says how many rows they have.
    pub is_size_known: bool,
    /// Whether it would fail as written, because views or the like must be made again around it.
    pub remakes_dependents: bool,
    /// One object that uses a retyped column, and so makes the server reject the statement as written.
    pub user_of_retyped: Option<String>,
    /// Whether it is the plan of a whole transaction.
    pub is_block: bool,
    /// A query for the number of rows that a block's last statement would write, if its copy takes that in.
    pub last_count: Option<String>,
    /// For a drop that can be undone, what is done in its place.
    pub aside: Option<Box<Aside>>,
}

#[derive(Debug, Default)]
pub(crate) enum Strategy {
    #[default]
    Direct,
    Unanalysed,
    Recipe(Recipe),
    Batches(Box<Batches>),
    Transform(Box<Blueprint>),
    Blocking {
        obstacles: Vec<Obstacle>,
        rewrites: bool,
    },
}

impl Planned {
    pub(super) fn new(strategy: Strategy, reason: impl Into<String>) -> Self {
        Self { strategy, reason: reason.into(), is_size_known: true, ..Self::default() }
    }

    pub(super) fn direct() -> Self {
        Self::new(Strategy::Direct, "changes only the catalog")
    }

    /// The plan for a statement whose text shows that it needs no recipe and no copy.
    pub(super) fn without_server(statement: &Statement) -> Self {
        match statement.kind {
            Kind::NotAnalysed => {
                Self::new(Strategy::Unanalysed, "is not analysed: it runs as written, under the lock timeout")
            }
            Kind::Setting { .. } => Self::new(Strategy::Direct, "applies to the statements that follow"),
            Kind::Begin | Kind::Commit | Kind::Rollback => Self::new(Strategy::Direct, "bounds a transaction"),
            _ => Self::direct(),
        }
    }

    pub(super) fn in_turn() -> Self {
        let reason = "is not analysed: it depends on earlier statements, and is planned when its turn comes";
        Self::new(Strategy::Unanalysed, reason)
    }

    pub(super) fn blocking(reason: impl Into<String>, rewrites: bool) -> Self {
        Self::new(Strategy::Blocking { obstacles: Vec::new(), rewrites }, reason)
    }

    /// For a statement that these obstacles keep from running in the way that was asked for.
    pub(super) fn hindered(reason: &str, obstacles: Vec<Obstacle>, rewrites: bool) -> Self {
        Self::new(Strategy::Blocking { obstacles, rewrites }, reason)
    }

    pub fn class(&self) -> Class {
        match self.strategy {
            Strategy::Direct | Strategy::Unanalysed => Class::Direct,
            Strategy::Recipe(_) | Strategy::Batches(_) => Class::Online,
            Strategy::Transform(_) => Class::Transform,
            Strategy::Blocking { .. } => Class::Blocking,
        }
    }

    /// Whether it must take the transform lock.
    pub fn rewrites(&self) -> bool {
        matches!(self.strategy, Strategy::Transform(_) | Strategy::Blocking { rewrites: true, .. })
    }

    /// The error for a statement that has no online way. It has no hint, since the way on depends on the caller's options.
    pub fn refusal(&self) -> Option<Error> {
        let Strategy::Blocking { obstacles, .. } = &self.strategy else { return None };
        if self.is_block {
            let causes: Vec<String> = obstacles.iter().map(ToString::to_string).collect();
            return Some(Error::refused("cannot keep this transaction whole").with_detail(causes.join("\n")));
        }
        let subject =
            self.table.as_ref().map_or("this statement".to_owned(), |t| format!("this change to {}", t.plain()));
        let causes =
            std::iter::once(format!("It {}.", self.reason)).chain(obstacles.iter().map(|o| format!("  - {o}")));
        Some(Error::refused(format!("cannot make {subject} online")).with_detail(causes.collect::<Vec<_>>().join("\n")))
    }

    /// The same with its hint, whether or not the options allow the statement to block.
    pub fn refusal_under(&self, options: &Options) -> Option<Error> {
        let hint = if options.hold {
            "Only a transform can be held. Remove the cause, or apply the change without --hold."
        } else if options.tuning.rebuild_views || self.meets_a_view() {
            "To run it as written, which stalls the application, drop any view that uses a retyped column and pass --allow-blocking."
        } else {
            "To run it as written, which stalls the application, pass --allow-blocking."
        };
        Some(self.refusal()?.with_hint(hint))
    }

    /// Fails as the server would, if the statement itself is to be sent and an object uses a column that it retypes.
    pub(super) fn unless_rejected(self, options: &Options) -> Result<Self> {
        let is_sent = match self.class() {
            Class::Direct | Class::Online => true,
            Class::Blocking => options.may_block(),
            Class::Transform => false,
        };
        match &self.user_of_retyped {
            Some(user) if is_sent => Err(Error::failed(format!("cannot alter type of a column used by {user}"))
                .with_sqlstate(SqlState::FeatureNotSupported)
                .with_hint("Drop that first, and create it again afterwards.")),
            _ => Ok(self),
        }
    }

    fn meets_a_view(&self) -> bool {
        let Strategy::Blocking { obstacles, .. } = &self.strategy else { return false };
        obstacles.iter().any(|obstacle| obstacle.remedy == REBUILD_VIEW)
    }
}
