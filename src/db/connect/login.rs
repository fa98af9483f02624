//! The startup message and authentication.

use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256};
use postgres_protocol::message::frontend;

use super::target::{Host, Target};
use super::wire::{Wire, failure, message};
use crate::error::SqlState;
use crate::{Error, Result};

// The codes of the authentication messages.
const OK: u32 = 0;
const CLEARTEXT: u32 = 3;
const MD5: u32 = 5;
const GSS: u32 = 7;
const SSPI: u32 = 9;
const SASL: u32 = 10;
const SASL_CONTINUE: u32 = 11;
const SASL_FINAL: u32 = 12;

/// Sends the startup message and authenticates. `end_point` is the hash of the server's certificate.
pub(super) async fn log_in(wire: &mut Wire, target: &Target, host: &Host, end_point: Option<Vec<u8>>) -> Result<()> {
    wire.send(|buffer| frontend::startup_message(target.startup(), buffer)).await?;
    let (code, data) = request(wire).await?;
    let offers = |mechanism: &str| data.split(|byte| *byte == 0).any(|name| name == mechanism.as_bytes());
    let end_point = end_point.filter(|_| target.demands.allows_binding());
    let is_bound = code == SASL && offers(SCRAM_SHA_256_PLUS) && end_point.is_some();
    let method = match code {
        OK => "none",
        CLEARTEXT => "password",
        MD5 => "md5",
        SASL if is_bound || offers(SCRAM_SHA_256) => "scram-sha-256",
        SASL if offers("OAUTHBEARER") => return Err(unsupported("OAuth")),
        GSS => return Err(unsupported("GSSAPI")),
        SSPI => return Err(unsupported("SSPI")),
        _ => return Err(unsupported("an unknown kind of")),
    };
    target.demands.check(method, is_bound)?;
    if code == OK {
        return Ok(());
    }
    let password = target.password(host).ok_or_else(|| {
        failure("the server asks for a password, and none was given")
            .with_sqlstate(SqlState::InvalidPassword)
            .with_hint("Give it in the URL, in PGPASSWORD, or in ~/.pgpass.")
    })?;
    match code {
        CLEARTEXT => wire.send(|buffer| frontend::password_message(password.as_bytes(), buffer)).await?,
        MD5 => {
            let salt = data.as_slice().try_into().map_err(|_| out_of_turn())?;
            let hash = md5_hash(target.user.as_bytes(), password.as_bytes(), salt);
            wire.send(|buffer| frontend::password_message(hash.as_bytes(), buffer)).await?;
        }
        _ => {
            let (mechanism, binding) = match end_point {
                Some(hash) if is_bound => (SCRAM_SHA_256_PLUS, ChannelBinding::tls_server_end_point(hash)),
                // This tells a server that did offer binding that somebody has struck the offer out.
                Some(_) => (SCRAM_SHA_256, ChannelBinding::unrequested()),
                None => (SCRAM_SHA_256, ChannelBinding::unsupported()),
            };
            scram(wire, mechanism, ScramSha256::new(password.as_bytes(), binding)).await?;
        }
    }
    expect(wire, OK).await.map(drop)
}

/// What the server says after the login, up to and with its first ReadyForQuery.
pub(super) async fn greeting(wire: &mut Wire) -> Result<Vec<u8>> {
    let mut messages = message(b'R', &OK.to_be_bytes());
    loop {
        let (tag, body) = wire.receive().await?;
        messages.extend(message(tag, &body));
        if tag == b'Z' {
            return Ok(messages);
        }
    }
}

async fn scram(wire: &mut Wire, mechanism: &str, mut exchange: ScramSha256) -> Result<()> {
    wire.send(|buffer| frontend::sasl_initial_response(mechanism, exchange.message(), buffer)).await?;
    exchange.update(&expect(wire, SASL_CONTINUE).await?).map_err(failure)?;
    wire.send(|buffer| frontend::sasl_response(exchange.message(), buffer)).await?;
    exchange.finish(&expect(wire, SASL_FINAL).await?).map_err(failure)
}

async fn request(wire: &mut Wire) -> Result<(u32, Vec<u8>)> {
    let (tag, body) = wire.receive().await?;
    let (code, data) = body.split_first_chunk().filter(|_| tag == b'R').ok_or_else(out_of_turn)?;
    Ok((u32::from_be_bytes(*code), data.to_vec()))
}

async fn expect(wire: &mut Wire, wanted: u32) -> Result<Vec<u8>> {
    let (code, data) = request(wire).await?;
    if code == wanted { Ok(data) } else { Err(out_of_turn()) }
}

fn out_of_turn() -> Error {
    failure("the server sent an unexpected message during authentication")
}

fn unsupported(method: &str) -> Error {
    failure(format!("the server asks for {method} authentication, which is not supported"))
        .with_hint("Allow this user a password or a certificate in pg_hba.conf.")
}
