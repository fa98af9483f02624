//! TLS as libpq's parameters ask for it.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use postgres_protocol::message::frontend;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, SupportedProtocolVersion};
use tokio::io::AsyncReadExt;
use tokio_rustls::TlsConnector;

use super::certificate::{self, Verifier};
use super::environment::home_file;
use super::parameters::Parameters;
use super::wire::{Wire, failure};
use crate::{Error, Result};

const ALPN: &[u8] = b"postgresql";

#[derive(Clone, Copy, PartialEq, PartialOrd, strum::EnumIter, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(super) enum SslMode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

/// A certificate or a key is a file's path or, as sqlx allows, the PEM text itself.
#[derive(Clone)]
pub(super) struct Tls {
    pub mode: SslMode,
    root: Option<String>,
    trusts_system: bool,
    certificate: Option<String>,
    key: Option<String>,
    versions: Vec<&'static SupportedProtocolVersion>,
    sends_name: bool,
    is_direct: bool,
    /// The files are read only once a server has agreed to TLS.
    config: OnceLock<Arc<ClientConfig>>,
}

impl Tls {
    pub fn new(parameters: &Parameters) -> Result<Self> {
        let is_system = parameters.get("sslrootcert") == Some("system");
        let mode =
            parameters.variant("sslmode")?.unwrap_or(if is_system { SslMode::VerifyFull } else { SslMode::Prefer });
        if is_system && mode != SslMode::VerifyFull {
            return Err(parameters.invalid("sslmode", "With sslrootcert=system it must be verify-full."));
        }
        let is_direct = parameters.choice("sslnegotiation", &[("postgres", false), ("direct", true)])? == Some(true);
        if is_direct && mode < SslMode::Require {
            return Err(parameters.invalid("sslmode", "With sslnegotiation=direct it must be require or stricter."));
        }
        let root = parameters.text("sslrootcert").or_else(|| default_file("root.crt")).filter(|_| !is_system);
        // Below verify-ca, libpq verifies exactly when the file is there.
        let root = root.filter(|root| mode >= SslMode::VerifyCa || is_inline(root) || Path::new(root).exists());
        let is_anonymous = parameters.get("sslcertmode").is_some_and(|mode| mode.eq_ignore_ascii_case("disable"));
        let certificate = parameters.text("sslcert").or_else(|| default_file("postgresql.crt"));
        Ok(Self {
            mode,
            trusts_system: root.is_none() && mode == SslMode::VerifyFull,
            root,
            certificate: certificate.filter(|_| !is_anonymous),
            key: parameters.text("sslkey").or_else(|| default_file("postgresql.key")),
            versions: versions(parameters)?,
            sends_name: parameters.number("sslsni")? != Some(0),
            is_direct,
            config: OnceLock::new(),
        })
    }

    /// sqlx reads no file that it was not given, and trusts the system's roots beside the given one.
    pub fn as_sqlx(parameters: &Parameters, verifies: bool) -> Result<Self> {
        Ok(Self {
            root: parameters.text("sslrootcert").filter(|_| verifies),
            trusts_system: verifies,
            certificate: parameters.text("sslcert"),
            key: parameters.text("sslkey"),
            ..Self::new(parameters)?
        })
    }

    /// Asks for TLS, and says whether the server has agreed. It fails if the mode does not allow a refusal.
    pub async fn request(&self, wire: &mut Wire) -> Result<bool> {
        if self.is_direct {
            return Ok(true);
        }
        wire.send(|buffer| {
            frontend::ssl_request(buffer);
            Ok(())
        })
        .await?;
        match wire.0.read_u8().await.map_err(failure)? {
            b'S' => Ok(true),
            b'N' if self.mode < SslMode::Require => Ok(false),
            b'N' => Err(failure("the server does not support TLS, which sslmode requires")
                .with_hint("Turn on the server's setting ssl, or check sslmode.")),
            _ => Err(failure("the server answered the request for TLS with an error")),
        }
    }

    /// The encrypted connection, and the hash of the server's certificate if a login can be bound to that.
    pub async fn handshake(&self, wire: Wire, host: &str) -> Result<(Wire, Option<Vec<u8>>)> {
        let name = match ServerName::try_from(host.to_owned()) {
            Ok(name) => name,
            Err(_) if self.mode != SslMode::VerifyFull => ServerName::from(std::net::Ipv4Addr::UNSPECIFIED),
            Err(error) => return Err(failure(format!("cannot check the certificate against the host: {error}"))),
        };
        let stream = TlsConnector::from(self.config()?).connect(name, wire.0).await;
        let stream = stream.map_err(certificate::handshake_failure)?;
        let (_, session) = stream.get_ref();
        if self.is_direct && session.alpn_protocol() != Some(ALPN) {
            return Err(failure("the server does not support sslnegotiation=direct"));
        }
        let end_point = session.peer_certificates().and_then(<[_]>::first).and_then(certificate::end_point);
        Ok((Wire(Box::new(stream)), end_point))
    }

