//! The few messages of the protocol that a login needs.

use std::io;

use bytes::{BufMut, BytesMut};
use postgres_protocol::message::frontend;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::error::SqlState;
use crate::{Error, ErrorKind, Result};

/// Far above any message of a login, and below what the first bytes of another protocol would say.
const LONGEST_MESSAGE: u32 = 1 << 20;

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// It reads no byte ahead, so the stream can be handed on between any two messages.
pub(super) struct Wire(pub Box<dyn Stream>);

pub(super) struct Message {
    pub tag: u8,
    pub body: Vec<u8>,
}

impl Wire {
    pub async fn send(&mut self, write: impl FnOnce(&mut BytesMut) -> io::Result<()>) -> Result<()> {
        let mut buffer = BytesMut::new();
        write(&mut buffer).map_err(failure)?;
        self.0.write_all(&buffer).await.map_err(failure)?;
        self.0.flush().await.map_err(failure)
    }

    /// The next message other than a notice. One that reports an error becomes that error.
    pub async fn receive(&mut self) -> Result<Message> {
        loop {
            let tag = self.0.read_u8().await.map_err(failure)?;
            let body = read_body(&mut self.0).await.map_err(failure)?;
            match tag {
                b'E' => return Err(server_error(&body)),
                b'N' => {}
                _ => return Ok(Message { tag, body }),
            }
        }
    }

    /// The text of a query's one value.
    pub async fn value(&mut self, sql: &str) -> Result<String> {
        // A row begins with its number of columns and the length of the first.
        const ROW_HEADER: usize = 6;
        self.send(|buffer| frontend::query(sql, buffer)).await?;
        let mut value = String::new();
        loop {
            let message = self.receive().await?;
            match message.tag {
                b'D' => value = String::from_utf8_lossy(message.body.get(ROW_HEADER..).unwrap_or_default()).into(),
                b'Z' => return Ok(value),
                _ => {}
            }
        }
    }
}

impl Message {
    /// An ErrorResponse, as a server would end a login with it.
    pub fn fatal(error: &Error, sqlstate: &str) -> Self {
        let fields = [
            (b'S', Some("FATAL")),
            (b'V', Some("FATAL")),
            (b'C', Some(sqlstate)),
            (b'M', Some(error.message())),
            (b'D', error.detail()),
            (b'H', error.hint()),
        ];
        let mut body = Vec::new();
        for (code, text) in fields.into_iter().filter_map(|(code, text)| Some((code, text?))) {
            body.push(code);
            body.extend(text.bytes().filter(|byte| *byte != 0));
            body.push(0);
        }
        body.push(0);
        Self { tag: b'E', body }
    }

    pub fn write(&self, buffer: &mut BytesMut) {
        buffer.put_u8(self.tag);
        buffer.put_u32(self.body.len() as u32 + 4);
        buffer.put_slice(&self.body);
    }
}

/// A length that counts itself, and that many bytes.
pub(super) async fn read_body(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let length = stream.read_u32().await?;
    if !(4..=LONGEST_MESSAGE).contains(&length) {
        return Err(io::Error::other("the answer is not in PostgreSQL's protocol"));
    }
    let mut body = vec![0; length as usize - 4];
    stream.read_exact(&mut body).await?;
    Ok(body)
}

/// Why an attempt to connect ended.
pub(super) fn failure(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Connection, cause.to_string())
}

fn server_error(body: &[u8]) -> Error {
    let field = |code: u8| {
        let text = body.split(|byte| *byte == 0).find_map(|field| field.strip_prefix(&[code]));
        text.map(String::from_utf8_lossy)
    };
    let texts: Vec<_> = [field(b'M'), field(b'D')].into_iter().flatten().collect();
    failure(texts.join(": ")).with_code(&field(b'C').unwrap_or(SqlState::UnableToConnect.code().into()))
}
