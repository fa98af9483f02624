//! Figures and arguments in words. This module serves the `pgrecast` command too, and is no part of the library's promise.

use std::borrow::Cow;
use std::time::Duration;

use itertools::Itertools;

/// A length of time, as in `1 day 2h 30s`.
pub fn span(time: Duration) -> String {
    let spaced = |part: &str| match part.find(['d', 'y']).or_else(|| part.find("month")) {
        Some(unit) => format!("{} {}", &part[..unit], &part[unit..]),
        None => part.to_owned(),
    };
    humantime::format_duration(time).to_string().split(' ').map(spaced).join(" ")
}

/// A number of rows, as in `1 row`.
pub fn rows(count: impl ToString) -> String {
    let count = count.to_string();
    format!("{count} {}", if count == "1" { "row" } else { "rows" })
}

/// A command's argument, as the reader must type it into a shell.
pub(crate) fn argument(text: &str) -> Cow<'_, str> {
    shlex::try_quote(text).unwrap_or(Cow::Borrowed(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_whole_word_stands_apart_from_its_number() {
        assert_eq!(span(Duration::from_secs(86_400 + 7_230)), "1 day 2h 30s");
        assert_eq!(span(Duration::from_secs(2_630_016 + 2 * 86_400)), "1 month 2 days");
        assert_eq!([rows(1), rows(11)], ["1 row", "11 rows"]);
    }
}
