//! Both routes do the slow statements' work first, and run the others at the end. A statement may be passed in that
//! way only if the [effects](super::effects) of both statements are known, and have nothing in common.

use std::collections::BTreeSet;

use super::effects::Effects;
use super::stop::{Attempt, Stop};
use super::survey::Surveyed;
use crate::schema::Code;
use crate::sql::{Effect, Ident, Source, Statement, Subject, significant};

/// Fails unless `late` can run after the statements of `early`, which follow it in the transaction.
pub(super) fn check_late<'a>(late: &Surveyed, early: impl Iterator<Item = &'a Surveyed>) -> Attempt<()> {
    for later in early {
        let place = &later.statement.location;
        let cause = match (&late.effects, &later.effects) {
            (Effects::None, _) | (_, Effects::None) => continue,
            (Effects::Unknown(cause), _) => {
                format!("{cause}, so it cannot wait for the statement at {place}, whose work must be done first")
            }
            (_, Effects::Unknown(cause)) => {
                format!("may matter to the statement at {place}, whose work must be done first, and which {cause}")
            }
            (Effects::Known(own), Effects::Known(other)) => {
                let Some(cause) = conflict((late, own), (later, other)) else { continue };
                format!("{cause} the statement at {place}, whose work must be done first")
            }
        };
        return Err(Stop::at(&late.statement, cause));
    }
    Ok(())
}

fn conflict((late, own): (&Surveyed, &Code), (later, other): (&Surveyed, &Code)) -> Option<&'static str> {
    let statement = &late.statement;
    let object = statement.made().or_else(|| statement.subject_of("alter")).or_else(|| statement.subject_of("drop"));
    let is_kind = |kind: &str| object.as_ref().is_some_and(|object| object.kind == kind);
    let is_type = object.as_ref().is_some_and(Subject::is_type);
    let mut names: Vec<Ident> =
        object.iter().map(|object| object.path.name.clone()).chain(statement.new_name()).collect();
    names.extend(statement.plpgsql_body().iter().flat_map(|body| Source::new(body).declared()));
    let computes = later.statement.may_read_rows() || later.statement.is_query();
    let is_called = || names.iter().any(|name| later.statement.words().contains(name));
    let is_publication = statement.command().is_some_and(|(_, object)| object.as_str() == "publication");

    if late.may_write() && !late.tables.is_disjoint(&later.tables) {
        Some("may write rows that matter to")
    } else if late.reach.matters_to(later.touch()) {
        Some("may, through a foreign key, a trigger or a rule, write rows that matter to")
    } else if other.shares_sequence(&own.sequences) {
        Some("uses a sequence that is also used by")
    } else if is_type && statement.made().is_none() && !only_names_type(statement) && computes {
        Some("changes a type before")
    } else if statement.new_name().is_some_and(|name| is_type && later.statement.may_name_type(&name)) {
        Some("gives a type the name that is used by")
    } else if is_kind("FUNCTION") && computes && is_called() && !late.is_made_again {
        Some("changes a function that is used by")
    } else if names.iter().any(|name| other.lookups.contains_key(name))
        || (is_kind("EXTENSION") && !other.lookups.is_empty())
    {
        Some("changes an object that is looked up by a function of")
    } else if statement.says(&["default", "privileges"]) && may_make_object(&later.statement) {
        Some("sets the privileges of what is made by")
    } else if is_publication && later.statement.is_query() {
        Some("decides who is sent the rows of")
    } else {
        None
    }
}

