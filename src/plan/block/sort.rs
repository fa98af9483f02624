//! Chooses the tables that a transaction's transform copies, and gives each statement its part in that.

use std::collections::BTreeSet;
use std::iter::once;

use serde_json::json;

use super::effects::Effects;
use super::moves::{self, names_view_of};
use super::new_objects::finds_its_object;
use super::order::{check_after_copy, check_late, check_proof, check_view};
use super::stop::{Attempt, Stop, describe};
use super::survey::{Survey, Surveyed, Weight};
use super::trees::Tree;
use crate::Result;
use crate::db::Session;
use crate::model::Obstacle;
use crate::plan::blueprint::CONVERTS_LATER;
use crate::sql::{Action, Alteration, Clause, Effect, Ident, Kind, ObjectKind, Statement, TablePart, Verb};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    /// The shadows are made as they would be after it.
    Absorbed,
    /// It makes an object that the shadows need. That is made aside, and moved in the swap.
    Early,
    /// It runs as written, in the swap.
    Late,
    /// The same, but the rehearsal must see its effect too: it renames a table, drops a view or a table, or says
    /// which triggers fire.
    LateAndRehearsed,
    /// It has no effect on the transform.
    Moot,
}

impl Part {
    pub fn is_late(self) -> bool {
        matches!(self, Self::Late | Self::LateAndRehearsed)
    }
}

pub(super) struct Sorted {
    pub copied: BTreeSet<Tree>,
    pub parts: Vec<Part>,
    /// Whether the copy makes or drops a materialized view, and so takes in all statements about the views over its tables.
    pub builds_views: bool,
}

/// A foreign key, as it is before the transaction.
struct Link {
    name: Ident,
    child: Option<Tree>,
    parent: Option<Tree>,
}

struct Sorter<'a> {
    all: &'a [Surveyed],
    links: Vec<Link>,
    copied: BTreeSet<Tree>,
    /// The last statement that the copy must take in.
    last: usize,
    takes_all: bool,
    /// The new tables that the copy fills.
    filled: BTreeSet<u32>,
}

/// Gives each statement its part, which [`Sorted::check`] has yet to allow. With `takes_all`, no statement about a table
/// is left to the swap, since the old table must stay without its effect.
pub(super) async fn assign(
    session: &mut Session,
    survey: &Survey,
    default_schema: &Ident,
    takes_all: bool,
) -> Attempt<Sorted> {
    let all = survey.statements.as_slice();
    let last = if takes_all { all.len() } else { all.iter().rposition(Surveyed::is_heavy).unwrap_or(0) };
    let filled = all
        .iter()
        .filter(|one| one.moves.fills && one.subject.is_some())
        .filter_map(|one| one.moves.new_relation)
        .collect();
    let mut sorter =
        Sorter { all, links: links(session, survey).await?, copied: BTreeSet::new(), last, takes_all, filled };
    sorter.copied = survey
        .heavy()
        .filter(|surveyed| !only_adds_keys(&surveyed.statement))
        .filter_map(|surveyed| surveyed.subject)
        .collect();
    while sorter.widen() || sorter.widen_for_moves(&survey.trees.big) {}
    while takes_all && let Some(left) = (0..all.len()).find_map(|index| sorter.table_left_to_the_swap(index)) {
        sorter.copied.insert(left);
        while sorter.widen() {}
    }

    let mut parts: Vec<Part> = (0..all.len()).map(|index| sorter.part(index)).collect();
    let mut words = BTreeSet::new();
    for (surveyed, part) in all.iter().zip(&mut parts).rev() {
        let is_needed = surveyed
            .statement
            .made()
            .is_some_and(|made| made.kind != ObjectKind::Extension && words.contains(&made.path.name));
        if is_needed
            && *part != Part::Absorbed
            && !finds_its_object(session, &surveyed.statement, default_schema).await?
        {
            *part = Part::Early;
        }
        if matches!(part, Part::Absorbed | Part::Early) {
            words.extend(surveyed.statement.all_words());
            if let Effects::Known(code) = &surveyed.effects {
                words.extend(code.lookups.keys().cloned());
            }
        }
    }
    fill_early_tables(all, &mut parts);
    Ok(Sorted { builds_views: sorter.builds_views(), copied: sorter.copied, parts })
}

/// Gives a table that is made early its first rows too, which a copy's foreign key may need.
fn fill_early_tables(all: &[Surveyed], parts: &mut [Part]) {
    let (mut tables, mut late) = (BTreeSet::new(), BTreeSet::new());
    for (Surveyed { statement, tables: old_tables, .. }, part) in all.iter().zip(parts) {
        let made = statement.made().map(|made| made.path.name);
        let is_self_contained = old_tables.is_empty() && statement.all_words().is_disjoint(&late);
        match part {
            Part::Early => tables.extend(made),
            Part::Late
                if is_self_contained && statement.filled_table().is_some_and(|table| tables.contains(&table.name)) =>
            {
                *part = Part::Early;
            }
            Part::Late if statement.makes_plain_table() => late.extend(made),
            // An index, a trigger or a late row would have a say in what follows.
            Part::Late => late.extend(made.into_iter().chain(&statement.words() & &tables)),
            _ => {}
        }
    }
}

