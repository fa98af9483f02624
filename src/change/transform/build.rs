//! Makes the shadows' constraints, indexes and views, and keeps a journal of what it has made.

use std::sync::{Mutex, PoisonError};

use futures_util::future::try_join_all;
use serde_json::json;

use super::workspace::{POSITION, Workspace};
use super::{COPIED, INDEXED, Transform};
use crate::Result;
use crate::db::{Session, pinned};
use crate::model::{Detail, Object, Stage};
use crate::schema::{close_schemas, open_schemas};
use crate::sql::{Literal, list};

/// One statement on the shadows, and the one that undoes it.
#[derive(Debug, Clone)]
pub(super) struct Piece {
    pub stage: Stage,
    pub sql: String,
    pub undo: String,
    /// Whether it is an index build, which can run beside others.
    is_build: bool,
}

impl Transform<'_> {
    pub(super) async fn build(&self, session: &mut Session) -> Result<()> {
        self.job.status.set_percent(COPIED);
        // The chunks come from different snapshots, so a row that moved may be there twice until now.
        self.replay_unindexed(session).await?;
        self.make(session, Stage::Early).await?;
        self.make(session, Stage::Index).await?;
        let tables = self.space.blueprint.target.tables.iter().filter(|table| table.bound.is_none());
        self.job
            .transact(session, &format!("ANALYZE {}", list(tables.map(|table| self.space.shadow(&table.name)))))
            .await?;
        if self.space.pieces().iter().any(|piece| piece.stage == Stage::Derived) {
            self.catch_up(session).await?;
            self.make(session, Stage::Derived).await?;
        }
        self.job.status.set_percent(INDEXED);
        Ok(())
    }

    /// Makes what the stage still lacks: the index builds side by side, and then the rest at once.
    pub(super) async fn make(&self, session: &mut Session, stage: Stage) -> Result<()> {
        let made = self.made(session).await?;
        let is_wanted = |piece: &Piece| piece.stage == stage && !made.iter().any(|made| made.sql == piece.sql);
        let (builds, rest): (Vec<Piece>, Vec<Piece>) =
            self.space.pieces().into_iter().filter(is_wanted).partition(|p| p.is_build);

        let total = builds.len();
        let helpers = self.job.change.tuning.jobs.min(total).saturating_sub(1);
        let mut helpers = try_join_all((0..helpers).map(|_| self.job.session())).await?;
        let queue = Mutex::new(builds.into_iter().enumerate());
        try_join_all(
            helpers.iter_mut().chain([&mut *session]).map(|session| self.build_indexes(session, &queue, total)),
        )
        .await?;

        if rest.is_empty() {
            return Ok(());
        }
        let (schemas, statements) =
            (self.space.shadow_schemas(), rest.iter().map(|piece| self.space.journalled(piece)));
        let sql = format!("{}; {} {}", open_schemas(&schemas), statements.collect::<String>(), close_schemas(&schemas));
        self.job.transact(session, &sql).await
    }

    async fn build_indexes(
        &self,
        session: &mut Session,
        queue: &Mutex<impl Iterator<Item = (usize, Piece)>>,
        total: usize,
    ) -> Result<()> {
        let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
        while let Some((index, piece)) = next() {
            self.job.await_calm().await?;
            self.job.status.set_percent(COPIED + (INDEXED - COPIED) * index as f64 / total as f64);
            // A parallel build spends more in all than a serial one, so it gets only the jobs that would idle.
            let spare = self.job.change.tuning.jobs.div_ceil(total - index) - 1;
            let limit = pinned(&format!(
                "SELECT set_config(name, least(setting::int, {spare})::text, true)
                 FROM pg_settings WHERE name = 'max_parallel_maintenance_workers'"
            ));
            self.job.transact(session, &format!("{limit}; {}", self.space.journalled(&piece))).await?;
        }
        Ok(())
    }

    /// The journal, oldest first.
    pub(super) async fn made(&self, session: &mut Session) -> Result<Vec<Piece>> {
        let sql = format!("SELECT stage, statement, undo FROM {} ORDER BY position", self.space.own("made"));
        let rows: Vec<(sqlx::types::Json<Stage>, String, String)> = session.rows(&sql).await?;
        Ok(rows.into_iter().map(|(stage, sql, undo)| Piece { stage: stage.0, sql, undo, is_build: false }).collect())
    }
}

