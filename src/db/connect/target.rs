//! Where to connect and how: the parameters, checked and with their defaults.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use itertools::Itertools;
use nix::unistd::{Uid, User};
use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgSslMode};

use super::demands::Demands;

use super::environment::{home_file, variable};
use super::known::is_known;
use super::parameters::Parameters;
use super::socket::Keepalives;
use super::tls::Tls;

use super::{password_file, syntax};
use crate::{Error, Result};

const DEFAULT_PORT: u16 = 5432;
const CONNECT_TIMEOUT_SECONDS: u32 = 5;
const STATEMENT_CACHE: u32 = 100;
/// Each build of libpq has one of these as its default.
const SOCKET_DIRECTORIES: [&str; 4] = ["/var/run/postgresql", "/run/postgresql", "/private/tmp", "/tmp"];
/// The variables that libpq sends as settings.
const SETTINGS: [(&str, &str); 3] = [("PGTZ", "timezone"), ("PGDATESTYLE", "datestyle"), ("PGGEQO", "geqo")];
/// The parameters that Go's drivers send as settings. They come after the variables, and so outrank them.
const GO_SETTINGS: [&str; 3] = ["search_path", "timezone", "datestyle"];

/// It holds a password, so it has no `Debug`.
#[derive(Clone)]
pub(crate) struct Target {
    pub(super) hosts: Vec<Host>,
    pub(super) user: String,
    database: String,
    password: Option<String>,
    password_file: Option<PathBuf>,
    /// Sent with the login, so they are also what `RESET` returns to.
    settings: Vec<(String, String)>,
    /// Prisma's `schema`, which is one unquoted name.
    pub schema: Option<String>,
    /// JDBC's `currentSchema`, which is a search path.
    pub current_schema: Option<String>,
    pub golang_migrate: BTreeMap<&'static str, String>,
    pub(super) wanted: Wanted,
    pub(super) timeout: Option<Duration>,
    pub(super) keepalives: Keepalives,
    pub(super) peer: Option<String>,
    pub(super) tls: Tls,
    pub(super) demands: Demands,
    pub(super) statement_cache: usize,
}

#[derive(Clone, derive_more::Display)]
#[display("{name}, port {port}")]
pub(super) struct Host {
    /// A host's name or address, a socket's directory, or `@` and an abstract socket's name.
    pub name: String,
    pub address: Option<IpAddr>,
    pub port: u16,
}

/// `target_session_attrs`.
#[derive(Clone, Copy, PartialEq, strum::EnumIter, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(super) enum Wanted {
    Any,
    ReadWrite,
    ReadOnly,
    Primary,
    Standby,
    PreferStandby,
}

impl Target {
    /// What psql would make of the string, or of none.
    pub fn resolve(string: Option<&str>) -> Result<Self> {
        let parameters = Parameters::gather(string)?;
        Self::new(&parameters, Tls::new(&parameters)?)
    }

    /// Where a caller's pool connects. sqlx has already read the environment for it.
    pub fn of_pool(options: &PgConnectOptions) -> Result<Self> {
        let socket = options.get_socket().map(|directory| directory.to_string_lossy().into_owned());
        let host = socket.unwrap_or_else(|| options.get_host().trim_matches(['[', ']']).to_owned());
        // Only its URL shows the password and the certificates, and sqlx cannot write every name into one.
        let url = options.clone().host("localhost").username("user").database("database").to_url_lossy();
        let login = syntax::parse(&format!("postgres://:{}@", url.password().unwrap_or_default()))?;
        let shown = url.query_pairs().filter(|(name, _)| is_known(name));
        let shown = shown.map(|(name, value)| (name.to_string(), value.trim_start_matches("file: ").to_owned()));
        let stated = [
            ("host", host.as_str()),
            ("port", &options.get_port().to_string()),
            ("user", options.get_username()),
            ("dbname", options.get_database().unwrap_or_default()),
            ("options", options.get_options().unwrap_or_default()),
        ]
        .map(|(name, value)| (name.to_owned(), value.to_owned()));
        let pairs = stated.into_iter().chain(shown).chain(login).collect();
        let parameters = Parameters::of(pairs, "the pool's options")?;
        let verifies = matches!(options.get_ssl_mode(), PgSslMode::VerifyCa | PgSslMode::VerifyFull);
        Self::new(&parameters, Tls::as_sqlx(&parameters, verifies)?)
    }

    fn new(parameters: &Parameters, tls: Tls) -> Result<Self> {
        let user = parameters.text("user").map_or_else(system_user, Ok)?;
        let timeout = parameters.number("connect_timeout")?.unwrap_or(CONNECT_TIMEOUT_SECONDS);
        Ok(Self {
            hosts: hosts(parameters)?,
            database: parameters.text("dbname").unwrap_or_else(|| user.clone()),
            user,
            password: parameters.text("password"),
            password_file: parameters.get("passfile").map(PathBuf::from).or_else(|| home_file(".pgpass")),
            settings: settings(parameters).into_iter().map(|(name, value)| (name.to_owned(), value)).collect(),
            schema: parameters.text("schema"),
            current_schema: parameters.text("currentSchema"),
            golang_migrate: parameters.of_golang_migrate(),
            wanted: parameters.variant("target_session_attrs")?.unwrap_or(Wanted::Any),
            timeout: (timeout > 0).then(|| Duration::from_secs(timeout.into())),
            keepalives: Keepalives::new(parameters)?,
            peer: parameters.text("requirepeer"),
            tls,
            demands: Demands::new(parameters)?,
            statement_cache: parameters.number("statement-cache-capacity")?.unwrap_or(STATEMENT_CACHE) as usize,
        })
    }