async fn links(session: &mut Session, survey: &Survey) -> Result<Vec<Link>> {
    const SQL: &str = "
        SELECT jsonb_build_array(conname, conrelid::bigint, confrelid::bigint)
        FROM jsonb_array_elements_text($1) given JOIN pg_constraint ON conrelid = given::oid AND contype = 'f'";
    let keys: Vec<(Ident, u32, u32)> = session.json(SQL, json!(survey.named_tables())).await?;
    let link =
        |(name, child, parent)| Link { name, child: survey.trees.known(child), parent: survey.trees.known(parent) };
    Ok(keys.into_iter().map(link).collect())
}

impl Sorter<'_> {
    /// Adds the tables that must change together with those that are copied. Says whether it found any.
    fn widen(&mut self) -> bool {
        let before = (self.copied.len(), self.last);
        for (index, surveyed) in self.all.iter().enumerate() {
            let Some(subject) = surveyed.subject else { continue };
            // A change of type makes the foreign keys again, and those of a copy are not yet valid in the swap.
            if surveyed.statement.retypes() && self.is_linked(subject) {
                self.copied.insert(subject);
                self.last = self.last.max(index);
            }
            if surveyed.is_heavy() && surveyed.tables.is_disjoint(&self.copied) {
                self.copied.insert(subject);
            }
            let is_needed = |(later, other): (usize, &Surveyed)| {
                other.tables.contains(&subject) && self.part(later) == Part::Absorbed
            };
            let is_late = matches!(self.part(index), Part::Late) && !only_adds_keys(&surveyed.statement);
            if is_late
                && is_absorbable(&surveyed.statement)
                && self.all.iter().enumerate().skip(index + 1).any(is_needed)
            {
                self.copied.insert(subject);
            }
        }
        before != (self.copied.len(), self.last)
    }

    /// The same for new tables and views, which are made among the shadows.
    fn widen_for_moves(&mut self, big: &BTreeSet<Tree>) -> bool {
        let before = (self.copied.len(), self.last);
        let fills = || self.all.iter().filter(|one| one.moves.fills);
        let new_names =
            Vec::from_iter(self.all.iter().filter(|one| self.is_on_filled(one)).filter_map(|one| one.statement.made()));
        for (index, one @ Surveyed { statement, moves, tables, subject, .. }) in self.all.iter().enumerate() {
            let drops_table = statement.is(Verb::Drop, ObjectKind::Table);
            let frees_name = statement.paths().any(|old| new_names.iter().any(|new| new.path.name == old.name));
            if drops_table && fills().any(|fill| fill.subject.is_some_and(|source| tables.contains(&source))) {
                self.last = self.last.max(index);
                self.copied.extend(tables);
            } else if (drops_table || statement.renames_table()) && frees_name && index < self.last {
                self.copied.extend(subject);
            } else if self.is_on_filled(one) && statement.has(Clause::Borrows) {
                self.copied.extend(tables);
            }
            let mut later = self.all.iter().enumerate().skip(index + 1);
            let is_needed = |(place, later): (usize, &Surveyed)| {
                later.statement.defines_view() && self.part(place) == Part::Absorbed && names_view_of(later, one)
            };
            if statement.defines_view()
                && moves.beneath.is_disjoint(&self.copied)
                && (moves.fills || later.any(is_needed))
            {
                self.copied.extend(moves.beneath.iter().min_by_key(|tree| big.contains(tree)));
            }
        }
        before != (self.copied.len(), self.last)
    }

    fn is_on_filled(&self, surveyed: &Surveyed) -> bool {
        surveyed.moves.new_relation.is_some_and(|table| self.filled.contains(&table))
    }

    fn builds_views(&self) -> bool {
        let is_built = |one: &Surveyed| one.moves.fills || one.statement.is(Verb::Drop, ObjectKind::MaterializedView);
        self.all.iter().take(self.last + 1).any(|one| is_built(one) && !one.moves.beneath.is_disjoint(&self.copied))
    }

    /// Whether the statement is one of those by which a new table or a view comes to be among the shadows.
    fn is_moved(&self, surveyed: &Surveyed, is_copied: bool) -> bool {
        let Surveyed { statement, moves, .. } = surveyed;
        if self.is_on_filled(surveyed) {
            statement.makes_relation() || (moves.fills && is_copied) || is_absorbable(statement)
        } else if !moves.beneath.is_disjoint(&self.copied) {
            (statement.defines_view() || matches!(statement.kind, Kind::CreateIndex | Kind::DropIndex))
                && self.builds_views()
        } else {
            is_copied
                && !self.filled.is_empty()
                && (statement.renames_table() || statement.is(Verb::Drop, ObjectKind::Table))
        }
    }

    /// A table that is not copied, and that this statement would alter in the swap.
    fn table_left_to_the_swap(&self, index: usize) -> Option<Tree> {
        let surveyed =
            self.all.get(index).filter(|surveyed| is_absorbable(&surveyed.statement) && !surveyed.may_write())?;
        surveyed.subject.filter(|tree| !self.copied.contains(tree) && self.part(index) == Part::Late)
    }

    /// Whether the table is copied, or a foreign key joins it to one that is.
    fn is_linked(&self, tree: Tree) -> bool {
        let is_copied = |end: Option<Tree>| end.is_some_and(|end| self.copied.contains(&end));
        let joins = |link: &Link| {
            (link.child == Some(tree) && is_copied(link.parent)) || (link.parent == Some(tree) && is_copied(link.child))
        };
        let adds_link = |surveyed: &Surveyed| {
            surveyed.statement.has(Clause::References)
                && surveyed.tables.contains(&tree)
                && !surveyed.tables.is_disjoint(&self.copied)
        };
        self.copied.contains(&tree) || self.links.iter().any(joins) || self.all.iter().any(adds_link)
    }

    fn part(&self, index: usize) -> Part {
        let Some(surveyed) = self.all.get(index) else { return Part::Moot };
        let (statement, is_copied) =
            (&surveyed.statement, surveyed.subject.is_some_and(|tree| self.copied.contains(&tree)));
        let drops_relation = statement.is(Verb::Drop, ObjectKind::View) || statement.is(Verb::Drop, ObjectKind::Table);
        if statement.only_tunes() {
            Part::Moot
        } else if index > self.last {
            Part::Late
        } else if statement.has(Clause::ChecksNow) {
            // Nothing is pending yet, and the constraint may be gone by the swap.
            Part::Moot
        } else if self.is_moved(surveyed, is_copied) {
            Part::Absorbed
        } else if drops_relation || statement.sets_replication_role() || (is_copied && statement.renames_table()) {
            Part::LateAndRehearsed
        } else if self.is_taken_in(index, surveyed, is_copied) {
            Part::Absorbed
        } else {
            Part::Late
        }
    }

    /// Whether the copy takes the statement in. If its table is not copied, that holds only for a statement which adds or
    /// drops foreign keys to the copies.
    fn is_taken_in(&self, index: usize, surveyed: &Surveyed, is_copied: bool) -> bool {
        if is_copied {
            return is_absorbable(&surveyed.statement) && !self.can_wait(index, surveyed);
        }
        (surveyed.is_heavy() && only_adds_keys(&surveyed.statement)) || self.only_drops_keys_to_copies(surveyed)
    }

    /// Whether a statement about a copied table can be left to the swap. A change of default waits, since it may name a
    /// sequence that another late statement makes. A write of a few rows waits, since it is quick.
    fn can_wait(&self, index: usize, surveyed: &Surveyed) -> bool {
        let mut slow_later =
            self.all.iter().skip(index + 1).filter(|later| later.is_heavy() || later.statement.retypes());
        let is_default = |action: &Action| action.has(Clause::Default);
        match surveyed.statement.actions() {
            _ if surveyed.is_heavy() || self.takes_all => false,
            [] => surveyed.may_write() && slow_later.all(|later| later.tables.is_disjoint(&surveyed.tables)),
            actions => actions.iter().all(is_default) && slow_later.all(|later| later.subject != surveyed.subject),
        }
    }

    fn only_drops_keys_to_copies(&self, surveyed: &Surveyed) -> bool {
        let drops_key = |action: &Action| {
            let is_it = |link: &&Link| {
                link.child == surveyed.subject && action.dropped == Some(TablePart::Constraint(link.name.clone()))
            };
            self.links.iter().filter(is_it).any(|link| link.parent.is_some_and(|parent| self.copied.contains(&parent)))
        };
        !surveyed.statement.actions().is_empty() && surveyed.statement.actions().iter().all(drops_key)
    }
}

