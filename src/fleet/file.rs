//! Reads a list of targets. An error gives the line's number and never its text, which may hold a password.

use std::collections::HashMap;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::db::Site;
use crate::{Error, Result};

const MOST_TARGETS: usize = 100_000;
const FORM: &str = "Write each target as `NAME URL`, or `NAME host=HOST dbname=DATABASE`. A name has letters, digits and any of `_-.`.";

pub(super) fn read(text: &str, file: &str) -> Result<Vec<Site>> {
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..);
    let lines: Vec<(&str, usize)> = lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')).collect();
    if !(1..=MOST_TARGETS).contains(&lines.len()) {
        return Err(Error::usage(format!("{file} must list between 1 and {MOST_TARGETS} targets")).with_hint(FORM));
    }
    let (mut names, mut strings, mut sites) = (HashMap::new(), HashMap::new(), Vec::new());
    for (line, number) in lines {
        let at = |error: Error| error.at(format!("{file}:{number}"));
        let (name, string) = split(line).ok_or_else(|| at(Error::usage("cannot read a target").with_hint(FORM)))?;
        let string = expand(string).map_err(at)?;
        if let Some(first) = names.insert(name, number).or(strings.insert(string.clone(), number)) {
            return Err(at(Error::usage(format!("target {name} repeats the name or the database of line {first}"))));
        }
        sites.push(Site::address(name.to_owned(), string).map_err(at)?);
    }
    Ok(sites)
}

/// The name, and the connection string without any quotes and comment. `=` or `:` may stand between them.
fn split(line: &str) -> Option<(&str, &str)> {
    let (name, rest) = line.split_at(line.find(|c: char| !c.is_alphanumeric() && !"_-.".contains(c))?);
    let string = rest.trim_start().strip_prefix(['=', ':']).unwrap_or(rest).trim_start();
    let string = match ['"', '\''].into_iter().find(|quote| string.starts_with(*quote)) {
        Some(quote) => string.strip_prefix(quote)?.rsplit_once(quote).filter(|(_, after)| is_comment(after))?.0,
        None if is_url(string) => {
            string.split_once(char::is_whitespace).filter(|(_, after)| is_comment(after)).map_or(string, |(url, _)| url)
        }
        // `host=a dbname=b` has no name.
        None if rest.starts_with('=') && !string.starts_with("${") => return None,
        None => without_comment(string),
    };
    let is_string = is_url(string) || string.starts_with("${") || (string.contains('=') && !string.starts_with("//"));
    (!name.is_empty() && is_string).then_some((name, string))
}

/// In `key=value` pairs, a `#` begins a comment where a key would begin.
fn without_comment(pairs: &str) -> &str {
    let is_between_pairs = |before: &&str| {
        before.ends_with(char::is_whitespace)
            && !before.trim_end().ends_with(['=', '\\'])
            && before.replace("\\'", "").matches('\'').count().is_multiple_of(2)
    };
    let mut befores = pairs.match_indices('#').filter_map(|(place, _)| pairs.get(..place));
    befores.find(is_between_pairs).map_or(pairs, str::trim_end)
}

fn is_comment(text: &str) -> bool {
    text.trim_start().chars().next().is_none_or(|first| first == '#')
}

fn is_url(string: &str) -> bool {
    ["postgres://", "postgresql://", "pgx://", "pgx4://", "pgx5://"].iter().any(|scheme| string.starts_with(scheme))
}

/// A variable stands for a whole connection string, or else for one value in it, and is then escaped.
fn expand(string: &str) -> Result<String> {
    let (mut expanded, mut rest) = (String::new(), string);
    while let Some((before, after)) = rest.split_once("${") {
        let (name, after) = after.split_once('}').ok_or_else(|| Error::usage("a target has a `${` without its `}`"))?;
        let value = std::env::var(name).ok().filter(|value| !value.is_empty());
        let value = value.ok_or_else(|| Error::usage(format!("the environment variable {name} is not set")))?;
        expanded += before;
        if expanded.is_empty() && after.is_empty() {
            expanded += value.trim();
        } else if is_url(string) {
            expanded.extend(utf8_percent_encode(&value, NON_ALPHANUMERIC));
        } else {
            expanded.extend(value.chars().flat_map(|c| ['\\', c]));
        }
        rest = after;
    }
    Ok(expanded + rest)
}

#[cfg(test)]
mod tests {
    use super::split;

    #[test]
    fn a_target_is_read_however_it_is_usually_written() {
        let url = "postgres://h/d?sslmode=require";
        for line in ["eu-1 URL", "eu-1\tURL # main", "eu-1=URL", "eu-1 = \"URL\"", "eu-1: 'URL'  # main"] {
            assert_eq!(split(&line.replace("URL", url)), Some(("eu-1", url)), "{line}");
        }
        assert_eq!(split("eu host=h dbname=d"), Some(("eu", "host=h dbname=d")));
        assert_eq!(split("eu=${URL}"), Some(("eu", "${URL}")));
        for line in [url, "host=h dbname=d", "eu", "eu db", "[targets]", "eu \"postgres://h/d"] {
            assert_eq!(split(line), None, "{line}");
        }
    }

    #[test]
    fn a_comment_may_follow_pairs_whose_values_hold_its_mark() {
        let line = "a host=h password='x #y' user=u#v dbname= #d # Bob's";
        assert_eq!(super::split(line), Some(("a", "host=h password='x #y' user=u#v dbname= #d")));
    }
}
