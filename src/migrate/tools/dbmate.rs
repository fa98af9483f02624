//! dbmate: `20240101_name.sql`, with `-- migrate:up` and `-- migrate:down`.
//!
//! Its versions are text: `01` is not `1`, and `10_a.sql` comes before `9_b.sql`.

use itertools::Itertools;

use super::format::{Format, Setup, Table};
use crate::Result;
use crate::migrate::config::variable;
use crate::migrate::file::{File, FileState, Script};
use crate::migrate::listing::{Listing, name_of};
use crate::migrate::record::{Record, late, states_by_id};
use crate::sql::Ident;

pub(super) struct Dbmate {
    /// As SQL names it.
    table: Option<String>,
    is_strict: bool,
}

impl Dbmate {
    pub fn new() -> Result<Self> {
        let quoted = |name: String| name.split('.').map(|part| Ident::new(part).to_string()).join(".");
        let table = variable("DBMATE_MIGRATIONS_TABLE")?.map(quoted);
        let is_strict = variable("DBMATE_STRICT")?.is_some_and(|value| value.starts_with(['1', 't', 'T']));
        Ok(Self { table, is_strict })
    }
}

impl Format for Dbmate {
    fn files(&self, listing: &Listing) -> Result<Vec<File>> {
        let mut files = Vec::new();
        for path in listing.top_scripts() {
            let name = name_of(path);
            let version: String = name.chars().take_while(char::is_ascii_digit).collect();
            if version.is_empty() || !name.ends_with(".sql") {
                return Err(listing.misnamed(path, "20240101_name.sql"));
            }
            files.push(File::read(path, version)?);
        }
        Ok(files)
    }

    fn script(&self, file: &File) -> Result<Script> {
        let (mut sql, mut has_up, mut has_down, mut is_transaction) = (String::new(), false, false, true);
        for (number, line) in file.lines() {
            match directive(line) {
                Some(("up", _)) if has_up => {
                    return Err(file
                        .refusal(number, "cannot run a file with a second \"-- migrate:up\"")
                        .with_detail("dbmate records the file after each block, and so fails at the second.")
                        .with_hint("Give each block a file of its own."));
                }
                Some(("up", options)) => {
                    has_up = true;
                    is_transaction = wants_transaction(file, number, options)?;
                }
                Some(_) if has_up => has_down = true,
                _ if has_down => continue,
                None if has_up => {
                    sql.push_str(line);
                    continue;
                }
                None if line.trim().is_empty() || line.trim_start().starts_with("--") => {}
                _ => return Err(file.refusal(number, "dbmate needs \"-- migrate:up\" before all else")),
            }
            sql.push('\n');
        }
        // A misspelt marker would make the down block a part of the up block.
        if !has_down {
            return Err(file.refusal(1, "dbmate needs \"-- migrate:up\" and \"-- migrate:down\" in every file"));
        }
        Ok(Script::new(file, &sql, is_transaction)?.sent_whole())
    }

    fn setup(&self) -> Setup {
        Setup { table: self.table.clone(), creates_current_schema: true, ..Setup::default() }
    }

    fn create_sql(&self, table: &Table) -> String {
        format!("CREATE TABLE IF NOT EXISTS {table} (version varchar PRIMARY KEY)")
    }

    fn states(&self, _: &Table, records: &[Record], files: &[File]) -> Result<Vec<FileState>> {
        let states = states_by_id(records, files);
        let in_state =
            |wanted| files.iter().zip(&states).filter(move |(_, state)| **state == wanted).map(|(file, _)| file);
        let newest = in_state(FileState::Applied).map(|file| &file.id).max();
        if let Some(file) = in_state(FileState::Pending).next().filter(|file| self.is_strict && Some(&file.id) < newest)
        {
            return Err(late(file).with_detail("DBMATE_STRICT forbids that."));
        }
        Ok(states)
    }
}

/// The direction and the options of a line that begins a block.
fn directive(line: &str) -> Option<(&str, &str)> {
    let rest = line.strip_prefix("--")?.trim_start().strip_prefix("migrate:")?;
    let (direction, options) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
    ["up", "down"].contains(&direction).then_some((direction, options))
}

fn wants_transaction(file: &File, line: usize, options: &str) -> Result<bool> {
    let mut pairs = options.split_whitespace().filter(|word| word.contains(':'));
    pairs.try_fold(true, |_, pair| match pair {
        "transaction:true" => Ok(true),
        "transaction:false" => Ok(false),
        _ => Err(file.refusal(line, format!("dbmate's option \"{pair}\" is unknown"))),
    })
}
