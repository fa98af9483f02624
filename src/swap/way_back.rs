//! What a swap does for the way back from it, and what the swap of a way back does beside its tables.

use super::{History, SwapStep};
use crate::db::{pinned_plpgsql, run_each};
use crate::model::{Direction, Edit, Reversal, SHAPE, Thing, Workspace, schemas};
use crate::sql::{Ident, Literal, Name, Path, list, relation_constants, splice};
use crate::sync::{SyncSet, do_block};

/// The way back from a swap that is yet to commit.
pub(crate) struct Successor {
    pub space: Workspace,
    pub set: SyncSet,
}

impl Successor {
    /// Each new table's shape at the swap, by which a later change of it shows.
    pub fn shapes(workspace: &Ident) -> Name {
        Name::new(workspace, "shapes")
    }

    /// The steps that need no strong lock. The old tables still have the real names.
    pub(super) fn before(&self, space: &Workspace) -> Vec<SwapStep> {
        let own = &self.space.schema;
        let shapes = format!("CREATE TABLE {} (oid oid, shape pg_catalog.text)", Self::shapes(&self.space.schema));
        let logs =
            [format!("CREATE SCHEMA {own}"), shapes, self.set.create_stashes(), space.on_shadows([self.set.create()])];
        let routines = space.blueprint.reversal.iter().flat_map(|reversal| &reversal.routines).enumerate();
        let routines = routines.map(|(number, routine)| match space.direction {
            Direction::Forward => Reversal::define_routine(own, number, &aim_at_new_sequences(space, routine)),
            Direction::Back(_) => String::new(),
        });
        // If the old tables' schemas cannot be handed over, that must show while the swap can still fail.
        let rehearse = |(real, retired): (&Ident, &Ident)| {
            let shadows = self.space.shadows.scratch_schema(real)?;
            Some(format!("ALTER SCHEMA {retired} RENAME TO {shadows}; ALTER SCHEMA {shadows} RENAME TO {retired}"))
        };
        vec![
            SwapStep::new("make the way back's logs", logs),
            SwapStep::new("make its formulas", routines),
            SwapStep::new("try to hand the old tables' schemas over", space.retired.schemas().filter_map(rehearse)),
        ]
    }

    /// The last step of the swap. Its own statements, or the event triggers that they fire, may have changed a new table.
    pub(super) fn require_shapes(&self) -> SwapStep {
        let check = pinned_plpgsql(&format!(
            "IF EXISTS (SELECT FROM {} c WHERE c.shape <> ({SHAPE})) THEN
                 RAISE object_not_in_prerequisite_state
                 USING MESSAGE = 'cannot keep the old tables, since the swap itself has changed a new one';
             END IF;",
            Self::shapes(&self.space.schema)
        ));
        SwapStep::new("require that the old tables can follow", [do_block("", &check)])
    }

    /// The steps that follow the exchange of the tables.
    pub(super) fn under_locks(&self, space: &Workspace) -> Vec<SwapStep> {
        let note = pinned_plpgsql(&format!(
            "INSERT INTO {} SELECT c.oid, ({SHAPE}) FROM pg_class c WHERE c.oid IN ({});",
            Self::shapes(&self.space.schema),
            list(self.space.blueprint.source.table_oids())
        ));
        let routines = match &space.direction {
            Direction::Forward => 0..0,
            Direction::Back(reversal) => 0..reversal.routines.len(),
        };
        let hand_over = |number| {
            format!("ALTER FUNCTION {} SET SCHEMA {}", Reversal::routine(&space.schema, number), self.space.schema)
        };
        vec![
            SwapStep::new("capture the new tables' writes", [self.set.start_links(), do_block("", &note)]),
            SwapStep::new("hand the formulas over", routines.map(hand_over)),
        ]
    }
}

/// A sequence that the change makes is still beside the shadows.
fn aim_at_new_sequences(space: &Workspace, routine: &str) -> String {
    let (target, survivors) = (&space.blueprint.target, &space.blueprint.surviving_sequences);
    let aim = |(path, span): (Path, _)| {
        let name = Name { schema: path.schema?, name: path.name };
        let is_new = target.sequence(&name).is_some() && !survivors.contains(&name);
        is_new.then(|| (span, Literal(&space.shadow(&name).to_string()).to_string()))
    };
    splice(routine, relation_constants(routine).into_iter().filter_map(aim))
}

/// The old tables still have their columns' privileges, which may since have been revoked from the new ones.
pub(super) fn strip_column_grants(space: &Workspace) -> Option<String> {
    let Direction::Back(_) = space.direction else { return None };
    Some(run_each(&format!(
        "SELECT DISTINCT format('REVOKE ALL (%I) ON %s FROM %s CASCADE', attname, attrelid::regclass,
                                CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
         FROM pg_attribute, aclexplode(attacl) WHERE attrelid IN ({}) AND attnum > 0 AND NOT attisdropped",
        list(space.shadow_tables().iter().map(Name::regclass))
    )))
}

fn drops_something(space: &Workspace) -> bool {
    space.blueprint.edits().any(|edit| matches!(edit, Edit::Drop(_)))
}

pub(super) fn create_gone(space: &Workspace) -> Option<String> {
    drops_something(space).then(|| format!("CREATE SCHEMA {}", schemas::gone(&space.schema)))
}

/// With CASCADE, since the old tables and these objects may use each other. [`require_unused`] has ruled out any other user.
pub(super) fn drop_gone(space: &Workspace) -> Option<String> {
    drops_something(space).then(|| format!("DROP SCHEMA IF EXISTS {} CASCADE", schemas::gone(&space.schema)))
}

/// A way back's edits. Those of the change itself are its own statements.
pub(super) fn undo_edits(space: &Workspace) -> Vec<String> {
    let Direction::Back(reversal) = &space.direction else { return Vec::new() };
    let (made, gone) = (schemas::made(&space.schema), schemas::gone(&space.schema));
    let statement = |edit: &Edit| match edit {
        Edit::Make(Thing { kind, name }) => format!("ALTER {kind} {made}.{} SET SCHEMA {}", name.name, name.schema),
        Edit::Drop(thing) => thing.move_to(&gone),
        Edit::Rename(thing, to) => format!("ALTER {} {} RENAME TO {to}", thing.kind, thing.name),
        Edit::Alter { sql, .. } => sql.clone(),
        Edit::History(_) => String::new(),
    };
    let histories = History::all(space, &space.schema);
    reversal.edits.iter().map(statement).chain(histories.iter().map(History::take_back)).collect()
}

/// Fails as DROP would, if anything of the user's uses what has only been moved aside.
pub(super) fn require_unused(space: &Workspace) -> Option<String> {
    let find = schemas::expand(include_str!("users.sql"))
        .replace("@GONE@", &Literal(schemas::gone(&space.schema).as_str()).to_string());
    let body = format!(
        "{} IF complaint IS NOT NULL THEN RAISE dependent_objects_still_exist USING MESSAGE = complaint; END IF;",
        pinned_plpgsql(&format!("complaint := ({find});"))
    );
    drops_something(space).then(|| do_block("complaint pg_catalog.text;", &body))
}
