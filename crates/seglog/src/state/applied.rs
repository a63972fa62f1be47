//! The handle on an update that is under way.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use crate::{Commit, Result, Seq};

/// An update on its way to the log and then to the state.
///
/// Wait for it or `.await` it, as with a [`Commit`]. Dropping it does not cancel the update.
#[derive(Clone, Debug)]
#[must_use = "an update is neither durable nor visible until this has succeeded"]
pub struct Applied(pub(super) Commit);

impl Applied {
    /// The number of the update's first entry.
    pub fn first_seq(&self) -> Seq {
        self.0.first_seq()
    }

    /// Blocks until the update is committed and applied, or has failed.
    ///
    /// # Errors
    ///
    /// Those of [`Commit::wait`], or `Rejected` if the update is in the log and the state has
    /// refused it or an earlier one.
    pub fn wait(&self) -> Result<Seq> {
        self.0.wait()
    }

    /// The outcome, if it is known by now.
    pub fn outcome(&self) -> Option<Result<Seq>> {
        self.0.outcome()
    }
}

impl Future for Applied {
    type Output = Result<Seq>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(context)
    }
}
