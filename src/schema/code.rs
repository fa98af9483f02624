//! Finds out what the functions that some SQL calls may do beyond computing a value from their arguments.
//!
//! The server records nothing about a body, and a declaration such as `IMMUTABLE` is often untrue. So a body in SQL or
//! PL/pgSQL is read. Any overload of a name counts, which can cost a refusal and never a value.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::json;

use super::uses::{Among, search};
use crate::Result;
use crate::db::Session;
use crate::model::schemas;
use crate::sql::{Ident, Path, SequenceUse, Source, all_words};

/// The server's volatile functions that are known to touch no table and no setting.
const SELF_CONTAINED: &str = "^(array_(sample|shuffle)|clock_timestamp|current_query|(curr|last|next|set)val|gen_random_uuid\
    |pg_(try_)?advisory_.*|pg_notify|pg_sleep.*|random.*|timeofday|uuidv.)$";
/// The extensions whose volatile functions only draw random numbers or read the clock.
const SELF_CONTAINED_EXTENSIONS: [&str; 6] = ["pg_idkit", "pg_uuidv7", "pgcrypto", "pgx_ulid", "ulid", "uuid-ossp"];

/// What the functions of some SQL reach.
#[derive(Debug, Clone, Default)]
pub(crate) struct Code {
    /// The first way in which it may reach more than its arguments, sequences and ordinary tables, as in
    /// `calls function converted, which runs INSERT`.
    pub outside: Option<String>,
    /// The tables that the bodies read.
    pub reads: BTreeSet<u32>,
    pub sequences: BTreeSet<SequenceUse>,
    /// The words in the bodies that the server reads only when they run, each with its routine.
    pub lookups: BTreeMap<Ident, Ident>,
    pub bodies: Vec<String>,
}

#[derive(Deserialize)]
struct Routine {
    name: Ident,
    language: String,
    volatility: char,
    body: String,
    /// Whether its body is SQL-standard, and so knows objects by their OIDs.
    is_parsed: bool,
    extension: Option<String>,
    /// Whether a cast or an operator calls it.
    is_implicit: bool,
}

impl Routine {
    /// An extension's word is taken for its functions, and anybody's for a body that cannot be read.
    fn is_declared_self_contained(&self) -> bool {
        let is_compiled = ["c", "internal"].contains(&self.language.as_str());
        match (&self.extension, self.volatility) {
            (Some(extension), 'v') => SELF_CONTAINED_EXTENSIONS.contains(&extension.as_str()),
            (Some(_), 'i') => true,
            (_, 'i') => !self.is_readable(),
            (_, 's') => is_compiled,
            _ => false,
        }
    }

    fn is_readable(&self) -> bool {
        ["sql", "plpgsql"].contains(&self.language.as_str())
    }
}

impl Code {
    /// It must run in a transaction.
    pub async fn of(session: &mut Session, texts: &[String]) -> Result<Self> {
        let mut unreached: Vec<Routine> = search(session, texts, (include_str!("code.sql"), Among::Rehearsed)).await?;
        unreached.retain(|routine| !routine.is_declared_self_contained());
        let mut code = Self::default();
        let mut calls = BTreeSet::new();
        for source in texts.iter().map(|text| Source::new(text)) {
            calls.extend(source.calls());
            code.sequences.extend(source.sequences());
        }
        while let Some(index) = unreached.iter().position(|one| one.is_implicit || calls.contains(&one.name)) {
            let routine = unreached.remove(index);
            calls.extend(code.add(session, routine).await?);
        }
        if code.outside.is_none() {
            code.outside = first_unknown_builtin(session, &calls).await?.map(|name| calling(&name, UNKNOWN));
        }
        Ok(code)
    }

    /// Returns the names that the routine calls.
    async fn add(&mut self, session: &mut Session, routine: Routine) -> Result<BTreeSet<Ident>> {
        if !routine.is_readable() {
            self.outside.get_or_insert_with(|| calling(&routine.name, UNKNOWN));
            return Ok(BTreeSet::new());
        }
        let source = Source::new(&routine.body);
        if self.outside.is_none() {
            let effect = match source.command() {
                Some(command) => Some(format!("runs {command}")),
                None => self.read(session, &source.relations()).await?,
            };
            self.outside = effect.map(|effect| calling(&routine.name, &format!("which {effect}")));
        }
        self.sequences.extend(source.sequences());
        if !routine.is_parsed {
            self.lookups.extend(all_words(&routine.body).into_iter().map(|word| (word, routine.name.clone())));
        }
        let calls = source.calls();
        self.bodies.push(routine.body);
        Ok(calls)
    }

    /// Notes the tables. Returns what is amiss with a name that stands for anything else, or for several.
    async fn read(&mut self, session: &mut Session, paths: &[Path]) -> Result<Option<String>> {
        for (name, found) in relations_named(session, paths).await? {
            match found.as_slice() {
                [(table, 'r' | 'p')] => drop(self.reads.insert(*table)),
                [_] => return Ok(Some(format!("reads {name}, and that is no ordinary table"))),
                _ => return Ok(Some(format!("reads table {name} without saying in which schema"))),
            }
        }
        Ok(None)
    }

    /// Whether both may use one sequence.
    pub fn shares_sequence(&self, sequences: &BTreeSet<SequenceUse>) -> bool {
        let takes_any =
            |these: &BTreeSet<_>, those: &BTreeSet<_>| these.contains(&SequenceUse::Any) && !those.is_empty();
        !self.sequences.is_disjoint(sequences)
            || takes_any(&self.sequences, sequences)
            || takes_any(sequences, &self.sequences)
    }
}

const UNKNOWN: &str = "whose effects are not known";

fn calling(routine: &Ident, effect: &str) -> String {
    format!("calls function {}, {effect}", routine.as_str())
}

/// A body may run under any search path, so a name without a schema counts in all.
async fn relations_named(session: &mut Session, paths: &[Path]) -> Result<Vec<(String, Vec<(u32, char)>)>> {
    const SQL: &str = "
        SELECT jsonb_build_array(relname, jsonb_agg(DISTINCT jsonb_build_array(c.oid::bigint, relkind)))
        FROM jsonb_array_elements($1) path JOIN pg_class c ON relname = (path ->> 1)::name
        JOIN pg_namespace n ON n.oid = relnamespace AND coalesce(nspname = path ->> 0, true)
        WHERE c.oid >= 16384 AND relkind IN ('r', 'p', 'v', 'm', 'f', 'S') AND nspname !~ '^(@ANY@|@REHEARSAL@)'
        GROUP BY path, relname";
    let paths: Vec<_> = paths.iter().map(|path| (&path.schema, &path.name)).collect();
    if paths.is_empty() { Ok(Vec::new()) } else { session.json(&schemas::expand(SQL), json!(paths)).await }
}

/// Of the server's functions that are not volatile, only those that map tables to XML read a user's table.
async fn first_unknown_builtin(session: &mut Session, calls: &BTreeSet<Ident>) -> Result<Option<Ident>> {
    const SQL: &str = "
        SELECT to_jsonb(proname) FROM jsonb_array_elements_text($1 -> 0) name JOIN pg_proc p ON proname = name::name
        WHERE p.oid < 16384 AND (provolatile = 'v' OR proname ~ '_to_xml') AND proname !~ ($1 ->> 1)
          AND prorettype NOT IN ('tsm_handler'::regtype, 'trigger'::regtype) LIMIT 1";
    Ok(if calls.is_empty() { None } else { session.json(SQL, json!([calls, SELF_CONTAINED])).await?.pop() })
}
