//! Finds the column and the row behind a conversion's error, which the server does not name.

use super::link::{Link, Mapped};
use super::{SyncSet, plpgsql};
use crate::Error;
use crate::db::Session;
use crate::model::Value;
use crate::runtime::Job;
use crate::sql::Literal;

/// The change has failed already, so the search must not put its end off for long.
const PATIENCE: &str = "20s";

impl SyncSet {
    /// Looks among the rows that wait to be replayed.
    pub async fn name_logged_misfit(&self, job: &Job<'_>, session: &mut Session, error: Error) -> Error {
        for (number, link) in self.links.iter().enumerate() {
            let keys = link.key.in_log();
            let is_logged = format!(
                "EXISTS (SELECT FROM (SELECT {keys} FROM {} UNION ALL
                                      SELECT {keys} FROM {} WHERE link OPERATOR(pg_catalog.=) {number}) recast_log
                         WHERE {})",
                link.recorder.log,
                link.evicted,
                link.source_matches("recast_log")
            );
            if let Some(misfit) = link.find_misfit(job, session, &is_logged, &error).await {
                return error.noting(&misfit);
            }
        }
        error
    }
}

impl Link {
    /// A sentence on the first row that meets `condition` and raises the same error, if there is one.
    pub async fn find_misfit(
        &self,
        job: &Job<'_>,
        session: &mut Session,
        condition: &str,
        error: &Error,
    ) -> Option<String> {
        let code = error.sqlstate().filter(|_| !error.is_transient())?;
        let search = self.search(condition, code)?;
        let sql = format!(
            "{}; SET LOCAL statement_timeout = '{PATIENCE}'; DO {search};
             SELECT NULLIF(pg_catalog.current_setting('recast.misfit', true), '')",
            job.begin()
        );
        session.rollback().await.ok()?;
        let found = session.scalar_as_user::<Option<String>>(&sql).await;
        session.rollback().await.ok()?;
        found.inspect_err(|error| tracing::debug!(%error, "could not find the row at fault")).ok()?
    }

    /// Converts one value at a time. The variables outlive the error, so one handler serves all rows.
    fn search(&self, condition: &str, code: &str) -> Option<String> {
        let (alias, table) = (&self.alias, &self.from.name);
        let is_converted = |mapped: &&Mapped| !mapped.is_unconverted && !matches!(mapped.value, Value::Drawn(_));
        let trial = |mapped: &Mapped| {
            format!(
                "recast_column := {};
                 DECLARE recast_value {} := (SELECT {}\n FROM ONLY {table} AS {alias}
                                             WHERE {alias}.ctid OPERATOR(pg_catalog.=) recast_place);
                 BEGIN END;",
                Literal(&mapped.column.to_string()),
                mapped.type_name,
                mapped.expression()
            )
        };
        let trials: String = self.columns.iter().filter(is_converted).map(trial).collect();
        let values = self.key.list(|_, value| format!("{alias}.{}", value.source));
        let sentence = "It comes from column %s of %s, in the row with (%s)=(%s).";
        let body = format!(
            "FOR recast_place, recast_key IN
                 SELECT {alias}.ctid, pg_catalog.concat_ws(', ', {values}) {}
             LOOP {trials} recast_column := NULL; END LOOP;
             EXCEPTION WHEN SQLSTATE {} THEN
                 IF recast_column IS NOT NULL THEN
                     PERFORM pg_catalog.set_config('recast.misfit',
                         pg_catalog.format('{sentence}', recast_column, {}, {}, recast_key), true);
                 END IF;",
            self.source_rows(condition),
            Literal(code),
            Literal(&table.plain()),
            Literal(&self.key.names())
        );
        let variables = "recast_place pg_catalog.tid; recast_key pg_catalog.text; recast_column pg_catalog.text;";
        (!trials.is_empty() && self.joined.is_none()).then(|| plpgsql(variables, &body))
    }
}
