//! A limit that all requests share. Nobody waits for it: a refusal is quick, and cannot deadlock.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

pub(crate) struct Budget {
    used: Arc<AtomicUsize>,
    limit: usize,
}

/// A part of a [`Budget`], which goes back when this is dropped.
pub(crate) struct Share {
    used: Arc<AtomicUsize>,
    limit: usize,
    held: usize,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self {
            used: Arc::default(),
            limit,
        }
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// A share of nothing.
    pub fn share(&self) -> Share {
        Share {
            used: Arc::clone(&self.used),
            limit: self.limit,
            held: 0,
        }
    }
}

impl Share {
    /// Makes the share at least `size`, and tells whether there was room.
    #[must_use]
    pub fn grow_to(&mut self, size: usize) -> bool {
        let more = size.saturating_sub(self.held);
        let add = |used: usize| used.checked_add(more).filter(|sum| *sum <= self.limit);
        let fits = self.used.fetch_update(Relaxed, Relaxed, add).is_ok();
        if fits {
            self.held += more;
        }
        fits
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        if self.held > 0 {
            self.used.fetch_sub(self.held, Relaxed);
        }
    }
}
