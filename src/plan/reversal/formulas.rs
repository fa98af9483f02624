//! Finds how each old column follows from the new row.
//!
//! A cast is undone by a cast, and a dropped column takes its default. Anything else needs `--down`.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::json;

use super::routines::Routines;
use crate::error::SqlState;
use crate::model::{
    Assertion, Blueprint, Column, Conversion, Down, Formula, Object, Obstacle, Pairing, Table, Transfer, Value,
};
use crate::sql::{Ident, Name, columns_read, is_bare_column, list, name_parts, only_casts, unqualified};
use crate::words::argument;
use crate::{Error, Result};

/// What an INSERT that leaves an old column out would give it.
#[derive(Deserialize)]
struct Fallback {
    table: u32,
    column: Ident,
    default: Option<String>,
    is_required: bool,
}

const FALLBACKS: &str = "
    SELECT jsonb_build_object('table', attrelid::bigint, 'column', attname, 'is_required', attnotnull OR typnotnull,
                              'default', coalesce(pg_get_expr(adbin, attrelid), pg_get_expr(typdefaultbin, 0)))
    FROM jsonb_array_elements_text($1) given JOIN pg_attribute ON attrelid = given::oid AND attnum > 0
    JOIN pg_type t ON t.oid = atttypid LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)";

/// A new column's formula, with its expression over the old columns' bare names.
struct Ahead {
    formula: Formula,
    sql: String,
}

/// One table, before and after.
#[derive(Clone, Copy)]
struct Sides<'a> {
    transfer: &'a Transfer,
    old: &'a Table,
    new: &'a Table,
}

pub(super) struct Deriver<'a> {
    routines: Routines<'a>,
    blueprint: &'a Blueprint,
    downs: &'a [Down],
    used_downs: BTreeSet<usize>,
    fallbacks: Vec<Fallback>,
    obstacles: &'a mut Vec<Obstacle>,
}

impl<'a> Deriver<'a> {
    pub async fn new(
        routines: Routines<'a>,
        blueprint: &'a Blueprint,
        downs: &'a [Down],
        obstacles: &'a mut Vec<Obstacle>,
    ) -> Result<Self> {
        let fallbacks = routines.session.json(FALLBACKS, json!(blueprint.source.table_oids())).await?;
        Ok(Self { routines, blueprint, downs, used_downs: BTreeSet::new(), fallbacks, obstacles })
    }

    /// Also gives what the change must assert of each row, where no key ties its old values to it.
    pub async fn pair(&mut self, transfer: &Transfer) -> Result<(Pairing, Vec<Assertion>)> {
        let Blueprint { source, target, .. } = self.blueprint;
        let tables = source.table(&transfer.table).zip(target.table(&transfer.table));
        let (old, new) = tables.ok_or_else(|| Error::failed(format!("table {} has gone", transfer.table.plain())))?;
        let sides = Sides { transfer, old, new };
        let mut aheads = Vec::new();
        for conversion in &transfer.columns {
            aheads.extend(self.ahead(sides, conversion).await?);
        }
        let ahead = aheads.iter().map(|one| one.formula.clone()).collect();
        let mut pairing = Pairing { ahead, back: Vec::new(), drops_rows: transfer.filter.is_some() };
        let mut assertions = Vec::new();
        for column in old.columns.iter().filter(|column| column.generated.is_none()) {
            let given = self.given(sides, column);
            let Some(sql) = given.clone().or_else(|| self.implied(sides, column, &aheads)) else { continue };
            let Some(back) = self.formula(sides, &sql, new, column).await? else { continue };
            if transfer.key.is_empty() && !pairing.is_plain(&back) {
                // A key whose own values change still shows that the rows are meant to be told apart.
                let may_assert = given.is_some() || old.key.iter().any(|key| key.column == column.name);
                match round_trip(sides, column, (&back, &sql), &aheads).filter(|_| may_assert) {
                    Some(assertion) => assertions.push(assertion),
                    None => self.refuse(sides, column, KEYLESS),
                }
            }
            pairing.back.push(back);
        }
        self.check_identity_of_rows(sides, &pairing);
        Ok((pairing, assertions))
    }

