//! Takes off our own tables what others have put on them.
//!
//! An event trigger cannot tell our tables from the application's. It may publish them, give them
//! row security, triggers or grants, and none of that would have come of plain DDL.

use super::run_each;
use crate::model;
use crate::sql::{Ident, Literal, list};

/// A statement that leaves the relations in `schemas` with no publication, row security, policy,
/// rule, replica identity or comment, and with no trigger but ours.
pub(crate) fn strip_attachments(schemas: &[&Ident]) -> String {
    for_relations(&model::schemas::expand(include_str!("strip_attachments.sql")), schemas)
}

/// A statement that leaves the relations in `schemas` with no privileges but their owners'.
pub(crate) fn strip_grants(schemas: &[&Ident]) -> String {
    for_relations(include_str!("strip_grants.sql"), schemas)
}

/// A statement that gives the tables in `schemas` back to the role that has made them. A sequence can belong only to a
/// table of its own owner.
pub(crate) fn strip_owners(schemas: &[&Ident]) -> String {
    const OTHERS: &str = "
        SELECT format('ALTER TABLE %s OWNER TO CURRENT_USER', name) FROM relation
        WHERE relkind IN ('r', 'p') AND pg_get_userbyid(relowner) <> current_user";
    for_relations(OTHERS, schemas)
}

/// Runs each statement that `query` gives. It can read the relations from `relation`.
fn for_relations(query: &str, schemas: &[&Ident]) -> String {
    let schemas = list(schemas.iter().map(|schema| Literal(schema.as_str())));
    run_each(&format!(
        "WITH relation AS MATERIALIZED (
                 SELECT c.*, c.oid::regclass AS name
                 FROM pg_namespace n
                 JOIN pg_depend d ON d.refclassid = 'pg_namespace'::regclass AND d.refobjid = n.oid
                 CROSS JOIN LATERAL (SELECT * FROM pg_class WHERE oid = d.objid OFFSET 0) c
                 WHERE n.nspname IN ({schemas}) AND d.classid = 'pg_class'::regclass)
             {query}"
    ))
}
