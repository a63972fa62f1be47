//! Opening: reads the log from its latest checkpoint, and ends the last epoch with a marker.
//!
//! The log is a chain. It goes from slot to slot, and from an epoch's first marker to the next epoch.
//! Whatever lies beyond that marker was never answered, and is no part of the log. Of two successors
//! one gets the slot. The other follows that marker like any other, and ends the winner's epoch.
//!
//! A slot may be free only because it was cleaned away. Then a later checkpoint exists, so a chain
//! counts only if its checkpoint is still the latest after its marker is in the bucket.

use std::collections::BTreeMap;

use bucketlog_s3::Put;
use bucketlog_types::{Error, ErrorKind, Result, blocking};
use bytes::Bytes;
use futures_util::{
    StreamExt, TryStreamExt,
    future::{try_join, try_join_all},
    stream,
};
use tokio::time::Instant;

use crate::{
    checkpoints::{self, EpochEnds},
    contents::{Contents, REQUEST_COST},
    folder::{CheckpointId, Folder, Listing},
    format::{Draft, Kind, Object, Position, damaged},
};

const ATTEMPTS: usize = 8;
const GETS_AT_ONCE: usize = 64;

/// A writer at work takes slots as fast as one marker after another could be tried. So each round
/// tries twice as many slots at once, up to this. It is more than a writer has under way.
const WIDEST_ROUND: u64 = 32;

/// The log, for its new writer.
pub(crate) struct Won {
    pub contents: Contents,
    pub epoch_ends: EpochEnds,
    /// The bucket has more of the log than a checkpoint and markers.
    pub has_leftovers: bool,
    /// Where the checkpoint is that the log was read from.
    pub base: Position,
    /// Whether that checkpoint's cleaning is known to have ended.
    pub is_clean_before_base: bool,
    /// There was no later writer at this time.
    pub at: Instant,
}

pub(crate) async fn take_over(folder: &Folder) -> Result<Won> {
    let mut lacks_checkpoint = false;
    for attempt in 0..ATTEMPTS {
        let checkpoints = folder.checkpoints(None).await?;
        // The slot before a checkpoint is the last that its cleaning removes, and so shows whether that ended.
        let from = checkpoints.last().and_then(|(at, _)| at.slot_before());
        let slots = folder.slots(from).await?;
        let listing = Listing { checkpoints, slots };
        lacks_checkpoint = listing.checkpoints.is_empty() && !listing.slots.is_empty();
        let base = match listing.checkpoints.last() {
            Some(latest) => *latest,
            // A listing can miss both a checkpoint and the one that replaces it.
            None if lacks_checkpoint => continue,
            None => checkpoints::put_empty(folder, Position::START).await?,
        };
        let chain = Chain::new(folder, base, listing)?;
        if attempt > 0 {
            chain.stop_writer().await?;
        }
        if let Some(won) = chain.follow().await? {
            return Ok(won);
        }
    }
    if lacks_checkpoint {
        return Err(damaged(&folder.address_of_checkpoints(), "it is missing"));
    }
    let message = format!(
        "{} is changing faster than it can be taken over; try again",
        folder.address()
    );
    Err(Error::new(ErrorKind::Unavailable, message))
}

/// One attempt. Its calls give `None` or `false` if a later checkpoint has overtaken it.
struct Chain<'a> {
    folder: &'a Folder,
    base: CheckpointId,
    listing: Listing,
    nonce: u64,
    next: Position,
    /// What has been read from `next` on.
    ahead: BTreeMap<Position, Object>,
    /// The slots of entries before `next`.
    slots: Vec<(Position, Object)>,
    epoch_ends: EpochEnds,
    /// An epoch that the chain is known to reach by true markers.
    sure_epoch: u64,
    round_width: u64,
}

