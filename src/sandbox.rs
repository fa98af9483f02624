//! A throwaway PostgreSQL server, for the demo, the tests and the benchmarks.
//!
//! It listens only on a socket in a private directory, unless its settings say otherwise.

use std::fs;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use nix::unistd::{Uid, User};

/// Stops the server and removes its files when its standard input closes, which it does however
/// this process ends.
const WATCHDOG: &str = r#"read -r _; "$0" stop -D "$1/data" -m immediate; rm -rf "$1""#;

pub struct Sandbox {
    /// Holds the directory `data`, the log and the socket.
    pub directory: PathBuf,
    pub port: u16,
    watchdog: Child,
}

impl Sandbox {
    /// `settings` are lines of `postgresql.conf`.
    pub fn start(settings: &str) -> io::Result<Self> {
        let initdb = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"];
        Self::start_from("initdb", &initdb, settings)
    }

    /// `program` makes the data directory, which it is given with `-D`.
    pub fn start_from(program: &str, arguments: &[&str], settings: &str) -> io::Result<Self> {
        let pg_ctl = programs()?.join("pg_ctl");
        let port = std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        // A socket's path must be short, which that of the user's own temporary directory may not be.
        let parent = Some(std::env::temp_dir()).filter(|path| path == Path::new("/dev/shm")).unwrap_or("/tmp".into());
        let mut builder = tempfile::Builder::new();
        let directory = builder
            .prefix("pgrecast-")
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .tempdir_in(parent)?
            .keep();
        if let Some(user) = server_user()? {
            std::os::unix::fs::chown(&directory, Some(user.uid.as_raw()), Some(user.gid.as_raw()))?;
        }
        let mut watchdog = unprivileged("sh")?;
        watchdog.args(["-c", WATCHDOG]).args([&pg_ctl, &directory]).process_group(0);
        let watchdog = watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;

        let sandbox = Self { directory, port, watchdog };
        sandbox.run(program, arguments)?;
        let mut file = fs::OpenOptions::new().append(true).open(sandbox.directory.join("data/postgresql.conf"))?;
        writeln!(
            file,
            "listen_addresses = ''\nport = {port}\nunix_socket_directories = '{}'\n{settings}",
            sandbox.directory.display()
        )?;
        sandbox.control(&["start"])?;
        Ok(sandbox)
    }

    pub fn url(&self, user: &str, database: &str) -> String {
        format!("postgres://{user}@localhost:{}/{database}?host={}", self.port, self.directory.display())
    }

    /// Runs `pg_ctl`.
    pub fn control(&self, arguments: &[&str]) -> io::Result<()> {
        let log = self.directory.join("log");
        self.run("pg_ctl", &[arguments, &["--log", &log.to_string_lossy()]].concat())
            .map_err(|error| io::Error::other(format!("{error}\n{}", fs::read_to_string(&log).unwrap_or_default())))
    }

    fn run(&self, program: &str, arguments: &[&str]) -> io::Result<()> {
        let mut command = unprivileged(programs()?.join(program))?;
        let output =
            command.args(arguments).arg("-D").arg(self.directory.join("data")).stdin(Stdio::null()).output()?;
        match output.status.success() {
            true => Ok(()),
            false => Err(io::Error::other(format!("{program} failed: {}", String::from_utf8_lossy(&output.stderr)))),
        }
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        let _ = self.watchdog.wait();
    }
}

/// The directory of PostgreSQL's server programs: `PG_BIN`, or one on the path, or Debian's newest.
pub fn programs() -> io::Result<PathBuf> {
    let major = |path: &PathBuf| path.file_name()?.to_str()?.parse::<u32>().ok();
    let debian = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten().map(|entry| entry.path());
    let debian = debian.filter(|path| path.join("bin/initdb").exists()).max_by_key(major).map(|path| path.join("bin"));
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut usual = std::env::split_paths(&path).chain(debian);
    let named = std::env::var_os("PG_BIN").map(PathBuf::from);
    let found = named.or_else(|| usual.find(|directory| directory.join("initdb").exists()));
    // A directory on the path may hold links to only some of the programs.
    let real = found.and_then(|directory| Some(directory.join("initdb").canonicalize().ok()?.parent()?.to_owned()));
    let missing = "could not find PostgreSQL's server programs: install them, or set PG_BIN to their directory";
    real.ok_or_else(|| io::Error::other(missing))
}

/// PostgreSQL refuses to run as root.
fn server_user() -> io::Result<Option<User>> {
    if Uid::effective().is_root() { Ok(User::from_name("nobody")?) } else { Ok(None) }
}

pub fn unprivileged(program: impl AsRef<Path>) -> io::Result<Command> {
    let mut command = Command::new(program.as_ref());
    command.current_dir("/").env_clear().env("PATH", "/usr/bin:/bin").env("LC_ALL", "C");
    if let Some(user) = server_user()? {
        command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
    }
    Ok(command)
}
