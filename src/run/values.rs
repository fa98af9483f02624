//! Writes the values that a statement has been given, and those that it has returned, into its SQL.

use std::collections::BTreeSet;

use pgwire::messages::data::FieldDescription;
use sha2::{Digest, Sha256};

use super::backend::{Arguments, Backend, Reply, Row, text};
use crate::Result;
use crate::sql::{Ident, Literal, Source, Statement, Verb, list};

/// The text that fails to be a number when a result no longer holds.
pub(super) const OUTDATED: &str = "pgrecast: this result no longer holds";

/// The most values that one query prints.
const AT_ONCE: usize = 1000;

/// The statement with a typed constant in the place of each parameter.
pub(super) async fn with_arguments(
    backend: &mut Backend,
    statement: &Statement,
    arguments: &Arguments,
) -> Result<Statement> {
    if arguments.values.is_empty() {
        return Ok(statement.clone());
    }
    let (types, _) = backend.describe(&statement.sql, &arguments.types).await?;
    let texts = as_texts(backend, &types, &arguments.formats, &arguments.values).await?;
    let names: Vec<String> = backend
        .json(&format!("SELECT to_json(ARRAY(SELECT format_type(unnest('{{{}}}'::oid[]), -1)))", list(&types)))
        .await?;
    let constants =
        Vec::from_iter(texts.iter().zip(names).map(|(value, name)| format!("CAST({} AS {name})", constant(value))));
    statement.rewritten(&statement.with_parameters(&constants))
}

fn constant(value: &Option<String>) -> String {
    value.as_ref().map_or("NULL".to_owned(), |text| Literal(text).to_string())
}

/// The server prints those of the values that are in a binary format.
async fn as_texts(backend: &mut Backend, types: &[u32], formats: &[i16], values: &Row) -> Result<Vec<Option<String>>> {
    let is_binary = |place: usize| formats.get(if formats.len() == 1 { 0 } else { place }) == Some(&1);
    let mut texts = Vec::from_iter(values.iter().map(|value| value.as_ref().map(text)));
    let typed = values.iter().zip(types).enumerate().filter(|(place, (value, _))| value.is_some() && is_binary(*place));
    for some in Vec::from_iter(typed).chunks(AT_ONCE) {
        let (values, types) = some.iter().map(|(_, (value, kind))| ((*value).clone(), **kind)).unzip();
        let sql = format!("SELECT {}", list((1..=some.len()).map(|number| format!("${number}"))));
        let printed = backend.ask(&sql, &Arguments { types, formats: vec![1], values }).await?.concat();
        for ((place, _), printed) in some.iter().zip(printed) {
            texts.get_mut(*place).into_iter().for_each(|text| text.clone_from(&printed));
        }
    }
    Ok(texts)
}

/// The functions that a query calls, and that may leave something behind.
pub(super) async fn acting_calls(backend: &mut Backend, query: &Statement) -> Result<Vec<String>> {
    let calls = list(Source::new(&query.sql).calls().iter().map(|name| Literal(name.as_str())));
    let sql = format!(
        "SELECT to_json(ARRAY(SELECT proname FROM pg_catalog.pg_proc WHERE proname = ANY (ARRAY[{calls}]::name[]) AND provolatile = 'v'
            AND proname !~ '^(clock_timestamp|currval|gen_random_uuid|lastval|pg_.*_size|pg_sleep|random|timeofday)$'))"
    );
    if calls.is_empty() { Ok(Vec::new()) } else { backend.json(&sql).await }
}

/// Where a statement has taken its numbers from.
#[derive(Clone, Copy)]
pub(super) enum Drawn<'a> {
    OnClone,
    /// These sequences, by their ids on the clone, have got their values back since.
    ForReal {
        returned: &'a BTreeSet<u32>,
    },
}

/// The rows that a statement has returned.
pub(super) struct Outcome {
    columns: Vec<FieldDescription>,
    rows: Vec<Vec<Option<String>>>,
    is_partial: bool,
}

