//! An entry as JSON: what `dump` prints and `append` reads.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use bucketlog_seglog::{Entry, NewEntry, Op, Seq};
use serde::{Deserialize, Serialize};

use crate::settings::set;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an entry, as a JSON object")]
pub struct Line<'a> {
    seq: Option<u64>,
    timestamp: Option<u64>,
    #[serde(with = "OpName")]
    op: Op,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key_base64: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value_base64: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Op", rename_all = "lowercase")]
enum OpName {
    Put,
    Delete,
    Append,
}

impl<'a> From<Entry<'a>> for Line<'a> {
    fn from(entry: Entry<'a>) -> Self {
        let (key, key_base64) = text_or_base64(entry.key);
        let (value, value_base64) = text_or_base64(entry.value);
        Self {
            seq: Some(entry.seq.get()),
            timestamp: Some(entry.timestamp),
            op: entry.op,
            key,
            key_base64,
            value: value.filter(|_| entry.op != Op::Delete),
            value_base64,
        }
    }
}

impl Line<'_> {
    /// Lends the entry that this line describes, or says what is wrong with it.
    pub fn with_entry<R>(&self, write: impl FnOnce(NewEntry<'_>) -> R) -> Result<R, String> {
        let missing = |name| format!("it has no \"{name}\"; give that or \"{name}_base64\"");
        let key = bytes_of("key", &self.key, &self.key_base64)?.ok_or_else(|| missing("key"))?;
        let value = bytes_of("value", &self.value, &self.value_base64)?;
        let entry = match (self.op, value.as_deref()) {
            (Op::Put, Some(value)) => NewEntry::put(&key, value),
            (Op::Append, Some(value)) => NewEntry::append(&key, value),
            (Op::Put | Op::Append, None) => return Err(missing("value")),
            (Op::Delete, None | Some([])) => NewEntry::delete(&key),
            (Op::Delete, Some(_)) => return Err("a delete has no value; leave it out".into()),
        };
        let entry = set(entry, self.seq.map(Seq::new), NewEntry::with_seq);
        Ok(write(set(entry, self.timestamp, NewEntry::with_timestamp)))
    }
}

fn text_or_base64(bytes: &[u8]) -> (Option<Cow<'_, str>>, Option<String>) {
    match str::from_utf8(bytes) {
        Ok(text) => (Some(text.into()), None),
        Err(_) => (None, Some(BASE64_STANDARD.encode(bytes))),
    }
}

fn bytes_of<'a>(
    name: &str,
    text: &'a Option<Cow<'_, str>>,
    base64: &Option<String>,
) -> Result<Option<Cow<'a, [u8]>>, String> {
    match (text, base64) {
        (Some(_), Some(_)) => Err(format!(
            "it has both \"{name}\" and \"{name}_base64\"; give one"
        )),
        (None, Some(base64)) => match BASE64_STANDARD.decode(base64) {
            Ok(bytes) => Ok(Some(bytes.into())),
            Err(cause) => Err(format!("\"{name}_base64\" is not padded base64 ({cause})")),
        },
        (text, None) => Ok(text.as_ref().map(|text| text.as_bytes().into())),
    }
}
