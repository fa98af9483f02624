//! A connection to a server, the real one or a clone's. Each exchange ends with a Sync, so its state is always known.

use std::collections::HashMap;

use bytes::{Buf, Bytes};
use pgwire::messages::data::{DataRow, FieldDescription, ParameterDescription, RowDescription};
use pgwire::messages::extendedquery::{Bind, Close, Describe, Execute, Parse};

use super::disguise::Disguise;
use super::frames::{Channel, Frame, violation};
use super::prepared::Key;
use crate::Result;
use crate::db::Target;

// The states of a transaction, as ReadyForQuery gives them.
pub(super) const IDLE: u8 = b'I';
pub(super) const OPEN: u8 = b'T';

/// The name of our own statement and portal. The command's unnamed ones must outlast our queries.
const OWN: &str = "pgrecast";

/// Of an answer that is passed on as it comes, no more bytes are kept.
const MOST_KEPT: usize = 1 << 20;

pub(super) struct Backend {
    pub channel: Channel,
    pub status: u8,
    /// Its process's id and secret.
    pub key: Bytes,
    /// The serial number of each of the command's statements and portals that it has.
    pub has: HashMap<Key, u64>,
    /// A clone has one wherever it answers the command.
    pub disguise: Option<Disguise>,
}

/// The answer to some messages, without its ReadyForQuery.
#[derive(Default)]
pub(super) struct Reply {
    pub frames: Vec<Frame>,
    /// Whether its rows are not all there.
    pub is_partial: bool,
}

pub(super) type Row = Vec<Option<Bytes>>;

impl Reply {
    pub fn find(&self, tag: u8) -> Option<&Frame> {
        self.frames.iter().find(|frame| frame.tag() == tag)
    }

    pub fn succeeded(self) -> Result<Self> {
        self.find(b'E').map(Frame::to_error).map_or(Ok(self), Err)
    }

    pub fn rows(&self) -> Result<Vec<Row>> {
        self.frames.iter().filter(|frame| frame.tag() == b'D').map(fields).collect()
    }
}

/// The values in a DataRow.
pub(super) fn fields(frame: &Frame) -> Result<Row> {
    let DataRow { data, field_count, .. } = frame.decode()?;
    let mut data = data.freeze();
    let mut field = || match usize::try_from(data.try_get_i32().map_err(violation)?) {
        Ok(length) if length > data.len() => Err(violation("a row is cut short")),
        length => Ok(length.ok().map(|length| data.split_to(length))),
    };
    (0..field_count).map(|_| field()).collect()
}

/// The values of a statement's parameters.
#[derive(Clone, Default)]
pub(super) struct Arguments {
    pub types: Vec<u32>,
    pub formats: Vec<i16>,
    pub values: Row,
}

impl Backend {
    /// Returns it with the server's greeting.
    pub async fn open(target: &Target) -> Result<(Self, Frame)> {
        let (stream, greeting) = target.open().await?;
        let mut messages = Channel::new(Box::new(std::io::Cursor::new(greeting.clone())), usize::MAX);
        let mut key = Bytes::new();
        while let Ok(frame) = messages.read().await {
            key = if frame.tag() == b'K' { frame.0.slice(5..) } else { key };
        }
        Ok((
            Self { channel: Channel::new(stream, usize::MAX), status: IDLE, key, has: HashMap::new(), disguise: None },
            Frame(greeting.into()),
        ))
    }

    /// One that never says anything.
    pub fn absent() -> Self {
        let (near, far) = tokio::io::duplex(1);
        let stream = Box::new(tokio::io::join(near, far));
        Self { channel: Channel::new(stream, 0), status: IDLE, key: Bytes::new(), has: HashMap::new(), disguise: None }
    }

    pub fn pid(&self) -> i32 {
        self.key.clone().try_get_i32().unwrap_or_default()
    }

    /// Sends `frames`, the first `silent` of which are not the command's to hear of, and reads the answer.
    /// A `client` gets that as it comes, and may send the data of a COPY.
    pub async fn exchange(
        &mut self,
        frames: &[Frame],
        mut silent: usize,
        mut client: Option<&mut Channel>,
    ) -> Result<Reply> {
        let sync = frames.last().filter(|last| !matches!(last.tag(), b'Q' | b'F')).map(|_| Frame::bare(b'S'));
        for frame in frames.iter().chain(&sync) {
            let disguised = self.disguise.as_ref().map(|disguise| disguise.request(frame)).transpose()?;
            self.channel.write(disguised.as_ref().unwrap_or(frame)).await?;
        }
        self.channel.flush().await?;
        let (mut reply, mut size) = (Reply::default(), 0);
        loop {
            let mut frame = self.channel.read().await?;
            if let Some(disguise) = &self.disguise {
                frame = disguise.answer(frame)?;
            }
            if frame.is_fatal() {
                return Err(frame.to_error().with_kind(crate::ErrorKind::Connection));
            }
            match frame.tag() {
                b'Z' => {
                    self.become_ready(&frame);
                    return Ok(reply);
                }
                b'1' | b'2' | b'3' if silent > 0 => silent -= 1,
                tag => {
                    if let Some(client) = client.as_deref_mut() {
                        client.write(&frame).await?;
                        size += frame.0.len();
                        if tag == b'G' {
                            self.copy_in(client, sync.as_ref()).await?;
                        }
                    }
                    let is_dropped = size > MOST_KEPT && matches!(tag, b'D' | b'd' | b'N');
                    reply.is_partial |= is_dropped || tag == b's';
                    reply.frames.extend((!is_dropped).then_some(frame));
                }
            }
        }
    }

