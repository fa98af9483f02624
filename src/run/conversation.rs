//! Answers the messages of one of the command's connections, one at a time.

use std::sync::Arc;

use pgwire::messages::extendedquery::{Close, Describe, Execute};
use pgwire::messages::response::CommandComplete;
use pgwire::messages::simplequery::Query;

use super::Shared;
use super::backend::{Backend, IDLE, Reply};
use super::echo::Echo;
use super::frames::{Channel, Frame, violation};
use super::prepared::{Binding, Definition, Key, Prepared};
use super::rehearsal::Rehearsal;
use super::transcript::Transcript;
use super::watch::Watch;
use crate::db::millis;
use crate::sql::{Statement, parse_sent};
use crate::{Error, ErrorKind, Result};

pub(super) struct Conversation<'a> {
    pub shared: &'a Shared,
    pub client: &'a mut Channel,
    pub real: Backend,
    /// It is there while the open transaction runs on a clone.
    pub rehearsal: Option<Rehearsal>,
    /// What the open transaction has done on the real server.
    pub transcript: Transcript,
    pub echo: Option<Echo>,
    pub prepared: Prepared,
    pub watch: Watch,
    /// The names with a dot that it has set, which the server does not list.
    pub custom_settings: Vec<String>,
    /// Whether the open transaction is one that the server would have begun by itself, and that we must end.
    pub is_implicit: bool,
}

/// One statement that the command wants run.
pub(super) struct Request {
    pub statement: Statement,
    pub binding: Binding,
    /// The Query or Execute, and the portal of the latter.
    pub frame: Frame,
    pub portal: Option<Arc<Definition>>,
}

impl<'a> Conversation<'a> {
    pub fn new(shared: &'a Shared, client: &'a mut Channel, real: Backend) -> Self {
        let (rehearsal, transcript, echo, prepared, watch, custom_settings, is_implicit) = Default::default();
        Self { shared, client, real, rehearsal, transcript, echo, prepared, watch, custom_settings, is_implicit }
    }

    pub async fn hold(mut self, greeting: Frame) -> Result<()> {
        self.set_up_session().await?;
        self.client.write(&greeting).await?;
        let ended = self.answer_all().await;
        self.leave_rehearsal().await;
        match ended {
            Err(error) => Err(self.watch.verdict().await.unwrap_or(error)),
            ended => ended,
        }
    }

    /// Gives the real session what every session of ours has, also after the command has reset that.
    pub async fn set_up_session(&mut self) -> Result<()> {
        let Shared { options, db, .. } = self.shared;
        if let Some(path) = db.target().given_search_path() {
            self.real
                .execute(&format!("SELECT pg_catalog.set_config('search_path', {}, false)", crate::sql::Literal(&path)))
                .await?;
        }
        self.limit_lock_waits(options.tuning.lock_timeout).await
    }

    pub async fn limit_lock_waits(&mut self, limit: std::time::Duration) -> Result<()> {
        if self.shared.options.allow_blocking {
            Ok(())
        } else {
            self.real.execute(&format!("SET lock_timeout = {}", millis(limit))).await
        }
    }

    async fn answer_all(&mut self) -> Result<()> {
        // After an error, a server passes over the messages of the extended protocol until the next Sync.
        let mut is_failed = false;
        loop {
            let frame = self.next_message().await?;
            match frame.tag() {
                b'X' => return Ok(()),
                b'H' | b'd' | b'c' | b'f' => {}
                b'S' => self.become_ready(std::mem::take(&mut is_failed)).await?,
                _ if is_failed => {}
                b'Q' | b'F' => {
                    let is_done = if frame.tag() == b'Q' { self.query(frame).await } else { self.call(frame).await };
                    let is_done = self.unless_refused(is_done).await?;
                    self.become_ready(!is_done).await?;
                }
                _ => {
                    let is_done = self.extended(frame).await;
                    is_failed = !self.unless_refused(is_done).await?;
                }
            }
        }
    }

    /// Meanwhile it passes on what the server says unasked, such as a notification.
    async fn next_message(&mut self) -> Result<Frame> {
        loop {
            self.client.flush().await?;
            tokio::select! {
                frame = self.client.read() => return frame,
                frame = self.real.channel.read() => match frame? {
                    fatal if fatal.tag() == b'E' => return Err(fatal.to_error()),
                    frame => self.client.write(&frame).await?,
                },
            }
        }
    }

    /// Raises an error of ours as the server would raise one. Says whether the work was done.
    async fn unless_refused(&mut self, is_done: Result<bool>) -> Result<bool> {
        let error = match is_done {
            Err(error) if error.kind() != ErrorKind::Connection => error,
            is_done => return is_done,
        };
        // Some frameworks print no more than the message.
        if let Some(hint) = error.hint().filter(|_| error.kind() == ErrorKind::Refused) {
            tracing::warn!("pgrecast has refused a statement. {hint}");
        }
        self.side().abort().await?;
        self.client.write(&Frame::of_error("ERROR", &error)?).await.map(|()| false)
    }

