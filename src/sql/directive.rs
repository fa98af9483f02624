//! Reads the comment `-- pgrecast: batch`.

use super::lex::{Token, stream};
use crate::{Error, Result};

/// Whether a comment asks for batches. It fails for any other single word, which may be a misspelling.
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

/// Fails unless there is a statement that the comment can be meant for.
pub(super) fn check_subject(sql: Option<&str>) -> Result<()> {
    let verb = sql.and_then(|sql| stream(sql).next());
    if verb.is_some_and(|verb| verb.is_any(&["update", "delete", "with", "merge"])) {
        return Ok(());
    }
    Err(Error::refused("cannot tell which statement the comment \"pgrecast: batch\" is for")
        .with_hint("Put it on the line before an UPDATE or a DELETE."))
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
