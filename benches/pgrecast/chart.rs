//! Draws `docs/benchmarks.svg` from the rows of times in `docs/benchmarks.md`.

use std::path::Path;

use crate::rig::Result;

const LABELS: f64 = 330.0;
/// The width of a bar whose ratio is 1.
const UNIT: f64 = 230.0;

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
