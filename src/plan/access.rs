//! Finds from a query's plan which tables it writes, and which it may read in full.

use serde::Deserialize;
use serde_json::json;
use sqlx::types::Json;

use crate::Result;
use crate::db::Session;
use crate::sql::{Ident, Name};

#[derive(Debug, Default)]
pub(super) struct Access {
    pub written: Vec<Name>,
    pub looked_up: Vec<Name>,
    pub scanned: Vec<Name>,
    pub has_join: bool,
    /// Every text in the plan. They show what defaults, views and policies add to the query.
    pub texts: Vec<String>,
}

#[derive(Deserialize)]
struct Explained {
    #[serde(rename = "Plan")]
    plan: Option<Node>,
}

#[derive(Deserialize)]
struct Node {
    #[serde(rename = "Node Type")]
    kind: String,
    #[serde(rename = "Join Type")]
    join: Option<String>,
    #[serde(rename = "Schema")]
    schema: Option<Ident>,
    #[serde(rename = "Relation Name")]
    table: Option<Ident>,
    #[serde(rename = "Index Name")]
    index: Option<Ident>,
    #[serde(rename = "Index Cond")]
    condition: Option<String>,
    #[serde(rename = "Filter")]
    filter: Option<String>,
    #[serde(rename = "Plans", default)]
    children: Vec<Node>,
}

impl Access {
    /// A replica is empty, so only the shape of the plan counts. It must run in a savepoint that is rolled back.
    pub async fn of(session: &mut Session, sql: &str) -> Result<Self> {
        const BY_INDEX: &str = "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off;
            SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off";
        let explain = format!("{BY_INDEX}; EXPLAIN (VERBOSE, FORMAT JSON) {sql}");
        let Json(plans): Json<Vec<serde_json::Value>> = session.scalar_as_user(&explain).await?;
        let mut access = Self::default();
        plans.iter().for_each(|plan| collect_texts(plan, &mut access.texts));
        // A rule can make a utility statement of it, which has no plan.
        let plans = plans.into_iter().filter(serde_json::Value::is_object).map(serde_json::from_value::<Explained>);
        let mut nodes: Vec<(Node, bool)> = Vec::new();
        for explained in plans {
            nodes.extend(explained?.plan.map(|node| (node, false)));
        }
        while let Some((mut node, is_limited)) = nodes.pop() {
            access.has_join |= node.join.is_some();
            let limits = node.kind == "Limit" || (is_limited && node.kind.ends_with("Append"));
            nodes.extend(std::mem::take(&mut node.children).into_iter().map(|child| (child, limits)));
            let Some((schema, name)) = node.schema.clone().zip(node.table.clone()) else { continue };
            let table = Name { schema, name };
            if node.kind == "ModifyTable" {
                access.written.push(table);
            } else if (is_limited && node.filter.is_none()) || node.finds_by_key(session).await? {
                access.looked_up.push(table);
            } else {
                access.scanned.push(table);
            }
        }
        Ok(access)
    }
}

fn collect_texts(value: &serde_json::Value, texts: &mut Vec<String>) {
    match value {
        serde_json::Value::String(text) => texts.push(text.clone()),
        serde_json::Value::Array(items) => items.iter().for_each(|item| collect_texts(item, texts)),
        serde_json::Value::Object(fields) => fields.values().for_each(|field| collect_texts(field, texts)),
        _ => {}
    }
}

impl Node {
    /// Whether it gives a value for every column of a unique index.
    async fn finds_by_key(&self, session: &mut Session) -> Result<bool> {
        const COLUMNS: &str =
            "SELECT to_jsonb(indnkeyatts) FROM pg_index WHERE indexrelid = to_regclass($1 #>> '{}') AND indisunique";
        let (Some(schema), Some(index), Some(condition)) = (&self.schema, &self.index, &self.condition) else {
            return Ok(false);
        };
        let columns: Vec<usize> = session.json(COLUMNS, json!(format!("{schema}.{index}"))).await?;
        Ok(columns.first().is_some_and(|columns| condition.matches(" = ").count() >= *columns))
    }
}
