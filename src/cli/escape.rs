//! Keeps a name from moving the cursor, forging a line or reordering the text around it.

use std::io::Write;

/// A log line can quote a server's notice of any length.
const LONGEST_LOG_LINE: usize = 8000;

fn is_hidden(c: char) -> bool {
    let is_separator = matches!(c, '\u{2028}' | '\u{2029}');
    let is_bidi = matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    c.is_control() || is_separator || is_bidi
}

/// The text on one line. Its escapes are JSON's, so a line of JSON keeps its value.
pub(super) fn line(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\n' => shown.push_str("\\n"),
            '\r' => shown.push_str("\\r"),
            '\t' => shown.push_str("\\t"),
            c if is_hidden(c) => shown.push_str(&format!("\\u{:04x}", u32::from(c))),
            c => shown.push(c),
        }
    }
    shown
}

/// Text whose line breaks are all its own.
pub(super) fn lines(text: &str) -> String {
    text.split('\n').map(line).collect::<Vec<_>>().join("\n")
}

/// Sentences on several lines. A name that holds a line break is always in double quotes.
pub(super) fn prose(text: &str) -> String {
    let part = |(index, part): (usize, &str)| if index % 2 == 0 { lines(part) } else { line(part) };
    text.split('"').enumerate().map(part).collect::<Vec<_>>().join("\"")
}

/// Standard error, for a logger that writes each event whole.
pub(super) struct Log {
    pub is_json: bool,
}

impl Write for Log {
    fn write(&mut self, event: &[u8]) -> std::io::Result<usize> {
        let text = String::from_utf8_lossy(event);
        let text = text.trim_end_matches('\n');
        let end = if self.is_json { text.len() } else { text.floor_char_boundary(LONGEST_LOG_LINE) };
        let ending = if end < text.len() { "...\n" } else { "\n" };
        std::io::stderr().write_all((line(text.get(..end).unwrap_or_default()) + ending).as_bytes())?;
        Ok(event.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        std::io::stderr().flush()
    }
}
