//! Registers a change by compare-and-swap, or joins the one that is already there.

use std::time::Duration;

use sqlx::{AssertSqlSafe, Row};
use uuid::Uuid;

use super::{Coordinator, Outcome, Receipt, outcomes};
use crate::db::Backoff;
use crate::lease::Lease;
use crate::plan::{Planned, Way};
use crate::registry::{self, Claimant, Command, RECIPE, Registration, TRANSFORM};
use crate::schema::Fingerprint;
use crate::sql::{Statement, same_words};
use crate::{Class, Error, ErrorKind, Options, Result};

/// How often a registration is sent again when it gets no answer.
const RESENDS: u32 = 8;

fn text_of(statements: &[Statement]) -> String {
    statements.iter().map(|statement| statement.sql.as_str()).collect::<Vec<_>>().join(";\n")
}

impl Coordinator<'_> {
    /// The unfinished change that these very statements were registered as.
    pub(super) async fn find_twin(&mut self, statements: &[Statement]) -> Result<Option<Claimant>> {
        let Some(mention) = statements.iter().find(|one| one.may_read_rows()).and_then(Statement::target) else {
            return Ok(None);
        };
        let Some(target) = self.session.resolve_one(&mention.path).await? else { return Ok(None) };
        let (claimants, text) = (registry::claimants(self.db.pool(), &[target.table_oid]).await?, text_of(statements));
        Ok(claimants.into_iter().find(|other| other.ours && !other.ending && same_words(&other.statement, &text)))
    }

    pub(super) async fn join_twin(&mut self, statements: &[Statement]) -> Result<Option<Vec<Outcome>>> {
        let Some(Claimant { id, kind, .. }) = self.find_twin(statements).await? else { return Ok(None) };
        self.join(id, &kind, statements).await.map(Some)
    }

    /// Follows a change that an earlier call has registered, with this call's hold, window and limits.
    pub(super) async fn join(&self, id: Uuid, kind: &str, statements: &[Statement]) -> Result<Vec<Outcome>> {
        self.db.install(true).await?;
        tracing::info!(%id, "joining the unfinished {kind} of the same statement");
        let Options { throttle, window, hold, detach, .. } = self.options;
        let commands = [
            Some(Command::Throttle(throttle)),
            window.as_ref().map(|window| Command::Window(Some(window))),
            (kind == TRANSFORM && (*hold || !detach)).then_some(Command::Hold(*hold)),
        ];
        for command in commands.into_iter().flatten() {
            match registry::steer(self.db.pool(), &id.to_string(), command).await {
                // It has already taken effect.
                Err(error) if error.is("55000") => break,
                steered => steered?,
            };
        }
        let class = if kind == RECIPE { Class::Online } else { Class::Transform };
        Ok(outcomes(statements, class, Some(id), &self.follow(id).await?, &[]))
    }

    /// Says whether it registered. It does not if the tables are no longer as they were planned,
    /// or no longer locked.
    pub(super) async fn register(
        &mut self,
        statements: &[Statement],
        planned: &Planned,
        Receipt { id, origin, .. }: Receipt<'_>,
        leases: &[Lease],
    ) -> Result<bool> {
        let (kind, spec, tables) = match &planned.way {
            Way::Transform(blueprint) => (TRANSFORM, serde_json::to_value(blueprint)?, blueprint.claims()),
            Way::Recipe(recipe) => (RECIPE, serde_json::to_value(recipe)?, planned.tables.clone()),
            _ => return Ok(false),
        };
        let registration = Registration {
            id,
            origin,
            kind,
            table_name: &planned.table.as_ref().map(|table| table.plain()).unwrap_or_default(),
            statement: &text_of(statements),
            tables: &tables,
            spec,
            settings: &self.settings.for_worker(&mut self.session).await?,
            options: self.options,
        };
        let mut backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(2));
        for _ in 0..RESENDS {
            match self.swap_in(&registration, planned.fingerprint.as_ref(), leases).await {
                // It may have committed. Sending it again waits for that, and then finds its row.
                Err(error) if error.kind() == ErrorKind::Connection || error.gave_way() => backoff.pause().await,
                Err(error) if error.kind() == ErrorKind::LeaseLost => {
                    tracing::warn!("{}; trying again", error.message());
                    return Ok(false);
                }
                result => return result,
            }
        }
        Err(Error::new(ErrorKind::Connection, "could not learn whether the change was registered")
            .with_hint("Run the same command again: it joins the change if that is there."))
    }

    async fn swap_in(
        &self,
        registration: &Registration<'_>,
        fingerprint: Option<&Fingerprint>,
        leases: &[Lease],
    ) -> Result<bool> {
        let mut transaction = self.db.pool().begin().await?;
        let claimed = match registration.insert(&mut transaction).await {
            Err(error) if error.is("23505") => return Ok(false),
            claimed => claimed?,
        };
        if !claimed {
            return Ok(true);
        }
        for lease in leases {
            lease.fence(&mut transaction).await?;
        }
        let unchanged = format!("SELECT {}", fingerprint.map_or("true".to_owned(), Fingerprint::condition));
        if !sqlx::raw_sql(AssertSqlSafe(unchanged)).fetch_one(&mut *transaction).await?.try_get::<bool, _>(0)? {
            return Ok(false);
        }
        transaction.commit().await?;
        Ok(true)
    }
}
