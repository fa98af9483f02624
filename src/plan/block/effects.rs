//! What a statement of a transaction may read and change, beyond the tables that it names.
//!
//! Only the kinds of statement that are listed here have known effects. Any other keeps its place, or is refused.

use std::collections::BTreeSet;

use serde_json::json;

use super::new_objects::finds_its_object;
use crate::Result;
use crate::db::Session;
use crate::plan::access::Access;
use crate::schema::Code;
use crate::sql::{Clause, Effect, Ident, Kind, Name, ObjectKind, SequenceUse, Source, Statement, Verb};

/// A new column that has no default of its own takes that of its domain.
const DOMAIN_DEFAULTS: &str = "
    SELECT to_jsonb(pg_get_expr(typdefaultbin, 0)) FROM jsonb_array_elements_text($1) word
    JOIN pg_type ON typname = word::name AND typdefaultbin IS NOT NULL";

#[derive(Clone, Default)]
pub(super) enum Effects {
    /// It has none on the other statements, such as a runner's row in its history.
    #[default]
    None,
    /// It reaches the objects that it names, and what its functions do.
    Known(Code),
    /// The cause completes a sentence that begins with the statement.
    Unknown(String),
}

impl Effects {
    /// The effects of a statement other than a query. It must run in a transaction in which the earlier ones have run.
    pub async fn of(session: &mut Session, statement: &Statement) -> Result<Self> {
        if statement.only_tunes() || statement.sets_replication_role() {
            return Ok(Self::None);
        }
        if let Some(body) = statement.plpgsql_body().filter(|body| Source::new(body).only_declares()) {
            return Ok(Self::from(Code::of(session, &[body]).await?));
        }
        if !is_known(statement) {
            return Ok(Self::Unknown("has effects that pgrecast does not know".to_owned()));
        }
        let is_extension = statement.made().is_some_and(|made| made.kind == ObjectKind::Extension);
        if is_extension && finds_its_object(session, statement, &Ident::new("")).await? {
            return Ok(Self::None);
        }
        let mut texts = evaluated(statement);
        if statement.actions().iter().any(|action| matches!(action.effect, Effect::AddColumn { default: None, .. })) {
            texts.extend(session.json::<String>(DOMAIN_DEFAULTS, json!(statement.words())).await?);
        }
        let mut code = Code::of(session, &texts).await?;
        if matches!(statement.kind, Kind::AlterSequence) || statement.is(Verb::Drop, ObjectKind::Sequence) {
            code.sequences.extend(statement.words().into_iter().map(SequenceUse::Named));
        }
        let restarts = statement.actions().iter().any(|action| action.effect == Effect::Restart);
        code.sequences.extend(
            (restarts || (statement.verb == Verb::Truncate && statement.has(Clause::Restart)))
                .then_some(SequenceUse::Any),
        );
        Ok(Self::from(code))
    }

    /// `access` is what the query's plan shows. `others` are the relations that it writes, other than the tables which
    /// are there before the transaction. What a write to one of those sets off is its [`Reach`](super::reach::Reach).
    pub async fn of_query(session: &mut Session, query: &Statement, access: &Access, others: &[&Name]) -> Result<Self> {
        const RUNS_CODE: &str = "
            SELECT to_jsonb(relname) FROM jsonb_array_elements_text($1) name JOIN pg_class c ON c.oid = to_regclass(name)
            WHERE relkind NOT IN ('r', 'p', 'm') OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal)";
        let written: Vec<String> = others.iter().map(ToString::to_string).collect();
        if let Some(name) = session.json::<String>(RUNS_CODE, json!(written)).await?.first() {
            return Ok(Self::Unknown(format!("writes to {name} through a trigger or a foreign server")));
        }
        let texts: BTreeSet<&String> = access.texts.iter().chain([&query.sql]).collect();
        let mut code = Code::of(session, &texts.into_iter().cloned().collect::<Vec<_>>()).await?;
        // A query can read a sequence as a table.
        code.sequences.extend(sequences_among(session, &access.scanned).await?);
        Ok(Self::from(code))
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self, Self::Unknown(_))
    }
}

impl From<Code> for Effects {
    fn from(code: Code) -> Self {
        code.outside.clone().map_or(Self::Known(code), Self::Unknown)
    }
}

async fn sequences_among(session: &mut Session, relations: &[Name]) -> Result<Vec<SequenceUse>> {
    const SQL: &str = "
        SELECT to_jsonb(relname) FROM jsonb_array_elements_text($1) name JOIN pg_class ON oid = to_regclass(name) AND relkind = 'S'";
    let names: Vec<Ident> = session.json(SQL, relations.iter().map(Name::to_string).collect()).await?;
    Ok(names.into_iter().map(SequenceUse::Named).collect())
}

/// Whether the statement reaches nothing but what it names and calls.
fn is_known(statement: &Statement) -> bool {
    match (statement.verb, statement.object) {
        (verb, Some(ObjectKind::Extension | ObjectKind::Schema)) => {
            verb == Verb::Create || (verb == Verb::Drop && !statement.has(Clause::Cascade))
        }
        (_, Some(_)) | (Verb::Analyze | Verb::Lock | Verb::Notify | Verb::SetConstraints | Verb::Truncate, _) => true,
        (verb, None) => verb.annotates() || matches!(statement.kind, Kind::Refresh),
    }
}

/// The parts of a DDL statement that the server evaluates for the rows of a table.
fn evaluated(statement: &Statement) -> Vec<String> {
    match &statement.kind {
        Kind::AlterTable(alter) => {
            let actions = alter.actions.iter().filter(|action| action.effect != Effect::Catalog);
            actions.map(|action| action.sql.clone()).collect()
        }
        _ if statement.may_read_rows() => vec![statement.sql.clone()],
        _ => Vec::new(),
    }
}
