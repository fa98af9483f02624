//! The definition of a set of tables, as statements that make it again.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{READING, SHAPE, Scope, Table, order};
use crate::Result;
use crate::db::Session;
use crate::sql::{Ident, Name, Renamer, Space, Spellings, preserve_shape};

/// Each kind of dependent is one query. To carry a new kind, add its file here. Planning the queries
/// costs more than running them, so a rare kind names the parts of a scope that call for it.
const KINDS: [(&str, &[&str]); 20] = [
    (include_str!("kinds/table.sql"), &[]),
    (include_str!("kinds/storage.sql"), &[]),
    (include_str!("kinds/not_null.sql"), &[]),
    (include_str!("kinds/sequence.sql"), &[]),
    (include_str!("kinds/owner.sql"), &[]),
    (include_str!("kinds/check.sql"), &[]),
    (include_str!("kinds/validity.sql"), &[]),
    (include_str!("kinds/column_statistics.sql"), &[]),
    (include_str!("kinds/function.sql"), &["pg_proc"]),
    (include_str!("kinds/view.sql"), &["remade_views", "repointed_views"]),
    (include_str!("kinds/index.sql"), &[]),
    (include_str!("kinds/statistics.sql"), &["pg_statistic_ext"]),
    (include_str!("kinds/default.sql"), &[]),
    (include_str!("kinds/foreign_key.sql"), &[]),
    (include_str!("kinds/trigger.sql"), &["pg_trigger"]),
    (include_str!("kinds/rule.sql"), &["pg_rewrite"]),
    (include_str!("kinds/policy.sql"), &["pg_policy"]),
    (include_str!("kinds/mark.sql"), &[]),
    (include_str!("kinds/publication.sql"), &["pg_publication_rel"]),
    (include_str!("kinds/grant.sql"), &[]),
];

fn objects_query(input: &Map<String, Value>) -> String {
    let is_present = |part: &&str| input.get(*part).is_some_and(|oids| *oids != json!([]));
    let wanted = KINDS.iter().enumerate().filter(|(_, (_, parts))| parts.is_empty() || parts.iter().any(is_present));
    let kinds: Vec<_> =
        wanted.map(|(kind, (sql, _))| format!("SELECT {kind}, to_jsonb(one) FROM (\n{sql}) one")).collect();
    include_str!("objects.sql").replace("@KINDS@", &kinds.join("\nUNION ALL\n"))
}

/// When a transform makes an object.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stage {
    /// With the shadow. If one of these changes, the copy starts again.
    Table,
    /// Before the copy, so that it checks each row as it goes.
    Early,
    /// After the copy.
    Index,
    /// After the indexes: views and functions over the shadow, which move in with it.
    Derived,
    /// In the cutover's transaction, before it takes the strong locks.
    Dress,
    /// Under the strong locks, after the last replay.
    Swap,
    /// After the swap: scans that block nobody.
    Validate,
    /// Last, under a short lock of their own.
    Settle,
}

/// All names in it are the real ones, also when it was read from a replica.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Definition {
    /// Parents come before their children, here and among the neighbours.
    pub tables: Vec<Table>,
    pub neighbours: Vec<Table>,
    /// In the order in which they can be made.
    pub objects: Vec<Object>,
}

/// Something on the tables or depending on them, or one step in making it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Object {
    pub oid: u32,
    /// Its type and name, as in `index public.orders_pkey`.
    pub label: String,
    pub name: Option<(Space, Name)>,
    /// The relation that it is, or is part of.
    pub host: Option<Name>,
    pub stage: Stage,
    pub kind: u32,
    #[serde(default)]
    pub rank: i32,
    /// `None` if it comes with another object.
    pub create: Option<String>,
    /// `None` if it goes with another object.
    pub drop: Option<String>,
    /// Whether the real one keeps its OID: it is replaced in place, or only its stub is ever made.
    #[serde(default)]
    pub in_place: bool,
    pub detail: Option<Detail>,
}

