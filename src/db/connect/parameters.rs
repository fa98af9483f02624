//! The connection parameters that have been given, and the order in which their sources count.
//!
//! No error here shows a value, since any may be a part of a badly quoted password.

use std::collections::BTreeMap;

use super::environment::variable;
use super::known::Support::{Alias, Only};
use super::known::{TABLE, is_known};
use super::{service_file, syntax};
use crate::{Error, Result};

/// The parameters that have been given, under libpq's names.
#[derive(Default)]
pub(super) struct Parameters {
    values: BTreeMap<&'static str, SourcedValue>,
    /// sqlx's `options[NAME]=VALUE`.
    pub settings: Vec<(String, String)>,
}

struct SourcedValue {
    value: String,
    /// As in "PGPORT", to follow the word "in".
    source: String,
}

impl Parameters {
    /// Those of the string, else of its service, else of the environment.
    pub fn gather(string: Option<&str>) -> Result<Self> {
        let pairs = string.map(syntax::parse).transpose()?.unwrap_or_default();
        let mut parameters = Self::of(pairs, "the connection string")?;
        let service = parameters.get("service").map(str::to_owned).or_else(|| variable("PGSERVICE"));
        if let Some(service) = service {
            let (file, pairs) = service_file::read(&service)?;
            parameters.fill_from(Self::of(pairs, &format!("service file \"{}\"", file.display()))?);
        }
        for (name, environment, _) in TABLE {
            if let Some((environment, value)) = environment.zip(environment.and_then(variable)) {
                parameters.fill_from(Self::of(vec![(name.to_string(), value)], environment)?);
            }
        }
        parameters.refuse_unsupported()?;
        Ok(parameters)
    }

    /// The parameters of one source, in which a later one replaces an earlier.
    pub fn of(pairs: Vec<(String, String)>, source: &str) -> Result<Self> {
        let mut parameters = Self::default();
        for (index, (name, value)) in pairs.iter().enumerate() {
            if let Some(setting) = name.strip_prefix("options[").and_then(|rest| rest.strip_suffix(']')) {
                parameters.settings.push((setting.to_owned(), value.clone()));
                continue;
            }
            let name = match TABLE.iter().find(|(known, ..)| known == name) {
                Some((_, _, Alias(name)) | (name, ..)) => *name,
                None => return Err(unknown(&pairs, index, source)),
            };
            parameters.values.insert(name, SourcedValue { value: value.clone(), source: source.to_owned() });
        }
        parameters.derive_sslmode()?;
        Ok(parameters)
    }

    /// Other ways to ask for TLS become `sslmode`, so that they outrank a later source's.
    /// They never weaken an `sslmode` that stands beside them.
    fn derive_sslmode(&mut self) -> Result<()> {
        let stated = self.get("sslmode").map(str::to_lowercase);
        let verifies = stated.as_deref().is_some_and(|mode| mode.starts_with("verify"));
        let switch = [("true", true), ("1", true), ("false", false), ("0", false)];
        let (ssl, requiressl) = (self.choice("ssl", &switch)?, self.choice("requiressl", &switch)?);
        let is_strict = self.choice("sslaccept", &[("strict", true), ("accept_invalid_certs", false)])?;
        let (name, mode) = match (is_strict, ssl, requiressl) {
            (Some(true), ..) => ("sslaccept", "verify-full"),
            (_, Some(true), _) if !verifies => ("ssl", "require"),
            (_, _, Some(true)) if !verifies => ("requiressl", "require"),
            (_, Some(false), _) if stated.is_none() => ("ssl", "disable"),
            _ => return Ok(()),
        };
        self.values.insert("sslmode", SourcedValue { value: mode.to_owned(), source: self.source(name).to_owned() });
        Ok(())
    }

    fn fill_from(&mut self, weaker: Self) {
        for (name, given) in weaker.values {
            self.values.entry(name).or_insert(given);
        }
        self.settings.splice(..0, weaker.settings);
    }

    fn refuse_unsupported(&self) -> Result<()> {
        for (name, _, support) in TABLE {
            if let (Only(allowed, hint), Some(value)) = (support, self.get(name))
                && !allowed.iter().any(|allowed| allowed.eq_ignore_ascii_case(value))
            {
                let message = format!("cannot honour connection parameter \"{name}\" in {}", self.source(name));
                return Err(Error::refused(message).with_hint(*hint));
            }
        }
        Ok(())
    }

    /// An empty value hides the later sources, and stands for the default.
    pub fn get(&self, name: &str) -> Option<&str> {
        debug_assert!(is_known(name), "{name}");
        self.values.get(name).map(|given| given.value.as_str()).filter(|value| !value.is_empty())
    }

    /// Those that golang-migrate keeps from its driver, and reads itself.
    pub fn of_golang_migrate(&self) -> BTreeMap<&'static str, String> {
        let names = self.values.keys().filter(|name| name.starts_with("x-"));
        names.filter_map(|name| Some((*name, self.text(name)?))).collect()
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.get(name).map(str::to_owned)
    }

    pub fn list(&self, name: &str) -> Vec<&str> {
        self.get(name).map(|list| list.split(',').collect()).unwrap_or_default()
    }

    /// libpq reads a negative number as zero.
    pub fn number(&self, name: &str) -> Result<Option<u32>> {
        let Some(value) = self.get(name) else { return Ok(None) };
        let number: i32 = value.trim().parse().map_err(|_| self.invalid(name, "Give a whole number."))?;
        Ok(Some(number.try_into().unwrap_or(0)))
    }

    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(value) = self.get(name) else { return Ok(None) };
        if let Some((_, choice)) = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(value)) {
            return Ok(Some(*choice));
        }
        let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
        Err(self.invalid(name, &format!("Use one of: {}.", words.join(", "))))
    }

    /// The [`choice`](Self::choice) among the variants of an enum, each of which is spelt as its name.
    pub fn variant<T: Copy + strum::IntoEnumIterator + Into<&'static str>>(&self, name: &str) -> Result<Option<T>> {
        self.choice(name, &Vec::from_iter(T::iter().map(|variant| (variant.into(), variant))))
    }

    pub fn invalid(&self, name: &str, hint: &str) -> Error {
        Error::usage(format!("invalid value for connection parameter \"{name}\" in {}", self.source(name)))
            .with_hint(hint)
    }

    fn source(&self, name: &str) -> &str {
        self.values.get(name).map_or("the defaults", |given| &given.source)
    }
}

/// A password with an unquoted space or `&` goes on as further parameters, and one with an
/// unescaped `?` leaves the URL's `@` among them. Neither kind of name is shown.
fn unknown(pairs: &[(String, String)], index: usize, source: &str) -> Error {
    const HINT: &str = "Check its spelling, or remove it. A server setting goes in options, as in -c NAME=VALUE.";
    let (before, rest) = pairs.split_at(index);
    let is_secret = |name: &str| ["password", "secret", "_key"].iter().any(|end| name.ends_with(end));
    let follows_secret = before.iter().any(|(name, _)| is_secret(name));
    let precedes_host = rest.iter().any(|(name, value)| name.contains('@') || value.contains('@'));
    let is_word = |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
    let name = rest.first().map(|(name, _)| name.as_str()).filter(is_word);
    match name {
        Some(name) if !follows_secret && !precedes_host => {
            Error::usage(format!("unknown connection parameter \"{name}\" in {source}")).with_hint(HINT)
        }
        _ => Error::usage(format!("unknown connection parameter in {source}"))
            .with_detail("Its name is not shown, because it may be a part of a password.")
            .with_hint(format!("{HINT} Quote or percent-encode a password that has special characters.")),
    }
}
