//! What plain DDL would say of a statement's table before it did anything.

use crate::error::SqlState;
use crate::plan::resolved::Resolved;
use crate::sql::{Clause, Kind};
use crate::{Error, Result};

/// Fails as plain DDL would for a table that is missing or is another's.
pub(super) fn check(one: &Resolved<'_>) -> Result<()> {
    let statement = one.statement;
    let needs_owner = matches!(
        statement.kind,
        Kind::AlterTable(_) | Kind::CreateIndex | Kind::AlterSequence | Kind::Cluster { .. } | Kind::Refresh
    );
    let needs_target =
        needs_owner || matches!(statement.kind, Kind::VacuumFull | Kind::Reindex { .. } | Kind::MoveIndex { .. });
    match (statement.target(), one.target()) {
        (Some(mention), None) if needs_target && statement.understood && !statement.has(Clause::IfExists) => {
            Err(Error::failed(format!("relation {} does not exist", mention.path))
                .with_sqlstate(SqlState::UndefinedTable)
                .with_hint("Check the name, the database and the search path."))
        }
        (_, Some(target)) if needs_owner && !target.owned => {
            Err(Error::failed(format!("must be owner of {}", target.name.plain()))
                .with_sqlstate(SqlState::InsufficientPrivilege)
                .with_hint("Connect as the owner, or as a member of the owning role."))
        }
        (_, Some(target))
            if target.kind == 'p'
                && matches!(statement.kind, Kind::CreateIndex)
                && statement.has(Clause::Concurrently) =>
        {
            Err(Error::failed(format!("cannot create index on partitioned table {} concurrently", target.name.name))
                .with_sqlstate(SqlState::FeatureNotSupported)
                .with_hint("Leave out CONCURRENTLY: pgrecast builds each partition's index concurrently."))
        }
        _ => Ok(()),
    }
}