impl<'a> Chain<'a> {
    fn new(folder: &'a Folder, base: CheckpointId, listing: Listing) -> Result<Self> {
        let nonce = getrandom::u64().map_err(|cause| {
            let message = format!("cannot draw a random number: {cause}");
            Error::new(ErrorKind::Unavailable, message)
        })?;
        Ok(Self {
            folder,
            base,
            listing,
            nonce,
            next: base.0,
            ahead: BTreeMap::new(),
            slots: Vec::new(),
            epoch_ends: EpochEnds::new(),
            sure_epoch: base.0.epoch,
            round_width: 1,
        })
    }

    /// Puts markers in the way of a writer that checkpoints faster than the log can be read. A first
    /// attempt reads before it fences, so that a log which it cannot read keeps its writer.
    async fn stop_writer(&self) -> Result<()> {
        let last = self.listing.slots.range(self.next..).next_back();
        let from = match last {
            Some((_, true)) => return Ok(()),
            Some((last, false)) => last.later_by(1),
            None => self.next,
        };
        self.put_markers(from, WIDEST_ROUND).await.map(drop)
    }

    async fn follow(mut self) -> Result<Option<Won>> {
        let listed = Vec::from_iter(self.listing.slots.range(self.next..).map(|(at, _)| *at));
        let (checkpoint, found) =
            try_join(self.folder.get_checkpoint(self.base), self.get(listed)).await?;
        let Some(checkpoint) = checkpoint else {
            return Ok(None);
        };
        self.ahead = found;
        let base = self.base;
        let contents = blocking::run(move || Contents::load(base, checkpoint)).await?;

        let marker = loop {
            let (at, Some(object)) = (self.next, self.ahead.remove(&self.next)) else {
                if self.fill_next().await? {
                    continue;
                }
                return Ok(None);
            };
            self.next = at.later_by(1);
            match object.kind {
                Kind::Entries { .. } => self.slots.push((at, object)),
                Kind::Void { from } => {
                    (self.slots).retain(|(kept, _)| *kept < Position { slot: from, ..at })
                }
                Kind::Takeover { nonce } => {
                    self.epoch_ends.insert(at.epoch, at.slot);
                    self.next = at.next_epoch();
                    if nonce == self.nonce {
                        break at;
                    }
                }
                Kind::Retired => return Err(self.refuse_retired(at).await),
                Kind::Checkpoint { .. } => {
                    return Err(object.damaged("it is not the kind of object that its key names"));
                }
            }
        };
        let at = Instant::now();
        if !try_join(self.is_base_latest(), self.test_server(marker))
            .await?
            .0
        {
            return Ok(None);
        }
        self.finish(contents, at).await.map(Some)
    }

    async fn finish(self, contents: Contents, at: Instant) -> Result<Won> {
        let has_leftovers = !self.slots.is_empty()
            || self.listing.checkpoints.len() > 1
            || self.listing.slots.values().any(|is_marker| !is_marker)
            || self.epoch_ends.len() > GETS_AT_ONCE;
        let is_clean = |last: Position| {
            self.listing.checkpoints.len() == 1 && !self.listing.slots.contains_key(&last)
        };
        let is_clean_before_base = self.base.0.slot_before().is_some_and(is_clean);
        let (slots, next) = (self.slots, self.next);
        let contents = blocking::run(move || {
            let mut progress = contents.lock();
            (progress.next, progress.cost) = (next, u64::from(has_leftovers));
            for (_, slot) in slots {
                contents.add(&slot)?;
                progress.cost += slot.bytes() + REQUEST_COST;
            }
            drop(progress);
            Ok(contents)
        });
        Ok(Won {
            contents: contents.await?,
            epoch_ends: self.epoch_ends,
            has_leftovers,
            base: self.base.0,
            is_clean_before_base,
            at,
        })
    }

    /// Gets an object for `next`: this chain's marker, unless something else is there by now.
    async fn fill_next(&mut self) -> Result<bool> {
        if self.was_next_answered() {
            let found = self.get(vec![self.next]).await?;
            if found.is_empty() && self.is_base_latest().await? {
                let key = self.folder.slot_key(self.next);
                return Err(damaged(&self.folder.address_of(&key), "it is missing"));
            }
            return Ok(self.note_found(found));
        }
        // After a marker that came too late, this one would stand in the way of a future writer.
        if self.sure_epoch < self.next.epoch {
            if !self.is_base_latest().await? {
                return Ok(false);
            }
            (self.sure_epoch, self.round_width) = (self.next.epoch, 1);
        }
        let found = self.put_markers(self.next, self.round_width).await?;
        self.round_width = WIDEST_ROUND.min(self.round_width * 2);
        Ok(self.note_found(found))
    }

