//! Prisma applies its subfolders in the order of JavaScript's `localeCompare`.

use std::cmp::Ordering;

use crate::migrate::file::File;
use crate::{Error, Result};

/// The printable ASCII characters in Unicode's root order, without the capitals.
const ALPHABET: &str = " _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$0123456789abcdefghijklmnopqrstuvwxyz";

/// The place of any other character depends on the locale that Prisma runs in, so none may decide the order.
pub(super) fn sorted(mut files: Vec<File>) -> Result<Vec<File>> {
    // Letter case counts only between names that are otherwise equal, and small letters come first.
    let capitals = |name: &str| name.chars().map(|c| c.is_ascii_uppercase()).collect::<Vec<_>>();
    files.sort_by_cached_key(|file| (places(&file.id).collect::<Vec<_>>(), capitals(&file.id)));
    match files.array_windows().find(|[first, second]| !is_certain(&first.id, &second.id)) {
        Some([first, second]) => {
            Err(Error::refused(format!("cannot tell whether Prisma applies {} or {} first", first.id, second.id))
                .with_hint("Rename the one that is pending, so that their names first differ in an ASCII character."))
        }
        None => Ok(files),
    }
}

fn places(name: &str) -> impl Iterator<Item = Option<usize>> {
    name.chars().map(|c| ALPHABET.find(c.to_ascii_lowercase()))
}

/// Whether the names differ, or one of them ends, before any character that has no known place.
fn is_certain(first: &str, second: &str) -> bool {
    let decides = |(own, other): (Option<usize>, Option<usize>)| match own.zip(other).map(|(a, b)| a.cmp(&b)) {
        Some(Ordering::Equal) => None,
        order => Some(order.is_some()),
    };
    places(first).zip(places(second)).find_map(decides).unwrap_or(true)
}
