//! A `DROP TABLE` that can be undone. The table and its views are moved into working schemas, and its foreign keys to
//! other tables are dropped. The registry gets a way back, so that it is shown, taken, discarded and expired as any other.

use itertools::Itertools;
use serde_json::json;
use uuid::Uuid;

use crate::Result;
use crate::db::{Relation, Session, Settings, citus, pinned_plpgsql};
use crate::model::{Dropped, Moved, Obstacle, Tuning, schemas};
use crate::registry::FORMAT;
use crate::sql::{Clause, Literal, Name, ObjectKind, Statement, Verb};

const WITHOUT: &str = "Drop it first, or drop the table without --keep-old.";

/// A drop, as it is planned.
#[derive(Debug)]
pub(crate) struct Aside {
    pub oid: u32,
    /// The survey as the server gave it, which must still hold under the locks.
    survey: serde_json::Value,
    pub spec: Dropped,
}

impl Aside {
    /// There is none unless the statements drop a table, and beside that do no more than record a migration.
    /// `history` is the table in which a folder's tool does that.
    pub async fn plan(
        session: &mut Session,
        statements: &[Statement],
        history: Option<&Name>,
    ) -> Result<Option<(Self, Vec<Obstacle>)>> {
        let is_own =
            |statement: &&Statement| statement.is_change() && !statement.is_implied && !statement.keeps_history();
        let Ok(statement) = statements.iter().filter(is_own).exactly_one() else { return Ok(None) };
        let path = statement.paths().next().filter(|_| statement.is(Verb::Drop, ObjectKind::Table));
        let Some(path) = path else { return Ok(None) };
        let Some(table) = session.resolve_one(path).await?.filter(Relation::is_table) else { return Ok(None) };
        let records = statements.iter().filter(|statement| statement.records_migration());
        let written = session.resolve(records.filter_map(Statement::written_table)).await?;
        let histories = written.into_iter().flatten().map(|table| table.name).chain(history.cloned()).collect();
        let survey: serde_json::Value = session.scalar(&survey_of(table.oid)).await?;
        let spec = Dropped { histories, ..serde_json::from_value(survey.clone())? };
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

    /// What runs in the place of `drop`, once the working schemas are there. The drop is first tried and rolled back, so that it fails where plain DDL would.
    pub fn sql(&self, id: Uuid, drop: &Statement) -> String {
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
        let moves = spec
            .moved
            .iter()
            .map(|Moved { name, .. }| format!("ALTER TABLE {name} SET SCHEMA {};", spec.place(id, name).schema));
        let work: String = keys.chain(moves).collect();
        format!("DO {}", Literal(&format!("BEGIN {trial} {check} {work} END")))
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
