//! The objects that must not exist while the statements run, and are made again after them: whatever
//! would make the server refuse to retype a column, and whatever rests on that.

use std::collections::BTreeSet;

use crate::db::Session;
use crate::model::{Definition, Object, Request};
use crate::schema::{Dependent, Scope};
use crate::sql::{Name, Space, list, mentions};
use crate::{Error, Result};

/// In the order in which they are made. With `defer_keys`, the retyped columns' foreign keys are among them.
pub(super) fn objects(source: &Definition, scope: &Scope, request: &Request, defer_keys: bool) -> Vec<Object> {
    let is_late = |dependent: &&Dependent| {
        let blocks = request.rebuild_views && dependent.blocks_retyping();
        let is_deferred = defer_keys && dependent.references.is_some();
        dependent.uses_any(&request.retyped) && (blocks || is_deferred)
    };
    let mut oids: BTreeSet<u32> = scope.dependents.iter().filter(is_late).map(|dependent| dependent.oid).collect();
    if oids.is_empty() {
        return Vec::new();
    }
    oids.extend(&scope.remade_views);
    let rules = scope.dependents.iter().filter(|dependent| dependent.defines_view && oids.contains(&dependent.oid));
    let views: Vec<u32> = rules.filter_map(|rule| Some(rule.host?.0)).collect();
    oids.extend(views);
    loop {
        let more = resting_on(source, &oids);
        if more.is_empty() {
            return source.objects.iter().filter(|object| oids.contains(&object.oid)).cloned().collect();
        }
        oids.extend(more);
    }
}

/// The other objects that belong to a view or function among `oids`, or name one.
fn resting_on(source: &Definition, oids: &BTreeSet<u32>) -> Vec<u32> {
    let (late, others): (Vec<&Object>, Vec<&Object>) =
        source.objects.iter().partition(|object| oids.contains(&object.oid));
    let names: Vec<&(Space, Name)> =
        late.into_iter().filter(|object| object.is_free()).filter_map(|object| object.name.as_ref()).collect();
    let rests_on_late = |object: &&Object| {
        let host = object.host.iter().map(|host| (Space::Relation, host.clone()));
        let mentioned = object.create.iter().flat_map(|sql| mentions(sql));
        host.chain(mentioned).any(|name| names.contains(&&name))
    };
    others.into_iter().filter(rests_on_late).map(|object| object.oid).collect()
}

/// The error with a hint at all that `--rebuild-views` would make again, if that would help.
pub(super) async fn suggest_rebuild(
    session: &mut Session,
    scope: &Scope,
    request: &Request,
    error: Error,
) -> Result<Error> {
    if scope.users_of(&request.retyped).next().is_none() {
        return Ok(error);
    }
    let wider = Scope::find(session, &Request { rebuild_views: true, ..request.clone() }).await?;
    let is_remade = |dependent: &Dependent| {
        dependent.defines_view && dependent.host.is_some_and(|(view, _)| wider.remade_views.contains(&view))
    };
    let users = scope.users_of(&request.retyped);
    let views = wider.dependents.iter().filter(|dependent| is_remade(dependent));
    let labels: BTreeSet<&str> = users.chain(views).map(|dependent| dependent.label.as_str()).collect();
    Ok(error.with_hint(format!("Pass --rebuild-views to make these again in the cutover: {}.", list(labels))))
}
