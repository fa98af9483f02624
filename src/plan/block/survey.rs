//! What is known of each statement of a transaction, before a route is chosen for it.

use std::collections::BTreeSet;

use super::effects::Effects;
use super::reach::{Reach, Touch};
use super::stop::{Attempt, Stop};
use super::trees::{Tree, Trees};
use crate::Result;
use crate::db::Session;
use crate::model::{Obstacle, Recipe};
use crate::sql::{Kind, Statement, Verb};

pub(super) struct Survey {
    pub statements: Vec<Surveyed>,
    pub trees: Trees,
    /// The first statement that failed on the replica, if that may be only the replica's fault.
    pub doubt: Option<Obstacle>,
    /// Whether a `DO` block has given way to its statements, so that their positions are not those in the transaction.
    pub is_unfolded: bool,
}

#[derive(Clone)]
pub(super) struct Surveyed {
    pub statement: Statement,
    pub weight: Weight,
    /// The table that it alters or writes, unless the transaction makes that.
    pub subject: Option<Tree>,
    /// All the tables that it names, other than new ones.
    pub tables: BTreeSet<Tree>,
    pub reach: Reach,
    pub effects: Effects,
    /// Whether it drops an object that a later statement makes again.
    pub is_made_again: bool,
    pub moves: Moves,
}

#[derive(Clone)]
pub(super) enum Weight {
    /// It can run as written, under the locks of the last step.
    Light,
    /// Its slow part can be done beforehand. The recipe has the real names.
    Prepared(Recipe),
    /// It rewrites a big table.
    Rewrite,
    /// It changes a column that views or the like use, which must be made again around it.
    RewriteAmongViews,
    /// It may read or write every row of a big table.
    Rows,
    Impossible(Vec<Obstacle>),
}

/// What a statement has to do with new tables and with views.
#[derive(Clone, Default)]
pub(super) struct Moves {
    /// The table or materialized view that it makes or is about, if the transaction makes that.
    pub new_relation: Option<u32>,
    /// Whether it fills that from a big table.
    pub fills: bool,
    /// The tables on which the views rest that it makes, drops or indexes.
    pub beneath: BTreeSet<Tree>,
}

impl Surveyed {
    pub fn new(statement: Statement) -> Self {
        let (subject, tables, reach, effects, is_made_again, moves) = Default::default();
        Self { statement, weight: Weight::Light, subject, tables, reach, effects, is_made_again, moves }
    }

    pub fn touch(&self) -> Touch<'_> {
        Touch { statement: &self.statement, subject: self.subject, tables: &self.tables }
    }

    fn locks_tables(&self) -> bool {
        let statement = &self.statement;
        !self.tables.is_empty()
            && (statement.takes_locks() || statement.may_read_rows() || statement.verb == Verb::Lock)
    }

    pub fn is_heavy(&self) -> bool {
        !matches!(self.weight, Weight::Light)
    }

    /// Whether it is, or may run, a statement that writes rows.
    pub fn may_write(&self) -> bool {
        let verb = self.statement.verb;
        verb.is_dml()
            || (verb.runs_routine() && !self.statement.is_implied)
            || matches!(verb, Verb::Truncate | Verb::Copy)
    }
}

impl Survey {
    /// Finds what each write sets off. That matters only for a write that comes before a statement about a table's rows
    /// or definition, since no other write can be put out of order.
    pub async fn find_reaches(&mut self, session: &mut Session) -> Result<()> {
        let may_go_first = |surveyed: &Surveyed| {
            surveyed.is_heavy() || (surveyed.subject.is_some() && surveyed.statement.verb != Verb::Insert)
        };
        for index in 0..self.statements.iter().rposition(may_go_first).unwrap_or(0) {
            if let (earlier, [surveyed, ..]) = self.statements.split_at_mut(index)
                && surveyed.may_write()
            {
                let earlier: Vec<Touch<'_>> = earlier.iter().map(Surveyed::touch).collect();
                surveyed.reach = Reach::of(session, &self.trees, surveyed.touch(), &earlier).await?;
            }
        }
        Ok(())
    }

    pub fn empty() -> Self {
        Self { statements: Vec::new(), trees: Trees::default(), doubt: None, is_unfolded: false }
    }

    /// The survey of a transaction that has only some of the statements.
    pub fn only(&self, is_kept: impl Fn(&Surveyed) -> bool) -> Self {
        let statements = self.statements.iter().filter(|surveyed| is_kept(surveyed)).cloned().collect();
        Self { statements, trees: self.trees.clone(), doubt: self.doubt.clone(), is_unfolded: self.is_unfolded }
    }

    pub fn heavy(&self) -> impl Iterator<Item = &Surveyed> {
        self.statements.iter().filter(|surveyed| surveyed.is_heavy())
    }

    pub fn named_tables(&self) -> Vec<u32> {
        self.trees.members(&self.statements.iter().flat_map(|surveyed| &surveyed.tables).copied().collect())
    }

    /// Whether, as written, it would be slow only while it holds no lock on a whole table.
    pub fn blocks_no_table(&self) -> bool {
        let last = self.statements.iter().rposition(Surveyed::is_heavy).unwrap_or(0);

        self.heavy().all(|surveyed| {
            matches!(surveyed.weight, Weight::Rows)
                || (surveyed.moves.new_relation.is_some() && surveyed.tables.is_empty())
        }) && !self.statements.iter().take(last).any(Surveyed::locks_tables)
    }

    /// Whether all that is slow in it is to fill new relations, and it locks no table that is there before it.
    pub fn only_fills(&self) -> bool {
        let is_harmless =
            |one: &Surveyed| one.moves.new_relation.is_some() && !matches!(one.weight, Weight::Impossible(_));
        let drops_view = |one: &Surveyed| one.statement.verb == Verb::Drop && !one.moves.beneath.is_empty();
        self.heavy().all(is_harmless) && !self.statements.iter().any(|one| one.locks_tables() || drops_view(one))
    }

    /// Fails for a statement that no route can take.
    pub fn check(&self) -> Attempt<()> {
        if let Some(doubt) = &self.doubt {
            return Err(Stop::Doubt(doubt.clone()));
        }
        for Surveyed { statement, weight, .. } in &self.statements {
            let cause = match weight {
                Weight::Impossible(obstacles) => return Err(Stop::Obstacles(obstacles.clone())),
                _ if statement.needs_no_transaction() => "cannot run inside a transaction",
                _ if statement.verb == Verb::Savepoint => {
                    return Err(Stop::with_remedy(statement, "controls the transaction", "Remove it."));
                }
                _ if statement.verb == Verb::SetTransaction => "sets the transaction's mode",
                _ if matches!(statement.kind, Kind::Setting { .. })
                    && !statement.only_tunes()
                    && !statement.sets_replication_role() =>
                {
                    "changes a setting between two changes, which run under one set of settings"
                }
                _ => continue,
            };
            return Err(Stop::at(statement, cause));
        }
        Ok(())
    }
}
