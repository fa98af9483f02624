//! Sorts what a statement added to the replica into the steps of a recipe.

use std::collections::BTreeSet;

use uuid::Uuid;

use super::probes;
use crate::Error;
use crate::error::SqlState;
use crate::model::{Detail, Lock, Object, Probe, Recipe, Stage, Step};
use crate::plan::rehearsal::Rehearsal;
use crate::plan::resolved::{Resolved, locks_of};
use crate::sql::LockMode::{AccessExclusive, ShareRowExclusive};
use crate::sql::{
    Action, Clause, Effect, Ident, LockMode, Name, TablePart, constraint_name, has_period, mentions, splice,
};

/// The parts of a recipe, in the order in which they run.
pub(super) struct Draft<'a> {
    rehearsal: &'a Rehearsal,
    one: &'a Resolved<'a>,
    /// Whether a new constraint has a temporary name until the last step.
    avoids_names: bool,
    prefix: String,
    names: usize,
    /// For the checks and NOT NULL, which plain DDL tests before the foreign keys.
    probes: Vec<Probe>,
    key_probes: Vec<Probe>,
    index_probes: Vec<Probe>,
    builds: Vec<Step>,
    /// Adds constraints that are not yet valid.
    prepare: Transaction,
    scans: Vec<Step>,
    /// The decisive transaction, before and after the user's own part.
    opening: Transaction,
    closing: Transaction,
    /// Validates again the checks that the change had to drop and add.
    rescans: Vec<Step>,
}

#[derive(Default)]
struct Transaction {
    locks: Vec<(Name, LockMode)>,
    statements: Vec<String>,
    undo: Vec<String>,
}

impl Transaction {
    fn push(&mut self, table: &Name, mode: LockMode, sql: String) {
        self.locks.push((table.clone(), mode));
        self.statements.push(sql);
    }
}

impl<'a> Draft<'a> {
    pub fn new(rehearsal: &'a Rehearsal, one: &'a Resolved<'a>, avoids_names: bool) -> Self {
        let may_drop_constraint =
            |action: &Action| matches!(action.dropped, Some(TablePart::Constraint(_))) && action.has(Clause::IfExists);
        Self {
            rehearsal,
            one,
            // `DROP CONSTRAINT IF EXISTS` must not find the new one under the name.
            avoids_names: avoids_names || one.statement.actions().iter().any(may_drop_constraint),
            prefix: format!("recast_{:08x}", Uuid::new_v4().as_fields().0),
            names: 0,
            probes: Vec::new(),
            key_probes: Vec::new(),
            index_probes: Vec::new(),
            builds: Vec::new(),
            prepare: Transaction::default(),
            scans: Vec::new(),
            opening: Transaction::default(),
            closing: Transaction::default(),
            rescans: Vec::new(),
        }
    }

    pub fn finish(mut self, remainder: Option<String>) -> Option<Recipe> {
        let Rehearsal { before, after, new_bounds, .. } = self.rehearsal;
        let old_oids: BTreeSet<u32> = before.oids().into_iter().collect();
        let old_statements: BTreeSet<_> = before.objects.iter().map(|object| &object.create).collect();
        let is_attach = !new_bounds.is_empty();
        for object in &after.objects {
            let (Some(table), Some(create)) = (&object.host, &object.create) else { continue };
            if before.table(table).is_none() {
                continue;
            }
            let is_new = !old_oids.contains(&object.oid);
            match (&object.detail, object.stage) {
                (Some(Detail::NotNull { column, .. }), Stage::Early) if !old_statements.contains(&object.create) => {
                    self.not_null(table, column, create);
                }
                _ if !is_new => {}
                (Some(Detail::Index(_)), _) => self.index(object, table, is_attach)?,
                (Some(Detail::Check { .. }), Stage::Early) => self.check(object, table, create)?,
                (_, Stage::Validate) => self.foreign_key(object, table)?,
                // A partitioned table takes over its leaves' valid keys, and drops their triggers on the other table.
                (Some(Detail::ForeignKey(_)) | None, Stage::Settle) if !is_attach => {
                    self.closing.locks.extend(referenced_by(object).map(|parent| (parent, AccessExclusive)));
                    self.closing.push(table, AccessExclusive, create.clone());
                }
                _ => {}
            }
        }
        for (table, bounds) in new_bounds.iter().filter(|(table, _)| after.table(table).is_some_and(|t| t.holds_rows()))
        {
            self.prove(table, bounds, true, |leaf| {
                Error::failed(format!("partition constraint of relation {} is violated by some row", leaf.name))
                    .with_sqlstate(SqlState::CheckViolation)
            });
        }
        let target = &self.one.target()?.name;
        let validations = self.one.statement.actions().iter().filter(|action| action.effect == Effect::Validate);
        for action in validations {
            self.scans.push(Step::Scan { sql: format!("ALTER TABLE {target} {}", action.sql), rejection: None });
        }
        Some(self.assemble(remainder))
    }

