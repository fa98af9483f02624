//! Connection strings, the environment, TLS, a login's settings and server encodings, each judged by psql.

mod certificates;

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use pgrecast::{Client, Options};
use tempfile::TempDir;

use crate::sandbox::{self, Sandbox};
use crate::support::{Db, Ended, IS_WIDE, Process, SMALL_TABLE, WIDEN, assert_same};

/// Fails, with all that tells one session from another in its message.
const WHO: &str = "DO $$ BEGIN RAISE 'seen<%>', concat_ws(' | ', current_database(), session_user,
    current_setting('port'), inet_server_addr(), (SELECT version FROM pg_stat_ssl WHERE pid = pg_backend_pid()),
    current_setting('search_path'), current_setting('TimeZone'), current_setting('DateStyle'),
    current_setting('IntervalStyle'), current_setting('extra_float_digits'), current_setting('geqo')); END $$";

const HOME_FILES: [(&str, &str); 6] = [
    ("PGPASSFILE", ".pgpass"),
    ("PGSERVICEFILE", ".pg_service.conf"),
    ("PGSSLROOTCERT", ".postgresql/root.crt"),
    ("PGSSLCRL", ".postgresql/root.crl"),
    ("PGSSLCERT", ".postgresql/postgresql.crt"),
    ("PGSSLKEY", ".postgresql/postgresql.key"),
];

type Environment<'a> = &'a [(&'a str, &'a str)];

/// Somebody with an empty home directory and no variables.
struct User(TempDir);

impl User {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn write(&self, name: &str, text: &str) -> String {
        let file = self.0.path().join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, text).unwrap();
        fs::set_permissions(&file, fs::Permissions::from_mode(0o600)).unwrap();
        file.display().to_string()
    }

    async fn run(&self, program: &Path, arguments: &[&str], environment: Environment<'_>) -> Ended {
        let mut command = tokio::process::Command::new(program);
        command.args(arguments).env_clear().env("HOME", self.0.path()).envs(environment.iter().copied());
        Process::start(command).wait().await
    }

    async fn pgrecast(&self, string: &str, environment: Environment<'_>, sql: &str) -> Ended {
        let environment = [environment, &[("DATABASE_URL", string)]].concat();
        self.run(Path::new(env!("CARGO_BIN_EXE_pgrecast")), &["apply", sql], &environment).await
    }

    async fn psql(&self, string: &str, environment: Environment<'_>, sql: &str) -> Ended {
        let psql = sandbox::programs().unwrap().join("psql");
        // Before version 15 it ignores HOME, and must be told of each file.
        let ignores_home = self.run(&psql, &["--version"], &[]).await.out.contains(") 14.");
        let files = HOME_FILES.map(|(variable, file)| (variable, self.0.path().join(file)));
        let told = files.iter().filter(|(_, file)| ignores_home && file.exists());
        let told = told.map(|(variable, file)| (*variable, file.to_str().unwrap()));
        let environment: Vec<_> = told.chain(environment.iter().copied()).collect();
        self.run(&psql, &["-Xw", "-d", string, "-c", sql], &environment).await
    }

    /// Both get the same session, whose description holds `expected`.
    async fn connects(&self, string: &str, environment: Environment<'_>, expected: &str) {
        let ours = seen(&self.pgrecast(string, environment, WHO).await);
        assert_eq!(ours, seen(&self.psql(string, environment, WHO).await), "{string} {environment:?}");
        assert!(ours.contains(expected), "{string} {environment:?}: {ours}");
    }

    /// Neither connects, and our error names the cause.
    async fn is_turned_away(&self, string: &str, environment: Environment<'_>, status: i32, cause: &str) {
        assert_eq!(self.psql(string, environment, WHO).await.status, Some(2), "{string} {environment:?}");
        self.pgrecast(string, environment, WHO).await.failed(status, &[cause, "hint:"]);
    }
}

#[track_caller]
fn seen(ended: &Ended) -> String {
    let inner = ended.err.split_once("seen<").and_then(|(_, rest)| rest.split_once('>'));
    inner.unwrap_or_else(|| panic!("{}", ended.err)).0.to_owned()
}

