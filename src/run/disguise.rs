//! Has a clone answer to the name of the real database. Frameworks look for that name in `information_schema`, and store it.

use bytes::{BufMut, BytesMut};
use pgwire::messages::data::DataRow;
use pgwire::messages::extendedquery::Parse;
use pgwire::messages::simplequery::Query;

use super::backend::fields;
use super::frames::Frame;
use crate::db::Target;
use crate::sql::with_database_renamed;
use crate::{ErrorKind, Result};

pub(super) struct Disguise {
    /// It is random, so it stands for nothing else in any value.
    own: String,
    assumed: String,
}

impl Disguise {
    pub fn new(clone: &Target, real: &Target) -> Self {
        Self { own: clone.database().to_owned(), assumed: real.database().to_owned() }
    }

    /// A message as the clone must get it.
    pub fn request(&self, frame: &Frame) -> Result<Frame> {
        let renamed = |sql: &str| with_database_renamed(sql, &self.own, &self.assumed);
        let other = match frame.tag() {
            b'Q' => renamed(&frame.decode::<Query>()?.query).map(|sql| Frame::of(&Query::new(sql))),
            b'P' => {
                let Parse { name, query, type_oids, .. } = frame.decode()?;
                renamed(&query).map(|sql| Frame::of(&Parse::new(name, sql, type_oids)))
            }
            _ => None,
        };
        other.unwrap_or_else(|| Ok(frame.clone()))
    }

    /// A message of the clone's as the command must get it.
    pub fn answer(&self, frame: Frame) -> Result<Frame> {
        if frame.tag() != b'D' || !self.shows_in(&frame) {
            return Ok(frame);
        }
        let (values, mut data) = (fields(&frame)?, BytesMut::new());
        for value in &values {
            // A binary array or record holds the lengths of its parts, which have NUL bytes, and must stay as it is.
            let text =
                value.as_deref().and_then(|bytes| str::from_utf8(bytes).ok()).filter(|text| !text.contains('\0'));
            let renamed = text.map(|text| text.replace(&self.own, &self.assumed));
            let bytes = renamed.as_ref().map(String::as_bytes).or(value.as_deref());
            data.put_i32(bytes.map_or(-1, |bytes| bytes.len() as i32));
            data.put_slice(bytes.unwrap_or_default());
        }
        let disguised = Frame::of(&DataRow::new(data, values.len() as i16))?;
        if self.shows_in(&disguised) {
            // The rest of the answer is still to come, so the session cannot go on.
            return Err(super::must_split("compute a value from the database's name").with_kind(ErrorKind::Connection));
        }
        Ok(disguised)
    }

    fn shows_in(&self, frame: &Frame) -> bool {
        frame.body().windows(self.own.len()).any(|bytes| bytes.eq_ignore_ascii_case(self.own.as_bytes()))
    }
}
