//! Certificates are judged as psql judges them.

use super::*;

#[tokio::test]
async fn certificates_are_judged_as_psql_judges_them() {
    let (server, _db) = on_tcp("", &format!("CREATE ROLE me LOGIN SUPERUSER PASSWORD 'x'; {SMALL_TABLE}")).await;
    let (user, data) = (User::new(), server.directory.join("data"));
    let openssl = |arguments: &str| openssl(&data, arguments);
    fs::write(data.join("names"), "subjectAltName=DNS:*.example.test").unwrap();
    for (name, subject) in [("root", "root"), ("stranger", "root"), ("own", "db.example.test")] {
        openssl(&format!("req -new -x509 -nodes -days 2 -subj /CN={subject} -keyout {name}.key -out {name}.crt"));
    }
    let by_root = "-CA root.crt -CAkey root.key -CAcreateserial";
    for (name, subject, signing) in [
        ("plain", "db.example.test", by_root.to_owned()),
        ("lone", "db.example.test", "-signkey lone.key".to_owned()),
        ("named", "other.test", format!("{by_root} -sha384 -extfile names")),
        ("client", "me", by_root.to_owned()),
    ] {
        openssl(&format!("req -new -nodes -subj /CN={subject} -keyout {name}.key -out {name}.csr"));
        openssl(&format!("x509 -req -days 2 -in {name}.csr -out {name}.crt {signing}"));
    }
    let file = |name: &str| data.join(name).display().to_string();
    let to = |host: &str, rest: &str| {
        format!("host={host} hostaddr=127.0.0.1 port={} user=me password=x dbname=postgres {rest}", server.port)
    };
    let here = |rest: &str| to("db.example.test", rest);
    let settings = fs::read_to_string(data.join("postgresql.conf")).unwrap();
    let serve = |name: &str, method: &str| {
        std::os::unix::fs::chown(file(&format!("{name}.key")), Some(fs::metadata(&data).unwrap().uid()), None).unwrap();
        let tls =
            format!("ssl = on\nssl_cert_file = '{name}.crt'\nssl_key_file = '{name}.key'\nssl_ca_file = 'root.crt'");
        fs::write(data.join("postgresql.conf"), format!("{settings}\n{tls}\n")).unwrap();
        restart_with_rules(&server, &format!("hostssl all all all {method}"));
    };

    for (name, root) in [("own", "own.crt"), ("lone", "lone.crt"), ("plain", "root.crt"), ("named", "root.crt")] {
        serve(name, "scram-sha-256");
        let (root, stranger) = (file(root), file("stranger.crt"));
        user.connects(&here("sslmode=require channel_binding=require"), &[], "TLSv1.3").await;
        user.connects(&here("ssl_max_protocol_version=TLSv1.2"), &[], "TLSv1.2").await;
        user.connects(&here(&format!("sslmode=verify-full sslrootcert={root}")), &[], "TLS").await;
        user.connects(&to("other.test", &format!("sslmode=verify-ca sslrootcert={root}")), &[], "TLS").await;
        let misnamed = to("other.test", &format!("sslmode=verify-full sslrootcert={root}"));
        user.is_turned_away(&misnamed, &[], 1, "not for host").await;
        user.is_turned_away(&here(&format!("sslmode=require sslrootcert={stranger}")), &[], 1, "\"CN=").await;
    }
    let lent = format!(
        "postgres://me:x@127.0.0.1:{}/postgres?sslmode=verify-ca&sslrootcert={}",
        server.port,
        file("root.crt")
    );
    let client = Client::from_pool(&sqlx::PgPool::connect(&lent).await.unwrap()).await.unwrap();
    assert!(client.apply(WHO, &Options::new()).await.unwrap_err().message().contains("TLS"));
    user.connects(&here("sslmode=allow"), &[], "TLS").await;
    user.is_turned_away(&here("sslmode=disable"), &[], 1, "28000").await;
    user.is_turned_away(&here("sslmode=verify-ca"), &[], 1, "root certificate").await;
    let system = here("sslrootcert=system");
    user.pgrecast(&system, &[("SSL_CERT_FILE", &file("stranger.crt"))], WHO).await.failed(1, &["certificate"]);
    user.pgrecast(&format!("{system} channel_binding=require"), &[("SSL_CERT_FILE", &file("root.crt"))], WIDEN)
        .await
        .succeeded();

    serve("plain", "cert");
    let (certificate, key) = (file("client.crt"), file("client.key"));
    user.connects(&here(&format!("sslcert={certificate} sslkey={key}")), &[], "postgres | me").await;
    user.write(".postgresql/root.crt", &fs::read_to_string(file("stranger.crt")).unwrap());
    user.is_turned_away(&here(&format!("sslmode=require sslcert={certificate} sslkey={key}")), &[], 1, "version 1")
        .await;
}