    fn assemble(mut self, remainder: Option<String>) -> Recipe {
        let mut decisive = std::mem::take(&mut self.opening);
        let own_locks =
            if remainder.is_some() { locks_of(self.one.statement, &self.one.relations) } else { Vec::new() };
        decisive.statements.extend(remainder);
        decisive.statements.append(&mut self.closing.statements);
        decisive.locks.append(&mut self.closing.locks);

        let prepare = std::mem::take(&mut self.prepare);
        let prepare = self.brief(prepare, Vec::new());
        let decisive = self.brief(decisive, own_locks);
        let mut steps: Vec<Step> = self.builds.into_iter().chain(prepare).chain(self.scans).collect();
        let position = steps.len();
        steps.extend(decisive.into_iter().chain(self.rescans));
        self.probes.append(&mut self.key_probes);
        Recipe { probes: self.probes, index_probes: self.index_probes, ..Recipe::new(steps, position) }
    }

    fn brief(&self, transaction: Transaction, mut locks: Vec<Lock>) -> Option<Step> {
        let (source, wanted) = (&self.rehearsal.source, &transaction.locks);
        for table in source.tables.iter().chain(&source.neighbours).filter(|table| table.lockable) {
            let mode = wanted.iter().filter(|(name, _)| *name == table.name).map(|(_, mode)| *mode).max();
            let covers = |lock: &Lock| {
                Some(lock.mode) >= mode && lock.covers_descendants() && source.descends(&table.name, &lock.relation)
            };
            if let Some(mode) = mode.filter(|_| !locks.iter().any(covers)) {
                locks.push(Lock::table(&table.name, mode, false));
            }
        }
        let Transaction { statements, undo, .. } = transaction;
        (!statements.is_empty()).then_some(Step::Brief { locks, statements, undo })
    }

    fn temporary_name(&mut self) -> Ident {
        self.names += 1;
        Ident::new(format!("{}_{}", self.prefix, self.names))
    }

    fn index(&mut self, object: &Object, table: &Name, is_attach: bool) -> Option<()> {
        let (Some(Detail::Index(index)), Some((_, name))) = (&object.detail, &object.name) else { return None };
        if !index.partitioned && !self.rehearsal.work.built.contains(name) {
            return Some(());
        }
        // The replica has an ordinary table for a foreign one, which can have no index.
        if self.rehearsal.source.table(table)?.is_foreign() {
            return None;
        }
        let temporary = Name { schema: name.schema.clone(), name: self.temporary_name() };
        // ATTACH looks for the indexes that it needs. Any other statement may first have to free their names.
        let transaction = if is_attach { &mut self.opening } else { &mut self.closing };
        if index.partitioned {
            transaction.push(table, AccessExclusive, object.create.clone()?);
            return Some(());
        }
        transaction.statements.push(format!("ALTER INDEX {temporary} RENAME TO {}", name.name));
        if !index.finish.is_empty() {
            transaction.push(table, AccessExclusive, index.finish.clone());
        }
        self.index_probes.extend(probes::of_unique(table, &name.name, index));
        let (final_name, body) = (name.name.clone(), index.body.clone()?);
        self.builds.push(Step::BuildIndex { index: temporary, final_name, unique: index.unique, body });
        Some(())
    }

    fn check(&mut self, object: &Object, table: &Name, create: &str) -> Option<()> {
        let adds_any = self.one.statement.actions().iter().any(|action| action.effect == Effect::Constrain);
        if adds_any || !self.is_taken(object) {
            if let Some(Detail::Check { name, definition }) = &object.detail {
                self.probes.extend(probes::of_check(self.rehearsal, table, name, definition));
            }
            return self.add_then_validate(object, table, AccessExclusive, &format!("{create} NOT VALID"), None);
        }
        // A type change that keeps every value would check this constraint again, under lock.
        let (name, _) = constraint_name(create)?;
        self.opening.push(table, AccessExclusive, format!("ALTER TABLE {table} DROP CONSTRAINT {name}"));
        self.closing.push(table, AccessExclusive, format!("{create} NOT VALID"));
        self.closing.statements.extend(self.rehearsal.after.comments_on(object).cloned());
        self.rescans.push(validate(table, &name, None));
        Some(())
    }

