//! Both routes do the slow statements' work first, and run the others at the end. A statement may be passed in that
//! way only if the [effects](super::effects) of both statements are known, and have nothing in common.
//!
//! The server records nothing about a function's body, so pgrecast reads the body, and takes whatever it does not
//! recognise for unknown.

use std::collections::BTreeSet;

use super::effects::Effects;
use super::moves::names_view_of;
use super::stop::{Attempt, Stop};
use super::survey::Surveyed;
use crate::schema::Code;
use crate::sql::{Action, Alteration, Clause, Effect, Ident, ObjectKind, Source, Statement, TablePart, Verb};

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
    let object = statement.subject();
    let kind = object.as_ref().map(|object| object.kind);
    let is_type = kind.is_some_and(ObjectKind::is_type);
    let mut names: Vec<Ident> =
        object.iter().map(|object| object.path.name.clone()).chain(statement.new_name()).collect();
    names.extend(statement.plpgsql_body().iter().flat_map(|body| Source::new(body).declared()));
    let computes = later.statement.may_read_rows() || later.statement.is_query();
    let is_called = || names.iter().any(|name| later.statement.words().contains(name));

    let reads_subject = |(reader, code): (&Surveyed, &Code), one: &Surveyed| {
        !code.reads.is_empty()
            && one.subject != reader.subject
            && one.subject.is_some_and(|tree| reader.tables.contains(&tree))
    };
    if late.may_write() && !late.tables.is_disjoint(&later.tables) {
        Some("may write rows that matter to")
    } else if late.reach.matters_to(later.touch()) {
        Some("may, through a foreign key, a trigger or a rule, write rows that matter to")
    } else if reads_subject((late, own), later) || reads_subject((later, other), late) {
        Some("shares a table, through a function, with")
    } else if other.shares_sequence(&own.sequences) {
        Some("uses a sequence that is also used by")
    } else if is_type && statement.made().is_none() && !only_names_type(statement) && computes {
        Some("changes a type before")
    } else if statement.new_name().is_some_and(|name| is_type && later.statement.may_name_type(&name)) {
        Some("gives a type the name that is used by")
    } else if kind == Some(ObjectKind::Function) && computes && is_called() && !late.is_made_again {
        Some("changes a function that is used by")
    } else if names.iter().any(|name| other.lookups.contains_key(name))
        || (kind == Some(ObjectKind::Extension) && !other.lookups.is_empty())
    {
        Some("changes an object that is looked up by a function of")
    } else if statement.object == Some(ObjectKind::DefaultPrivileges) && may_make_object(&later.statement) {
        Some("sets the privileges of what is made by")
    } else if statement.object == Some(ObjectKind::Publication) && later.statement.is_query() {
        Some("decides who is sent the rows of")
    } else {
        None
    }
}

/// Fails unless `late` means the same once a copy has taken in the statements of `absorbed`, which follow it.
pub(super) fn check_after_copy<'a>(late: &Surveyed, absorbed: impl Iterator<Item = &'a Surveyed>) -> Attempt<()> {
    let statement = &late.statement;
    let sees_only_names = statement.makes_plain_table()
        || statement.verb.annotates()
        || matches!(statement.verb, Verb::Drop | Verb::Alter | Verb::Lock | Verb::Analyze);
    let words = statement.words();
    for later in absorbed {
        let shares_table = later.subject.is_some_and(|tree| late.tables.contains(&tree));
        let loses_name = shares_table && loses_any(&later.statement, &words);
        let takes_name = later.statement.verb == Verb::Drop || later.statement.renames_table();
        let loses_relation = takes_name && later.statement.paths().any(|path| words.contains(&path.name));
        let shares_new = late.moves.new_relation.is_some()
            && late.moves.new_relation == later.moves.new_relation
            && !statement.verb.annotates();
        if statement.defines_view() && later.statement.defines_view() && names_view_of(later, late) {
            return Err(Stop::at(
                statement,
                format!("defines a view that the statement at {} needs first", later.statement.location),
            ));
        }
        if loses_name
            || loses_relation
            || shares_new
            || (shares_table && !sees_only_names && reshapes(&later.statement))
        {
            let cause = format!("needs its table as it is before the statement at {}", later.statement.location);
            return Err(Stop::at(statement, cause));
        }
    }
    Ok(())
}

