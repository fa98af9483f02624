//! The session settings that give a statement its meaning.
//!
//! sqlx sends `TimeZone=UTC` and `DateStyle=ISO, MDY` when it connects, which hides what the
//! server would have chosen. Left so, `timestamp` to `timestamptz` would differ from psql.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::json;
use sqlx::{PgConnection, PgPool};

use super::Session;
use crate::{Error, Result};

const TIME_ZONE: &str = "timezone";
const DATE_STYLE: &str = "datestyle";
/// They narrow what the session may set, so they come last, and in this order.
const ROLES: [&str; 2] = ["session_authorization", "role"];

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Settings {
    values: BTreeMap<String, String>,
    /// Those of the two hidden settings that could not be learned.
    unknown: BTreeSet<String>,
}

impl Settings {
    /// What the connections of a caller's pool have set, as in `after_connect`.
    pub async fn of_pool(pool: &PgPool) -> Result<Self> {
        Self::default().with_session(&mut *pool.acquire().await?, &[]).await
    }

    /// Adds the two hidden settings to `self`, from the sources that the server ranks highest.
    pub(super) async fn learn(session: &mut Session, startup_options: Option<&str>, mut given: Self) -> Result<Self> {
        let from_environment = json!({
            TIME_ZONE: std::env::var("PGTZ").ok(),
            DATE_STYLE: std::env::var("PGDATESTYLE").ok(),
        });
        let input = json!({"environment": from_environment, "options": startup_options});
        let found: Vec<(String, Option<String>, bool)> =
            session.json(include_str!("hidden_settings.sql"), input).await?;
        for (name, value, may_read_files) in found {
            if given.values.contains_key(&name) {
                continue;
            }
            let value = match value {
                None if may_read_files => session.json(include_str!("server_setting.sql"), json!(name)).await?.pop(),
                value => value,
            };
            match value {
                Some(value) => drop(given.values.insert(name, value)),
                None => drop(given.unknown.insert(name)),
            }
        }
        if given.unknown.contains(TIME_ZONE) {
            // initdb sets both zones alike. Analysed statements that depend on it are still refused.
            given.values.insert(TIME_ZONE.to_owned(), session.scalar("SHOW log_timezone").await?);
        }
        Ok(given)
    }

    pub(super) async fn apply(&self, session: &mut Session) -> Result<()> {
        let mut values: Vec<_> = self.values.iter().collect();
        values.sort_by_key(|(name, _)| ROLES.iter().position(|role| role == name));
        let (names, values): (Vec<_>, Vec<_>) = values.into_iter().map(|(n, v)| (n.as_str(), v.as_str())).unzip();
        sqlx::query("SELECT set_config(name, value, false) FROM unnest($1::text[], $2::text[]) s (name, value)")
            .bind(names)
            .bind(values)
            .execute(session.connection())
            .await?;
        Ok(())
    }

    /// Returns a session to these settings, whatever a script has set since.
    pub async fn restore(&self, session: &mut Session) -> Result<()> {
        session.execute("RESET SESSION AUTHORIZATION; RESET ROLE; RESET ALL").await?;
        session.set_baseline().await?;
        self.apply(session).await
    }

    /// These settings after `session` has run a `SET` or `RESET` of `name`. `base` is what psql
    /// would have started with, and so what a `RESET` means.
    pub async fn after_set(&self, session: &mut Session, name: Option<&str>, base: &Self) -> Result<Self> {
        session.execute("SET client_encoding = 'UTF8'").await?;
        if !session.scalar::<bool>("SELECT current_setting('standard_conforming_strings')::bool").await? {
            return Err(Error::refused("cannot run with standard_conforming_strings off")
                .with_hint("Remove the SET, and write strings that use backslash escapes as E'…'."));
        }
        let name = name.unwrap_or_default().to_lowercase();
        let custom = self.values.keys().map(String::as_str).chain([name.as_str()]).filter(|name| name.contains('.'));
        let mut next = Self { values: BTreeMap::new(), unknown: self.unknown.clone() };
        next = next.with_session(session.connection(), &custom.collect::<Vec<_>>()).await?;
        for hidden in [TIME_ZONE, DATE_STYLE] {
            if !next.values.contains_key(hidden) {
                next.values.extend(base.values.get(hidden).map(|value| (hidden.to_owned(), value.clone())));
                next.unknown.extend(base.unknown.get(hidden).cloned());
            } else if name.starts_with(hidden) {
                next.unknown.remove(hidden);
            }
        }
        next.apply(session).await?;
        Ok(next)
    }

    /// These settings with all that a worker elsewhere needs in order to read a statement alike.
    pub async fn for_worker(&self, session: &mut Session) -> Result<Self> {
        let custom: Vec<_> = self.values.keys().map(String::as_str).collect();
        let names = [custom.as_slice(), &["search_path", "intervalstyle"]].concat();
        self.clone().with_session(session.connection(), &names).await
    }

    async fn with_session(mut self, connection: &mut PgConnection, also: &[&str]) -> Result<Self> {
        let rows: Vec<(String, String)> =
            sqlx::query_as(include_str!("session_settings.sql")).bind(also).fetch_all(connection).await?;
        self.values.extend(rows);
        Ok(self)
    }

    pub fn knows_time_zone(&self) -> bool {
        !self.unknown.contains(TIME_ZONE)
    }

    pub fn knows_date_style(&self) -> bool {
        !self.unknown.contains(DATE_STYLE)
    }

    /// `sql`, run in mid-transaction with the role that the connection began with. A script's
    /// `SET ROLE` is for its own statements, and that role need have no rights on the catalog.
    pub fn as_login(&self, sql: &str) -> String {
        let roles = ROLES.iter().filter_map(|name| Some((name, crate::sql::Literal(self.values.get(*name)?))));
        let back: String = roles.map(|(name, value)| format!("; SET LOCAL {name} = {value}")).collect();
        if back.is_empty() {
            return sql.to_owned();
        }
        format!("SET LOCAL session_authorization TO DEFAULT; SET LOCAL role TO DEFAULT; {sql}{back}")
    }
}