    /// Another database of the same server.
    pub fn with_database(&self, name: &str) -> Self {
        Self { database: name.to_owned(), ..self.clone() }
    }

    /// The same login with more fields in its startup message, which outrank its own.
    pub fn with_settings(&self, fields: Vec<(String, String)>) -> Self {
        let mut settings = self.settings.clone();
        for (name, value) in fields {
            match settings.iter_mut().find(|(own, _)| *own == name) {
                Some((_, switches)) if name == "options" => *switches = format!("{switches} {value}"),
                Some((_, own)) => *own = value,
                None => settings.push((name, value)),
            }
        }
        Self { settings, ..self.clone() }
    }

    pub fn user(&self) -> &str {
        &self.user
    }

    pub fn database(&self) -> &str {
        &self.database
    }

    /// A text that is the same for all who name a server alike.
    pub fn server(&self) -> String {
        self.hosts.iter().map(Host::to_string).sorted().dedup().join(", ")
    }

    /// The fields of the startup message.
    pub(super) fn startup(&self) -> impl Iterator<Item = (&str, &str)> {
        let settings = self.settings.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        [("user", self.user.as_str()), ("database", &self.database)].into_iter().chain(settings)
    }

    /// The file is read for each login, so a long change outlives a password that is rotated there.
    pub(super) fn password(&self, host: &Host) -> Option<String> {
        let look_up = |name: &str| {
            let wanted = [name, &host.port.to_string(), &self.database, &self.user];
            password_file::find(self.password_file.as_ref()?, wanted)
        };
        let is_local = SOCKET_DIRECTORIES.contains(&host.name.as_str());
        let local = || is_local.then(|| look_up("localhost")).flatten();
        self.password.clone().or_else(local).or_else(|| look_up(&host.name))
    }
}

impl Host {
    /// The path of its Unix socket, if it has one.
    pub fn socket(&self) -> Option<String> {
        let directory = match self.name.strip_prefix('@') {
            _ if self.address.is_some() => return None,
            Some(name) => format!("\0{name}"),
            None if self.name.starts_with('/') => self.name.clone(),
            None => return None,
        };
        Some(format!("{directory}/.s.PGSQL.{}", self.port))
    }
}

fn hosts(parameters: &Parameters) -> Result<Vec<Host>> {
    let (names, addresses, ports) = (parameters.list("host"), parameters.list("hostaddr"), parameters.list("port"));
    let count = names.len().max(addresses.len()).max(1);
    if !names.is_empty() && !addresses.is_empty() && names.len() != addresses.len() {
        return Err(parameters.invalid("hostaddr", "Give one address for each host."));
    }
    if ports.len() > 1 && ports.len() != count {
        return Err(parameters.invalid("port", "Give one port, or one for each host."));
    }
    let mut hosts = Vec::new();
    for index in 0..count {
        let port = match ports.get(index).or(ports.first()).filter(|port| !port.is_empty()) {
            Some(port) => port.trim().parse().ok().filter(|port| *port > 0),
            None => Some(DEFAULT_PORT),
        };
        let port = port.ok_or_else(|| parameters.invalid("port", "Give a number from 1 to 65535."))?;
        let address = addresses.get(index).filter(|address| !address.is_empty());
        let name = names.get(index).filter(|name| !name.is_empty()).or(address);
        let name = name.copied().unwrap_or_else(|| default_host(port)).to_owned();
        let address = address.map(|address| address.parse()).transpose();
        let address = address.map_err(|_| parameters.invalid("hostaddr", "Give a numeric IP address."))?;
        hosts.push(Host { name, address, port });
    }
    // Once for the process, whose connections must all reach one server.
    if parameters.choice("load_balance_hosts", &[("disable", false), ("random", true)])? == Some(true) {
        fastrand::shuffle(&mut hosts);
    }
    Ok(hosts)
}

fn default_host(port: u16) -> &'static str {
    let has_socket = |directory: &&str| Path::new(directory).join(format!(".s.PGSQL.{port}")).exists();
    SOCKET_DIRECTORIES.into_iter().find(has_socket).unwrap_or("localhost")
}

/// The fields of the startup message that follow the user and the database.
fn settings(parameters: &Parameters) -> Vec<(&'static str, String)> {
    let name = parameters.get("application_name").or(parameters.get("fallback_application_name")).unwrap_or("pgrecast");
    let mut fields = vec![("application_name", name.to_owned()), ("client_encoding", "UTF8".to_owned())];
    let mut switches = Vec::from_iter(parameters.text("options"));
    for (name, value) in &parameters.settings {
        let setting = format!("{name}={value}").replace('\\', r"\\").replace(' ', r"\ ");
        switches.push(format!("-c {setting}"));
    }
    fields.extend((!switches.is_empty()).then(|| ("options", switches.join(" "))));
    let of_libpq = SETTINGS.into_iter().filter_map(|(name, setting)| Some((setting, variable(name)?)));
    let of_go = GO_SETTINGS.into_iter().filter_map(|name| Some((name, parameters.text(name)?)));
    fields.extend(of_libpq.chain(of_go).filter(|(_, value)| !value.eq_ignore_ascii_case("default")));
    fields
}

fn system_user() -> Result<String> {
    let user = User::from_uid(Uid::effective()).ok().flatten();
    user.map(|user| user.name).ok_or_else(|| {
        Error::usage("could not look up the name of the local user").with_hint("Give a user in the URL, or set PGUSER.")
    })
}