/// What recipes and the swap need to know of some kinds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Detail {
    Index(Index),
    Check { name: Ident, definition: String },
    NotNull { column: Ident, constraint: Option<Ident> },
    ForeignKey(ForeignKey),
    Sequence(Sequence),
    View { owner: Ident, materialized: bool, populated: bool },
    Function { signature: String },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Index {
    /// Its `CREATE INDEX` statement, unless only `ADD CONSTRAINT` can make it exactly.
    pub build: Option<String>,
    /// What follows its name in a `CREATE INDEX`, if its constraint can take over an index at all.
    pub body: Option<String>,
    /// The quick statements that come after a `CREATE INDEX`.
    pub finish: String,
    pub partitioned: bool,
    pub unique: bool,
    pub primary: bool,
    /// `PRIMARY KEY` or `UNIQUE`, if such a constraint takes it over.
    pub constraint: Option<String>,
    pub deferral: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ForeignKey {
    pub name: Ident,
    pub parent: Name,
    pub pairs: Vec<KeyPair>,
    pub valid: bool,
    /// Whether it is `MATCH FULL`.
    pub full: bool,
    /// Whether its last column is a `PERIOD`.
    pub temporal: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct KeyPair {
    pub child: Ident,
    pub parent: Ident,
    /// Takes the parent's value on its left.
    pub equals: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sequence {
    pub table: Name,
    pub column: Ident,
    pub identity: bool,
    #[serde(rename = "type")]
    pub type_name: String,
    pub owner: Ident,
    pub unlogged: bool,
}

impl Scope {
    /// The scope as the catalog queries take it: lists of OIDs, with the dependents by catalog.
    pub(super) fn input(&self) -> Result<Map<String, Value>> {
        let mut dependents: BTreeMap<&str, BTreeSet<u32>> = BTreeMap::new();
        for dependent in &self.dependents {
            dependents.entry(&dependent.catalog).or_default().insert(dependent.oid);
        }
        let mut input: Map<String, Value> = serde_json::from_value(json!(self))?;
        input.extend(dependents.into_iter().map(|(catalog, oids)| (catalog.to_owned(), json!(oids))));
        Ok(input)
    }
}

impl Definition {
    /// Must run in a transaction. `twins` maps the names of a replica back to the real ones.
    pub async fn read(session: &mut Session, scope: &Scope, twins: Option<&Renamer>) -> Result<Self> {
        session.execute(READING).await?;
        let oids: Vec<u32> = scope.tables.union(&scope.neighbours).copied().collect();
        let tables: Vec<Value> =
            session.json(&include_str!("tables.sql").replace("@SHAPE@", SHAPE), json!(oids)).await?;
        let input = scope.input()?;
        let objects: Vec<Value> = session.json(&objects_query(&input), input.into()).await?;
        session.undo("reading").await?;

        let mut found = json!([tables, objects]);
        if let Some(twins) = twins {
            const SQL: &str =
                "SELECT jsonb_build_array(name, quote_ident(name)) FROM jsonb_array_elements_text($1) name";
            let schemas: Vec<&Ident> = twins.schemas().map(|(real, _)| real).collect();
            let spellings = session.json(SQL, json!(schemas)).await?.into_iter().collect();
            to_real(&mut found, twins, &spellings);
        }
        let (mut tables, mut objects): (Vec<Table>, Vec<Object>) = serde_json::from_value(found)?;
        preserve_shapes(&mut tables, &mut objects);
        let (tables, neighbours) =
            order::tables(tables).into_iter().partition(|table| scope.tables.contains(&table.oid));
        Ok(Self { tables, neighbours, objects: order::objects(objects) })
    }

    /// A table of the set, or a neighbour.
    pub fn table(&self, name: &Name) -> Option<&Table> {
        self.tables.iter().chain(&self.neighbours).find(|table| table.name == *name)
    }

    pub fn roots(&self) -> impl Iterator<Item = &Table> {
        self.tables.iter().filter(|table| table.parents.is_empty())
    }

    /// Whether `table` is `ancestor` or inherits from it.
    pub fn descends(&self, table: &Name, ancestor: &Name) -> bool {
        table == ancestor
            || self.table(table).is_some_and(|t| t.parents.iter().any(|parent| self.descends(parent, ancestor)))
    }

    pub fn sequences(&self) -> impl Iterator<Item = (&Object, &Name, &Sequence)> {
        self.objects.iter().filter_map(|object| match (&object.host, &object.detail) {
            (Some(name), Some(Detail::Sequence(sequence))) => Some((object, name, sequence)),
            _ => None,
        })
    }

    /// Each foreign key with its table, without the copies that partitions have.
    pub fn foreign_keys(&self) -> impl Iterator<Item = (&Object, &Name, &ForeignKey)> {
        self.objects.iter().filter_map(|object| match (&object.host, &object.detail) {
            (Some(table), Some(Detail::ForeignKey(key))) => Some((object, table, key)),
            _ => None,
        })
    }

    /// The statements that comment on an object.
    pub fn comments_on(&self, object: &Object) -> impl Iterator<Item = &String> {
        let statements =
            self.objects.iter().filter(|other| other.oid == object.oid).filter_map(|other| other.create.as_ref());
        statements.filter(|sql| sql.starts_with("COMMENT ON"))
    }

    /// The OIDs of all that it describes.
    pub fn oids(&self) -> Vec<u32> {
        self.objects.iter().map(|object| object.oid).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// The first table or object that `other` does not have in the same form.
    pub fn first_missing_from(&self, other: &Self, considered: impl Fn(&Object) -> bool) -> Option<String> {
        let form = |table: &Table| {
            let columns: Vec<_> = table.columns.iter().map(|column| (column.definition(), column.local)).collect();
            let storage =
                (table.unlogged, table.access_method.clone(), table.tablespace.clone(), table.options.clone());
            (columns, storage, table.parents.clone(), table.bound.clone(), table.partitioned_by.clone())
        };
        if let Some(table) = self.tables.iter().find(|table| other.table(&table.name).map(form) != Some(form(table))) {
            return Some(format!("table {}", table.name.plain()));
        }
        let theirs: BTreeSet<_> = other.objects.iter().filter_map(Object::form).collect();
        let is_missing = |object: &&Object| object.form().is_some_and(|form| !theirs.contains(&form));
        let missing = self.objects.iter().filter(|object| considered(object)).find(is_missing)?;
        tracing::debug!(missing.create, "two definitions differ");
        Some(missing.label.clone())
    }
}

impl Object {
    /// Whether it is made only in a rehearsal, to stand in for part of a neighbour.
    pub fn is_stub(&self) -> bool {
        self.in_place && self.stage < Stage::Swap
    }

    /// What two equal objects have in common. An index is the same whichever way it is best made.
    fn form(&self) -> Option<String> {
        match &self.detail {
            Some(Detail::Index(Index { body: Some(body), unique, finish, .. })) => {
                Some(format!("{} {unique} {body}; {finish}", self.label))
            }
            _ => self.create.clone(),
        }
    }
}

fn preserve_shapes(tables: &mut [Table], objects: &mut [Object]) {
    let mut types: BTreeMap<(Name, Ident), String> = BTreeMap::new();
    for table in tables.iter() {
        types.extend(table.columns.iter().map(|c| ((table.name.clone(), c.name.clone()), c.type_name.clone())));
    }
    let preserve = |host: Option<&Name>, sql: &mut String| {
        *sql = preserve_shape(sql, &|column| types.get(&(host?.clone(), column.clone())).cloned());
    };
    for table in tables {
        let generated = table.columns.iter_mut().filter_map(|column| column.generated.as_mut());
        generated.chain(&mut table.partitioned_by).for_each(|sql| preserve(Some(&table.name), sql));
    }
    for object in objects {
        let (first, second) = match &mut object.detail {
            Some(Detail::Index(index)) => (index.build.as_mut(), index.body.as_mut()),
            Some(Detail::Check { definition, .. }) => (Some(definition), None),
            _ => (None, None),
        };
        for sql in [object.create.as_mut(), first, second].into_iter().flatten() {
            preserve(object.host.as_ref(), sql);
        }
    }
}

fn to_real(value: &mut Value, twins: &Renamer, spellings: &Spellings) {
    match value {
        Value::String(text) => {
            *text =
                twins.real_schema(text).map_or_else(|| twins.to_real(text, spellings), |real| real.as_str().to_owned())
        }
        Value::Array(items) => items.iter_mut().for_each(|item| to_real(item, twins, spellings)),
        Value::Object(fields) => fields.values_mut().for_each(|field| to_real(field, twins, spellings)),
        _ => {}
    }
}