    fn config(&self) -> Result<Arc<ClientConfig>> {
        if let Some(config) = self.config.get() {
            return Ok(Arc::clone(config));
        }
        #[allow(deprecated, reason = "sqlx already builds this provider, and the other is a large C library")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let algorithms = provider.signature_verification_algorithms;
        let verifier = Verifier { roots: self.roots()?, checks_name: self.mode == SslMode::VerifyFull, algorithms };
        let builder = ClientConfig::builder_with_provider(Arc::clone(&provider))
            .with_protocol_versions(&self.versions)
            .map_err(failure)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match &self.certificate {
            None => builder.with_no_client_auth(),
            Some(certificate) => {
                let chain = certificates("sslcert", certificate)?;
                let key = provider.key_provider.load_private_key(self.private_key()?);
                let key = key.map_err(|error| unreadable("sslkey", self.key.as_deref().unwrap_or_default(), error))?;
                // The usual constructor would reject a version 1 certificate, which is the server's to judge.
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, key))))
            }
        };
        config.enable_sni = self.sends_name;
        config.alpn_protocols = vec![ALPN.to_vec()];
        config.resumption = rustls::client::Resumption::disabled();
        Ok(Arc::clone(self.config.get_or_init(|| Arc::new(config))))
    }

    /// `None` if the certificate is not to be verified.
    fn roots(&self) -> Result<Option<Vec<CertificateDer<'static>>>> {
        if self.root.is_none() && !self.trusts_system {
            return match self.mode {
                SslMode::VerifyCa => Err(failure("sslmode=verify-ca needs a root certificate")
                    .with_hint("Give it as sslrootcert, or put it in ~/.postgresql/root.crt.")),
                _ => Ok(None),
            };
        }
        let mut roots = Vec::new();
        if let Some(root) = &self.root {
            if let Some(list) = default_file("root.crl") {
                return Err(failure(format!("cannot check the revocation list \"{list}\""))
                    .with_hint("Revocation lists are not supported. Move the file to connect without the check."));
            }
            roots = certificates("sslrootcert", root)?;
        }
        if self.trusts_system {
            roots.extend(rustls_native_certs::load_native_certs().certs);
        }
        Ok(Some(roots))
    }

    fn private_key(&self) -> Result<PrivateKeyDer<'static>> {
        let Some(key) = &self.key else {
            return Err(failure("the client certificate has no key")
                .with_hint("Give it as sslkey. The certificate that verifies the server is sslrootcert."));
        };
        PrivateKeyDer::from_pem_slice(&read("sslkey", key)?)
            .map_err(|_| unreadable("sslkey", key, "it holds no unencrypted private key"))
    }
}

fn versions(parameters: &Parameters) -> Result<Vec<&'static SupportedProtocolVersion>> {
    let minors = [("TLSv1", 0), ("TLSv1.1", 1), ("TLSv1.2", 2), ("TLSv1.3", 3)];
    let lowest = parameters.choice("ssl_min_protocol_version", &minors)?.unwrap_or(2);
    let highest = parameters.choice("ssl_max_protocol_version", &minors)?.unwrap_or(3);
    let known = [(2, &rustls::version::TLS12), (3, &rustls::version::TLS13)];
    let allowed = known.into_iter().filter(|(minor, _)| (lowest..=highest).contains(minor));
    let versions: Vec<_> = allowed.map(|(_, version)| version).collect();
    if versions.is_empty() {
        return Err(parameters.invalid("ssl_max_protocol_version", "The range must include TLSv1.2 or TLSv1.3."));
    }
    Ok(versions)
}

fn default_file(name: &str) -> Option<String> {
    let file = home_file(".postgresql")?.join(name);
    file.exists().then(|| file.to_string_lossy().into_owned())
}

fn is_inline(value: &str) -> bool {
    value.contains("-----BEGIN")
}

fn read(parameter: &str, value: &str) -> Result<Vec<u8>> {
    if is_inline(value) {
        return Ok(value.into());
    }
    std::fs::read(value).map_err(|error| unreadable(parameter, value, error))
}

fn certificates(parameter: &str, value: &str) -> Result<Vec<CertificateDer<'static>>> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(parameter, value)?).collect();
    found.ok().filter(|found| !found.is_empty()).ok_or_else(|| unreadable(parameter, value, "it holds no certificate"))
}

fn unreadable(parameter: &str, value: &str, cause: impl std::fmt::Display) -> Error {
    let file = if is_inline(value) { String::new() } else { format!(" \"{value}\"") };
    failure(format!("could not read {parameter}{file}: {cause}")).with_hint("Give the path of a file in PEM format.")
}
