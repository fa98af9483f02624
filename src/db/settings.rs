//! The session settings that give a statement its meaning.
//!
//! A session starts with the settings that psql would have, and `RESET` returns to them. Here is
//! what has been set on top of those, and what a worker with another login needs of them.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sqlx::types::Json;
use sqlx::{AssertSqlSafe, Executor, PgPool};

use super::{Session, pinned, search_path};
use crate::sql::{Ident, Literal};
use crate::{Error, Result};

const SEARCH_PATH: &str = "search_path";
const ABBREVIATIONS: &str = "timezone_abbreviations";
/// They decide how a value is read, converted or printed.
const MEANINGFUL: [&str; 14] = [
    "timezone",
    ABBREVIATIONS,
    "datestyle",
    "intervalstyle",
    "extra_float_digits",
    "bytea_output",
    "lc_monetary",
    "lc_numeric",
    "lc_time",
    "default_text_search_config",
    "xmlbinary",
    "xmloption",
    "array_nulls",
    "transform_null_equals",
];
/// They narrow what the session may set, so they come last, and in this order.
const ROLES: [&str; 2] = ["session_authorization", "role"];

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Settings {
    values: BTreeMap<String, String>,
}

impl Settings {
    /// What the connections of a caller's pool have set, as in `after_connect`.
    pub async fn of_pool(pool: &PgPool) -> Result<Self> {
        let mut transaction = pool.begin().await?;
        transaction.execute(AssertSqlSafe(search_path::pin(true))).await?;
        let query = sqlx::query_scalar(include_str!("session_settings.sql")).bind(json!([]));
        let rows: Vec<Json<(String, String)>> = query.fetch_all(&mut *transaction).await?;
        transaction.rollback().await?;
        Ok(Self { values: rows.into_iter().map(|row| row.0).collect() })
    }

    /// Gives `session` the `values` that another session had, and returns those that it lacked.
    pub async fn adopt(session: &mut Session, values: &BTreeMap<String, String>) -> Result<Self> {
        const DIFFERING: &str = "
            SELECT jsonb_build_array(key, value) FROM jsonb_each_text($1)
            WHERE key = 'search_path' OR current_setting(key, true) IS DISTINCT FROM value";
        let differing: Vec<(String, String)> = session.json(DIFFERING, json!(values)).await?;
        let settings = Self { values: differing.into_iter().collect() };
        settings.apply(session).await?;
        Ok(settings)
    }

    pub(super) fn with_search_path(mut self, path: Option<String>) -> Self {
        self.values.extend(path.map(|path| (SEARCH_PATH.to_owned(), path)));
        self
    }

    pub(super) fn with_schema_first(self, schema: &Ident) -> Self {
        let rest = self.values.get(SEARCH_PATH).filter(|path| !path.trim().is_empty());
        let path = rest.map_or(schema.to_string(), |rest| format!("{schema}, {rest}"));
        self.with_search_path(Some(path))
    }

    /// Adds what a pooler has set for the login. It passes `PGTZ` and the like on with `SET`, which
    /// the `RESET ALL` of [`restore`](Self::restore) would undo.
    pub(super) async fn learn(session: &mut Session, mut given: Self) -> Result<Self> {
        const SET_BY_POOLER: &str = "
            SELECT lower(name), current_setting(name) FROM pg_settings
            WHERE source = 'session' AND name IN ('TimeZone', 'DateStyle', 'IntervalStyle')
            UNION ALL SELECT 'search_path', current_setting('recast.search_path')";
        for (name, value) in session.rows::<(String, String)>(SET_BY_POOLER).await? {
            given.values.entry(name).or_insert(value);
        }
        Ok(given)
    }

    pub(super) async fn apply(&self, session: &mut Session) -> Result<()> {
        const SQL: &str = "
            SELECT pg_catalog.set_config(name, value, false)
            FROM ROWS FROM (pg_catalog.unnest($1), pg_catalog.unnest($2)) setting (name, value)";
        let values = self.values.iter().sorted_by_key(|(name, _)| ROLES.iter().position(|role| role == name));
        let (names, values): (Vec<_>, Vec<_>) = values.map(|(name, value)| (name.as_str(), value.as_str())).unzip();
        sqlx::query(SQL).bind(names).bind(values).execute(session.connection()).await?;
        Ok(())
    }

