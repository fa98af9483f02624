//! Waits for the moment, and then swaps the shadows in.

use std::time::Duration;

use super::Transform;
use super::replay::BY_INDEX;
use super::workspace::{moved_unless, plpgsql};
use crate::db::{Backoff, Contender, OldSnapshots, Session, millis};
use crate::error::SqlState;
use crate::failpoint::failpoint;
use crate::lease::{Kind, Lease, PostgresStore, Terms};
use crate::model::{Lock, State};
use crate::schema::Fingerprint;
use crate::sql::list;
use crate::{Error, Result};

impl Transform<'_> {
    pub(super) async fn cut_over(&mut self, session: &mut Session) -> Result<()> {
        let ttl = self.job.change.tuning.lease_ttl;
        let locks = PostgresStore::new(self.job.db, Kind::Cutover).locks();
        let lease = locks.acquire(&self.job.change.id.to_string(), &Terms::new().ttl(ttl).wait(ttl * 2)).await?;
        let fence = self.job.on_catalog(&lease.fence_sql());
        self.job.enter(session, State::CuttingOver, &fence).await?;
        self.outlive_stale_snapshots(session).await?;

        let mut contender = self.job.contender();
        while self.may_cut_over() {
            let locks = vary(self.space.blueprint.swap_locks(), contender.attempts());
            self.catch_up(session).await?;
            if !contender.is_clear(session, &locks).await? {
                continue;
            }
            failpoint!("clear");
            match self.swap(session, &lease, &contender, &locks).await {
                Ok(()) => {
                    self.job.change.step = 0;
                    return self.job.entered(State::Validating).await;
                }
                Err(error) => contender.retry(session, error).await?,
            }
        }
        self.job.enter(session, State::Ready, &fence).await
    }

    /// A snapshot from before the shadows caught up would find them half filled.
    async fn outlive_stale_snapshots(&self, session: &mut Session) -> Result<()> {
        self.catch_up(session).await?;
        let mut snapshots = OldSnapshots::before(session.scalar("SELECT pg_current_xact_id()::text").await?);
        let mut backoff = Backoff::new(Duration::from_millis(2), Duration::from_millis(250));
        while snapshots.remain(session, &self.job.status.reason).await? {
            backoff.pause().await;
            self.catch_up(session).await?;
        }
        Ok(())
    }

    /// One attempt. All that can be done before the strong locks is, and what remains takes one
    /// round trip.
    async fn swap(&self, session: &mut Session, lease: &Lease, contender: &Contender, locks: &[Lock]) -> Result<()> {
        let (job, space) = (&self.job, &self.space);
        let opening = [job.begin(), job.on_catalog(&lease.fence_sql()), Contender::prelude(locks), space.dress()];
        session.execute(&opening.join(";\n")).await?;
        let used = space.blueprint.uses.iter().map(|one| one.oid);
        let fingerprint = Fingerprint::take(session, space.blueprint.source.oids().into_iter().chain(used)).await?;
        self.inspect(session).await?;
        let (id, shadows) = (
            job.change.id,
            list(space.blueprint.target.tables.iter().map(|table| space.shadow(&table.name).regclass())),
        );
        let shadows: String = session.scalar(&format!("SELECT ARRAY[{shadows}]::oid[]::text")).await?;
        let decide = job.on_catalog(&format!(
            "{}; INSERT INTO recast.claims SELECT unnest('{shadows}'::oid[]), 'transform', '{id}'",
            job.change.cutover_sql("state = 'validating', step = 0, horizon = pg_current_xact_id()")
        ));
        let check = format!(
            "DO {}",
            plpgsql("", &moved_unless(&format!("{} AND {}", space.intact(), fingerprint.condition())))
        );
        let (limit, replay) =
            (millis(job.change.tuning.lock_timeout.max(Duration::from_millis(200))), space.replay_and_check());
        // Each catalog change searches every live plan, and the replay leaves several for each partition.
        let last = format!(
            "{check}; SET LOCAL statement_timeout = {limit}; {replay}; SET LOCAL statement_timeout = 0;
             DISCARD PLANS; SET LOCAL enable_seqscan = on; {}; {}; {}",
            space.swap(job.change.tuning.allow_publish_all),
            space.retire_identities(),
            job.lock_event(locks, "swap")
        );

        let replay = space.own("replay");
        session.execute(&format!("{decide}; {BY_INDEX}; SELECT {replay}(); SELECT {replay}()")).await?;
        failpoint!("dressed");
        contender.take(session, locks).await?;
        failpoint!("locked");
        match session.execute(&format!("{last}; COMMIT")).await {
            Err(error) if error.is(SqlState::QueryCanceled) => {
                Err(Error::lock_timeout("the last replay took too long"))
            }
            result => result.map(drop),
        }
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