    fn foreign_key(&mut self, validation: &Object, table: &Name) -> Option<()> {
        let after = &self.rehearsal.after;
        let add = after.objects.iter().find(|object| object.oid == validation.oid && object.stage == Stage::Swap)?;
        self.prepare.locks.extend(referenced_by(add).map(|parent| (parent, ShareRowExclusive)));
        let before = &self.rehearsal.before;
        let joined = referenced_by(add).find(|parent| after.descends(table, parent) && !before.descends(table, parent));
        let rejection = joined.map(|parent| {
            Error::failed(format!("a row of {} refers to a row that {} does not hold yet", table.plain(), parent.plain()))
                .with_sqlstate(SqlState::ForeignKeyViolation)
                .with_hint("If the new partition's rows refer to each other, only plain DDL can attach it. Use psql at a quiet time.")
        });
        let create = add.create.as_ref()?;
        let (name, _) = constraint_name(create)?;
        let probe = probes::of_foreign_key(self.rehearsal, table, &name, add, rejection.clone());
        // VALIDATE accepts a period that its parent's rows only overlap, so a scan of ours comes before it.
        if has_period(create) {
            self.scans.push(probes::as_scan(probe.clone()?));
        }
        self.key_probes.extend(probe);
        self.add_then_validate(add, table, ShareRowExclusive, create, rejection)
    }

    fn is_taken(&self, object: &Object) -> bool {
        self.rehearsal.before.objects.iter().any(|old| old.label == object.label)
    }

    fn add_then_validate(
        &mut self,
        object: &Object,
        table: &Name,
        mode: LockMode,
        add: &str,
        rejection: Option<Error>,
    ) -> Option<()> {
        let (name, span) = constraint_name(add)?;
        let is_name_in_use = self.avoids_names || self.is_taken(object);
        let first_name = if is_name_in_use { self.temporary_name() } else { name.clone() };
        if first_name != name {
            let rename = format!("ALTER TABLE {table} RENAME CONSTRAINT {first_name} TO {name}");
            self.closing.push(table, AccessExclusive, rename);
        }
        self.stage(table, mode, &first_name, splice(add, vec![(span, first_name.to_string())]));
        self.scans.push(validate(table, &first_name, rejection));
        Some(())
    }

    fn stage(&mut self, table: &Name, mode: LockMode, name: &Ident, add: String) {
        self.prepare.push(table, mode, add);
        self.prepare.undo.push(format!("ALTER TABLE IF EXISTS {table} DROP CONSTRAINT IF EXISTS {name}"));
    }

    fn not_null(&mut self, table: &Name, column: &Ident, create: &str) {
        let is_old_column = self.rehearsal.before.table(table).is_some_and(|table| table.column(column).is_some());
        let unproved = self.rehearsal.before.objects.iter().find_map(|old| match &old.detail {
            Some(Detail::NotNull { column: same, constraint }) if same == column && old.stage == Stage::Swap => {
                constraint.as_ref().filter(|_| old.is_on(table))
            }
            _ => None,
        });
        if let Some(constraint) = unproved {
            self.scans.push(validate(table, constraint, None));
        } else if is_old_column {
            self.closing.push(table, AccessExclusive, create.to_owned());
            let is_inherited = self.is_not_null_throughout(table, column);
            // Of a composite value, IS NOT NULL would ask whether every field is set.
            self.prove(table, &format!("{column} IS DISTINCT FROM NULL"), is_inherited, |leaf| {
                Error::failed(format!("column {column} of relation {} contains null values", leaf.name))
                    .with_sqlstate(SqlState::NotNullViolation)
            });
        }
    }

    /// Whether the column ends up NOT NULL in all of the table's descendants. Under `ONLY` it need not.
    fn is_not_null_throughout(&self, table: &Name, column: &Ident) -> bool {
        let after = &self.rehearsal.after;
        let is_its =
            |object: &&Object| matches!(&object.detail, Some(Detail::NotNull { column: same, .. }) if same == column);
        let not_null: BTreeSet<&Name> = after.objects.iter().filter(is_its).flat_map(|object| &object.host).collect();
        let mut tree = after.tables.iter().filter(|other| after.descends(&other.name, table));
        tree.all(|other| not_null.contains(&other.name))
    }

    /// Lets the server skip a scan, by a valid CHECK that is dropped again at the end.
    fn prove(&mut self, table: &Name, condition: &str, is_inherited: bool, rejection: impl Fn(&Name) -> Error) {
        self.probes.extend(probes::of_condition(self.rehearsal, table, condition, is_inherited, &rejection));
        let name = self.temporary_name();
        let reach = if is_inherited { "" } else { " NO INHERIT" };
        let add = format!("ALTER TABLE {table} ADD CONSTRAINT {name} CHECK ({condition}){reach} NOT VALID");
        self.stage(table, AccessExclusive, &name, add);
        self.scans.push(validate(table, &name, Some(rejection(table))));
        self.closing.push(table, AccessExclusive, format!("ALTER TABLE {table} DROP CONSTRAINT {name}"));
    }
}

fn validate(table: &Name, constraint: &Ident, rejection: Option<Error>) -> Step {
    Step::Scan { sql: format!("ALTER TABLE {table} VALIDATE CONSTRAINT {constraint}"), rejection }
}

fn referenced_by(key: &Object) -> impl Iterator<Item = Name> {
    mentions(key.create.as_deref().unwrap_or_default()).into_iter().skip(1).map(|(_, name)| name)
}
