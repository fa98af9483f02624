//! The few messages of the protocol that a login needs.

use std::io;

use bytes::BytesMut;
use postgres_protocol::message::frontend;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::error::SqlState;
use crate::{Error, ErrorKind, Result};

/// Far above any message of a login, and below what the first bytes of another protocol would say.
const LONGEST_MESSAGE: u32 = 1 << 20;

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// It reads no byte ahead, so the stream can be handed on between any two messages.
pub(super) struct Wire(pub Box<dyn Stream>);

impl Wire {
    pub async fn send(&mut self, write: impl FnOnce(&mut BytesMut) -> io::Result<()>) -> Result<()> {
        let mut buffer = BytesMut::new();
        write(&mut buffer).map_err(failure)?;
        self.0.write_all(&buffer).await.map_err(failure)?;
        self.0.flush().await.map_err(failure)
    }

    /// The tag and the body of the next message other than a notice. One that reports an error becomes that error.
    pub async fn receive(&mut self) -> Result<(u8, Vec<u8>)> {
        loop {
            let tag = self.0.read_u8().await.map_err(failure)?;
            let body = read_body(&mut self.0).await.map_err(failure)?;
            match tag {
                b'E' => return Err(server_error(&body)),
                b'N' => {}
                _ => return Ok((tag, body)),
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
            match self.receive().await? {
                (b'D', row) => value = String::from_utf8_lossy(row.get(ROW_HEADER..).unwrap_or_default()).into(),
                (b'Z', _) => return Ok(value),
                _ => {}
            }
        }
    }
}

/// A message as a server sends it.
pub(super) fn message(tag: u8, body: &[u8]) -> Vec<u8> {
    [&[tag][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat()
}

/// The ErrorResponse with which a server would end a login.
pub(super) fn fatal(error: &Error, sqlstate: &str) -> Vec<u8> {
    let always = [('S', "FATAL"), ('V', "FATAL"), ('C', sqlstate), ('M', error.message())];
    let given = [error.detail().map(|detail| ('D', detail)), error.hint().map(|hint| ('H', hint))];
    let fields = always.into_iter().chain(given.into_iter().flatten());
    let body: String = fields.map(|(code, text)| format!("{code}{}\0", text.replace('\0', ""))).collect();
    message(b'E', (body + "\0").as_bytes())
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
