//! Turns expressions into functions, and tries each on the server.

use std::collections::BTreeMap;

use crate::Result;
use crate::db::{Session, with_schema_first};
use crate::model::{Blueprint, Column, Reversal, Table, schemas};
use crate::sql::{Ident, list, parse};

pub(super) struct Routines<'a> {
    pub session: &'a mut Session,
    /// Stands for [`schemas::MADE`], and holds the trials.
    scratch: Ident,
    pub all: Vec<String>,
    /// What has come of each trial, since all partitions ask the same.
    tried: BTreeMap<String, Result<usize, String>>,
}

impl<'a> Routines<'a> {
    /// Makes the types that the change would make, in the open transaction.
    pub async fn open(session: &'a mut Session, blueprint: &Blueprint) -> Result<Self> {
        let scratch = Ident::new(schemas::rehearsal_prefix());
        session.execute(&format!("CREATE SCHEMA {scratch}; SET LOCAL check_function_bodies = off")).await?;
        for sql in blueprint.block.iter().flat_map(|rest| &rest.early) {
            if parse(sql, None)?.iter().all(|one| one.filled_table().is_none()) {
                session.execute(&with_schema_first(&scratch, &sql.replace(schemas::MADE, scratch.as_str()))).await?;
            }
        }
        Ok(Self { session, scratch, all: Vec::new(), tried: BTreeMap::new() })
    }

    /// The number of the routine that gives `column` from some columns of `from`, or else why there can be none.
    ///
    /// A type that takes the value by assignment gets it so, since a cast would cut what is too long.
    pub async fn add(
        &mut self,
        expression: &str,
        (from, reads): (&Table, &[Ident]),
        column: &Column,
    ) -> Result<Result<usize, String>> {
        let parameters = reads.iter().filter_map(|name| from.column(name));
        let parameters = list(parameters.map(|column| format!("{} {}", column.name, column.type_name)));
        let (kind, value) = (&column.type_name, format!("({expression}\n)"));
        let routine = |body: String| format!("({parameters}) RETURNS {kind} RETURN {body}");
        let assigned = routine(value.clone());
        if let Some(known) = self.tried.get(&assigned) {
            return Ok(known.clone());
        }
        let mut outcome = self.try_to_add(assigned.clone()).await?;
        for cast in [format!("CAST({value} AS {kind})"), format!("CAST(CAST({value} AS pg_catalog.text) AS {kind})")] {
            if outcome.is_err() {
                outcome = self.try_to_add(routine(cast)).await?.or(outcome);
            }
        }
        self.tried.insert(assigned, outcome.clone());
        Ok(outcome)
    }

    /// For a routine that names a sequence which is yet to be made.
    pub fn add_untried(&mut self, routine: String) -> usize {
        self.all.iter().position(|other| *other == routine).unwrap_or_else(|| {
            self.all.push(routine);
            self.all.len() - 1
        })
    }

    async fn try_to_add(&mut self, routine: String) -> Result<Result<usize, String>> {
        let sql = Reversal::define_routine(&self.scratch, 0, &routine.replace(schemas::MADE, self.scratch.as_str()));
        self.session.execute("SAVEPOINT routine; SET LOCAL check_function_bodies = on").await?;
        let made = self.session.execute(&sql).await;
        self.session.undo("routine").await?;
        match made {
            Ok(_) => Ok(Ok(self.add_untried(routine))),
            Err(error) if error.is_transient() => Err(error),
            Err(error) => Ok(Err(error.message().to_owned())),
        }
    }
}
