//! The options of a submission: the flags of `apply`, as a JSON object.

use std::collections::BTreeMap;
use std::time::Duration;

use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Error, Options, Result};

/// The options that an error may advise to turn on.
const SWITCHES: [&str; 5] = ["allow_blocking", "allow_publish_all", "allow_repeat", "rebuild_views", "step_by_step"];
/// The other options that an error may name.
const NAMED: [&str; 10] =
    ["deny", "down", "hold", "keep_old", "lease_ttl", "lock_timeout", "max_backlog", "max_disk", "retry_for", "wait"];

pub(super) fn read(given: &Value) -> Result<Options> {
    let given = given.as_object().ok_or_else(|| Error::usage("the options must be a JSON object"))?;
    let mut options = Options::new();
    for (name, value) in given {
        options = set(options, &Given { name, value })?;
    }
    options.validate()?;
    Ok(options)
}

fn set(options: Options, given: &Given<'_>) -> Result<Options> {
    let throttle = options.throttle.clone();
    Ok(match given.name {
        "allow_blocking" => options.allow_blocking(given.flag()?),
        "allow_publish_all" => options.allow_publish_all(given.flag()?),
        "allow_repeat" => options.allow_repeat(given.flag()?),
        "key" => options.key(given.read::<String>("a string")?),
        "assume_large" => options.assume_large(given.flag()?),
        "batch" => options.batch(given.flag()?),
        "rewrite" => options.rewrite(given.flag()?),
        "hold" => options.hold(given.flag()?),
        "no_verify" => options.verify(!given.flag()?),
        "rebuild_views" => options.rebuild_views(given.flag()?),
        "step_by_step" => options.step_by_step(given.flag()?),
        "chunk_time" => options.chunk_time(given.time()?),
        "keep_old" => options.keep_old(given.time()?),
        "down" => {
            let downs: BTreeMap<String, String> = given.read("an object of columns and expressions")?;
            downs.into_iter().fold(options, |options, (column, expression)| options.down(column, expression))
        }
        "deny" => given.read::<Vec<String>>("a list of kinds")?.into_iter().fold(options, Options::deny),
        "lease_ttl" => options.lease_ttl(given.time()?),
        "lock_timeout" => options.lock_timeout(given.time()?),
        "retry_for" => options.retry_for(given.time()?),
        "wait" => options.wait(given.time()?),
        "jobs" => options.jobs(given.number()?),
        "cutover_window" => options.cutover_window(given.read::<String>("a string")?.parse()?),
        "max_active" => options.throttle(throttle.max_active(given.number()?)),
        "max_backlog" => options.throttle(throttle.max_backlog(given.number()?)),
        "max_archive_backlog" => options.throttle(throttle.max_archive_backlog(given.size()?)),
        "max_commit_delay" => options.throttle(throttle.max_commit_delay(given.time()?)),
        "max_disk" => options.throttle(throttle.max_disk(given.size()?)),
        "max_mirror" => options.max_mirror(given.time()?),
        "max_lag" => options.throttle(throttle.max_lag(given.time()?)),
        "max_rate" => options.throttle(throttle.max_rate(given.number()?)),
        name => {
            return Err(Error::usage(format!("there is no option \"{name}\"")).with_hint(
                "The options are the flags of `pgrecast apply` that say how a change is made, written with underscores, except detach and together.",
            ));
        }
    })
}

/// The text, with the flags that it advises written as options. A flag that occurs in the submitted `sql` stays as it
/// is, since the text may quote that.
pub(super) fn in_place_of_flags(text: &str, sql: &str) -> String {
    let switches = SWITCHES.iter().map(|name| (name, format!("{{\"{name}\": true}}")));
    let options = switches.chain(NAMED.iter().map(|name| (name, format!("\"{name}\""))));
    let flags = options.map(|(name, option)| (format!("--{}", name.replace('_', "-")), option));
    flags
        .filter(|(flag, _)| !sql.contains(flag))
        .fold(with_downs_as_options(text), |text, (flag, option)| text.replace(&flag, &option))
}

/// A remedy gives `--down` an argument that is quoted for a shell, and that ends its line with a full stop.
fn with_downs_as_options(text: &str) -> String {
    let reworded = |line: &str| {
        let (advice, argument) = line.strip_suffix('.')?.rsplit_once("with --down ")?;
        let argument = shlex::split(argument)?.concat();
        let column = Value::from(argument.strip_suffix("=EXPRESSION")?);
        Some(format!("{advice}with {{\"down\": {{{column}: \"EXPRESSION\"}}}}."))
    };
    text.split('\n').map(|line| reworded(line).unwrap_or_else(|| line.to_owned())).join("\n")
}

struct Given<'a> {
    name: &'a str,
    value: &'a Value,
}

impl Given<'_> {
    fn size(&self) -> Result<u64> {
        Ok(self.read::<bytesize::ByteSize>("a size such as \"50GB\"")?.as_u64())
    }

    fn flag(&self) -> Result<bool> {
        self.read("true or false")
    }

    fn number<T: DeserializeOwned>(&self) -> Result<T> {
        self.read("a whole number")
    }

    fn time(&self) -> Result<Duration> {
        let time = self.value.as_str().and_then(|text| humantime::parse_duration(text).ok());
        time.ok_or_else(|| self.is_not("a time such as \"500ms\""))
    }

    fn read<T: DeserializeOwned>(&self, expected: &str) -> Result<T> {
        T::deserialize(self.value).map_err(|_| self.is_not(expected))
    }

    fn is_not(&self, expected: &str) -> Error {
        Error::usage(format!("option \"{}\" must be {expected}, not {}", self.name, self.value))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_our_own_flags_become_options() {
        let reworded = in_place_of_flags("SELECT '--wait' is refused. Pass --allow-blocking.", "SELECT '--wait'");
        assert_eq!(reworded, "SELECT '--wait' is refused. Pass {\"allow_blocking\": true}.");
    }

    #[test]
    fn limits_add_up_and_nothing_is_ignored() {
        let options = read(&json!({"max_rate": 5, "max_lag": "2s", "no_verify": true})).unwrap();
        assert_eq!((options.throttle.max_rate, options.throttle.max_lag), (Some(5), Some(Duration::from_secs(2))));
        assert!(!options.tuning.verify);
        for (given, message) in [
            (json!({"detach": true}), "there is no option \"detach\""),
            (json!({"hold": null}), "option \"hold\" must be true or false, not null"),
            (json!({"max_rate": -1}), "option \"max_rate\" must be a whole number, not -1"),
            (json!({"wait": 5}), "option \"wait\" must be a time such as \"500ms\", not 5"),
            (json!({"jobs": 0}), "the number of jobs must be between 1 and 64"),
        ] {
            assert_eq!(read(&given).unwrap_err().message(), message);
        }
    }
}
