//! Judges a server's certificate as libpq does.
//!
//! rustls follows the rules of the web. They reject what PostgreSQL's manual and many images make:
//! a certificate of version 1, one that is its own authority, and one with only a common name.

use std::io;
use std::net::IpAddr;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{
    CertificateDer, ServerName, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime,
};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, RootCertStore, SignatureScheme};
use sha2::{Digest, Sha256, Sha384, Sha512};
use x509_cert::Version;
use x509_cert::certificate::{CertificateInner, Raw};
use x509_cert::der::oid::db::rfc5912;
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{BasicConstraints, NameConstraints, SubjectAltName};

use super::wire::failure;
use crate::Error;

type Certificate = CertificateInner<Raw>;
type TlsResult<T> = Result<T, rustls::Error>;

#[derive(Debug)]
pub(super) struct Verifier {
    /// With none, any certificate will do.
    pub roots: Option<Vec<CertificateDer<'static>>>,
    pub checks_name: bool,
    pub algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    fn check_chain(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        roots: &[CertificateDer<'static>],
        now: UnixTime,
    ) -> Result<(), String> {
        let certificate = Certificate::from_der(der).map_err(|error| error.to_string())?;
        let content = certificate.tbs_certificate();
        if !is_current(&certificate, now) {
            return Err("it has expired, or is not valid yet".into());
        }
        if content.subject() == content.issuer() && roots.iter().any(|root| root.as_ref() == der.as_ref()) {
            return Ok(());
        }
        if content.version() == Version::V1 {
            let mut roots = roots.iter().filter_map(|root| Certificate::from_der(root).ok());
            return match roots.any(|root| self.has_signed(&root, &certificate, now)) {
                true => Ok(()),
                false => Err("it is of X.509 version 1, and no certificate in sslrootcert has signed it".into()),
            };
        }
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(roots.iter().filter(|root| may_vouch(root, now)).cloned());
        let verified = ParsedCertificate::try_from(der).and_then(|parsed| {
            let all = self.algorithms.all;
            rustls::client::verify_server_cert_signed_by_trust_anchor(&parsed, &store, intermediates, now, all)
        });
        verified.map_err(|error| match error {
            _ if content.subject() == content.issuer() => "it is self-signed, and is not in sslrootcert".into(),
            rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer) => {
                format!("its issuer \"{}\" is not in sslrootcert, has expired, or is no authority", content.issuer())
            }
            error => error.to_string(),
        })
    }

