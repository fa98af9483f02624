//! Times the copy, the index builds and the verification of a sample, and scales them to the tables.

use serde_json::Value;
use sqlx::types::Json;
use tokio::time::Instant;

use super::{Preview, pieces_of};
use crate::Result;
use crate::db::Session;
use crate::model::Stage;
use crate::sql::{Name, list};
use crate::sync::digests;

/// The sample is this share of the tables, within these sizes.
const SHARE: f64 = 0.05;
const LEAST_BYTES: f64 = 32e6;
const MOST_BYTES: f64 = 256e6;
/// It is taken from this many places in each table.
const PLACES: i64 = 8;
/// What each job after the first adds to the speed, as measured in the benchmark.
const WORTH_OF_A_JOB: f64 = 0.2;
/// Planning, the registry, the swap and the cleanup.
const FIXED_SECONDS: f64 = 0.3;

pub(crate) struct Estimate {
    pub seconds: f64,
    pub disk_bytes: u64,
    pub wal_bytes: u64,
}

/// The sample in the shadows.
#[derive(Default)]
struct Sample {
    /// How many times as big the tables are.
    scale: f64,
    rows: f64,
    seconds: f64,
    wal_bytes: f64,
}

impl Preview<'_> {
    /// Where the change `copies` nothing, it builds only its new indexes, and reads the rows.
    pub async fn estimate(&self, session: &mut Session, copies: bool) -> Result<Estimate> {
        self.open(session, true).await?;
        let sample = self.copy_sample(session).await?;
        let shadows = Vec::from_iter(self.space.leaves().map(|table| self.space.shadow(&table.name)));
        let heap = sum_of(session, "pg_table_size", &shadows).await?;
        let index_seconds = self.build_indexes(session, copies).await?;
        let indexes = sum_of(session, "pg_indexes_size", &shadows).await?;
        let began = Instant::now();
        session.execute(&self.set.links.iter().map(|link| digests(link).1 + ";").collect::<String>()).await?;
        let read_seconds = began.elapsed().as_secs_f64();
        session.rollback().await?;

        // A sort costs more for each row, the more rows it has.
        let sorting = (sample.rows * sample.scale).max(2.0).ln() / sample.rows.max(2.0).ln();
        let tuning = &self.options.tuning;
        let (seconds, disk, wal) = if copies {
            let reads = if tuning.verify { 2.0 } else { 0.0 };
            let speed = 1.0 + WORTH_OF_A_JOB * (tuning.jobs - 1) as f64;
            let work = sample.seconds + index_seconds * sorting + reads * read_seconds;
            (work / speed, heap + indexes, sample.wal_bytes + indexes)
        } else {
            (index_seconds * sorting + read_seconds, indexes, indexes)
        };
        let scaled = |bytes: f64| (bytes * sample.scale) as u64;
        let seconds = FIXED_SECONDS + seconds * sample.scale;
        Ok(Estimate { seconds, disk_bytes: scaled(disk), wal_bytes: scaled(wal) })
    }

    async fn copy_sample(&self, session: &mut Session) -> Result<Sample> {
        let transfers = &self.space.blueprint.transfers;
        let tables = Vec::from_iter(transfers.iter().map(|transfer| transfer.table.clone()));
        let bytes = sum_of(session, "pg_table_size", &tables).await?;
        let share = ((bytes * SHARE).clamp(LEAST_BYTES, MOST_BYTES) / bytes.max(1.0)).min(1.0);
        let (mut sample, mut all_blocks, mut sampled_blocks) = (Sample::default(), 0, 0);
        for (transfer, link) in transfers.iter().zip(&self.set.links) {
            let blocks = Self::count_blocks(session, &transfer.table).await?;
            all_blocks += blocks;
            let stride = (blocks + PLACES - 1) / PLACES;
            for place in super::chunks(blocks, stride) {
                let range = place.start..place.end.min(place.start + (stride as f64 * share).ceil() as i64);
                sampled_blocks += range.end - range.start;
                let (insert, began) = (link.insert(&link.in_blocks(&range)), Instant::now());
                let explain =
                    format!("SET LOCAL enable_seqscan = off; EXPLAIN (ANALYZE, WAL, TIMING OFF, FORMAT JSON) {insert}");
                let Json(report): Json<Value> = session.scalar_as_user(&explain).await?;
                let figure = |path: &str| report.pointer(path).and_then(Value::as_f64).unwrap_or(0.0);
                sample.seconds += figure("/0/Execution Time") / 1000.0;
                sample.wal_bytes += figure("/0/Plan/WAL Bytes");
                sample.rows += figure("/0/Plan/Plans/0/Actual Rows");
                self.throttle(figure("/0/Plan/Plans/0/Actual Rows") as i64, began).await?;
            }
        }
        session.execute("SET LOCAL enable_seqscan = on; SET LOCAL max_parallel_workers_per_gather = 0").await?;
        Ok(Sample { scale: all_blocks.max(1) as f64 / sampled_blocks.max(1) as f64, ..sample })
    }

    /// Returns the seconds that it took.
    async fn build_indexes(&self, session: &mut Session, all: bool) -> Result<f64> {
        let new = Vec::from_iter(self.space.blueprint.objects().filter(|object| self.is_new_index(object)));
        let is_due = |label: &str| all || new.iter().any(|index| index.label == label);
        let builds = pieces_of(&self.space, Stage::Index).filter(|piece| piece.is_build && is_due(&piece.label));
        let sql: String = builds.map(|piece| piece.sql + "\n;").collect();
        let began = Instant::now();
        session.execute(&format!("SET LOCAL max_parallel_maintenance_workers = 0; {sql}")).await?;
        Ok(began.elapsed().as_secs_f64())
    }
}

async fn sum_of(session: &mut Session, measure: &str, tables: &[Name]) -> Result<f64> {
    let tables = list(tables.iter().map(Name::regclass));
    let query = format!("SELECT coalesce(sum({measure}(oid)), 0)::float8 FROM unnest(ARRAY[{tables}]::regclass[]) oid");
    session.scalar(&query).await
}
