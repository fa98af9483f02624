//! A dry run, in which one clone stands for the database. Each transaction is a rehearsal that commits there.

use super::backend::{Backend, IDLE, OPEN};
use super::conversation::{Conversation, Request};
use super::rehearsal::Rehearsal;
use crate::{Error, Result};

/// Whether this session has written a catalog that all databases share. The dependencies there belong to one database each.
const HAS_WRITTEN_SHARED: &str = "
    SELECT to_json(EXISTS (
        SELECT FROM pg_catalog.pg_class WHERE relisshared AND relkind = 'r' AND relname <> 'pg_shdepend'
           AND pg_catalog.pg_stat_get_xact_tuples_inserted(oid) + pg_catalog.pg_stat_get_xact_tuples_updated(oid)
             + pg_catalog.pg_stat_get_xact_tuples_deleted(oid) > 0))";

impl Conversation<'_> {
    pub fn open_dry_rehearsal(&mut self) {
        if let Some((clone, _)) = self.shared.dry.get() {
            // The session must stay the same, so another takes its place while the rehearsal has it.
            self.rehearsal = Some(Rehearsal::dry(std::mem::replace(&mut self.real, Backend::absent()), clone));
        }
    }

    pub async fn run_dry(&mut self, request: &Request) -> Result<bool> {
        let is_online = self.shared.is_online_work(&request.statement, false).await?;
        match &mut self.rehearsal {
            Some(rehearsal) if is_online => rehearsal.become_strict().await?,
            Some(_) => {}
            None => return self.run_dry_alone(request).await,
        }
        self.rehearse(request).await
    }

    /// On the real server even a single statement gets a transaction, so that it can be judged before it commits.
    async fn run_dry_alone(&mut self, request: &Request) -> Result<bool> {
        let statement = &request.statement;
        let is_wrapped = self.is_clone_on_real_server() && !statement.needs_no_transaction();
        if is_wrapped {
            self.real.execute("BEGIN").await?;
        }
        let is_done = if statement.is_change() && !statement.only_reads() {
            self.open_dry_rehearsal();
            self.rehearsal.iter_mut().for_each(|rehearsal| rehearsal.is_wrapped = is_wrapped);
            self.rehearse(request).await
        } else {
            self.send(request.portal.as_deref(), &request.frame, true).await.map(|reply| reply.find(b'E').is_none())
        };
        self.end_dry_transaction(matches!(is_done, Ok(true)), false).await?;
        is_done
    }

    /// Adds what it commits to the script, between `BEGIN` and `COMMIT` if it `is_block`.
    pub async fn end_dry_transaction(&mut self, commits: bool, is_block: bool) -> Result<()> {
        let allowed = if commits { self.refuse_shared_writes().await } else { Ok(()) };
        let ended = match self.side().status {
            IDLE => Ok(()),
            _ => self.side().execute(if commits && allowed.is_ok() { "COMMIT" } else { "ROLLBACK" }).await,
        };
        let written = self.leave_rehearsal().await.unwrap_or_default();
        allowed.and(ended)?;
        if let Some((_, script)) = self.shared.dry.get().filter(|_| commits && !written.is_empty()) {
            let body: String = written.iter().map(|statement| format!("{};\n", statement.sql)).collect();
            script.lock().push_str(&if is_block { format!("BEGIN;\n{body}COMMIT;\n") } else { body });
        }
        Ok(())
    }

    fn is_clone_on_real_server(&self) -> bool {
        self.shared.dry.get().is_some_and(|(clone, _)| clone.is_on_real_server)
    }

    async fn refuse_shared_writes(&mut self) -> Result<()> {
        if self.is_clone_on_real_server() && self.side().status == OPEN && self.side().json(HAS_WRITTEN_SHARED).await? {
            return Err(on_real_server("change a role or a database"));
        }
        Ok(())
    }
}

pub(super) fn on_real_server(cause: &str) -> Error {
    Error::refused(format!("cannot {cause} in a dry run on the real server"))
        .with_detail("It could take effect beyond the clone, so it was rolled back.")
        .with_hint("Have --scratch-url name another server, which may be changed.")
}
