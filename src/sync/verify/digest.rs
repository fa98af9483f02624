//! The queries that digest rows, by their count and a sum of their hashes.

use crate::model::Value;
use crate::sync::link::Link;

/// The query for the source, and the one for the copy.
pub(crate) fn digests(link: &Link) -> (String, String) {
    digests_where(link, ("true", "true"))
}

/// The same for the rows that meet a condition at each end.
pub(super) fn digests_where(link: &Link, (in_source, in_copy): (&str, &str)) -> (String, String) {
    let (mut expected, mut found) = (Vec::new(), Vec::new());
    for (seed, mapped) in link.columns.iter().enumerate() {
        if let Value::Repeatable(_) = mapped.value {
            let (expression, kind) = (mapped.value_in_rows(), &mapped.type_name);
            expected.push(hash(&format!("CAST({expression} AS {kind})"), kind, seed));
            found.push(hash(&mapped.column.to_string(), kind, seed));
        }
    }
    let recomputed = link.recomputed.iter().enumerate().map(|(seed, column)| hash(&column.to_string(), "text", seed));
    let recomputed = sum_of_hashes(&recomputed.collect::<Vec<_>>());
    let digest = |rows: String, values: Vec<String>| {
        format!("SELECT pg_catalog.count(*), {}, {recomputed} FROM {rows}", sum_of_hashes(&values))
    };
    let source = link.rows_of(link.compared.as_deref().unwrap_or_default(), in_source);
    (digest(source, expected), digest(format!("{} WHERE {in_copy}", link.copy_rows()), found))
}

/// Each row's hashes are mixed once more, or the sum would miss values that trade rows.
fn sum_of_hashes(hashes: &[String]) -> String {
    match hashes {
        [] => "NULL::text".to_owned(),
        _ => format!("pg_catalog.sum(pg_catalog.hashint8extended({}, 0))::text", combined(hashes)),
    }
}

/// In halves, so that the expression of a wide table is not deep.
fn combined(hashes: &[String]) -> String {
    match hashes.split_at(hashes.len() / 2) {
        ([], single) => single.concat(),
        (left, right) => format!("({} OPERATOR(pg_catalog.#) {})", combined(left), combined(right)),
    }
}

/// Each column has its own seed. Common types are hashed as they are, which is twice as fast as by their text.
fn hash(value: &str, type_name: &str, seed: usize) -> String {
    let as_text = format!("({value})::text COLLATE \"C\"");
    let (function, argument) = match type_name.split([' ', '(']).next().unwrap_or_default() {
        _ if type_name.ends_with("[]") => ("hashtextextended", as_text),
        "smallint" | "integer" | "bigint" => ("hashint8extended", value.to_owned()),
        "numeric" => ("hash_numeric_extended", value.to_owned()),
        "uuid" => ("uuid_hash_extended", value.to_owned()),
        "timestamp" if type_name.ends_with("without time zone") => ("timestamp_hash_extended", value.to_owned()),
        "timestamp" => ("timestamp_hash_extended", format!("pg_catalog.timezone(interval '0', {value})")),
        "boolean" | "date" | "bytea" => ("hash_record_extended", format!("ROW({value})")),
        _ => ("hashtextextended", as_text),
    };
    format!("coalesce(pg_catalog.{function}({argument}, {seed}), {seed})")
}
