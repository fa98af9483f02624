//! Carries later DDL over to the old tables, so that a revert undoes the change and nothing else.
//!
//! It compares the tables in service with what the way back has recorded of them, and makes the same
//! difference to its target. What is not known to fit the old tables blocks the revert until it is undone.

mod columns;

use itertools::Itertools;

use crate::model::{Blueprint, Definition, Detail, Edit, Index, Object, Stage, Table};
use crate::sql::{Ident, Name, OwnSetting, columns_read, comment_head, commented_column};
use columns::{Fate, fate, index_judges_values, worst_fate};

/// What later DDL means for a way back.
pub(crate) enum Drift {
    /// The blueprint that takes it along, and the statements that the old tables need for that, under their real names.
    Carried(Box<Blueprint>, Vec<String>),
    /// The old tables can follow the writes, but not this object.
    Blocks(String),
    /// The old tables can no longer follow the writes to this table.
    Freezes(String),
}

/// The label of an object that cannot be carried.
type CarryResult = Result<(), String>;

/// `now` is the definition of the tables in service.
pub(crate) fn carry(way_back: &Blueprint, now: Definition) -> Drift {
    let was = &way_back.source;
    let first_changed = |is_alike: fn(&Table, &Table) -> bool| {
        let both = |table: &Table| was.table(&table.name).zip(now.table(&table.name)).map(|(a, b)| is_alike(a, b));
        let changed = was.tables.iter().chain(&now.tables).find(|table| both(table) != Some(true));
        changed.map(|table| format!("table {}", table.name.plain()))
    };
    let has_same_rows =
        |a: &Table, b: &Table| (a.oid, &a.shape, &a.parents, &a.bound) == (b.oid, &b.shape, &b.parents, &b.bound);
    if let Some(table) = first_changed(has_same_rows) {
        return Drift::Freezes(table);
    }
    if let Some(table) = first_changed(|a, b| *a == Table { lockable: a.lockable, ..b.clone() }) {
        return Drift::Blocks(table);
    }
    let mut carrier = Carrier { way_back, now: &now, objects: way_back.target.objects.clone(), statements: Vec::new() };
    if let Err(label) = carrier.run() {
        return Drift::Blocks(label);
    }
    let Carrier { objects, statements, .. } = carrier;
    let target = Definition { objects, ..way_back.target.clone() };
    Drift::Carried(Box::new(Blueprint { source: now, target, ..way_back.clone() }), statements)
}

/// Whether the index that the statement creates would be carried.
pub(crate) fn carries_index(way_back: &Blueprint, sql: &str) -> bool {
    !matches!(worst_fate(way_back, None, sql), Fate::Converted | Fate::Moved)
        && !index_judges_values(way_back, None, sql)
}

/// Whether the object is a privilege, a comment or a switch, which has no name of its own.
pub(crate) fn is_trait(object: &Object) -> bool {
    matches!(Sort::of(object), Sort::Grant | Sort::Comment | Sort::Switch)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sort {
    Grant,
    Comment,
    Index,
    Default,
    /// Row security and the like.
    Switch,
    /// What the swap makes anew on whichever table it puts in service, such as a view, a trigger or a foreign key.
    Attachment,
    Other,
}

impl Sort {
    fn of(object: &Object) -> Self {
        match (&object.detail, object.stage) {
            _ if object.kind == Object::COMMENT => Self::Comment,
            _ if object.kind == Object::GRANT => Self::Grant,
            (Some(Detail::Index(Index { constraint: None, build: Some(_), .. })), Stage::Index) => Self::Index,
            (None, Stage::Outfit) if object.drop.is_some() => Self::Default,
            (None, Stage::Swap) if matches!(&object.name, Some((_, name)) if object.is_on(name)) => Self::Switch,
            (_, stage) if stage >= Stage::Swap => Self::Attachment,
            _ => Self::Other,
        }
    }
}

struct Carrier<'a> {
    way_back: &'a Blueprint,
    now: &'a Definition,
    /// The target's objects.
    objects: Vec<Object>,
    statements: Vec<String>,
}

