//! Follows from a cursor, and moves it when told to.

use std::{mem, time::Duration};

use bucketlog_types::{CursorName, Detail, Error, ErrorKind, Generation, Offset, Result};

use crate::{Chunk, Client, CursorOptions, ReadOptions, Record, RecordStream};

/// Reads a store from a cursor. Commit after the work is done, and each record is handled at least once.
///
/// A cursor has one consumer at a time. Two do not share the work: both get the same records, and the
/// later commit is refused.
#[derive(Debug)]
pub struct Consumer {
    client: Client,
    store: String,
    name: CursorName,
    records: RecordStream,
    /// `None` until the cursor exists.
    stands_at: Option<Offset>,
    /// The furthest that a commit which got no answer may have put it.
    may_stand_at: Option<Offset>,
}

impl Client {
    /// Follows a store from a cursor, until the store is closed. It waits for a store that does not exist
    /// yet. A new cursor starts at the store's first offset.
    ///
    /// # Errors
    ///
    /// `Trimmed` if a trim has passed the cursor. [Set](Self::set_cursor) it to go on without those records.
    pub async fn consumer(&self, store: &str, cursor: &str) -> Result<Consumer> {
        let options = ReadOptions::default().follow(true).wait(true);
        self.consumer_with(store, cursor, options).await
    }

    /// Like [`consumer`](Self::consumer), with a search or a limit. It follows and waits only if the options say so.
    ///
    /// # Errors
    ///
    /// Those of [`get_stream`](Self::get_stream). A cursor does not go with `offset`, `last`, `until` or `descending`.
    pub async fn consumer_with(
        &self,
        store: &str,
        cursor: &str,
        mut options: ReadOptions,
    ) -> Result<Consumer> {
        let name: CursorName = cursor.parse()?;
        self.wait_for(store, &mut options.request).await?;
        // The look comes before the read, so that whatever moves the cursor after it fails a commit.
        let found = self.cursors(store).await?;
        (options.request.generation).get_or_insert(found.generation.get());
        Ok(Consumer {
            client: self.clone(),
            store: store.to_owned(),
            name,
            records: self.get_stream(store, options.cursor(cursor)).await?,
            stands_at: found.get(cursor).map(|cursor| cursor.offset),
            may_stand_at: None,
        })
    }
}

impl Consumer {
    /// The next records, or `None` at the end of a closed store. The wait can be cancelled.
    ///
    /// # Errors
    ///
    /// Those of [`RecordStream::next_chunk`].
    pub async fn next_chunk(&mut self) -> Result<Option<Chunk>> {
        self.records.next_chunk().await
    }

    /// The same for one record.
    ///
    /// # Errors
    ///
    /// Those of [`RecordStream::next_chunk`].
    pub async fn next_record(&mut self) -> Result<Option<Record>> {
        self.records.next_record().await
    }

    /// The offset after all that it has given, and all that its search has passed over.
    pub fn position(&self) -> Offset {
        self.records.position()
    }

    /// The generation that its offsets belong to.
    pub fn generation(&self) -> Generation {
        self.records.generation()
    }

    /// Moves the cursor to the [position](Self::position), and answers once that is synced.
    ///
    /// # Errors
    ///
    /// `Conflict` if someone else has moved the cursor, or the store is in another generation. After
    /// `Unavailable` or `OutcomeUnknown`, it is safe to commit again.
    pub async fn commit(&mut self) -> Result<()> {
        self.commit_to(self.position()).await
    }

    /// Like [`commit`](Self::commit), for work that lags behind: `offset` is the first record that is not
    /// done. It never moves the cursor back.
    ///
    /// # Errors
    ///
    /// Those of [`commit`](Self::commit), and `InvalidInput` past the position.
    pub async fn commit_to(&mut self, offset: impl Into<Offset>) -> Result<()> {
        let (to, position) = (offset.into(), self.position());
        if to > position {
            let message =
                format!("cannot commit offset {to}, as the consumer has only read to {position}");
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        let mut patience = self.client.link.patience();
        let mut from = self.stands_at.unwrap_or(Offset::ZERO);
        while self.stands_at < Some(to) {
            // Noted first, since this future may be dropped while the move is under way.
            let furthest = self.may_stand_at.max(Some(to));
            let in_doubt = mem::replace(&mut self.may_stand_at, furthest);
            let Err(cause) = self.move_from(from, to).await else {
                (self.stands_at, self.may_stand_at) = (Some(to), None);
                break;
            };
            if matches!(
                cause.kind(),
                ErrorKind::Unavailable | ErrorKind::OutcomeUnknown
            ) {
                if patience.wait().await {
                    continue;
                }
                return Err(cause);
            }
            self.may_stand_at = in_doubt;
            from = match cause.detail() {
                Some(Detail::CursorOffset(at)) if at > from.get() => Offset::new(at),
                _ => return Err(cause),
            };
            // A new cursor stands at the store's first offset, wherever trims have put that.
            if self.is_new().await? {
                continue;
            }
            if Some(from) > in_doubt {
                return Err(cause);
            }
            self.stands_at = Some(from);
        }
        Ok(())
    }

    async fn move_from(&mut self, from: Offset, to: Offset) -> Result<()> {
        let options = CursorOptions::default()
            .generation(self.generation())
            .expect_offset(from);
        let once = self.client.clone().retry_for(Duration::ZERO);
        once.set_cursor_with(&self.store, &self.name, to, options)
            .await?;
        Ok(())
    }

    /// Whether neither this consumer nor anyone else has made the cursor yet.
    async fn is_new(&mut self) -> Result<bool> {
        if self.stands_at.is_some() {
            return Ok(false);
        }
        Ok((self.client.cursors(&self.store).await?.get(&self.name)).is_none())
    }
}