    /// The routines. It fails if a `--down` has met no column.
    pub fn finish(self) -> Result<Vec<String>> {
        let mut unused = self.downs.iter().enumerate().filter(|(number, _)| !self.used_downs.contains(number));
        let Some((_, down)) = unused.next() else { return Ok(self.routines.all) };
        Err(Error::usage(format!("--down names {}, which is no old column of a copied table", down.column)))
    }

    async fn ahead(&mut self, sides: Sides<'_>, conversion: &Conversion) -> Result<Option<Ahead>> {
        let Some(column) = sides.new.column(&conversion.column) else { return Ok(None) };
        let sql = match &conversion.value {
            Value::Repeatable(sql) | Value::Volatile(sql) => unqualified(sql, &[&sides.transfer.alias]),
            Value::Drawn(sequence) => {
                let sql = draw(sequence);
                let routine = Some(self.routines.add_untried(format!("() RETURNS {} RETURN {sql}", column.type_name)));
                let formula = Formula { column: column.name.clone(), reads: Vec::new(), routine, is_repeatable: false };
                return Ok(Some(Ahead { formula, sql }));
            }
        };
        let is_repeatable = matches!(conversion.value, Value::Repeatable(_));
        let formula = self.formula(sides, &sql, sides.old, column).await?;
        Ok(formula.map(|formula| Ahead { formula: Formula { is_repeatable, ..formula }, sql }))
    }

    async fn formula(&mut self, sides: Sides<'_>, sql: &str, from: &Table, column: &Column) -> Result<Option<Formula>> {
        let reads = columns_read(sql, from.columns.iter().map(|column| &column.name));
        let is_alike = |other: &Column| {
            other.type_name == column.type_name || other.integer_bytes().and(column.integer_bytes()).is_some()
        };
        let routine = match reads.as_slice() {
            [only]
                if from.column(only).is_some_and(|read| {
                    is_alike(read) && is_bare_column(sql, only, read.integer_bytes().is_some())
                }) =>
            {
                None
            }
            _ => match self.routines.add(sql, (from, &reads), column).await? {
                Ok(number) => Some(number),
                Err(message) => {
                    let cause = format!("cannot be computed from the other table's row: {message}");
                    self.refuse(sides, column, (&cause, "Correct its expression, in --down or in the statement."));
                    return Ok(None);
                }
            },
        };
        Ok(Some(Formula { column: column.name.clone(), is_repeatable: !reads.is_empty(), reads, routine }))
    }

    /// The expression that `--down` gives for the column.
    fn given(&mut self, sides: Sides<'_>, column: &Column) -> Option<String> {
        let source = &self.blueprint.source;
        let tree = source.tables.iter().filter(|table| source.descends(&sides.old.name, &table.name));
        let tree: Vec<&Name> = tree.map(|table| &table.name).collect();
        let is_for_it = |down: &Down| match name_parts(&down.column).as_slice() {
            [name] => *name == column.name,
            [table, name] => *name == column.name && tree.iter().any(|one| one.name == *table),
            [schema, table, name] => {
                *name == column.name && tree.iter().any(|one| (&one.schema, &one.name) == (schema, table))
            }
            _ => false,
        };
        let (number, down) = self.downs.iter().enumerate().rfind(|(_, down)| is_for_it(down))?;
        self.used_downs.insert(number);
        Some(unqualified(&down.expression, &tree.iter().map(|table| &table.name).collect::<Vec<_>>()))
    }

    /// The expression that needs no `--down`, if there is one.
    fn implied(&mut self, sides: Sides<'_>, column: &Column, aheads: &[Ahead]) -> Option<String> {
        let name = &column.name;
        let namesake = aheads.iter().find(|ahead| ahead.formula.column == *name);
        let readers = aheads.iter().filter(|ahead| ahead.formula.reads.contains(name));
        let heirs: Vec<&Ahead> = namesake.map_or_else(|| readers.collect(), |namesake| vec![namesake]);
        let cause = match heirs.as_slice() {
            [heir] if only_casts(&heir.sql, name) => return Some(heir.formula.column.to_string()),
            [] => match self.fallback(sides.old, name) {
                Some(fallback) => return Some(fallback),
                None => "is dropped, and a new row would need a value for it",
            },
            _ if namesake.is_some() => "gets its new values from an expression",
            _ => "is dropped, and its values go into another column",
        };
        let has_others = self.blueprint.source.roots().nth(1).is_some();
        let table = if has_others { format!("{}.", sides.old.name.plain()) } else { String::new() };
        let down = format!("{table}{}=EXPRESSION", name.plain());
        let remedy = format!("Say how its old value follows from the new row, with --down {}.", argument(&down));
        self.refuse(sides, column, (cause, &remedy));
        None
    }

