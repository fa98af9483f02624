//! Lets the shadows follow a tree that gains and loses partitions, and keeps those of the partitions that stay.
//!
//! A partition that joins gets an empty shadow with all its indexes. Its keys go into its log, and the replay fills
//! it.

use std::collections::BTreeSet;

use super::added::{extension, have_same_setting};
use super::pieces::{Piece, pieces};
use super::prepare::strip_shadows;
use super::{Transform, cleanup};
use crate::Result;
use crate::db::{Session, strip_grants};
use crate::model::{Blueprint, Definition, Object, Stage, Table, Transfer, Workspace, add_position, create_tables};
use crate::schema::{close_schemas, open_schemas};
use crate::sql::{Name, list, without_attachments};
use crate::sync::{Regrouping, SyncSet, on_all};

/// `new`, in which each table that stays has the log that it had, and any other is a latecomer.
pub(super) fn with_numbers_of(old: &Blueprint, mut new: Blueprint) -> Blueprint {
    let mut next = old.numbered_transfers().map(|(number, _)| number + 1).max().unwrap_or(0);
    for transfer in &mut new.transfers {
        let tables = old.source.table(&transfer.table).zip(new.source.table(&transfer.table));
        let is_same = tables.is_some_and(|(was, now)| is_same_table(was, now));
        let stays = |(_, was): &(usize, &Transfer)| is_same && was.table == transfer.table;
        let (number, is_latecomer) =
            old.numbered_transfers().find(stays).map_or((next, true), |(number, was)| (number, was.route.is_latecomer));
        (transfer.route.number, transfer.route.is_latecomer) = (Some(number), is_latecomer);
        next = next.max(number + 1);
    }
    new
}

fn is_same_table(was: &Table, now: &Table) -> bool {
    (was.oid, was.file(), &was.parents, &was.bound) == (now.oid, now.file(), &now.parents, &now.bound)
}

/// The partitions by which two blueprints differ. One whose rows have moved, as by TRUNCATE, is in both lists.
struct Difference<'a> {
    old: &'a Workspace,
    new: &'a Workspace,
    gone: BTreeSet<&'a Name>,
    come: BTreeSet<&'a Name>,
}

impl Transform<'_> {
    /// The statements that fit the shadows to `new`, with what to tell of them, if only partitions have come and gone.
    /// It takes our triggers off those that have gone.
    pub(super) async fn graft(
        &mut self,
        session: &mut Session,
        new: &Workspace,
        set: &SyncSet,
    ) -> Result<Option<(String, String)>> {
        let intact = Regrouping { old: &self.set, new: set }.intact();
        let is_graft = Difference::between(&self.space, new).is_some();
        if !is_graft || !session.scalar::<bool>(&format!("SELECT {intact}")).await? {
            return Ok(None);
        }
        self.resume(session).await?;
        let Some(difference) = Difference::between(&self.space, new) else { return Ok(None) };
        let Some(journal) = self.amend_journal(&self.made(session).await?, &difference) else { return Ok(None) };
        let regrouping = Regrouping { old: &self.set, new: set };
        cleanup::remove_triggers_except(&self.job, session, &new.schema, &regrouping.kept_triggers()).await?;

        let defaults = self.space.leaves().filter(|table| table.bound.as_deref() == Some("DEFAULT"));
        let schemas = new.shadows.scratch_schemas();
        let sql = [
            open_schemas(&schemas),
            journal,
            self.space.no_options(),
            defaults.map(|table| regrouping.forget_logged_rows(&self.space.shadow(&table.name))).collect(),
            on_all("DROP TABLE", difference.gone.iter().map(|table| self.space.shadow(table))),
            self.create_latecomers(&difference),
            new.working_options(),
            regrouping.statements(),
            strip_grants(&schemas),
            strip_shadows(new, set),
            close_schemas(&schemas),
        ];
        Ok(Some((sql.join(";\n"), difference.describe())))
    }

    /// Undoes what comes after the indexes, and forgets what goes with a table. `None` if more than that is stale.
    fn amend_journal(&self, made: &[Piece], difference: &Difference<'_>) -> Option<String> {
        let (old, new) = (pieces(difference.old), pieces(difference.new));
        let mut sql = String::new();
        for piece in made.iter().rev() {
            let was = old.iter().find(|was| was.sql == piece.sql)?;
            if piece.stage >= Stage::Derived {
                sql += &format!("{}; {}", piece.undo, self.note_undone(piece));
            } else if was.host.as_ref().is_some_and(|host| difference.gone.contains(host)) {
                sql += &self.note_undone(piece);
            } else if new.iter().all(|now| now.sql != piece.sql) {
                // A parent's index takes in the new partitions' when they are attached.
                let own = without_attachments(&was.sql);
                let now = new.iter().find(|now| now.host == was.host && without_attachments(&now.sql) == own)?;
                sql += &(self.note_undone(piece) + &self.note_made(now));
            }
        }
        Some(sql)
    }

    /// Each is made whole by itself, since a parent would give its indexes other names.
    fn create_latecomers(&self, Difference { new, come, .. }: &Difference<'_>) -> String {
        let (target, all) = (&new.blueprint.target, pieces(new));
        let mut sql = String::new();
        for table in target.tables.iter().rev().filter(|table| come.contains(&table.name)) {
            let (name, alone) = (&table.name, target.with_only(&table.name, &[]));
            let mut statements = create_tables(&alone.tables);
            if new.blueprint.is_positioned(name) {
                statements.push(add_position(name));
            }
            let is_early = |object: &&Object| object.stage <= Stage::Early && object.is_on(name);
            statements.extend(alone.objects.iter().filter(is_early).filter_map(|object| object.create.clone()));
            sql += &new.on_shadows(statements);
            let own = || all.iter().filter(|piece| piece.stage <= Stage::Index && piece.host.as_ref() == Some(name));
            sql += &attach_children(new, table, come);
            sql.extend(own().filter(|piece| piece.stage == Stage::Index).map(|piece| format!("{}\n;", piece.sql)));
            sql.extend(own().map(|piece| self.note_made(piece)));
        }
        let stay = target.tables.iter().filter(|table| !come.contains(&table.name));
        sql + &stay.map(|table| attach_children(new, table, come)).collect::<String>()
    }
}

