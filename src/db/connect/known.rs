//! Every connection parameter that libpq or another driver has, and what pgrecast does with it.

#[derive(Clone, Copy)]
pub(super) enum Support {
    Honoured,
    /// Another driver's name for a parameter.
    Alias(&'static str),
    /// No value changes where we connect, how safely, or what a statement means.
    NoEffect,
    /// Only these values ask for what we do. The text is the way out.
    Only(&'static [&'static str], &'static str),
}

use Support::{Alias, Honoured, NoEffect, Only};

const NO_GSS: &str = "GSSAPI is not supported. Use TLS and a password or a certificate.";
const NO_OAUTH: &str = "OAuth is not supported. Use a password or a certificate.";
const NO_CRL: &str = "Revocation lists are not supported. Remove the parameter to connect without the check.";
const NO_SCRAM_KEYS: &str = "Give the password instead.";

/// Each parameter, its environment variable, and what becomes of it.
pub(super) const TABLE: &[(&str, Option<&str>, Support)] = &[
    // libpq, up to PostgreSQL 18.
    ("host", Some("PGHOST"), Honoured),
    ("hostaddr", Some("PGHOSTADDR"), Honoured),
    ("port", Some("PGPORT"), Honoured),
    ("dbname", Some("PGDATABASE"), Honoured),
    ("user", Some("PGUSER"), Honoured),
    ("password", Some("PGPASSWORD"), Honoured),
    ("passfile", Some("PGPASSFILE"), Honoured),
    ("service", Some("PGSERVICE"), Honoured),
    ("options", Some("PGOPTIONS"), Honoured),
    ("application_name", Some("PGAPPNAME"), Honoured),
    ("fallback_application_name", None, Honoured),
    ("target_session_attrs", Some("PGTARGETSESSIONATTRS"), Honoured),
    ("load_balance_hosts", Some("PGLOADBALANCEHOSTS"), Honoured),
    ("connect_timeout", Some("PGCONNECT_TIMEOUT"), Honoured),
    ("keepalives", None, Honoured),
    ("keepalives_idle", None, Honoured),
    ("keepalives_interval", None, Honoured),
    ("keepalives_count", None, Honoured),
    ("tcp_user_timeout", None, Honoured),
    ("require_auth", Some("PGREQUIREAUTH"), Honoured),
    ("requirepeer", Some("PGREQUIREPEER"), Honoured),
    ("channel_binding", Some("PGCHANNELBINDING"), Honoured),
    ("sslmode", Some("PGSSLMODE"), Honoured),
    ("requiressl", Some("PGREQUIRESSL"), Honoured),
    ("ssl", None, Honoured),
    ("sslnegotiation", Some("PGSSLNEGOTIATION"), Honoured),
    ("sslrootcert", Some("PGSSLROOTCERT"), Honoured),
    ("sslcert", Some("PGSSLCERT"), Honoured),
    ("sslkey", Some("PGSSLKEY"), Honoured),
    ("sslsni", Some("PGSSLSNI"), Honoured),
    ("ssl_min_protocol_version", Some("PGSSLMINPROTOCOLVERSION"), Honoured),
    ("ssl_max_protocol_version", Some("PGSSLMAXPROTOCOLVERSION"), Honoured),
    ("sslcertmode", Some("PGSSLCERTMODE"), Only(&["allow", "disable"], "Use allow or disable.")),
    ("sslcompression", Some("PGSSLCOMPRESSION"), NoEffect),
    ("sslpassword", None, Only(&[], "Decrypt the key with `openssl pkey`, and give that file as sslkey.")),
    ("sslcrl", Some("PGSSLCRL"), Only(&[], NO_CRL)),
    ("sslcrldir", Some("PGSSLCRLDIR"), Only(&[], NO_CRL)),
    ("sslkeylogfile", None, Only(&[], "Remove the parameter.")),
    (
        "client_encoding",
        Some("PGCLIENTENCODING"),
        Only(&["utf8", "utf-8", "unicode", "auto"], "pgrecast reads UTF-8, whatever the database's encoding."),
    ),
    ("gssencmode", Some("PGGSSENCMODE"), Only(&["disable", "prefer"], NO_GSS)),
    // These three count only once a server asks for GSSAPI, which the login refuses.
    ("krbsrvname", Some("PGKRBSRVNAME"), NoEffect),
    ("gsslib", Some("PGGSSLIB"), NoEffect),
    ("gssdelegation", Some("PGGSSDELEGATION"), NoEffect),
    ("min_protocol_version", Some("PGMINPROTOCOLVERSION"), Only(&["3.0"], "pgrecast speaks protocol 3.0.")),
    ("max_protocol_version", Some("PGMAXPROTOCOLVERSION"), Only(&["3.0", "3.2", "latest"], "Use 3.0.")),
    ("replication", None, Only(&["0", "false", "off", "no"], "Use an ordinary connection.")),
    ("scram_client_key", None, Only(&[], NO_SCRAM_KEYS)),
    ("scram_server_key", None, Only(&[], NO_SCRAM_KEYS)),
    ("oauth_issuer", None, Only(&[], NO_OAUTH)),
    ("oauth_client_id", None, Only(&[], NO_OAUTH)),
    ("oauth_client_secret", None, Only(&[], NO_OAUTH)),
    ("oauth_scope", None, Only(&[], NO_OAUTH)),
    // sqlx, which also has `options[NAME]`.
    ("ssl-mode", None, Alias("sslmode")),
    ("ssl-root-cert", None, Alias("sslrootcert")),
    ("ssl-ca", None, Alias("sslrootcert")),
    ("ssl-cert", None, Alias("sslcert")),
    ("ssl-key", None, Alias("sslkey")),
    ("statement-cache-capacity", None, Honoured),
    // Prisma.
    ("schema", None, Honoured),
    ("sslaccept", None, Honoured),
    ("sslidentity", None, Only(&[], "Give the certificate and its key in PEM, as sslcert and sslkey.")),
    ("connection_limit", None, NoEffect),
    ("pool_timeout", None, NoEffect),
    ("socket_timeout", None, NoEffect),
    ("max_connection_lifetime", None, NoEffect),
    ("max_idle_connection_lifetime", None, NoEffect),
    ("statement_cache_size", None, NoEffect),
    // The pooler's mode is tested whatever this says.
    ("pgbouncer", None, NoEffect),
    // JDBC.
    ("currentSchema", None, Honoured),
    ("ApplicationName", None, Alias("application_name")),
    ("connectTimeout", None, Alias("connect_timeout")),
    ("channelBinding", None, Alias("channel_binding")),
    ("socketTimeout", None, NoEffect),
    ("tcpKeepAlive", None, NoEffect),
    ("prepareThreshold", None, NoEffect),
    ("reWriteBatchedInserts", None, NoEffect),
    // Go's drivers, which send any setting with the login. pgrecast's sessions set their own timeouts.
    ("search_path", None, Honoured),
    ("timezone", None, Honoured),
    ("TimeZone", None, Alias("timezone")),
    ("datestyle", None, Honoured),
    ("statement_timeout", None, NoEffect),
    ("lock_timeout", None, NoEffect),
    ("idle_in_transaction_session_timeout", None, NoEffect),
    ("binary_parameters", None, NoEffect),
    ("disable_prepared_binary_result", None, NoEffect),
    ("default_query_exec_mode", None, NoEffect),
    ("statement_cache_capacity", None, NoEffect),
    ("statement_cache_mode", None, NoEffect),
    ("description_cache_capacity", None, NoEffect),
    ("prefer_simple_protocol", None, NoEffect),
    // golang-migrate.
    ("x-migrations-table", None, Honoured),
    ("x-migrations-table-quoted", None, Honoured),
    ("x-multi-statement", None, Honoured),
    ("x-multi-statement-max-size", None, NoEffect),
    ("x-statement-timeout", None, NoEffect),
    ("x-lock-strategy", None, Only(&["advisory"], "pgrecast keeps other runners out by the advisory lock alone.")),
    ("x-lock-table", None, NoEffect),
];

pub(super) fn is_known(name: &str) -> bool {
    TABLE.iter().any(|(known, ..)| *known == name)
}
