//! Takes JSON apart one level at a time, leaving every part as it was typed.

use std::{borrow::Cow, fmt};

use bucketlog_types::{Error, Result};
use serde::de::{Deserializer as _, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::error::invalid;

/// A named value.
#[derive(Debug, Clone)]
pub(super) struct Member<'a> {
    /// The name as typed, without its quotes.
    pub key: Cow<'a, str>,
    /// JSON text.
    pub value: &'a str,
    /// Which of the chosen fields it is, or came from.
    pub rank: Option<usize>,
}

impl Member<'_> {
    pub fn name(&self) -> Cow<'_, str> {
        unescape(&self.key)
    }
}

/// A value as a table holds it.
pub(super) enum Cell<'a> {
    Empty,
    Bool(bool),
    Number(&'a str),
    Text(Cow<'a, str>),
}

impl<'a> Cell<'a> {
    pub fn of(json: &'a str) -> Self {
        match json.as_bytes().first() {
            None | Some(b'n') => Self::Empty,
            Some(b't') => Self::Bool(true),
            Some(b'f') => Self::Bool(false),
            Some(b'"') => Self::Text(unescape(unquote(json))),
            Some(b'{' | b'[') => Self::Text(json.into()),
            Some(_) => Self::Number(json),
        }
    }
}

fn unquote(string: &str) -> &str {
    &string[1..string.len() - 1]
}

/// The text of a JSON string's inside. Half a surrogate pair is valid JSON but no text, so a string
/// with one stays as typed.
pub(super) fn unescape(typed: &str) -> Cow<'_, str> {
    if !typed.contains('\\') {
        return typed.into();
    }
    serde_json::from_str(&format!("\"{typed}\"")).map_or(typed.into(), Cow::Owned)
}

/// An object's members, in order, repeated keys too.
pub(super) fn members(object: &str, rank: Option<usize>) -> Result<Vec<Member<'_>>> {
    let mut members = Vec::new();
    if !object.starts_with('{') {
        return Err(not_a_record("expected an object"));
    }
    each_child(object, |key, value| {
        let key = key.unwrap_or_default().into();
        members.push(Member { key, value, rank });
        Ok::<_, Error>(())
    })?;
    Ok(members)
}

/// Visits an object's values with their keys, or an array's without.
pub(super) fn each_child<'a, E: From<Error>>(
    json: &'a str,
    mut visit: impl FnMut(Option<&'a str>, &'a str) -> Result<(), E>,
) -> Result<(), E> {
    let mut outcome = Ok(());
    let parsed =
        serde_json::Deserializer::from_str(json).deserialize_any(Children(|key, value| {
            outcome = visit(key, value);
            outcome.is_ok()
        }));
    outcome?;
    Ok(parsed.map_err(not_a_record)?)
}

/// Whether this is an object or an array with something in it.
pub(super) fn has_children(json: &str) -> bool {
    json.strip_prefix(['{', '['])
        .is_some_and(|inside| !inside.trim_ascii_start().starts_with(['}', ']']))
}

pub(super) fn not_a_record(cause: impl fmt::Display) -> Error {
    invalid(format!("not a JSON record: {cause}"))
}

/// Calls its function until that gives `false`.
struct Children<F>(F);

impl<'a, F: FnMut(Option<&'a str>, &'a str) -> bool> Visitor<'a> for Children<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<(), A::Error> {
        while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()?
            && self.0(Some(unquote(key.get())), value.get())
        {}
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut seq: A) -> Result<(), A::Error> {
        while let Some(value) = seq.next_element::<&RawValue>()?
            && self.0(None, value.get())
        {}
        Ok(())
    }
}