fn attach_children(space: &Workspace, parent: &Table, come: &BTreeSet<&Name>) -> String {
    let tables = space.blueprint.target.tables.iter();
    let children = tables.filter(|table| come.contains(&table.name) && table.parents.contains(&parent.name));
    space.on_shadows(children.map(|Table { name, bound, .. }| {
        format!("ALTER TABLE {} ATTACH PARTITION {name} {}", parent.name, bound.as_deref().unwrap_or_default())
    }))
}

impl<'a> Difference<'a> {
    /// `None` if anything else differs that the copied rows depend on.
    fn between(old: &'a Workspace, new: &'a Workspace) -> Option<Self> {
        let (was, now) = (&old.blueprint, &new.blueprint);
        let missing = |from: &'a Blueprint, other: &Blueprint| -> BTreeSet<&'a Name> {
            let is_missing =
                |table: &&Table| other.source.table(&table.name).is_none_or(|like| !is_same_table(table, like));
            let missing: Vec<&Table> = from.source.tables.iter().filter(is_missing).collect();
            let is_below = |table: &&Table| missing.iter().any(|top| from.source.descends(&table.name, &top.name));
            from.source.tables.iter().filter(is_below).map(|table| &table.name).collect()
        };
        let difference = Self { old, new, gone: missing(was, now), come: missing(now, was) };
        let are_partitions = |side: &Blueprint, names: &BTreeSet<&Name>| {
            names.iter().all(|name| side.target.table(name).is_some_and(|table| table.bound.is_some()))
        };
        let is_late = |transfer: &Transfer| transfer.route.is_latecomer || !difference.come.contains(&transfer.table);
        let positioned = |space: &'a Workspace| space.blueprint.positioned_roots().map(|root| &root.name);
        let is_graft = have_same_setting(old, new)
            && are_partitions(was, &difference.gone)
            && are_partitions(now, &difference.come)
            && now.transfers.iter().all(is_late)
            && positioned(old).eq(positioned(new))
            && difference.leaves_the_rest();
        is_graft.then_some(difference)
    }

    /// Whether the tables that stay are made and filled as before.
    fn leaves_the_rest(&self) -> bool {
        let (was, now) = (&self.old.blueprint, &self.new.blueprint);
        let first_objects = |side: &'a Blueprint, moved: &BTreeSet<&Name>| -> Vec<&'a String> {
            let stays = |object: &&Object| !object.host.as_ref().is_some_and(|host| moved.contains(host));
            let objects = side.objects().filter(|object| object.stage == Stage::Table).filter(stays);
            objects.filter_map(|object| object.create.as_ref()).collect()
        };
        let transfers = |side: &'a Blueprint, moved: &BTreeSet<&Name>| -> Vec<_> {
            let stay = side.transfers.iter().filter(|transfer| !moved.contains(&transfer.table));
            stay.map(|kept| (&kept.table, &kept.columns, &kept.key, &kept.filter, &kept.assertions, &kept.route.order))
                .collect()
        };
        let has_same_columns = |side: fn(&Blueprint) -> &Definition| {
            let mut stay = side(now).tables.iter().filter(|table| !self.come.contains(&table.name));
            stay.all(|table| side(was).table(&table.name).and_then(|old| extension(old, table)) == Some(&[]))
        };
        first_objects(was, &self.gone) == first_objects(now, &self.come)
            && transfers(was, &self.gone) == transfers(now, &self.come)
            && has_same_columns(|side| &side.source)
            && has_same_columns(|side| &side.target)
    }

    fn describe(&self) -> String {
        let told = [("gone", &self.gone), ("new", &self.come)].into_iter().filter(|(_, names)| !names.is_empty());
        let told = told.map(|(what, names)| format!("; {what}: {}", list(names.iter().map(|name| name.plain()))));
        format!("the copied rows still hold{}", told.collect::<String>())
    }
}
