//! What a transaction requires of a row on its way, and no longer at its end.
//!
//! A shadow has only the last constraints, and a conversion computes only the last values. Plain
//! DDL also fails for a row that breaks a constraint which is later dropped, or that is later mended or deleted.

use crate::error::SqlState;
use crate::model::Assertion;
use crate::sql::Ident;

/// What a table requires of a row at one moment, in terms of the old row.
#[derive(Default)]
pub(super) struct Moment {
    pub constraints: Vec<Assertion>,
    /// The expressions that have been computed by then.
    pub values: Vec<String>,
    /// The condition that the row has not been deleted by then.
    pub filter: Option<String>,
}

pub(super) fn not_null(table: &Ident, column: &Ident, value: &str) -> Assertion {
    Assertion {
        condition: format!("pg_catalog.num_nulls({value}) OPERATOR(pg_catalog.=) 0"),
        sqlstate: SqlState::NotNullViolation.to_string(),
        message: format!("column {column} of relation {table} contains null values"),
    }
}

pub(super) fn check(table: &Ident, name: &Ident, condition: &str) -> Assertion {
    Assertion {
        condition: format!("{condition} IS NOT FALSE"),
        sqlstate: SqlState::CheckViolation.to_string(),
        message: format!("check constraint {name} of relation {table} is violated by some row"),
    }
}

/// It holds unless the value raises an error of its own.
fn computable(value: &str) -> Assertion {
    Assertion {
        condition: format!("pg_catalog.num_nulls({value}) IS NOT NULL"),
        sqlstate: SqlState::RaiseException.to_string(),
        message: String::new(),
    }
}

/// What the moments between the first and the last require, and neither of those two does.
pub(super) fn assertions(moments: &[Moment]) -> Vec<Assertion> {
    let [first, between @ .., last] = moments else { return Vec::new() };
    let has = |all: &[Assertion], one: &Assertion| all.iter().any(|other| other.condition == one.condition);
    let (mut seen, mut assertions) = (first.constraints.clone(), Vec::new());
    for moment in between {
        let has_same_rows = moment.filter == last.filter;
        // A later expression that only contains the value may pass it over, as one branch of a CASE.
        let is_used = |value: &&String| has_same_rows && last.values.contains(value);
        let values = moment.values.iter().filter(|value| !is_used(value)).map(|value| computable(value));
        for demand in values.chain(moment.constraints.iter().cloned()) {
            if has(&seen, &demand) || (has_same_rows && has(&last.constraints, &demand)) {
                continue;
            }
            let condition = match &moment.filter {
                Some(filter) => format!("CASE WHEN {filter} THEN {} ELSE true END", demand.condition),
                None => demand.condition.clone(),
            };
            assertions.push(Assertion { condition, ..demand.clone() });
            seen.push(demand);
        }
    }
    assertions
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moment(checks: &[&str], filter: Option<&str>) -> Moment {
        let constraints = checks.iter().map(|sql| check(&Ident::new("t"), &Ident::new("k"), sql)).collect();
        Moment { constraints, values: Vec::new(), filter: filter.map(str::to_owned) }
    }

    #[test]
    fn a_value_is_asserted_unless_the_row_ends_with_it() {
        let with = |value: &str| Moment { values: vec![value.to_owned()], ..Moment::default() };
        let count = |last| assertions(&[Moment::default(), with("x::int"), with(last)]).len();
        assert_eq!((count("x::int"), count("CASE WHEN y THEN 0 ELSE x::int END")), (0, 1));
    }

    #[test]
    fn only_what_neither_end_requires_is_asserted() {
        let asserted =
            |moments: &[Moment]| Vec::from_iter(assertions(moments).into_iter().map(|demand| demand.condition));
        let (first, between) = (|| moment(&["old"], None), || moment(&["old", "passing", "kept"], None));
        assert_eq!(asserted(&[first(), between(), moment(&["kept"], None)]), ["passing IS NOT FALSE"]);
        // The shadow's own constraint does not see the rows that are deleted later.
        assert_eq!(asserted(&[first(), between(), moment(&["kept"], Some("stays"))]).len(), 2);
    }
}
