//! Reads a [`Definition`] from the catalog.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use super::{READING, Scope, order};
use crate::Result;
use crate::db::{Session, citus};
use crate::model::{Definition, Detail, Distribution, Object, PLACEMENTS, Request, SHAPE, Table, reword_json};
use crate::sql::{Ident, Name, Renamer, Spellings, preserve_shape};

/// Each kind of dependent is one query. To carry a new kind, add its file here. Planning the queries
/// costs more than running them, so a rare kind names the parts of a scope that call for it.
const KINDS: [(&str, &[&str]); 20] = [
    (include_str!("kinds/table.sql"), &[]),
    (include_str!("kinds/storage.sql"), &[]),
    (include_str!("kinds/not_null.sql"), &[]),
    (include_str!("kinds/sequence.sql"), &[]),
    (include_str!("kinds/owner.sql"), &[]),
    (include_str!("kinds/check.sql"), &[]),
    (include_str!("kinds/validity.sql"), &["relatives"]),
    (include_str!("kinds/column_statistics.sql"), &[]),
    (include_str!("kinds/function.sql"), &["pg_proc"]),
    (include_str!("kinds/view.sql"), &["remade_views", "repointed_views"]),
    (include_str!("kinds/index.sql"), &[]),
    (include_str!("kinds/statistics.sql"), &["pg_statistic_ext"]),
    (include_str!("kinds/default.sql"), &["pg_attrdef"]),
    (include_str!("kinds/foreign_key.sql"), &["foreign_keys"]),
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

impl Scope {
    /// The scope as the catalog queries take it: lists of OIDs, with the dependents by catalog.
    pub(super) fn input(&self) -> Result<Map<String, Value>> {
        let mut dependents: BTreeMap<&str, BTreeSet<u32>> = BTreeMap::new();
        for dependent in &self.dependents {
            dependents.entry(&dependent.catalog).or_default().insert(dependent.oid);
        }
        let mut input: Map<String, Value> = serde_json::from_value(json!(self))?;
        input.extend(dependents.into_iter().map(|(catalog, oids)| (catalog.to_owned(), json!(oids))));
        let keys = self.dependents.iter().filter(|dependent| dependent.references.is_some());
        input.insert("foreign_keys".to_owned(), keys.map(|key| key.oid).collect());
        input.insert("relatives".to_owned(), self.tables.iter().skip(1).copied().collect());
        Ok(input)
    }
}

impl Definition {
    /// The requested tables as they are now, read in a transaction of its own.
    pub async fn find(session: &mut Session, request: &Request) -> Result<Self> {
        session.execute("BEGIN").await?;
        let scope = Scope::find(session, request).await?;
        let found = Self::read(session, &scope, None).await?;
        session.rollback().await.map(|()| found)
    }

    /// Must run in a transaction. `renamer` maps the names of a replica back to the real ones.
    pub async fn read(session: &mut Session, scope: &Scope, renamer: Option<&Renamer>) -> Result<Self> {
        session.execute(READING).await?;
        let oids: Vec<u32> = scope.tables.union(&scope.neighbours).copied().collect();
        let tables: Vec<Value> = session.json(&tables_query(), json!(oids)).await?;
        let mut distributions = distributions(session, &oids).await?;
        let input = scope.input()?;
        let objects: Vec<Value> = session.json(&objects_query(&input), input.into()).await?;
        session.undo("reading").await?;

        let mut found = json!([tables, objects]);
        if let Some(renamer) = renamer {
            const SQL: &str =
                "SELECT jsonb_build_array(name, quote_ident(name)) FROM jsonb_array_elements_text($1) name";
            let schemas: Vec<&Ident> = renamer.schemas().map(|(real, _)| real).collect();
            let spellings: Spellings = session.json(SQL, json!(schemas)).await?.into_iter().collect();
            reword_json(&mut found, &|text| match renamer.real_schema(text) {
                Some(real) => real.as_str().to_owned(),
                None => renamer.to_real(text, &spellings),
            });
        }
        let (mut tables, mut objects): (Vec<Table>, Vec<Object>) = serde_json::from_value(found)?;
        preserve_shapes(&mut tables, &mut objects);
        tables.iter_mut().for_each(|table| table.distribution = distributions.remove(&table.oid));
        let (tables, neighbours) =
            order::tables(tables).into_iter().partition(|table| scope.tables.contains(&table.oid));
        Ok(Self { tables, neighbours, objects: order::objects(objects) })
    }
}

/// Takes a JSON list of OIDs, and gives a [`Table`] for each.
pub(crate) fn tables_query() -> String {
    include_str!("tables.sql").replace("@SHAPE@", SHAPE)
}

/// The tables alone, without what depends on them. It must run in a transaction.
pub(crate) async fn read_tables(session: &mut Session, oids: &[u32]) -> Result<Vec<Table>> {
    let mut tables: Vec<Table> = super::read(session, &tables_query(), json!(BTreeSet::from_iter(oids))).await?;
    let mut distributions = distributions(session, oids).await?;
    tables.iter_mut().for_each(|table| table.distribution = distributions.remove(&table.oid));
    Ok(tables)
}

async fn distributions(session: &mut Session, tables: &[u32]) -> Result<BTreeMap<u32, Distribution>> {
    if !citus::is_installed(session).await? {
        return Ok(BTreeMap::new());
    }
    let sql = include_str!("distributions.sql").replace("@PLACEMENTS@", PLACEMENTS);
    Ok(session.json(&sql, json!(tables)).await?.into_iter().collect())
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
