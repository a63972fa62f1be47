//! What a log tells its followers of the entries that it has dropped.

use crate::Seq;

/// How far a log has dropped entries that nothing later stands in for.
///
/// Those are expired deletes, and all that [`drop_before`](crate::TransactionLog::drop_before) removes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Horizon {
    /// No such entry had a higher number; 0 if there was none.
    pub through: Seq,
    /// Rises each time that any are dropped, since `through` need not.
    pub changes: u64,
}

impl Horizon {
    /// A horizon from its parts, for a log that has stored them.
    pub fn new(through: Seq, changes: u64) -> Self {
        Self { through, changes }
    }

    /// Notes that entries up to `seq` were dropped.
    pub fn advance(&mut self, seq: Seq) {
        self.through = self.through.max(seq);
        self.changes = self.changes.wrapping_add(1);
    }
}
