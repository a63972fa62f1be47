//! Statements with their values, and rows with theirs, in bucketlog's types.

use std::fmt::Display;

use bucketlog_types::{
    Error, ErrorKind, Generation, ObjectKey, Offset, OffsetRange, Result, StoreName, Timestamp,
};
use serde::{Serialize, de::DeserializeOwned};
use tokio_postgres::{
    Row,
    types::{FromSql, ToSql, Type},
};

/// SQL is fixed text. Whatever comes from a user is a parameter.
pub(crate) struct Statement {
    pub(super) sql: &'static str,
    values: Vec<(Box<dyn ToSql + Send + Sync>, Type)>,
}

impl Statement {
    pub fn new(sql: &'static str) -> Self {
        Self {
            sql,
            values: Vec::new(),
        }
    }

    /// Gives the next parameter.
    pub fn with<V: Value>(mut self, value: V) -> Self {
        self.values.push((Box::new(value.into_sql()), V::TYPE));
        self
    }

    /// Gives the next parameter, an array for `unnest`: one column of `rows`.
    pub fn column<R, V: Value>(
        self,
        rows: impl IntoIterator<Item = R>,
        value: impl FnMut(R) -> V,
    ) -> Self {
        self.with(Vec::from_iter(rows.into_iter().map(value)))
    }

    /// Gives the next four parameters: the store, generation, start and end.
    pub fn with_key(self, key: &ObjectKey) -> Self {
        self.with(&key.store)
            .with(key.generation)
            .with(key.range.start)
            .with(key.range.end)
    }

    pub(super) fn values(&self) -> Vec<&(dyn ToSql + Sync)> {
        self.values.iter().map(|(value, _)| &**value as _).collect()
    }

    /// For a statement that is not prepared, so that the server has not said which types it expects.
    pub(super) fn typed_values(&self) -> Vec<(&(dyn ToSql + Sync), Type)> {
        let types = self.values.iter().map(|(_, sql_type)| sql_type.clone());
        self.values().into_iter().zip(types).collect()
    }
}

/// Something that can be a parameter.
pub(crate) trait Value {
    type Sql: ToSql + Send + Sync + 'static;
    const TYPE: Type;
    const ARRAY_TYPE: Type;

    fn into_sql(self) -> Self::Sql;
}

macro_rules! values {
    ($($from:ty => $to:ty, $one:ident, $array:ident, $convert:expr;)*) => {$(
        impl Value for $from {
            type Sql = $to;
            const TYPE: Type = Type::$one;
            const ARRAY_TYPE: Type = Type::$array;

            fn into_sql(self) -> $to {
                $convert(self)
            }
        }
    )*};
}

values! {
    bool => bool, BOOL, BOOL_ARRAY, bool::from;
    i32 => i32, INT4, INT4_ARRAY, i32::from;
    String => String, TEXT, TEXT_ARRAY, String::from;
    Box<[u8]> => Vec<u8>, BYTEA, BYTEA_ARRAY, Vec::from;
    // Only a bound that means "no bound" is ever too large.
    u64 => i64, INT8, INT8_ARRAY, |number| i64::try_from(number).unwrap_or(i64::MAX);
    usize => i64, INT8, INT8_ARRAY, |number| u64::into_sql(number as u64);
    Offset => i64, INT8, INT8_ARRAY, |offset| Offset::get(offset).into_sql();
    Generation => i64, INT8, INT8_ARRAY, |generation| Generation::get(generation).into_sql();
    Timestamp => i64, INT8, INT8_ARRAY, |time| Timestamp::as_millis(time).into_sql();
    std::time::Duration => i64, INT8, INT8_ARRAY, |duration| (Timestamp::default() + duration).into_sql();
    &StoreName => String, TEXT, TEXT_ARRAY, StoreName::to_string;
}

impl<T: Value> Value for Option<T> {
    type Sql = Option<T::Sql>;
    const TYPE: Type = T::TYPE;
    const ARRAY_TYPE: Type = T::ARRAY_TYPE;

    fn into_sql(self) -> Self::Sql {
        self.map(T::into_sql)
    }
}

impl<T: Value> Value for Vec<T> {
    type Sql = Vec<T::Sql>;
    const TYPE: Type = T::ARRAY_TYPE;
    const ARRAY_TYPE: Type = T::ARRAY_TYPE;

    fn into_sql(self) -> Self::Sql {
        self.into_iter().map(T::into_sql).collect()
    }
}

/// A `bytea` in postcard. Field names are kept so, because `text` and `jsonb` cannot hold a NUL.
pub(crate) fn encode(value: &impl Serialize) -> Result<Box<[u8]>> {
    postcard::to_stdvec(value).map(Box::from).map_err(|cause| {
        let message = format!("cannot encode a value for PostgreSQL: {cause}");
        Error::new(ErrorKind::InvalidInput, message)
    })
}

/// A statement's answer.
#[derive(Default)]
pub(crate) struct Rows(pub Vec<Row>);

impl Rows {
    /// The row of a statement that always gives one.
    pub fn one(&self) -> Result<&Row> {
        self.0
            .first()
            .ok_or_else(|| damaged("a row", "it is missing"))
    }

    pub fn first<T>(&self, read: impl FnOnce(&Row) -> Result<T>) -> Result<Option<T>> {
        self.0.first().map(read).transpose()
    }

    pub fn all<T, C: FromIterator<T>>(&self, read: impl FnMut(&Row) -> Result<T>) -> Result<C> {
        self.0.iter().map(read).collect()
    }
}

/// Reads a row's columns by name.
pub(crate) trait Columns {
    fn value<'a, T: FromSql<'a>>(&'a self, column: &str) -> Result<T>;

    fn number<T: From<u64>>(&self, column: &str) -> Result<T> {
        let number = u64::try_from(self.value::<i64>(column)?);
        number.map(T::from).map_err(|cause| damaged(column, cause))
    }

    fn time(&self, column: &str) -> Result<Timestamp> {
        self.number(column).map(Timestamp::from_millis)
    }

    fn optional_time(&self, column: &str) -> Result<Option<Timestamp>> {
        let is_there = self.value::<Option<i64>>(column)?;
        is_there.map(|_| self.time(column)).transpose()
    }

    fn parsed<T: std::str::FromStr<Err = Error>>(&self, column: &str) -> Result<T> {
        let parsed = self.value::<&str>(column)?.parse();
        parsed.map_err(|cause| damaged(column, cause))
    }

    /// What [`encode`] made. A null is the default.
    fn decoded<T: DeserializeOwned + Default>(&self, column: &str) -> Result<T> {
        let decoded = self
            .value::<Option<&[u8]>>(column)?
            .map(postcard::from_bytes);
        let decoded = decoded
            .transpose()
            .map_err(|cause| damaged(column, cause))?;
        Ok(decoded.unwrap_or_default())
    }

    fn range(&self) -> Result<OffsetRange> {
        Ok(OffsetRange::new(
            self.number("start_offset")?,
            self.number("end_offset")?,
        ))
    }

    fn key(&self) -> Result<ObjectKey> {
        Ok(ObjectKey::new(
            self.parsed("store")?,
            self.number("generation")?,
            self.range()?,
        ))
    }
}

impl Columns for Row {
    fn value<'a, T: FromSql<'a>>(&'a self, column: &str) -> Result<T> {
        self.try_get(column).map_err(|cause| damaged(column, cause))
    }
}

fn damaged(what: &str, cause: impl Display) -> Error {
    let message = format!("cannot read {what} in PostgreSQL's schema bucketlog: {cause}");
    Error::new(ErrorKind::Damaged, message)
}
