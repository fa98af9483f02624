//! Whole messages of the protocol, kept as they came, so that they can be passed on unchanged.

use bytes::{Buf, Bytes, BytesMut};
use pgwire::messages::response::ErrorResponse;
use pgwire::messages::{DecodeContext, Message};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::db::Stream;
use crate::error::SqlState;
use crate::{Error, ErrorKind, Result};

/// The most bytes in a message before the login is complete.
pub(super) const LONGEST_GREETING: usize = 10_000;

/// The most bytes in one of the command's messages.
pub(super) const LONGEST_REQUEST: usize = 256 << 20;

/// Written messages are sent once they take this many bytes.
const FULL: usize = 64 << 10;

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Frame(pub Bytes);

impl Frame {
    pub fn of(message: &impl Message) -> Result<Self> {
        let mut bytes = BytesMut::new();
        message.encode(&mut bytes).map_err(violation)?;
        Ok(Self(bytes.freeze()))
    }

    /// One that has no body.
    pub fn bare(tag: u8) -> Self {
        Self(Bytes::from(vec![tag, 0, 0, 0, 4]))
    }

    pub fn ready(status: u8) -> Self {
        Self(Bytes::from(vec![b'Z', 0, 0, 0, 5, status]))
    }

    pub fn of_error(severity: &str, error: &Error) -> Result<Self> {
        let usual =
            if error.kind() == ErrorKind::Refused { SqlState::FeatureNotSupported } else { SqlState::RaiseException };
        let always = [
            (b'S', severity),
            (b'V', severity),
            (b'C', error.sqlstate().unwrap_or(usual.code())),
            (b'M', error.message()),
        ];
        let given = [(b'D', error.detail()), (b'H', error.hint()), (b'n', error.constraint())];
        let fields = always.into_iter().chain(given.into_iter().filter_map(|(code, text)| Some((code, text?))));
        Self::of(&ErrorResponse::new(fields.map(|(code, text)| (code, text.replace('\0', ""))).collect()))
    }

    /// Whether it is an error with which the server ends the session.
    pub fn is_fatal(&self) -> bool {
        let fields = || self.decode::<ErrorResponse>().map(|response| response.fields).unwrap_or_default();
        self.tag() == b'E' && fields().iter().any(|(code, text)| *code == b'V' && text != "ERROR")
    }

    /// What an ErrorResponse says.
    pub fn to_error(&self) -> Error {
        let fields = self.decode::<ErrorResponse>().map(|response| response.fields).unwrap_or_default();
        let field = |code: u8| fields.iter().find(|field| field.0 == code).map(|field| field.1.as_str());
        let error = Error::failed(field(b'M').unwrap_or_default()).with_code(field(b'C').unwrap_or_default());
        field(b'D').into_iter().fold(error, Error::with_detail)
    }

    pub fn tag(&self) -> u8 {
        self.0.first().copied().unwrap_or_default()
    }

    pub fn body(&self) -> &[u8] {
        self.0.get(5..).unwrap_or_default()
    }

    pub fn decode<M: Message>(&self) -> Result<M> {
        let decoded = M::decode(&mut BytesMut::from(&self.0[..]), &DecodeContext::default());
        decoded.map_err(violation)?.ok_or_else(|| violation("a message is cut short"))
    }
}

/// Takes the first message off the bytes, if they hold all of it. Its length follows `tag_bytes` others.
fn split_off(bytes: &mut BytesMut, tag_bytes: usize, longest: usize) -> Result<Option<Frame>> {
    let Some(mut length) = bytes.get(tag_bytes..tag_bytes + 4) else { return Ok(None) };
    let length = length.get_u32() as usize;
    if !(4..=longest).contains(&length) {
        return Err(violation(format!("a message claims {length} bytes, and the limit is {longest}")));
    }
    Ok((bytes.len() >= tag_bytes + length).then(|| Frame(bytes.split_to(tag_bytes + length).freeze())))
}

pub(super) struct Channel {
    pub stream: Box<dyn Stream>,
    /// The most bytes in a message that it reads.
    pub longest: usize,
    incoming: BytesMut,
    outgoing: Vec<u8>,
}

impl Channel {
    pub fn new(stream: Box<dyn Stream>, longest: usize) -> Self {
        Self { stream, longest, incoming: BytesMut::new(), outgoing: Vec::new() }
    }

