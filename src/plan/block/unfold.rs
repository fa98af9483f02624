//! Puts the statements that a `DO` block guards in its place, where its choices can be known beforehand.

use std::collections::BTreeSet;

use serde_json::json;

use super::catalogs::as_it_will_be;
use super::effects::Effects;
use super::stop::{Attempt, Stop};
use super::survey::Surveyed;
use super::surveyor::{Surveyor, perform};
use super::trees::Tree;
use crate::Result;
use crate::db::Session;
use crate::schema::Code;
use crate::sql::{Branch, Guarded, Ident, Literal, Source, Statement, implied};

/// A condition runs again under the locks of the last step, so a slower one is not taken.
const PATIENCE: &str = "500ms";

/// The words that may stand before a bracket in a condition.
const KNOWN_CALLS: &str = "and any coalesce count current_database current_schema exists from in join lower not on or \
    select to_regclass to_regtype upper where";

/// The block's choices, unless it is better left as it is. `later` are the statements that follow it.
fn choices(statement: &Statement, later: &[Statement]) -> Option<Guarded> {
    let body = statement.plpgsql_body()?;
    let source = Source::new(&body);
    let is_used = |name: &Ident| later.iter().any(|later| later.may_name_type(name));
    statement.guarded().filter(|_| !source.only_declares() || source.declared().iter().any(is_used))
}

impl Surveyor<'_> {
    /// Adds the statements that will run. It adds nothing, and says so, if the first choice cannot be known.
    pub(super) async fn unfold(
        &mut self,
        session: &mut Session,
        block: &Statement,
        later: &[Statement],
    ) -> Attempt<bool> {
        let Some(guarded) = choices(block, later) else { return Ok(false) };
        if !guarded.swallows.is_empty() {
            match self.is_swallowed(session, &guarded).await? {
                None => return Ok(false),
                Some(true) => return Ok(true),
                Some(false) => {}
            }
        }
        let (mut left, mut has_begun) = (Vec::from_iter(guarded.body.into_iter().rev()), false);
        while let Some(branch) = left.pop() {
            match branch {
                Branch::Plain(statement) => {
                    for part in statement.apart()? {
                        self.add(session, part).await?;
                    }
                }
                Branch::If { condition, then, otherwise } => match self.decide(session, block, &condition).await? {
                    Some(holds) => left.extend(if holds { then } else { otherwise }.into_iter().rev()),
                    None if has_begun => {
                        return Err(Stop::at(block, "has a condition that cannot be known beforehand"));
                    }
                    None => return Ok(false),
                },
            }
            has_begun = true;
        }
        Ok(true)
    }

    /// Whether the statements raise an error at which the block undoes them.
    async fn is_swallowed(&self, session: &mut Session, guarded: &Guarded) -> Result<Option<bool>> {
        if self.is_uncertain {
            return Ok(None);
        }
        session.execute("SAVEPOINT guarded").await?;
        let mut outcome = Some(false);
        for statement in Branch::flatten(&guarded.body).0 {
            outcome = match perform(session, self.replica, statement).await {
                Ok(true) => continue,
                Ok(false) => None,
                Err(error) if error.is_transient() => return Err(error),
                Err(error) => Some(error.sqlstate().is_some_and(|code| guarded.swallows.contains(&code))),
            };
            break;
        }
        session.undo("guarded").await.map(|()| outcome)
    }

    /// A condition may ask the catalog, or tables that the transaction has given nothing but new rows.
    async fn decide(&mut self, session: &mut Session, block: &Statement, condition: &str) -> Result<Option<bool>> {
        let source = Source::new(condition);
        let is_known = |call: &Ident| KNOWN_CALLS.split_whitespace().any(|known| known == call.as_str());
        if !source.calls().iter().all(is_known) {
            return Ok(None);
        }
        let mut tables = BTreeSet::new();
        for path in source.relations() {
            let found = self.replica.find(session, &path).await?;
            tables.insert(self.tree_of(session, found.as_ref()).await?);
        }
        let Some(tables) = tables.into_iter().collect::<Option<BTreeSet<Tree>>>().filter(|all| !all.is_empty()) else {
            let condition =
                if self.is_uncertain { None } else { as_it_will_be(session, self.replica, condition).await? };
            return match condition {
                Some(condition) => evaluate(session, "", &condition).await,
                None => Ok(None),
            };
        };
        let Some(inserts) = self.earlier_inserts(session, &tables).await? else { return Ok(None) };
        let holds = evaluate(session, &inserts, condition).await?;
        if let Some(holds) = holds {
            let effects = Effects::Known(Code::default());
            self.survey.statements.push(Surveyed {
                tables,
                effects,
                ..Surveyed::new(premise(block, condition, holds)?)
            });
        }
        Ok(holds)
    }

    /// What the transaction has done to the tables so far, if that is safe to try and undo.
    async fn earlier_inserts(&self, session: &mut Session, tables: &BTreeSet<Tree>) -> Result<Option<String>> {
        const RUNS_CODE: &str = "
            SELECT to_jsonb(true) FROM jsonb_array_elements_text($1) given JOIN pg_class ON oid = given::oid
            WHERE relhastriggers OR relhasrules";
        let mut inserts = String::new();
        for earlier in self.survey.statements.iter().filter(|earlier| !earlier.statement.is_implied) {
            let draws = !matches!(&earlier.effects, Effects::Known(code) if code.sequences.is_empty());
            match earlier.statement.filled_table() {
                _ if earlier.effects.is_unknown() => return Ok(None),
                _ if earlier.tables.is_disjoint(tables) => {}
                Some(_) if !draws => inserts += &format!("{}\n;", earlier.statement.sql),
                _ => return Ok(None),
            }
        }
        let members = self.survey.trees.members(tables);
        Ok((inserts.is_empty() || session.json::<bool>(RUNS_CODE, json!(members)).await?.is_empty()).then_some(inserts))
    }
}

async fn evaluate(session: &mut Session, first: &str, condition: &str) -> Result<Option<bool>> {
    let sql = format!(
        "SAVEPOINT condition; SET LOCAL statement_timeout = '{PATIENCE}'; {first} SELECT ({condition}\n) IS TRUE"
    );
    let holds = session.scalar_as_user(&sql).await;
    session.undo("condition").await.map(|()| holds.ok())
}

/// The statement that stands in the condition's place, and fails if that has come to differ.
fn premise(block: &Statement, condition: &str, holds: bool) -> Result<Statement> {
    let message =
        format!("the condition of the DO block at {} has changed since the change was planned", block.location);
    let body = format!(
        "BEGIN IF (({condition}\n) IS TRUE) IS NOT {holds} THEN RAISE USING MESSAGE = {}, HINT = 'Apply it again.'; END IF; END",
        Literal(&message)
    );
    implied(&format!("DO {}", Literal(&body)), block)
}
