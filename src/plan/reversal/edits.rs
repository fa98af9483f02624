//! Finds how to undo what a transform runs as written in its swap.

use serde_json::json;

use crate::Result;
use crate::db::{Session, on_users_path};
use crate::model::{Blueprint, Edit, Obstacle, Thing, schemas};
use crate::sql::{Ident, Kind, Name, Path, Statement, parse, significant};

pub(super) const WITHOUT: &str = "Make that part of the change without --keep-old.";

/// It also has the blueprint move aside what it would drop.
pub(super) async fn of(
    session: &mut Session,
    blueprint: &mut Blueprint,
    obstacles: &mut Vec<Obstacle>,
) -> Result<Vec<Edit>> {
    let copied = blueprint.source.tables.iter().map(|table| table.name.name.clone()).collect();
    let mut reader = Reader { session, copied, edits: Vec::new() };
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
    copied: Vec<Ident>,
    edits: Vec<Edit>,
}

impl Reader<'_> {
    async fn read(&mut self, statement: &Statement) -> Result<Reading> {
        let target = statement.filled_table().or_else(|| statement.target().map(|one| one.path.clone()));
        let is_on_new_table = target.as_ref().is_some_and(|path| self.is_new(path)) && !statement.moves_or_renames();
        if let Some((kind, path)) = subject(statement, "create") {
            return self.make(statement, kind, &path).await;
        }
        if let Some((kind, path)) = subject(statement, "drop") {
            return self.drop(statement, kind, &path).await;
        }
        Ok(match subject(statement, "alter") {
            Some((kind, path)) if path.schema.as_ref().is_some_and(|schema| schema.as_str() == schemas::MADE) => {
                let schema = significant(&statement.sql).last().and_then(|last| last.ident());
                let thing = |schema| Thing { kind: kind.to_owned(), name: Name { schema, name: path.name } };
                schema.map_or(Reading::Unknown, |schema| Reading::Edit(Edit::Make(thing(schema))))
            }
            Some((kind @ ("TYPE" | "DOMAIN"), path)) => match self.find(kind, &path).await?.zip(statement.new_name()) {
                Some((thing, to)) => Reading::Edit(Edit::Rename(thing, to)),
                None if self.is_new(&path) => Reading::Nothing,
                None => Reading::Unknown,
            },
            _ if is_on_new_table => Reading::Nothing,
            Some(("SEQUENCE", path)) => self.alter_sequence(statement, &path).await?,
            _ if self.leaves_no_trace(statement) => Reading::Nothing,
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
        statement.begins_with(&["set", "lock", "analyze"])
            || (statement.begins_with(&["comment", "grant", "revoke"]) && is_on_ours)
    }

    async fn make(&mut self, statement: &Statement, kind: &str, path: &Path) -> Result<Reading> {
        if self.find(kind, path).await?.is_some() || kind == "EXTENSION" || statement.says(&["partition", "of"]) {
            return Ok(if statement.says(&["if", "not", "exists"]) && kind != "EXTENSION" {
                Reading::Nothing
            } else {
                Reading::Unknown
            });
        }
        let current: Option<String> = self.session.scalar_as_user("SELECT pg_catalog.current_schema()::text").await?;
        let schema = path.schema.clone().unwrap_or_else(|| Ident::new(current.unwrap_or_default()));
        Ok(Reading::Edit(Edit::Make(Thing { kind: kind.to_owned(), name: Name { schema, name: path.name.clone() } })))
    }

    /// A table that was only moved aside would still hold others to its foreign keys.
    async fn drop(&mut self, statement: &Statement, kind: &str, path: &Path) -> Result<Reading> {
        if !["TYPE", "DOMAIN", "VIEW"].contains(&kind) || statement.says(&["cascade"]) || statement.says(&[","]) {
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
        if ["owned", "owner", "restart", "rename", "set"].iter().any(|word| statement.says(&[word])) {
            return Ok(Reading::Unknown);
        }
        let sequence = self.session.resolve_one(path).await?.map(|sequence| sequence.oid);
        let undo = self.session.json(UNDO, json!(sequence)).await?.pop();
        Ok(undo.map_or(Reading::Nothing, |undo| Reading::Edit(Edit::Alter { sql: statement.sql.clone(), undo })))
    }

    /// What the name stands for after the edits so far.
    async fn find(&mut self, kind: &str, path: &Path) -> Result<Option<Thing>> {
        let is_it =
            |schema: &Ident, name: &Ident| *name == path.name && path.schema.as_ref().is_none_or(|own| own == schema);
        let thing = |schema: &Ident| Thing {
            kind: kind.to_owned(),
            name: Name { schema: schema.clone(), name: path.name.clone() },
        };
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
            "TYPE" | "DOMAIN" => ("pg_type", "to_regtype"),
            "FUNCTION" => ("pg_proc", "to_regproc"),
            "COLLATION" => ("pg_collation", "to_regcollation"),
            _ => ("pg_class", "to_regclass"),
        };
        let oid = on_users_path(&format!("{lookup}($1 #>> '{{}}')::oid"));
        let sql = format!(
            "SELECT to_jsonb((parse_ident(schema))[1]) FROM pg_identify_object('{catalog}'::regclass, {oid}::oid, 0) WHERE schema IS NOT NULL"
        );
        Ok(self.session.json::<Ident>(&sql, json!(path.to_string())).await?.first().map(thing))
    }
}

/// The kind and the name of what the statement creates, alters or drops, as `verb` says.
fn subject(statement: &Statement, verb: &str) -> Option<(&'static str, Path)> {
    let view = match verb {
        "create" if matches!(statement.kind, Kind::CreateView) && !statement.says(&["materialized"]) => {
            statement.creates.as_ref()
        }
        "drop" if statement.says(&["drop", "view"]) => statement.target(),
        _ => None,
    };
    view.map(|view| ("VIEW", view.path.clone())).or_else(|| statement.subject_of(verb).map(|one| (one.kind, one.path)))
}
