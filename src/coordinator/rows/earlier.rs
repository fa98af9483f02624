//! Decides where an UPDATE or INSERT in batches begins, if an earlier one on its columns has stopped half way.

use serde_json::json;

use super::run::Run;
use crate::Result;
use crate::change::batch::doubt_about;
use crate::coordinator::Coordinator;
use crate::model::Batches;
use crate::plan::{Planned, Strategy};
use crate::registry::batch_runs;
use crate::sql::{Ident, Statement, list, same_words, text_of, unqualified};

/// A rewrite or a restore keeps the rows that are done, and a new load does not. The catalog cannot tell them apart.
const OTHER_FILES: &str = "A table or partition has since been replaced, emptied or rewritten. If rows have lost the \
    change that way, the first condition skips them: use the second, and leave out any rows that have kept it.";

/// A run that has stopped half way, and what has followed it.
struct Stopped<'a> {
    run: &'a Run,
    /// The later runs on its columns that have done more than mend rows.
    later: Vec<&'a Run>,
}

impl Stopped<'_> {
    /// The later runs that have done a part of its work, each with its condition on the key.
    fn shares(&self) -> impl Iterator<Item = (&Run, String)> {
        self.later.iter().filter_map(|later| Some((*later, later.share_of(self.run)?)))
    }

    /// A query for the rows within its conditions on the key that it, or a run after it, has done or has left.
    fn rows(&self, new: &Batches, are_done: bool) -> String {
        let (alias, key) = (&new.alias, new.row_key());
        let own = Batches { alias: alias.clone(), ..self.run.batches.clone() };
        let of_row = |run: &Run, condition: &str| match &run.batches.alias {
            other if other == alias => format!("({condition})"),
            other => format!("EXISTS (SELECT FROM (SELECT {key}) AS {other} WHERE {condition})"),
        };
        let (first, joint) = if are_done { (own.is_passed(), " OR ") } else { (own.is_due(), " AND NOT ") };
        let shares: String = self.shares().map(|(run, share)| format!("{joint}{}", of_row(run, &share))).collect();
        let terms: String = self.run.terms_on_key().map(|term| format!(" AND {}", of_row(self.run, term))).collect();
        format!("SELECT FROM {} AS {alias} WHERE ({first}{shares}){terms}", new.own_rows())
    }
}

