//! Counts the rows that failed attempts have written. Each stays in its table as a dead row.

use crate::db::{Session, pinned};
use crate::sql::{Effect, Kind, Statement};
use crate::{Error, Result};

/// About as many rows as make a small table big.
const MOST_ROWS: i64 = 10_000;

/// What this session has written to users' tables and not yet reported, or NULL if nobody counts.
/// The server reports only between messages, and never from inside a transaction.
const UNREPORTED: &str = "
    SELECT CASE WHEN current_setting('track_counts')::bool THEN coalesce(sum(
        pg_stat_get_xact_tuples_inserted(oid) + pg_stat_get_xact_tuples_updated(oid) + pg_stat_get_xact_tuples_deleted(oid)
    ), 0)::bigint END
    FROM pg_class WHERE relkind IN ('r', 't') AND oid >= 16384";

pub(super) struct Waste {
    /// Whether any of the statements can write rows.
    pub may_write: bool,
    /// The count when the attempt began.
    before: Option<i64>,
    /// `None` if the count is not known.
    rows: Option<i64>,
}

impl Waste {
    pub fn new(statements: &[Statement]) -> Self {
        Self { may_write: statements.iter().any(may_write_rows), before: None, rows: Some(0) }
    }

    /// Begins an attempt with `opening`, which must open a transaction and return no rows.
    pub async fn begin(&mut self, session: &mut Session, opening: &str) -> Result<()> {
        if !self.may_write {
            return session.execute(opening).await.map(drop);
        }
        // In a transaction of its own, since a query would fix the attempt's isolation level.
        self.before = session.scalar_as_user(&format!("BEGIN; {}; COMMIT; {opening}", pinned(UNREPORTED))).await?;
        Ok(())
    }

    /// Rolls the attempt back, and adds what it wrote.
    pub async fn roll_back(&mut self, session: &mut Session) -> Result<()> {
        if !self.may_write {
            return session.rollback().await;
        }
        let after: Option<i64> = session.scalar_as_user(&format!("ROLLBACK; {}", pinned(UNREPORTED))).await?;
        let written = after.zip(self.before.take()).map(|(after, before)| (after - before).max(0));
        self.rows = self.rows.zip(written).map(|(earlier, written)| earlier + written);
        Ok(())
    }

    /// Fails if another attempt, after the one that gave way with `error`, would waste too much.
    pub fn check(&self, error: &Error) -> Result<()> {
        let written = match self.rows {
            Some(rows) if rows < MOST_ROWS => return Ok(()),
            Some(rows) => format!("It had written {}", crate::words::rows(rows)),
            None => "With track_counts off, what it had written is not known".to_owned(),
        };
        Err(Error::lock_timeout("could not get a lock, and will not write the same rows again")
            .with_detail(format!("{written}. It was rolled back after: {}.", error.message()))
            .with_hint("Change the rows with `apply --batch`, or give a longer --lock-timeout."))
    }
}

/// After a statement that may, every table is counted and measured again. So that is spared the plain columns, keys and
/// indexes of which a schema or a fleet has thousands.
fn may_write_rows(statement: &Statement) -> bool {
    let only_reads = |effect: &Effect| match effect {
        Effect::AddColumn { .. } => !effect.has_computed_default(),
        Effect::Catalog | Effect::Constrain | Effect::Validate | Effect::AdoptIndex | Effect::Attach => true,
        _ => false,
    };
    match &statement.kind {
        Kind::NotAnalysed => true,
        Kind::CreateIndex | Kind::DropIndex | Kind::Reindex { .. } | Kind::CreatePartition => false,
        Kind::AlterTable(alter) if statement.understood => !alter.actions.iter().all(|one| only_reads(&one.effect)),
        _ => statement.may_read_rows(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sql::parse;

    #[test]
    fn only_what_can_write_rows_is_counted() {
        let is_counted = |sql| Waste::new(&parse(sql, None).unwrap()).may_write;
        for sql in [
            "UPDATE t SET n = 1",
            "DO $$ BEGIN END $$",
            "ALTER TABLE t ADD UNIQUE (n), ADD m int DEFAULT next_number()",
            "CREATE INDEX ON t (n); INSERT INTO t VALUES (1)",
        ] {
            assert!(is_counted(sql), "{sql}");
        }
        for sql in [
            "CREATE TABLE t (n int); CREATE INDEX ON t (n)",
            "ALTER TABLE ONLY t ADD PRIMARY KEY (id), ADD FOREIGN KEY (n) REFERENCES u",
            "ALTER TABLE t ADD m int, ADD is_new bool DEFAULT false",
            "ALTER TABLE t ATTACH PARTITION p DEFAULT",
        ] {
            assert!(!is_counted(sql), "{sql}");
        }
    }
}