    fn fallback(&self, table: &Table, column: &Ident) -> Option<String> {
        let source = &self.blueprint.source;
        let mut sequences = source.sequences();
        let own = sequences
            .find(|(.., one)| one.identity && one.column == *column && source.descends(&table.name, &one.table));
        let found = self.fallbacks.iter().find(|one| one.table == table.oid && one.column == *column)?;
        let null = || (!found.is_required).then(|| "NULL".to_owned());
        own.map(|(_, sequence, _)| draw(sequence)).or_else(|| found.default.clone()).or_else(null)
    }

    fn check_identity_of_rows(&mut self, Sides { transfer, old, .. }: Sides<'_>, pairing: &Pairing) {
        let own = self.blueprint.target.objects.iter().filter(|object| object.is_on(&transfer.table));
        let has_deferrable_key = own.filter_map(Object::index).any(|index| index.primary && !index.deferral.is_empty());
        let has_old_values = pairing.drops_rows || pairing.back.iter().any(|back| !pairing.is_plain(back));
        let cause = if transfer.key.is_empty() {
            pairing.drops_rows.then_some("loses rows, and has no primary key that the change keeps")
        } else if has_deferrable_key {
            has_old_values.then_some("has a deferrable primary key, by which rows cannot be followed")
        } else {
            let is_lost = old.bound.is_some() && self.blueprint.target.root_with_key_of(transfer).is_none();
            (has_old_values && is_lost)
                .then_some("is in a tree with no primary key by which rows could be followed between partitions")
        };
        let table = format!("table {}", old.name.plain());
        self.obstacles.extend(cause.map(|cause| Obstacle::new(table, cause, "Give it an ordinary primary key first.")));
    }

    /// It names the root, so that all partitions give the same obstacle.
    fn refuse(&mut self, sides: Sides<'_>, column: &Column, (cause, remedy): (&str, &str)) {
        let root = self.blueprint.source.root_of(&sides.old.name).unwrap_or(sides.old);
        let object = format!("column {} of {}", column.name.as_str(), root.name.plain());
        Obstacle::new(object, cause, remedy).add_to(self.obstacles);
    }
}

const KEYLESS: (&str, &str) = (
    "has old values that only a primary key could tie to their rows, and the change keeps none",
    "Keep the key as it is, or add one first, or give a --down that restores each value exactly.",
);

fn draw(sequence: &Name) -> String {
    format!("pg_catalog.nextval({})", sequence.regclass())
}

/// The assertion that the way back gives a row's value again, if that can be known.
fn round_trip(sides: Sides<'_>, column: &Column, (back, sql): (&Formula, &str), aheads: &[Ahead]) -> Option<Assertion> {
    let new_value = |name: &Ident| {
        let ahead = aheads.iter().find(|ahead| ahead.formula.column == *name && ahead.formula.is_repeatable)?;
        Some(format!("CAST({} AS {}) AS {name}", ahead.sql, sides.new.column(name)?.type_name))
    };
    let row: Vec<String> =
        back.reads.iter().map(new_value).collect::<Option<_>>().filter(|_| !back.reads.is_empty())?;
    let (alias, name, kind) = (&sides.transfer.alias, &column.name, &column.type_name);
    Some(Assertion {
        condition: format!(
            "(SELECT pg_catalog.record_image_eq(ROW(CAST(({sql}\n) AS {kind})), ROW({alias}.{name})) FROM (SELECT {}) recast_new)",
            list(row)
        ),
        sqlstate: SqlState::CheckViolation.to_string(),
        message: format!(
            "a value of column {name} of {} would not come back as it is, and no key ties it to its row",
            sides.old.name.plain()
        ),
    })
}