impl Workspace {
    /// All that is made between the shadows' creation and the cutover, in order.
    pub(super) fn pieces(&self) -> Vec<Piece> {
        let piece = |stage: Stage, sql: &str, undo: Option<&str>, is_build: bool| {
            let aim = |sql: &str| self.shadows.to_scratch(sql);
            Piece { stage, sql: aim(sql), undo: aim(undo.unwrap_or_default()), is_build }
        };
        let mut pieces = Vec::new();
        for (number, transfer) in
            self.blueprint.transfers.iter().enumerate().filter(|(_, transfer)| transfer.key.is_empty())
        {
            let (shadow, name) = (self.shadow(&transfer.table), format!("{POSITION}_{number}"));
            let (create, drop) = (
                format!("CREATE INDEX {name} ON {shadow} ({POSITION})"),
                format!("DROP INDEX {}.{name}", shadow.schema),
            );
            pieces.push(piece(Stage::Index, &create, Some(&drop), true));
        }
        for object in self.blueprint.objects().filter(|object| (Stage::Early..=Stage::Derived).contains(&object.stage))
        {
            match (&object.detail, object.name.as_ref().zip(object.host.as_ref()), &object.create) {
                (Some(Detail::Index(index)), Some(((_, name), table)), Some(create))
                    if object.stage == Stage::Index && !index.partitioned =>
                {
                    let Some(build) = &index.build else {
                        let drop = format!("ALTER TABLE {table} DROP CONSTRAINT IF EXISTS {}", name.name);
                        pieces.push(piece(object.stage, create, Some(&drop), true));
                        continue;
                    };
                    pieces.push(piece(object.stage, build, Some(&format!("DROP INDEX IF EXISTS {name}")), true));
                    pieces.extend(
                        (!index.finish.is_empty())
                            .then(|| piece(object.stage, &index.finish, object.drop.as_deref(), false)),
                    );
                }
                (.., Some(create)) => pieces.push(piece(
                    object.stage,
                    &format!("{create}{}", self.fill(object)),
                    object.drop.as_deref(),
                    false,
                )),
                _ => {}
            }
        }
        pieces
    }

    /// Fills a materialized view, if the real one is filled. Its owner gets its rights on the
    /// shadows only at the cutover, and nobody else can reach into their schemas.
    fn fill(&self, object: &Object) -> String {
        let is_filled = |old: &Object| {
            old.name == object.name
                && matches!(old.detail, Some(Detail::View { materialized: true, populated: true, .. }))
        };
        match (&object.detail, &object.host) {
            (Some(Detail::View { .. }), Some(view)) if self.blueprint.source.objects.iter().any(is_filled) => {
                let all = format!("SELECT ON ALL TABLES IN SCHEMA {}", list(self.shadow_schemas()));
                format!(
                    "; GRANT {all} TO PUBLIC; REFRESH MATERIALIZED VIEW {view}; REVOKE {all} FROM PUBLIC; ANALYZE {view}"
                )
            }
            _ => String::new(),
        }
    }

    fn journalled(&self, Piece { stage, sql, undo, .. }: &Piece) -> String {
        let (journal, stage) = (self.own("made"), json!(stage).to_string());
        format!(
            "{sql}\n; INSERT INTO {journal} (stage, statement, undo) VALUES ({}, {}, {});",
            Literal(&stage),
            Literal(sql),
            Literal(undo)
        )
    }
}
