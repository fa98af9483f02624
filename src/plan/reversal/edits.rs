//! Finds how to undo what a transform runs as written in its swap.

use serde_json::json;

use crate::Result;
use crate::db::{Session, on_users_path};
use crate::model::{Blueprint, Edit, Obstacle, Thing, schemas};
use crate::sql::{Alteration, Clause, Ident, Kind, Name, ObjectKind, Path, Source, Statement, Verb, parse};

pub(super) const WITHOUT: &str = "Make that part of the change without --keep-old.";

/// The edits that the swap's statements make. The blueprint is changed to move aside what they would drop.
pub(super) async fn of(
    session: &mut Session,
    blueprint: &mut Blueprint,
    history: Option<&Name>,
    obstacles: &mut Vec<Obstacle>,
) -> Result<Vec<Edit>> {
    let copied = blueprint.source.tables.iter().map(|table| table.name.name.clone()).collect();
    let mut reader = Reader { session, history, copied, edits: Vec::new() };
    let of_block = blueprint.block.iter_mut().flat_map(|rest| &mut rest.statements);
    for sql in blueprint.last_statements.iter_mut().chain(of_block) {
        for statement in parse(sql, None)? {
            match reader.read(&statement).await? {
                Reading::Nothing => {}
                Reading::Edit(edit) => {
                    if let Edit::Drop(thing) = &edit {
                        *sql = thing.move_to(&Ident::new(schemas::GONE));
                    }
                    reader.edits.push(edit);
                }
                Reading::Unknown => {
                    let start: Vec<&str> = statement.sql.split_whitespace().take(8).collect();
                    let object = format!("The statement {}", start.join(" "));
                    obstacles.push(Obstacle::new(object, "does what a revert cannot take back", WITHOUT));
                }
            }
        }
    }
    blueprint.block.iter_mut().for_each(|rest| rest.before_drop = None);
    Ok(reader.edits)
}

enum Reading {
    /// Its effect goes with a copied table or a new object, or it has none.
    Nothing,
    Edit(Edit),
    Unknown,
}

struct Reader<'a> {
    session: &'a mut Session,
    history: Option<&'a Name>,
    copied: Vec<Ident>,
    edits: Vec<Edit>,
}