const AUTHORITY: &str = "basicConstraints = CA:TRUE";
const NO_AUTHORITY: &str = "basicConstraints = CA:FALSE";
const FOR_DB: &str = "subjectAltName = DNS:db.example.test";
/// The first and the last year in which a certificate is valid.
type Years = (u32, u32);
const CURRENT: Years = (2020, 2120);
const EXPIRED: Years = (2020, 2021);
const FUTURE: Years = (2119, 2120);

/// A server that serves whichever certificates a test makes.
struct TlsServer(Sandbox);

impl TlsServer {
    async fn start() -> Self {
        let server = Self(on_tcp("", "").await.0);
        let authority = "[ca]\ndefault_ca = ours\n[ours]\ndatabase = issued\nnew_certs_dir = .\nrand_serial = yes\n\
                         default_md = sha256\npolicy = any\nunique_subject = no\n[any]\ncommonName = supplied\n";
        fs::write(server.file("ca.conf"), authority).unwrap();
        fs::write(server.file("issued"), "").unwrap();
        server.issue("root", "root", CURRENT, AUTHORITY);
        server
    }

    fn file(&self, name: &str) -> PathBuf {
        self.0.directory.join("data").join(name)
    }

    /// Makes a certificate whose common name is `name`. One that is its own issuer signs itself.
    fn issue(&self, name: &str, issuer: &str, (first, last): Years, extensions: &str) {
        fs::write(self.file("extensions"), extensions).unwrap();
        let key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
        openssl(&self.file(""), &format!("req -new {key} -subj /CN={name} -keyout {name}.key -out request"));
        let signer = if name == issuer { "-selfsign".to_owned() } else { format!("-cert {issuer}.crt") };
        let dates = format!("-startdate {first}0101000000Z -enddate {last}0101000000Z");
        let files = format!("-config ca.conf -extfile extensions -keyfile {issuer}.key -in request -out {name}.crt");
        openssl(&self.file(""), &format!("ca -batch -notext {signer} {dates} {files}"));
    }

    /// Serves these certificates, of which the first is the server's own.
    fn serve(&self, chain: &[&str]) {
        let read = |name: &&str| fs::read_to_string(self.file(&format!("{name}.crt"))).unwrap();
        fs::write(self.file("server.crt"), chain.iter().map(read).collect::<String>()).unwrap();
        fs::copy(self.file(&format!("{}.key", chain[0])), self.file("server.key")).unwrap();
        let owner = fs::metadata(self.file("")).unwrap().uid();
        std::os::unix::fs::chown(self.file("server.key"), Some(owner), None).unwrap();
        fs::write(self.file("postgresql.auto.conf"), "ssl = on\n").unwrap();
        restart_with_rules(&self.0, "hostssl all all all trust");
    }

    /// A connection string that goes to this server, and verifies it as `host` against `root`.
    fn verified_as(&self, host: &str, root: &str) -> String {
        let (port, root) = (self.0.port, self.file(&format!("{root}.crt")));
        format!(
            "host={host} hostaddr=127.0.0.1 port={port} user=postgres sslmode=verify-full sslrootcert={}",
            root.display()
        )
    }
}

