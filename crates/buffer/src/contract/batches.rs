//! Sealing, locking, reading and emptying.

use std::time::Duration;

use bucketlog_types::{Block, Codec, ErrorKind, FieldSet, Offset, OffsetRange};

use super::{FIRST, HOUR, name, push, records, seal, state, text, try_push};
use crate::{Buffer, Limits, Lock, Push, Pushed};

pub(super) async fn a_sealed_range_never_changes(buffer: &dyn Buffer) {
    assert_eq!(push(buffer, "").await, Pushed::new(FIRST, Offset::ZERO, 0));
    assert_eq!(buffer.prepare_to_persist(&name("a")).await.unwrap(), None);
    push(buffer, r#"{"x":1,"y\u0000":2}"#).await;
    let first = seal(buffer).await;
    push(buffer, r#"{"z":1}"#).await;
    push(buffer, r#"{"x":3}"#).await;
    let second = seal(buffer).await;

    assert_eq!(
        (first.range.count(), second.range),
        (1, OffsetRange::starting_at(1.into(), 2))
    );
    let contents = buffer.get_contents(&second).await.unwrap().unwrap();
    assert_eq!(text(&contents.blocks), "{\"z\":1}\n{\"x\":3}\n");
    assert_eq!(contents.fields, FieldSet::from_parts(["z", "x"], false));
    assert_eq!(
        buffer.get_fields(&name("a")).await.unwrap(),
        FieldSet::from_parts(["x", "y\0", "z"], false)
    );
    let prepared = buffer.get_prepared(Some(&name("a")), 9).await.unwrap();
    assert!(
        prepared
            .iter()
            .map(|batch| (&batch.key, batch.plain_bytes))
            .eq([(&first, 20), (&second, 16)])
    );
    assert_eq!(buffer.get_prepared(None, 1).await.unwrap(), prepared[..1]);
}

pub(super) async fn batches_are_emptied_once_and_in_order(buffer: &dyn Buffer) {
    push(buffer, "{}").await;
    let first = seal(buffer).await;
    push(buffer, "{}{}").await;
    let second = seal(buffer).await;
    assert_eq!(
        buffer.empty(&second).await.unwrap_err().kind(),
        ErrorKind::Conflict
    );
    buffer.empty(&first).await.unwrap();
    buffer.empty(&first).await.unwrap();
    buffer.reclaim().await.unwrap();

    assert_eq!(buffer.get_contents(&first).await.unwrap(), None);
    assert_eq!(
        buffer
            .read(&name("a"), FIRST, OffsetRange::ALL, 99)
            .await
            .unwrap(),
        []
    );
    assert_eq!(
        text(&buffer.get_contents(&second).await.unwrap().unwrap().blocks),
        "{}\n{}\n"
    );
    let state = state(buffer).await;
    assert_eq!((state.emptied.get(), state.count.get()), (1, 3));
}

pub(super) async fn a_push_that_fills_the_batch_seals_it(buffer: &dyn Buffer) {
    let limits = Limits {
        batch_bytes: 9,
        ..Limits::default()
    };
    for expected in [false, false, true, false] {
        assert_eq!(
            buffer
                .push(&name("a"), &records("{}"), limits)
                .await
                .unwrap()
                .sealed,
            expected
        );
    }
    let prepared = buffer.get_prepared(None, 9).await.unwrap();
    assert!(prepared.iter().map(|batch| batch.key.range.count()).eq([3]));
    assert_eq!(
        text(
            &buffer
                .get_contents(&prepared[0].key)
                .await
                .unwrap()
                .unwrap()
                .blocks
        ),
        "{}\n".repeat(3)
    );
}

pub(super) async fn a_read_starts_at_the_block_that_holds_its_offset(buffer: &dyn Buffer) {
    let blocks: Vec<_> = (0..6_u8)
        .map(|n| Block::new(Some(Codec::Zstd), 10, 100, vec![n; 5].into()))
        .collect();
    for (index, pair) in blocks.chunks(2).enumerate() {
        try_push(
            buffer,
            &Push {
                blocks: pair.to_vec(),
                ..Push::default()
            },
        )
        .await
        .unwrap();
        buffer
            .push(&name("b"), &records("{}"), Limits::default())
            .await
            .unwrap();
        if index == 1 {
            seal(buffer).await;
        }
    }
    for start in [0, 9, 10, 25, 39, 40, 59] {
        let mut rest = OffsetRange::new(start.into(), Offset::MAX);
        let mut read = Vec::new();
        while let found @ [first, ..] =
            &buffer.read(&name("a"), FIRST, rest, 150).await.unwrap()[..]
        {
            assert_eq!(first.offset.get(), rest.start.get() / 10 * 10);
            read.extend(found.iter().map(|buffered| buffered.block.clone()));
            rest.start = first.offset + 10 * found.len() as u64;
        }
        assert_eq!(read, blocks[start as usize / 10..]);
    }
}

pub(super) async fn a_lock_has_one_holder_until_it_runs_out(buffer: &dyn Buffer) {
    let take = async |store, duration| {
        buffer
            .lock(Lock::Flush(name(store)), duration)
            .await
            .unwrap()
    };
    let ran_out = take("a", Duration::ZERO).await.unwrap();
    let held = take("a", HOUR).await.unwrap();
    buffer.unlock(ran_out).await.unwrap();
    assert_eq!(take("a", HOUR).await, None);
    assert!(take("b", HOUR).await.is_some());
    buffer.unlock(held).await.unwrap();
    assert!(take("a", HOUR).await.is_some());
}

pub(super) async fn only_open_records_make_a_store_old(buffer: &dyn Buffer) {
    push(buffer, "{}").await;
    assert_eq!(buffer.get_old(HOUR).await.unwrap(), []);
    assert_eq!(buffer.get_old(Duration::ZERO).await.unwrap(), [name("a")]);
    seal(buffer).await;
    assert_eq!(buffer.get_old(Duration::ZERO).await.unwrap(), []);
}
