//! The first phase: makes the shadows, and starts to capture writes.

use super::recorder::Recorder;
use super::workspace::{POSITION, Workspace, plpgsql};
use super::{Transform, cleanup};
use crate::Result;
use crate::db::{Session, pinned, pinned_plpgsql, strip_attachments, strip_grants};
use crate::model::{Lock, Stage, create_tables};
use crate::schema::{close_schemas, open_schemas};
use crate::sql::{Literal, LockMode, list};

impl Transform<'_> {
    /// It starts from nothing each time, so an interrupted run leaves nothing to reason about.
    pub(super) async fn prepare(&self, session: &mut Session) -> Result<()> {
        cleanup::remove(&self.job, session).await?;
        self.job.status.set_progress(crate::registry::Progress {
            percent: Some(0.0),
            rows_copied: Some(0),
            ..Default::default()
        });
        if self.job.change.tuning.verify {
            self.check_kept_keys(session).await?;
        }
        self.job.transact(session, &self.space.create(self.job.change.tuning.allow_publish_all)).await?;
        self.make(session, Stage::Early).await?;

        let watched = self.space.suspects().into_iter().filter(|side| side.is_real).map(|side| side.recorder);
        for recorder in self.space.captures().map(|(_, recorder)| recorder).chain(watched) {
            let lock = [Lock::table(&recorder.table, LockMode::ShareRowExclusive, true)];
            self.job.transact_briefly(session, &lock, "capture writes", &self.space.start(&recorder)).await?;
        }
        Ok(())
    }
}

impl Workspace {
    fn create(&self, is_published: bool) -> String {
        let (own, schemas) = (&self.schema, self.shadow_schemas());
        let bookkeeping = format!(
            "CREATE SCHEMA {own};
             CREATE TABLE {own}.watched (log name PRIMARY KEY, trigger oid, version xid, blocks bigint);
             CREATE TABLE {own}.chunks (log name, first bigint, beyond bigint, rows bigint, PRIMARY KEY (log, first));
             CREATE TABLE {own}.made (position serial PRIMARY KEY, stage jsonb, statement text, undo text);
             CREATE TABLE {own}.swapped ();
             CREATE UNLOGGED TABLE {own}.sentinel AS SELECT;"
        );
        let early =
            self.blueprint.objects().filter(|object| object.stage == Stage::Table).filter_map(|o| o.create.clone());
        let positions =
            self.positioned_roots().map(|root| format!("ALTER TABLE {} ADD {POSITION} pg_catalog.tid", root.name));
        let tables = create_tables(&self.blueprint.target.tables).into_iter().chain(early).chain(positions);
        let all_schemas = [schemas.as_slice(), &[own]].concat();
        // Replay deletes, which a published table allows only with a replica identity.
        let published = self.leaves().filter(|_| is_published).map(|table| self.shadow(&table.name));
        let deleted_from = published.chain(self.recorders().map(|recorder| recorder.log));
        [
            bookkeeping,
            schemas.iter().map(|schema| format!("CREATE SCHEMA {schema};")).collect(),
            open_schemas(&schemas),
            self.on_shadows(tables),
            self.working_options(),
            self.recorders().map(|recorder| recorder.create()).collect(),
            self.replay_function(),
            strip_attachments(&all_schemas),
            strip_grants(&all_schemas),
            deleted_from.map(|table| format!("ALTER TABLE ONLY {table} REPLICA IDENTITY FULL;")).collect(),
            self.hide_rows(),
            close_schemas(&schemas),
        ]
        .join(";\n")
    }

    /// A member of `pg_read_all_data` can read any schema. Where row security guards a source, it
    /// therefore guards our copies of its rows and keys too, with no policy to let anybody in.
    pub(super) fn hide_rows(&self) -> String {
        let sources =
            list(self.blueprint.source.tables.iter().chain(&self.blueprint.source.neighbours).map(|table| table.oid));
        let shadows = self.blueprint.target.tables.iter().map(|table| self.shadow(&table.name));
        let copies = shadows.chain(self.recorders().map(|recorder| recorder.log));
        let hide: String = copies.map(|table| format!("ALTER TABLE ONLY {table} ENABLE ROW LEVEL SECURITY;")).collect();
        let look = pinned_plpgsql(&format!(
            "is_guarded := EXISTS (SELECT FROM pg_class WHERE oid IN ({sources}) AND relrowsecurity);"
        ));
        let body = format!("{look} IF is_guarded THEN {hide} END IF;");
        format!("DO {}", plpgsql("is_guarded boolean;", &body))
    }

    /// Under the lock no write is in flight, so every row beyond the blocks counted here gets logged.
    fn start(&self, recorder: &Recorder) -> String {
        let table = recorder.table.regclass();
        let note = format!(
            "INSERT INTO {} SELECT {}, oid, xmin, pg_relation_size({table}) / current_setting('block_size')::bigint
             FROM pg_trigger WHERE tgrelid = {table} AND tgname = {}",
            self.own("watched"),
            Literal(recorder.log.name.as_str()),
            Literal(recorder.trigger().as_str())
        );
        format!("{} {}", recorder.attach(), pinned(&note))
    }
}
