//! The even ranges on which a table's partitions lie, and those of them that it should have.

use std::ops::Range;

use serde::Deserialize;
use serde_json::json;

use super::Facts;
use crate::db::Session;
use crate::partition::bounds::{LONGEST_GAP, MOST};
use crate::sql::{Literal, Name, list};
use crate::{Error, Result};

/// One range, which may or may not have a partition.
#[derive(Debug, Default, Deserialize)]
pub(super) struct Cell {
    pub label: String,
    pub from: String,
    pub to: String,
    /// The partition that covers it, or a part of it.
    pub partition: Option<Name>,
    /// Whether the default partition has rows that belong here.
    pub has_strays: bool,
    /// Whether it is a range of time that holds this moment.
    pub is_now: bool,
    /// Whether it is a day long, or longer.
    pub is_whole_days: bool,
    /// Whether it is such a range of `timestamptz`, and does not begin at midnight. It was then cut in another time zone.
    is_askew: bool,
}

/// The session must print dates as ISO does.
pub(super) async fn read(session: &mut Session, table: &Name, facts: &Facts) -> Result<Vec<Cell>> {
    let (type_name, column) = (&facts.type_name, &facts.column);
    let limit = match type_name.as_str() {
        "smallint" => "32767",
        "integer" => "2147483647",
        "bigint" => "9223372036854775807",
        _ => "'Infinity'",
    };
    let (kind, steps, reach, label, is_now) = if facts.is_time() {
        let reach = format!("least({MOST}, 6e10 / date_part('epoch', step))::int");
        let label = "to_char(first::timestamp, CASE WHEN step < '1 day' THEN 'YYYYMMDD_HH24MISS' ELSE 'YYYYMMDD' END)";
        (
            type_name.as_str(),
            "(age(last, first)), (last::timestamptz - first::timestamptz)",
            reach,
            label,
            "now() >= first AND now() < last",
        )
    } else {
        ("numeric", "(last - first)", MOST.to_string(), "replace(first::text, '-', 'm')", "false")
    };
    let (order, fits) = match facts.is_time() {
        true => ("abs(date_part('epoch', first::timestamptz - now()))", "true".to_owned()),
        false => ("first DESC", format!("first >= -({limit}::numeric) AND last <= {limit}::numeric")),
    };
    let used = facts.default.as_ref().map_or("SELECT 0 WHERE false".to_owned(), |default| {
        let bounds = "(SELECT array_agg(first ORDER BY place) || max(last) FROM cell)";
        format!("SELECT DISTINCT width_bucket({column}::{kind}, {bounds}) FROM {}", default.name)
    });
    let is_whole_days = if facts.is_time() { "step >= '1 day'" } else { "false" };
    let is_askew = if type_name == "timestamp with time zone" {
        "step >= '1 day' AND first <> date_trunc('day', first)"
    } else {
        "false"
    };
    let members = Literal(&json!(facts.members).to_string()).to_string();
    let sql = format!(
        "WITH member AS (
             SELECT name, nullif(\"from\", 'MINVALUE')::{kind} AS first, nullif(\"to\", 'MAXVALUE')::{kind} AS last
             FROM jsonb_to_recordset({members}) given (name jsonb, \"from\" text, \"to\" text)
         ), anchor AS (
             SELECT first AS origin, step FROM member, LATERAL (VALUES {steps}) tried (step)
             WHERE step IS NOT NULL AND NOT EXISTS (SELECT FROM member other WHERE other.first + step <> other.last)
             ORDER BY {order} LIMIT 1
         ), cell AS MATERIALIZED (
             SELECT row_number() OVER (ORDER BY first) AS place, first, last, step
             FROM anchor, generate_series(-{reach}, {reach}) k,
                  LATERAL (SELECT (origin + k * step)::{kind}, (origin + (k + 1) * step)::{kind}) bounds (first, last)
             WHERE {fits}
         ), used (place) AS ({used}),
         covered AS (
             SELECT DISTINCT ON (place) place, name
             FROM member, (SELECT array_agg(first ORDER BY place) AS firsts, count(*)::int AS cells FROM cell) grid,
                  generate_series(coalesce(width_bucket(member.first, firsts), 1), coalesce(width_bucket(member.last, firsts), cells)) place
                  JOIN cell USING (place)
             WHERE (member.last > cell.first) IS NOT false AND (member.first < cell.last) IS NOT false
         )
         SELECT jsonb_build_object('label', {label}, 'from', first::text, 'to', last::text, 'partition', name,
                                   'has_strays', (place IN (TABLE used)) IS true, 'is_now', {is_now},
                                   'is_whole_days', {is_whole_days}, 'is_askew', {is_askew})
         FROM cell LEFT JOIN covered USING (place) ORDER BY place"
    );
    let cells: Vec<(sqlx::types::Json<Cell>,)> = session.rows(&sql).await?;
    if cells.is_empty() || cells.iter().any(|(cell,)| cell.is_askew) {
        let ranges = list(facts.members.iter().take(4).map(|member| format!("{} to {}", member.from, member.to)));
        return Err(Error::refused(format!(
            "cannot keep up {}, whose ranges are not all of one width, or not whole days in this time zone",
            table.plain()
        ))
        .with_detail(format!("The first are: {}.", if ranges.is_empty() { "none" } else { &ranges }))
        .with_hint("If they are days or months of another time zone, connect with that zone, as with PGTZ."));
    }
    Ok(cells.into_iter().map(|(cell,)| cell.0).collect())
}

/// For a number, the present is the last range that has rows, unless a long gap makes strays of those.
pub(super) async fn present(session: &mut Session, cells: &[Cell]) -> Result<usize> {
    if let Some(now) = cells.iter().position(|cell| cell.is_now) {
        return Ok(now);
    }
    let mut present = 0;
    for (place, partition) in
        cells.iter().enumerate().rev().filter_map(|(place, cell)| Some((place, cell.partition.as_ref()?)))
    {
        present = place;
        if session.scalar(&format!("SELECT EXISTS (SELECT FROM {partition})")).await? {
            break;
        }
    }
    Ok(reach(cells, present))
}

/// The last range with strays that can be reached from this one without a long gap.
fn reach(cells: &[Cell], from: usize) -> usize {
    let (mut last, mut reached) = (from, from);
    for (place, cell) in cells.iter().enumerate().skip(from) {
        if place > reached + LONGEST_GAP as usize {
            break;
        }
        reached = if cell.has_strays || cell.partition.is_some() { place } else { reached };
        last = if cell.has_strays { place } else { last };
    }
    last
}

/// The ranges that need a partition: those around the present, and those with rows that are not far from any partition.
pub(super) fn missing(cells: &[Cell], present: usize, ahead: usize) -> Vec<&Cell> {
    let gap = LONGEST_GAP as usize;
    let is_made = |cell: &Cell| cell.partition.is_some();
    let last_made = cells.iter().take(present).rposition(is_made).filter(|made| present - made <= gap);
    let near: Range<usize> = last_made.unwrap_or(present)..present + ahead + 1;
    let first = cells.iter().position(is_made).unwrap_or(present).min(present).saturating_sub(gap);
    let within = first..=reach(cells, present);
    let is_wanted = |(place, cell): &(usize, &Cell)| {
        !is_made(cell) && (near.contains(place) || (cell.has_strays && within.contains(place)))
    };
    cells.iter().enumerate().filter(is_wanted).map(|(_, cell)| cell).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sql::Ident;

    #[test]
    fn a_missed_range_gets_a_partition_and_a_far_stray_does_not() {
        let cell = |place: usize| Cell {
            label: place.to_string(),
            partition: [50, 51].contains(&place).then(|| Name::new(&Ident::new("s"), "p")),
            has_strays: [2, 40, 53, 70, 150].contains(&place),
            ..Cell::default()
        };
        let cells = Vec::from_iter((0..200).map(cell));
        assert_eq!(list(missing(&cells, 54, 1).iter().map(|cell| &cell.label)), "40, 52, 53, 54, 55, 70");
    }
}
