//! Follows the rows whose keys change while the batches run, so that each is still changed once.
//!
//! A row is *due* if its key lies between the cursor and the last key. A trigger logs each change of
//! a key, as a departure and an arrival. The worker *folds* that log into *marks*: the new key is
//! marked as due if the old one was, and as not due otherwise. A mark outranks the cursor.
//! It goes when its row leaves the key or is deleted, so that a new row with that key does not inherit it.
//!
//! A fold reads the cursor later than the move happened. That is right unless a batch has passed
//! either key in between, so a batch rolls back if it sees another's unfolded move among its keys.
//! A move that it cannot see has not committed: the batch has found that row under its old key.

use std::time::Duration;

use serde_json::json;
use uuid::Uuid;

use crate::Result;
use crate::db::{Session, dumps, strip_attachments, strip_grants};
use crate::model::{Batches, Lock, schemas};
use crate::runtime::Job;
use crate::sql::{Ident, Literal, LockMode, Name, list};
use crate::sync::{do_block, trigger_function};

/// While a statement changes keys of a partitioned table, this setting holds the depth of its triggers.
const MOVING_AT: &str = "'recast.moving_at'";
/// This setting is on in the transaction of a batch.
pub(super) const IN_A_BATCH: &str = "recast.in_a_batch";

pub(super) struct KeyMoves {
    schema: Ident,
    /// Both tables have the key's columns, under their own names.
    pub log: Name,
    pub marks: Name,
    /// It has a row if a move could not be logged.
    missed: Name,
    function: Name,
}

impl KeyMoves {
    pub fn of(change: Uuid) -> Self {
        let schema = schemas::workspace(change);
        let [log, marks, missed, function] =
            ["moves", "marks", "missed", "log_move"].map(|name| Name::new(&schema, name));
        Self { schema, log, marks, missed, function }
    }

    /// Once this returns, every move is either visible or logged, since the lock has waited out all writers.
    pub async fn start(&self, job: &Job<'_>, session: &mut Session, batches: &Batches) -> Result<()> {
        const GENERATED: &str = "
            SELECT to_jsonb(ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attgenerated <> ''))
            FROM pg_class c WHERE oid = ($1 #>> '{}')::oid AND relkind = 'p'";
        self.stop(job, session).await?;
        job.transact(session, &format!("{}; {}", self.create(batches), job.raise_format())).await?;
        let generated: Option<Vec<Ident>> = session.json(GENERATED, json!(batches.oid)).await?.pop();
        let lock = [Lock::table(&batches.table, LockMode::ShareRowExclusive, generated.is_none())];
        job.transact_briefly(session, &lock, "follow changes of key", &self.attach(batches, generated.as_deref())).await
    }

