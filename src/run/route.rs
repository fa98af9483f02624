//! Chooses where each of the command's statements runs: on the real server, on a clone, or through `apply`.

use super::backend::{IDLE, OPEN};
use super::conversation::{Conversation, Request};
use super::prepared::Key;
use super::rehearsal::Rehearsal;
use super::temporary::Temporaries;
use super::{cannot_rebuild_views, sequences};
use crate::error::SqlState;
use crate::sql::{Kind, SessionEffect, Statement, Verb};
use crate::{Error, Result};

impl Conversation<'_> {
    /// Runs a statement, and says whether it has succeeded. Unless it `is_alone`, more may follow in its transaction.
    pub async fn run(&mut self, request: &Request, is_alone: bool) -> Result<bool> {
        let statement = &request.statement;
        let is_idle = self.side().status == IDLE;
        match statement.kind {
            Kind::Commit | Kind::Rollback if !is_idle => return self.end(statement).await,
            Kind::Begin if self.is_implicit => {
                self.is_implicit = false;
                self.transcript.begin(&statement.sql);
            }
            Kind::Begin if is_idle => self.begin(&statement.sql),
            _ if is_idle && !is_alone && !statement.may_need_no_transaction() => {
                self.begin("BEGIN");
                self.side().execute("BEGIN").await?;
                self.is_implicit = true;
            }
            _ => {}
        }
        if let Some(is_done) = self.tend_session(request).await? {
            return Ok(is_done);
        }
        if let Some(tag) = self.echo(statement)? {
            return self.complete(&tag).await;
        }
        let status = self.side().status;
        if self.shared.dry.get().is_some() {
            return self.run_dry(request).await;
        }
        self.refuse_denied(statement)?;
        self.shared.refuse_behind_unfinished(statement)?;
        if self.rehearsal.is_none()
            && matches!(status, IDLE | OPEN)
            && self.shared.is_online_work(statement, !self.transcript.has_defined).await?
        {
            return self.go_online(request, status).await;
        }
        if self.rehearsal.is_some() { self.rehearse(request).await } else { self.run_for_real(request).await }
    }

    fn begin(&mut self, sql: &str) {
        self.transcript = Default::default();
        self.transcript.begin(sql);
        self.echo = None;
        self.open_dry_rehearsal();
    }

    /// Runs what belongs to the session, wherever its transaction is. It gives `None` for any other statement.
    async fn tend_session(&mut self, request: &Request) -> Result<Option<bool>> {
        if let Kind::Setting { name: Some(name) } = &request.statement.kind
            && name.contains('.')
        {
            self.custom_settings.push(name.to_lowercase());
        }
        match request.statement.session_effect() {
            Some(SessionEffect::Deallocates(name))
                if self.prepared.all.remove(&Key(b'S', Some(name.clone()))).is_some() =>
            {
                self.complete("DEALLOCATE").await.map(Some)
            }
            Some(effect @ (SessionEffect::DeallocatesAll | SessionEffect::Resets))
                if self.rehearsal.is_none() || effect != SessionEffect::Resets =>
            {
                let reply = self.send(request.portal.as_deref(), &request.frame, true).await?;
                self.side().has.retain(|key, _| key.1.is_none());
                if reply.find(b'E').is_none() && request.statement.verb != Verb::Reset {
                    self.prepared.all.retain(|key, _| key.1.is_none());
                }
                if effect == SessionEffect::Resets && reply.find(b'E').is_none() {
                    self.set_up_session().await?;
                }
                Ok(Some(reply.find(b'E').is_none()))
            }
            Some(SessionEffect::Locks) => self.take_advisory_lock(request).await.map(Some),
            _ => Ok(None),
        }
    }

    /// A session's lock outlasts the clone. The wait for it keeps nobody else waiting, so it has no limit.
    async fn take_advisory_lock(&mut self, request: &Request) -> Result<bool> {
        if self.shared.dry.get().is_some() {
            return Ok(self.send(request.portal.as_deref(), &request.frame, true).await?.find(b'E').is_none());
        }
        let rehearsal = self.rehearsal.take();
        let taken = async {
            let is_usable = matches!(self.real.status, IDLE | OPEN);
            let before: Option<String> =
                if is_usable { self.real.json("SELECT to_json(current_setting('lock_timeout'))").await? } else { None };
            if is_usable {
                self.real.execute("SET lock_timeout = 0").await?;
            }
            let reply = self.send(request.portal.as_deref(), &request.frame, true).await?;
            if let Some(before) = before.filter(|_| matches!(self.real.status, IDLE | OPEN)) {
                self.real.execute(&format!("SET lock_timeout = {}", crate::sql::Literal(&before))).await?;
            }
            Ok(reply.find(b'E').is_none())
        };
        let taken = taken.await;
        self.rehearsal = rehearsal;
        taken
    }

    fn refuse_denied(&self, statement: &Statement) -> Result<()> {
        let denied = &self.shared.options.denied;
        if denied.is_empty() || statement.only_reads() || statement.keeps_history() {
            return Ok(());
        }
        match statement.risks().into_iter().find(|risk| denied.contains(&risk.to_string())) {
            Some(risk) => {
                Err(Error::refused(format!("--deny {risk} forbids this statement: it {}", risk.consequence()))
                    .with_detail(&statement.sql))
            }
            None => Ok(()),
        }
    }

    async fn go_online(&mut self, request: &Request, status: u8) -> Result<bool> {
        if status == IDLE {
            Temporaries::of(&mut self.real).await?.check(&request.statement)?;
            self.apply(vec![request.statement.clone()]).await?;
            return self.complete(&request.statement.command_tag()).await;
        }
        let mut transcript = std::mem::take(&mut self.transcript);
        let opened = async {
            let patience = self.shared.options.tuning.lock_timeout;
            let settled = sequences::roll_back(&mut self.real, &mut transcript, patience).await?;
            let temporaries = Temporaries::of(&mut self.real).await?;
            Rehearsal::open(self.shared, &self.settings().await?, temporaries, transcript, settled).await
        };
        match Box::pin(opened).await {
            Ok(rehearsal) => self.rehearsal = Some(rehearsal),
            Err(error) => return self.real.execute("BEGIN").await.and(Err(error)),
        }
        self.rehearse(request).await
    }

    async fn run_for_real(&mut self, request: &Request) -> Result<bool> {
        let (statement, status) = (&request.statement, self.real.status);
        if statement.is_change() && !statement.only_shows() {
            self.watch.start(self.shared, self.real.pid()).await?;
        }
        let may_move = status == OPEN && self.transcript.obstacle.is_none();
        let before = if may_move { self.transcript.marks.before(&mut self.real, statement).await? } else { None };
        let reply = self.send(request.portal.as_deref(), &request.frame, !statement.verb.defines()).await?;
        let error = reply.find(b'E').map(super::frames::Frame::to_error);
        if statement.verb.defines() {
            // `apply` tries again without holding anything meanwhile.
            if error.as_ref().is_some_and(|error| error.is(SqlState::LockNotAvailable)) {
                return self.go_online(request, status).await;
            }
            if error.as_ref().is_some_and(|error| self.shared.would_rebuild_views(statement, error)) {
                return if status == IDLE {
                    self.go_online(request, status).await
                } else {
                    Err(cannot_rebuild_views())
                };
            }
            self.relay(&reply).await?;
        }
        if error.is_none() {
            let sets = self.transcript.marks.after(&mut self.real, before).await?;
            self.transcript.add(request, reply, sets);
        }
        if self.real.status == IDLE {
            self.after_real_transaction(error.is_none()).await?;
        }
        Ok(error.is_none())
    }

    pub async fn rehearse(&mut self, request: &Request) -> Result<bool> {
        let Some(rehearsal) = &mut self.rehearsal else { return Ok(false) };
        rehearsal.make_way(&request.statement).await?;
        let mut reply = self.send(request.portal.as_deref(), &request.frame, false).await?;
        let Some(mut rehearsal) = self.rehearsal.take() else { return Ok(false) };
        let examined = Box::pin(rehearsal.examine(self.shared, request, &mut reply)).await;
        self.rehearsal = Some(rehearsal);
        examined?;
        self.relay(&reply).await
    }
}
