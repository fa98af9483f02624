//! Tries to swap the shadows in, until that succeeds or is no longer allowed.

use std::time::Duration;

use tokio::time::Instant;

use super::Transform;
use super::approach::{Approach, OUTPACED};
use super::prepare::strip_shadows;
use crate::db::{Contender, SHORTEST_WORK, Session, citus, dumps, give_way_to_snapshots, pinned_plpgsql};
use crate::error::SqlState;
use crate::failpoint::failpoint;
use crate::lease::{Kind, Lease, PostgresStore, Terms};
use crate::model::{Lock, Stage, State};
use crate::schema::{Fingerprint, row_type_users};
use crate::sql::{Name, list};
use crate::swap::{AS_WRITTEN, Swap, SwapMode, SwapStep, reserve_shard_names, script};
use crate::sync::{changed_unless, do_block};
use crate::{Error, Result};

/// How often the swap gives way to SERIALIZABLE transactions that overlap. Then it makes them fail if they write.
const MOST_DEFERRALS: u32 = 3;
/// How often a swap that changes rows gives way to any snapshot. Then it does so only to those that are known to last.
const MOST_SUSPICIONS: u32 = 12;
/// How long an attempt, with all else ready, waits for a dump to end.
const DUMP_PATIENCE: Duration = Duration::from_secs(2);
const TOO_SLOW: &str = "A statement of the transaction would hold the swap's locks for too long.";

/// What one attempt at the swap goes by.
struct SwapAttempt<'a> {
    lease: &'a Lease,
    contender: &'a Contender,
    approach: &'a Approach<'a>,
    /// How often the swap has given way to transactions that overlap it.
    deferrals: u32,
}

