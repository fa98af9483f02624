//! Reads a script, cuts it into statements where psql would, and enforces the limits on input.

use std::collections::HashSet;
use std::io::Read;
use std::ops::Range;

use squawk_lexer::TokenKind;

use super::Location;
use super::lex::{Token, all_tokens, stream};
use super::markers::{Markers, asks_for_batches, check_batch_subject};
use crate::error::SqlState;
use crate::{Error, Result};

/// The largest script, in bytes.
const MAX_BYTES: usize = 64 << 20;
/// How deep brackets and CASE expressions may nest.
const MAX_DEPTH: usize = 500;
const MAX_STATEMENTS: usize = 1_000_000;
/// A few statements that begin with no known command are typing errors or new syntax, which the server judges.
const MAX_UNKNOWN: usize = 100;
const COMMANDS: &str = "( abort alter analyse analyze begin call checkpoint close cluster comment commit copy create \
    deallocate declare delete discard do drop end execute explain fetch grant import insert listen load lock merge move \
    notify prepare reassign refresh reindex release repack reset revoke rollback savepoint security select set show \
    start table truncate unlisten update vacuum values with";

/// One statement, without the comments around it and without its semicolon.
pub(super) struct Piece<'a> {
    pub sql: &'a str,
    pub line: usize,
    pub tokens: usize,
    pub asks_for_batches: bool,
}

/// Reads a script from a file or a pipe, which `name` names in errors. Input that is not UTF-8, or
/// is larger than 64 MB, is refused. It blocks while it reads.
pub fn read_script(source: impl Read, name: &str) -> Result<String> {
    let mut bytes = Vec::new();
    let read = source.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes);
    read.map_err(|error| Error::usage(format!("could not read {name}: {error}")).with_source(error))?;
    check_size(bytes.len())?;
    String::from_utf8(bytes).map_err(|error| {
        let valid = error.as_bytes().iter().take(error.utf8_error().valid_up_to());
        let line = 1 + valid.filter(|&&byte| byte == b'\n').count();
        Error::refused("cannot read a file that is not UTF-8")
            .with_hint("Save it as UTF-8.")
            .at(format!("{name}:{line}"))
    })
}

fn check_size(bytes: usize) -> Result<()> {
    if bytes > MAX_BYTES {
        return Err(Error::refused(format!("cannot read more than {} MB of SQL", MAX_BYTES >> 20))
            .with_hint("Split the input into several files."));
    }
    Ok(())
}

pub(super) fn split<'a>(script: &'a str, file: Option<&str>) -> Result<Vec<Piece<'a>>> {
    check_size(script.len())?;
    let script = script.strip_prefix('\u{feff}').unwrap_or(script);
    let locate = |offset: usize| Location { file: file.map(str::to_owned), line: 1 + newlines(script, 0..offset) };
    if let Some(offset) = script.find('\0') {
        return Err(Error::refused("the input holds a NUL byte, so it is not SQL text in UTF-8")
            .with_hint("If the file is UTF-16, save it as UTF-8.")
            .at(locate(offset)));
    }

    let mut pieces = Pieces { script, commands: COMMANDS.split(' ').collect(), ..Pieces::default() };
    let mut markers = Markers::default();
    for token in all_tokens(script) {
        let checked = markers.check(token, pieces.open.is_some());
        checked.and_then(|()| pieces.push(token)).map_err(|error| error.at(locate(token.start)))?;
    }
    pieces.close();
    for (index, offset) in pieces.directives {
        let piece = pieces.closed.get_mut(index);
        check_batch_subject(piece.as_ref().map(|piece| piece.sql)).map_err(|error| error.at(locate(offset)))?;
        piece.into_iter().for_each(|piece| piece.asks_for_batches = true);
    }
    Ok(pieces.closed)
}

