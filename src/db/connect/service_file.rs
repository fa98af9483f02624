//! `pg_service.conf`. It looks like an INI file, but has no quotes, escapes or comments after a value.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::environment::{home_file, variable};
use crate::{Error, Result};

/// Where the packages of Debian and Red Hat, and a build from source, keep the system's file.
const SYSTEM_DIRECTORIES: [&str; 4] =
    ["/etc/postgresql-common", "/etc/sysconfig/pgsql", "/etc", "/usr/local/pgsql/etc"];

/// The first file that defines the service, and the parameters that it gives.
pub(super) fn read(service: &str) -> Result<(PathBuf, Vec<(String, String)>)> {
    let named = variable("PGSERVICEFILE").map(PathBuf::from);
    let directories = match variable("PGSYSCONFDIR") {
        Some(directory) => vec![directory],
        None => SYSTEM_DIRECTORIES.map(str::to_owned).into(),
    };
    let own = named.clone().or_else(|| home_file(".pg_service.conf"));
    let system = directories.iter().map(|directory| Path::new(directory).join("pg_service.conf"));
    for file in own.into_iter().chain(system) {
        let text = match std::fs::read(&file) {
            Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
            Err(error) if error.kind() == ErrorKind::NotFound && named.as_ref() != Some(&file) => continue,
            Err(error) => {
                return Err(Error::usage(format!("could not read service file \"{}\"", file.display()))
                    .with_detail(error.to_string())
                    .with_hint("Check the file, and PGSERVICEFILE."));
            }
        };
        if let Some(pairs) = section(&text, service, &file)? {
            return Ok((file, pairs));
        }
    }
    Err(Error::usage(format!("definition of service \"{service}\" not found"))
        .with_hint("Define it in ~/.pg_service.conf, or say where it is with PGSERVICEFILE or PGSYSCONFDIR."))
}

fn section(text: &str, service: &str, file: &Path) -> Result<Option<Vec<(String, String)>>> {
    let header = format!("[{service}]");
    let mut lines = text.lines().map(str::trim_ascii).zip(1..);
    if !lines.any(|(line, _)| line.starts_with(&header)) {
        return Ok(None);
    }
    let mut pairs: Vec<(String, String)> = Vec::new();
    for (line, number) in lines.take_while(|(line, _)| !line.starts_with('[')) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let place = format!("service file \"{}\", line {number}", file.display());
        if line.starts_with("ldap") {
            return Err(Error::refused(format!("cannot look up LDAP, as {place} asks"))
                .with_hint("Write the parameters in the file."));
        }
        match line.split_once('=').filter(|(name, _)| *name != "service" && !name.contains(' ')) {
            // Here the first value counts, unlike in a connection string.
            Some((name, _)) if pairs.iter().any(|(earlier, _)| earlier == name) => {}
            Some((name, value)) => pairs.push((name.to_owned(), value.to_owned())),
            None => {
                return Err(Error::usage(format!("syntax error in {place}"))
                    .with_hint("Write NAME=VALUE with no spaces. A service cannot name another service."));
            }
        }
    }
    // A password ends with its line, so no other name need be hidden for following it.
    pairs.sort_by_key(|(name, _)| name == "password");
    Ok(Some(pairs))
}
