//! The path, the query and the headers, with refusals in the API's own form.

use std::{any::TypeId, borrow::Cow, collections::BTreeMap};

use axum::{
    extract::{FromRequestParts, Path},
    http::{HeaderMap, HeaderName, request::Parts},
};
use bucketlog::{ReadOptions, StoreSet};
use parking_lot::Mutex;
use serde::{Deserialize, de::DeserializeOwned};
use utoipa::IntoParams;

use crate::refusal::Refusal;

/// The `{store}` of the path, as it was given.
// Taken by name, since the prefix that the router is nested under may have parameters of its own.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(crate) struct InPath {
    /// The store's name: 1 to 128 of `a-z 0-9 . _ -`, beginning with a letter or digit.
    pub store: String,
}

impl<S: Send + Sync> FromRequestParts<S> for InPath {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Refusal> {
        from_path(parts, state).await
    }
}

/// The `{store}` and the `{name}` of a cursor's path, as they were given.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(crate) struct CursorInPath {
    /// The store's name.
    pub store: String,
    /// The cursor's name, which is spelt like a store's.
    pub name: String,
}

impl<S: Send + Sync> FromRequestParts<S> for CursorInPath {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Refusal> {
        from_path(parts, state).await
    }
}

async fn from_path<T: DeserializeOwned + Send>(
    parts: &mut Parts,
    state: &(impl Send + Sync),
) -> Result<T, Refusal> {
    match Path::from_request_parts(parts, state).await {
        Ok(Path(path)) => Ok(path),
        Err(cause) => Err(Refusal::invalid(format!("the path: {cause}"))),
    }
}

/// The query, without its `token`.
pub(crate) struct Params<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Params<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refusal> {
        Self::of(parts)
    }
}

impl<T: DeserializeOwned> Params<T> {
    pub fn of(parts: &Parts) -> Result<Self, Refusal> {
        parse_query(query_pairs(parts)).map(Self)
    }
}

/// A query whose parameters belong to several types, each of which takes its own.
pub(crate) struct Query<'a> {
    /// Each name, with its whole pair still encoded.
    pairs: Vec<(Cow<'a, str>, &'a str)>,
    known: Vec<String>,
}

impl<'a> Query<'a> {
    pub fn of(parts: &'a Parts) -> Self {
        let named = |pair| (decode(pair).0, pair);
        Self {
            pairs: query_pairs(parts).map(named).collect(),
            known: Vec::new(),
        }
    }

    pub fn peek(&self, name: &str) -> Option<Cow<'a, str>> {
        let found = self.pairs.iter().find(|(own, _)| own == name);
        found.map(|(_, pair)| decode(pair).1)
    }

    /// The values of a parameter that may be repeated, which the parser of queries does not take.
    pub fn take_all(&mut self, name: &str) -> Vec<String> {
        let pairs = self.take_pairs(vec![name.to_owned()]).into_iter();
        pairs.map(|pair| decode(pair).1.into_owned()).collect()
    }

    pub fn take<T: DeserializeOwned + IntoParams + 'static>(&mut self) -> Result<T, Refusal> {
        parse_query(self.take_pairs(names_of::<T>()))
    }

    pub fn take_search(&mut self) -> Result<ReadOptions, Refusal> {
        let conditions = self.take_all("where");
        let mut search: ReadOptions = self.take()?;
        search.conditions = conditions;
        Ok(search)
    }

    pub fn take_stores(&mut self) -> Result<StoreSet, Refusal> {
        Ok(self.take_all("stores").join(",").parse()?)
    }

    /// Refuses a parameter that nobody has taken.
    pub fn finish(&mut self) -> Result<(), Refusal> {
        let Some((name, _)) = self.pairs.first() else {
            return Ok(());
        };
        self.known.sort_unstable();
        self.known.dedup();
        let (name, known) = (name.replace(char::is_control, " "), self.known.join("`, `"));
        Err(Refusal::invalid(format!(
            "in the query, unknown field `{name}`, expected one of `{known}`"
        )))
    }

    fn take_pairs(&mut self, names: Vec<String>) -> Vec<&'a str> {
        let taken = (self.pairs).extract_if(.., |(name, _)| names.iter().any(|own| own == name));
        let taken = taken.map(|(_, pair)| pair).collect();
        self.known.extend(names);
        taken
    }
}

/// Describing a type takes longer than a small read does, so its names are kept.
fn names_of<T: IntoParams + 'static>() -> Vec<String> {
    static NAMES: Mutex<BTreeMap<TypeId, Vec<String>>> = Mutex::new(BTreeMap::new());
    let describe = || {
        T::into_params(|| None)
            .into_iter()
            .map(|it| it.name)
            .collect()
    };
    (NAMES
        .lock()
        .entry(TypeId::of::<T>())
        .or_insert_with(describe))
    .clone()
}

fn decode(pair: &str) -> (Cow<'_, str>, Cow<'_, str>) {
    let mut pairs = form_urlencoded::parse(pair.as_bytes());
    pairs.next().unwrap_or_default()
}

/// The `name=value` pairs of the query, still encoded, without its `token`.
fn query_pairs(parts: &Parts) -> impl Iterator<Item = &str> {
    let pairs = parts.uri.query().unwrap_or_default().split('&');
    pairs.filter(|pair| !pair.is_empty() && !pair.starts_with("token="))
}

fn parse_query<'a, T: DeserializeOwned>(
    pairs: impl IntoIterator<Item = &'a str>,
) -> Result<T, Refusal> {
    let query = Vec::from_iter(pairs).join("&");
    let query = serde_urlencoded::Deserializer::new(form_urlencoded::parse(query.as_bytes()));
    serde_path_to_error::deserialize(query).map_err(|cause| {
        let cause = cause.to_string().replace(char::is_control, " ");
        Refusal::invalid(format!("in the query, {cause}"))
    })
}

/// The names in `a,b`.
pub(crate) fn comma_list(names: Option<&str>) -> impl Iterator<Item = &str> {
    (names.unwrap_or_default().split(',')).filter(|name| !name.is_empty())
}

pub(crate) static LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");

/// A header that may be given once.
pub(crate) fn header_text<'a>(
    headers: &'a HeaderMap,
    name: &HeaderName,
) -> Result<Option<&'a str>, Refusal> {
    let mut values = headers.get_all(name).into_iter();
    match (values.next().map(|value| value.to_str()), values.next()) {
        (None, _) => Ok(None),
        (Some(Ok(text)), None) => Ok(Some(text)),
        _ => Err(Refusal::invalid(format!(
            "give the header {name} once, in ASCII"
        ))),
    }
}
