//! Finds the index or constraint that does not suit a column's new type, which the server does not name.

use super::Rehearsal;
use crate::db::Session;
use crate::model::Object;
use crate::plan::resolved::Resolved;
use crate::{Error, Result};

/// Each costs one more rehearsal.
const MOST_SUSPECTS: usize = 32;

impl Rehearsal {
    /// The error, naming the object without which the statements do not raise it.
    pub(super) async fn blame(&self, session: &mut Session, all: &[Resolved<'_>], error: Error) -> Result<Error> {
        let late = self.in_the_way_of_retyping();
        let uses_retyped = |object: &&Object| {
            let mut dependents = self.scope.dependents.iter();
            dependents.any(|dependent| dependent.oid == object.oid && dependent.uses_any(&self.request.retyped))
        };
        let suspects = self.source.objects.iter().filter(uses_retyped).filter(|object| !late.contains(object));
        session.execute("SAVEPOINT blame").await?;
        // The suspects stay dropped, since two of them may raise the same error.
        for suspect in suspects.take(MOST_SUSPECTS) {
            let Some(drop) = &suspect.drop else { continue };
            if self.replica.attempt(session, vec![drop.clone()]).await?.is_some() {
                continue;
            }
            session.execute("SAVEPOINT trial").await?;
            let again = self.perform_once(session, all, &late).await.err();
            session.undo("trial").await?;
            if again.is_none_or(|again| again.sqlstate() != error.sqlstate()) {
                return session.undo("blame").await.map(|()| error.raised_by(&suspect.label));
            }
        }
        session.undo("blame").await.map(|()| error)
    }
}
