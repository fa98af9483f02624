//! A row trigger that appends some columns of each written row to a log.
//!
//! It runs in the application's transactions, so it must never fail and must cost little. It
//! converts nothing, names everything with its schema, and writes to a table with no index.
//!
//! In a loop on the server an update takes about 20 µs. A trigger that does nothing adds 4, one that only inserts the
//! key 8 to 13, and this one 5 to 16. The log is in the WAL so that it outlasts a crash.

use super::moves::Moves;
use crate::model::Table;
use crate::sql::{Ident, Literal, Name, list};

/// Truncating a log would lock its writers out. The worker vacuums it instead of autovacuum.
pub(super) const LOG_OPTIONS: &str = "WITH (autovacuum_enabled = off, vacuum_truncate = off)";

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Recorder {
    /// Its columns are `k0`, `k1` and so on.
    pub log: Name,
    pub table: Name,
    /// If there are none, it records the row's `ctid`.
    pub columns: Vec<Logged>,
    /// A user's table can have its columns renamed at any time, and a shadow cannot.
    identity: Option<Identity>,
    /// A second log, of deletions and changes of key in their order.
    pub moves: Option<Moves>,
    /// Whether an UPDATE that leaves the logged columns alone is of no interest.
    pub passes_over_other_columns: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Logged {
    pub column: Ident,
    pub declared_type: String,
    /// If every column has one, an update that leaves them alone is logged once and not twice.
    pub equals: Option<String>,
}

/// The OID of a table and the numbers of some columns, which outlast their names.
#[derive(Debug, Clone, PartialEq)]
struct Identity {
    oid: u32,
    numbers: Vec<usize>,
    is_partition: bool,
}

impl Recorder {
    /// `real` is the table's definition, if it is a user's.
    pub fn new(log: Name, table: Name, columns: Vec<Logged>, real: Option<&Table>) -> Self {
        let identity = real.filter(|_| !columns.is_empty()).map(|real| Identity {
            oid: real.oid,
            is_partition: real.bound.is_some(),
            numbers: columns.iter().filter_map(|part| Some(real.column(&part.column)?.number)).collect(),
        });
        Self { log, table, columns, identity, moves: None, passes_over_other_columns: false }
    }

    pub fn function(&self) -> Name {
        self.helper("append")
    }

    pub fn trigger(&self) -> Ident {
        Ident::new(format!("{}_{}", self.log.schema.as_str(), self.log.name.as_str()))
    }

    pub fn helper(&self, suffix: &str) -> Name {
        Name::new(&self.log.schema, format!("{}_{suffix}", self.log.name.as_str()))
    }

    /// Makes the log and the functions.
    pub fn create(&self) -> String {
        let helpers = self.identity.as_ref().map(|identity| self.helpers(identity)).unwrap_or_default();
        format!(
            "CREATE TABLE {} ({}) {LOG_OPTIONS}; {} {helpers} {} {}",
            self.log,
            self.log_columns(),
            self.moves.as_ref().map(|moves| moves.create(&self.columns)).unwrap_or_default(),
            self.define(""),
            self.define_departure().unwrap_or_default()
        )
    }

    pub fn log_columns(&self) -> String {
        match self.columns.len() {
            0 => "k0 pg_catalog.tid".to_owned(),
            _ => list(self.columns.iter().enumerate().map(|(index, part)| format!("k{index} {}", part.declared_type))),
        }
    }

    /// Makes or replaces the trigger's function. It runs `first`, and appends unless that returns.
    pub fn define(&self, first: &str) -> String {
        let append = match &self.identity {
            Some(identity) => self.append_despite_renames(identity),
            None => self.append(),
        };
        let clock: String =
            self.moves.iter().map(|moves| format!("CREATE SEQUENCE IF NOT EXISTS {};", moves.clock())).collect();
        clock + &trigger_function(&self.function(), "VOLATILE", &format!("BEGIN {first} {append} RETURN NULL; END"))
    }

    fn define_departure(&self) -> Option<String> {
        let append = self.moves.as_ref()?.append_departure(&self.values("OLD"), &self.values("NEW"))?;
        let body =
            format!("BEGIN IF {} THEN {append} END IF; RETURN NEW; END", self.has_its_names(self.identity.as_ref()?));
        Some(trigger_function(&self.helper("depart"), "VOLATILE", &body))
    }

    /// Triggers fire in the order of their names, and this one must see the key as all others leave it.
    fn departure_trigger(&self) -> Option<Ident> {
        self.moves.as_ref()?.departures().map(|_| Ident::new(format!("~{}", self.trigger().as_str())))
    }

    /// The anchor is never called. It makes the server refuse to drop or retype the columns, and
    /// unlike a function of the row type, it lets the table gain a column with a default.
    fn helpers(&self, Identity { numbers, is_partition, .. }: &Identity) -> String {
        let name = |number: &usize| {
            format!(
                "(pg_catalog.pg_identify_object_as_address('pg_catalog.pg_class'::regclass, $1, {number})).object_names[3]"
            )
        };
        let (anchor, columns, table) = (self.helper("anchor"), self.column_list(), &self.table);
        let anchor =
            format!("CREATE FUNCTION {anchor}() RETURNS boolean RETURN EXISTS (SELECT {columns} FROM ONLY {table});");
        let anchor = if *is_partition { "" } else { &anchor };
        let (function, names) = (self.helper("names"), list(numbers.iter().map(name)));
        format!("{anchor} CREATE FUNCTION {function}(regclass) RETURNS text[] IMMUTABLE RETURN ARRAY[{names}];")
    }

    /// A partition's anchor is a trigger that never fires, since a function would keep it from being dropped.
    fn anchor_trigger(&self) -> Option<Ident> {
        let is_partition = self.identity.as_ref().is_some_and(|identity| identity.is_partition);
        is_partition.then(|| Ident::new(format!("{}_anchor", self.trigger().as_str())))
    }

    /// The names of all that it puts on its table.
    pub fn triggers(&self) -> impl Iterator<Item = Ident> {
        std::iter::once(self.trigger()).chain(self.anchor_trigger()).chain(self.departure_trigger())
    }

    fn column_list(&self) -> String {
        list(self.columns.iter().map(|part| &part.column))
    }

    /// The statement that logs the rows which meet `condition`, as if they had been written.
    pub fn append_rows(&self, alias: &Ident, condition: &str) -> String {
        let columns = if self.columns.is_empty() { "ctid".to_owned() } else { self.column_list() };
        format!("INSERT INTO {} SELECT {columns} FROM ONLY {} AS {alias} WHERE {condition}", self.log, self.table)
    }

    fn values(&self, row: &str) -> String {
        match self.columns.len() {
            0 => format!("{row}.ctid"),
            _ => list(self.columns.iter().map(|part| format!("{row}.{}", part.column))),
        }
    }

    /// The condition that an UPDATE has left the columns alone, as far as that can be known.
    fn is_unchanged(&self) -> String {
        let is_same =
            |Logged { column, equals, .. }: &Logged| Some(format!("OLD.{column} {} NEW.{column}", equals.as_ref()?));
        let same: Option<Vec<String>> = self.columns.iter().map(is_same).collect();
        same.filter(|all| !all.is_empty()).map_or("false".to_owned(), |all| all.join(" AND "))
    }

    fn append(&self) -> String {
        let (log, old, new, same) = (&self.log, self.values("OLD"), self.values("NEW"), self.is_unchanged());
        let moved = self.moves.as_ref().map(|moves| moves.append(&old, &new)).unwrap_or_default();
        let may_displace = self.moves.as_ref().is_some_and(|moves| moves.displaced.is_some());
        let inserted = if may_displace { moved.as_str() } else { "" };
        let unchanged = match self.passes_over_other_columns {
            true => format!(
                "TG_OP OPERATOR(pg_catalog.=) 'UPDATE' AND pg_catalog.record_image_eq(ROW({old}), ROW({new})) THEN NULL"
            ),
            false => format!("{same} THEN INSERT INTO {log} VALUES ({new})"),
        };
        format!(
            "IF {unchanged};
             ELSIF TG_OP OPERATOR(pg_catalog.=) 'INSERT' THEN INSERT INTO {log} VALUES ({new}); {inserted}
             ELSIF TG_OP OPERATOR(pg_catalog.=) 'DELETE' THEN INSERT INTO {log} VALUES ({old}); {moved}
             ELSE INSERT INTO {log} VALUES ({old}), ({new}); {moved}
             END IF;"
        )
    }

    fn has_its_names(&self, Identity { oid, .. }: &Identity) -> String {
        let names = list(self.columns.iter().map(|part| Literal(part.column.as_str())));
        format!("{}('{oid}'::pg_catalog.regclass) OPERATOR(pg_catalog.=) ARRAY[{names}]", self.helper("names"))
    }

    /// The test of the names costs a write nothing: the planner folds it, and its `regclass`
    /// constant has it planned again after any DDL on the table. A dropped column, or a table
    /// restored from a dump, needs no log, since the copy then starts again.
    fn append_despite_renames(&self, identity @ Identity { oid, .. }: &Identity) -> String {
        let fields = |row: &str| list((1..=self.columns.len()).map(|position| format!("({row}).%{position}$I")));
        let insert = format!("INSERT INTO {} VALUES ({}), ({})", self.log, fields("$1"), fields("$2"));
        format!(
            "IF {} THEN {}
             ELSIF TG_RELID OPERATOR(pg_catalog.=) '{oid}' THEN BEGIN
                 EXECUTE pg_catalog.format({}, VARIADIC {names}(TG_RELID)) USING coalesce(OLD, NEW), coalesce(NEW, OLD);
             EXCEPTION WHEN undefined_column THEN END;
             END IF;",
            self.has_its_names(identity),
            self.append(),
            Literal(&insert),
            names = self.helper("names")
        )
    }

    /// Starts recording.
    pub fn attach(&self) -> String {
        let (trigger, table, function) = (self.trigger(), &self.table, self.function());
        let anchor = self.anchor_trigger().map(|anchor| {
            let columns = self.column_list();
            format!("CREATE OR REPLACE TRIGGER {anchor} AFTER UPDATE OF {columns} ON {table} WHEN (false) EXECUTE FUNCTION {function}();")
        });
        let departure = self.departure_trigger().map(|departure| {
            format!(
                "CREATE OR REPLACE TRIGGER {departure} BEFORE UPDATE ON {table}
                     FOR EACH ROW WHEN (NOT ({})) EXECUTE FUNCTION {}();
                 ALTER TABLE ONLY {table} ENABLE ALWAYS TRIGGER {departure};",
                self.is_unchanged(),
                self.helper("depart")
            )
        });
        format!(
            "CREATE OR REPLACE TRIGGER {trigger} AFTER INSERT OR UPDATE OR DELETE ON {table}
                 FOR EACH ROW EXECUTE FUNCTION {function}();
             ALTER TABLE ONLY {table} ENABLE ALWAYS TRIGGER {trigger}; {}",
            anchor.into_iter().chain(departure).collect::<String>()
        )
    }

    pub fn detach(&self) -> String {
        let anchor = self.anchor_trigger().map(|anchor| format!("; DROP TRIGGER IF EXISTS {anchor} ON {}", self.table));
        format!("DROP TRIGGER {} ON {}{}", self.trigger(), self.table, anchor.unwrap_or_default())
    }

    /// Drops the log and the functions, with any trigger that a shadow has of them.
    pub fn discard(&self) -> String {
        let functions = list(["anchor", "names", "mirror", "replace", "append"].map(|suffix| self.helper(suffix)));
        format!("DROP FUNCTION IF EXISTS {functions} CASCADE; DROP TABLE {};", self.log)
    }
}

/// Makes or replaces a trigger function that works for any writer, and that nobody else can attach.
pub(crate) fn trigger_function(name: &Name, volatility: &str, body: &str) -> String {
    format!(
        "CREATE OR REPLACE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql {volatility} SECURITY DEFINER AS {};
         REVOKE ALL ON FUNCTION {name}() FROM PUBLIC;",
        Literal(body)
    )
}
