//! Reading and following. `resume` has a read outlive its connection, and `lines` takes its replies apart.

mod chunk;
mod lines;
mod options;
mod resume;
mod stream;

use std::time::Duration;

use bucketlog_types::{Error, ErrorKind, Result, wire::ReadRequest};
pub use chunk::{Chunk, Envelope, Record};
pub use options::ReadOptions;
use reqwest::Method;
use serde_json::Value;
pub use stream::RecordStream;
use tokio::time::sleep;

use crate::{
    Client,
    link::{Call, route},
};

const POLL: Duration = Duration::from_millis(200);

impl Client {
    /// Begins a read. If its connection breaks, it goes on from where it was, so each record comes once.
    ///
    /// # Errors
    ///
    /// `NotFound` if there is no such store, `Trimmed` if the offset is, `Conflict` in another generation,
    /// and `InvalidInput` for a bad condition, or options that contradict each other.
    pub async fn get_stream(&self, store: &str, options: ReadOptions) -> Result<RecordStream> {
        let path = route(store, "/records")?;
        let mut request = options.request;
        self.wait_for(store, &mut request).await?;
        resume::read(self.link.clone(), path, request).await
    }

    /// Does the waiting for a store that `request` asks for. The server could, but its reply would
    /// then not name the generation, which a resume needs.
    pub(crate) async fn wait_for(&self, store: &str, request: &mut ReadRequest) -> Result<()> {
        if !(request.waits() && request.follows()) {
            return Ok(());
        }
        request.wait = None;
        loop {
            match self.cursors(store).await {
                Err(missing) if missing.kind() == ErrorKind::NotFound => sleep(POLL).await,
                found => return found.map(drop),
            }
            // All of its records are new.
            (request.last, request.last_before) = (None, None);
        }
    }
}

pub(crate) fn call_for(path: &str, request: &ReadRequest) -> Result<Call> {
    let Ok(Value::Object(parameters)) = serde_json::to_value(request) else {
        return Err(Error::new(
            ErrorKind::InvalidInput,
            "the read cannot be put in a query",
        ));
    };
    let call = Call::new(Method::GET, path);
    Ok((parameters.iter()).fold(call, |call, (name, value)| {
        with_parameter(call, name, value)
    }))
}

fn with_parameter(call: Call, name: &str, value: &Value) -> Call {
    match value {
        Value::Null => call,
        Value::String(text) => call.query(name, Some(text)),
        Value::Array(values) => {
            (values.iter()).fold(call, |call, value| with_parameter(call, name, value))
        }
        other => call.query(name, Some(other)),
    }
}