impl Reader<'_> {
    async fn read(&mut self, statement: &Statement) -> Result<Reading> {
        let target = statement.filled_table().or_else(|| statement.target().map(|mention| mention.path.clone()));
        let is_on_new_table = target.as_ref().is_some_and(|path| self.is_new(path)) && !statement.moves_or_renames();
        let view =
            statement.named.clone().filter(|object| object.kind == ObjectKind::View && statement.verb != Verb::Alter);
        Ok(match view.or_else(|| statement.subject()).map(|object| (object.kind, object.path)) {
            Some((kind, path)) if statement.verb == Verb::Create => self.make(statement, kind, &path).await?,
            Some((kind, path)) if statement.verb == Verb::Drop => self.drop(statement, kind, &path).await?,
            Some((kind, path)) if path.schema.as_ref().is_some_and(|schema| schema.as_str() == schemas::MADE) => {
                let Some(Alteration::SetSchema(schema)) = &statement.alteration else { return Ok(Reading::Unknown) };
                Reading::Edit(Edit::Make(Thing { kind, name: Name { schema: schema.clone(), name: path.name } }))
            }
            Some((kind, path)) if kind.is_type() => match self.find(kind, &path).await?.zip(statement.new_name()) {
                Some((thing, to)) => Reading::Edit(Edit::Rename(thing, to)),
                None if self.is_new(&path) => Reading::Nothing,
                None => Reading::Unknown,
            },
            _ if is_on_new_table => Reading::Nothing,
            Some((ObjectKind::Sequence, path)) => self.alter_sequence(statement, &path).await?,
            _ if self.leaves_no_trace(statement) => Reading::Nothing,
            _ => self.read_query(statement).await?,
        })
    }

    /// A query may be undone if it only reads, or only writes the tables of a migration tool.
    async fn read_query(&mut self, statement: &Statement) -> Result<Reading> {
        const ACTS: &str = "SELECT to_jsonb(proname) FROM pg_proc WHERE $1 ? proname AND provolatile = 'v' AND proname <> 'clock_timestamp'";
        if statement.records_migration() && statement.written_table().is_some_and(|table| self.is_new(&table)) {
            return Ok(Reading::Nothing);
        }
        let written = self.session.resolve(statement.written_table()).await?.pop().flatten();
        let is_history = |table: &Name| Some(table) == self.history || statement.records_migration();
        Ok(match written.map(|table| table.name) {
            Some(table) if is_history(&table) => Reading::Edit(Edit::History(table)),
            Some(_) if statement.keeps_history() => Reading::Nothing,
            None if statement.only_reads()
                && self.session.json::<Ident>(ACTS, json!(Source::new(&statement.sql).calls())).await?.is_empty() =>
            {
                Reading::Nothing
            }
            _ => Reading::Unknown,
        })
    }

    fn made(&self) -> impl Iterator<Item = &Name> {
        self.edits.iter().filter_map(|edit| if let Edit::Make(thing) = edit { Some(&thing.name) } else { None })
    }

    fn is_new(&self, path: &Path) -> bool {
        self.made().any(|name| name.name == path.name)
    }

    fn leaves_no_trace(&self, statement: &Statement) -> bool {
        let words = statement.words();
        let is_on_ours = self.copied.iter().chain(self.made().map(|name| &name.name)).any(|name| words.contains(name));
        statement.verb.sets()
            || matches!(statement.verb, Verb::Lock | Verb::Analyze)
            || (statement.verb.annotates() && is_on_ours)
    }

    async fn make(&mut self, statement: &Statement, kind: ObjectKind, path: &Path) -> Result<Reading> {
        if kind == ObjectKind::Extension {
            return Ok(Reading::Unknown);
        }
        if self.find(kind, path).await?.is_some() || matches!(statement.kind, Kind::CreatePartition) {
            return Ok(if statement.has(Clause::IfNotExists) { Reading::Nothing } else { Reading::Unknown });
        }
        let schema = path.schema.clone().unwrap_or(self.session.current_schema().await?);
        Ok(Reading::Edit(Edit::Make(Thing { kind, name: Name { schema, name: path.name.clone() } })))
    }

    /// A table that was only moved aside would still hold others to its foreign keys.
    async fn drop(&mut self, statement: &Statement, kind: ObjectKind, path: &Path) -> Result<Reading> {
        let can_move_aside = kind.is_type() || kind == ObjectKind::View;
        if !can_move_aside || !statement.understood || statement.has_any(&[Clause::Cascade, Clause::Several]) {
            return Ok(Reading::Unknown);
        }
        Ok(self.find(kind, path).await?.map_or(Reading::Nothing, |thing| Reading::Edit(Edit::Drop(thing))))
    }

    async fn alter_sequence(&mut self, statement: &Statement, path: &Path) -> Result<Reading> {
        // An identity's old sequence stays with the old table.
        const UNDO: &str = "
            SELECT to_jsonb(format('ALTER SEQUENCE %s AS %s INCREMENT %s MINVALUE %s MAXVALUE %s START %s CACHE %s %s CYCLE',
                seqrelid::regclass, seqtypid::regtype, seqincrement, seqmin, seqmax, seqstart, seqcache, CASE WHEN NOT seqcycle THEN 'NO' END))
            FROM pg_sequence WHERE seqrelid = ($1 #>> '{}')::oid
              AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = seqrelid AND deptype = 'i')";
        let is_beyond_undo = statement.has_any(&[Clause::OwnedBy, Clause::OwnerTo, Clause::Restart, Clause::Logging]);
        if is_beyond_undo || statement.moves_or_renames() || !statement.understood {
            return Ok(Reading::Unknown);
        }
        let sequence = self.session.resolve_one(path).await?.map(|sequence| sequence.oid);
        let undo = self.session.json(UNDO, json!(sequence)).await?.pop();
        Ok(undo.map_or(Reading::Nothing, |undo| Reading::Edit(Edit::Alter { sql: statement.sql.clone(), undo })))
    }

    /// What the name stands for after the edits so far.
    async fn find(&mut self, kind: ObjectKind, path: &Path) -> Result<Option<Thing>> {
        let is_it =
            |schema: &Ident, name: &Ident| *name == path.name && path.schema.as_ref().is_none_or(|own| own == schema);
        let thing = |schema: &Ident| Thing { kind, name: Name { schema: schema.clone(), name: path.name.clone() } };
        for edit in self.edits.iter().rev() {
            match edit {
                Edit::Make(Thing { name, .. }) if is_it(&name.schema, &name.name) => {
                    return Ok(Some(thing(&name.schema)));
                }
                Edit::Rename(Thing { name, .. }, to) if is_it(&name.schema, to) => {
                    return Ok(Some(thing(&name.schema)));
                }
                Edit::Drop(Thing { name, .. }) | Edit::Rename(Thing { name, .. }, _)
                    if is_it(&name.schema, &name.name) =>
                {
                    return Ok(None);
                }
                _ => {}
            }
        }
        let (catalog, lookup) = match kind {
            ObjectKind::Type | ObjectKind::Domain => ("pg_type", "to_regtype"),
            ObjectKind::Function => ("pg_proc", "to_regproc"),
            ObjectKind::Collation => ("pg_collation", "to_regcollation"),
            _ => ("pg_class", "to_regclass"),
        };
        let oid = on_users_path(&format!("{lookup}($1 #>> '{{}}')::oid"));
        let sql = format!(
            "SELECT to_jsonb((parse_ident(schema))[1]) FROM pg_identify_object('{catalog}'::regclass, {oid}::oid, 0) WHERE schema IS NOT NULL"
        );
        Ok(self.session.json::<Ident>(&sql, json!(path.to_string())).await?.first().map(thing))
    }
}
