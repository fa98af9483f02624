//! Takes away from a failing case whatever it fails without.

use std::ops::Range;

use super::model::{Layout, Model};
use crate::conformance::{Moment, Route};

/// A case that still fails, and that no single step makes smaller.
pub async fn shrink(mut model: Model, mut fails: impl AsyncFnMut(&Model) -> bool) -> Model {
    // A try takes seconds, and different steps often lead to the same case.
    let mut passed = Vec::new();
    'smaller: loop {
        for candidate in candidates(&model) {
            // With nothing that rewrites the table, it would no longer be a transform.
            if candidate == model || passed.contains(&candidate) || !candidate.actions().any(|action| action.rewrites) {
                continue;
            }
            if fails(&candidate).await {
                model = candidate;
                continue 'smaller;
            }
            passed.push(candidate);
        }
        return model;
    }
}

/// The longest steps come first.
fn candidates(model: &Model) -> Vec<Model> {
    let count = model.parts.len();
    let mut candidates = Vec::new();
    for length in std::iter::successors(Some(count.div_ceil(2)), |&length| (length > 1).then_some(length / 2)) {
        let starts = (0..count).step_by(length).rev();
        candidates.extend(starts.map(|start| without(model, start..start + length)));
    }
    candidates.push(Model { layout: Layout::Single, ..model.clone() });
    candidates.push(Model { moment: Moment::Held, ..model.clone() });
    candidates.push(Model { route: Route::Alone, ..model.clone() });
    let needs_block = model.steps().next().is_some() || model.extras().next().is_some();
    candidates.push(Model { is_block: needs_block, ..model.clone() });
    candidates.push(Model { rows: model.rows.min(3), ..model.clone() });
    candidates
}

/// The case without the parts in these places, and without those that need them.
fn without(model: &Model, places: Range<usize>) -> Model {
    let mut smaller = Model { parts: Vec::new(), ..model.clone() };
    for (place, part) in model.parts.iter().enumerate() {
        let is_kept = |id: &usize| smaller.parts.iter().any(|kept| kept.id == *id);
        if !places.contains(&place) && part.needs.iter().all(is_kept) {
            smaller.parts.push(part.clone());
        }
    }
    smaller
}