impl Sorted {
    pub fn absorbed<'a>(&self, survey: &'a Survey) -> impl Iterator<Item = &'a Surveyed> {
        survey.statements.iter().zip(&self.parts).filter(|(_, part)| **part == Part::Absorbed).map(|(taken, _)| taken)
    }

    pub fn check(&self, all: &[Surveyed]) -> Attempt<()> {
        let with_part = |from: usize, wanted: Part| {
            let later = all.iter().zip(&self.parts).skip(from);
            later.filter(move |(_, part)| **part == wanted).map(|(surveyed, _)| surveyed)
        };
        let early: BTreeSet<Ident> =
            with_part(0, Part::Early).filter_map(|surveyed| Some(surveyed.statement.made()?.path.name)).collect();
        let added = |action: &Action| match &action.effect {
            Effect::AddColumn { column, .. } => Some(column.clone()),
            _ => None,
        };
        let new_columns =
            with_part(0, Part::Absorbed).flat_map(|surveyed| surveyed.statement.actions()).filter_map(added).collect();
        for (index, (surveyed, part)) in all.iter().zip(&self.parts).enumerate() {
            let statement = &surveyed.statement;
            let is_followed = with_part(index + 1, Part::Absorbed).any(Surveyed::is_heavy);
            let cause = match part {
                Part::Moot => continue,
                Part::Absorbed => {
                    check_conversion(surveyed, &early)?;
                    // What its functions read is still as it was before the transaction.
                    if surveyed.effects.is_unknown() {
                        let changes_values = |other: &&Surveyed| other.may_write() || other.statement.retypes();
                        all.iter()
                            .take(index)
                            .filter(changes_values)
                            .try_for_each(|other| check_late(other, once(surveyed)))?;
                    }
                    check_view(surveyed, with_part(index + 1, Part::Absorbed))?;
                    check_proof(surveyed, &new_columns, with_part(index + 1, Part::Absorbed))?;
                    continue;
                }
                _ if matches!(surveyed.weight, Weight::Rows) => {
                    let (cause, remedy) = moves::obstacle(surveyed);
                    return Err(Stop::with_remedy(statement, cause, remedy));
                }
                _ if surveyed.is_heavy() => "holds a big table, in a way that a copy cannot take in",
                Part::Early
                    if statement.has(Clause::AsRange)
                        || (statement.has(Clause::AsQuery) && statement.has(Clause::Select))
                        || !surveyed.tables.is_empty() =>
                {
                    "makes an object that the copy needs, and that cannot be made beforehand"
                }
                Part::Early if statement.made().is_some_and(|made| made.is_temporary()) => {
                    "makes a temporary object that the copy needs, and the copy runs in other sessions"
                }
                Part::Early => {
                    check_conversion(surveyed, &early)?;
                    continue;
                }
                _ if matches!(statement.kind, Kind::NotAnalysed)
                    && is_followed
                    && !statement.all_words().is_disjoint(&early) =>
                {
                    "uses a new table, type or function that the copy needs first. Only INSERT with VALUES can fill such a table"
                }
                _ => {
                    let passing = with_part(index + 1, Part::Absorbed).chain(with_part(index + 1, Part::Early));
                    check_late(surveyed, passing)?;
                    check_after_copy(surveyed, with_part(index + 1, Part::Absorbed))?;
                    continue;
                }
            };
            return Err(Stop::at(statement, cause));
        }
        Ok(())
    }
}