    /// Removes whatever [`start`](Self::start) has made. The table may have been renamed or dropped.
    pub async fn stop(&self, job: &Job<'_>, session: &mut Session) -> Result<()> {
        const HOSTS: &str = "
            SELECT DISTINCT jsonb_build_array(jsonb_build_object('schema', nspname, 'name', relname), relkind = 'r')
            FROM pg_trigger JOIN pg_class c ON c.oid = tgrelid JOIN pg_namespace n ON n.oid = relnamespace
            WHERE tgfoid = to_regproc($1 #>> '{}') AND tgparentid = 0";
        if !session.has(&self.log).await? {
            return Ok(());
        }
        let hosts: Vec<(Name, bool)> = session.json(HOSTS, json!(self.function.to_string())).await?;
        let locks: Vec<Lock> =
            hosts.iter().map(|(table, only)| Lock::table(table, LockMode::AccessExclusive, *only)).collect();
        dumps::outlast(session, &job.status.reason, Duration::MAX).await?;
        let drop = format!("DROP FUNCTION IF EXISTS {} CASCADE; {}", self.function, dumps::give_way());
        job.transact_briefly(session, &locks, "remove triggers", &drop).await?;
        let tables = [self.log.clone(), self.marks.clone()];
        job.transact_between_dumps(session, &tables, &format!("DROP SCHEMA {} CASCADE", self.schema)).await
    }

    /// The drop is tried at once, so that an event trigger which forbids it stops the change before any row is changed.
    fn create(&self, batches: &Batches) -> String {
        let (Self { schema, log, marks, missed, .. }, Batches { table, alias, .. }) = (self, batches);
        let (key, columns) = (batches.row_key(), batches.key_columns());
        format!(
            "CREATE SCHEMA {schema};
             CREATE TABLE {log} AS SELECT {key}, '' AS recast_writer, 0 AS recast_depth, true AS recast_arrives
                 FROM {table} AS {alias} WITH NO DATA;
             CREATE TABLE {marks} AS SELECT {key}, true AS recast_is_due FROM {table} AS {alias} WITH NO DATA;
             ALTER TABLE {marks} ADD PRIMARY KEY ({columns});
             CREATE INDEX ON {marks} ({columns}) WHERE recast_is_due;
             CREATE TABLE {missed} (); {} {}; {};
             ALTER TABLE {log} REPLICA IDENTITY FULL, ENABLE ROW LEVEL SECURITY;
             ALTER TABLE {marks} ENABLE ROW LEVEL SECURITY;
             SAVEPOINT removal; DROP SCHEMA {schema} CASCADE; ROLLBACK TO removal; RELEASE removal",
            self.define(batches),
            strip_attachments(&[schema]),
            strip_grants(&[schema]),
        )
    }

    /// The inner block is a subtransaction, whose id puts the moves in order. A sequence would change the writer's `lastval`.
    ///
    /// The server tests the conditions of a statement's AFTER triggers before it fires the first, which can therefore
    /// end the statement's announcement. A deletion is logged, as neither arrival nor departure, only once a row has moved.
    fn define(&self, batches: &Batches) -> String {
        let Self { log, marks, .. } = self;
        let append = |row: &str, arrives: &str| {
            format!(
                "INSERT INTO {log} VALUES ({}, pg_catalog.pg_current_xact_id(), pg_catalog.pg_trigger_depth(), {arrives})",
                batches.key_of(row)
            )
        };
        let depth = format!("pg_catalog.current_setting({MOVING_AT}, true)");
        let body = format!(
            "BEGIN
                 IF TG_NARGS OPERATOR(pg_catalog.>) 0 THEN
                     IF NOT EXISTS (SELECT FROM {marks}) AND NOT EXISTS (SELECT FROM {log}) THEN RETURN NULL; END IF;
                 ELSIF (CASE WHEN {depth} OPERATOR(pg_catalog.<>) ''
                        THEN {depth}::pg_catalog.int4 OPERATOR(pg_catalog.>=) pg_catalog.pg_trigger_depth()
                        ELSE TG_WHEN OPERATOR(pg_catalog.=) 'BEFORE' END) THEN
                     PERFORM pg_catalog.set_config({MOVING_AT}, CASE WHEN TG_WHEN OPERATOR(pg_catalog.=) 'BEFORE'
                         THEN pg_catalog.pg_trigger_depth()::pg_catalog.text ELSE '' END, true);
                 END IF;
                 IF TG_WHEN OPERATOR(pg_catalog.=) 'BEFORE' THEN RETURN NEW; END IF;
                 BEGIN
                     IF TG_OP OPERATOR(pg_catalog.<>) 'INSERT' THEN {}; END IF;
                     IF TG_OP OPERATOR(pg_catalog.<>) 'DELETE' THEN {}; END IF;
                 EXCEPTION WHEN undefined_column THEN
                     INSERT INTO {} DEFAULT VALUES;
                 END;
                 RETURN NULL;
             END",
            append("OLD", "CASE WHEN TG_NARGS OPERATOR(pg_catalog.=) 0 THEN false END"),
            append("NEW", "true"),
            self.missed
        );
        trigger_function(&self.function, "VOLATILE", &body)
    }

    /// A partitioned table comes with its `generated` columns, which a BEFORE trigger cannot see. A row
    /// that goes to another partition fires the triggers for a DELETE and an INSERT, one after the other.
    ///
    /// Triggers fire in the order of their names. A move is logged before a user's trigger can move the
    /// row again, and is announced after a user's trigger may have caused it.
    fn attach(&self, batches: &Batches, generated: Option<&[Ident]>) -> String {
        let (table, function) = (&batches.table, &self.function);
        let differs = |left_out: &[Ident]| {
            let columns = || batches.key.iter().map(|(column, _)| column).filter(|column| !left_out.contains(column));
            let [old, new] = ["OLD", "NEW"].map(|row| list(columns().map(|column| format!("{row}.{column}"))));
            format!("pg_catalog.record_image_ne(ROW({old}), ROW({new}))")
        };
        let is_moving =
            format!("coalesce(pg_catalog.current_setting({MOVING_AT}, true), '') OPERATOR(pg_catalog.<>) ''");
        // A batch clears the marks of the rows that it deletes itself.
        let mut is_deleted = format!(
            "(pg_catalog.pg_trigger_depth() OPERATOR(pg_catalog.>) 0
              OR coalesce(pg_catalog.current_setting('{IN_A_BATCH}', true), '') OPERATOR(pg_catalog.<>) 'on')"
        );
        let mut triggers = vec![("!", "moved", "AFTER UPDATE", differs(&[]), "")];
        if let Some(generated) = generated {
            is_deleted = format!("{is_deleted} AND NOT {is_moving}");
            triggers.push(("~", "moving", "BEFORE UPDATE", differs(generated), ""));
            triggers.push(("!", "crossed", "AFTER DELETE OR INSERT", is_moving, ""));
        }
        triggers.push(("!", "deleted", "AFTER DELETE", is_deleted, "'deleted'"));
        let create = |(rank, suffix, event, condition, argument)| {
            let name = Ident::new(format!("{rank}{}_{suffix}", self.schema.as_str()));
            format!(
                "CREATE TRIGGER {name} {event} ON {table} FOR EACH ROW WHEN ({condition}) EXECUTE FUNCTION {function}({argument});
                 ALTER TABLE {table} ENABLE ALWAYS TRIGGER {name};"
            )
        };
        triggers.into_iter().map(create).collect()
    }