    /// A root that limits the names it vouches for is left out, since nothing here applies the limits.
    fn has_signed(&self, root: &Certificate, certificate: &Certificate, now: UnixTime) -> bool {
        let (authority, content) = (root.tbs_certificate(), certificate.tbs_certificate());
        let is_authority = match authority.get_extension::<BasicConstraints>() {
            Ok(Some((_, constraints))) => constraints.ca,
            _ => authority.version() == Version::V1,
        };
        let is_unlimited = matches!(authority.get_extension::<NameConstraints>(), Ok(None));
        let (Ok(key), Ok(message)) = (public_key(root), content.to_der()) else { return false };
        is_authority
            && is_unlimited
            && is_current(root, now)
            && authority.subject() == content.issuer()
            && is_signed(&key, self.algorithms.all, &message, certificate.signature().raw_bytes())
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> TlsResult<ServerCertVerified> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let certificate = parse(der)?;
        let subject = certificate.tbs_certificate().subject();
        let reject =
            |why: String| rustls::Error::General(format!("server certificate \"{subject}\" is rejected: {why}"));
        self.check_chain(der, intermediates, roots, now).map_err(reject)?;
        let host = host.to_str();
        if self.checks_name && !is_for(&certificate, &host) {
            return Err(reject(format!("it is not for host \"{host}\"")));
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> TlsResult<HandshakeSignatureValid> {
        let algorithms = self.algorithms.mapping.iter().find(|(scheme, _)| *scheme == signed.scheme);
        let key = public_key(&parse(der)?)?;
        match algorithms.is_some_and(|(_, algorithms)| is_signed(&key, algorithms, message, signed.signature())) {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(CertificateError::BadSignature.into()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> TlsResult<HandshakeSignatureValid> {
        verify_tls13_signature_with_raw_key(message, &public_key(&parse(der)?)?, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

pub(super) fn handshake_failure(error: io::Error) -> Error {
    match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(rustls::Error::General(rejection)) => failure(rejection).with_hint(
            "Give the certificate of its issuer as sslrootcert, or the certificate itself if it is self-signed. \
             With sslmode=verify-full, connect by a name that it holds.",
        ),
        Some(rustls::Error::InvalidCertificate(cause)) => {
            failure(format!("cannot use the server's certificate: {cause}"))
                .with_hint("Give the server a certificate with an RSA key of 2048 bits or more, P-256 or P-384.")
        }
        _ => failure(format!("the TLS handshake failed: {error}")),
    }
}

/// The hash that binds SCRAM to this certificate, by RFC 5929. Its signature must name a hash function.
pub(super) fn end_point(der: &CertificateDer<'_>) -> Option<Vec<u8>> {
    match parse(der).ok()?.signature_algorithm().oid {
        rfc5912::MD_5_WITH_RSA_ENCRYPTION
        | rfc5912::SHA_1_WITH_RSA_ENCRYPTION
        | rfc5912::SHA_256_WITH_RSA_ENCRYPTION
        | rfc5912::ECDSA_WITH_SHA_256 => Some(Sha256::digest(der).to_vec()),
        rfc5912::SHA_384_WITH_RSA_ENCRYPTION | rfc5912::ECDSA_WITH_SHA_384 => Some(Sha384::digest(der).to_vec()),
        rfc5912::SHA_512_WITH_RSA_ENCRYPTION | rfc5912::ECDSA_WITH_SHA_512 => Some(Sha512::digest(der).to_vec()),
        _ => None,
    }
}

fn parse(der: &CertificateDer<'_>) -> TlsResult<Certificate> {
    Certificate::from_der(der).map_err(|_| CertificateError::BadEncoding.into())
}

fn public_key(certificate: &Certificate) -> TlsResult<SubjectPublicKeyInfoDer<'static>> {
    let key = certificate.tbs_certificate().subject_public_key_info().to_der();
    key.map(Into::into).map_err(|_| CertificateError::BadEncoding.into())
}

fn is_signed(
    key: &SubjectPublicKeyInfoDer<'_>,
    algorithms: &[&dyn SignatureVerificationAlgorithm],
    message: &[u8],
    signature: &[u8],
) -> bool {
    let Ok(key) = webpki::RawPublicKeyEntity::try_from(key) else { return false };
    algorithms.iter().any(|algorithm| key.verify_signature(*algorithm, message, signature).is_ok())
}

/// rustls trusts any root that it is given. libpq trusts none that is out of date, or that says it is no authority.
fn may_vouch(root: &CertificateDer<'_>, now: UnixTime) -> bool {
    let Ok(root) = Certificate::from_der(root) else { return false };
    let constraints = root.tbs_certificate().get_extension::<BasicConstraints>();
    is_current(&root, now) && constraints.is_ok_and(|found| found.is_none_or(|(_, constraints)| constraints.ca))
}

fn is_current(certificate: &Certificate, now: UnixTime) -> bool {
    let validity = certificate.tbs_certificate().validity();
    let (from, until) = (validity.not_before.to_unix_duration(), validity.not_after.to_unix_duration());
    (from.as_secs()..=until.as_secs()).contains(&now.as_secs())
}

/// The common name counts only if there is no alternative name of the host's own kind.
fn is_for(certificate: &Certificate, host: &str) -> bool {
    let content = certificate.tbs_certificate();
    let Ok(alternatives) = content.get_extension::<SubjectAltName>() else { return false };
    let address = host.parse::<IpAddr>().ok().map(|address| match address {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    });
    let mut has_own_kind = false;
    for alternative in alternatives.iter().flat_map(|(_, names)| &names.0) {
        match alternative {
            GeneralName::DnsName(name) if name_matches(name.as_str(), host) => return true,
            GeneralName::IpAddress(octets) if address.as_deref() == Some(octets.as_bytes()) => return true,
            GeneralName::DnsName(_) => has_own_kind |= address.is_none(),
            GeneralName::IpAddress(_) => has_own_kind |= address.is_some(),
            _ => {}
        }
    }
    let common_name = content.subject().common_name().ok().flatten();
    !has_own_kind && common_name.is_some_and(|name| name_matches(&name.value(), host))
}

/// A leading `*` stands for one label.
fn name_matches(pattern: &str, host: &str) -> bool {
    match (pattern.strip_prefix("*."), host.split_once('.')) {
        (Some(domain), Some((label, rest))) => !label.is_empty() && domain.eq_ignore_ascii_case(rest),
        _ => pattern.eq_ignore_ascii_case(host),
    }
}
