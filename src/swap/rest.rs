//! The part of a transaction that runs as written, once the shadows are in place.

use super::SwapStep;
use super::after::drop_old_tables;
use crate::model::{Object, Rest, Stage, Workspace, schemas};
use crate::sql::{Literal, constraint_name};
use crate::sync::{SyncSet, do_block};

/// The table that lists, by OID, the constraints to validate after the swap.
const UNVALIDATED: &str = "unvalidated";

pub(super) fn steps(space: &Workspace, set: &SyncSet, rest: &Rest) -> Vec<SwapStep> {
    let (first, last) = rest.statements.split_at(rest.before_drop.unwrap_or(usize::MAX).min(rest.statements.len()));
    // The server deletes their files only after it has released the locks.
    let drops = rest.before_drop.map(|_| [drop_old_tables(space), vec![set.drop_logs()]].concat());
    // Without CASCADE it proves that the cleanup will take nothing of the user's along.
    let close = (!rest.early.is_empty()).then(|| format!("DROP SCHEMA {}", schemas::made(&space.schema)));
    vec![
        SwapStep::new("let go of the other tables", set.let_go()),
        SwapStep::new("note the constraints to validate", note_unvalidated(space)),
        SwapStep::new("finish the prelude", space.blueprint.prelude.iter().flat_map(|prelude| prelude.last.clone())),
        SwapStep::new("run the rest of the transaction", first.to_vec()),
        SwapStep::new("drop the old tables, which use what it drops", drops.unwrap_or_default()),
        SwapStep::new("run the end of the transaction", last.to_vec()),
        SwapStep::new("drop the schema of its new objects", close),
    ]
}

pub(crate) fn create_unvalidated(space: &Workspace) -> String {
    format!("CREATE TABLE {} (step int, oid oid)", space.own(UNVALIDATED))
}

/// The statements that follow may rename or drop these constraints and their tables, so they are found again by OID.
fn note_unvalidated(space: &Workspace) -> Vec<String> {
    let note = |(step, object): (usize, &Object)| {
        let (name, _) = constraint_name(object.create.as_ref()?)?;
        Some(format!(
            "INSERT INTO {} SELECT {step}, oid FROM pg_catalog.pg_constraint
             WHERE conrelid OPERATOR(pg_catalog.=) {} AND conname OPERATOR(pg_catalog.=) {}",
            space.own(UNVALIDATED),
            object.host.as_ref()?.regclass(),
            Literal(name.as_str())
        ))
    };
    let scans = space.blueprint.objects().filter(|object| object.stage == Stage::Validate && object.create.is_some());
    scans.enumerate().filter_map(note).collect()
}

pub(super) fn validate(space: &Workspace, step: usize) -> String {
    let body = format!(
        "FOR statement IN
             SELECT pg_catalog.format('ALTER TABLE %s VALIDATE CONSTRAINT %I', conrelid::pg_catalog.regclass, conname)
             FROM {} u JOIN pg_catalog.pg_constraint c ON c.oid OPERATOR(pg_catalog.=) u.oid
             WHERE step OPERATOR(pg_catalog.=) {step}
         LOOP EXECUTE statement; END LOOP;",
        space.own(UNVALIDATED)
    );
    do_block("statement text;", &body)
}