    /// Returns a session to these settings, whatever a script has set since.
    pub async fn restore(&self, session: &mut Session) -> Result<()> {
        session.execute("RESET SESSION AUTHORIZATION; RESET ROLE; RESET ALL").await?;
        session.set_baseline().await?;
        self.apply(session).await
    }

    /// These settings after `session` has run a `SET` or `RESET` of `name`.
    pub async fn after_set(&self, session: &mut Session, name: Option<&str>) -> Result<Self> {
        session.execute("SET client_encoding = 'UTF8'").await?;
        if !session.scalar::<bool>("SELECT current_setting('standard_conforming_strings')::bool").await? {
            return Err(Error::refused("cannot run with standard_conforming_strings off")
                .with_hint("Remove the SET, and write strings that use backslash escapes as E'...'."));
        }
        if session.is_citus()
            && session.scalar("SELECT current_setting('citus.propagate_set_commands') <> 'none'").await?
        {
            return Err(Error::refused("cannot run with citus.propagate_set_commands on")
                .with_hint("Remove the SET. pgrecast passes its lock timeout to the workers by itself."));
        }
        let name = name.unwrap_or_default().to_lowercase();
        let custom = self.values.keys().map(String::as_str).chain([name.as_str()]).filter(|name| name.contains('.'));
        Self::default().with_session(session, &custom.collect::<Vec<_>>()).await
    }

    /// These settings with all that a worker elsewhere needs in order to read a statement alike.
    pub async fn for_worker(&self, session: &mut Session) -> Result<Self> {
        let custom: Vec<_> = self.values.keys().map(String::as_str).collect();
        let names = [custom.as_slice(), &MEANINGFUL].concat();
        self.clone().with_session(session, &names).await
    }

    async fn with_session(mut self, session: &mut Session, also: &[&str]) -> Result<Self> {
        let rows: Vec<(String, String)> = session.json(include_str!("session_settings.sql"), json!(also)).await?;
        self.values.extend(rows);
        Ok(self)
    }

    /// The first setting that may give a statement another meaning here than in `other`, with its value here.
    pub fn first_difference<'a>(&'a self, other: &'a Self) -> Option<(&'a str, Option<&'a str>)> {
        let only_tunes = |name: &str| crate::sql::only_tunes(name) || name.starts_with("recast.");
        let mut names = self.values.keys().chain(other.values.keys());
        let name = names.find(|name| !only_tunes(name) && self.values.get(*name) != other.values.get(*name))?;
        Some((name, self.values.get(name).map(String::as_str)))
    }

    /// Statements that give the named settings their values here, until the transaction ends.
    pub fn set_locally(&self, names: &[&str]) -> String {
        let value = |name: &str| self.values.get(name).map_or("DEFAULT".to_owned(), |value| Literal(value).to_string());
        names.iter().map(|name| format!("SET LOCAL {name} TO {};", value(name))).collect()
    }

    /// For a function that a worker makes, and that must convert alike in any session: its `SET`
    /// clauses, and a condition on the one setting that is too slow to set for each call.
    pub fn for_function(&self) -> (String, String) {
        let clauses =
            MEANINGFUL.iter().filter(|name| **name != ABBREVIATIONS).map(|name| format!(" SET {name} FROM CURRENT"));
        let abbreviations = Literal(self.values.get(ABBREVIATIONS).map_or("Default", String::as_str));
        let check = format!("pg_catalog.current_setting('{ABBREVIATIONS}') OPERATOR(pg_catalog.=) {abbreviations}");
        (clauses.collect(), check)
    }

    /// `sql`, run pinned in mid-transaction with the role that the connection began with. A script's
    /// `SET ROLE` is for its own statements, and that role need have no rights on the catalog.
    pub fn as_login(&self, sql: &str) -> String {
        let sql = pinned(sql);
        let roles = ROLES.iter().filter_map(|name| Some((name, Literal(self.values.get(*name)?))));
        let back: String = roles.map(|(name, value)| format!("; SET LOCAL {name} = {value}")).collect();
        if back.is_empty() {
            return sql;
        }
        format!("SET LOCAL session_authorization TO DEFAULT; SET LOCAL role TO DEFAULT; {sql}{back}")
    }
}
