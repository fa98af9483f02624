//! The SQL of a swap, as a reviewer reads it. `tests/snapshots/README.md` describes the files.

use expect_test::expect_file;

use super::*;
use crate::sync::tests::{distributed, orders, workspace};

fn swap(mode: SwapMode) -> Swap {
    let space = workspace(orders());
    Swap::new(&space, &SyncSet::of(&space, false), mode, Duration::from_millis(200))
}

#[test]
fn an_exact_swap_replays_nothing() {
    expect_file!["../../tests/snapshots/swap/exact.sql"].assert_eq(&swap(SwapMode::Exact).to_string());
}

#[test]
fn a_guarded_swap_differs_only_in_its_replay_and_its_guard() {
    let exact = swap(SwapMode::Exact).to_string();
    let mut steps = swap(SwapMode::Guarded).under_locks;
    steps.retain(|step| !exact.contains(&step.to_string()));
    expect_file!["../../tests/snapshots/swap/guarded.sql"].assert_eq(&script(&steps));
}

#[test]
fn what_follows_the_swap_validates_and_never_cascades() {
    let space = workspace(orders());
    let validate = SwapStep::new("validate", validation(&space).iter().map(ToString::to_string));
    let drop = SwapStep::new("drop the old tables", drop_retired(&space));
    expect_file!["../../tests/snapshots/swap/after.sql"].assert_eq(&script(&[validate, drop]));
}

#[test]
fn a_swap_of_shards_guards_them_before_the_locks() {
    let space = workspace(distributed());
    let swap = Swap::new(&space, &SyncSet::of(&space, false), SwapMode::Guarded, Duration::from_millis(200));
    expect_file!["../../tests/snapshots/swap/distributed.sql"].assert_eq(&swap.to_string());
}
