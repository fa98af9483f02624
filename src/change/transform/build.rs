//! Makes the shadows' constraints, indexes and views, and keeps a journal of what it has made.

use std::collections::BTreeSet;

use futures_util::future::try_join_all;
use parking_lot::Mutex;
use serde_json::json;
use sqlx::types::Json;

use super::Transform;
use super::pieces::{Piece, fill, pieces_of};
use crate::Result;
use crate::db::{Session, pinned};
use crate::model::Stage;
use crate::runtime::forecast::{COPIED, INDEXED};
use crate::schema::{close_schemas, open_schemas};
use crate::sql::{Literal, list};
use crate::sync;

impl Transform<'_> {
    pub(super) async fn build(&self, session: &mut Session) -> Result<()> {
        self.job.status.set_percent(COPIED);
        self.job.status.forecast.lock().set_work_left(self.work_left(1.0));
        // The chunks come from different snapshots, so a row that moved may be there twice until now.
        sync::catch_up_unindexed(&self.job, session, &self.set).await?;
        self.make(session, Stage::Early).await?;
        self.vacuum_copied_rows(session).await?;
        self.make(session, Stage::Index).await?;
        let tables = self.space.blueprint.target.tables.iter().filter(|table| table.bound.is_none());
        let analyze = format!("ANALYZE {}", list(tables.map(|table| self.space.shadow(&table.name))));
        self.job.transact(session, &analyze).await?;
        if pieces_of(&self.space, Stage::Derived).next().is_some() {
            self.complete_shadows(session).await?;
            self.make(session, Stage::Derived).await?;
        }
        self.job.status.set_percent(INDEXED);
        Ok(())
    }

    /// A materialized view is filled from the shadows, which must then lack no row.
    async fn complete_shadows(&self, session: &mut Session) -> Result<()> {
        self.catch_up(session).await?;
        session.execute(&self.job.begin_snapshot()).await?;
        sync::replay_to_snapshot(session, &self.set).await?;
        session.execute("COMMIT").await.map(drop)
    }

    /// A materialized view that the transaction makes must not be as old as a hold was long.
    pub(super) async fn refresh_new_views(&self, session: &mut Session) -> Result<()> {
        let (space, schemas) = (&self.space, self.space.shadows.scratch_schemas());
        if self.has_fresh_views || space.blueprint.block.as_ref().is_none_or(|rest| rest.new_views.is_empty()) {
            return Ok(());
        }
        self.complete_shadows(session).await?;
        let fills =
            space.on_shadows(space.blueprint.objects().map(|object| fill(space, object)).filter(|sql| !sql.is_empty()));
        let refresh = format!("{}; {fills} {}", open_schemas(&schemas), close_schemas(&schemas));
        self.job.within_disk(self.job.transact(session, &refresh)).await
    }

    /// Makes what the stage still lacks.
    pub(super) async fn make(&self, session: &mut Session, stage: Stage) -> Result<()> {
        let missing = self.missing(session, stage).await?;
        if missing.is_empty() {
            return Ok(());
        }
        self.job.within_disk(self.make_pieces(session, stage, missing)).await
    }

    /// The index builds run side by side, and then the rest at once.
    async fn make_pieces(&self, session: &mut Session, stage: Stage, pieces: Vec<Piece>) -> Result<()> {
        let (builds, rest): (Vec<Piece>, Vec<Piece>) = pieces.into_iter().partition(|piece| piece.is_build);
        let total = builds.len();
        let mut helpers = try_join_all((1..self.index_builders(total)).map(|_| self.job.session())).await?;
        let queue = Mutex::new(builds.into_iter().enumerate());
        let sessions = helpers.iter_mut().chain([&mut *session]);
        try_join_all(sessions.map(|session| self.build_indexes(session, &queue, total))).await?;
        match stage {
            _ if rest.is_empty() => Ok(()),
            // It alters the shadows, and is quick.
            Stage::Index => {
                self.job.transact_between_dumps(session, &self.space.shadow_tables(), &self.make_all(&rest)).await
            }
            // One at a time, so that a view whose query fails can be named.
            Stage::Derived => {
                for piece in &rest {
                    let made = self.job.transact(session, &self.make_all(std::slice::from_ref(piece))).await;
                    made.map_err(|error| error.raised_by(&piece.label))?;
                }
                Ok(())
            }
            _ => self.job.transact(session, &self.make_all(&rest)).await,
        }
    }

    pub(super) async fn missing(&self, session: &mut Session, stage: Stage) -> Result<Vec<Piece>> {
        let made: BTreeSet<String> = self.made(session).await?.into_iter().map(|piece| piece.sql).collect();
        Ok(pieces_of(&self.space, stage).filter(|piece| !made.contains(&piece.sql)).collect())
    }

    /// The statements that make every piece of one stage.
    pub(super) fn make_stage(&self, stage: Stage) -> String {
        self.make_all(&pieces_of(&self.space, stage).collect::<Vec<_>>())
    }

    pub(super) fn make_all(&self, pieces: &[Piece]) -> String {
        let schemas = self.space.shadows.scratch_schemas();
        let statements: String = pieces.iter().map(|piece| self.journalled(piece)).collect();
        format!("{}; {statements} {}", open_schemas(&schemas), close_schemas(&schemas))
    }

    async fn build_indexes(
        &self,
        session: &mut Session,
        queue: &Mutex<impl Iterator<Item = (usize, Piece)>>,
        total: usize,
    ) -> Result<()> {
        let next = || queue.lock().next();
        let (all, verification) = (self.work_left(1.0), self.work_left(0.0));
        while let Some((index, piece)) = next() {
            let turn = self.job.await_turn(session).await?;
            self.job.status.set_percent(COPIED + (INDEXED - COPIED) * index as f64 / total as f64);
            // A parallel build spends more in all than a serial one, so it gets only the jobs that would idle.
            let spare = if turn.is_sparing() { 0 } else { self.job.change.tuning.jobs.div_ceil(total - index) - 1 };
            let limit = pinned(&format!(
                "SELECT set_config(name, least(setting::int, {spare})::text, true)
                 FROM pg_settings WHERE name = 'max_parallel_maintenance_workers'"
            ));
            let built = self.job.transact(session, &format!("{limit}; {}", self.journalled(&piece))).await;
            built.map_err(|error| error.raised_by(&piece.label))?;
            let share_left = (total - index - 1) as f64 / total as f64;
            self.job.status.forecast.lock().set_work_left(verification + (all - verification) * share_left);
        }
        Ok(())
    }

    /// The journal, oldest first.
    pub(super) async fn made(&self, session: &mut Session) -> Result<Vec<Piece>> {
        let sql = format!("SELECT stage, statement, undo FROM {} ORDER BY position", self.space.own("made"));
        let rows: Vec<(Json<Stage>, String, String)> = session.rows(&sql).await?;
        let piece =
            |(Json(stage), sql, undo)| Piece { stage, sql, undo, is_build: false, label: String::new(), host: None };
        Ok(rows.into_iter().map(piece).collect())
    }

    fn journalled(&self, piece: &Piece) -> String {
        format!("{}\n; {}", piece.sql, self.note_made(piece))
    }

    pub(super) fn note_made(&self, Piece { stage, sql, undo, .. }: &Piece) -> String {
        let (journal, stage) = (self.space.own("made"), json!(stage).to_string());
        let values = list([&stage, sql, undo].map(|text| Literal(text)));
        format!("INSERT INTO {journal} (stage, statement, undo) VALUES ({values});")
    }

    pub(super) fn note_undone(&self, piece: &Piece) -> String {
        let (journal, sql) = (self.space.own("made"), Literal(&piece.sql));
        format!("DELETE FROM {journal} WHERE statement OPERATOR(pg_catalog.=) {sql};")
    }
}