    /// A pinned condition that holds while no move can have been missed. `ENABLE TRIGGER` does not bring `ALWAYS` back.
    pub fn are_complete(&self) -> String {
        format!(
            "NOT EXISTS (SELECT FROM {}) AND (
                 SELECT bool_and(t.tgenabled = 'A') FROM pg_depend d JOIN pg_trigger t ON t.oid = d.objid
                 WHERE d.refclassid = 'pg_proc'::regclass AND d.refobjid = to_regproc({}) AND d.classid = 'pg_trigger'::regclass)",
            self.missed,
            Literal(&self.function.to_string())
        )
    }

    /// A condition that holds if another transaction has moved a row to or from a key that meets `keys`.
    pub fn touch(&self, batches: &Batches, keys: &str) -> String {
        format!(
            "EXISTS (SELECT FROM {} AS {} WHERE ({keys})
                     AND recast_writer OPERATOR(pg_catalog.<>) pg_catalog.pg_current_xact_id()::pg_catalog.text)",
            self.log, batches.alias
        )
    }

    /// The condition that the statement's row has no mark.
    pub fn is_unmarked(&self, batches: &Batches) -> String {
        let (marked, equals, key) = (batches.key_of("recast_mark"), batches.operator("="), batches.row_key());
        format!("NOT EXISTS (SELECT FROM {} recast_mark WHERE ({marked}) {equals} ({key}))", self.marks)
    }

    /// The statement that turns the log into marks.
    pub fn fold(&self, batches: &Batches) -> String {
        let (Self { log, marks, .. }, alias) = (self, &batches.alias);
        let (moved, columns) = (batches.key_of("recast_move"), batches.key_columns());
        let (key, equals, is_ahead) = (batches.row_key(), batches.operator("="), batches.is_ahead());
        // For each writer that has taken a row from its key, `recast_carried` says whether that row is due.
        let variables = "recast_move record; recast_carried pg_catalog.jsonb := '{}'; recast_due boolean;";
        let body = format!(
            "FOR recast_move IN
                 WITH taken AS (DELETE FROM {log} RETURNING *, pg_catalog.age(xmin) AS recast_age)
                 SELECT *, pg_catalog.concat_ws(' ', recast_writer, recast_depth) AS recast_carrier
                 FROM taken ORDER BY recast_age DESC, recast_arrives
             LOOP
                 IF recast_move.recast_arrives THEN
                     recast_due := recast_carried OPERATOR(pg_catalog.->>) recast_move.recast_carrier;
                     recast_carried := recast_carried OPERATOR(pg_catalog.-) recast_move.recast_carrier;
                     INSERT INTO {marks} SELECT {moved}, recast_due WHERE recast_due IS NOT NULL
                     ON CONFLICT ({columns}) DO UPDATE SET recast_is_due = excluded.recast_is_due;
                 ELSE
                     DELETE FROM {marks} AS {alias} WHERE ({key}) {equals} ({moved}) RETURNING recast_is_due INTO recast_due;
                     CONTINUE WHEN recast_move.recast_arrives IS NULL;
                     SELECT coalesce(recast_due, {is_ahead}) INTO recast_due FROM (SELECT {moved}) AS {alias} ({columns});
                     recast_carried := recast_carried OPERATOR(pg_catalog.||)
                         pg_catalog.jsonb_build_object(recast_move.recast_carrier, recast_due);
                 END IF;
             END LOOP;"
        );
        do_block(variables, &body)
    }

    /// Statements that mark the rows which an earlier run has left on the wrong side of its cursor.
    pub fn mark_strays(&self, batches: &Batches) -> String {
        let mark = |(key, is_due): &(Vec<String>, bool)| {
            format!("INSERT INTO {} VALUES ({}, {is_due});", self.marks, batches.values(key))
        };
        batches.strays.iter().map(mark).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writers_log_the_keys_that_they_change() {
        let batches = serde_json::from_str(include_str!("../../../tests/snapshots/batches.json")).unwrap();
        let moves = KeyMoves::of(Uuid::nil());
        let sql = moves.define(&batches) + &moves.attach(&batches, Some(&[]));
        expect_test::expect_file!["../../../tests/snapshots/triggers/batches.sql"]
            .assert_eq(&crate::sync::tests::readable(&sql));
    }
}
