//! The fields of OTLP's messages that a record is made from: their numbers, JSON names and kinds.

/// The short names of the severities. Each has four numbers, from 1 on.
const SEVERITIES: [&str; 6] = ["TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL"];

/// As in `WARN` for 13, and `WARN2` for 14.
pub(super) fn severity_name(number: u64) -> Option<String> {
    let index = usize::try_from(number.checked_sub(1)?).ok()?;
    let name = SEVERITIES.get(index / 4)?;
    Some(format!("{name}{}", ["", "2", "3", "4"][index % 4]))
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Text,
    /// Bytes, which JSON has in base 64.
    Bytes,
    /// Bytes, which JSON has in hexadecimal.
    Id,
    Bool,
    Int64,
    Double,
    Fixed32,
    Fixed64,
    Severity,
    One(Message),
    Many(Message),
}

#[derive(Clone, Copy)]
pub(super) enum Message {
    Request,
    ResourceLogs,
    Resource,
    ScopeLogs,
    Scope,
    LogRecord,
    KeyValue,
    AnyValue,
    Array,
    Map,
}

pub(super) const RESOURCE_LOGS: u32 = 1;
/// `ResourceLogs` and `ScopeLogs` both have what their children share, and then those.
pub(super) const SHARED: u32 = 1;
pub(super) const CHILDREN: u32 = 2;
/// The one list of a resource, an array or a map.
pub(super) const MEMBERS: u32 = 1;

pub(super) mod scope {
    pub const NAME: u32 = 1;
    pub const VERSION: u32 = 2;
    pub const ATTRIBUTES: u32 = 3;
}

pub(super) mod log {
    pub const TIME: u32 = 1;
    pub const SEVERITY_NUMBER: u32 = 2;
    pub const SEVERITY_TEXT: u32 = 3;
    pub const BODY: u32 = 5;
    pub const ATTRIBUTES: u32 = 6;
    pub const FLAGS: u32 = 8;
    pub const TRACE_ID: u32 = 9;
    pub const SPAN_ID: u32 = 10;
    pub const OBSERVED_TIME: u32 = 11;
    pub const EVENT_NAME: u32 = 12;
}

pub(super) mod pair {
    pub const KEY: u32 = 1;
    pub const VALUE: u32 = 2;
}

pub(super) mod any {
    pub const STRING: u32 = 1;
    pub const BOOL: u32 = 2;
    pub const INT: u32 = 3;
    pub const DOUBLE: u32 = 4;
    pub const ARRAY: u32 = 5;
    pub const MAP: u32 = 6;
    pub const BYTES: u32 = 7;
}

impl Message {
    /// The number and the kind of the field that JSON calls `name`.
    pub fn field(self, name: &str) -> Option<(u32, Kind)> {
        use Kind::{Many, One};
        Some(match (self, name) {
            (Self::Request, "resourceLogs") => (RESOURCE_LOGS, Many(Self::ResourceLogs)),
            (Self::ResourceLogs, "resource") => (SHARED, One(Self::Resource)),
            (Self::ResourceLogs, "scopeLogs") => (CHILDREN, Many(Self::ScopeLogs)),
            (Self::Resource, "attributes") => (MEMBERS, Many(Self::KeyValue)),
            (Self::ScopeLogs, "scope") => (SHARED, One(Self::Scope)),
            (Self::ScopeLogs, "logRecords") => (CHILDREN, Many(Self::LogRecord)),
            (Self::Scope, "name") => (scope::NAME, Kind::Text),
            (Self::Scope, "version") => (scope::VERSION, Kind::Text),
            (Self::Scope, "attributes") => (scope::ATTRIBUTES, Many(Self::KeyValue)),
            (Self::LogRecord, "timeUnixNano") => (log::TIME, Kind::Fixed64),
            (Self::LogRecord, "observedTimeUnixNano") => (log::OBSERVED_TIME, Kind::Fixed64),
            (Self::LogRecord, "severityNumber") => (log::SEVERITY_NUMBER, Kind::Severity),
            (Self::LogRecord, "severityText") => (log::SEVERITY_TEXT, Kind::Text),
            (Self::LogRecord, "body") => (log::BODY, One(Self::AnyValue)),
            (Self::LogRecord, "attributes") => (log::ATTRIBUTES, Many(Self::KeyValue)),
            (Self::LogRecord, "flags") => (log::FLAGS, Kind::Fixed32),
            (Self::LogRecord, "traceId") => (log::TRACE_ID, Kind::Id),
            (Self::LogRecord, "spanId") => (log::SPAN_ID, Kind::Id),
            (Self::LogRecord, "eventName") => (log::EVENT_NAME, Kind::Text),
            (Self::KeyValue, "key") => (pair::KEY, Kind::Text),
            (Self::KeyValue, "value") => (pair::VALUE, One(Self::AnyValue)),
            (Self::AnyValue, "stringValue") => (any::STRING, Kind::Text),
            (Self::AnyValue, "boolValue") => (any::BOOL, Kind::Bool),
            (Self::AnyValue, "intValue") => (any::INT, Kind::Int64),
            (Self::AnyValue, "doubleValue") => (any::DOUBLE, Kind::Double),
            (Self::AnyValue, "arrayValue") => (any::ARRAY, One(Self::Array)),
            (Self::AnyValue, "kvlistValue") => (any::MAP, One(Self::Map)),
            (Self::AnyValue, "bytesValue") => (any::BYTES, Kind::Bytes),
            (Self::Array, "values") => (MEMBERS, Many(Self::AnyValue)),
            (Self::Map, "values") => (MEMBERS, Many(Self::KeyValue)),
            _ => return None,
        })
    }
}
