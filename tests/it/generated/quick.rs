//! Chooses the few seeds that every run of the tests judges.

use super::extras::{Extra, MOVES, THEMES};
use super::generate::generate;
use super::model::{Layout, Model};
use super::values::TOASTED;
use super::writes::{ISOLATION_LEVELS, Statement};
use crate::conformance::{Moment, Route};

/// The seeds below this one are the candidates.
const CANDIDATES: u64 = 1500;
/// A block with more themes takes a debug build too long to plan. `scripts/generate` has such blocks.
const MOST_THEMES: usize = 2;
const FEATURES: [&str; 20] = [
    "no key",
    "a composite key",
    "partitions",
    "nested partitions",
    "inheritance",
    "a row that changes partition",
    "a key update",
    "a unique swap",
    "a unique swap in one statement",
    "equal rows",
    "a volatile column",
    "TOAST",
    "an update of TOAST",
    "a delete",
    "an upsert",
    "COPY",
    "--together",
    "a block that fills",
    "a block that deletes",
    "a value that does not convert",
];

/// Seeds that between them have each feature and each isolation level, with the writes at each moment,
/// each theme of a block with the writes in flight, a block that may be refused, and each other route.
pub fn quick_seeds() -> Vec<u64> {
    let models: Vec<Model> =
        (0..CANDIDATES).map(generate).filter(|model| model.extras().count() <= MOST_THEMES).collect();
    let alone = || models.iter().filter(|model| model.route == Route::Alone);
    let mut chosen = Vec::new();
    for moment in [Moment::Held, Moment::Cutover] {
        // A block that may be refused need not meet its writes.
        let candidates: Vec<_> = alone().filter(|model| model.moment == moment && !model.may_be_refused()).collect();
        cover([FEATURES.as_slice(), &ISOLATION_LEVELS].concat(), &candidates, has, &mut chosen);
    }
    let mut themes: Vec<&str> = THEMES.iter().chain(&MOVES).map(|theme| theme.name).collect();
    themes.retain(|theme| !chosen.iter().any(|model| has_theme(model, theme)));
    cover(themes, &alone().collect::<Vec<_>>(), has_theme, &mut chosen);

    let refusable = alone().find(|model| model.has_early_unknown() && !model.must_fail());
    chosen.push(refusable.expect("no seed has an unknown effect before a slow statement"));
    for route in &Route::ALL[1..] {
        let must_run = |model: &&Model| model.route == *route && !model.must_fail() && !model.may_be_refused();
        let richest = models.iter().filter(must_run).max_by_key(|model| model.extras().count());
        chosen.push(richest.unwrap_or_else(|| panic!("no seed goes by the route {route:?}")));
    }
    let mut seeds: Vec<u64> = chosen.iter().map(|model| model.seed).collect();
    seeds.sort_unstable();
    seeds.dedup();
    seeds
}

/// Chooses few candidates that have all that is missing.
fn cover<'a>(
    mut missing: Vec<&str>,
    candidates: &[&'a Model],
    has: fn(&Model, &str) -> bool,
    chosen: &mut Vec<&'a Model>,
) {
    while !missing.is_empty() {
        let gain = |model: &Model| missing.iter().filter(|feature| has(model, feature)).count();
        let best = candidates.iter().filter(|model| gain(model) > 0).max_by_key(|model| gain(model));
        let best = best.unwrap_or_else(|| panic!("no seed gives {missing:?}"));
        missing.retain(|feature| !has(best, feature));
        chosen.push(best);
    }
}

/// A theme counts only in a block that must run, unless the theme by itself allows a refusal.
fn has_theme(model: &Model, name: &str) -> bool {
    let counts = |extra: &Extra| !model.may_be_refused() || extra.theme.unknown.is_some();
    !model.must_fail() && model.rows > 0 && model.extras().any(|extra| extra.theme.name == name && counts(extra))
}

fn has(model: &Model, feature: &str) -> bool {
    // A change that fails, or writes that find no row, show little of anything else.
    if model.must_fail() || model.rows == 0 {
        return model.must_fail() && feature == "a value that does not convert";
    }
    let kept = || model.writes().filter(|write| write.is_kept());
    let writes = |is_wanted: fn(&Statement) -> bool| kept().any(|write| is_wanted(&write.statement));
    let key_columns = model.columns().filter(|column| column.is_key).count();
    match feature {
        "no key" => key_columns == 0,
        "a composite key" => key_columns > 1,
        "partitions" => matches!(model.layout, Layout::Range | Layout::Hash),
        "nested partitions" => model.layout == Layout::Nested,
        "inheritance" => model.layout == Layout::Inherited,
        "a row that changes partition" => model.layout.is_partitioned() && writes(|sql| *sql == Statement::Move),
        "a key update" => writes(|sql| matches!(sql, Statement::Update(column) if column.is_key)),
        "a unique swap" => writes(|sql| matches!(sql, Statement::Swap(_))),
        "a unique swap in one statement" => writes(|sql| matches!(sql, Statement::SwapAtOnce(_))),
        "equal rows" => writes(|sql| *sql == Statement::Duplicate),
        "a volatile column" => model.actions().any(|action| action.draws),
        "TOAST" => model.columns().any(|column| *column.kind == TOASTED) && writes(|sql| *sql == Statement::Move),
        "an update of TOAST" => writes(|sql| matches!(sql, Statement::Update(column) if *column.kind == TOASTED)),
        "a delete" => writes(|sql| *sql == Statement::Delete),
        "an upsert" => writes(|sql| matches!(sql, Statement::Upsert(_))),
        "COPY" => writes(|sql| *sql == Statement::Copy),
        "--together" => !model.is_block && model.companions().next().is_some(),
        "a block that fills" => model.steps().any(|sql| sql.contains("UPDATE")),
        "a block that deletes" => model.steps().any(|sql| sql.contains("DELETE")),
        level => kept().any(|write| write.isolation == level),
    }
}