/// Fails unless `late` means the same once a copy has taken in the statements of `absorbed`, which follow it.
pub(super) fn check_after_copy<'a>(late: &Surveyed, absorbed: impl Iterator<Item = &'a Surveyed>) -> Attempt<()> {
    let statement = &late.statement;
    let is_plain_table = statement.made().is_some_and(|made| made.kind == "TABLE")
        && !statement.is_query()
        && !["like", "inherits", "of", "select"].iter().any(|word| statement.says(&[word]));
    let sees_only_names =
        is_plain_table || statement.begins_with(&["drop", "comment", "grant", "revoke", "lock", "alter", "analyze"]);
    let words = statement.words();
    for later in absorbed {
        let shares_table = later.subject.is_some_and(|tree| late.tables.contains(&tree));
        let loses_name = shares_table && names_lost(&later.statement).iter().any(|name| words.contains(name));
        if loses_name || (shares_table && !sees_only_names && reshapes(&later.statement)) {
            let cause = format!("needs its table as it is before the statement at {}", later.statement.location);
            return Err(Stop::at(statement, cause));
        }
    }
    Ok(())
}

/// Fails if `one` compares rows with each other, and a statement of `absorbed` then takes away what it has found.
pub(super) fn check_proof<'a>(
    one: &Surveyed,
    new_columns: &BTreeSet<Ident>,
    absorbed: impl Iterator<Item = &'a Surveyed>,
) -> Attempt<()> {
    let statement = &one.statement;
    let compares_rows = ["unique", "primary", "exclude", "references"].iter().any(|word| statement.says(&[word]));
    let adds_column = statement.actions().iter().any(|action| matches!(action.effect, Effect::AddColumn { .. }));
    if !compares_rows || adds_column || statement.says(&["not", "valid"]) {
        return Ok(());
    }
    let words = &statement.words() - new_columns;
    for later in absorbed.filter(|later| later.subject.is_some_and(|tree| one.tables.contains(&tree))) {
        let undoes = match later.statement.row_change() {
            Some(change) if change.assignments.is_empty() => true,
            Some(change) => change.assignments.iter().any(|(column, _)| words.contains(column)),
            None if later.statement.moves_or_renames() => false,
            None => {
                let mut indexes = later.statement.relations.iter().filter(|_| later.statement.begins_with(&["drop"]));
                names_lost(&later.statement).iter().any(|name| words.contains(name))
                    || indexes.any(|index| words.contains(&index.path.name))
            }
        };
        if undoes {
            let place = &later.statement.location;
            return Err(Stop::at(statement, format!("checks the rows as they are before the statement at {place}")));
        }
    }
    Ok(())
}

/// A new column can bring a sequence along.
fn may_make_object(statement: &Statement) -> bool {
    let may_add_sequence =
        |effect: &Effect| matches!(effect, Effect::AddColumn { .. }) || statement.says(&["identity"]);
    statement.made().is_some() || statement.actions().iter().any(|action| may_add_sequence(&action.effect))
}

/// Whether it leaves the values of the type, and the columns that have it, as they are.
fn only_names_type(statement: &Statement) -> bool {
    let is_dropped = statement.begins_with(&["drop"]) && !statement.says(&["cascade"]);
    is_dropped
        || statement.new_name().is_some()
        || statement.says(&["add", "value"])
        || statement.says(&["owner", "to"])
}

fn reshapes(statement: &Statement) -> bool {
    let changes_column = |effect: &Effect| {
        matches!(effect, Effect::AddColumn { .. } | Effect::SetType { .. } | Effect::SetExpression { .. })
    };
    statement.row_change().is_some()
        || statement.actions().iter().any(|action| changes_column(&action.effect))
        || (!names_lost(statement).is_empty() && !statement.says(&["constraint"]))
}

/// The columns and constraints that an ALTER TABLE drops or renames.
fn names_lost(statement: &Statement) -> Vec<Ident> {
    let lost = |sql: &str| {
        let tokens = significant(sql);
        let (verb, rest) = tokens.split_first()?;
        let name = rest.iter().find(|word| !word.is_any(&["column", "constraint", "if", "exists"]))?;
        name.ident().filter(|_| verb.is_any(&["drop", "rename"]) && !name.is("to"))
    };
    statement.actions().iter().filter_map(|action| lost(&action.sql)).collect()
}
