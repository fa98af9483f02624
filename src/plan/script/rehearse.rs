//! Gives a script's statements their effect on its replica, for the plans of the statements that follow.

use std::collections::BTreeSet;

use super::mistakes;
use crate::Result;
use crate::db::Session;
use crate::error::SqlState;
use crate::plan::script_replica::ScriptReplica;
use crate::sql::{Clause, Ident, Kind, ObjectKind, Statement, Verb};

/// A script with more queries than this names its rows one by one, and the server is not asked about the rest.
const MOST_QUERIES: usize = 1000;

/// Why a script is planned.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// The server will soon judge each statement, so only those that a later plan depends on are tried.
    Run,
    /// Every statement is tried, and the plan fails where the run would on the schema alone.
    Show,
}

/// What the statements so far have made of the schema.
#[derive(Clone)]
pub(super) struct Scenery {
    pub purpose: Purpose,
    rebuilds_views: bool,
    /// It is made when the first statement needs it.
    pub replica: Option<ScriptReplica>,
    /// Whether a replica would take too much of the server's lock table, or more of it.
    pub is_crowded: bool,
    /// Whether an earlier statement could not be run, so that an error may be only ours.
    pub is_uncertain: bool,
    /// How many queries the server has been asked about.
    queries: usize,
}

impl Scenery {
    pub fn new(purpose: Purpose, rebuilds_views: bool) -> Self {
        Self { purpose, rebuilds_views, replica: None, is_crowded: false, is_uncertain: false, queries: 0 }
    }

    /// Runs the statement on the replica, if that is safe.
    pub async fn perform(&mut self, session: &mut Session, statement: &Statement, rest: &[Statement]) -> Result<()> {
        self.is_uncertain |= matches!(statement.kind, Kind::Cluster { index: Some(_) });
        let is_inert = matches!(statement.kind, Kind::Begin | Kind::Commit) || statement.kind.leaves_definitions();
        let is_query = matches!(statement.verb, Verb::Select | Verb::Insert | Verb::Update | Verb::Delete);
        self.queries += usize::from(is_query);
        self.is_uncertain |= self.queries > MOST_QUERIES;
        if self.purpose == Purpose::Show && self.is_faithful() {
            let checked = mistakes::check_unperformed(session, self.replica.as_ref(), statement).await;
            checked.map_err(|error| error.reworded(|text| self.to_real(text)))?;
        }
        if is_inert || statement.verb.annotates() || statement.verb == Verb::Analyze {
            return Ok(());
        }
        if is_query {
            self.is_uncertain = self.is_uncertain || may_change_schema(session, statement).await?;
            return Ok(());
        }
        if !ScriptReplica::is_safe(statement) {
            self.is_uncertain = true;
            return Ok(());
        }
        if self.replica.is_none() && !self.is_crowded {
            self.replica = ScriptReplica::make(session, rest).await?;
        }
        self.is_crowded = match &self.replica {
            Some(replica) => self.is_crowded || replica.is_full(session).await?,
            None => true,
        };
        let Some(replica) = self.replica.as_ref().filter(|_| !self.is_crowded) else {
            self.is_uncertain = true;
            return Ok(());
        };
        session.execute("SAVEPOINT performance").await?;
        let error = match replica.perform(session, statement).await {
            Ok(true) => {
                // The copy of a view may rest on a real materialized view, which the cascade has not reached.
                self.is_uncertain |= statement.is(Verb::Drop, ObjectKind::View) && statement.has(Clause::Cascade);
                return session.execute("RELEASE performance").await.map(drop);
            }
            Err(error) if error.is_transient() && !error.gave_way() => return Err(error),
            failed => failed.err().filter(|_| self.is_faithful()),
        };
        session.undo("performance").await?;
        self.is_uncertain = true;
        let Some(error) = error else { return Ok(()) };
        // Views can be in the way here, though the change itself will make them again.
        let may_be_a_view = error.is(SqlState::FeatureNotSupported) && self.rebuilds_views;
        if (statement.may_read_rows() && !may_be_a_view && !error.gave_way())
            || (self.purpose == Purpose::Show && mistakes::is_real(session, replica, statement, &error).await?)
        {
            return Err(error.reworded(|text| replica.to_real(text)));
        }
        Ok(())
    }

    /// Whether what the script has done so far is all on the replica, and that is like the real tables.
    pub fn is_faithful(&self) -> bool {
        !self.is_uncertain
            && self.replica.as_ref().is_none_or(|replica| !replica.has_flaws() && !replica.is_distributed())
    }

    pub fn to_real(&self, text: &str) -> String {
        self.replica.as_ref().map_or_else(|| text.to_owned(), |replica| replica.to_real(text))
    }
}

/// Whether a query may make or alter a table, by `SELECT INTO` or through the user's own code.
async fn may_change_schema(session: &mut Session, query: &Statement) -> Result<bool> {
    if query.has(Clause::Into) {
        return Ok(true);
    }
    let words: BTreeSet<Ident> = query.words();
    Ok(session.json::<bool>(include_str!("runs_code.sql"), serde_json::json!(words)).await?.contains(&true))
}
