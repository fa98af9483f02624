//! Asks the server what an expression does: whether it is volatile, and what its one value is.

use crate::Result;
use crate::db::Session;
use crate::model::Constants;
use crate::sql::{Ident, Literal, Name, Renamer, clock_readings, splice};

pub(in crate::plan) struct Evaluator<'a> {
    pub session: &'a mut Session,
    renamer: &'a Renamer,
    constants: &'a mut Constants,
    /// Whether each expression that has been asked about is volatile.
    known: Vec<(String, bool)>,
}

impl<'a> Evaluator<'a> {
    pub fn new(session: &'a mut Session, renamer: &'a Renamer, constants: &'a mut Constants) -> Self {
        Self { session, renamer, constants, known: Vec::new() }
    }

    /// Plain DDL is one transaction, so `now()` and its kin have one value for all rows.
    pub async fn stop_clock(&mut self, expression: &str) -> Result<String> {
        let mut edits = Vec::new();
        for span in clock_readings(expression) {
            let reading = expression.get(span.clone()).unwrap_or_default();
            let kind: String = self.session.scalar(&format!("SELECT pg_typeof({reading})::text")).await?;
            edits.push((span, self.constant(reading, &kind).await?));
        }
        Ok(splice(expression, edits))
    }

    /// The planner folds a CTE into its query unless it calls a volatile function. `table` is the replica's.
    pub async fn is_volatile(&mut self, table: &Name, alias: &Ident, expression: &str) -> Result<bool> {
        if let Some((_, volatile)) = self.known.iter().find(|(known, _)| known == expression) {
            return Ok(*volatile);
        }
        let probe =
            format!("EXPLAIN WITH probe AS (SELECT {expression} FROM ONLY {table} AS {alias}) SELECT FROM probe");
        let plan: Vec<(String,)> = self.session.rows_as_user(&probe).await?;
        let volatile = plan.iter().any(|(line,)| line.contains("CTE Scan on probe"));
        self.known.push((expression.to_owned(), volatile));
        Ok(volatile)
    }

    /// The expression's value when it is assigned to a column of the type, as a constant with real names.
    pub async fn constant(&mut self, expression: &str, type_name: &str) -> Result<String> {
        let key = self.renamer.to_real_prose(&format!("{expression}::{type_name}"));
        if let Some(constant) = self.constants.get(&key) {
            return Ok(constant.clone());
        }
        let schema = self.renamer.numbered(0);
        let sql = format!(
            "SAVEPOINT constant; CREATE TABLE {schema}.recast_constant (value {type_name});
             INSERT INTO {schema}.recast_constant VALUES ({expression});
             SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = iso_8601; SET LOCAL extra_float_digits = 3;
             SELECT CASE WHEN value IS DISTINCT FROM NULL THEN pg_catalog.concat(value) END FROM {schema}.recast_constant"
        );
        let value: Option<String> = self.session.scalar_as_user(&sql).await?;
        self.session.undo("constant").await?;
        let value = value.map_or("NULL".to_owned(), |text| Literal(&text).to_string());
        let constant = format!("({value}::{})", self.renamer.to_real_quoted(type_name));
        self.constants.insert(key, constant.clone());
        Ok(constant)
    }
}
