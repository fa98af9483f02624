//! Finds the rows that would fail a change, and those whose values it would round or cut.

use std::ops::Range;

use tokio::time::Instant;

use super::findings::Findings;
use super::{Preview, chunks};
use crate::Result;
use crate::db::Session;
use crate::error::SqlState;
use crate::model::{Conversion, Object, Table, Transfer, Value};
use crate::plan::RowCheck;
use crate::sql::{Ident, Literal, Name, columns_read, list, names, only_casts, unqualified};
use crate::sync::{Link, ROW_ERRORS, Reference, do_block};

/// The blocks in one statement. A chunk with a bad row is gone through again, row by row.
const CHUNK: i64 = 128;
/// About how many rows a block holds, for fitting a chunk to a low rate.
const ROWS_IN_BLOCK: i64 = 100;
const NUMBERS: [&str; 7] = ["smallint", "integer", "bigint", "numeric", "real", "double", "money"];
const TEXTS: [&str; 3] = ["character", "text", "bit"];
const TIMES: [&str; 4] = ["timestamp", "time", "date", "interval"];

impl Preview<'_> {
    pub async fn check_rows(&self, session: &mut Session) -> Result<RowCheck> {
        self.open(session, false).await?;
        let (indexes, compare): (Vec<String>, Vec<bool>) = self.indexes_at_risk().into_iter().unzip();
        session.execute(&format!("{}; SET CONSTRAINTS ALL IMMEDIATE", self.space.on_shadows(&indexes))).await?;
        let compares_rows = compare.contains(&true) || !self.space.blueprint.risky_keys.is_empty();
        let rate = self.options.throttle.max_rate.filter(|rate| *rate > 0);
        let size = rate.map_or(CHUNK, |rate| (rate / ROWS_IN_BLOCK).clamp(1, CHUNK));

        let (mut findings, mut total) = (Findings::create(session, self.space.own("findings")).await?, 0);
        for (transfer, link) in self.space.blueprint.transfers.iter().zip(&self.set.links) {
            let forget = if compares_rows { String::new() } else { format!("TRUNCATE {}", link.copy_rows()) };
            for blocks in chunks(Self::count_blocks(session, &transfer.table).await?, size) {
                let began = Instant::now();
                let attempt = self.try_chunk(transfer, link, &blocks, &findings);
                let rows: i64 = session.scalar_as_user(&format!("{attempt}; {forget}")).await?;
                findings.collect(session).await?;
                total += rows.unsigned_abs();
                self.throttle(rows, began).await?;
            }
        }
        session.execute(&self.find_orphans(&findings)).await?;
        findings.collect(session).await?;
        session.rollback().await?;
        Ok(findings.finish(total))
    }

    /// The statements that make the indexes which the old rows do not vouch for, each with whether it compares rows.
    fn indexes_at_risk(&self) -> Vec<(String, bool)> {
        let blueprint = &self.space.blueprint;
        let is_on_converted = |object: &Object, sql: &str| {
            let (mut tables, words) = (blueprint.transfers.iter().zip(&self.set.links), names(sql));
            tables.any(|(transfer, link)| object.is_on(transfer.destination()) && link.converts_any(&words))
        };
        let statement = |object: &Object| {
            let index = object.index()?;
            let sql = index.build.as_ref().or(object.create.as_ref())?;
            let is_at_risk = !index.partitioned && (self.is_new_index(object) || is_on_converted(object, sql));
            is_at_risk.then(|| (sql.clone(), index.unique || index.build.is_none()))
        };
        blueprint.objects().filter_map(statement).collect()
    }

    /// Gives the number of rows in the blocks.
    fn try_chunk(&self, transfer: &Transfer, link: &Link, blocks: &Range<i64>, findings: &Findings) -> String {
        let Transfer { table, alias, .. } = transfer;
        let key = key_of(self.space.blueprint.source.table(table), &alias.to_string(), &[Ident::new("ctid")]);
        let attempt = |condition: &str| {
            let note = |conversion: &Conversion| {
                let (cause, differs) = self.rounding(transfer, conversion)?;
                let rounded = format!("{} AND {differs}", link.source_rows(condition));
                Some(findings.note_all(table, ("NULL", &cause), &key, &rounded))
            };
            format!("{}; {}", link.insert(condition), transfer.columns.iter().filter_map(note).collect::<String>())
        };
        let in_blocks = link.in_blocks(blocks);
        let all = format!("FROM ONLY {table} AS {alias} WHERE {in_blocks}");
        let body = format!(
            "{} EXCEPTION WHEN {ROW_ERRORS} THEN
                 FOR recast_place, recast_key IN SELECT {alias}.ctid, {key} {all} LOOP
                     BEGIN {} EXCEPTION WHEN {ROW_ERRORS} THEN {} END;
                 END LOOP;",
            attempt(&in_blocks),
            attempt(&format!("{alias}.ctid OPERATOR(pg_catalog.=) recast_place")),
            findings.note_error(table)
        );
        let check = do_block("recast_place pg_catalog.tid; recast_key pg_catalog.text;", &body);
        format!(
            "SET LOCAL enable_seqscan = off; {check}; SELECT pg_catalog.count(*) {all}; SET LOCAL enable_seqscan = on"
        )
    }

    /// For a cast between types of a kind: its description, and the condition that it changes a row's value.
    fn rounding(&self, transfer: &Transfer, conversion: &Conversion) -> Option<(String, String)> {
        let Conversion { type_name, value: Value::Repeatable(sql), .. } = conversion else { return None };
        let table = self.space.blueprint.source.table(&transfer.table)?;
        let bare = unqualified(sql, &[&transfer.alias]);
        let reads = columns_read(&bare, table.columns.iter().map(|column| &column.name));
        let old =
            table.column(reads.first()?).filter(|old| only_casts(&bare, &old.name) && old.type_name != *type_name)?;
        let words = [&old.type_name, type_name].map(|name| name.split([' ', '(', '[']).next().unwrap_or_default());
        let is_kind = |kind: &[&str]| words.iter().all(|word| kind.contains(word));
        let brackets = if type_name.ends_with("[]") { "[]" } else { "" };
        let (common, verb) = if is_kind(&NUMBERS) {
            (format!("numeric{brackets}"), "rounded")
        } else if is_kind(&TEXTS) {
            (format!("pg_catalog.text{brackets}"), "cut")
        } else {
            is_kind(&TIMES).then(|| (old.type_name.clone(), "rounded"))?
        };
        let new_value = format!("CAST(CAST({sql} AS {type_name}) AS {common})");
        let differs = format!("{new_value} OPERATOR(pg_catalog.<>) CAST({}.{} AS {common})", transfer.alias, old.name);
        Some((format!("column {} would be {verb} to {type_name}", old.name.as_str()), differs))
    }

    fn find_orphans(&self, findings: &Findings) -> String {
        let (space, target) = (&self.space, &self.space.blueprint.target);
        let place = |table: &Name| space.shadow_or_real(table);
        let code = Literal(SqlState::ForeignKeyViolation.code()).to_string();
        let mut sql = String::new();
        for (table, key) in &space.blueprint.risky_keys {
            let columns: Vec<Ident> = key.pairs.iter().map(|pair| pair.child.clone()).collect();
            let cause = format!("foreign key {} would find no row in {}", key.name.as_str(), key.parent.name.as_str());
            let orphans = Reference::new(target, table, key, place).orphans();
            sql += &findings.note_all(table, (&code, &cause), &key_of(target.table(table), "c", &columns), &orphans);
        }
        sql
    }
}

/// An expression such as `(id)=(417)`, of the primary key or else of the other columns.
fn key_of(table: Option<&Table>, row: &str, otherwise: &[Ident]) -> String {
    let key: Vec<Ident> = table.iter().flat_map(|table| &table.key).map(|part| part.column.clone()).collect();
    let columns = if key.is_empty() { otherwise } else { &key };
    format!(
        "pg_catalog.format('(%s)=(%s)', {}, pg_catalog.concat_ws(', ', {}))",
        Literal(&list(columns.iter().map(Ident::as_str))),
        list(columns.iter().map(|column| format!("{row}.{column}")))
    )
}
