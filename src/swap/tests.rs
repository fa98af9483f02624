//! The SQL of a swap, as a reviewer reads it. `UPDATE_EXPECT=1 cargo test --lib` writes the files again.
//!
//! `orders.json` is the stored blueprint of a key that becomes `bigint`. Its table has an identity,
//! a serial column, a comment, a grant, a trigger, a view, and a foreign key that refers to it.

use expect_test::expect_file;
use uuid::Uuid;

use super::*;

fn orders() -> Workspace {
    Workspace::new(Uuid::nil(), serde_json::from_str(include_str!("snapshots/orders.json")).unwrap()).unwrap()
}

fn swap(mode: Mode) -> Swap {
    let space = orders();
    Swap::new(&space, &SyncSet::of(&space, false), mode, Duration::from_millis(200))
}

#[test]
fn an_exact_swap_replays_nothing() {
    expect_file!["snapshots/exact.sql"].assert_eq(&swap(Mode::Exact).to_string());
}

#[test]
fn a_guarded_swap_differs_only_in_its_replay_and_its_guard() {
    let exact = swap(Mode::Exact).to_string();
    let mut steps = swap(Mode::Guarded).under_locks;
    steps.retain(|step| !exact.contains(&step.to_string()));
    expect_file!["snapshots/guarded.sql"].assert_eq(&script(&steps));
}

#[test]
fn what_follows_the_swap_validates_and_never_cascades() {
    let space = orders();
    let validate = Step::new("validate", validation(&space).iter().map(ToString::to_string));
    let drop = Step::new("drop the old tables", drop_retired(&space));
    expect_file!["snapshots/after.sql"].assert_eq(&script(&[validate, drop]));
}
