//! The tables that a transaction reaches. A whole tree of them is copied or left alone as one.

use std::collections::{BTreeMap, BTreeSet};

use super::setting::{Setting, Sizes};
use crate::Result;
use crate::db::{Relation, Session};
use crate::plan::size::is_big;
use crate::schema::family;

/// The smallest OID in a tree of partitions or heirs.
pub(super) type Tree = u32;

#[derive(Clone, Default)]
pub(super) struct Trees {
    of_table: BTreeMap<u32, Tree>,
    pub big: BTreeSet<Tree>,
}

impl Trees {
    /// The tree of a table that is there before the transaction.
    pub async fn of(&mut self, session: &mut Session, setting: &Setting<'_>, table: u32) -> Result<Tree> {
        if let Some(tree) = self.of_table.get(&table) {
            return Ok(*tree);
        }
        let members = family(session, &[table]).await?;
        let tree = members.first().copied().unwrap_or(table);
        self.of_table.extend(members.iter().map(|member| (*member, tree)));
        let counts_as_big = match &setting.sizes {
            Sizes::Again { big, .. } => big.contains(&tree),
            Sizes::Assumed => true,
            Sizes::Held | Sizes::Forced if !setting.tuning.measures_sizes => true,
            Sizes::Measured | Sizes::Held | Sizes::Forced => {
                let real = members.iter().map(|oid| setting.outer.map_or(*oid, |outer| outer.real_oid(*oid)));
                is_big(session, &real.collect::<Vec<_>>()).await?
            }
        };
        self.big.extend(counts_as_big.then_some(tree));
        Ok(tree)
    }

    /// The tree of a table that has been asked about, or of its kin.
    pub fn known(&self, table: u32) -> Option<Tree> {
        self.of_table.get(&table).copied()
    }

    pub fn members(&self, trees: &BTreeSet<Tree>) -> Vec<u32> {
        self.of_table.iter().filter(|(_, tree)| trees.contains(tree)).map(|(table, _)| *table).collect()
    }
}

/// Whether it is a user's table, or an index of one.
pub(super) fn is_part_of_table(relation: &Relation) -> bool {
    const FIRST_USER_OID: u32 = 16384;
    relation.oid >= FIRST_USER_OID && (relation.is_table() || relation.is_index_of_table())
}
