//! The store's own types know nothing of OpenAPI. These describe them, and a test holds them to
//! what the routes really send.

use utoipa::ToSchema;

/// A store at one moment.
#[derive(ToSchema)]
#[expect(dead_code, reason = "only its schema is used")]
pub(crate) struct Store {
    name: String,
    /// Rises whenever an offset could come to mean another record.
    generation: u64,
    /// The earlier generations whose records it has kept through recoveries, oldest first.
    inherited: Vec<Inherited>,
    /// The records ever pushed, and so the offset of the next.
    count: u64,
    /// Where reading starts.
    first_offset: u64,
    /// How many of `count` have reached the bucket.
    persisted: u64,
    /// How many are only in the buffer.
    buffered: u64,
    objects: u64,
    stored_bytes: u64,
    downloaded_bytes: u64,
    /// Top-level field names, in first-seen order.
    fields: Vec<String>,
    /// Whether there are more names than are listed.
    fields_cut: bool,
    /// Milliseconds since 1970.
    created_at: u64,
    /// Milliseconds since 1970.
    pushed_at: u64,
    /// Whether it takes no more pushes, so that `count` is final.
    closed: bool,
    /// What the rules for each store set for this one.
    rules: Rules,
    /// The offset that its index reaches, or 0. It is null in a list, and while the bucket does not answer.
    indexed: Option<u64>,
    /// The size of its index. It is null whenever `indexed` is.
    index_bytes: Option<u64>,
    /// Only from a server that reads the bucket alone: all that was persisted by this time is counted. Milliseconds since 1970.
    as_of: Option<u64>,
}

/// Only the settings that a rule sets are there.
#[derive(ToSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct Rules {
    /// `snappy` or `zstd`.
    codec: Option<String>,
    flush_age_ms: Option<u64>,
    /// The largest 64-bit number stands for "for ever".
    retain_ms: Option<u64>,
    /// The store is deleted after this long without a push. The largest number stands for "never".
    expire_ms: Option<u64>,
    merge: Option<bool>,
    index: Option<bool>,
    /// The address under which its Parquet table is kept.
    table: Option<String>,
    /// Whether a new table is a Delta Lake table.
    delta: Option<bool>,
    /// The declared columns of its table: `integer`, `double`, `boolean`, `string`, `timestamp`, `json` or `omit`, by path.
    columns: Option<std::collections::BTreeMap<String, String>>,
    /// The field that holds each record's own time.
    time: Option<String>,
}

/// A generation that a recovery went on from.
#[derive(ToSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct Inherited {
    generation: u64,
    /// The offset after the last of its records that the store has kept.
    cut_off: u64,
}

/// A named position in a store.
#[derive(ToSchema)]
#[expect(dead_code, reason = "only its schema is used")]
pub(crate) struct Cursor {
    name: String,
    /// The next record to read.
    offset: u64,
    /// How many records the store has had from there on.
    lag: u64,
}

/// What a verification read, and what it found wrong.
#[derive(ToSchema)]
#[expect(dead_code, reason = "only its schema is used")]
pub(crate) struct Verification {
    stores: u64,
    objects: u64,
    records: u64,
    /// The objects whose records a merged one has too.
    covered: u64,
    findings: Vec<Finding>,
}

/// What a merge did.
#[derive(ToSchema)]
#[expect(dead_code, reason = "only its schema is used")]
pub(crate) struct Merged {
    /// The small objects that it removed.
    removed: u64,
    /// The objects that it wrote in their place.
    written: u64,
    /// The damaged and missing objects that it left as they are.
    findings: Vec<Finding>,
}

/// A store's index, once it has been brought up to date.
#[derive(ToSchema)]
#[expect(dead_code, reason = "only its schema is used")]
pub(crate) struct Indexed {
    /// The offset that it reaches.
    indexed: u64,
    index_bytes: u64,
    /// How many of its segments had a missing or damaged file, and were built anew.
    mended: u64,
    /// The keys of the objects that this call could not index, since they are damaged or missing.
    damaged_objects: Vec<String>,
}

/// One thing that is wrong in the bucket.
#[derive(ToSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct Finding {
    /// `damaged`, `missing` or `unlisted`.
    fault: String,
    key: String,
    message: String,
}