    /// Dropping its future loses nothing.
    pub async fn read(&mut self) -> Result<Frame> {
        self.read_after(1).await
    }

    /// The first message of a connection has no tag.
    pub async fn read_untagged(&mut self) -> Result<Frame> {
        self.read_after(0).await
    }

    async fn read_after(&mut self, tag_bytes: usize) -> Result<Frame> {
        loop {
            if let Some(frame) = split_off(&mut self.incoming, tag_bytes, self.longest)? {
                return Ok(frame);
            }
            self.fill().await?;
        }
    }

    /// The tag of the next message, other than a Flush that is already followed by more.
    pub async fn peek(&mut self) -> Result<u8> {
        loop {
            match self.incoming.as_ref() {
                [b'H', _, _, _, _, tag, ..] | [tag, ..] => return Ok(*tag),
                [] => self.fill().await?,
            }
        }
    }

    async fn fill(&mut self) -> Result<()> {
        self.incoming.reserve(FULL / 8);
        match self.stream.read_buf(&mut self.incoming).await.map_err(broken)? {
            0 => Err(broken("the connection was closed")),
            _ => Ok(()),
        }
    }

    pub async fn write(&mut self, frame: &Frame) -> Result<()> {
        self.outgoing.extend_from_slice(&frame.0);
        if self.outgoing.len() >= FULL { self.flush().await } else { Ok(()) }
    }

    pub async fn flush(&mut self) -> Result<()> {
        self.stream.write_all(&std::mem::take(&mut self.outgoing)).await.map_err(broken)?;
        self.stream.flush().await.map_err(broken)
    }
}

pub(super) fn broken(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Connection, cause.to_string())
}

pub(super) fn violation(cause: impl std::fmt::Display) -> Error {
    broken(cause).with_sqlstate(SqlState::ProtocolViolation)
}

#[cfg(test)]
mod tests {
    use pgwire::messages::extendedquery::{Bind, Close, Describe, Execute, Parse};
    use pgwire::messages::simplequery::Query;
    use pgwire::messages::startup::Startup;

    use super::*;

    fn random_frame(random: &mut fastrand::Rng) -> Frame {
        let body = Vec::from_iter(
            (0..random.usize(0..40)).map(|_| if random.bool() { random.u8(..) } else { random.u8(0..2) }),
        );
        Frame([&[random.u8(..)][..], &(body.len() as u32 + 4).to_be_bytes(), &body].concat().into())
    }

    #[test]
    fn messages_come_out_whole_however_the_bytes_are_cut() {
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let sent = Vec::from_iter((0..random.usize(1..8)).map(|_| random_frame(&mut random)));
            let (all, mut bytes, mut read) =
                (Vec::from_iter(sent.iter().flat_map(|frame| frame.0.to_vec())), BytesMut::new(), Vec::new());
            for piece in all.chunks(random.usize(1..20)) {
                bytes.extend_from_slice(piece);
                read.extend(std::iter::from_fn(|| split_off(&mut bytes, 1, 100).unwrap()));
            }
            assert_eq!((read, bytes.len()), (sent, 0), "seed {seed}");
        }
    }

    #[test]
    fn any_body_is_decoded_or_refused() {
        let (mut random, mut refused) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..20_000 {
            let frame = random_frame(&mut random);
            let errors = [
                frame.decode::<Query>().err(),
                frame.decode::<Parse>().err(),
                frame.decode::<Bind>().err(),
                frame.decode::<Describe>().err(),
                frame.decode::<Execute>().err(),
                frame.decode::<Close>().err(),
                Frame(frame.0.slice(1..)).decode::<Startup>().err(),
            ];
            refused += errors.iter().flatten().inspect(|error| assert_eq!(error.sqlstate(), Some("08P01"))).count();
        }
        assert!(refused > 0);
    }

    #[test]
    fn a_length_out_of_range_is_refused_before_its_body_comes() {
        for length in [0, 3, LONGEST_REQUEST as u32 + 1, u32::MAX] {
            let mut bytes = BytesMut::from(&[&b"Q"[..], &length.to_be_bytes()].concat()[..]);
            assert!(split_off(&mut bytes, 1, LONGEST_REQUEST).is_err(), "{length}");
        }
    }
}
