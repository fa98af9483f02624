//! A `DROP TABLE` that can be undone. The table and its views are moved into working schemas, and its foreign keys to
//! other tables are dropped. The registry gets a way back, so that it is shown, taken, discarded and expired as any other.

use serde_json::json;
use uuid::Uuid;

use crate::db::{Session, Settings, citus, pinned_plpgsql};
use crate::error::SqlState;
use crate::model::{Dropped, Moved, Obstacle, Tuning, schemas};
use crate::registry::FORMAT;
use crate::sql::{Clause, Literal, Name, ObjectKind, Statement, Verb, parse};
use crate::{Error, Result};

const WITHOUT: &str = "Drop it first, or drop the table without --keep-old.";

/// A drop, as it is planned.
#[derive(Debug)]
pub(crate) struct Aside {
    oid: u32,
    /// The survey as the server gave it, which must still hold under the locks.
    survey: serde_json::Value,
    spec: Dropped,
}

impl Aside {
    /// There is none unless the statement drops a table.
    pub async fn plan(session: &mut Session, statement: &Statement) -> Result<Option<(Self, Vec<Obstacle>)>> {
        let path = statement.paths().next().filter(|_| statement.is(Verb::Drop, ObjectKind::Table));
        let Some(path) = path else { return Ok(None) };
        let Some(table) = session.resolve_one(path).await? else {
            return Err(Error::failed(format!("table {path} does not exist")).with_sqlstate(SqlState::UndefinedTable));
        };
        if !table.is_table() {
            return Ok(None);
        }
        let survey: serde_json::Value = session.scalar(&survey_of(table.oid)).await?;
        let spec: Dropped = serde_json::from_value(survey.clone())?;
        let lost = |other| Obstacle::new(other, "would go with the table, and could not come back", WITHOUT);
        let mut obstacles = Vec::from_iter(spec.others.iter().map(lost));
        if statement.has(Clause::Several) || statement.paths().count() > 1 {
            obstacles.push(Obstacle::new("The statement", "drops several tables", "Drop them one at a time."));
        }
        if citus::has_any(session, &[table.oid]).await? {
            obstacles.push(Obstacle::new("The table", "is distributed", "Drop it without --keep-old."));
        }
        Ok(Some((Self { oid: table.oid, survey, spec }, obstacles)))
    }

    /// The tables that no unfinished change may be about to swap.
    pub fn beneath(&self) -> &[u32] {
        &self.spec.beneath
    }

    pub fn table(&self) -> Option<&Name> {
        self.spec.moved.first().map(|table| &table.name)
    }

    /// What runs in the place of `drop`. That is first tried and rolled back, so that it fails where plain DDL would.
    pub fn statements(&self, id: Uuid, drop: &Statement) -> Result<Vec<Statement>> {
        let (spec, id) = (&self.spec, schemas::way_back(id));
        let trial = format!(
            "BEGIN EXECUTE {}; RAISE SQLSTATE 'RC000'; EXCEPTION WHEN SQLSTATE 'RC000' THEN NULL; END;",
            Literal(&drop.sql)
        );
        let check = pinned_plpgsql(&format!(
            "IF ({}) <> {}::jsonb THEN
                 RAISE serialization_failure USING MESSAGE = 'what depends on the table has changed since the plan', HINT = 'Run the command again.';
             END IF;",
            survey_of(self.oid),
            Literal(&self.survey.to_string())
        ));
        let keys = spec.keys.iter().map(|key| format!("ALTER TABLE {} DROP CONSTRAINT {};", key.child, key.name));
        let schemas = spec.schemas(id).map(|schema| format!("CREATE SCHEMA {schema};"));
        let moves = spec
            .moved
            .iter()
            .map(|Moved { name, .. }| format!("ALTER TABLE {name} SET SCHEMA {};", spec.place(id, name).schema));
        let work: String = keys.chain(schemas).chain(moves).collect();
        let mut statements = parse(&format!("DO {}", Literal(&format!("BEGIN {trial} {check} {work} END"))), None)?;
        statements.iter_mut().for_each(|own| (own.is_implied, own.location) = (true, drop.location.clone()));
        Ok(statements)
    }

    /// The statement that registers the way back.
    pub fn register_sql(&self, id: Uuid, drop: &Statement, settings: &Settings, tuning: &Tuning) -> String {
        let stored = Tuning { keep_old: None, is_aside: true, ..tuning.clone() };
        let [settings, stored, spec] =
            [json!(settings), json!(stored), json!(self.spec)].map(|value| Literal(&value.to_string()).to_string());
        format!(
            "INSERT INTO recast.registry (id, kind, state, table_name, statement, settings, tuning, spec, format, hold, progress, reverts, kept_until)
             VALUES ('{}', 'revert', 'ready', {}, {}, {settings}, {stored}, {spec}, {FORMAT}, true, 99, '{id}',
                     clock_timestamp() + make_interval(secs => {}))",
            schemas::way_back(id),
            Literal(&self.table().map(Name::plain).unwrap_or_default()),
            Literal(&format!("REVERT {}", drop.sql)),
            tuning.keep_old.unwrap_or_default().as_secs()
        )
    }
}

fn survey_of(table: u32) -> String {
    include_str!("aside.sql").replace("@TABLE@", &format!("'{table}'::oid"))
}