async fn on_tcp(settings: &str, setup: &str) -> (Sandbox, Db) {
    let server = Sandbox::start(&format!("fsync = off\nlisten_addresses = '127.0.0.1'\n{settings}")).unwrap();
    let db = Db::on(&server, setup).await;
    (server, db)
}

fn restart_with_rules(server: &Sandbox, rules: &str) {
    fs::write(server.directory.join("data/pg_hba.conf"), format!("local all postgres trust\n{rules}\n")).unwrap();
    server.control(&["restart"]).unwrap();
}

#[tokio::test]
async fn each_form_and_source_leads_where_it_leads_psql() {
    let (server, db) = on_tcp("", "CREATE DATABASE prod").await;
    db.sql(r#"CREATE DATABASE "a b+c""#).await;
    let (user, port, socket) = (User::new(), server.port.to_string(), server.directory.display().to_string());
    let (url, keywords) = (format!("postgres://postgres@127.0.0.1:{port}"), format!("port = {port} user=postgres"));
    for (string, expected) in [
        (format!("{keywords} host=127.0.0.1 dbname='a b+c' connect_timeout=9"), "a b+c"),
        (format!(r"{keywords} hostaddr=127.0.0.1 dbname=a\ b+c"), "127.0.0.1"),
        (format!("postgresql://postgres:x@/prod?host={socket}&port={port}"), "prod"),
        (format!("postgresql://postgres@{}:{port}", socket.replace('/', "%2F")), "postgres | postgres"),
        (format!("{url}/prod?dbname=a%20b+c&keepalives_idle=3&gssencmode=disable&sslmode=allow"), "a b+c"),
        (format!("{url}?options=-c%20timezone%3DAsia/Tokyo%20--search_path%3Dx"), "x | Asia/Tokyo"),
        (format!("{keywords} host={socket}/absent,127.0.0.1 target_session_attrs=read-write"), "127.0.0.1"),
    ] {
        user.connects(&string, &[], expected).await;
    }

    let service = format!("# ours\n[other]\ndbname=no\n[prod]\nhost={socket}\nport={port}\ndbname=prod\ndbname=no\n");
    let login = [("PGUSER", "postgres"), ("PGDATABASE", "template1"), ("PGSERVICE", "prod")];
    let file = user.write("etc/pg_service.conf", &service);
    user.is_turned_away("", &login, 2, "service \"prod\" not found").await;
    for place in [("PGSERVICEFILE", file.as_str()), ("PGSYSCONFDIR", file.trim_end_matches("/pg_service.conf"))] {
        user.connects("", &[&login[..], &[place]].concat(), "prod | postgres").await;
    }
    user.write(".pg_service.conf", &service);
    user.connects("postgres:///postgres?service=prod&user=postgres", &[], "postgres | postgres").await;
    let settings = [("PGTZ", "America/Lima"), ("PGDATESTYLE", "German"), ("PGGEQO", "off"), ("PGPORT", "x")];
    user.connects("", &[&login[..], &settings].concat(), "America/Lima | German, DMY").await;

    for (demand, status, cause) in [
        ("sslmdoe=require", 2, "\"sslmdoe\""),
        ("sslmode=requrie", 2, "\"sslmode\""),
        ("connect_timeout=soon", 2, "\"connect_timeout\""),
        ("port=1,2", 2, "\"port\""),
        ("gssencmode=require", 3, "\"gssencmode\""),
        ("ssl=true", 1, "TLS"),
        ("channel_binding=require", 1, "channel_binding"),
        ("require_auth=md5", 1, "require_auth"),
        ("target_session_attrs=standby", 1, "target_session_attrs"),
    ] {
        user.is_turned_away(&format!("{url}?{demand}"), &[], status, cause).await;
    }
    user.is_turned_away(&url, &[("PGSSLMODE", "requrie")], 2, "PGSSLMODE").await;
    user.is_turned_away(&url, &[("PGREQUIRESSL", "1")], 1, "TLS").await;
    user.is_turned_away(&format!("{keywords} host={socket} requirepeer=no_one"), &[], 1, "requirepeer").await;
    user.pgrecast(&url, &[("PGCLIENTENCODING", "LATIN1")], WHO).await.failed(3, &["PGCLIENTENCODING"]);
    user.pgrecast(&format!("{url}?sslcrl=list"), &[], WHO).await.failed(3, &["\"sslcrl\""]);
}

#[tokio::test]
async fn other_drivers_parameters_keep_their_meaning() {
    let db = Db::new(&format!(r#"{SMALL_TABLE} CREATE SCHEMA "My app"; CREATE TABLE "My app".t AS TABLE t"#)).await;
    let with = |query: &str| format!("{}{}{query}", db.url, if db.url.contains('?') { '&' } else { '?' });
    let sqlx = with("ssl-mode=disable&statement-cache-capacity=0&options[search_path]=a,%20b&options=-c+geqo%3Doff");
    let session = seen(&User::new().pgrecast(&sqlx, &[], WHO).await);
    assert!(session.contains("| a, b |") && session.ends_with("off"), "{session}");

    let prisma = Client::connect(&with("schema=My%20app&connection_limit=5&pgbouncer=true")).await.unwrap();
    prisma.apply(WIDEN, &Options::new().hold(true)).await.unwrap();
    prisma.cutover("t", &Options::new()).await.unwrap();
    assert_eq!(db.text(r#"SELECT pg_typeof(n) FROM "My app".t LIMIT 1"#).await, "bigint");
    assert!(!db.is(IS_WIDE).await);
}

#[tokio::test]
async fn of_several_hosts_the_wanted_one_is_chosen_and_no_other_cluster_replaces_it() {
    let ((primary, _), (stranger, _)) = (on_tcp("", SMALL_TABLE).await, on_tcp("", SMALL_TABLE).await);
    let standby = crate::servers::standby_of(&primary);
    let user = User::new();
    let hosts = |first: &Sandbox, second: &Sandbox| {
        let sockets = format!("{},{}", first.directory.display(), second.directory.display());
        format!("user=postgres host={sockets} port={},{}", first.port, second.port)
    };
    for (first, second, wanted) in [
        (&standby, &primary, "read-write"),
        (&standby, &primary, "primary"),
        (&primary, &standby, "read-only"),
        (&primary, &standby, "prefer-standby"),
    ] {
        let string = format!("{} target_session_attrs={wanted}", hosts(first, second));
        let ended = user.pgrecast(&string, &[], WHO).await;
        match second.port == primary.port {
            true => assert_eq!(seen(&ended), seen(&user.psql(&string, &[], WHO).await)),
            false => assert!(ended.err.contains("25006") || seen(&ended).contains(&second.port.to_string())),
        }
    }

    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("postgres://postgres@{},127.0.0.1:{}", silent.local_addr().unwrap(), primary.port);
    user.connects(&format!("{url}?connect_timeout=2"), &[], &primary.port.to_string()).await;

    let client = Client::connect(&hosts(&primary, &stranger)).await.unwrap();
    primary.control(&["stop", "--mode", "immediate"]).unwrap();
    let error = client.apply("DROP TABLE t", &Options::new()).await.unwrap_err();
    assert!(error.to_string().contains("not of the cluster"), "{error}");
}

#[tokio::test]
async fn passwords_are_found_as_psql_finds_them() {
    let setup = r"CREATE ROLE me LOGIN PASSWORD 'a:b\c'; SET password_encryption = md5;
                  CREATE ROLE old LOGIN PASSWORD 'x'; CREATE ROLE clear LOGIN PASSWORD 'y'";
    let (server, db) = on_tcp("", setup).await;
    db.sql("CREATE DATABASE me").await;
    restart_with_rules(&server, "host all old all md5\nhost all clear all password\nhost all me all scram-sha-256");
    let (user, port) = (User::new(), server.port);
    let url = |login: &str| format!("postgres://{login}@127.0.0.1:{port}");
    user.is_turned_away(&url("me"), &[], 1, "password").await;
    user.write(".pgpass", &format!("*:*:other:me:no\n127.0.0.1:{port}:me:me:a\\:b\\\\c\n*:*:*:*:no\n"));
    user.connects(&url("me"), &[], "me | me").await;
    user.is_turned_away(&url("me"), &[("PGPASSWORD", "wrong")], 1, "28P01").await;
    user.connects(&format!("{}/me", url("old:x")), &[], "me | old").await;
    user.connects(&format!("{}/me", url("clear:y")), &[], "me | clear").await;
    user.is_turned_away(&format!("{}/me?require_auth=!password", url("clear:y")), &[], 1, "require_auth").await;
}

#[tokio::test]
async fn an_owner_has_the_servers_settings_and_reset_returns_to_them() {
    let settings = "timezone = 'America/New_York'\nlog_timezone = 'UTC'\ndatestyle = 'SQL, DMY'\n\
                    intervalstyle = 'sql_standard'\nextra_float_digits = -3";
    let (server, db) = on_tcp(settings, "CREATE ROLE app LOGIN").await;
    let (user, url) = (User::new(), server.url("app", "postgres"));
    let expected = "America/New_York | SQL, DMY | sql_standard | -3";
    user.connects(&url, &[], expected).await;
    let set = "SET TIME ZONE 'Asia/Tokyo'; SET DateStyle = ISO, MDY; SET extra_float_digits = 1";
    for undo in ["RESET ALL", "SET TIME ZONE LOCAL; RESET DateStyle; SET extra_float_digits TO DEFAULT"] {
        for script in [format!("{set}; {undo}; {WHO}"), format!("{set}; BEGIN; {undo}; {WHO}; COMMIT")] {
            assert!(seen(&user.pgrecast(&url, &[], &script).await).contains(expected), "{script}");
        }
    }

    let script = "CREATE TABLE e (at timestamptz) PARTITION BY RANGE (at);
        CREATE TABLE e1 PARTITION OF e FOR VALUES FROM ('2027-01-01') TO ('01/02/2027');
        CREATE TABLE d (at timestamp, day date, third float8, span interval);
        INSERT INTO d VALUES ('2027-01-01', '01/02/2027', 1 / 3.0, '1 day');
        ALTER TABLE d ALTER at TYPE timestamptz, ALTER day TYPE text, ALTER third TYPE text, ALTER span TYPE text";
    let mut results = Vec::new();
    for name in ["plain", "ours"] {
        db.sql(&format!("CREATE DATABASE {name} OWNER app")).await;
        let url = server.url("app", name);
        let ended =
            if name == "plain" { user.psql(&url, &[], script).await } else { user.pgrecast(&url, &[], script).await };
        ended.succeeded();
        let query = "SELECT d, pg_get_expr(relpartbound, oid) FROM d, pg_class WHERE relname = 'e1'";
        results.push(user.psql(&url, &[], query).await.succeeded());
    }
    assert_same(&results[0], &results[1]);
}

#[tokio::test]
async fn a_worker_with_another_login_converts_as_the_caller_would() {
    let db = Db::new("CREATE TABLE t (id int PRIMARY KEY, at timestamp, third float8, bytes bytea)").await;
    let change = "ALTER TABLE t ALTER at TYPE timestamptz, ALTER third TYPE text, ALTER bytes TYPE text";
    let insert = |id: i32| format!("INSERT INTO t VALUES ({id}, '2027-01-01', 1 / 3.0, 'a')");
    db.sql(&insert(1)).await;
    let alter_database =
        |action: &str| format!("DO $$ BEGIN EXECUTE format('ALTER DATABASE %I {action}', current_database()); END $$");
    for setting in ["TimeZone = ''Asia/Tokyo''", "extra_float_digits = -12", "bytea_output = escape"] {
        db.sql(&alter_database(&format!("SET {setting}"))).await;
    }
    db.run(&["apply", "--hold", change]).await.succeeded();
    db.sql(&format!("{}; {}", alter_database("RESET ALL"), insert(2))).await;
    Process::spawn(&db.url, &["cutover", "t"], &[("PGTZ", "America/Lima")]).wait().await.succeeded();
    assert!(db.is("SELECT count(*) = 2 FROM t WHERE (at, third, bytes) = ('2027-01-01 00:00+09', '0.333', 'a')").await);
}

#[tokio::test]
async fn a_callers_pool_lends_its_login_but_not_its_drivers_settings() {
    let settings = "timezone = 'America/New_York'\nextra_float_digits = 0";
    let (server, _db) = on_tcp(settings, "CREATE ROLE \"m@e\" LOGIN PASSWORD 'p@ %+/'").await;
    restart_with_rules(&server, "host all all all scram-sha-256");
    let options = sqlx::postgres::PgConnectOptions::new_without_pgpass().host("127.0.0.1").port(server.port);
    let options = options.username("m@e").password("p@ %+/").database("postgres").options([("geqo", "off")]);
    let client = Client::from_pool(&sqlx::PgPool::connect_with(options).await.unwrap()).await.unwrap();
    let error = client.apply(WHO, &Options::new()).await.unwrap_err();
    assert!(error.message().ends_with("America/New_York | ISO, MDY | postgres | 0 | off>"), "{error}");
}

#[tokio::test]
async fn the_server_probes_a_silent_client() {
    let (server, _db) = on_tcp("", "").await;
    let probe = "DO $$ BEGIN RAISE 'seen<%>', current_setting('tcp_keepalives_idle'); END $$";
    let url = format!("postgres://postgres@127.0.0.1:{}", server.port);
    assert_eq!(seen(&User::new().pgrecast(&url, &[], probe).await), "10");
}

#[tokio::test]
async fn databases_in_other_encodings_work_or_the_error_names_the_object() {
    let (server, db) = on_tcp("", "").await;
    let (user, utf8) = (User::new(), [("PGCLIENTENCODING", "UTF8")]);
    for encoding in ["LATIN1", "WIN1252", "EUC_JP", "SQL_ASCII"] {
        db.sql(&format!(r#"CREATE DATABASE "{encoding}" ENCODING '{encoding}' TEMPLATE template0"#)).await;
        let url = server.url("postgres", encoding);
        let setup = "CREATE TABLE größe (id int PRIMARY KEY, é text DEFAULT 'ü'); INSERT INTO größe VALUES (1)";
        user.psql(&url, &utf8, setup).await.succeeded();
        user.pgrecast(&url, &[], "ALTER TABLE größe ALTER id TYPE bigint").await.succeeded();
        let row = user.psql(&url, &utf8, "SELECT é || pg_typeof(id) FROM größe").await.succeeded();
        assert!(row.contains("übigint"), "{encoding}: {row}");
    }

    let url = server.url("postgres", "SQL_ASCII");
    user.psql(&url, &[], &format!(r"{SMALL_TABLE} UPDATE t SET note = E'caf\xe9'")).await.succeeded();
    user.pgrecast(&url, &[], WIDEN).await.succeeded();
    assert!(user.psql(&url, &[], r"SELECT count(*) FROM t WHERE note = E'caf\xe9'").await.succeeded().contains("1000"));
    for (spoil, object) in [
        (r"COMMENT ON COLUMN t.note IS E'caf\xe9'", "comment of column note of table public.t"),
        (r"ALTER TABLE t ADD CONSTRAINT odd CHECK (note <> E'\xe9')", "constraint odd on table public.t"),
    ] {
        user.psql(&url, &[], spoil).await.succeeded();
        user.pgrecast(&url, &[], "ALTER TABLE t ALTER id TYPE bigint").await.failed(3, &["SQL_ASCII", object]);
    }
}

/// Any text of the library's may reach the server, if only as an error that the registry keeps.
#[test]
fn our_own_sql_fits_every_server_encoding() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let never_sent = ["src/cli", "src/sql/arbitrary.rs", "src/sql/lex.rs"].map(|path| root.join(path));
    let files = ["src", "migrations"].into_iter().flat_map(|folder| walkdir::WalkDir::new(root.join(folder)));
    for file in files.map(|entry| entry.unwrap().into_path()).filter(|path| path.is_file()) {
        let text = fs::read_to_string(&file).unwrap();
        let code = text.lines().take_while(|line| *line != "#[cfg(test)]");
        let stray = code.filter(|line| !line.trim_start().starts_with("//")).find(|line| !line.is_ascii());
        assert!(stray.is_none() || never_sent.iter().any(|path| file.starts_with(path)), "{file:?}: {stray:?}");
    }
}
