//! The error behind one of ours.

use std::error::Error;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

/// It is never stored, and has no say in equality. It is only ever read, so no panic can leave it half changed.
#[derive(Clone, Default)]
pub(super) struct Source(Option<Arc<AssertUnwindSafe<Box<dyn Error + Send + Sync>>>>);

impl Source {
    pub fn new(error: impl Error + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(AssertUnwindSafe(Box::new(error)))))
    }

    pub fn get(&self) -> Option<&(dyn Error + 'static)> {
        Some(self.0.as_deref()?.0.as_ref())
    }
}

impl PartialEq for Source {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Source {}

/// Our own texts say the same, and are of a bounded length.
impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_some() { "Some(..)" } else { "None" })
    }
}
