//! libpq's two forms of connection string, read into names and values.
//!
//! A general URL parser rejects several hosts and an empty host, and the drivers' own parsers
//! drop or reject the parameters that they do not know.

use percent_encoding::percent_decode_str;

use super::known::is_known;
use crate::{Error, Result};

type Pairs = Vec<(String, String)>;

/// libpq's, and those by which golang-migrate chooses its driver.
const SCHEMES: [&str; 5] = ["postgres://", "postgresql://", "pgx://", "pgx4://", "pgx5://"];

/// No part of a string that is in doubt goes into the error, since any part may be the password.
pub(super) fn parse(string: &str) -> Result<Pairs> {
    let pairs = match SCHEMES.iter().find_map(|scheme| string.strip_prefix(scheme)) {
        Some(rest) => url(rest),
        // An empty string is more often an unset variable than a wish for the default database.
        None => keywords(string).filter(|pairs| !pairs.is_empty()),
    };
    let has_nul = |pairs: &Pairs| pairs.iter().any(|(name, value)| name.contains('\0') || value.contains('\0'));
    pairs.filter(|pairs| !has_nul(pairs)).ok_or_else(|| {
        Error::usage("the database URL is not valid").with_hint(
            "Write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE, with special characters percent-encoded, \
             or as host=HOST dbname=DATABASE.",
        )
    })
}

/// `[USER[:PASSWORD]@][HOST][:PORT][,...][/DATABASE][?NAME=VALUE[&...]]`
fn url(text: &str) -> Option<Pairs> {
    let (login, rest) = split_login(text);
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (hosts, database) = place.split_once('/').unwrap_or((place, ""));
    // An unescaped `/` in a password would pass its first part off as the host or the port.
    if database.contains('@') {
        return None;
    }
    let (hosts, ports): (Vec<_>, Vec<_>) = hosts.split(',').map(host_and_port).collect::<Option<_>>()?;
    let (hosts, ports) = (hosts.join(","), ports.join(","));

    let mut pairs = Pairs::new();
    for (name, value) in [("host", &*hosts), ("port", &*ports), ("dbname", database), ("user", user)] {
        if !value.is_empty() {
            pairs.push((name.to_owned(), decode(value)?));
        }
    }
    let mut parameters = Pairs::new();
    for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
        let (name, value) = parameter.split_once('=')?;
        parameters.push((decode(name)?, query_value(name, value)?));
    }
    let is_replaced = parameters.iter().any(|(name, _)| name == "password");
    pairs.extend(join_options(parameters));
    // It comes last because the names that follow a password are kept out of errors.
    if !password.is_empty() && !is_replaced {
        pairs.push(("password".to_owned(), decode(password)?));
    }
    Some(pairs)
}

/// The login ends at the last `@` before the path or the parameters.
fn split_login(text: &str) -> (&str, &str) {
    let begins_parameters = |(at, _): &(usize, &str)| {
        let after = text.get(at + 1..).unwrap_or_default();
        after.split_once('=').is_some_and(|(name, _)| is_known(name))
    };
    let parameters = text.match_indices('?').find(begins_parameters).map(|(at, _)| at);
    let end = [text.find('/'), parameters].into_iter().flatten().min().unwrap_or(text.len());
    match text.get(..end).and_then(|authority| authority.rfind('@')) {
        Some(at) => (text.get(..at).unwrap_or_default(), text.get(at + 1..).unwrap_or_default()),
        None => ("", text),
    }
}

fn host_and_port(text: &str) -> Option<(&str, &str)> {
    let Some(bracketed) = text.strip_prefix('[') else {
        return Some(text.split_once(':').unwrap_or((text, "")));
    };
    match bracketed.split_once(']')? {
        ("", _) => None,
        (address, "") => Some((address, "")),
        (address, port) => Some((address, port.strip_prefix(':')?)),
    }
}

/// To libpq a `+` is itself. Form encoders write it for a space, which it can only be beside a switch,
/// and Go reads it so in the parameters that only its drivers know.
fn query_value(name: &str, value: &str) -> Option<String> {
    match name {
        "options" => decode(&value.replace("+-", " -").replace("-c+", "-c ")),
        "search_path" | "timezone" | "TimeZone" | "datestyle" | "x-migrations-table" => {
            decode(&value.replace('+', " "))
        }
        _ => decode(value),
    }
}

/// sqlx adds up repeated `options`, and to drop all but the last would lose settings silently.
fn join_options(mut pairs: Pairs) -> Pairs {
    let mut so_far = String::new();
    for (_, value) in pairs.iter_mut().filter(|(name, _)| name == "options") {
        so_far = format!("{so_far} {value}").trim_start().to_owned();
        value.clone_from(&so_far);
    }
    pairs
}

fn decode(text: &str) -> Option<String> {
    Some(percent_decode_str(text).decode_utf8().ok()?.into_owned())
}

/// `NAME = VALUE ...`, where a value may be in single quotes and a backslash escapes.
fn keywords(text: &str) -> Option<Pairs> {
    let mut pairs = Pairs::new();
    let mut rest = text.trim_ascii_start();
    while !rest.is_empty() {
        let (name, after) = rest.split_once('=')?;
        let name = name.trim_ascii_end();
        if name.contains(|c: char| c.is_ascii_whitespace() || c == ':') {
            return None;
        }
        let (value, after) = keyword_value(after.trim_ascii_start())?;
        pairs.push((name.to_owned(), value));
        rest = after.trim_ascii_start();
    }
    Some(pairs)
}

/// The value at the start of `text`, and what follows it.
fn keyword_value(text: &str) -> Option<(String, &str)> {
    let quoted = text.strip_prefix('\'');
    let mut chars = quoted.unwrap_or(text).chars();
    let mut value = String::new();
    loop {
        match chars.next() {
            None if quoted.is_some() => return None,
            None => break,
            Some('\\') => value.extend(chars.next()),
            Some('\'') if quoted.is_some() => break,
            Some(c) if quoted.is_none() && c.is_ascii_whitespace() => break,
            Some(c) => value.push(c),
        }
    }
    Some((value, chars.as_str()))
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn both_forms_give_libpqs_names_and_values() {
        for (string, expected) in [
            ("postgres://", ""),
            ("postgres://u:p%40+@h:1/d%20b", "host=h|port=1|dbname=d b|user=u|password=p@+"),
            ("postgres://u:a?b#c@d@h", "host=h|user=u|password=a?b#c@d"),
            ("postgres://u:p@/d?host=/run", "dbname=d|user=u|host=/run|password=p"),
            ("postgres://h?user=me@corp", "host=h|user=me@corp"),
            ("postgresql://[::1]:1,b,%2Frun:3/", "host=::1,b,/run|port=1,,3"),
            ("postgres://?options=-c+a%3DGMT+1+-c+b%3D2", "options=-c a=GMT+1 -c b=2"),
            (r"host = h password='a \' b' user=c\ d dbname=''", "host=h|password=a ' b|user=c d|dbname="),
        ] {
            let pairs: Vec<_> = parse(string).unwrap().iter().map(|(name, value)| format!("{name}={value}")).collect();
            assert_eq!(pairs.join("|"), expected);
        }
    }

    #[test]
    fn a_string_in_doubt_is_refused() {
        for string in ["", "db", "host='h", "a b=c", "mysql://u:p@h/d?a=b", "postgres://u:1/x@h/d", "postgres://h/%00"]
        {
            assert!(parse(string).is_err(), "{string}");
        }
    }
}
