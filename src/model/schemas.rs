//! The names of the working schemas.
//!
//! A transform's *workspace*, `recast_ID`, holds its logs, functions and checkpoints. For each real
//! schema, `recast_ID_new_N` holds the shadows under their final names, and `recast_ID_old_N` takes
//! the old tables at the swap. A rehearsal has `recast_rehearsal_X_N`, and never commits them.

use uuid::Uuid;

use crate::sql::Ident;

/// All of them, as messages tell users to match them.
pub(crate) const GLOB: &str = "recast_*";

/// The last part of a version 7 UUID is its random one.
pub(crate) fn workspace(id: Uuid) -> Ident {
    Ident::new(format!("recast_{:012x}", id.as_u128() & 0xffff_ffff_ffff))
}

/// The start of the names of the shadows' schemas.
pub(crate) fn shadow_prefix(workspace: &Ident) -> String {
    format!("{}_new", workspace.as_str())
}

/// Stands in a plan for the schema that holds a transaction's new types and the like until the swap.
pub(crate) const MADE: &str = "recast_made_by_a_transaction";

/// The schema that [`MADE`] stands for.
pub(crate) fn made(workspace: &Ident) -> Ident {
    Ident::new(format!("{}_made", shadow_prefix(workspace)))
}

/// The start of the names of the old tables' schemas.
pub(crate) fn retired_prefix(workspace: &Ident) -> String {
    format!("{}_old", workspace.as_str())
}

/// Stands in a plan for the schema that takes what a transaction drops, if its old tables are kept.
pub(crate) const GONE: &str = "recast_dropped_by_a_transaction";

/// The schema that [`GONE`] stands for.
pub(crate) fn gone(workspace: &Ident) -> Ident {
    Ident::new(format!("{}_gone", retired_prefix(workspace)))
}

/// The id of the way back from a change. Its workspace is made before its row, and is known for
/// that change's by the first eight digits of its name.
pub(crate) fn way_back(id: Uuid) -> Uuid {
    Uuid::from_u128(id.as_u128() & !0xffff | id.as_u128().wrapping_add(1) & 0xffff)
}

/// The start of the names of one rehearsal's schemas.
pub(crate) fn rehearsal_prefix() -> String {
    format!("recast_rehearsal_{}", Uuid::new_v4().as_fields().0)
}

/// A query or a regular expression, with a pattern in place of each placeholder. `@WORKSPACE@`
/// captures the end of the change's id, and `@SHADOW@` or `@RETIRED@` may follow it.
pub(crate) fn expand(text: &str) -> String {
    text.replace("@ANY@", "@WORKSPACE@(?:_|$)")
        .replace("@WORKSPACE@", "recast_([0-9a-f]{12})")
        .replace("@SHADOW@", "_new_(?:[0-9]+|made)")
        .replace("@RETIRED@", "_old_(?:[0-9]+|gone)")
        .replace("@REHEARSAL@", "recast_rehearsal_")
}

/// A regular expression for every schema of every transform.
pub(crate) fn any() -> String {
    expand("^@ANY@")
}
