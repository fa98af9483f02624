//! Draws the charts of `docs/benchmarks.md`.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;
use std::time::Duration;

use crate::rig::Result;
use crate::workload::Sample;

const LABELS: f64 = 330.0;
/// The width of a bar whose ratio is 1.
const UNIT: f64 = 230.0;

/// Draws a bar for each of the page's rows of times.
pub fn draw() -> Result {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs");
    let page = std::fs::read_to_string(docs.join("benchmarks.md"))?;
    let row = |line: &str| match line.strip_prefix("| time, ")?.split('|').map(str::trim).collect::<Vec<_>>()[..] {
        [measure, _, baseline, ratio, _] => {
            Some((format!("{measure}, over {}", baseline.split(':').next()?), ratio.parse::<f64>().ok()?))
        }
        _ => None,
    };
    let rows: Vec<(String, f64)> = page.lines().filter_map(row).collect();
    let bar = |(index, (label, ratio)): (usize, &(String, f64))| {
        let (top, width) = (44 + 26 * index, ratio * UNIT);
        format!(
            "<text x='{}' y='{line}' text-anchor='end'>{label}</text>\
             <rect x='{LABELS}' y='{top}' width='{width:.0}' height='18' fill='#336791'/>\
             <text x='{}' y='{line}' fill='white'>{ratio:.2}</text>\n",
            LABELS - 8.0,
            LABELS + 6.0,
            line = top + 14
        )
    };
    let (height, one) = (54 + 26 * rows.len(), LABELS + UNIT);
    let svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='760' height='{height}' font-family='sans-serif' font-size='13'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='12' y='24' font-weight='bold'>pgrecast's time as a ratio (shorter is faster)</text>\n{}\
         <path d='M{one} 32V{height}' stroke='#c33' stroke-dasharray='4'/>\
         <text x='{one}' y='26' text-anchor='middle' fill='#c33'>the baseline</text>\n</svg>\n",
        rows.iter().enumerate().map(bar).collect::<String>()
    );
    Ok(std::fs::write(docs.join("benchmarks.svg"), svg)?)
}

const COLOURS: [&str; 3] = ["#336791", "#c33", "#e90"];
/// The plot's left edge, width and height.
const PLOT: (f64, f64, f64) = (70.0, 660.0, 240.0);
const BUCKET: f64 = 0.1;

/// Draws the slowest write of each tenth of a second, on a scale from 1 ms to 10 s. The last curve is ours.
pub fn draw_latencies(curves: &[(&str, Vec<Sample>)], change_begins: Duration) -> Result {
    let (left, width, height) = PLOT;
    let seconds = curves.iter().flat_map(|(_, samples)| samples).map(|sample| sample.due).max().unwrap_or_default();
    let x = |second: f64| left + width * second / seconds.as_secs_f64();
    let y = |milliseconds: f64| 50.0 + height * (1.0 - milliseconds.clamp(1.0, 1e4).log10() / 4.0);
    let mut marks = String::new();
    for (milliseconds, label) in [(1.0, "1 ms"), (1e1, "10 ms"), (1e2, "100 ms"), (1e3, "1 s"), (1e4, "10 s")] {
        let (top, end) = (y(milliseconds), left - 6.0);
        writeln!(
            marks,
            "<path d='M{left} {top}h{width}' stroke='#ddd'/><text x='{end}' y='{top}' dy='4' text-anchor='end'>{label}</text>"
        )?;
    }
    for second in (change_begins.as_secs()..=seconds.as_secs()).step_by(2) {
        let (place, label) = (x(second as f64), second - change_begins.as_secs());
        writeln!(marks, "<text x='{place:.0}' y='{}' text-anchor='middle'>{label} s</text>", height + 68.0)?;
    }
    for (index, ((name, samples), colour)) in curves.iter().rev().zip(COLOURS).enumerate().rev() {
        let mut slowest = BTreeMap::<u32, Duration>::new();
        for sample in samples {
            let worst = slowest.entry((sample.due.as_secs_f64() / BUCKET) as u32).or_default();
            *worst = sample.latency.max(*worst);
        }
        let point = |(bucket, worst): (&u32, &Duration)| {
            format!("{:.0},{:.0} ", x(f64::from(*bucket) * BUCKET), y(worst.as_secs_f64() * 1000.0))
        };
        let points: String = slowest.iter().map(point).collect();
        writeln!(marks, "<polyline points='{points}' fill='none' stroke='{colour}' stroke-width='1.5'/>")?;
        writeln!(marks, "<text x='{}' y='42' fill='{colour}' font-weight='bold'>{name}</text>", 70 + 110 * index)?;
    }
    let svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='760' height='320' font-family='sans-serif' font-size='13'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='12' y='20' font-weight='bold'>The slowest write of each tenth of a second, from the start of the change</text>\n\
         {marks}</svg>\n"
    );
    Ok(std::fs::write(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/latency.svg"), svg)?)
}
