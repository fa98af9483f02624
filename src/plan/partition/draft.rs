//! Edits a table's definition into that of a partitioned table, and writes the statements for its partitions.

use crate::model::{Definition, Detail, ForeignKey, Index, Layout, Object, Obstacle, Partition, Stage, Table};
use crate::plan::rehearsal::on_each_partition;
use crate::sql::{Ident, IndexKey, Literal, Name, OwnSetting, list};

pub(super) struct Draft {
    /// It has no partitions yet.
    pub definition: Definition,
    pub partitions: Vec<Name>,
    /// They make the partitions, with what only a table that holds rows can have.
    pub statements: Vec<String>,
    pub notes: Vec<String>,
}

impl Draft {
    pub fn new(source: &Definition, layout: &Layout, obstacles: &mut Vec<Obstacle>) -> Self {
        let partitions = layout.partitions.iter().map(|partition| partition.name.clone()).collect();
        let mut draft = Self { definition: source.clone(), partitions, statements: Vec::new(), notes: Vec::new() };
        let ([table], [root]) = (source.tables.as_slice(), draft.definition.tables.as_mut_slice()) else {
            let remedy = "Only a table by itself can be partitioned.";
            obstacles.push(Obstacle::new(
                format!("table {}", layout.table.plain()),
                "has a parent or children",
                remedy,
            ));
            return draft;
        };
        root.partitioned_by = Some(format!("{} ({})", layout.method, layout.column));
        (root.unlogged, root.access_method, root.options) = (false, None, Vec::new());
        draft.statements.extend(layout.partitions.iter().map(|partition| create(table, partition)));
        draft.definition.objects.clear();
        for object in &source.objects {
            draft.add(object, (source, layout), obstacles);
        }
        obstacles.extend(lost_references(source, layout));
        draft
    }

    fn add(&mut self, object: &Object, (source, layout): (&Definition, &Layout), obstacles: &mut Vec<Obstacle>) {
        let mut object = object.clone();
        let create = object.create.clone().filter(|_| object.is_on(&layout.table)).unwrap_or_default();
        match &object.detail {
            _ if create.is_empty() => {}
            Some(Detail::Index(index)) if index.unique => {
                match object.name.as_ref().zip(index.body.as_deref().and_then(IndexKey::of)) {
                    Some(((_, name), key)) => {
                        object.create = Some(self.recreate((name, index, key), &create, (source, layout), obstacles))
                    }
                    None => {
                        obstacles.push(Obstacle::new(&object.label, "has a form that is not known", "Drop it first."))
                    }
                }
            }
            // The table is empty, and a partitioned one may refuse a key that is not valid.
            Some(Detail::ForeignKey(key)) if key.valid => {
                object.create = Some(create.trim_end_matches(" NOT VALID").to_owned());
            }
            None if !self.pass_on(&create, object.stage, layout) => return,
            _ => {}
        }
        self.definition.objects.push(object);
    }

    /// Gives the partitions a setting that they do not inherit, and says whether the root keeps it too.
    fn pass_on(&mut self, create: &str, stage: Stage, layout: &Layout) -> bool {
        let on_part =
            |name: Ident, action: &str| on_each_part(&Name { schema: layout.table.schema.clone(), name }, action);
        match OwnSetting::of(create) {
            Some(OwnSetting::ClusterOn(index)) => {
                self.statements.push(on_part(index, "CLUSTER ON"));
                return false;
            }
            Some(OwnSetting::IdentityIndex(index)) => {
                self.statements.push(on_part(index, "REPLICA IDENTITY USING INDEX"))
            }
            Some(OwnSetting::Other(action)) => {
                self.statements.extend(self.partitions.iter().map(|name| format!("ALTER TABLE {name} {action}")));
            }
            None => {}
        }
        stage != Stage::Validate
    }

    /// The statement for a unique index, which on a partitioned table must have the partition column.
    fn recreate(
        &mut self,
        (name, index, key): (&Name, &Index, IndexKey<'_>),
        create: &str,
        (source, layout): (&Definition, &Layout),
        obstacles: &mut Vec<Obstacle>,
    ) -> String {
        let Layout { table, column, .. } = layout;
        let (label, old, added) = (format!("unique index {}", name.plain()), key.columns, column.as_str());
        let mut columns = old.to_owned();
        if !key.has(column) {
            let loss = format!("two rows could have the same ({old}) if they differ in {added}");
            if !layout.extends_keys {
                let cause =
                    format!("lacks the partition column. With that added, {loss}, and ON CONFLICT ({old}) would fail");
                obstacles.push(Obstacle::new(&label, cause, "To accept that, pass --extend-key."));
            } else if !is_required(source, layout) {
                let cause = format!("must gain the column {added}, which may be null");
                obstacles.push(Obstacle::new(&label, cause, "Set the column NOT NULL first."));
            }
            self.notes.push(format!("The {label} gains the column {added}, so {loss}."));
            columns = format!("{old}, {column}");
        }
        let Some(kind) = &index.constraint else {
            return create.replacen(&format!("{}({old})", key.head), &format!("{}({columns})", key.head), 1);
        };
        let (name, deferral) = (&name.name, &index.deferral);
        let nulls = if key.has_equal_nulls() { IndexKey::EQUAL_NULLS } else { "" };
        let options = key.tail.replace(IndexKey::EQUAL_NULLS, "").replace(" TABLESPACE ", " USING INDEX TABLESPACE ");
        format!("ALTER TABLE {table} ADD CONSTRAINT {name} {kind}{nulls} ({columns}){options}{deferral}")
    }
}

fn create(table: &Table, Partition { name, bound }: &Partition) -> String {
    let persistence = if table.unlogged { "UNLOGGED " } else { "" };
    let method = table.access_method.as_ref().map(|method| format!(" USING {method}")).unwrap_or_default();
    let options = if table.options.is_empty() { String::new() } else { format!(" WITH ({})", list(&table.options)) };
    format!("CREATE {persistence}TABLE {name} PARTITION OF {} {bound}{method}{options}", table.name)
}

/// Alters each partition, with the name of its part of the index after `action`.
fn on_each_part(index: &Name, action: &str) -> String {
    let body = format!(
        "BEGIN EXECUTE {}; END",
        on_each_partition("pg_catalog.current_setting('recast.index')::pg_catalog.regclass", action)
    );
    // Only a name that stands outside a string is aimed at the replica.
    format!(
        "SELECT pg_catalog.set_config('recast.index', {}::regclass::text, true); DO {}",
        Literal(&index.to_string()),
        Literal(&body)
    )
}

fn is_required(source: &Definition, layout: &Layout) -> bool {
    source.objects.iter().any(|object| {
        let is_it = matches!(&object.detail, Some(Detail::NotNull { column, .. }) if *column == layout.column);
        is_it && object.is_on(&layout.table)
    })
}

/// The foreign keys that refer to a key which will no longer be unique by itself.
fn lost_references(source: &Definition, layout: &Layout) -> Vec<Obstacle> {
    let incoming = source.foreign_keys().filter(|(.., key)| key.parent == layout.table);
    let lost = incoming.filter(|(.., key)| key.pairs.iter().all(|pair| pair.parent != layout.column));
    let obstacle = |(_, table, key): (_, &Name, &ForeignKey)| {
        let columns = list(key.pairs.iter().map(|pair| pair.parent.as_str()));
        Obstacle::new(
            format!("foreign key {} of {}", key.name.as_str(), table.plain()),
            format!("refers to ({columns}), which would no longer be a key by itself"),
            "Drop it, or partition by a column that it refers to.",
        )
    };
    lost.map(obstacle).collect()
}
