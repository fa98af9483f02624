//! Hands the old tables' sequences to the new ones at the swap.
//!
//! A serial column's sequence stays, and gets a new owner. An identity's cannot, so a new one goes
//! on from where it stands.

use crate::db::{Dispatch, Work, pinned_plpgsql};
use crate::model::Workspace;
use crate::sql::{Literal, Name};
use crate::sync::do_block;

/// A statement about each inherited sequence, which gets its number and name, on each server that draws from it.
fn wherever_drawn(space: &Workspace, statement: impl Fn(usize, &Name) -> String) -> Vec<String> {
    let all = || space.blueprint.inherited_sequences().enumerate();
    let here: Vec<String> = all().map(|(index, (name, _))| statement(index, name)).collect();
    let Some(workspace) = space.on_nodes().filter(|_| !here.is_empty()) else { return here };
    // Each worker of a Citus cluster has a range of its own, but only of a bigint.
    let has_ranges = |name: &Name| space.blueprint.source.sequence(name).is_some_and(|old| old.type_name == "bigint");
    let there: Vec<String> =
        all().filter(|(_, (name, _))| has_ranges(name)).map(|(index, (name, _))| statement(index, name)).collect();
    vec![Dispatch(workspace).on_all(Some(Work::run(here.join(";"))), Work::run(there.join(";")), &[])]
}

/// Before the strong locks: remembers where each identity stands, to see whether it is in use.
pub(super) fn note(space: &Workspace) -> Vec<String> {
    wherever_drawn(space, |index, name| {
        format!("SELECT pg_catalog.set_config('recast.drawn_{index}', last_value::text, true) FROM {name}")
    })
}

/// Before the tables move, which would take the sequences that they own along.
pub(super) fn take(space: &Workspace) -> Vec<String> {
    let continued = wherever_drawn(space, |_, name| go_on(&space.shadow(name), name));
    free(space).chain(continued).collect()
}

pub(super) fn free(space: &Workspace) -> impl Iterator<Item = String> {
    space.blueprint.kept_sequences().map(|(name, _)| format!("ALTER SEQUENCE {name} OWNED BY NONE"))
}

/// Has the new sequence go on from where the old one stands.
pub(super) fn go_on(new: &Name, old: &Name) -> String {
    format!("SELECT pg_catalog.setval({}, last_value, is_called) FROM {old}", new.regclass())
}

/// Ties the serial columns' sequences to the new tables, with the owner and persistence that plain
/// DDL would have given them.
pub(super) fn give(space: &Workspace) -> Vec<String> {
    let mut sql = Vec::new();
    for (name, sequence) in space.blueprint.kept_sequences() {
        let old = space.blueprint.source.sequence(name);
        if old.is_some_and(|old| old.owner != sequence.owner) {
            sql.push(format!("ALTER SEQUENCE {name} OWNER TO {}", sequence.owner));
        }
        if old.is_some_and(|old| old.unlogged != sequence.unlogged) {
            let persistence = if sequence.unlogged { "UNLOGGED" } else { "LOGGED" };
            sql.push(format!("ALTER SEQUENCE {name} SET {persistence}"));
        }
        sql.push(format!("ALTER SEQUENCE {name} OWNED BY {}.{}", sequence.table, sequence.column));
    }
    sql
}

/// A `nextval` that has already looked up an old identity sequence goes on to draw from it. If the
/// sequence is in use, it keeps as many values as all sessions could want at once, and the new one
/// skips those. Beyond them it fails, so that no value is ever issued twice.
pub(super) fn retire_identities(space: &Workspace) -> Vec<String> {
    wherever_drawn(space, |index, name| retire_identity(index, &space.retired.scratch(name), name))
}

fn retire_identity(index: usize, old: &Name, new: &Name) -> String {
    let (id, new) = (old.regclass(), new.regclass());
    let decide = pinned_plpgsql(&format!(
        "SELECT last_value, seqincrement > 0 AS rises, CASE WHEN seqincrement > 0 THEN seqmax ELSE seqmin END AS last,
                greatest(seqmin, least(seqmax, last_value
                    + seqincrement::numeric * seqcache * current_setting('max_connections')::int))::bigint AS spared
         INTO old FROM {old}, pg_sequence WHERE seqrelid = {id};
         is_in_use := old.last_value <> current_setting('recast.drawn_{index}')::bigint
             OR EXISTS (SELECT FROM pg_locks WHERE relation = {id} AND NOT granted);
         IF is_in_use THEN
             PERFORM setval({new}, greatest(seqmin, least(seqmax, old.spared))) FROM pg_sequence WHERE seqrelid = {new};
             limits := concat('START ', old.last_value, CASE WHEN old.rises THEN ' MAXVALUE ' ELSE ' MINVALUE ' END, old.spared);
         ELSE
             limits := concat('RESTART ', old.last);
         END IF;"
    ));
    let body = format!(
        "{decide} EXECUTE pg_catalog.concat({}, limits);
         IF NOT is_in_use THEN PERFORM pg_catalog.setval({id}, old.last); END IF;",
        Literal(&format!("ALTER SEQUENCE {old} NO CYCLE "))
    );
    do_block("old record; is_in_use boolean; limits text;", &body)
}
