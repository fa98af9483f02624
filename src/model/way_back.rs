//! The blueprint that undoes another.

use itertools::Itertools;
use uuid::Uuid;

use super::{
    Blueprint, Conversion, Definition, Edit, ForeignKey, Formula, KeyPart, Pairing, Request, Route, Table, Transfer,
    Value, schemas,
};
use crate::sql::{Ident, Name};

/// The name by which a way back knows a row of the table that is in service.
const ROW: &str = "recast_source";

impl Blueprint {
    /// Why the old tables of a way back are only kept to be read, if they are.
    pub fn frozen_because(&self) -> Option<&str> {
        self.reversal.as_ref()?.frozen_because.as_deref()
    }

    /// What it does beside its tables, if it can be undone.
    pub fn edits(&self) -> impl Iterator<Item = &Edit> {
        self.reversal.iter().flat_map(|reversal| &reversal.edits)
    }

    pub fn paired_transfers(&self) -> impl Iterator<Item = (&Transfer, &Pairing)> {
        self.transfers.iter().zip(self.reversal.iter().flat_map(|reversal| &reversal.pairings))
    }

    /// What to find the scope of, once the shadows with these OIDs have been swapped in.
    pub fn request_after(&self, tables: Vec<u32>) -> Request {
        let neighbours = self.source.neighbours.iter().map(|table| table.oid).collect();
        Request { tables, neighbours, ..self.request.clone() }
    }

    /// The blueprint that undoes this one, which the change `id` has carried out. `source` is what that has left.
    pub fn way_back(&self, id: Uuid, source: Definition) -> Option<Self> {
        let mut reversal = self.reversal.as_ref()?.reversed();
        let (schema, target) = (schemas::workspace(schemas::way_back(id)), self.source.clone());
        let mut transfers = Vec::new();
        for (transfer, pairing) in self.transfers.iter().zip(std::mem::take(&mut reversal.pairings)) {
            let (new, old) = (source.table(&transfer.table)?, target.table(&transfer.table)?);
            let is_part = |table: &&Table| table.holds_rows() && source.descends(&table.name, &new.name);
            // A table that the change has partitioned takes back the rows of all its partitions.
            let parts = if new.holds_rows() { vec![new] } else { source.tables.iter().filter(is_part).collect() };
            for part in parts {
                transfers.push(transfer_back(transfer, &pairing.ahead, part, old, &schema)?);
                reversal.pairings.push(pairing.clone());
            }
        }
        Some(Self {
            request: self.request_after(source.table_oids()),
            risky_keys: self.keys_left_unenforced(&source),
            surviving_sequences: self.surviving_sequences.clone(),
            source,
            target,
            transfers,
            reversal: Some(reversal),
            reverts: Some(id),
            ..Self::default()
        })
    }

    /// The old foreign keys that those of `now` do not vouch for.
    fn keys_left_unenforced(&self, now: &Definition) -> Vec<(Name, ForeignKey)> {
        let columns =
            |key: &ForeignKey| key.pairs.iter().map(|pair| (pair.child.clone(), pair.parent.clone())).collect_vec();
        let is_enforced = |table: &Name, key: &ForeignKey| {
            let mut alike = now.foreign_keys().filter(|(_, host, other)| *host == table && other.parent == key.parent);
            alike.any(|(.., other)| other.valid && columns(other) == columns(key)) && !self.converts_key(table, key)
        };
        let keys = self.source.foreign_keys().filter(|(_, table, key)| key.valid && !is_enforced(table, key));
        keys.map(|(_, table, key)| (table.clone(), key.clone())).collect()
    }

    /// Whether the old rows at either end of the key may differ from the new ones in it, or be more.
    fn converts_key(&self, child: &Name, key: &ForeignKey) -> bool {
        self.paired_transfers().any(|(transfer, pairing)| {
            let is_at = |end: &Name| self.source.descends(&transfer.table, end);
            let children = key.pairs.iter().map(|pair| &pair.child).filter(|_| is_at(child));
            let parents = key.pairs.iter().map(|pair| &pair.parent).filter(|_| is_at(&key.parent));
            let is_plain =
                |column: &Ident| pairing.back.iter().any(|back| back.column == *column && pairing.is_plain(back));
            children.chain(parents).any(|column| transfer.filter.is_some() || !is_plain(column))
        })
    }
}

fn transfer_back(ahead: &Transfer, formulas: &[Formula], from: &Table, to: &Table, schema: &Ident) -> Option<Transfer> {
    let alias = Ident::new(ROW);
    let conversion = |formula: &Formula| {
        Some(Conversion::new(to.column(&formula.column)?, Value::Repeatable(formula.call(schema, &alias.to_string()))))
    };
    let part = |part: &KeyPart| Some(KeyPart::new(from.column(&part.column)?, &part.equals));
    Some(Transfer {
        key: ahead.key.iter().map(part).collect::<Option<_>>()?,
        route: Route { into: (from.name != to.name).then(|| to.name.clone()), ..Route::default() },
        ..Transfer::new(&from.name, &alias, formulas.iter().map(conversion).collect::<Option<_>>()?)
    })
}