/// Fails if a statement whose work is done before the swap would compute other values then than in its own place.
/// `early` are the objects that have working names until the swap.
fn check_conversion(surveyed: &Surveyed, early: &BTreeSet<Ident>) -> Attempt<()> {
    let statement = &surveyed.statement;
    let cause = match &surveyed.effects {
        Effects::Known(code) => early.iter().find_map(|name| {
            let (function, name) = (code.lookups.get(name)?.as_str(), name.as_str());
            Some(format!("calls function {function}, which looks for {name} before the transaction has made it"))
        }),
        Effects::Unknown(cause)
            if statement.is_query() || statement.retypes() || !statement.words().is_disjoint(early) =>
        {
            Some(format!("{cause}. {CONVERTS_LATER}"))
        }
        _ => None,
    };
    let remedy = "Let the function do no more than read ordinary tables that an earlier transaction has made.";
    cause.map_or(Ok(()), |cause| Err(Stop::Obstacles(vec![Obstacle::new(describe(statement), cause, remedy)])))
}

fn only_adds_keys(statement: &Statement) -> bool {
    !statement.actions().is_empty() && statement.actions().iter().all(|action| action.has(Clause::ForeignKey))
}

/// Whether all that it does to a table shows in that table's definition or rows.
fn is_absorbable(statement: &Statement) -> bool {
    match &statement.kind {
        Kind::AlterTable(alter) => {
            let is_special = |action: &Action| action.effect.changes_tree() || action.effect == Effect::Restart;
            let moves =
                matches!(statement.alteration, Some(Alteration::SetSchema(_))) || statement.has(Clause::Inherit);
            statement.understood && !moves && !alter.actions.iter().any(is_special)
        }
        Kind::CreateIndex | Kind::DropIndex => true,
        Kind::Definition { .. } => matches!(
            statement.object,
            Some(ObjectKind::Index | ObjectKind::Trigger | ObjectKind::Policy | ObjectKind::Rule)
        ),
        _ => statement.row_change().is_some(),
    }
}
