//! Says which of `--detach`, `--hold` and `--keep-old` a file gets, since a folder has quick files beside its long ones.

use crate::model::Options;
use crate::plan::StatementPlan;
use crate::sql::Name;
use crate::{Class, Plan, Risk};

/// The caller's options, as each kind of file takes them.
pub(crate) struct Conduct {
    /// For a file that runs as written.
    pub quick: Options,
    /// For a long file that copies no table. It can only be detached.
    pub online: Options,
    /// For a file that copies a table or would block one, or that drops what `--keep-old` must keep.
    pub copying: Options,
}

impl Conduct {
    pub fn of(options: &Options) -> Self {
        let mut online = options.clone().hold(false);
        (online.tuning.keep_old, online.tuning.down) = (None, Vec::new());
        Self { quick: online.clone().detach(false), online, copying: options.clone() }
    }

    /// Has a revert take back what a file writes to this table.
    pub fn with_history(mut self, table: &Name) -> Self {
        self.copying.tuning.history = Some(table.clone());
        self
    }

    /// Whether every file must be planned, to learn if it is one to hold or to keep.
    pub fn singles_out_copies(&self) -> bool {
        self.copying.hold || self.copying.tuning.keep_old.is_some()
    }

    /// The options for statements with these plans, if they are other than the quick ones.
    pub fn for_plans<'a>(&self, plans: impl IntoIterator<Item = &'a Plan>, is_quick: bool) -> Option<&Options> {
        let keeps = self.copying.tuning.keep_old.is_some();
        let is_singled_out = |plan: &Plan| {
            matches!(plan.class, Class::Transform | Class::Blocking) || (keeps && plan.risks.contains(&Risk::Drop))
        };
        if self.singles_out_copies() && plans.into_iter().any(is_singled_out) {
            return Some(&self.copying);
        }
        Some(&self.online).filter(|online| online.detach && !is_quick)
    }

    pub fn for_script(&self, plans: &[StatementPlan]) -> Option<&Options> {
        self.for_plans(plans.iter().map(|one| &one.plan), plans.iter().all(|one| one.is_quick))
    }
}