impl Coordinator<'_> {
    /// An UPDATE that began at the top again would change some rows twice. A DELETE may as well.
    pub(in crate::coordinator) async fn go_on_after_earlier_batches(
        &mut self,
        statements: &[Statement],
        planned: &mut Planned,
    ) -> Result<()> {
        let Strategy::Batches(batches) = &mut planned.strategy else { return Ok(()) };
        let runs = batch_runs(self.db.pool(), batches).await?.into_iter();
        let runs =
            runs.map(|run| Run::new(run.statement, run.is_completed, run.batches)).collect::<Result<Vec<_>>>()?;
        let new = Run::new(text_of(statements), false, (**batches).clone())?;
        for (place, old) in runs.iter().enumerate() {
            let later = runs.iter().skip(place + 1).filter(|run| run.batches.overlaps(&old.batches));
            if old.is_completed || !new.batches.overlaps(&old.batches) || later.clone().any(|run| run.supersedes(old)) {
                continue;
            }
            let stopped = Stopped { run: old, later: later.filter(|run| !run.only_mends(old)).collect() };
            if self.is_finished(&stopped, &new.batches).await? {
                continue;
            }
            let is_same = same_words(&new.text, &old.text);
            let doubt = match is_same {
                true if !stopped.later.is_empty() => Some("another statement has since changed the same columns"),
                true => self.doubt_about_rest(&old.batches, &new.batches).await?,
                false if new.batches.is_repeatable || self.keeps_clear_of(&new, &stopped).await? => None,
                false => Some("this statement is another, and would take them again"),
            };
            match doubt {
                Some(_) if new.batches.is_repeatable || self.passes_over_changed_rows(&new, &stopped).await? => {}
                Some(cause) => {
                    let shares: Vec<String> = stopped.shares().map(|(_, share)| share).collect();
                    let refusal = old.batches.in_doubt(cause, &shares);
                    return Err(if old.batches.files.is_subset(&new.batches.files) {
                        refusal
                    } else {
                        refusal.also_hinting(OTHER_FILES)
                    });
                }
                None if is_same => {
                    let Batches { head, condition, cursor, strays, needs_census, census, .. } = old.batches.clone();
                    let note = format!(
                        "It goes on after the {} that an earlier run has {}.",
                        crate::words::rows(cursor.changed),
                        old.batches.verb().1
                    );
                    **batches =
                        Batches { head, condition, cursor, strays, needs_census, census, ..new.batches.clone() };
                    tracing::info!("{note}");
                    planned.notes.push(note);
                }
                None => {}
            }
        }
        Ok(())
    }

    /// Whether later runs have together done every row that the stopped one has left.
    async fn is_finished(&mut self, stopped: &Stopped<'_>, new: &Batches) -> Result<bool> {
        Ok(stopped.shares().next().is_some()
            && stopped.run.batches.key_columns() == new.key_columns()
            && self.finds_no_row(&stopped.rows(new, false)).await?)
    }

    async fn doubt_about_rest(&mut self, old: &Batches, new: &Batches) -> Result<Option<&'static str>> {
        if old.key_columns() != new.key_columns() || !old.files.is_subset(&new.files) {
            return Ok(Some("a table that it uses has since been emptied, rewritten or given another key"));
        }
        doubt_about(&mut self.session, old).await
    }

    /// Whether `new` asks for all rows in so many words, or its conditions on the key leave out each row that is done.
    async fn keeps_clear_of(&mut self, new: &Run, stopped: &Stopped<'_>) -> Result<bool> {
        if new.asks_for_all(stopped.run) {
            return Ok(true);
        }
        let terms: String = new.terms_on_key().map(|term| format!(" AND ({term})")).collect();
        Ok(!terms.is_empty()
            && stopped.run.batches.key_columns() == new.batches.key_columns()
            && self.finds_no_row(&(stopped.rows(&new.batches, true) + &terms)).await?)
    }

    /// Whether the condition of `new` leaves out the rows that the stopped run has changed, wherever they are.
    ///
    /// Such a row already has the values that do not depend on its old ones. So if it met the condition, it would
    /// still do so with those values put in, and it is enough that no row does.
    async fn passes_over_changed_rows(&mut self, new: &Run, Stopped { run, later }: &Stopped<'_>) -> Result<bool> {
        const TYPES: &str = "
            SELECT jsonb_build_array(attname, format_type(atttypid, atttypmod)) FROM pg_attribute
            WHERE attrelid = ($1 #>> '{}')::oid AND attnum > 0 AND NOT attisdropped";
        let Batches { oid, alias, condition, .. } = &new.batches;
        let types: Vec<(Ident, String)> = self.session.json(TYPES, json!(oid)).await?;
        let typed = |(column, value): &(Ident, String)| {
            let (_, kind) = types.iter().find(|(name, _)| name == column)?;
            Some(format!("CAST({} AS {kind}) AS {column}", unqualified(value, &[&run.batches.alias])))
        };
        let values = list(run.independent_assignments().filter_map(typed));
        if values.is_empty() || !later.iter().all(|other| other.sets_all_of(run)) {
            return Ok(false);
        }
        let (rows, afterwards) = (new.batches.own_rows(), unqualified(condition, &[alias]));
        self.finds_no_row(&format!(
            "SELECT FROM {rows} AS {alias} WHERE CASE WHEN {condition}\n
             THEN EXISTS (SELECT FROM (SELECT {values}) recast_new WHERE {afterwards}\n) END"
        ))
        .await
    }

    /// A query that fails proves nothing. It is made of earlier statements, which may not suit the table any more.
    async fn finds_no_row(&mut self, query: &str) -> Result<bool> {
        let found = self.session.scalar_as_user(&format!("BEGIN READ ONLY; SELECT NOT EXISTS ({query})")).await;
        self.session.rollback().await?;
        found.or_else(|error| if error.is_transient() { Err(error) } else { Ok(false) })
    }
}