impl Outcome {
    /// It gives `None` for a statement that has no columns.
    pub async fn of(
        backend: &mut Backend,
        statement: &Statement,
        (reply, formats): (&Reply, &[i16]),
    ) -> Result<Option<Self>> {
        let may_return = statement.verb.is_dml() || matches!(statement.verb, Verb::Select | Verb::Values | Verb::Call);
        let columns = if may_return { backend.describe(&statement.sql, &[]).await?.1 } else { Vec::new() };
        let (types, mut rows) = (Vec::from_iter(columns.iter().map(|column| column.type_id)), Vec::new());
        for row in reply.rows()? {
            rows.push(as_texts(backend, &types, formats, &row).await?);
        }
        Ok((!columns.is_empty() || !rows.is_empty()).then_some(Self { columns, rows, is_partial: reply.is_partial }))
    }

    /// An INSERT of one row, with the defaults that it has returned written in, since those may differ the next time.
    /// A number from a sequence is written in only if the real sequence is still past it.
    pub async fn pin(&self, backend: &mut Backend, insert: &Statement, drawn: Drawn<'_>) -> Result<Statement> {
        let ([row], Some(_)) = (self.rows.as_slice(), insert.filled_table()) else { return Ok(insert.clone()) };
        let returned = list(
            self.columns
                .iter()
                .enumerate()
                .map(|(place, one)| format!("({place}, {}::oid, {})", one.table_id as u32, one.column_id)),
        );
        let is_real = match drawn {
            Drawn::OnClone => "false".to_owned(),
            Drawn::ForReal { returned } => format!("s.oid <> ALL ('{{{}}}')", list(returned)),
        };
        let sql = include_str!("defaults.sql").replace("@RETURNED@", &returned).replace("@IS_REAL@", &is_real);
        let columns: Vec<(usize, Ident)> = if returned.is_empty() { Vec::new() } else { backend.json(&sql).await? };
        let values =
            Vec::from_iter(columns.into_iter().filter_map(|(place, name)| Some((name, constant(row.get(place)?)))));
        insert.with_defaults(&values).map_or(Ok(insert.clone()), |sql| insert.rewritten(&sql))
    }

    /// A statement with the same effect, which fails unless it gives the same rows, in any order.
    pub fn demand(&self, statement: &Statement) -> Result<Statement> {
        if self.is_partial || statement.verb == Verb::Call || self.columns.is_empty() {
            return Err(super::must_split("take a result that is long, or that comes in parts or from a procedure,"));
        }
        let spell = |row: &Vec<Option<String>>| {
            row.iter().map(|value| value.as_ref().map_or("-".to_owned(), hex::encode)).collect::<Vec<_>>().join(",")
        };
        let mut rows = Vec::from_iter(self.rows.iter().map(spell));
        rows.sort();
        let digest = hex::encode(Sha256::digest(rows.join(";")));
        let names = Vec::from_iter((0..self.columns.len()).map(|place| format!("c{place}")));
        let value = |name| {
            format!("CASE WHEN {name} IS DISTINCT FROM NULL THEN encode(convert_to(concat({name}), 'UTF8'), 'hex') END")
        };
        let row = format!("array_to_string(ARRAY[{}], ',', '-') COLLATE \"C\"", list(names.iter().map(value)));
        let all = format!("encode(sha256(convert_to(concat(string_agg({row}, ';' ORDER BY {row})), 'UTF8')), 'hex')");
        let (sql, names) = (&statement.sql, list(names));
        let check = format!("SELECT CAST(CASE {all} WHEN '{digest}' THEN '0' ELSE '{OUTDATED}' END AS int)");
        statement.rewritten(&match statement.only_reads() {
            true => format!("{check} FROM ({sql}\n) recast_result ({names})"),
            false => format!("WITH recast_result ({names}) AS ({sql}\n) {check} FROM recast_result"),
        })
    }
}
