//! Reads SQL as text.

use std::io::Read;

use super::split::MAX_BYTES;
use crate::{Error, Result};

/// Reads a script from a file or a pipe, which `name` names in errors. Input that is not UTF-8, or
/// is larger than 64 MB, is refused. It blocks while it reads.
pub fn read_script(source: impl Read, name: &str) -> Result<String> {
    let mut bytes = Vec::new();
    let read = source.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes);
    read.map_err(|error| Error::usage(format!("could not read {name}: {error}")).with_source(error))?;
    super::split::check_size(bytes.len())?;
    String::from_utf8(bytes).map_err(|error| {
        let valid = error.as_bytes().iter().take(error.utf8_error().valid_up_to());
        let line = 1 + valid.filter(|&&byte| byte == b'\n').count();
        Error::refused("cannot read a file that is not UTF-8")
            .with_hint("Save it as UTF-8.")
            .at(format!("{name}:{line}"))
    })
}
