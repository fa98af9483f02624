//! Finds what an unfinished change relies on, and digests it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::db::{Database, Session, ask};
use crate::model::{Batches, Dropped, Recipe, SHAPE, State, Step};
use crate::registry::Change;
use crate::sql::{Ident, all_words, passes_whole_rows};
use crate::{Error, Result};

/// OIDs, and for a column its table's OID and its number.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Stakes {
    pub relations: BTreeSet<u32>,
    pub columns: Vec<(u32, usize)>,
    pub functions: BTreeSet<u32>,
    types: Vec<u32>,
    pub constraints: BTreeSet<u32>,
    triggers: Vec<u32>,
    /// The tables whose files and columns must all stay as they are.
    pub shapes: Vec<u32>,
    /// The tables that must not be swapped for a copy.
    pub uncopied: Vec<u32>,
    /// Whether the types, rows and bodies must stay too, and not only the names.
    pub is_strict: bool,
}

/// All that some SQL may name, itself or through the functions that it calls.
pub(super) struct Reach {
    pub words: BTreeSet<Ident>,
    functions: BTreeSet<u32>,
}

impl Reach {
    /// `sql` must also hold the names of the schemas on its search path.
    pub async fn of(session: &mut Session, sql: &str) -> Result<Self> {
        const FUNCTIONS: &str = "
            WITH word AS (SELECT jsonb_array_elements_text($1)::name)
            SELECT jsonb_build_array(p.oid::bigint, concat(prosrc, ' ', proconfig))
            FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace
            WHERE proname IN (TABLE word) AND nspname IN (TABLE word) AND nspname <> 'pg_catalog'";
        let mut reach = Self { words: all_words(sql), functions: BTreeSet::new() };
        loop {
            let known = reach.functions.len();
            for (oid, body) in session.json::<(u32, String)>(FUNCTIONS, json!(reach.words)).await? {
                reach.functions.insert(oid);
                reach.words.extend(all_words(&body));
            }
            if reach.functions.len() == known {
                return Ok(reach);
            }
        }
    }

    pub async fn stakes(&self, session: &mut Session, whole_rows: bool) -> Result<Stakes> {
        let input = json!({"words": self.words, "whole_rows": whole_rows});
        let stakes: Stakes = session.json(include_str!("stakes.sql"), input).await?.pop().unwrap_or_default();
        Ok(Stakes { functions: self.functions.clone(), ..stakes })
    }
}

impl Stakes {
    /// A batch that has failed may need another type or another function body in order to go on.
    pub async fn of_batch(db: &Database, session: &mut Session, change: &Change, path: &str) -> Result<Self> {
        let batches: Batches = change.spec(db.pool()).await?;
        let sql = format!("{}\n{}\n{} {}", change.statement, path, batches.table, batches.row_key());
        let whole_rows = passes_whole_rows(&change.statement, &batches.alias);
        let stakes = Reach::of(session, &sql).await?.stakes(session, whole_rows).await?;
        Ok(Self { is_strict: change.state != State::Failed, ..stakes })
    }

    /// Until a recipe has taken effect, its last steps rely on all that the earlier ones have made.
    pub async fn of_recipe(
        db: &Database,
        session: &mut Session,
        (change, tables): (&Change, &[u32]),
        path: &str,
    ) -> Result<Self> {
        let recipe: Recipe = change.spec(db.pool()).await?;
        let steps = || recipe.steps.iter().skip(if change.step > recipe.decisive { change.step } else { 0 });
        let sql: String = steps().map(|step| format!("{step}\n;")).collect();
        let locks = steps().flat_map(|step| match step {
            Step::Brief { locks, .. } => locks.as_slice(),
            _ => &[],
        });
        let locked: Vec<_> = locks.map(|lock| &lock.relation).collect();
        let input = json!({"words": all_words(&sql), "tables": tables, "locked": locked});
        let own: Self = session.json(include_str!("recipe.sql"), input).await?.pop().unwrap_or_default();
        let Self { functions, types, .. } = Reach::of(session, &(sql + path)).await?.stakes(session, false).await?;
        Ok(Self { functions, types, ..own })
    }

    /// `way_back` is the workspace that keeps its old tables in step, if there is one.
    pub async fn of_swapped(
        session: &mut Session,
        (change, tables): (&Change, &[u32]),
        way_back: &Ident,
        old_tables: &[u32],
    ) -> Result<Self> {
        let validates = change.state == State::Validating && change.ending.is_none();
        let input = json!({"tables": tables, "validates": validates, "way_back": way_back, "old_tables": old_tables});
        Ok(session.json(include_str!("swapped.sql"), input).await?.pop().unwrap_or_default())
    }

    pub async fn of_dropped(db: &Database, session: &mut Session, change: &Change) -> Result<Self> {
        let dropped: Dropped = change.spec(db.pool()).await?;
        let moved = dropped.moved.iter().map(|moved| json!([dropped.place(change.id, &moved.name), null]));
        let ends = dropped.keys.iter().flat_map(|key| {
            let (own, other): (Vec<_>, Vec<_>) = key.pairs.iter().cloned().unzip();
            [json!([dropped.place(change.id, &key.child), own]), json!([dropped.place(change.id, &key.parent), other])]
        });
        let input: serde_json::Value = moved.chain(ends).collect();
        let own: Self = session.json(include_str!("dropped.sql"), input).await?.pop().unwrap_or_default();
        Ok(Self { uncopied: dropped.beneath, ..own })
    }

    /// As the session's transaction has left them.
    pub async fn digest(&self, session: &mut Session) -> Result<String> {
        let digest = session.json(&digest_query(), json!(self)).await?.pop();
        digest.ok_or_else(|| Error::failed("could not read the catalog"))
    }

    /// As all other sessions see them.
    pub async fn committed_digest(&self, db: &Database) -> Result<String> {
        let query = sqlx::query_scalar(sqlx::AssertSqlSafe(digest_query())).bind(json!(self));
        Ok(serde_json::from_value(ask!(db.pool(), |connection| query.fetch_one(connection))?)?)
    }
}

fn digest_query() -> String {
    include_str!("digest.sql").replace("@SHAPE@", SHAPE)
}