fn openssl(directory: &Path, arguments: &str) {
    let output = Command::new("openssl").args(arguments.split(' ')).current_dir(directory).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[tokio::test]
async fn a_chain_counts_only_if_each_link_is_a_current_authority() {
    let (server, user) = (TlsServer::start().await, User::new());
    let string = server.verified_as("db.example.test", "root");
    server.issue("middle", "root", CURRENT, AUTHORITY);
    server.issue("db", "middle", CURRENT, FOR_DB);
    server.serve(&["db", "middle"]);
    user.connects(&string, &[], "TLS").await;
    server.serve(&["db"]);
    user.is_turned_away(&string, &[], 1, "its issuer \"CN=middle\"").await;

    let for_others = format!("{AUTHORITY}\nnameConstraints = critical, permitted;DNS:other.test");
    for (years, extensions) in
        [(CURRENT, NO_AUTHORITY), (CURRENT, &for_others), (EXPIRED, AUTHORITY), (FUTURE, AUTHORITY)]
    {
        server.issue("middle", "root", years, extensions);
        server.issue("db", "middle", CURRENT, FOR_DB);
        server.serve(&["db", "middle"]);
        user.is_turned_away(&string, &[], 1, "is rejected").await;
    }
    for (years, extensions) in [(CURRENT, NO_AUTHORITY), (EXPIRED, AUTHORITY), (FUTURE, AUTHORITY)] {
        server.issue("root", "root", years, extensions);
        server.issue("db", "root", CURRENT, FOR_DB);
        server.serve(&["db"]);
        user.is_turned_away(&string, &[], 1, "its issuer \"CN=root\"").await;
    }
}

#[tokio::test]
async fn a_certificate_counts_only_for_its_own_names_dates_and_purpose() {
    let (server, user) = (TlsServer::start().await, User::new());
    server.issue("common.test", "root", CURRENT, "subjectAltName = DNS:*.example.test, DNS:exact.test");
    server.serve(&["common.test"]);
    for host in ["db.example.test", "DB.Example.Test", "exact.test"] {
        user.connects(&server.verified_as(host, "root"), &[], "TLS").await;
    }
    for host in ["example.test", "a.db.example.test", "dbexample.test", "db.exact.test", "common.test", "127.0.0.1"] {
        user.is_turned_away(&server.verified_as(host, "root"), &[], 1, "not for host").await;
    }

    let for_clients = format!("{FOR_DB}\nextendedKeyUsage = clientAuth");
    for (issuer, years, extensions, cause) in [
        ("root", EXPIRED, FOR_DB, "has expired"),
        ("root", FUTURE, FOR_DB, "not valid yet"),
        ("db", EXPIRED, FOR_DB, "has expired"),
        ("root", CURRENT, &for_clients, "is rejected"),
    ] {
        server.issue("db", issuer, years, extensions);
        server.serve(&["db"]);
        user.is_turned_away(&server.verified_as("db.example.test", issuer), &[], 1, cause).await;
    }
}

#[tokio::test]
async fn a_revocation_list_is_never_ignored() {
    let (server, user) = (TlsServer::start().await, User::new());
    server.issue("db", "root", CURRENT, FOR_DB);
    server.serve(&["db"]);
    for action in ["-revoke db.crt", "-gencrl -crldays 2 -out root.crl"] {
        openssl(&server.file(""), &format!("ca -config ca.conf -cert root.crt -keyfile root.key {action}"));
    }
    let (string, list) = (server.verified_as("db.example.test", "root"), server.file("root.crl"));
    user.is_turned_away(&format!("{string} sslcrl={}", list.display()), &[], 3, "\"sslcrl\"").await;
    user.write(".postgresql/root.crl", &fs::read_to_string(list).unwrap());
    user.is_turned_away(&string, &[], 1, "revocation list").await;
}