impl Transform<'_> {
    pub(super) async fn cut_over(&mut self, session: &mut Session) -> Result<()> {
        self.check_before_cutover(session).await?;
        let ttl = self.job.change.tuning.lease_ttl;
        let leases = PostgresStore::new(self.job.db, Kind::Cutover).locks();
        let lease = leases.acquire(&self.job.change.id.to_string(), &Terms::new().ttl(ttl).wait(ttl * 2)).await?;
        let fence = self.job.on_catalog(&lease.fence_sql());
        self.job.enter(session, State::CuttingOver, &fence).await?;
        self.refresh_new_views(session).await?;
        self.outfit(session).await?;

        self.is_resumed = false;
        if self.swap_when_possible(session, &lease).await? {
            self.job.change.step = 0;
            return self.job.entered(State::Validating).await;
        }
        self.job.enter(session, State::Ready, &fence).await
    }

    /// Does what needs a strong lock on the shadows, while no writer needs them.
    async fn outfit(&self, session: &mut Session) -> Result<()> {
        // Release 0.1 gave the positions an index that is not unique.
        self.make(session, Stage::Index).await?;
        let defaults = self.make_all(&self.missing(session, Stage::Outfit).await?);
        let sql =
            format!("{defaults}; {}; {}", strip_shadows(&self.space, &self.set), reserve_shard_names(&self.space));
        self.job.transact_between_dumps(session, &self.space.shadow_tables(), &sql).await
    }

    /// Says whether it has swapped.
    async fn swap_when_possible(&self, session: &mut Session, lease: &Lease) -> Result<bool> {
        let locks = self.space.blueprint.swap_locks();
        let Some(mut approach) = Approach::begin(self, session, &locks).await? else { return Ok(false) };
        let (mut contender, mut deferrals) = (self.job.contender(), 0);
        while approach.await_moment(session, &mut contender).await? {
            failpoint!("clear");
            let attempt = SwapAttempt { lease, contender: &contender, approach: &approach, deferrals };
            let Err(error) = self.swap(session, &attempt).await else {
                self.warn_of_guarded_swap(approach.shortfall());
                return Ok(true);
            };
            match error.state() {
                Some(SqlState::NotExact) => {
                    session.rollback().await?;
                    approach.lose_round();
                }
                Some(SqlState::Overlapped) => {
                    session.rollback().await?;
                    deferrals += 1;
                    approach.outlast_snapshots_again();
                }
                // A statement of the user's that takes too long will not get quicker.
                Some(SqlState::QueryCanceled) if error.detail() == Some(TOO_SLOW) => return Err(error),
                Some(SqlState::QueryCanceled) => {
                    self.job.status.reason.set(OUTPACED.to_owned());
                    contender.retry(session, Error::lock_timeout("the last replay took too long")).await?;
                }
                _ => contender.retry(session, error).await?,
            }
        }
        Ok(false)
    }

    async fn swap(&self, session: &mut Session, attempt: &SwapAttempt<'_>) -> Result<()> {
        let (job, blueprint) = (&self.job, &self.space.blueprint);
        let limit = job.change.tuning.lock_timeout.max(SHORTEST_WORK);
        let mode = match attempt.approach.mode() {
            SwapMode::Exact if attempt.deferrals >= MOST_DEFERRALS => SwapMode::ExactForReaders,
            mode => mode,
        };
        let mut swap = Swap::new(&self.space, &self.set, mode, limit);
        if let Some(successor) = self.successor(session).await? {
            swap = swap.followed_by(&self.space, &successor);
        }
        tracing::trace!("{swap}");
        let locks = [vary(swap.locks.clone(), attempt.contender.attempts()), swap.shadow_locks.clone()].concat();

        let fences = format!("{}; {}", job.begin(), job.on_catalog(&attempt.lease.fence_sql()));
        let prelude = format!("{} {}", session.on_citus(citus::ONE_CONNECTION), Contender::prelude(&locks));
        session.execute(&format!("{fences}; {prelude};\n{}", script(&swap.before))).await?;
        let used = blueprint.uses.iter().map(|used| used.oid);
        let fingerprint = Fingerprint::take(session, blueprint.source.oids().into_iter().chain(used)).await?;
        self.inspect(session).await?;
        let refreshes = row_type_users(session, &blueprint.source).await?.into_iter().filter_map(|user| user.refresh);
        let refresh = SwapStep::new("make sessions forget the old row types", refreshes);
        let decide = SwapStep::new("record the swap", self.decide(session, attempt.approach).await?);

        let unchanged = changed_unless(&format!("{} AND {}", self.set.intact(), fingerprint.condition()));
        let serializable =
            if attempt.deferrals < MOST_DEFERRALS { self.give_way_to_serializable() } else { String::new() };
        let check = SwapStep::new("check that nothing has changed", [do_block("", &(unchanged + &serializable))]);
        let finish =
            SwapStep::new("commit", [job.lock_event(&swap.locks, "swap"), dumps::give_way(), "COMMIT".to_owned()]);
        let (ours, theirs) = (script(&swap.under_locks), script(&swap.as_user));

        if !dumps::outlast(session, &job.status.reason, DUMP_PATIENCE).await? {
            return Err(Error::lock_timeout("pg_dump is running"));
        }
        session.execute(&decide.to_string()).await?;
        self.replay_before_locks(session).await?;
        failpoint!("dressed");
        let alone = self.give_way_to_snapshots(session, attempt).await?;
        // A snapshot can also begin while the user's statements run.
        let last = format!("{check}{alone}{ours}{refresh}{}{theirs}{alone}{finish}", job.as_user());
        attempt.contender.take(session, &locks).await?;
        failpoint!("locked");
        let began = Instant::now();
        session.execute(&last).await.map(drop).map_err(|error| {
            // The replay comes first, and has the shorter limit.
            let is_theirs = blueprint.block.is_some() && began.elapsed() >= limit + AS_WRITTEN;
            if is_theirs && error.is(SqlState::QueryCanceled) { error.with_detail(TOO_SLOW) } else { error }
        })
    }

    async fn give_way_to_snapshots(&self, session: &mut Session, attempt: &SwapAttempt<'_>) -> Result<SwapStep> {
        let mut statements = Vec::new();
        if self.space.blueprint.hides_from_old_snapshots() {
            let check = give_way_to_snapshots(session, attempt.deferrals < MOST_SUSPICIONS).await?;
            statements.push(do_block("", &check));
        }
        Ok(SwapStep::new("require that no older snapshot reads on", statements))
    }

    /// The compare-and-swap of the state, and the claims on the tables that the shadows become.
    async fn decide(&self, session: &mut Session, approach: &Approach<'_>) -> Result<Vec<String>> {
        let (job, id) = (&self.job, self.job.change.id);
        let shadows = list(self.space.shadow_tables().iter().map(Name::regclass));
        let shadows: String = session.scalar(&format!("SELECT ARRAY[{shadows}]::oid[]::text")).await?;
        let swapped = job.change.cutover_sql("state = 'validating', step = 0, horizon = pg_current_xact_id()");
        let claim = format!("INSERT INTO recast.claims SELECT unnest('{shadows}'::oid[]), 'transform', '{id}'");
        let mut sql = vec![job.on_catalog(&swapped), job.on_catalog(&claim)];
        sql.extend(approach.shortfall().map(|shortfall| job.event_sql("guarded swap", &shortfall)));
        Ok(sql)
    }

    /// What a SERIALIZABLE transaction has read stays locked until all that overlap it have ended.
    /// Such a lock on an old table would not conflict with their writes to the new one.
    fn give_way_to_serializable(&self) -> String {
        pinned_plpgsql(&format!(
            "IF EXISTS (SELECT FROM pg_locks WHERE mode = 'SIReadLock' AND relation = ANY ('{{{}}}'::oid[])
                          AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))
             THEN RAISE 'serializable transactions overlap the swap' USING ERRCODE = '{}'; END IF;",
            list(self.space.blueprint.source.oids()),
            SqlState::Overlapped
        ))
    }
}

/// An application that takes two of the tables in the other order defeats one order every time.
fn vary(mut locks: Vec<Lock>, attempt: u32) -> Vec<Lock> {
    let first = locks.iter().position(Lock::is_on_table).unwrap_or(0);
    let count = locks.iter().filter(|lock| lock.is_on_table()).count();
    match (attempt % 3, locks.get_mut(first..first + count)) {
        (1, Some(tables)) => tables.reverse(),
        (2, _) => fastrand::shuffle(&mut locks),
        _ => {}
    }
    locks
}
