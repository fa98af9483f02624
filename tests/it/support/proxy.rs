//! A TCP proxy in front of the real server, which loses or delays chosen messages.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use sqlx::postgres::PgConnectOptions;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UnixStream};
use tokio_util::task::AbortOnDropHandle;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    /// Cuts the connection instead of passing the request on.
    DropRequest,
    /// Cuts the connection once the server has answered.
    DropReply,
    /// Cuts the client off, and passes the request on after this long.
    DeliverLate(Duration),
    /// Swallows the request, and leaves the connection open.
    Ignore,
    /// Swallows the request, and cuts only the server off.
    Vanish,
    /// Has the server run this SQL first, as a part of the same simple query.
    Precede(&'static str),
}

type Rule = Box<dyn FnMut(&str) -> Option<Fault> + Send>;

#[derive(Default)]
struct Shared {
    rule: Option<Rule>,
    begun: usize,
    ended: usize,
}

pub struct Proxy {
    pub url: String,
    shared: Arc<Mutex<Shared>>,
    _task: AbortOnDropHandle<()>,
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

impl Proxy {
    pub async fn to(server_url: &str) -> Self {
        let (listener, shared) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::<Mutex<Shared>>::default());
        let mut url = url::Url::parse(server_url).unwrap();
        url.set_host(Some("127.0.0.1")).unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        url.set_query(Some("sslmode=disable"));
        let (server, state): (PgConnectOptions, _) = (server_url.parse().unwrap(), Arc::clone(&shared));
        let task = tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, server.clone(), Arc::clone(&state)));
            }
        });
        Self { url: url.into(), shared, _task: AbortOnDropHandle::new(task) }
    }

    /// `rule` is asked about the SQL of each statement that is run.
    pub fn set_rule(&self, rule: impl FnMut(&str) -> Option<Fault> + Send + 'static) {
        self.shared.lock().unwrap().rule = Some(Box::new(rule));
    }

    /// Strikes the next statement that holds `text`.
    pub fn once(&self, text: &'static str, fault: Fault) {
        let mut fault = Some(fault);
        self.set_rule(move |sql| fault.take_if(|_| sql.contains(text)));
    }

    /// Waits until a fault has struck and every late request has been answered, and returns the number of faults.
    pub async fn settled(&self) -> usize {
        let counts = || self.shared.lock().map(|shared| (shared.begun, shared.ended)).unwrap();
        super::until("the faults to play out", async || counts().0 > 0 && counts().0 == counts().1).await;
        counts().0
    }
}

async fn relay(mut client: TcpStream, options: PgConnectOptions, shared: Arc<Mutex<Shared>>) -> std::io::Result<()> {
    client.set_nodelay(true)?;
    let mut server: Box<dyn Stream> = match options.get_socket() {
        Some(directory) => {
            Box::new(UnixStream::connect(directory.join(format!(".s.PGSQL.{}", options.get_port()))).await?)
        }
        None => Box::new(TcpStream::connect((options.get_host(), options.get_port())).await?),
    };
    let (mut request, mut reply, mut statements) = (Vec::new(), vec![0; 1 << 16], Statements::default());
    loop {
        request.reserve(1 << 16);
        tokio::select! {
            read = server.read(&mut reply) => match read? {
                0 => return Ok(()),
                length => client.write_all(&reply[..length]).await?,
            },
            read = client.read_buf(&mut request) => if read? == 0 { return Ok(()) },
        }
        let Some(sql) = statements.run_by(&request) else { continue };
        let fault = shared.lock().unwrap().rule.as_mut().filter(|_| !sql.is_empty()).and_then(|rule| rule(&sql));
        if let Some(Fault::Precede(first)) = fault {
            let text = format!("{first}; {sql}\0");
            request = [&b"Q"[..], &(text.len() as u32 + 4).to_be_bytes(), text.as_bytes()].concat();
        }
        let Some(fault) = fault.filter(|fault| !matches!(fault, Fault::Precede(_))) else {
            server.write_all(&std::mem::take(&mut request)).await?;
            continue;
        };
        shared.lock().unwrap().begun += 1;
        if let Fault::DeliverLate(delay) = fault {
            client.shutdown().await?;
            tokio::time::sleep(delay).await;
        }
        if matches!(fault, Fault::DeliverLate(_) | Fault::DropReply) && server.write_all(&request).await.is_ok() {
            // The answer ends with ReadyForQuery.
            let mut answer = Vec::new();
            while !answer.windows(5).any(|bytes| bytes == b"Z\0\0\0\x05")
                && server.read_buf(&mut answer).await.is_ok_and(|n| n > 0)
            {}
        }
        shared.lock().unwrap().ended += 1;
        if fault == Fault::Vanish {
            server.shutdown().await?;
        }
        if matches!(fault, Fault::Ignore | Fault::Vanish) {
            tokio::io::copy(&mut client, &mut tokio::io::sink()).await?;
        }
        return Ok(());
    }
}

/// A connection's prepared statements, by name.
#[derive(Default)]
struct Statements(std::collections::HashMap<String, String>);

impl Statements {
    /// The SQL that some messages run, or `None` if there are none or the last is incomplete.
    fn run_by(&mut self, mut messages: &[u8]) -> Option<String> {
        let mut sql = String::new();
        // Only the startup message has no type, and it begins with the top byte of its length.
        while *messages.first()? != 0 {
            let end = 1 + u32::from_be_bytes(messages.get(1..5)?.try_into().unwrap()) as usize;
            let texts: Vec<_> = messages
                .get(5..end)?
                .split(|&byte| byte == 0)
                .take(2)
                .map(|text| String::from_utf8_lossy(text).into_owned())
                .collect();
            match messages[0] {
                b'Q' => sql += &texts[0],
                b'P' => drop(self.0.insert(texts[0].clone(), texts[1].clone())),
                b'B' => sql += self.0.get(&texts[1]).map_or("", String::as_str),
                _ => {}
            }
            messages = &messages[end..];
            if messages.is_empty() {
                break;
            }
        }
        Some(sql)
    }
}
