//! `--cursor`: a read starts at the cursor, and moves it behind its output, never ahead of it.

use std::{
    fs::{self, File},
    io,
    os::fd::AsFd,
    path::{Path, PathBuf},
    time::Duration,
};

use bucketlog::{
    Cursor, CursorName, Detail, Error, ErrorKind, Generation, Offset, Result, StoreName,
};
use bucketlog_server::wire::ReadRequest;
use bucketlog_types::blocking;
use tokio::{sync::watch, time::timeout};

use crate::backend::{Backend, Expected, Patience};

/// Each move is a sync, so a busy follower gathers this much time into one.
const BETWEEN_MOVES: Duration = Duration::from_millis(250);

/// The offset below which all records are in the output, once there is one.
pub type Delivered = watch::Sender<Option<Offset>>;

/// A cursor that this command is to move.
pub struct HeldCursor<'a> {
    backend: &'a dyn Backend,
    store: &'a StoreName,
    name: CursorName,
    generation: Generation,
    /// `None` until it exists.
    stands_at: Option<Offset>,
    retry_for: Duration,
}

impl<'a> HeldCursor<'a> {
    /// Looks the cursor up, and has `request` start there.
    pub async fn start(
        backend: &'a dyn Backend,
        store: &'a StoreName,
        name: CursorName,
        request: &mut ReadRequest,
        retry_for: Duration,
    ) -> Result<Self> {
        let (generation, cursors) = backend.cursors(store).await?;
        let cursor = cursors.iter().find(|cursor| cursor.name == name);
        let stands_at = cursor.map(|cursor| cursor.offset);
        request.offset = stands_at.map(Offset::get);
        if let Some(asked) = request.generation.replace(generation.get())
            && asked != generation.get()
        {
            let message = format!(
                "store {store} and its cursors are in generation {generation}, not {asked}"
            );
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        Ok(Self {
            backend,
            store,
            name,
            generation,
            stands_at,
            retry_for,
        })
    }

    /// Adds the way out to the refusal of a read from the cursor.
    pub fn explain(&self, refusal: Error) -> Error {
        let (store, name) = (self.store, &self.name);
        let Some(Detail::FirstOffset(first)) = refusal.detail() else {
            return refusal;
        };
        let message = format!(
            "cursor {name} has missed records: {refusal}; go on without them after \
             `bucketlog cursors {store} --set {name} {first}`"
        );
        Error::new(ErrorKind::Trimmed, message)
    }

    /// Moves the cursor after `written`, until its sender is gone. `output` is the file, if not
    /// standard output.
    pub async fn trail(
        mut self,
        mut written: watch::Receiver<Option<Offset>>,
        output: Option<PathBuf>,
    ) -> Result<()> {
        while written.changed().await.is_ok() {
            let offset = *written.borrow_and_update();
            if let Some(offset) = offset.filter(|offset| Some(*offset) > self.stands_at) {
                self.sync_and_move(offset, output.clone()).await.map_err(|cause| {
                    cause.context(format_args!(
                        "the records before offset {offset} are written, but cursor {} may not show it",
                        self.name
                    ))
                })?;
                // The pause ends early when the output does.
                timeout(BETWEEN_MOVES, written.clone().wait_for(|_| false))
                    .await
                    .ok();
            }
        }
        Ok(())
    }

    async fn sync_and_move(&mut self, to: Offset, output: Option<PathBuf>) -> Result<()> {
        let sync = move || {
            sync(output.as_deref()).map_err(|cause| Error::io("cannot sync the output", &cause))
        };
        blocking::run(sync).await?;
        let mut from = self.stands_at.unwrap_or(Offset::new(0));
        let mut patience = Patience::new(self.retry_for);
        let mut may_have_moved = false;
        while let Err(cause) = self.move_from(from, to).await {
            match (cause.detail(), cause.kind()) {
                // A new cursor stands at the store's first offset, wherever trims have put that.
                (Some(Detail::CursorOffset(at)), _) if at > from.get() && self.is_new().await? => {
                    from = Offset::new(at);
                }
                (Some(Detail::CursorOffset(at)), _) if at == to.get() && may_have_moved => break,
                (_, ErrorKind::Unavailable | ErrorKind::OutcomeUnknown)
                    if patience.wait().await =>
                {
                    may_have_moved = true;
                }
                _ => return Err(cause),
            }
        }
        self.stands_at = Some(to);
        Ok(())
    }

    async fn move_from(&self, from: Offset, to: Offset) -> Result<Cursor> {
        let expected = Expected {
            offset: Some(from),
            generation: Some(self.generation),
        };
        (self.backend)
            .set_cursor(self.store, &self.name, to, expected)
            .await
    }

    /// Whether neither this command nor anyone else has made the cursor yet.
    async fn is_new(&self) -> Result<bool> {
        if self.stands_at.is_some() {
            return Ok(false);
        }
        let (_, cursors) = self.backend.cursors(self.store).await?;
        Ok(cursors.iter().all(|cursor| cursor.name != self.name))
    }
}

/// A power cut must not keep the move and lose the output. Only a regular file can be synced.
fn sync(output: Option<&Path>) -> io::Result<()> {
    let Some(path) = output else {
        let file = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        return if file.metadata()?.is_file() {
            file.sync_data()
        } else {
            Ok(())
        };
    };
    if !fs::metadata(path)?.is_file() {
        return Ok(());
    }
    // A file that was renamed into place needs its folder synced too.
    let path = fs::canonicalize(path)?;
    (path.ancestors().take(2)).try_for_each(|path| File::open(path)?.sync_all())
}
