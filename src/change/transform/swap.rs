//! The statements of the cutover's transaction.

use super::recorder::trigger_function;
use super::workspace::{POSITION, Workspace};
use crate::db::{strip_attachments, strip_grants};
use crate::model::{Blueprint, Definition, Detail, Object, Stage};
use crate::schema::{close_schemas, open_schemas};
use crate::sql::{Ident, Name, Space};

const RETRY: &str =
    "RAISE serialization_failure USING MESSAGE = 'could not serialize access due to a concurrent table rewrite',
    HINT = 'The transaction might succeed if retried.'";

impl Workspace {
    /// What can be done before the strong locks.
    pub(super) fn dress(&self) -> String {
        let objects = self.blueprint.objects().filter(|object| object.stage == Stage::Outfit);
        [
            self.retired.schemas().map(|(_, schema)| format!("CREATE SCHEMA {schema};")).collect(),
            open_schemas(&self.shadow_schemas()),
            strip_attachments(&self.shadow_schemas()),
            strip_grants(&self.shadow_schemas()),
            self.final_options(),
            self.on_shadows(objects.filter_map(|object| object.create.as_ref())),
            self.reject_stale_writers(),
            self.note_sequences(),
        ]
        .join(";\n")
    }

    /// A snapshot from before the swap misses the rows of the last replay, so an UPDATE would skip
    /// them and commit. Such a snapshot also misses the trigger's own row in the catalog, and gets
    /// 40001 instead. A row in a table of ours would be missing from a restored schema-only dump too.
    fn reject_stale_writers(&self) -> String {
        let function = self.own("reject_stale_writer");
        let trigger = Ident::new(format!("{}_guard", self.schema.as_str()));
        let attach = |table: Name| {
            format!(
                "CREATE TRIGGER {trigger} BEFORE INSERT OR UPDATE OR DELETE ON {table} EXECUTE FUNCTION {function}();
                 ALTER TABLE ONLY {table} ENABLE ALWAYS TRIGGER {trigger};"
            )
        };
        let body = format!(
            "BEGIN
                 IF NOT EXISTS (SELECT FROM pg_catalog.pg_trigger
                                WHERE tgrelid OPERATOR(pg_catalog.=) TG_RELID AND tgname OPERATOR(pg_catalog.=) TG_NAME)
                 THEN {RETRY}; END IF;
                 RETURN NULL;
             END"
        );
        let triggers: String =
            self.blueprint.target.tables.iter().map(|table| attach(self.shadow(&table.name))).collect();
        format!("{} {triggers}", trigger_function(&function, "STABLE", &body))
    }

    /// What follows the last replay.
    pub(super) fn swap(&self, is_published: bool) -> String {
        let Blueprint { source, target, last_statements, .. } = &self.blueprint;
        let is_attached = |object: &&Object| object.stage >= Stage::Swap && !object.in_place;
        let mut sql: Vec<String> =
            source.objects.iter().rev().filter(is_attached).filter_map(|object| object.drop.clone()).collect();
        sql.extend(self.suspects().iter().filter(|side| !side.is_real).map(|side| side.recorder.detach()));
        sql.extend(self.close_old_tables());
        sql.extend(self.take_sequences());
        sql.extend(
            self.positioned_roots().map(|root| format!("ALTER TABLE {} DROP {POSITION}", self.shadow(&root.name))),
        );
        let published = self.leaves().filter(|_| is_published);
        sql.extend(
            published.map(|table| format!("ALTER TABLE ONLY {} REPLICA IDENTITY DEFAULT", self.shadow(&table.name))),
        );

        sql.extend(moves(source, |sql, name| format!("{sql} SET SCHEMA {}", self.retired.scratch(name).schema)));
        sql.extend(moves(target, |sql, name| format!("{} SET SCHEMA {}", self.shadows.to_scratch(sql), name.schema)));
        sql.extend(self.return_sequences());
        sql.extend(
            self.blueprint
                .objects()
                .filter(|object| object.stage == Stage::Swap)
                .filter_map(|object| object.create.clone()),
        );
        sql.extend(last_statements.iter().cloned());
        sql.push(close_schemas(&self.shadow_schemas()));
        sql.join("\n;")
    }

    /// A parsed function that is already running knows the old table by its OID, and no lock that
    /// the swap can take makes it look again. Its write must fail rather than vanish.
    fn close_old_tables(&self) -> Vec<String> {
        let has_functions =
            self.blueprint.source.objects.iter().any(|object| matches!(object.detail, Some(Detail::Function { .. })));
        let captures = self.captures().filter(|_| has_functions);
        captures
            .map(|(_, recorder)| trigger_function(&recorder.function(), "VOLATILE", &format!("BEGIN {RETRY}; END")))
            .collect()
    }
}

/// One statement for each remade object that does not move with a table. `finish` completes it.
/// Functions go first, while the row types in their signatures still have their names.
fn moves(definition: &Definition, finish: impl Fn(&str, &Name) -> String) -> Vec<String> {
    let remade = || definition.objects.iter().filter(|object| !object.in_place);
    let functions = remade().filter_map(|object| match (&object.detail, &object.name) {
        (Some(Detail::Function { signature }), Some((_, name))) => Some((format!("ALTER ROUTINE {signature}"), name)),
        _ => None,
    });
    let others = remade().filter_map(|object| match (&object.detail, &object.name) {
        (Some(Detail::View { .. }), Some((_, name))) => Some((format!("ALTER TABLE {name}"), name)),
        (_, Some((Space::Statistics, name))) if object.stage <= Stage::Derived => {
            Some((format!("ALTER STATISTICS {name}"), name))
        }
        _ => None,
    });
    let tables = definition.tables.iter().map(|table| (format!("ALTER TABLE {}", table.name), &table.name));
    functions.chain(others).chain(tables).map(|(sql, name)| finish(&sql, name)).collect()
}