/// Where each statement is, in SQL that has been checked or is our own.
pub(super) fn spans(sql: &str) -> Vec<Range<usize>> {
    let (mut closed, mut open) = (Vec::new(), None);
    for token in stream(sql) {
        if token.is(";") && !open.as_ref().is_some_and(Open::is_nested) {
            closed.extend(open.take());
        } else {
            open.get_or_insert_with(|| Open::new(token)).add(token);
        }
    }
    closed.iter().chain(&open).map(|one| one.first.start..one.last.end()).collect()
}

fn newlines(script: &str, range: Range<usize>) -> usize {
    script.get(range).unwrap_or_default().matches('\n').count()
}

/// The statements so far.
#[derive(Default)]
struct Pieces<'a> {
    script: &'a str,
    closed: Vec<Piece<'a>>,
    open: Option<Open<'a>>,
    /// Where the last closed statement began.
    offset: usize,
    commands: HashSet<&'static str>,
    unknown: usize,
    /// For each comment that asks for batches, the number of its statement and its own place.
    directives: Vec<(usize, usize)>,
}

impl<'a> Pieces<'a> {
    fn push(&mut self, token: Token<'a>) -> Result<()> {
        if let Some(what) = token.left_open() {
            return Err(Error::refused(format!("cannot read a {what} that is never closed"))
                .with_sqlstate(SqlState::SyntaxError)
                .with_hint("Close it, or look for a stray quote before it."));
        }
        if token.is_blank() {
            return self.note_directive(token);
        }
        if token.is(";") && !self.open.as_ref().is_some_and(Open::is_nested) {
            self.close();
            return Ok(());
        }
        if self.open.is_none() {
            self.admit(token)?;
        }
        self.open.get_or_insert_with(|| Open::new(token)).push(token)
    }

    fn note_directive(&mut self, blank: Token<'a>) -> Result<()> {
        if asks_for_batches(blank)? {
            let shares_line = |last: &Piece<'_>| newlines(self.script, self.offset + last.sql.len()..blank.start) == 0;
            let is_trailing = blank.kind == TokenKind::LineComment
                && self.open.is_none()
                && self.closed.last().is_some_and(shares_line);
            self.directives.push((self.closed.len() - usize::from(is_trailing), blank.start));
        }
        Ok(())
    }

    /// Checks that there is room for a statement that begins with this token.
    fn admit(&mut self, first: Token<'a>) -> Result<()> {
        self.unknown += usize::from(!self.commands.contains(first.text.to_ascii_lowercase().as_str()));
        if self.unknown > MAX_UNKNOWN {
            return Err(Error::refused("cannot read input that is not SQL")
                .with_detail(format!("More than {MAX_UNKNOWN} of its statements begin with no SQL command."))
                .with_hint("Check that this is the right file."));
        }
        if self.closed.len() >= MAX_STATEMENTS {
            return Err(Error::refused(format!("cannot read more than {MAX_STATEMENTS} statements"))
                .with_hint("Split the input into several files."));
        }
        Ok(())
    }

    fn close(&mut self) {
        let Some(Open { first, last, tokens, .. }) = self.open.take() else { return };
        let line = self.closed.last().map_or(1, |piece| piece.line) + newlines(self.script, self.offset..first.start);
        self.offset = first.start;
        let sql = self.script.get(first.start..last.end()).unwrap_or_default();
        self.closed.push(Piece { sql, line, tokens, asks_for_batches: false });
    }
}

/// The statement being read.
struct Open<'a> {
    first: Token<'a>,
    last: Token<'a>,
    tokens: usize,
    brackets: usize,
    /// Open `BEGIN ATOMIC` and `CASE` blocks, each of which an `END` closes.
    blocks: usize,
    atomic: bool,
}

impl<'a> Open<'a> {
    fn new(first: Token<'a>) -> Self {
        Self { first, last: first, tokens: 0, brackets: 0, blocks: 0, atomic: false }
    }

    fn is_nested(&self) -> bool {
        self.brackets > 0 || (self.atomic && self.blocks > 0)
    }

