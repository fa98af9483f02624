//! The recipe for `REFRESH MATERIALIZED VIEW`, which is the same with `CONCURRENTLY`.

use serde_json::json;

use crate::Result;
use crate::db::Session;
use crate::model::{Obstacle, Recipe, Step};
use crate::plan::planned::{Planned, Strategy};
use crate::plan::resolved::Resolved;

const REASON: &str = "blocks the view's readers until it is filled";

const FACTS: &str = "
    SELECT jsonb_build_array(relispopulated, current_setting('row_security'), EXISTS (
        SELECT FROM pg_index WHERE indrelid = c.oid AND indisunique AND indimmediate AND indisvalid AND indexprs IS NULL AND indpred IS NULL))
    FROM pg_class c WHERE oid = ($1 #>> '{}')::oid AND relkind = 'm'";

pub(in crate::plan) async fn refresh(session: &mut Session, one: &Resolved<'_>) -> Result<Planned> {
    let facts = session.json::<(bool, String, bool)>(FACTS, json!(one.target().map(|view| view.oid))).await?.pop();
    let Some((view, (true, row_security, has_key))) = one.target().zip(facts) else {
        return Ok(Planned::new(Strategy::Direct, "fills a view that nobody can read until then"));
    };
    if !has_key {
        let cause = "has no unique index on plain columns, which REFRESH ... CONCURRENTLY needs";
        let obstacle = Obstacle::new(format!("materialized view {}", view.name.plain()), cause, "Create one first.");
        return Ok(Planned::hindered(REASON, vec![obstacle], false));
    }
    // A worker turns row security off for its own queries.
    let sql = format!("SET LOCAL row_security = {row_security}; REFRESH MATERIALIZED VIEW CONCURRENTLY {}", view.name);
    let recipe = Recipe::new(vec![Step::Scan { sql, rejection: None }], 1);
    let notes = vec!["It writes only the rows that differ, so they are not stored in the query's order.".to_owned()];
    Ok(Planned { notes, ..Planned::new(Strategy::Recipe(recipe), REASON) })
}