    async fn become_ready(&mut self, has_failed: bool) -> Result<()> {
        if std::mem::take(&mut self.is_implicit) {
            let ended = self.end_transaction(!has_failed).await.map(|()| true);
            self.unless_refused(ended).await?;
        }
        let status = self.side().status;
        if status == IDLE {
            self.prepared.all.retain(|key, _| !key.is_portal());
        }
        self.client.write(&Frame::ready(status)).await
    }

    /// The server on which the open transaction runs.
    pub fn side(&mut self) -> &mut Backend {
        self.rehearsal.as_mut().map_or(&mut self.real, |rehearsal| &mut rehearsal.backend)
    }

    /// The statements of one Query are one transaction, unless they say otherwise.
    async fn query(&mut self, frame: Frame) -> Result<bool> {
        self.prepared.all.retain(|key, _| key.1.is_some());
        self.side().has.retain(|key, _| key.1.is_some());
        let statements = parse_sent(&frame.decode::<Query>()?.query)?;
        let is_alone = statements.len() == 1;
        if statements.is_empty() {
            return self.pass(&[frame], 0).await;
        }
        for statement in statements {
            let frame = if is_alone { frame.clone() } else { Frame::of(&Query::new(statement.sql.clone()))? };
            if !self.run(&Request { statement, binding: Binding::default(), frame, portal: None }, is_alone).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// A call by the fast path, as for a large object.
    async fn call(&mut self, frame: Frame) -> Result<bool> {
        if self.rehearsal.is_some() {
            return Err(super::must_split("use a large object"));
        }
        self.transcript.give_up("use a large object");
        self.pass(&[frame], 0).await
    }

    async fn extended(&mut self, frame: Frame) -> Result<bool> {
        match frame.tag() {
            b'P' | b'B' => self.define(frame).await,
            b'D' => {
                let Describe { target_type, name, .. } = frame.decode()?;
                let known = self.prepared.all.get(&Key(target_type, name)).cloned();
                let reply = self.send(known.as_deref(), &frame, true).await?;
                Ok(reply.find(b'E').is_none())
            }
            b'C' => {
                let Close { target_type, name, .. } = frame.decode()?;
                let key = Key(target_type, name);
                self.prepared.all.remove(&key);
                self.side().has.remove(&key);
                self.pass(&[frame], 0).await
            }
            b'E' => self.execute(frame).await,
            tag => Err(violation(format!("a message has the unknown type {tag}"))),
        }
    }

    async fn define(&mut self, frame: Frame) -> Result<bool> {
        let Some(definition) = self.prepared.read(&frame)? else { return self.pass(&[frame], 0).await };
        if definition.key.1.is_some() && self.prepared.all.contains_key(&definition.key) && !definition.key.is_portal()
        {
            return Err(Error::failed("the prepared statement already exists").with_code("42P05"));
        }
        let frames = definition.supply(self.side())?;
        let is_done = self.pass(&frames, frames.len().saturating_sub(1)).await?;
        definition.note(self.side(), is_done);
        if is_done {
            self.prepared.all.insert(definition.key.clone(), Arc::new(definition));
        }
        Ok(is_done)
    }

    async fn execute(&mut self, frame: Frame) -> Result<bool> {
        let portal = self.prepared.all.get(&Key(b'P', frame.decode::<Execute>()?.name)).cloned();
        let request = portal.as_deref().map(Definition::request).transpose()?.flatten();
        let (sql, binding) = request.unwrap_or_default();
        let Some(statement) = parse_sent(&sql)?.pop() else {
            return Ok(self.send(portal.as_deref(), &frame, true).await?.find(b'E').is_none());
        };
        let is_alone = self.side().status != IDLE || self.client.peek().await? == b'S';
        self.run(&Request { statement, binding, frame, portal }, is_alone).await
    }

    /// Sends a message about a statement or a portal. The command gets the answer only if it `is_heard`.
    pub async fn send(&mut self, about: Option<&Definition>, frame: &Frame, is_heard: bool) -> Result<Reply> {
        let side = self.rehearsal.as_mut().map_or(&mut self.real, |rehearsal| &mut rehearsal.backend);
        let mut frames = about.map_or(Ok(Vec::new()), |about| about.supply(side))?;
        let silent = frames.len();
        frames.push(frame.clone());
        let reply = side.exchange(&frames, silent, is_heard.then_some(self.client)).await?;
        about.inspect(|about| about.note(side, reply.find(b'E').is_none()));
        Ok(reply)
    }

    async fn pass(&mut self, frames: &[Frame], silent: usize) -> Result<bool> {
        let side = self.rehearsal.as_mut().map_or(&mut self.real, |rehearsal| &mut rehearsal.backend);
        Ok(side.exchange(frames, silent, Some(self.client)).await?.find(b'E').is_none())
    }

    /// Passes on an answer that has been held back, and says whether it tells of success.
    pub async fn relay(&mut self, reply: &Reply) -> Result<bool> {
        for frame in &reply.frames {
            self.client.write(frame).await?;
        }
        Ok(reply.find(b'E').is_none())
    }

    pub async fn complete(&mut self, tag: &str) -> Result<bool> {
        self.client.write(&Frame::of(&CommandComplete::new(tag.to_owned()))?).await.map(|()| true)
    }
}
