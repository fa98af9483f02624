//! Cuts the transform of a partition tree down to the one partition that its statement is about.
//!
//! The partition's shadow gets the inherited constraints, and one for its bounds, so that attaching it scans nothing.

use super::planned::{Planned, Strategy};
use crate::Result;
use crate::db::{Relation, Session};
use crate::model::{Stage, Tuning, Use};
use crate::schema::find_place;

/// It must run in a transaction. Any other plan stays as it is.
pub(super) async fn narrow(
    session: &mut Session,
    tuning: &Tuning,
    planned: &mut Planned,
    subject: &Relation,
) -> Result<()> {
    let Strategy::Transform(blueprint) = &mut planned.strategy else { return Ok(()) };
    let name = &subject.name;
    if blueprint.source.table(name).is_none_or(|table| table.bound.is_none()) {
        return Ok(());
    }
    let remakes_view = blueprint.source.objects.iter().any(|object| object.stage == Stage::Derived);
    let place = match find_place(session, &blueprint.source, name, tuning.scatter.is_some()).await? {
        Ok(_) if remakes_view => Err("a view must be made again from its copy".to_owned()),
        Ok(_) if blueprint.source.is_distributed() => Err("it is distributed".to_owned()),
        Ok(_) if tuning.keep_old.is_some() => Err("the old tables are to be kept".to_owned()),
        found => found,
    };
    match place {
        Ok(place) => {
            let new = Vec::from_iter(blueprint.transfers.iter().filter_map(|transfer| transfer.route.fills.as_ref()));
            (blueprint.source, blueprint.target) =
                (place.source(&blueprint.source), place.target(&blueprint.target, &new));
            blueprint.transfers.retain(|transfer| transfer.table == *name);
            let target = &blueprint.target;
            blueprint.surviving_sequences.retain(|sequence| target.sequences().any(|(_, own, _)| own == sequence));
            blueprint.risky_keys.retain(|(table, key)| table == name || key.parent == *name);
            blueprint.place = Some(place);
            blueprint.uses = Use::find(session, &blueprint.expressions()).await?;
            (planned.tables, planned.table) = (vec![subject.oid], Some(name.clone()));
        }
        Err(cause) => planned.notes.push(format!("The whole partition tree is copied, since {cause}.")),
    }
    Ok(())
}
