//! Reads the comments that are commands. Another migration tool's are refused, since only it knows which part to run.

use std::sync::{LazyLock, OnceLock};

use regex::{Regex, RegexSet};
use squawk_lexer::TokenKind;

use super::lex::{Token, all_tokens, stream};
use super::{DBMATE, GOOSE, Profile, TOOLS};
use crate::{Error, Result};

const REMEDY: &str = "Run the file with that tool, or keep only the statements to apply and remove the markers.";

/// One kind of pattern, of every tool that has it.
pub(crate) struct Patterns {
    tools: Vec<&'static Profile>,
    set: Result<RegexSet, regex::Error>,
}

impl Patterns {
    pub fn new(pattern: impl Fn(&Profile) -> Option<String>) -> Self {
        let (tools, patterns): (Vec<_>, Vec<_>) = TOOLS.iter().filter_map(|tool| Some((tool, pattern(tool)?))).unzip();
        Self { tools, set: RegexSet::new(patterns) }
    }

    /// The first tool whose pattern the text matches.
    pub fn tool_of(&self, text: &str) -> Result<Option<&'static Profile>> {
        let matches = compiled(&self.set)?.matches(text);
        Ok(matches.iter().next().and_then(|index| self.tools.get(index).copied()))
    }
}

/// A regular expression that is compiled at its first use.
pub(crate) struct Pattern(&'static str, OnceLock<Result<Regex, regex::Error>>);

impl Pattern {
    pub const fn new(text: &'static str) -> Self {
        Self(text, OnceLock::new())
    }

    pub fn regex(&self) -> Result<&Regex> {
        compiled(self.1.get_or_init(|| Regex::new(self.0)))
    }
}

/// A pattern of ours, whose failure to compile is an error and no panic.
fn compiled<T>(pattern: &Result<T, regex::Error>) -> Result<&T> {
    pattern.as_ref().map_err(|error| Error::failed(error.to_string()))
}

/// Follows the tokens of a script, comments included.
#[derive(Default)]
pub(super) struct Markers {
    has_up_heading: bool,
    is_in_down_section: bool,
    has_down_statement: bool,
    follows_dollar: bool,
}

impl Markers {
    pub fn check(&mut self, token: Token<'_>, is_in_statement: bool) -> Result<()> {
        if token.kind == TokenKind::LineComment {
            check_comment(token.text)?;
            if !is_in_statement {
                self.follow_heading(without_dashes(token.text));
            }
        } else if !token.is_blank() {
            self.check_placeholder(token)?;
            self.has_down_statement |= self.is_in_down_section;
        }
        if self.has_up_heading && self.has_down_statement {
            return Err(Error::refused("cannot run a file with an \"Up\" and a \"Down\" section")
                .with_detail(
                    "It is laid out for a tool such as node-pg-migrate. As plain SQL, both sections would run.",
                )
                .with_hint(REMEDY));
        }
        Ok(())
    }

    /// People write these headings as mere comments too, so they count only as a pair, with SQL under "Down".
    fn follow_heading(&mut self, comment: &str) {
        let mut words = comment.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        let direction = words.next().unwrap_or_default();
        if !words.next().is_none_or(|word| word.eq_ignore_ascii_case("migration")) {
            return;
        }
        if direction.eq_ignore_ascii_case("up") {
            self.has_up_heading = true;
            self.is_in_down_section = false;
        } else if direction.eq_ignore_ascii_case("down") {
            self.is_in_down_section = true;
        }
    }

    fn check_placeholder(&mut self, token: Token<'_>) -> Result<()> {
        static PLACEHOLDER: Pattern = Pattern::new(r"\$\{[\w:.-]+\}");
        let is_found = match token.kind {
            TokenKind::QuotedIdent { .. } if token.text.contains("${") => PLACEHOLDER.regex()?.is_match(token.text),
            TokenKind::OpenCurly => self.follows_dollar,
            _ => false,
        };
        self.follows_dollar = token.text.ends_with('$');
        if is_found {
            return Err(Error::refused("cannot fill in a ${...} placeholder, as Flyway or Liquibase would").with_hint(
                "Write the value in its place. For a folder of Flyway's, use `pgrecast migrate --tool flyway`.",
            ));
        }
        Ok(())
    }
}

/// The tool of the first marker among the comments with which a script begins.
pub(crate) fn opening_marker(script: &str) -> Result<Option<&'static Profile>> {
    let opening = all_tokens(script.trim_start_matches('\u{feff}')).take_while(Token::is_blank);
    let comments = opening.filter(|token| token.kind == TokenKind::LineComment);
    comments.map(|comment| tool_of(comment.text)).find_map(Result::transpose).transpose()
}

