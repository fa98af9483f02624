//! A row trigger that appends some columns of each written row to a log.
//!
//! It runs in the application's transactions, so it must never fail and must cost little. It
//! converts nothing, names everything with its schema, and writes to a table with no index.

use super::workspace::Workspace;
use crate::plan::{KeyPart, Transfer};
use crate::sql::{Ident, Literal, Name, list};

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Recorder {
    /// Its columns are `k0`, `k1` and so on.
    pub log: Name,
    pub table: Name,
    /// If there are none, it records the row's `ctid`.
    pub columns: Vec<Logged>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Logged {
    pub column: Ident,
    pub declared_type: String,
    /// If every column has one, an update that leaves them alone is logged once and not twice.
    pub equals: Option<String>,
}

impl From<&KeyPart> for Logged {
    fn from(KeyPart { column, declared_type, equals }: &KeyPart) -> Self {
        Self { column: column.clone(), declared_type: declared_type.clone(), equals: Some(equals.clone()) }
    }
}

impl Workspace {
    /// Each transfer, with the recorder that captures the writes to its source.
    pub(super) fn captures(&self) -> impl Iterator<Item = (&Transfer, Recorder)> {
        self.blueprint.transfers.iter().enumerate().map(|(number, transfer)| {
            let log = self.own(&format!("log_{number}"));
            (
                transfer,
                Recorder {
                    log,
                    table: transfer.table.clone(),
                    columns: transfer.key.iter().map(Logged::from).collect(),
                },
            )
        })
    }
}

impl Recorder {
    pub fn function(&self) -> Name {
        Name::new(&self.log.schema, format!("{}_append", self.log.name.as_str()))
    }

    pub fn trigger(&self) -> Ident {
        Ident::new(format!("{}_{}", self.log.schema.as_str(), self.log.name.as_str()))
    }

    /// A parsed function reads each column. It is inlined, it survives a rename, and the server
    /// refuses to drop or retype the column from under it.
    fn reader(&self, index: usize) -> Name {
        Name::new(&self.log.schema, format!("{}_k{index}", self.log.name.as_str()))
    }

    fn values(&self, row: &str) -> Vec<String> {
        match self.columns.len() {
            0 => vec![format!("{row}.ctid")],
            count => (0..count).map(|index| format!("{}({row})", self.reader(index))).collect(),
        }
    }

    /// Makes the log and the functions.
    pub fn create(&self) -> String {
        let (log, table) = (&self.log, &self.table);
        let parts = || self.columns.iter().enumerate();
        let columns = match self.columns.len() {
            0 => "k0 pg_catalog.tid".to_owned(),
            _ => list(parts().map(|(index, part)| format!("k{index} {}", part.declared_type))),
        };
        let reader = |(index, part): (usize, &Logged)| {
            let kind = part.declared_type.split(" COLLATE ").next().unwrap_or_default();
            format!(
                "CREATE FUNCTION {}(r {table}) RETURNS {kind} IMMUTABLE RETURN (r).{};",
                self.reader(index),
                part.column
            )
        };
        let (old, new) = (self.values("OLD"), self.values("NEW"));
        let same = self
            .columns
            .iter()
            .zip(old.iter().zip(&new))
            .map(|(part, (old, new))| Some(format!("{old} {} {new}", part.equals.as_ref()?)));
        let same = same
            .collect::<Option<Vec<_>>>()
            .filter(|all| !all.is_empty())
            .map_or("false".to_owned(), |all| all.join(" AND "));
        let (old, new) = (list(old), list(new));
        let body = format!(
            "BEGIN
                 IF TG_OP OPERATOR(pg_catalog.=) 'UPDATE' THEN
                     IF {same} THEN INSERT INTO {log} VALUES ({new}); ELSE INSERT INTO {log} VALUES ({old}), ({new}); END IF;
                 ELSIF TG_OP OPERATOR(pg_catalog.=) 'INSERT' THEN INSERT INTO {log} VALUES ({new});
                 ELSE INSERT INTO {log} VALUES ({old});
                 END IF;
                 RETURN NULL;
             END"
        );
        // Truncating the log would lock its writers out. The worker vacuums it instead of autovacuum.
        format!(
            "CREATE TABLE {log} ({columns}) WITH (autovacuum_enabled = off, vacuum_truncate = off);
             ALTER TABLE {log} REPLICA IDENTITY FULL; {} {}",
            parts().map(reader).collect::<String>(),
            trigger_function(&self.function(), "VOLATILE", &body)
        )
    }

    /// Starts recording.
    pub fn attach(&self) -> String {
        let (trigger, table) = (self.trigger(), &self.table);
        // The planner folds this away. It makes a `DROP COLUMN … CASCADE` take the trigger along
        // with the readers, instead of leaving it to fail every write.
        let needs: String =
            (0..self.columns.len()).map(|index| format!(" OR {}(NULL) IS NULL", self.reader(index))).collect();
        let when = if needs.is_empty() { needs } else { format!("WHEN (true{needs})") };
        format!(
            "CREATE OR REPLACE TRIGGER {trigger} AFTER INSERT OR UPDATE OR DELETE ON {table}
                 FOR EACH ROW {when} EXECUTE FUNCTION {}();
             ALTER TABLE ONLY {table} ENABLE ALWAYS TRIGGER {trigger};",
            self.function()
        )
    }
}

/// Makes or replaces a trigger function that works for any writer, and that nobody else can attach.
pub(super) fn trigger_function(name: &Name, volatility: &str, body: &str) -> String {
    format!(
        "CREATE OR REPLACE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql {volatility} SECURITY DEFINER AS {};
         REVOKE ALL ON FUNCTION {name}() FROM PUBLIC;",
        Literal(body)
    )
}
