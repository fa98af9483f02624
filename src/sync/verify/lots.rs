//! Cuts the rows that are to be compared into *lots*, by ranges of the first column of their key.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Result;
use crate::db::Session;
use crate::sql::Literal;
use crate::sync::SyncSet;
use crate::sync::key::{EQUALS, RowKey};
use crate::sync::link::Link;

/// A lot has about this many blocks, unless that would make more than [`MOST_LOTS`].
const BLOCKS: f64 = 64.0;
const MOST_LOTS: f64 = 20_000.0;

/// The rows of one link from a value of the key up to that of the next lot.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Lot {
    link: usize,
    /// The value's text in hexadecimal, since a key may hold any bytes. A link's first lot has none.
    from: Option<String>,
}

/// Neighbouring lots of one link.
pub(super) struct Span<'a> {
    pub link: &'a Link,
    from: Option<&'a str>,
    beyond: Option<&'a str>,
}

/// All lots in their order, from `start` on.
pub(super) async fn deal(session: &mut Session, set: &SyncSet, start: Option<Lot>) -> Result<Vec<Lot>> {
    let start = start.unwrap_or(Lot { link: 0, from: None });
    let links =
        Vec::from_iter(set.links.iter().enumerate().skip(start.link).filter(|(_, link)| link.compared.is_some()));
    let describe = |(_, link): &(usize, &Link)| {
        let column = match &link.key {
            RowKey::Columns(parts) => parts.first().map(|part| part.column.as_str()),
            RowKey::Position => link.key.hidden_column(),
        };
        json!({"source": link.from.name.to_string(), "copy": link.to.to_string(), "key": column})
    };
    let sizes: Vec<f64> = session.json(include_str!("lots.sql"), links.iter().map(describe).collect()).await?;
    let blocks_of_lot = BLOCKS.max(sizes.iter().sum::<f64>() / MOST_LOTS);
    let mut lots = Vec::new();
    for ((number, link), blocks) in links.into_iter().zip(sizes) {
        let from = start.from.clone().filter(|_| number == start.link);
        let rest = Span { link, from: from.as_deref(), beyond: None };
        let bounds =
            if blocks >= 2.0 * blocks_of_lot { rest.sample(session, blocks_of_lot).await? } else { Vec::new() };
        let starts = std::iter::once(from).chain(bounds.into_iter().map(Some)).dedup();
        lots.extend(starts.map(|from| Lot { link: number, from }));
    }
    Ok(lots)
}

/// The spans that the first `count` lots make.
pub(super) fn spans<'a>(set: &'a SyncSet, lots: &'a [Lot], count: usize) -> Vec<Span<'a>> {
    let (taken, next) = (lots.get(..count).unwrap_or(lots), lots.get(count));
    let span = |own: &'a [Lot]| {
        let first = own.first()?;
        let beyond = next.filter(|next| next.link == first.link).and_then(|next| next.from.as_deref());
        Some(Span { link: set.links.get(first.link)?, from: first.from.as_deref(), beyond })
    };
    taken.chunk_by(|lot, next| lot.link == next.link).filter_map(span).collect()
}

impl Span<'_> {
    pub fn is_whole(&self) -> bool {
        self.from.is_none() && self.beyond.is_none()
    }

    /// The conditions for its rows in the source and in the copy.
    pub fn conditions(&self) -> (String, String) {
        let Some(value) = self.link.key.values().into_iter().next() else { return Default::default() };
        let type_name = match &self.link.key {
            RowKey::Columns(parts) => parts.first().map_or("", |part| &part.declared_type),
            RowKey::Position => "pg_catalog.tid",
        };
        let condition = |column: &str| {
            let test = |(operator, bound): (&str, Option<&str>)| {
                let bytes = format!("pg_catalog.decode({}, 'hex')", Literal(bound?));
                let text = format!("pg_catalog.convert_from({bytes}, pg_catalog.getdatabaseencoding())");
                Some(format!(" AND {column} OPERATOR(pg_catalog.{operator}) {text}::{type_name}"))
            };
            format!("true{}", [(">=", self.from), ("<", self.beyond)].into_iter().filter_map(test).join(""))
        };
        (condition(&format!("{}.{}", self.link.alias, value.source)), condition(&value.copy))
    }

    /// The keys of the first rows of some blocks, in their order. A type of an extension has its own order, and gets none.
    async fn sample(&self, session: &mut Session, one_in: f64) -> Result<Vec<String>> {
        let values = self.link.key.values();
        let Some(key) = values.first().filter(|value| value.equals == EQUALS).map(|value| &value.copy) else {
            return Ok(Vec::new());
        };
        let query = format!(
            "SELECT pg_catalog.encode(pg_catalog.convert_to({key}::pg_catalog.text, pg_catalog.getdatabaseencoding()), 'hex')
             FROM {} AS recast_row TABLESAMPLE SYSTEM ({})
             WHERE ctid::pg_catalog.text OPERATOR(pg_catalog.~~) '%,1)' AND {} ORDER BY recast_row.{key}",
            self.link.copy_rows(),
            100.0 / one_in,
            self.conditions().1
        );
        Ok(session.rows_as_user::<(String,)>(&query).await?.into_iter().map(|(bound,)| bound).collect())
    }
}
