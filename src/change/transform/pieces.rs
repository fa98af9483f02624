//! All that is made on the shadows between their creation and the swap, with the way to undo each.

use crate::model::{Index, Object, POSITION, Stage, Table, Workspace};
use crate::sql::{Name, list};

/// One statement on the shadows, and the one that undoes it.
#[derive(Debug, Clone)]
pub(in crate::change) struct Piece {
    pub stage: Stage,
    pub sql: String,
    pub undo: String,
    /// Whether it is an index build, which can run beside others.
    pub is_build: bool,
    /// The object that it makes, for an error to name.
    pub label: String,
    /// The table that it is part of, by its real name.
    pub host: Option<Name>,
}

impl Piece {
    fn quick(object: &Object, sql: String) -> Self {
        let undo = object.drop.clone().unwrap_or_default();
        Self { stage: object.stage, sql, undo, is_build: false, label: object.label.clone(), host: object.host.clone() }
    }

    fn build(label: &str, table: &Name, sql: String, undo: String) -> Self {
        Self { stage: Stage::Index, sql, undo, is_build: true, label: label.to_owned(), host: Some(table.clone()) }
    }
}

/// In the order in which they can be made.
pub(in crate::change) fn pieces(space: &Workspace) -> Vec<Piece> {
    let mut pieces = Vec::new();
    let transfers = space.blueprint.numbered_transfers();
    for (number, transfer) in transfers.filter(|(_, transfer)| transfer.is_keyless()) {
        let table = transfer.route.fills.as_ref().unwrap_or(&transfer.table);
        let shadow = space.shadow(table);
        let index = Name::new(&shadow.schema, format!("{POSITION}_{number}_key"));
        // No index of a partitioned or distributed table is unique without the column that routes its rows.
        let routes_rows = |table: &Table| !table.holds_rows() || table.distribution.is_some();
        let unique = if transfer.joined.is_some() || space.blueprint.target.table(table).is_some_and(routes_rows) {
            ""
        } else {
            "UNIQUE "
        };
        let create = format!("CREATE {unique}INDEX {} ON {shadow} ({POSITION})", index.name);
        pieces.push(Piece::build("index of row positions", table, create, format!("DROP INDEX {index}")));
    }
    for object in space.objects_to_make() {
        let Some(create) = &object.create else { continue };
        match (object.stage, object.index()) {
            (Stage::Index, Some(index)) if !index.partitioned => pieces.extend(of_index(object, index, create)),
            (Stage::Early | Stage::Index | Stage::Derived, _) => {
                pieces.push(Piece::quick(object, create.clone() + &fill(space, object)))
            }
            (Stage::Outfit, _) if object.drop.is_some() => pieces.push(Piece::quick(object, create.clone())),
            _ => {}
        }
    }
    for piece in &mut pieces {
        piece.sql = space.shadows.to_scratch(&piece.sql);
        piece.undo = space.shadows.to_scratch(&piece.undo);
    }
    pieces
}

pub(in crate::change) fn pieces_of(space: &Workspace, stage: Stage) -> impl Iterator<Item = Piece> {
    pieces(space).into_iter().filter(move |piece| piece.stage == stage)
}

/// The build, and the quick statements that make a constraint of it.
fn of_index(object: &Object, index: &Index, create: &str) -> Vec<Piece> {
    let (Some((_, name)), Some(table)) = (&object.name, &object.host) else {
        return vec![Piece::quick(object, create.to_owned())];
    };
    let Some(build) = &index.build else {
        let undo = format!("ALTER TABLE {table} DROP CONSTRAINT IF EXISTS {}", name.name);
        return vec![Piece::build(&object.label, table, create.to_owned(), undo)];
    };
    let build = Piece::build(&object.label, table, build.clone(), format!("DROP INDEX IF EXISTS {name}"));
    if index.finish.is_empty() { vec![build] } else { vec![build, Piece::quick(object, index.finish.clone())] }
}

/// Fills a materialized view, if the real one is filled or the transaction would fill it. Its owner gets its rights on
/// the shadows only at the cutover, and nobody else can reach into their schemas.
pub(super) fn fill(space: &Workspace, object: &Object) -> String {
    let was_filled =
        || space.blueprint.source.objects.iter().any(|old| old.name == object.name && old.is_filled_view());
    let new_views = || space.blueprint.block.iter().flat_map(|rest| &rest.new_views);
    let is_filled =
        |view: &&Name| new_views().find(|(name, _)| name == *view).map_or_else(was_filled, |(_, is_filled)| *is_filled);
    let Some(view) = object.host.as_ref().filter(|view| object.is_view() && is_filled(view)) else {
        return String::new();
    };
    let all = format!("SELECT ON ALL TABLES IN SCHEMA {}", list(space.shadows.scratch_schemas()));
    format!("; GRANT {all} TO PUBLIC; REFRESH MATERIALIZED VIEW {view}; REVOKE {all} FROM PUBLIC; ANALYZE {view}")
}
