//! Judges cases that are made from seeds. `scripts/generate` runs many more.

mod extras;
mod generate;
mod model;
mod quick;
mod shrink;
mod values;
mod writes;

use futures_util::{StreamExt, stream};

use crate::conformance::{AT_ONCE, Failure, Fault, Moment, judge};
use crate::support::Db;
use generate::generate;
use model::{Layout, Model};
use shrink::shrink;

/// The seeds that `scripts/generate` asks for, or else the quick ones.
fn seeds() -> Vec<u64> {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    match (number("GENERATE_SEED"), number("GENERATE_COUNT")) {
        (Some(first), Some(count)) => (first..first + count).collect(),
        _ => quick::quick_seeds(),
    }
}

async fn judge_model(model: &Model) -> Result<(), Failure> {
    judge(&model.case(), &[model.route]).await
}

#[tokio::test]
async fn generated_cases_end_up_as_after_plain_ddl() {
    let _server = Db::new("").await;
    let verdicts = stream::iter(seeds()).map(async |seed| {
        let model = generate(seed);
        let (verdict, route) = (judge_model(&model).await, model.route.name());
        println!("seed {seed}, {route}: {}", verdict.as_ref().map_or_else(Failure::to_string, |()| "ok".into()));
        verdict.err().map(|failure| (seed, failure))
    });
    let verdicts: Vec<_> = verdicts.buffer_unordered(AT_ONCE).collect().await;
    let mut failures: Vec<_> = verdicts.into_iter().flatten().collect();
    failures.sort_by_key(|(seed, _)| *seed);

    // Shrinking takes dozens of runs, and one fault in the product tends to fail many seeds.
    let Some((seed, failure)) = failures.first() else { return };
    let mut model = generate(*seed);
    // Each try at a case that hangs would take all of the harness's patience.
    if std::env::var("SHRINK").as_deref() != Ok("no") && failure.fault != Fault::Panicked {
        let fails_alike = async |model: &Model| judge_model(model).await.is_err_and(|new| new.fault == failure.fault);
        model = shrink(model, fails_alike).await;
    }
    let seeds: Vec<_> = failures.iter().map(|(seed, _)| seed).collect();
    panic!("seeds {seeds:?} fail. Seed {seed} gives {failure}\nAs a file for tests/cases:\n\n{model}");
}

#[tokio::test]
async fn shrinking_keeps_what_a_failure_needs_and_leaves_a_case_that_runs() {
    let _server = Db::new("").await;
    let fails = |model: &Model| ["COPY ", "CREATE INDEX"].iter().all(|text| model.to_string().contains(text));
    let mut shrunk = Vec::new();
    for model in (0..100).map(generate).filter(fails) {
        let small = shrink(model, async |model| fails(model)).await;
        // The write, the index and its column, and an action with what it needs.
        assert!(fails(&small) && small.parts.len() <= 5, "{small}");
        assert!(small.writes().count() == 1 && small.actions().count() == 1, "{small}");
        assert!(small.layout == Layout::Single && small.moment == Moment::Held && small.rows <= 3, "{small}");
        shrunk.push(small);
    }
    assert!(shrunk.len() > 5);
    for small in &shrunk[..2] {
        judge_model(small).await.unwrap_or_else(|failure| panic!("{failure}\n{small}"));
    }
}