    fn become_ready(&mut self, ready: &Frame) {
        self.status = ready.body().first().copied().unwrap_or(IDLE);
        if self.status == IDLE {
            self.has.retain(|key, _| !key.is_portal());
        }
    }

    /// The server passes over a Sync among the data, so it needs another afterwards.
    async fn copy_in(&mut self, client: &mut Channel, sync: Option<&Frame>) -> Result<()> {
        client.flush().await?;
        loop {
            let frame = client.read().await?;
            match frame.tag() {
                b'H' | b'S' => {}
                b'd' => self.channel.write(&frame).await?,
                _ => break self.channel.write(&frame).await?,
            }
        }
        if let Some(sync) = sync {
            self.channel.write(sync).await?;
        }
        self.channel.flush().await
    }

    /// Runs one statement of ours, and returns the server's answer even if that is an error.
    pub async fn attempt(&mut self, sql: &str, Arguments { types, formats, values }: &Arguments) -> Result<Reply> {
        let own = || Some(OWN.to_owned());
        let bind = Bind::new(own(), own(), formats.clone(), values.clone(), Vec::new());
        let last = [Frame::of(&bind)?, Frame::of(&Execute::new(own(), 0))?, Frame::of(&Close::new(b'P', own()))?];
        self.with_own_statement(sql, types, &last).await
    }

    async fn with_own_statement(&mut self, sql: &str, types: &[u32], then: &[Frame]) -> Result<Reply> {
        let own = || Some(OWN.to_owned());
        let parse = Frame::of(&Parse::new(own(), sql.to_owned(), types.to_vec()))?;
        let first = [Frame::of(&Close::new(b'P', own()))?, Frame::of(&Close::new(b'S', own()))?, parse];
        self.exchange(&[&first, then].concat(), usize::MAX, None).await
    }

    pub async fn execute(&mut self, sql: &str) -> Result<()> {
        self.attempt(sql, &Arguments::default()).await?.succeeded().map(drop)
    }

    /// The texts in the rows of a query.
    pub async fn ask(&mut self, sql: &str, arguments: &Arguments) -> Result<Vec<Vec<Option<String>>>> {
        let rows = self.attempt(sql, arguments).await?.succeeded()?.rows()?;
        Ok(rows.iter().map(|row| row.iter().map(|value| value.as_ref().map(text)).collect()).collect())
    }

    /// The one value of a query, which is JSON.
    pub async fn json<T: serde::de::DeserializeOwned>(&mut self, sql: &str) -> Result<T> {
        let value = self.ask(sql, &Arguments::default()).await?.into_iter().flatten().flatten().next();
        Ok(serde_json::from_str(value.as_deref().unwrap_or("null"))?)
    }

    /// The types of a statement's parameters, and its columns.
    pub async fn describe(&mut self, sql: &str, types: &[u32]) -> Result<(Vec<u32>, Vec<FieldDescription>)> {
        let describe = Frame::of(&Describe::new(b'S', Some(OWN.to_owned())))?;
        let reply = self.with_own_statement(sql, types, &[describe]).await?.succeeded()?;
        let parameters = reply.find(b't').map(Frame::decode::<ParameterDescription>).transpose()?;
        let columns = reply.find(b'T').map(Frame::decode::<RowDescription>).transpose()?;
        Ok((
            parameters.map(|found| found.types).unwrap_or_default(),
            columns.map(|found| found.fields).unwrap_or_default(),
        ))
    }

    /// Has its transaction fail, as an error of the server's own would.
    pub async fn abort(&mut self) -> Result<()> {
        if self.status == OPEN {
            self.attempt(
                "SELECT 'pgrecast has raised an error in this transaction'::pg_catalog.bool",
                &Arguments::default(),
            )
            .await?;
        }
        Ok(())
    }
}

pub(super) fn text(bytes: &Bytes) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