/// Fails if the statement compares rows with each other, and a statement of `absorbed` then takes away what it has found.
pub(super) fn check_proof<'a>(
    surveyed: &Surveyed,
    new_columns: &BTreeSet<Ident>,
    absorbed: impl Iterator<Item = &'a Surveyed>,
) -> Attempt<()> {
    let statement = &surveyed.statement;
    let compares_rows = statement.has_any(&[Clause::Key, Clause::Exclude, Clause::References]);
    let adds_column = statement.actions().iter().any(|action| matches!(action.effect, Effect::AddColumn { .. }));
    if !compares_rows || adds_column || statement.has(Clause::NotValid) {
        return Ok(());
    }
    let words = &statement.words() - new_columns;
    for later in absorbed.filter(|later| later.subject.is_some_and(|tree| surveyed.tables.contains(&tree))) {
        let undoes = match later.statement.row_change() {
            Some(change) if change.assignments.is_empty() => true,
            Some(change) => change.assignments.iter().any(|(column, _)| words.contains(column)),
            None if later.statement.moves_or_renames() => false,
            // The other table can lose a new table's foreign key only by CASCADE. Its columns may well have the same names.
            None if statement.makes_plain_table() && !later.statement.has(Clause::Cascade) => false,
            None => {
                let mut indexes = later.statement.relations.iter().filter(|_| later.statement.verb == Verb::Drop);
                loses_any(&later.statement, &words) || indexes.any(|index| words.contains(&index.path.name))
            }
        };
        if undoes {
            let place = &later.statement.location;
            return Err(Stop::at(statement, format!("checks the rows as they are before the statement at {place}")));
        }
    }
    Ok(())
}

/// Fails if the statement fills a materialized view, and a statement of `absorbed` then changes the rows beneath it.
/// The copy fills the view last.
pub(super) fn check_view<'a>(view: &Surveyed, mut absorbed: impl Iterator<Item = &'a Surveyed>) -> Attempt<()> {
    let changes_rows = |later: &&Surveyed| {
        let is_beneath =
            later.moves.new_relation.is_some() || later.subject.is_some_and(|tree| view.moves.beneath.contains(&tree));
        is_beneath && (later.statement.verb.is_dml() || later.statement.has(Clause::Using) && later.statement.retypes())
    };
    match absorbed.find(changes_rows).filter(|_| view.moves.fills && view.statement.defines_view()) {
        Some(later) => {
            let cause = format!(
                "fills its view from the rows as they are before the statement at {}",
                later.statement.location
            );
            Err(Stop::with_remedy(&view.statement, cause, "Put it after that statement."))
        }
        None => Ok(()),
    }
}

/// A new column can bring a sequence along.
fn may_make_object(statement: &Statement) -> bool {
    let may_add_sequence =
        |action: &Action| matches!(action.effect, Effect::AddColumn { .. }) || action.has(Clause::Generated);
    statement.made().is_some() || statement.actions().iter().any(may_add_sequence)
}

/// Whether it leaves the values of the type, and the columns that have it, as they are.
fn only_names_type(statement: &Statement) -> bool {
    (statement.verb == Verb::Drop && !statement.has(Clause::Cascade))
        || matches!(statement.alteration, Some(Alteration::RenameTo(_) | Alteration::AddLabel(_)))
        || statement.has(Clause::OwnerTo)
}

/// Whether it changes a table's columns or their values.
fn reshapes(statement: &Statement) -> bool {
    let changes_column = |action: &Action| {
        matches!(action.effect, Effect::AddColumn { .. } | Effect::SetType { .. } | Effect::SetExpression { .. })
            || matches!(action.lost(), Some(TablePart::Column(_)))
    };
    statement.row_change().is_some() || statement.actions().iter().any(changes_column)
}

/// Whether it drops or renames a column or a constraint that has one of these names.
fn loses_any(statement: &Statement, names: &BTreeSet<Ident>) -> bool {
    let mut lost = statement.actions().iter().filter_map(Action::lost);
    lost.any(|(TablePart::Column(name) | TablePart::Constraint(name))| names.contains(name))
}
