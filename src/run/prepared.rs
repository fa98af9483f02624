//! The command's statements and portals. A server gets each when it first needs it, so a conversation can change servers.

use std::collections::HashMap;
use std::sync::Arc;

use pgwire::messages::extendedquery::{Bind, Close, Parse};

use super::backend::{Arguments, Backend};
use super::frames::Frame;
use crate::Result;

/// The kind, as Describe and Close give it, and the name.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Key(pub u8, pub Option<String>);

impl Key {
    pub fn is_portal(&self) -> bool {
        self.0 == b'P'
    }

    fn close(&self) -> Result<Frame> {
        Frame::of(&Close::new(self.0, self.1.clone()))
    }
}

/// A Parse or a Bind.
pub(super) struct Definition {
    pub key: Key,
    pub serial: u64,
    pub frame: Frame,
    /// The statement of a portal.
    pub statement: Option<Arc<Definition>>,
}

/// What a statement is run with.
#[derive(Clone, Default)]
pub(super) struct Binding {
    pub arguments: Arguments,
    pub result_formats: Vec<i16>,
}

impl Definition {
    /// A portal's SQL, and what is bound to it.
    pub fn request(&self) -> Result<Option<(String, Binding)>> {
        let Some(statement) = &self.statement else { return Ok(None) };
        let (parse, bind) = (statement.frame.decode::<Parse>()?, self.frame.decode::<Bind>()?);
        let arguments =
            Arguments { types: parse.type_oids, formats: bind.parameter_format_codes, values: bind.parameters };
        Ok(Some((parse.query, Binding { arguments, result_formats: bind.result_column_format_codes })))
    }

    /// The messages that give the server what it lacks of this. They end with its own, if the server lacks that.
    pub fn supply(&self, backend: &Backend) -> Result<Vec<Frame>> {
        if backend.has.get(&self.key) == Some(&self.serial) {
            return Ok(Vec::new());
        }
        let mut frames = self.statement.as_ref().map_or(Ok(Vec::new()), |statement| statement.supply(backend))?;
        frames.extend([self.key.close()?, self.frame.clone()]);
        Ok(frames)
    }

    /// Notes whether the server has taken what [`supply`](Self::supply) gave it.
    pub fn note(&self, backend: &mut Backend, has_taken: bool) {
        for Self { key, serial, .. } in [self].into_iter().chain(self.statement.as_deref()) {
            match has_taken && !(key.is_portal() && backend.status == super::backend::IDLE) {
                true => backend.has.insert(key.clone(), *serial),
                false => backend.has.remove(key),
            };
        }
    }
}

#[derive(Default)]
pub(super) struct Prepared {
    pub all: HashMap<Key, Arc<Definition>>,
    count: u64,
}

impl Prepared {
    /// Reads a Parse or a Bind, and gives `None` for a Bind of a statement that is not known.
    pub fn read(&mut self, frame: &Frame) -> Result<Option<Definition>> {
        let (key, statement) = if frame.tag() == b'P' {
            (Key(b'S', frame.decode::<Parse>()?.name), None)
        } else {
            let Bind { portal_name, statement_name, .. } = frame.decode()?;
            let Some(statement) = self.all.get(&Key(b'S', statement_name)) else { return Ok(None) };
            (Key(b'P', portal_name), Some(Arc::clone(statement)))
        };
        self.count += 1;
        Ok(Some(Definition { key, serial: self.count, frame: frame.clone(), statement }))
    }
}
