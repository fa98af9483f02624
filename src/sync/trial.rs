//! A link's statements, for trying them on shadows that are thrown away.

use std::ops::Range;

use super::SyncSet;
use super::copy::in_blocks;
use super::link::Link;
use super::verify::digests;
use crate::sql::Ident;

#[derive(Clone, Copy)]
pub(crate) struct Trial<'a>(&'a Link);

impl SyncSet {
    /// One for each transfer.
    pub fn trials(&self) -> impl Iterator<Item = Trial<'_>> {
        self.links.iter().map(Trial)
    }
}

impl Trial<'_> {
    pub fn in_blocks(self, blocks: &Range<i64>) -> String {
        in_blocks(self.0, blocks)
    }

    /// The shadow, as a `FROM` item.
    pub fn copy_rows(self) -> String {
        self.0.copy_rows()
    }

    pub fn insert(self, condition: &str) -> String {
        self.0.insert(condition)
    }

    /// The `FROM` and `WHERE` of a query for the rows that [`insert`](Self::insert) takes.
    pub fn rows(self, condition: &str) -> String {
        format!("FROM ONLY {} AS {} WHERE {}", self.0.from.name, self.0.alias, self.0.filtered(condition))
    }

    /// The query with which verification reads the shadow.
    pub fn digest(self) -> String {
        digests(self.0).1 + ";"
    }

    /// The columns whose values may not be the old ones.
    pub fn converted(self) -> Vec<Ident> {
        let columns = self.0.columns.iter().filter(|mapped| !mapped.is_unconverted);
        columns.map(|mapped| mapped.column.clone()).collect()
    }
}
