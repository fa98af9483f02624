//! What a copy cannot do as plain DDL would.

use serde_json::json;

use crate::Result;
use crate::db::Session;
use crate::model::{Definition, Object, Obstacle, Table, Transfer};
use crate::plan::rehearsal::Rehearsal;
use crate::plan::resolved::Resolved;
use crate::sql::{Effect, Name};

pub(super) const APART: &str = "Make that part of the change in a statement of its own.";
pub(in crate::plan) const CONVERTS_LATER: &str =
    "A copy converts each row at another time, and may do so more than once";

/// The most columns that a table can have. Dropped ones count.
const MOST_COLUMNS: usize = 1600;

/// The obstacles so far, each listed once.
pub(in crate::plan) struct Refusals<'a>(pub &'a mut Vec<Obstacle>);

impl Refusals<'_> {
    pub fn add(&mut self, object: &str, cause: &str, remedy: &str) {
        Obstacle::new(object, cause, remedy).add_to(self.0);
    }

    pub fn restarts(&mut self, all: &[Resolved<'_>]) {
        if all.iter().flat_map(|one| one.statement.actions()).any(|action| action.effect == Effect::Restart) {
            self.add("RESTART of an identity", "cannot be combined with a rewrite", APART);
        }
    }

    /// Where a table has no key, each shadow of its tree gets one more column, for the rows' positions.
    pub fn full_tables(&mut self, after: &Definition, transfers: &[Transfer]) {
        let is_keyless =
            |root: &&Table| transfers.iter().any(|t| t.key.is_empty() && after.descends(t.destination(), &root.name));
        let is_full = |table: &&Table| table.columns.last().is_some_and(|column| column.number >= MOST_COLUMNS);
        for root in after.roots().filter(is_keyless) {
            for table in after.tables.iter().filter(is_full).filter(|table| after.descends(&table.name, &root.name)) {
                let cause = format!(
                    "has {MOST_COLUMNS} columns, dropped ones included, and its copy needs one more in place of a key"
                );
                let remedy = "Give it a primary key whose values the change keeps.";
                self.add(&format!("table {}", table.name.plain()), &cause, remedy);
            }
        }
    }

    /// A published copy has all its columns as its replica identity, and from PostgreSQL 18 on those must be published.
    pub async fn unpublished_columns(&mut self, session: &mut Session, after: &Definition) -> Result<()> {
        const SQL: &str = "
            SELECT pubname::text FROM pg_publication p
            WHERE puballtables AND (pubupdate OR pubdelete) AND to_jsonb(p) ->> 'pubgencols' = 'n'";
        let has_generated = |table: &&Table| table.columns.iter().any(|column| column.generated.is_some());
        let Some(table) = after.tables.iter().find(has_generated) else { return Ok(()) };
        let table = table.name.plain();
        let cause = format!("leaves out the generated columns of {table}, so no row of its copy could be deleted");
        let remedy = "Publish a list of tables instead, or set publish_generated_columns = stored.";
        for (publication,) in session.rows::<(String,)>(SQL).await? {
            self.add(&format!("publication {publication}"), &cause, remedy);
        }
        Ok(())
    }

    /// What the swap only repoints, it cannot drop: more may rest on that than the replica shows.
    /// `dropped` are the views that a statement of their own drops.
    pub async fn cascades(&mut self, session: &mut Session, rehearsal: &Rehearsal, dropped: &[Name]) -> Result<()> {
        let Rehearsal { source, after, .. } = rehearsal;
        let is_gone = |object: &&Object| after.objects.iter().all(|other| other.label != object.label);
        let is_dropped = |object: &Object| object.host.as_ref().is_some_and(|view| dropped.contains(view));
        let repointed =
            source.objects.iter().filter(|object| object.in_place && object.is_free() && !is_dropped(object));
        let mut labels: Vec<String> = repointed.filter(is_gone).map(|object| object.label.clone()).collect();

        let sequences = source.sequences().map(|(object, ..)| object).filter(is_gone);
        let sequences: Vec<u32> = sequences.map(|object| object.oid).collect();
        if !sequences.is_empty() {
            let input = json!({"sequences": sequences, "known": source.oids()});
            labels.extend(session.json::<String>(include_str!("sequence_users.sql"), input).await?);
        }
        for label in &labels {
            self.add(label, "depends on something that the statement drops", APART);
        }
        Ok(())
    }
}
