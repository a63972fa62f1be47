//! Entry points for fuzzing. Each must return, whatever the input.

use bucketlog_types::{Codec, Generation, ObjectKey, Offset, OffsetRange, Timestamp};

use super::{
    check_whole,
    trailer::{Section, Trailer},
};

/// Reads `input` as a whole object, and then again under a trailer whose checksums fit, which no
/// fuzzer would find by itself. Its first three bytes choose the codec and the sections' sizes.
pub fn object(input: &[u8]) {
    let Ok(store) = "a".parse() else { return };
    let key = ObjectKey::new(
        store,
        Generation::FIRST,
        OffsetRange::starting_at(Offset::ZERO, 2),
    );
    check_whole(&key, input.to_vec().into()).ok();

    let Some((&[codec, details_bytes, table_bytes], body)) = input.split_first_chunk() else {
        return;
    };
    let (before_table, table) = body.split_at(body.len().saturating_sub(table_bytes.into()));
    let details = &before_table[before_table.len().saturating_sub(details_bytes.into())..];
    let trailer = Trailer {
        committed: Offset::ZERO,
        newest_push: Timestamp::default(),
        digest: 0,
        codec: if codec % 2 == 0 {
            Codec::Snappy
        } else {
            Codec::Zstd
        },
        details: Section::of(details),
        table: Section::of(table),
    };
    check_whole(&key, [body, &trailer.encode(&key)].concat().into()).ok();
}