    fn push(&mut self, token: Token<'a>) -> Result<()> {
        if token.is("\\") {
            return Err(Error::refused("cannot run a psql backslash command")
                .with_hint("Remove the line. The \\restrict and \\unrestrict lines of a dump matter only to psql."));
        } else if self.first.is("copy") && self.last.is_any(&["from", "to"]) && token.is_any(&["stdin", "stdout"]) {
            return Err(Error::refused("cannot run COPY with inline data, or to standard output")
                .with_hint("Run it with psql. Rows to load can also be written as INSERT statements."));
        } else if self.last.is_any(&["discard", "deallocate"]) && self.tokens == 1 && token.is("all") {
            return Err(Error::refused("cannot run a statement that would discard pgrecast's own prepared statements")
                .with_hint("Remove the line, or write RESET ALL."));
        } else if let Some(character) = token.impostor() {
            return Err(Error::refused(format!(
                "found U+{:04X}, an unusual space or quote, which PostgreSQL would read as part of a name",
                u32::from(character)
            ))
            .with_hint("Type a plain space or quote in its place. If it does belong to the name, quote the name."));
        }
        self.add(token);
        if self.brackets + self.blocks > MAX_DEPTH {
            return Err(Error::refused(format!("cannot read a statement that nests more than {MAX_DEPTH} deep"))
                .with_hint("Look for a bracket that is never closed, or simplify the expression."));
        }
        Ok(())
    }

