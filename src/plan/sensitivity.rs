//! Refuses a change whose result depends on a setting that could not be learned.

use super::classify::Resolved;
use super::rehearsal::Rehearsal;
use crate::db::{Session, Settings};
use crate::schema::Table;
use crate::sql::{Effect, significant};
use crate::{Error, Result};

const ZONED: [&str; 10] = [
    "timestamptz",
    "timetz",
    "with",
    "to_timestamp",
    "now",
    "current_timestamp",
    "current_date",
    "current_time",
    "localtimestamp",
    "localtime",
];
const DATED: [&str; 3] = ["date", "timestamp", "timestamptz"];
const TEXTUAL: [&str; 6] = ["text", "character", "varchar", "char", "concat", "citext"];

/// One conversion: the words of its expression, of its result's type, and of its columns' types.
struct Words(String);

impl Words {
    fn has(&self, words: &[&str]) -> bool {
        significant(&self.0).iter().any(|token| token.is_any(words))
    }
}

pub(super) async fn check(
    session: &mut Session,
    settings: &Settings,
    rehearsal: &Rehearsal,
    all: &[Resolved<'_>],
) -> Result<()> {
    if settings.knows_time_zone() && settings.knows_date_style() {
        return Ok(());
    }
    for one in all {
        let tables = one.target().and_then(|t| rehearsal.before.table(&t.name).zip(rehearsal.after.table(&t.name)));
        let Some((old, new)) = tables else { continue };
        for action in one.statement.actions() {
            let (column, expression) = match &action.effect {
                Effect::SetType { column, using } => (column, using.clone().unwrap_or_else(|| column.to_string())),
                Effect::AddColumn { column, default: Some(default) } => (column, default.clone()),
                _ => continue,
            };
            let Some(column) = new.column(column) else { continue };
            let cast = format!("CAST(({expression}\n) AS {})", column.type_name);
            let words = words(&cast, old);
            let is_default = matches!(action.effect, Effect::AddColumn { .. });
            let (zone, style) = (("TimeZone", "'UTC'", "PGTZ"), ("DateStyle", "'ISO, MDY'", "PGDATESTYLE"));
            if !settings.knows_time_zone() && words.has(&ZONED) {
                let depends = match is_default {
                    true => differs(session, &cast, "TimeZone", ["'Etc/GMT+12'", "'Etc/GMT-14'"]).await?,
                    false => !is_immutable(session, rehearsal, old, &cast, &column.type_name).await?,
                };
                refuse_if(depends, zone, &action.sql)?;
            }
            if !settings.knows_date_style() && words.has(&DATED) {
                let depends = match is_default {
                    true => differs(session, &cast, "DateStyle", ["'ISO, MDY'", "'ISO, DMY'"]).await?,
                    false if !words.has(&TEXTUAL) || words.has(&["to_date", "to_timestamp", "to_char"]) => false,
                    false => !is_immutable(session, rehearsal, old, &cast, &column.type_name).await?,
                };
                refuse_if(depends, style, &action.sql)?;
            }
        }
    }
    Ok(())
}

fn words(expression: &str, table: &Table) -> Words {
    let columns = significant(expression).into_iter().filter_map(|token| table.column(&token.ident()?));
    Words(columns.fold(expression.to_owned(), |words, column| format!("{words} {}", column.type_name)))
}

/// Whether a default has different values under two settings. A volatile one is not evaluated.
async fn differs(session: &mut Session, expression: &str, setting: &str, values: [&str; 2]) -> Result<bool> {
    let probe = format!("EXPLAIN WITH probe AS (SELECT {expression}) SELECT FROM probe");
    if session.rows::<(String,)>(&probe).await?.iter().any(|(line,)| line.contains("CTE Scan on probe")) {
        return Ok(false);
    }
    let mut results = Vec::new();
    for value in values {
        let sql = format!(
            "SAVEPOINT probe; SET LOCAL {setting} = {value};
             SELECT (SELECT to_jsonb(value)::text FROM set_config('TimeZone', 'UTC', true) WHERE num_nulls(value) >= 0)
             FROM (SELECT {expression} OFFSET 0) probe (value)"
        );
        results.push(session.scalar::<Option<String>>(&sql).await.ok());
        session.undo("probe").await?;
    }
    Ok(results.first() != results.last())
}

/// The server takes only an immutable expression for a generated column.
async fn is_immutable(
    session: &mut Session,
    rehearsal: &Rehearsal,
    table: &Table,
    expression: &str,
    kind: &str,
) -> Result<bool> {
    let twin = rehearsal.replica.twins.twin(&table.name);
    let probe = format!(
        "SAVEPOINT probe; ALTER TABLE {twin} ADD recast_probe {kind} GENERATED ALWAYS AS ({expression}) STORED"
    );
    let accepted = session.execute(&probe).await.is_ok();
    session.undo("probe").await?;
    Ok(accepted)
}

fn refuse_if(depends: bool, (setting, example, variable): (&str, &str, &str), action: &str) -> Result<()> {
    if !depends {
        return Ok(());
    }
    Err(Error::refused(format!("cannot learn the server's {setting}, on which the result depends"))
        .with_detail(format!("\"{action}\" depends on it, and only a superuser can read the server's default."))
        .with_hint(format!("Say which you mean: begin the input with SET {setting} = {example}; or set {variable}.")))
}