impl Carrier<'_> {
    fn run(&mut self) -> CarryResult {
        let (was, now) = (&self.way_back.source, self.now);
        let (removed, added) = (only_in(was, now), only_in(now, was));
        let is_thing = |object: &&&Object| !matches!(Sort::of(object), Sort::Grant | Sort::Comment);
        removed.iter().rev().filter(is_thing).try_for_each(|object| self.remove(object))?;
        let is_taken = |object: &&&Object| {
            Sort::of(object) != Sort::Switch
                && self.objects.iter().any(|old| old.label == object.label && !is_trait(old))
        };
        let (namesakes, new): (Vec<&&Object>, Vec<_>) = added.iter().filter(is_thing).partition(is_taken);
        // The user may have made again what the change had dropped.
        if let Some(object) = namesakes.iter().find(|namesake| !self.objects.iter().any(|old| is_same(old, namesake))) {
            return Err(object.label.clone());
        }
        new.into_iter().try_for_each(|object| self.add(object))?;
        let traits = removed.iter().map(|object| (object, false)).chain(added.iter().map(|object| (object, true)));
        traits.filter(|(object, _)| !is_thing(object)).try_for_each(|(object, is_added)| self.set(object, is_added))?;

        let is_needed = |table: &Name| self.objects.iter().any(|old| !old.is_stub() && old.names(|name| name == table));
        let needed = was.neighbours.iter().find(|table| now.table(&table.name).is_none() && is_needed(&table.name));
        needed.map_or(Ok(()), |table| Err(format!("table {}", table.name.plain())))
    }

    fn remove(&mut self, object: &Object) -> CarryResult {
        let sort = Sort::of(object);
        let is_its = |old: &Object| old.label == object.label;
        let old = self.objects.iter().find(|old| is_its(old) && (old.stage, old.kind) == (object.stage, object.kind));
        let is_unchanged = old.is_none_or(|old| old.create == object.create);
        let is_known = match sort {
            // An old foreign key may rest on it.
            Sort::Index => object.index().is_none_or(|index| !index.unique) || self.way_back.risky_keys.is_empty(),
            Sort::Default => self.column_fate(object) != Fate::Moved,
            Sort::Switch => true,
            Sort::Attachment => is_unchanged && !self.is_watched_key(object) && !self.names_an_edit(object),
            _ => false,
        };
        if !is_known {
            return Err(object.label.clone());
        }
        match (sort, old.filter(|old| old.drop.is_some()), &object.name) {
            (Sort::Index, Some(_), Some((_, name))) => self.statements.push(format!("DROP INDEX IF EXISTS {name}")),
            (Sort::Default, Some(old), _) => self.statements.extend(old.drop.clone()),
            _ => {}
        }
        let has_gone = self.now.objects.iter().all(|other| other.label != object.label);
        self.objects.retain(|old| match sort {
            Sort::Switch => !(is_its(old) && old.create == object.create),
            _ => !is_its(old) || (is_trait(old) && !has_gone),
        });
        Ok(())
    }

    fn add(&mut self, object: &Object) -> CarryResult {
        let (sort, way_back) = (Sort::of(object), self.way_back);
        let named = || worst_fate(way_back, None, object.sql());
        let is_identity_index = matches!(OwnSetting::of(object.sql()), Some(OwnSetting::IdentityIndex(_)));
        let (fate, tolerated) = match (sort, &object.detail) {
            (Sort::Index, Some(Detail::Index(index))) => {
                let judges = index_judges_values(way_back, object.host.as_ref(), object.sql());
                (self.index_fate(object, index), if judges { Fate::Rounded } else { Fate::Recomputed })
            }
            (Sort::Default, _) => (self.column_fate(object), Fate::Rounded),
            (Sort::Switch, _) if !is_identity_index => (Fate::Same, Fate::Same),
            // A view's columns and a function's result keep their types.
            (Sort::Attachment, _) if object.in_place => (named(), Fate::Same),
            // Its function may read any column.
            (Sort::Attachment, _) if object.kind == Object::TRIGGER && self.host_loses_a_column(object) => {
                (Fate::Moved, Fate::Same)
            }
            (Sort::Attachment, _) => (named(), Fate::Narrowed),
            _ => (Fate::Moved, Fate::Same),
        };
        // It goes with its column or its partition, as under DROP.
        if fate == Fate::Removed && matches!(sort, Sort::Index | Sort::Default) {
            return Ok(());
        }
        let object = &self.for_old_table(object);
        if fate > tolerated || self.names_an_edit(object) || self.names_what_is_new(object) {
            return Err(object.label.clone());
        }
        // The indexes of a table with no key are built as part of its copy.
        let is_keyless = |host| way_back.is_positioned(host);
        if sort == Sort::Default || (sort == Sort::Index && !object.host.as_ref().is_some_and(is_keyless)) {
            self.statements.extend(object.create.clone());
        }
        self.insert(object.clone());
        Ok(())
    }

    /// An index has no partitions to attach on a table that the change has partitioned.
    fn for_old_table(&self, object: &Object) -> Object {
        let old = object.host.as_ref().and_then(|host| self.way_back.target.table(host));
        match object.index() {
            Some(index) if index.partitioned && old.is_some_and(Table::holds_rows) => {
                let plain = Index { partitioned: false, finish: String::new(), ..index.clone() };
                Object { create: index.build.clone(), detail: Some(Detail::Index(plain)), ..object.clone() }
            }
            _ => object.clone(),
        }
    }

    /// Gives the old object the privileges or the comment that its successor has gained or lost.
    fn set(&mut self, object: &Object, is_added: bool) -> CarryResult {
        let sort = Sort::of(object);
        let has_subject = self.objects.iter().any(|old| old.label == object.label && !is_trait(old));
        match self.column_fate(object) {
            Fate::Removed => return Ok(()),
            _ if !has_subject => return Ok(()),
            Fate::Moved => return Err(object.label.clone()),
            // The swap takes the old privileges off relations only.
            _ if sort == Sort::Grant && object.host.is_none() => return Err(object.label.clone()),
            _ => {}
        }
        let old_column =
            self.column(object).and_then(|(table, name)| self.way_back.target.table(&table.name)?.column(&name));
        let rank = old_column.and_then(|column| i32::try_from(column.number).ok()).filter(|_| sort == Sort::Grant);
        let mut new = Object { rank: rank.unwrap_or(object.rank), ..object.clone() };
        self.objects.retain(|old| match sort {
            _ if Sort::of(old) != sort || old.label != object.label => true,
            Sort::Grant => old.rank != new.rank,
            _ => comment_head(old.sql()) != comment_head(object.sql()),
        });
        if !is_added && sort == Sort::Comment {
            new.create = Some(format!("{}IS NULL", comment_head(object.sql())));
        }
        if is_added || sort == Sort::Comment {
            self.insert(new);
        }
        Ok(())
    }

    fn insert(&mut self, object: Object) {
        let place = |object: &Object| (object.stage, object.kind, object.rank);
        let before = self.objects.iter().position(|other| place(other) > place(&object));
        self.objects.insert(before.unwrap_or(self.objects.len()), object);
    }

    fn host(&self, object: &Object) -> Option<&Table> {
        self.now.tables.iter().find(|table| object.is_on(&table.name))
    }

    /// The column of a kept table that a default, a privilege or a comment is on.
    fn column(&self, object: &Object) -> Option<(&Table, Ident)> {
        let table = self.host(object)?;
        let name = match Sort::of(object) {
            Sort::Comment => commented_column(object.sql())?,
            _ => table.column_numbered(usize::try_from(object.rank).ok()?)?.name.clone(),
        };
        Some((table, name))
    }

    fn column_fate(&self, object: &Object) -> Fate {
        let column = self.column(object).and_then(|(table, name)| Some((table, table.column(&name)?)));
        column.map_or(Fate::Same, |(table, column)| fate(self.way_back, table, column))
    }

    fn index_fate(&self, object: &Object, index: &Index) -> Fate {
        let Some(table) = self.host(object) else { return Fate::Moved };
        if self.way_back.target.table(&table.name).is_none() {
            return Fate::Removed;
        }
        let read =
            columns_read(index.body.as_deref().unwrap_or_default(), table.columns.iter().map(|column| &column.name));
        let columns = read.iter().filter_map(|name| table.column(name));
        columns.map(|column| fate(self.way_back, table, column)).max().unwrap_or(Fate::Same)
    }

    fn host_loses_a_column(&self, object: &Object) -> bool {
        let loses =
            |table: &Table| table.columns.iter().any(|column| fate(self.way_back, table, column) >= Fate::Recomputed);
        self.host(object).is_some_and(loses)
    }

    /// Whether the revert has logs for this foreign key, which the change has dropped or converted.
    fn is_watched_key(&self, object: &Object) -> bool {
        let Some(Detail::ForeignKey(key)) = &object.detail else { return false };
        let mut watched = self.way_back.risky_keys.iter();
        watched.any(|(table, other)| object.is_on(table) && other.name == key.name)
    }

    /// Whether it names a type, a view or the like that the revert drops, renames or brings back.
    fn names_an_edit(&self, object: &Object) -> bool {
        self.way_back.edits().any(|edit| match edit {
            Edit::Make(thing) | Edit::Drop(thing) | Edit::Rename(thing, _) => object.names(|name| *name == thing.name),
            Edit::Alter { .. } | Edit::History(_) => false,
        })
    }

    /// Whether it names a partition or a sequence that only the tables in service have.
    fn names_what_is_new(&self, object: &Object) -> bool {
        let (now, old) = (self.now, &self.way_back.target);
        let is_new_table = |name: &Name| now.tables.iter().any(|own| own.name == *name) && old.table(name).is_none();
        object.names(|name| is_new_table(name) || (now.sequence(name).is_some() && old.sequence(name).is_none()))
    }
}

/// The objects that one definition has and the other lacks. What comes with another object is judged by that one.
fn only_in<'a>(definition: &'a Definition, other: &Definition) -> Vec<&'a Object> {
    let theirs = other.objects.iter().into_group_map_by(|object| &object.label);
    let is_shared =
        |object: &Object| theirs.get(&object.label).into_iter().flatten().any(|other| is_same(other, object));
    let own = definition.objects.iter().filter(|object| object.create.is_some() && !object.is_stub());
    own.filter(|object| !is_shared(object)).collect()
}

fn is_same(a: &Object, b: &Object) -> bool {
    (&a.label, a.stage, &a.create, &a.detail) == (&b.label, b.stage, &b.create, &b.detail)
}
