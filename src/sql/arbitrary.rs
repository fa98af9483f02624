//! Input for property tests.

use fastrand::Rng;

/// Random bytes alone would hardly ever open a comment or spell a keyword. `|` separates these.
const FRAGMENTS: &str = "'|''|\"|\"\"|$$|$x$|$1|$|--|/*|*/|/|*|-|;|;|;|;|(|)|[|]|.|,|::|\\|e'|E'|U&|u&'|x'|b'|n'|1|1e|0x|1.|\
    \n|\n|\r|\r\n|\t|\x0b|\x0c| | | | |é|雪|🦀|\u{85}|\u{a0}|\u{2028}|\u{200e}|\u{feff}|select |create function |begin |\
    atomic |case |end |as |copy |from |stdin|statistics |references |::regclass|'a;b'|\"a;b\"|$$;$$|/* ; */|-- ;\n";

/// Fragments of SQL, some of `words` and a few random bytes, in any order. It need not be UTF-8.
pub(super) fn bytes(random: &mut Rng, words: &[&str]) -> Vec<u8> {
    let fragments: Vec<&str> = FRAGMENTS.split('|').collect();
    let mut bytes = Vec::new();
    for _ in 0..random.usize(..24) {
        match random.u32(..16) {
            0 => bytes.push(random.u8(..)),
            1..5 if !words.is_empty() => bytes.extend(random.choice(words).unwrap().bytes()),
            _ => bytes.extend(random.choice(&fragments).unwrap().bytes()),
        }
    }
    bytes
}

/// As [`bytes`], with U+FFFD for what is not UTF-8.
pub(super) fn text(random: &mut Rng, words: &[&str]) -> String {
    String::from_utf8_lossy(&bytes(random, words)).into_owned()
}
