//! Rehearses a recipe: it must end where its statement ends, with no scan under lock.

use crate::Result;
use crate::db::Session;
use crate::model::{Detail, Object, Recipe, Step};
use crate::plan::rehearsal::{Rehearsal, Work};
use crate::sql::Space;

/// `remainder` is the user's part, for the real tables and for the replica.
pub(super) async fn is_sound(
    session: &mut Session,
    rehearsal: &Rehearsal,
    recipe: &Recipe,
    remainder: Option<(String, String)>,
) -> Result<bool> {
    let aim = |sql: String| match &remainder {
        Some((real, aimed)) if *real == sql => aimed.clone(),
        _ => sql,
    };
    // The names that the recipe makes are the replica's too.
    let mut replica = rehearsal.replica.clone();
    for (space, name) in rehearsal.after.objects.iter().filter_map(|object| object.name.as_ref()) {
        replica.renamer.add(*space, name);
    }
    for step in &recipe.steps {
        if let Step::BuildIndex { index, .. } = step {
            replica.renamer.add(Space::Relation, index);
        }
        let is_brief = matches!(step, Step::Brief { .. });
        let first = if is_brief { rehearsal.observe(session).await? } else { Vec::new() };
        if let Some(error) = replica.attempt(session, step.statements(false).into_iter().map(aim).collect()).await? {
            tracing::debug!(%error, %step, "the recipe does not apply");
            return Ok(false);
        }
        if is_brief && Work::between(&first, &rehearsal.observe(session).await?).describe().is_some() {
            tracing::debug!(%step, "the recipe would scan under lock");
            return Ok(false);
        }
    }
    let result = rehearsal.replica.read(session, &rehearsal.source, &rehearsal.request, &[]).await?;
    // From PostgreSQL 18 on, a partition's new primary key marks its inherited NOT NULL as local too.
    let matters = |object: &Object| {
        let table = object.host.as_ref().and_then(|host| result.table(host));
        !matches!(&object.detail, Some(Detail::NotNull { column, .. })
            if table.is_some_and(|table| table.bound.is_some() && table.key.iter().any(|key| key.column == *column)))
    };
    let difference =
        result.first_missing_from(&rehearsal.after, matters).or(rehearsal.after.first_missing_from(&result, |_| true));
    tracing::debug!(?difference, "compared the recipe with the statement");
    Ok(difference.is_none())
}
