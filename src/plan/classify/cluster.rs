//! Gives a `CLUSTER`'s transfers the order of its index.

use std::collections::BTreeMap;

use serde_json::json;

use crate::Result;
use crate::db::Session;
use crate::model::{Blueprint, Obstacle, Order};
use crate::sql::{Ident, Name};

/// Returns what keeps it from sorting as the server would.
pub(super) async fn order(
    session: &mut Session,
    blueprint: &mut Blueprint,
    (table, index): (u32, Option<&Ident>),
) -> Result<Option<Obstacle>> {
    let orders = session.json(include_str!("cluster.sql"), json!({"table": table, "index": index})).await?;
    let mut orders: BTreeMap<Name, Option<Order>> = orders.into_iter().collect();
    if orders.values().any(Option::is_none) {
        let remedy = "Cluster on a B-tree index, or run the statement at a quiet time.";
        return Ok(Some(Obstacle::new("its index", "is no B-tree, so no ORDER BY gives its order", remedy)));
    }
    blueprint.transfers.iter_mut().for_each(|transfer| transfer.route.order = orders.remove(&transfer.table).flatten());
    Ok(None)
}
