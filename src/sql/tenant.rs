//! Keeps a script that runs once for each schema from changing one object many times.

use super::{Ident, Kind, Path, Statement};
use crate::{Error, Result};

/// Refuses a statement that would do the same whichever schema it is run for.
pub(crate) fn ensure_within(schema: &Ident, statements: &[Statement]) -> Result<()> {
    for statement in statements.iter().filter(|one| !one.is_implied) {
        let is_elsewhere =
            |path: &Path| path.schema.as_ref().is_some_and(|own| own != schema && own.as_str() != "pg_temp");
        let refusal = match &statement.kind {
            Kind::Setting { name: Some(name) } if name.eq_ignore_ascii_case("search_path") => {
                Error::refused("cannot set the search path in a script that runs for each schema")
                    .with_hint("Remove the statement, and write each shared name with its schema.")
            }
            _ => match subjects(statement).find(is_elsewhere) {
                Some(path) => Error::refused(format!("cannot change {path} once for each schema"))
                    .with_hint("Leave the schema out of the name, or run the statement by itself, without --schemas."),
                None => continue,
            },
        };
        return Err(refusal.at(&statement.location));
    }
    Ok(())
}

/// The relations that it makes or changes, as against those that it reads or refers to.
fn subjects(statement: &Statement) -> impl Iterator<Item = Path> {
    let changes_all = statement.begins_with(&["drop", "truncate"]);
    let changes_first =
        statement.begins_with(&["alter"]) || (statement.creates.is_none() && !statement.says(&["atomic"]));
    let named = statement
        .relations
        .iter()
        .enumerate()
        .filter(move |(place, mention)| !mention.referenced && (changes_all || (changes_first && *place == 0)));
    let named = named.map(|(_, mention)| mention).chain(&statement.creates);
    named.map(|mention| mention.path.clone()).chain(statement.row_write().map(|write| write.table))
}