    fn add(&mut self, token: Token<'a>) {
        let is_label = self.last.is_any(&[".", "as"]);
        if token.is_any(&["(", "["]) {
            self.brackets += 1;
        } else if token.is_any(&[")", "]"]) {
            self.brackets = self.brackets.saturating_sub(1);
        } else if token.is("atomic") && self.last.is("begin") {
            self.atomic = true;
            self.blocks += 1;
        } else if token.is("case") && !is_label {
            self.blocks += 1;
        } else if token.is("end") && !is_label {
            self.blocks = self.blocks.saturating_sub(1);
        }
        self.last = token;
        self.tokens += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sql::arbitrary;

    #[test]
    fn any_mix_of_statements_and_gaps_splits_back() {
        let statements = [
            "SELECT ';', \"a;b\", E'it\\'s;'",
            "DO $x$ BEGIN PERFORM $$;$$; END $x$",
            "create function f() returns int begin atomic select case when true then 1 end as end; select 2; END",
            "CREATE RULE r AS ON INSERT TO t DO (DELETE FROM a; DELETE FROM b)",
            "ALTER TABLE 雪 /* ; /* ; */ ; */ ADD é$1 int",
            "BEGIN",
            "END",
        ];
        let gaps = ["", " ", "\r\n", "\n", ";", "-- a;'b\n", "/* ; /* ' */ */", "\t"];
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..2000 {
            let mut script = String::from(if random.bool() { "\u{feff}" } else { "" });
            let mut expected = Vec::new();
            for index in 0..random.usize(0..6) {
                script += if index > 0 { ";" } else { "" };
                (0..3).for_each(|_| script += gaps[random.usize(..gaps.len())]);
                let statement = statements[random.usize(..statements.len())];
                expected.push((statement, script.matches('\n').count() + 1));
                script += statement;
                script += gaps[random.usize(..gaps.len())];
            }
            let found: Vec<_> = split(&script, None).unwrap().iter().map(|p| (p.sql, p.line)).collect();
            assert_eq!(found, expected, "{script}");
        }
    }

    #[test]
    fn what_only_psql_can_run_is_refused_with_its_line() {
        for (script, cause) in [("SELECT 1;\n\\i other.sql", "backslash"), ("\nCOPY t FROM stdin;\n1\n\\.", "COPY")] {
            let error = split(script, Some("a.sql")).err().unwrap();
            assert!(error.message().contains(cause), "{error}");
            assert_eq!(error.location(), Some("a.sql:2"));
        }
    }

    #[test]
    fn a_pasted_space_or_quote_is_named_unless_it_is_quoted() {
        for (script, code) in [("CREATE TABLE t (\n\u{a0}id int)", "U+00A0"), ("\nCOMMENT ON TABLE t IS ‘a’", "U+2018")]
        {
            let error = split(script, Some("a.sql")).err().unwrap();
            assert!(error.message().contains(code), "{error}");
            assert_eq!(error.location(), Some("a.sql:2"));
        }
        assert_eq!(split("SELECT '‘\u{a0}', $$’$$ AS \"a\u{a0}b\" -- “c”", None).unwrap().len(), 1);
    }

    fn arbitrary_scripts() -> impl Iterator<Item = String> {
        (0..20_000).map(|seed| arbitrary::text(&mut fastrand::Rng::with_seed(seed), &[]))
    }

    /// What follows the spaces, comments and semicolons at the start, by the server's rules and without the lexer.
    fn skip_gap(mut text: &str) -> &str {
        let mut depth = 0;
        loop {
            let skipped = match text.as_bytes() {
                [] if depth > 0 => panic!("a comment is left open"),
                [b'/', b'*', ..] => {
                    depth += 1;
                    2
                }
                [b'*', b'/', ..] if depth > 0 => {
                    depth -= 1;
                    2
                }
                _ if depth > 0 => text.ceil_char_boundary(1),
                [b'-', b'-', ..] => text.find(['\n', '\r']).unwrap_or(text.len()),
                [b' ' | b'\t' | b'\n' | b'\r' | b'\x0b' | b'\x0c' | b';', ..] => 1,
                _ => return text,
            };
            text = &text[skipped..];
        }
    }

    #[test]
    fn any_bytes_are_split_or_refused_at_one_of_their_lines() {
        let mut refusals = 0;
        for seed in 0..20_000 {
            let bytes = arbitrary::bytes(&mut fastrand::Rng::with_seed(seed), &[]);
            let pieces = read_script(bytes.as_slice(), "a").and_then(|script| Ok(split(&script, Some("a"))?.len()));
            let Err(error) = pieces else { continue };
            let line: usize = error.location().unwrap().strip_prefix("a:").unwrap().parse().unwrap();
            assert!((1..=bytes.split(|&byte| byte == b'\n').count()).contains(&line), "{bytes:?}: {error}");
            assert_eq!(error.kind(), crate::ErrorKind::Refused, "{bytes:?}");
            refusals += 1;
        }
        assert!((2_000..18_000).contains(&refusals), "{refusals}");
    }

    #[test]
    fn pieces_cover_any_script_in_order_but_for_its_gaps() {
        let mut count = 0;
        for script in arbitrary_scripts() {
            let Ok(pieces) = split(&script, None) else { continue };
            let mut rest = skip_gap(script.strip_prefix('\u{feff}').unwrap_or(&script));
            for piece in &pieces {
                let before = &script[..script.len() - rest.len()];
                assert_eq!(piece.line, 1 + before.matches('\n').count(), "{script:?}");
                assert!(!piece.sql.is_empty() && rest.starts_with(piece.sql), "{:?} of {script:?}", piece.sql);
                rest = skip_gap(&rest[piece.sql.len()..]);
            }
            assert_eq!(rest, "", "{script:?}");
            count += pieces.len();
        }
        assert!(count > 2_000, "{count}");
    }

    #[test]
    fn a_piece_of_any_script_splits_no_further() {
        for script in arbitrary_scripts() {
            for piece in split(&script, None).unwrap_or_default() {
                let again = split(piece.sql, None).unwrap_or_else(|error| panic!("{script:?}: {error}"));
                let again: Vec<_> = again.iter().map(|piece| (piece.sql, piece.tokens)).collect();
                assert_eq!(again, [(piece.sql, piece.tokens)], "{script:?}");
            }
        }
    }
}