    fn note_found(&mut self, found: BTreeMap<Position, Object>) -> bool {
        self.ahead.extend(found);
        self.ahead.contains_key(&self.next)
    }

    /// Whether a later slot shows that `next` was once taken. A marker there would hide a loss.
    fn was_next_answered(&self) -> bool {
        self.ahead
            .range(self.next..)
            .any(|(at, later)| match later.kind {
                Kind::Entries { answered } => {
                    self.next
                        < Position {
                            slot: answered,
                            ..*at
                        }
                }
                _ => false,
            })
    }

    /// Gives what those slots then hold. One that has been cleaned away meanwhile is left out.
    async fn put_markers(&self, from: Position, count: u64) -> Result<BTreeMap<Position, Object>> {
        let slots = (0..count).map(|count| from.later_by(count));
        let puts = slots
            .filter(|at| !self.ahead.contains_key(at))
            .map(async |at| {
                let (kind, bytes) = self.marker(at);
                let object = match self
                    .folder
                    .put(&self.folder.slot_key(at), bytes.clone())
                    .await?
                {
                    Put::Created => Some(Object::own(kind, &bytes)),
                    Put::AlreadyExists => self.folder.get_slot(at).await?,
                };
                Ok::<_, Error>(object.map(|object| (at, object)))
            });
        let puts = Vec::from_iter(puts);
        Ok(try_join_all(puts).await?.into_iter().flatten().collect())
    }

    fn marker(&self, at: Position) -> (Kind, Bytes) {
        let kind = Kind::Takeover { nonce: self.nonce };
        (kind, Draft::default().finish(kind, at))
    }

    async fn get(&self, slots: Vec<Position>) -> Result<BTreeMap<Position, Object>> {
        let gets = stream::iter(slots).map(|at| async move {
            let object = self.folder.get_slot(at).await?;
            Ok::<_, Error>(object.map(|object| (at, object)))
        });
        let found: Vec<_> = gets.buffer_unordered(GETS_AT_ONCE).try_collect().await?;
        Ok(found.into_iter().flatten().collect())
    }

    async fn is_base_latest(&self) -> Result<bool> {
        Ok(self.folder.checkpoints(Some(self.base.0)).await?.pop() == Some(self.base))
    }

    /// Puts this chain's marker again, which the server must refuse.
    async fn test_server(&self, marker: Position) -> Result<()> {
        let (key, (_, bytes)) = (self.folder.slot_key(marker), self.marker(marker));
        // A successor's cleaning removes a marker that came too late, and no other.
        if self.folder.put(&key, bytes).await? == Put::Created && self.is_base_latest().await? {
            let message = format!(
                "the server of {}, or a proxy before it, ignores the header If-None-Match, so two \
                 writers would overwrite each other; use a server that honours it",
                self.folder.address()
            );
            return Err(Error::new(ErrorKind::Setup, message));
        }
        Ok(())
    }

    /// Also removes the entries, in case whoever retired the log did not get to that.
    async fn refuse_retired(&self, marker: Position) -> Error {
        let message = format!("the log in {} has been retired", self.folder.address());
        (remove_retired(self.folder, marker).await.err())
            .unwrap_or_else(|| Error::new(ErrorKind::NotFound, message))
    }
}

/// Leaves of a retired log its markers, and an empty checkpoint that leads to the last of them.
pub(crate) async fn remove_retired(folder: &Folder, marker: Position) -> Result<()> {
    let id = checkpoints::put_empty(folder, marker).await?;
    checkpoints::clean(folder, None, id, &EpochEnds::new()).await
}
