//! The command, as a child process.

use std::fs::File;
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

use super::{PATIENCE, until};

pub struct Process {
    child: Child,
    pid: Pid,
    output: TempDir,
}

#[derive(Debug)]
pub struct Ended {
    /// `None` if a signal ended it.
    pub status: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Process {
    pub fn spawn(url: &str, arguments: &[&str], environment: &[(&str, &str)]) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_pgrecast"));
        command
            .args(arguments)
            .env_remove("PGTZ")
            .env_remove("RUST_LOG")
            .env("DATABASE_URL", url)
            .envs(environment.iter().copied());
        Self::start(command)
    }

    pub fn start(mut command: Command) -> Self {
        let output = tempfile::tempdir().unwrap();
        let file = |name| File::create(output.path().join(name)).unwrap();
        let child =
            command.stdin(Stdio::piped()).stdout(file("out")).stderr(file("err")).kill_on_drop(true).spawn().unwrap();
        Self { pid: Pid::from_raw(child.id().unwrap() as i32), child, output }
    }

    pub fn pid(&self) -> Pid {
        self.pid
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid, signal).unwrap();
    }

    /// Waits until it has frozen at its fail point.
    pub async fn frozen(&self) {
        until("a frozen process", async || {
            match waitpid(self.pid, Some(WaitPidFlag::WUNTRACED | WaitPidFlag::WNOHANG)).unwrap() {
                WaitStatus::StillAlive => false,
                WaitStatus::Stopped(..) => true,
                other => panic!("{other:?}: {}", self.read("err")),
            }
        })
        .await;
    }

    /// Waits for a text on standard error, and returns all that is there.
    pub async fn says(&self, text: &str) -> String {
        until(text, async || self.read("err").contains(text)).await;
        self.read("err")
    }

    /// The reply of a monitor that listens.
    pub async fn get(&self, path: &str) -> String {
        let said = self.says("/health address=").await;
        let address = said.split("address=").nth(1).unwrap().lines().next().unwrap();
        let (mut stream, mut reply) = (tokio::net::TcpStream::connect(address).await.unwrap(), String::new());
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await.unwrap();
        stream.read_to_string(&mut reply).await.map(|_| reply).unwrap()
    }

    pub async fn feed(mut self, input: &[u8]) -> Ended {
        // It may refuse before it has read everything.
        let _ = self.child.stdin.take().unwrap().write_all(input).await;
        self.wait().await
    }

    pub async fn wait(mut self) -> Ended {
        let status = tokio::time::timeout(PATIENCE, self.child.wait()).await;
        let status = status.unwrap_or_else(|_| panic!("it never ended: {}", self.read("err"))).unwrap();
        Ended { status: status.code(), out: self.read("out"), err: self.read("err") }
    }

    fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&std::fs::read(self.output.path().join(name)).unwrap()).into_owned()
    }
}

/// A test that fails shows what its unfinished processes have said.
impl Drop for Process {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("process {} ({:?}) said: {}", self.pid, self.child.try_wait(), self.read("err"));
        }
    }
}

impl Ended {
    /// Its standard output.
    #[track_caller]
    pub fn succeeded(self) -> String {
        assert_eq!(self.status, Some(0), "{}", self.err);
        self.out
    }

    #[track_caller]
    pub fn json(self) -> serde_json::Value {
        serde_json::from_str(&self.succeeded()).unwrap()
    }

    #[track_caller]
    pub fn failed(&self, status: i32, mentions: &[&str]) {
        assert_eq!(self.status, Some(status), "{}", self.err);
        mentions.iter().for_each(|text| assert!(self.err.contains(text), "no {text:?} in: {}", self.err));
    }

    #[track_caller]
    pub fn was_killed(&self) {
        assert_eq!(self.status, None, "{}", self.err);
    }
}
