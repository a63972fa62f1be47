//! The settings of one store.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Codec;

/// What the rules set for one store. Where they set nothing, the options hold.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct StoreRules {
    /// The codec of its new objects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub codec: Option<Codec>,
    /// It is flushed once its oldest open record is this old.
    #[serde(
        rename = "flush_age_ms",
        with = "millis",
        skip_serializing_if = "Option::is_none"
    )]
    pub flush_age: Option<Duration>,
    /// Its objects are trimmed at this age.
    #[serde(
        rename = "retain_ms",
        with = "millis",
        skip_serializing_if = "Option::is_none"
    )]
    pub retain: Option<Duration>,
    /// It is deleted once it has had no push for this long.
    #[serde(
        rename = "expire_ms",
        with = "millis",
        skip_serializing_if = "Option::is_none"
    )]
    pub expire: Option<Duration>,
    /// Whether its small objects are merged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub merge: Option<bool>,
    /// Where its Parquet table is kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
}

impl StoreRules {
    /// Whether no rule sets anything.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Takes from a `later` rule what is not set yet.
    #[doc(hidden)]
    #[must_use]
    pub fn or(self, later: &Self) -> Self {
        Self {
            codec: self.codec.or(later.codec),
            flush_age: self.flush_age.or(later.flush_age),
            retain: self.retain.or(later.retain),
            expire: self.expire.or(later.expire),
            merge: self.merge.or(later.merge),
            table: self.table.or_else(|| later.table.clone()),
        }
    }
}

/// A time as milliseconds. The largest number stands for `Duration::MAX`.
mod millis {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(time: &Option<Duration>, to: S) -> Result<S::Ok, S::Error> {
        (time.map(|time| u64::try_from(time.as_millis()).unwrap_or(u64::MAX))).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
        Ok(Option::deserialize(from)?.map(|millis| match millis {
            u64::MAX => Duration::MAX,
            millis => Duration::from_millis(millis),
        }))
    }
}
