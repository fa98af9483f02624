//! Refuses to run a statement in a session that lacks a temporary object or a setting which the statement relies on.
//!
//! There a name could stand for another object. A rerun has a new session, and so has the worker of a registered change.

use serde_json::json;

use super::Coordinator;
use crate::error::SqlState;
use crate::plan::{Script, Unit};
use crate::schema::Code;
use crate::sql::{Ident, Kind, Statement, Temporaries, settings_made_by};
use crate::{Class, Error, Result};

impl Coordinator<'_> {
    /// Fails if the statements that are `left` rely on what an earlier run's statements have left in its session.
    pub(super) async fn ensure_session_lacks_nothing(&mut self, done: &[Statement], left: &[Statement]) -> Result<()> {
        let (mut lost, bodies) = (Temporaries::default(), self.bodies_called_by(done).await?);
        let code = done.iter().filter(|one| runs_code(one)).map(|one| &one.sql).chain(&bodies);
        if let Some(name) = code.flat_map(|code| settings_made_by(code)).find(|name| is_needed(name, left)) {
            return Err(unset(&name));
        }
        for sql in bodies.iter().chain(done.iter().map(|statement| &statement.sql)) {
            lost.follow(sql);
        }
        if lost.is_empty() {
            return Ok(());
        }
        if let Some((name, statement)) = first_missed(&mut lost, left) {
            return Err(ended(&name).at(&statement.location));
        }
        let bodies = self.bodies_called_by(left).await?;
        bodies.iter().find_map(|body| lost.missed_by(body)).map_or(Ok(()), |name| Err(ended(&name)))
    }

    async fn bodies_called_by(&mut self, statements: &[Statement]) -> Result<Vec<String>> {
        let callers = statements.iter().filter(|one| runs_code(one));
        let texts: Vec<String> = callers.map(|one| one.sql.replace(['$', '\''], " ")).collect();
        if texts.is_empty() {
            return Ok(Vec::new());
        }
        self.session.execute("BEGIN").await?;
        let code = Code::of(&mut self.session, &texts).await;
        self.session.rollback().await?;
        Ok(code?.bodies)
    }

    /// Fails if statements that are about to be handed to a worker name a temporary object of this session.
    pub(super) async fn ensure_worker_sees_all(&mut self, statements: &[Statement]) -> Result<()> {
        const NAMES: &str = "
            SELECT to_jsonb((pg_identify_object_as_address(classid, objid, 0)).object_names[2]) FROM pg_depend
            WHERE refclassid = 'pg_namespace'::regclass AND refobjid = pg_my_temp_schema() AND $1 IS NOT NULL";
        let names: Vec<Option<Ident>> = self.session.json(NAMES, json!([])).await?;
        match first_missed(&mut names.into_iter().flatten().collect(), statements) {
            Some((name, statement)) => Err(out_of_reach(&name).at(&statement.location)),
            None => Ok(()),
        }
    }
}

/// Marks each registered change that would share a temporary object with the rest of the script.
pub(super) fn refuse_shared(script: &mut Script) {
    let mut own = Temporaries::default();
    for unit in &script.units {
        let Some(range) = unit.changes() else { continue };
        let statements = script.statements.get(range.clone()).unwrap_or_default();
        let is_registered =
            |class| matches!(unit, Unit::Change(_)) && matches!(class, Class::Online | Class::Transform);
        let Some(first) = script.plans.get_mut(range.start).filter(|first| is_registered(first.plan.class)) else {
            statements.iter().for_each(|statement| own.follow(&statement.sql));
            continue;
        };
        let mut workers = Temporaries::default();
        statements.iter().for_each(|statement| workers.follow(&statement.sql));
        let later = script.statements.get(range.end..).unwrap_or_default();
        let missed = first_missed(&mut own.clone(), statements).or_else(|| first_missed(&mut workers, later));
        if let Some((name, statement)) = missed {
            first.plan.refusal = Some(out_of_reach(&name).at(&statement.location));
        }
    }
}

fn runs_code(statement: &Statement) -> bool {
    statement.is_change() && statement.verb.runs_code()
}

/// Whether a change among the statements comes before any that sets this.
fn is_needed(setting: &str, statements: &[Statement]) -> bool {
    let sets_it = |statement: &Statement| matches!(&statement.kind, Kind::Setting { name: Some(name) } if name.to_lowercase().starts_with(setting));
    statements.iter().take_while(|one| !sets_it(one)).any(Statement::is_change)
}

fn unset(name: &str) -> Error {
    Error::failed(format!("cannot go on without the setting {name}, which code in the earlier run has made"))
        .with_sqlstate(SqlState::ObjectNotInPrerequisiteState)
        .with_hint("Put a SET of it before the first statement that has not run.")
}

fn first_missed<'a>(absent: &mut Temporaries, statements: &'a [Statement]) -> Option<(Ident, &'a Statement)> {
    statements.iter().find_map(|statement| Some((absent.missed_by(&statement.sql)?, statement)))
}

fn ended(name: &Ident) -> Error {
    Error::failed(format!("cannot go on without temporary object {name}, which ended with the earlier run"))
        .with_sqlstate(SqlState::ObjectNotInPrerequisiteState)
        .with_hint("Make the object again in the statements that have not run, before the first that uses it.")
}

fn out_of_reach(name: &Ident) -> Error {
    Error::refused(format!("cannot share temporary object {name} between an online change and the rest of the script"))
        .with_detail("An online change runs in a session of its own.")
        .with_hint("Make it an ordinary object, and drop it at the end of the script.")
}
