//! The `chunks` table, which holds the records.
//!
//! A row's `data` is a list of blocks in postcard, compressed as one with Snappy: small pushes gain
//! little alone and much together. Its checksum also covers the row's place.

use bucketlog_buffer::BufferedBlock;
use bucketlog_types::{
    Block, Codec, Error, ErrorKind, Generation, ObjectKey, OffsetRange, Result, StoreName,
    Timestamp, blocking::compute,
};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tokio_postgres::Row;

use crate::db::{Columns, Database, Statement, encode};

/// A short read fetches whole rows, so a row takes no more blocks once it has this much.
const ROW_BYTES: u64 = 256 << 10;

/// The most that one statement reads.
const PAGE_BYTES: u64 = 4 << 20;

const INSERT: &str = "
    INSERT INTO chunks (store, generation, start_offset, end_offset, plain_bytes, pushed_at, checksum, data)
    SELECT * FROM unnest($1::text[], $2::bigint[], $3::bigint[], $4::bigint[], $5::bigint[],
                         $6::bigint[], $7::bigint[], $8::bytea[])";

/// Gives no row if the buffer does not hold the range's first record, and a row of nulls if it should
/// and has no chunk.
const READ: &str = "
    SELECT page.* FROM stores LEFT JOIN (
        SELECT * FROM (
            SELECT store, generation, start_offset, end_offset, pushed_at, checksum, data,
                   sum(plain_bytes) OVER (ORDER BY end_offset ROWS UNBOUNDED PRECEDING) - plain_bytes
                       AS bytes_before
            FROM chunks WHERE store = $1 AND generation = $2 AND end_offset > $3
            ORDER BY end_offset LIMIT least($4::bigint - $3, 1024)) AS next
        WHERE start_offset < $4 AND bytes_before < $5::bigint) AS page ON true
    WHERE name = $1 AND stores.generation = $2 AND emptied <= $3 AND $3 < count
    ORDER BY end_offset";

/// Consecutive blocks of one batch, on their way into a row.
pub(super) struct Chunk {
    key: ObjectKey,
    plain_bytes: u64,
    blocks: Vec<Block>,
}

impl Chunk {
    /// Adds `block`, whose place is `key`, to the last of a batch's `chunks` or to a new one.
    pub fn add(chunks: &mut Vec<Self>, key: ObjectKey, block: &Block) {
        match chunks
            .last_mut()
            .filter(|last| last.plain_bytes < ROW_BYTES)
        {
            Some(last) => {
                last.key.range.end = key.range.end;
                last.plain_bytes += block.plain_bytes;
                last.blocks.push(block.clone());
            }
            None => chunks.push(Self {
                key,
                plain_bytes: block.plain_bytes,
                blocks: vec![block.clone()],
            }),
        }
    }

    fn data(&self) -> Result<Box<[u8]>> {
        let stored = self.blocks.iter().map(|block| StoredBlock {
            codec: block.codec,
            count: block.count,
            plain_bytes: block.plain_bytes,
            length: block.bytes.len(),
        });
        let mut plain = Vec::from(encode(&Vec::from_iter(stored))?);
        for block in &self.blocks {
            plain.extend_from_slice(&block.bytes);
        }
        let compressed = snap::raw::Encoder::new().compress_vec(&plain);
        compressed
            .map(Box::from)
            .map_err(|cause| Error::new(ErrorKind::TooLarge, cause.to_string()))
    }
}

/// The blocks' bytes follow the list of these.
#[derive(Serialize, Deserialize)]
struct StoredBlock {
    codec: Option<Codec>,
    count: u64,
    plain_bytes: u64,
    length: usize,
}

fn checksum(key: &ObjectKey, data: &[u8]) -> u64 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(key.to_string().as_bytes());
    hasher.update(data);
    hasher.finalize().into()
}

pub(super) async fn insert(chunks: Vec<Chunk>, now: Timestamp) -> Result<Statement> {
    let bytes = chunks.iter().map(|chunk| chunk.plain_bytes).sum();
    compute(bytes, move || {
        let data = chunks.iter().map(Chunk::data).collect::<Result<Vec<_>>>()?;
        Ok(Statement::new(INSERT)
            .column(&chunks, |chunk| &chunk.key.store)
            .column(&chunks, |chunk| chunk.key.generation)
            .column(&chunks, |chunk| chunk.key.range.start)
            .column(&chunks, |chunk| chunk.key.range.end)
            .column(&chunks, |chunk| chunk.plain_bytes)
            .column(&chunks, |_| now)
            .column(chunks.iter().zip(&data), |(chunk, data)| {
                checksum(&chunk.key, data)
            })
            .with(data))
    })
    .await
}

/// As [`Buffer::read`](bucketlog_buffer::Buffer::read).
pub(super) async fn read(
    database: &Database,
    store: &StoreName,
    generation: Generation,
    range: OffsetRange,
    max_bytes: u64,
) -> Result<Vec<BufferedBlock>> {
    if range.is_empty() {
        return Ok(Vec::new());
    }
    let wanted = ObjectKey::new(store.clone(), generation, range);
    let statement = Statement::new(READ)
        .with_key(&wanted)
        .with(max_bytes.clamp(1, PAGE_BYTES));
    let rows = database.query(statement).await?.0;
    let bytes = rows.iter().map(|row| row.raw_size_bytes() as u64).sum();
    compute(bytes, move || {
        let (mut blocks, mut next) = (Vec::new(), range.start);
        for row in &rows {
            let Some(found) = unpack(row).filter(|found| found[0].offset <= next) else {
                // The records before the damage are still good, and the next read reports it.
                if !blocks.is_empty() {
                    break;
                }
                let message = format!(
                    "the row of table bucketlog.chunks that holds offset {next} of store {} is \
                     missing or damaged",
                    wanted.store
                );
                return Err(Error::new(ErrorKind::Damaged, message));
            };
            next = found.last().map_or(next, |last| last.range().end);
            blocks.extend(
                found
                    .into_iter()
                    .filter(|block| block.range().overlaps(range)),
            );
        }
        Ok(blocks)
    })
    .await
}

/// One block or more, or `None` if the row is not as it was written.
fn unpack(row: &Row) -> Option<Vec<BufferedBlock>> {
    let (key, pushed_at) = (row.key().ok()?, row.time("pushed_at").ok()?);
    let data = row.value("data").ok()?;
    if row.number::<u64>("checksum").ok()? != checksum(&key, data) {
        return None;
    }
    let plain = Bytes::from(snap::raw::Decoder::new().decompress_vec(data).ok()?);
    let (list, mut rest) = postcard::take_from_bytes::<Vec<StoredBlock>>(&plain).ok()?;
    let (mut blocks, mut offset) = (Vec::new(), key.range.start);
    for stored in list {
        let bytes = plain.slice_ref(rest.split_off(..stored.length)?);
        let block = Block::new(stored.codec, stored.count, stored.plain_bytes, bytes);
        blocks.push(BufferedBlock::new(offset, pushed_at, block));
        offset += stored.count;
    }
    (offset == key.range.end && !blocks.is_empty()).then_some(blocks)
}
