//! Registers a change by compare-and-swap, or joins the one that is already there.

use std::time::Duration;

use sqlx::{AssertSqlSafe, Connection, PgConnection, Row};
use uuid::Uuid;

use super::unfinished::not_holdable;
use super::{Checkpoint, Coordinator, Outcome, Receipt, confinement};
use crate::db::{Backoff, ask};
use crate::error::SqlState;
use crate::lease::Lease;
use crate::model::{ChangeKind, Definition, Options, Recipe, Request, Step};
use crate::plan::{Planned, Strategy};
use crate::registry::{self, Change, Claimant, Command, Registration};
use crate::schema::Fingerprint;
use crate::sql::{Path, Statement, same_words, text_of};
use crate::{Class, Error, ErrorKind, Result};

/// How often a registration is sent again when it gets no answer.
const RESENDS: u32 = 8;
/// How often a table's lock may end before the registration.
const MOST_LAPSES: u32 = 5;

impl Coordinator<'_> {
    /// The unfinished change that these very statements were registered as.
    pub(super) async fn find_duplicate(&mut self, statements: &[Statement]) -> Result<Option<Claimant>> {
        let copies = self.options.tuning.rewrite || self.options.tuning.keep_old.is_some();
        let may_register = |one: &&Statement| statements.len() > 1 || one.may_read_rows() || copies;
        let paths: Vec<Path> = statements.iter().filter(may_register).filter_map(Statement::table).collect();
        // To cancel a submission is to cancel its change, which must therefore be nobody else's.
        if paths.is_empty() || self.submission.is_some() {
            return Ok(None);
        }
        let tables: Vec<u32> = self.session.resolve(&paths).await?.iter().flatten().map(|one| one.table_oid).collect();
        let (claimants, text) = (registry::claimants(self.db.pool(), &tables).await?, text_of(statements));
        Ok(claimants.into_iter().find(|other| other.ours && !other.ending && same_words(&other.statement, &text)))
    }

    /// Follows the change that an earlier call has made of the same statements, if there is one.
    pub(super) async fn join_duplicate(
        &mut self,
        statements: &[Statement],
        receipt: Receipt<'_>,
    ) -> Result<Option<Vec<Outcome>>> {
        let (id, kind, is_completed) = match self.find_duplicate(statements).await? {
            Some(Claimant { id, kind, .. }) => (id, kind, false),
            None => match self.find_unreported(statements, receipt.position).await? {
                Some(change) => (change.id, change.kind, change.is_completed),
                None => return Ok(None),
            },
        };
        self.ensure_same_settings(id).await?;
        self.ensure_joinable(id, &kind).await?;
        // A swap that is under way holds the change's row.
        while let Err(error) = ask!(self.db.pool(), |connection| record_join(connection, receipt.checkpoint, id)) {
            if !error.gave_way() {
                return Err(error);
            }
        }
        self.ledger.owe(id);
        self.rejoin(id, &kind, statements, is_completed).await.map(Some)
    }

    async fn ensure_joinable(&self, id: Uuid, kind: &ChangeKind) -> Result<()> {
        self.db.install(true).await?;
        if self.options.hold && *kind != ChangeKind::Transform {
            return Err(not_holdable());
        }
        if self.options.tuning.keep_old.is_some() && Change::read(self.db.pool(), id).await?.tuning.keep_old.is_none() {
            return Err(Error::refused(format!(
                "cannot keep the old tables of {kind} {id}, which was begun without --keep-old"
            ))
            .with_hint("Cancel it and apply the statement again, or leave --keep-old out."));
        }
        Ok(())
    }

    /// Follows a change that an earlier call has registered, with this call's hold, window and limits.
    pub async fn join(&mut self, id: Uuid, kind: &ChangeKind, statements: &[Statement]) -> Result<Vec<Outcome>> {
        self.ensure_joinable(id, kind).await?;
        tracing::info!(%id, "joining the {kind} of the same statement");
        // A submission must not undo how somebody has steered its change.
        if self.submission.is_none() {
            self.steer(id, kind).await?;
        }
        let class =
            if matches!(kind, ChangeKind::Recipe | ChangeKind::Batch) { Class::Online } else { Class::Transform };
        self.report(id, statements, class, Vec::new()).await
    }

    async fn steer(&self, id: Uuid, kind: &ChangeKind) -> Result<()> {
        registry::follow_lock_timeout(self.db, id, self.options).await?;
        let Options { throttle, window, hold, detach, .. } = self.options;
        let commands = [
            Some(Command::Throttle(throttle)),
            window.as_ref().map(|window| Command::Window(Some(window))),
            (*kind == ChangeKind::Transform && (*hold || !detach)).then_some(Command::Hold(*hold)),
        ];
        for command in commands.into_iter().flatten() {
            match registry::steer(self.db.pool(), &id.to_string(), command).await {
                // It has already taken effect.
                Err(error) if error.is(SqlState::ObjectNotInPrerequisiteState) => break,
                steered => steered?,
            };
        }
        Ok(())
    }

    /// The definition of the tables that the recipe may change, which a plain REINDEX does not.
    async fn read_definition(&mut self, recipe: &Recipe, tables: &[u32]) -> Result<Definition> {
        const OWN: &str = "SELECT to_jsonb(oid::bigint) FROM jsonb_array_elements_text($1) given
                           JOIN pg_class ON oid = given::oid WHERE relkind <> 't'";
        let is_plain = |step: &Step| matches!(step, Step::Reindex { options, .. } if options.is_empty());
        let tables = if recipe.steps.iter().all(is_plain) { &[] } else { tables };
        let request = Request { tables: self.session.json(OWN, tables.into()).await?, ..Request::default() };
        Definition::find(&mut self.session, &request).await
    }

    /// Says whether it registered. It does not if the tables are no longer as they were planned,
    /// or no longer locked.
    pub(super) async fn register(
        &mut self,
        statements: &[Statement],
        planned: &Planned,
        Receipt { id, checkpoint, .. }: Receipt<'_>,
        leases: &[Lease],
    ) -> Result<bool> {
        let (kind, spec, tables) = match &planned.strategy {
            Strategy::Transform(blueprint) => {
                (ChangeKind::Transform, serde_json::to_value(blueprint)?, blueprint.claims())
            }
            Strategy::Recipe(recipe) => {
                let recipe =
                    Recipe { old: Some(self.read_definition(recipe, &planned.tables).await?), ..recipe.clone() };
                (ChangeKind::Recipe, serde_json::to_value(recipe)?, planned.tables.clone())
            }
            Strategy::Batches(batches) => (ChangeKind::Batch, serde_json::to_value(batches)?, planned.tables.clone()),
            _ => return Ok(false),
        };
        self.ensure_worker_sees_all(statements).await?;
        Box::pin(confinement::check_code(self.db, &mut self.session, statements)).await?;
        let registration = Registration {
            id,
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
            let fingerprint = planned.fingerprint.as_ref();
            match ask!(self.db.pool(), |connection| swap_in(connection, &registration, fingerprint, leases, checkpoint))
            {
                // It may have committed. Sending it again waits for that, and then finds its row.
                Err(error) if error.kind() == ErrorKind::Connection || error.gave_way() => backoff.pause().await,
                Err(error) if error.kind() == ErrorKind::LeaseLost => {
                    self.lapses += 1;
                    if self.lapses >= MOST_LAPSES {
                        return Err(error
                            .with_detail(format!(
                                "The table's lock ended {MOST_LAPSES} times before the change was registered."
                            ))
                            .with_hint("Nothing was changed. Give a longer --lease-ttl."));
                    }
                    tracing::warn!("{}; trying again", error.message());
                    return Ok(false);
                }
                Ok(true) => {
                    self.ledger.owe(id);
                    return Ok(true);
                }
                result => return result,
            }
        }
        Err(Error::new(ErrorKind::Connection, "could not learn whether the change was registered")
            .with_hint("Run the same command again: it joins the change if that is there."))
    }
}

async fn record_join(connection: &mut PgConnection, checkpoint: &dyn Checkpoint, id: Uuid) -> Result<()> {
    let mut transaction = connection.begin().await?;
    checkpoint.register(&mut transaction, id).await?;
    Ok(transaction.commit().await?)
}

async fn swap_in(
    connection: &mut PgConnection,
    registration: &Registration<'_>,
    fingerprint: Option<&Fingerprint>,
    leases: &[Lease],
    checkpoint: &dyn Checkpoint,
) -> Result<bool> {
    let mut transaction = connection.begin().await?;
    let claimed = match registration.insert(&mut transaction).await {
        Err(error) if error.is(SqlState::UniqueViolation) => return Ok(false),
        claimed => claimed?,
    };
    if !claimed {
        return Ok(true);
    }
    checkpoint.register(&mut transaction, registration.id).await?;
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