fn tool_of(comment: &str) -> Result<Option<&'static Profile>> {
    static MARKERS: LazyLock<Patterns> =
        LazyLock::new(|| Patterns::new(|tool| tool.markers.map(|pattern| format!("(?i)^(?:{pattern})"))));
    MARKERS.tool_of(without_dashes(comment))
}

fn without_dashes(comment: &str) -> &str {
    comment.trim_start_matches(|c: char| c == '-' || c.is_whitespace()).trim_end()
}

fn check_comment(comment: &str) -> Result<()> {
    let Some(tool @ Profile { name, .. }) = tool_of(comment)? else { return Ok(()) };
    let marker: String = comment.trim_end().chars().take(80).collect();
    let hint = if [GOOSE, DBMATE].contains(tool) {
        format!("`pgrecast migrate --tool {name}` runs such a folder, if each marker has a line of its own.")
    } else {
        REMEDY.to_owned()
    };
    Err(Error::refused(format!("cannot run a file that is written for {name}"))
        .with_detail(format!(
            "\"{marker}\" is a command to {name}. As plain SQL, all of the file would run, even a down section."
        ))
        .with_hint(hint))
}

/// Whether it is the comment `-- pgrecast: batch`. It fails for any other single word, which may be a misspelling.
pub(super) fn asks_for_batches(comment: Token<'_>) -> Result<bool> {
    let text = comment.text.trim_matches(|c: char| "-/*".contains(c) || c.is_whitespace());
    let Some((_, word)) = text.split_once(':').filter(|(name, _)| name.trim().eq_ignore_ascii_case("pgrecast")) else {
        return Ok(false);
    };
    let words: Vec<&str> = word.split_whitespace().collect();
    match words.as_slice() {
        [word, ..] if word.trim_end_matches([',', ';', '.']).eq_ignore_ascii_case("batch") => Ok(true),
        [word] => Err(Error::refused(format!("cannot follow the comment \"pgrecast: {word}\""))
            .with_hint("The only such comment is \"-- pgrecast: batch\".")),
        _ => Ok(false),
    }
}

/// Fails unless there is a statement that that comment can be meant for.
pub(super) fn check_batch_subject(sql: Option<&str>) -> Result<()> {
    let verb = sql.and_then(|sql| stream(sql).next());
    if verb.is_some_and(|verb| verb.is_any(&["update", "delete", "insert", "with", "merge"])) {
        return Ok(());
    }
    Err(Error::refused("cannot tell which statement the comment \"pgrecast: batch\" is for")
        .with_hint("Put it on the line before an UPDATE, a DELETE or an INSERT with a SELECT."))
}

#[cfg(test)]
mod tests {
    use crate::sql::{Kind, parse};

    #[test]
    fn the_comment_goes_with_the_statement_that_it_precedes_or_shares_a_line_with() {
        for (script, expected) in [
            ("-- pgrecast: batch\nDELETE FROM a; DELETE FROM b", [true, false]),
            ("DELETE FROM a;\r\n--PGRECAST:batch\r\n-- Why.\r\n\r\nDELETE FROM b", [false, true]),
            ("DELETE FROM a; -- pgrecast: batch\nDELETE FROM b", [true, false]),
            ("DELETE FROM a; /* pgrecast: batch */ DELETE FROM b", [false, true]),
            ("DELETE FROM a; DELETE -- pgrecast: batch\nFROM b", [false, true]),
            (
                "DELETE FROM a WHERE x = '-- pgrecast: batch'; -- pgrecast: runs this file\nDELETE FROM b",
                [false, false],
            ),
        ] {
            let found: Vec<_> =
                parse(script, None).unwrap().iter().map(|one| matches!(one.kind, Kind::Batch)).collect();
            assert_eq!(found, expected, "{script}");
        }
        for script in ["-- pgrecast: batch\nSELECT; DELETE FROM a", "SELECT;\n-- pgrecast: batch", "-- pgrecast: bach"]
        {
            assert!(parse(script, None).unwrap_err().message().contains("comment"), "{script}");
        }
    }
}
