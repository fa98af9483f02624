//! Says how much a table that is to be dropped has been used, as far as the server's statistics show.

use serde_json::json;

use super::report::Plan;
use crate::db::Session;
use crate::sql::{ObjectKind, Verb, parse};
use crate::{Result, Risk};

/// Only PostgreSQL 16 and later keep the time of a read, and none keeps that of a write.
const SQL: &str = "
    SELECT to_jsonb(format('Table %s %s. %s, its scans number %s, and its written rows %s.', root::oid::regclass,
        CASE WHEN last_read IS NOT NULL THEN format('was last read at %s', date_trunc('second', last_read))
             WHEN scans = 0 THEN 'shows no read' ELSE 'has been read, at a time that this server does not keep' END,
        coalesce((SELECT 'Since ' || date_trunc('second', stats_reset) FROM pg_stat_database WHERE datname = current_database()),
                 'Since the statistics began'),
        scans, written) || CASE WHEN written > 0 AND analysed IS NOT NULL THEN format(' It was last written %s %s.',
            CASE WHEN unanalysed > 0 THEN 'after' ELSE 'before' END, date_trunc('second', analysed)) ELSE '' END)
    FROM jsonb_array_elements_text($1) root, LATERAL (
        SELECT sum(seq_scan + coalesce(idx_scan, 0)), sum(n_tup_ins + n_tup_upd + n_tup_del), sum(n_mod_since_analyze),
               max(greatest(last_analyze, last_autoanalyze)),
               max(greatest((to_jsonb(s) ->> 'last_seq_scan')::timestamptz, (to_jsonb(s) ->> 'last_idx_scan')::timestamptz))
        FROM pg_stat_all_tables s WHERE relid = root::oid OR relid IN (SELECT relid FROM pg_partition_tree(root::oid))
    ) counted (scans, written, unanalysed, analysed, last_read)";

pub(super) async fn add(session: &mut Session, plan: &mut Plan) -> Result<()> {
    let statements =
        if plan.risks.contains(&Risk::Drop) { parse(&plan.sql, None).unwrap_or_default() } else { Vec::new() };
    for drop in statements.iter().filter(|statement| statement.is(Verb::Drop, ObjectKind::Table)) {
        let tables = Vec::from_iter(session.resolve(drop.paths()).await?.into_iter().flatten().map(|table| table.oid));
        plan.activity.extend(session.json::<String>(SQL, json!(tables)).await?);
    }
    Ok(())
}
