//! The writes that meet a change in flight.
//!
//! Each has a place, from 1 to [`MOST`], which gives it numbers that no other write uses.

use super::model::{Column, FIRST, Layout, Model};
use super::values::{literal, quoted};

pub const MOST: u32 = 6;
/// The most rows that a table starts with.
pub const MOST_ROWS: u32 = 29;
pub const ISOLATION_LEVELS: [&str; 3] = ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"];
/// The tag of the row with a value that does not convert.
const MISFIT: u32 = 199;

#[derive(Debug, Clone, PartialEq)]
pub struct Write {
    pub place: u32,
    pub statement: Statement,
    pub wrapping: Wrapping,
    pub isolation: &'static str,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Statement {
    Insert,
    Copy,
    /// Gives a third of the rows new values.
    Update(Column),
    Nullify(Column),
    /// Exchanges the values of two rows by way of a third value.
    Swap(Column),
    /// Exchanges them in one statement, which a unique constraint must be deferrable to allow.
    SwapAtOnce(Column),
    /// Changes the partition key.
    Move,
    /// On conflict with these columns.
    Upsert(String),
    /// Adds rows that equal others in every given column.
    Duplicate,
    Delete,
    /// Deletes a row, and inserts one with the values that it began with.
    Reinsert,
    Misfit {
        column: Column,
        value: &'static str,
        is_repaired: bool,
    },
    Other(String),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Wrapping {
    Committed,
    RolledBack,
    SavepointReleased,
    /// Undone, and done again in the same transaction.
    SavepointRetried,
    SavepointRolledBack,
}

impl Write {
    pub fn is_kept(&self) -> bool {
        !matches!(self.wrapping, Wrapping::RolledBack | Wrapping::SavepointRolledBack)
    }

    pub fn leaves_misfit(&self) -> bool {
        self.is_kept() && matches!(self.statement, Statement::Misfit { is_repaired: false, .. })
    }

    pub fn sql(&self, model: &Model) -> String {
        let sql = self.statement(model);
        let touch = format!("UPDATE {} SET hits = hits + 1 WHERE tag % 7 = {};", model.table, self.place);
        let rest = match self.wrapping {
            Wrapping::Committed => format!("{sql}\nCOMMIT;"),
            Wrapping::RolledBack => format!("{sql}\nROLLBACK;"),
            Wrapping::SavepointReleased => format!("SAVEPOINT s;\n{sql}\nRELEASE s;\n{touch}\nCOMMIT;"),
            Wrapping::SavepointRetried => format!("SAVEPOINT s;\n{sql}\nROLLBACK TO s;\n{sql}\nCOMMIT;"),
            Wrapping::SavepointRolledBack => format!("{touch}\nSAVEPOINT s;\n{sql}\nROLLBACK TO s;\nCOMMIT;"),
        };
        format!("BEGIN ISOLATION LEVEL {};\n{rest}", self.isolation)
    }

    fn statement(&self, model: &Model) -> String {
        let (table, list, place) = (&model.table, model.insert_list(), self.place);
        let fresh = FIRST + MOST_ROWS + (place - 1) * 10;
        let (a, b) = (FIRST + 2 * place - 2, FIRST + 2 * place - 1);
        let some = format!("tag % 3 = {}", place % 3);
        let few = format!("tag % 5 = {}", place % 5);
        let set = |column: &Column, number: u32, tag: u32| {
            format!(
                "UPDATE {table} SET {} = {} WHERE tag = {tag};",
                column.name,
                column.kind.computed(&number.to_string())
            )
        };
        match &self.statement {
            Statement::Insert => {
                let target = if model.layout == Layout::Inherited && place.is_multiple_of(2) { "heir" } else { table };
                format!("INSERT INTO {target} ({list}) {};", model.new_rows(fresh, 6))
            }
            Statement::Copy => {
                let rows: String = (fresh..fresh + 3).map(|tag| csv_row(model, tag)).collect();
                format!("COPY {table} ({list}) FROM STDIN WITH (FORMAT csv);\n{rows}\\.")
            }
            Statement::Update(column) => {
                let value = column.kind.computed(&format!("tag + {}", (place + 1) * 100));
                format!("UPDATE {table} SET {} = {value} WHERE {some};", column.name)
            }
            Statement::Nullify(column) => format!("UPDATE {table} SET {} = NULL WHERE {few};", column.name),
            Statement::Swap(column) => [set(column, 900 + place, a), set(column, a, b), set(column, b, a)].join("\n"),
            Statement::SwapAtOnce(column) => {
                let value = column.kind.computed(&format!("{} - tag", a + b));
                format!("UPDATE {table} SET {} = {value} WHERE tag IN ({a}, {b});", column.name)
            }
            Statement::Move => format!("UPDATE {table} SET zone = (zone + 1) % 3 WHERE {few};"),
            Statement::Upsert(key) => {
                let only = if model.layout == Layout::Inherited { "ONLY " } else { "" };
                format!(
                    "INSERT INTO {table} AS target ({list}) SELECT {list} FROM {only}{table} WHERE {few}\n    \
                     UNION ALL {}\n    ON CONFLICT ({key}) DO UPDATE SET hits = target.hits + 1;",
                    model.new_rows(fresh, 2)
                )
            }
            Statement::Duplicate => {
                format!("INSERT INTO {table} ({list}) SELECT {list} FROM {table} WHERE {few} ORDER BY tag;")
            }
            Statement::Delete => format!("DELETE FROM {table} WHERE {few};"),
            Statement::Reinsert => {
                format!("DELETE FROM {table} WHERE tag = {a};\nINSERT INTO {table} ({list}) {};", model.new_rows(a, 1))
            }
            Statement::Misfit { column, value, is_repaired } => {
                let insert = format!("INSERT INTO {table} ({list}) {};", model.new_rows(MISFIT, 1));
                let spoil = format!("UPDATE {table} SET {} = {} WHERE tag = {MISFIT};", column.name, literal(value));
                let repair = if *is_repaired { format!("\n{}", set(column, MISFIT, MISFIT)) } else { String::new() };
                format!("{insert}\n{spoil}{repair}")
            }
            Statement::Other(sql) => format!("{sql};"),
        }
    }
}

fn csv_row(model: &Model, tag: u32) -> String {
    let fields: String = model.given().map(|column| format!(",{}", quoted(&column.kind.text(tag)))).collect();
    format!("{tag},{}{fields}\n", tag % 3)
}
