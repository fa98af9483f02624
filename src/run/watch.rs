//! Puts a connection of the command's under the guard, for as long as it lasts.

use std::time::Duration;

use tokio_util::task::AbortOnDropHandle;

use super::Shared;
use crate::guard::watch_session;
use crate::{Error, Result};

#[derive(Default)]
pub(super) struct Watch {
    /// It ends only with the reason for which it has ended the session, or could not watch it.
    task: Option<AbortOnDropHandle<Error>>,
    big: Vec<u32>,
}

impl Watch {
    /// Makes sure that the session is watched, if there is a big table for it to block.
    pub async fn start(&mut self, shared: &Shared, pid: i32) -> Result<()> {
        if let Some(ended) = self.task.take_if(|task| task.is_finished()) {
            return Err(ended.await.unwrap_or_else(|error| Error::failed(error.to_string())));
        }
        let big = shared.sizes(false).await?.big.clone();
        if !shared.options.allow_blocking && !big.is_empty() && (self.task.is_none() || big != self.big) {
            let watching = watch_session(&shared.db, &mut *shared.keeper.lock().await, pid, &big).await?;
            (self.task, self.big) = (Some(AbortOnDropHandle::new(tokio::spawn(watching))), big);
        }
        Ok(())
    }

    /// Why it has ended the session, if it has.
    pub async fn verdict(&mut self) -> Option<Error> {
        tokio::time::timeout(Duration::from_millis(200), self.task.take()?).await.ok()?.ok()
    }
}
