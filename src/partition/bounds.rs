//! Chooses the partitions: for the rows that are there, some ahead, and a default one for all others.

use crate::db::Session;
use crate::model::Partition;
use crate::sql::{Ident, Literal, Name};
use crate::{Error, Result};

pub(super) const MOST: usize = 5000;
const UNITS: [&str; 5] = ["day", "week", "month", "quarter", "year"];
/// How many empty ranges follow the present one, and the last.
pub(super) const AHEAD: u32 = 4;
/// A longer run of empty ranges gets no partitions, so that one stray row does not make thousands.
pub(super) const LONGEST_GAP: u32 = 36;
/// The most bytes of a name. The table's part gives way to the suffix.
const LONGEST_NAME: usize = 63;

#[derive(Debug, Clone)]
pub(super) enum Method {
    Range(String),
    Hash(u32),
    List,
}

pub(super) struct Subject<'a> {
    pub table: &'a Name,
    pub column: &'a Ident,
    pub type_name: &'a str,
    pub limit: Option<String>,
}

impl Method {
    pub fn keyword(&self) -> &'static str {
        match self {
            Self::Range(_) => "RANGE",
            Self::Hash(_) => "HASH",
            Self::List => "LIST",
        }
    }

    /// What tells it from another of its kind.
    pub fn size(&self) -> String {
        match self {
            Self::Range(every) => format!(" EVERY {every}"),
            Self::Hash(count) => format!(" PARTITIONS {count}"),
            Self::List => String::new(),
        }
    }

    /// They are named as pg_partman names its own.
    pub async fn partitions(&self, session: &mut Session, subject: &Subject<'_>) -> Result<Vec<Partition>> {
        let bounds = match self {
            Self::Hash(0) => return Err(Error::usage("there must be at least one partition")),
            Self::Hash(count) => {
                let bound = |number| (format!("{number}"), format!("WITH (MODULUS {count}, REMAINDER {number})"));
                (0..*count).take(MOST + 1).map(bound).collect()
            }
            Self::Range(every) => read(session, &subject.ranges(every)?).await?,
            Self::List => read(session, &subject.values()).await?,
        };
        if bounds.len() > MOST {
            return Err(Error::refused(format!("cannot make more than {MOST} partitions"))
                .with_hint("Choose wider ranges, a hash, or a column with fewer values."));
        }
        let partition = |suffix: &str, bound| Partition { name: partition_name(subject.table, suffix), bound };
        let default = (!matches!(self, Self::Hash(_))).then(|| partition("default", "DEFAULT".to_owned()));
        let others =
            bounds.into_iter().map(|(label, values)| partition(&format!("p{label}"), format!("FOR VALUES {values}")));
        Ok(others.chain(default).collect())
    }
}

pub(super) fn partition_name(table: &Name, suffix: &str) -> Name {
    let stem = table.name.as_str();
    let room = stem.floor_char_boundary(LONGEST_NAME.saturating_sub(suffix.len() + 1));
    Name::new(&table.schema, format!("{}_{suffix}", stem.get(..room).unwrap_or(stem)))
}

/// Each partition's label and values.
async fn read(session: &mut Session, query: &str) -> Result<Vec<(String, String)>> {
    const SETTINGS: &str = "SET LOCAL row_security = off; SET LOCAL DateStyle = ISO; SET LOCAL extra_float_digits = 3";
    session.execute(&format!("BEGIN; {SETTINGS}")).await?;
    let bounds = session.rows(&format!("{query} LIMIT {}", MOST + 1)).await?;
    session.rollback().await.map(|()| bounds)
}

impl Subject<'_> {
    /// A value labels its partition if it is plain enough, and else its rank does.
    fn values(&self) -> String {
        let Self { table, column, .. } = self;
        format!(
            "SELECT CASE WHEN concat(value) COLLATE \"C\" ~ '^[a-z0-9][a-z0-9_]{{0,19}}$' THEN concat('_', value)
                         ELSE concat(row_number() OVER (ORDER BY value)) END COLLATE \"default\", format('IN (%L)', value)
             FROM (SELECT DISTINCT {column} FROM {table} WHERE {column} IS NOT NULL) used (value) ORDER BY value"
        )
    }

    fn ranges(&self, every: &str) -> Result<String> {
        let Self { table, column, type_name, limit } = self;
        let width = every.parse::<u64>().ok().filter(|width| *width > 0);
        let is_time = *type_name == "date" || type_name.starts_with("timestamp");
        match (width, limit) {
            (Some(width), Some(limit)) => {
                let used = format!(
                    "SELECT DISTINCT floor({column}::numeric / {width}) * {width} FROM {table} WHERE abs({column}::numeric) < 'Infinity'"
                );
                let bound = |value: &str| {
                    format!(
                        "CASE WHEN {value} <= -{limit} THEN 'MINVALUE' WHEN {value} >= {limit} THEN 'MAXVALUE' ELSE quote_literal({value}) END"
                    )
                };
                Ok(format!(
                    "SELECT replace(start::text, '-', 'm'), format('FROM (%s) TO (%s)', {}, {})
                     FROM ({}) starts (start) WHERE start < {limit} ORDER BY starts.start",
                    bound("start"),
                    bound(&format!("start + {width}")),
                    starts(&used, "(SELECT coalesce(max(start), 0) FROM used)", &format!("{width}::numeric"))
                ))
            }
            _ if is_time && UNITS.contains(&every) => {
                let (unit, step) = (Literal(every), if every == "quarter" { "3 month" } else { &format!("1 {every}") });
                // Rows that a long gap parts from the present and from all before it are strays of the future.
                let used = format!(
                    "WITH found (start) AS (SELECT date_trunc({unit}, {column}::timestamp) FROM {table} WHERE isfinite({column})
                                            UNION SELECT date_trunc({unit}, localtimestamp))
                     SELECT start FROM found WHERE start <= (
                         SELECT min(start) FROM (SELECT start, lead(start) OVER (ORDER BY start) AS next FROM found) one
                         WHERE start >= date_trunc({unit}, localtimestamp) AND (next <= start + {LONGEST_GAP} * interval '{step}') IS NOT true)"
                );
                Ok(format!(
                    "SELECT to_char(start, 'YYYYMMDD') || CASE WHEN start < '0001-01-01' THEN 'bc' ELSE '' END,
                            format('FROM (%L) TO (%L)', start::{type_name}, (start + interval '{step}')::{type_name})
                     FROM ({}) starts (start) ORDER BY start",
                    starts(&used, &format!("date_trunc({unit}, localtimestamp)"), &format!("interval '{step}'"))
                ))
            }
            _ => {
                let message = format!("cannot cut column {column}, which is {type_name}, into ranges of \"{every}\"");
                let hint = format!(
                    "A date or timestamp takes one of {}, and a number takes a whole number.",
                    UNITS.join(", ")
                );
                Err(Error::usage(message).with_hint(hint))
            }
        }
    }
}

/// A query for the start of each range, from one for those that have rows.
fn starts(used: &str, present: &str, step: &str) -> String {
    format!(
        "WITH used (start) AS ({used}), present (start) AS (SELECT {present}),
              span AS (SELECT start, lead(start) OVER (ORDER BY start) AS next FROM (TABLE used UNION TABLE present) one)
         SELECT generate_series(start, CASE WHEN next <= start + {LONGEST_GAP} * {step} THEN next ELSE start END, {step}) FROM span
         UNION SELECT generate_series(start, start + {AHEAD} * {step}, {step})
         FROM (TABLE present UNION SELECT max(start) FROM used) last"
    )
}
