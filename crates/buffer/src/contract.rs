//! The checks that every [`Buffer`] must pass. They need no control over its clock.

#![allow(clippy::unwrap_used, reason = "a failed check is a panic")]

use std::{sync::Arc, time::Duration};

use bucketlog_types::{
    Block, Codec, Detail, ErrorKind, FieldSet, Generation, Offset, OffsetRange, Records, Result,
    StoreName,
};
use futures_util::future::{join, join_all};

use crate::{
    Buffer, BufferedBlock, Claim, Inherited, Limits, Lock, ProducerStamp, Push, Pushed, StoreState,
};

/// Runs every check, each on an empty buffer from `make`.
///
/// # Panics
///
/// At the first check that fails.
pub async fn check(mut make: impl AsyncFnMut() -> Arc<dyn Buffer>) {
    concurrent_pushes_get_offsets_without_gaps(&*make().await).await;
    a_sealed_range_never_changes(&*make().await).await;
    batches_are_emptied_once_and_in_order(&*make().await).await;
    a_push_that_fills_the_batch_seals_it(&*make().await).await;
    a_full_buffer_refuses_until_a_batch_is_emptied(&*make().await).await;
    a_read_starts_at_the_block_that_holds_its_offset(&*make().await).await;
    conditions_are_held_against_the_store(&*make().await).await;
    a_repeat_gets_its_first_answer(&*make().await).await;
    a_lock_has_one_holder_until_it_runs_out(&*make().await).await;
    only_open_records_make_a_store_old(&*make().await).await;
    a_delete_ends_one_generation_of_one_store(&*make().await).await;
    a_cleanup_stays_due_until_the_latest_trim_is_done(&*make().await).await;
    a_push_wakes_those_who_wait(&*make().await).await;
    the_first_claim_holds(&*make().await).await;
}

const FIRST: Generation = Generation::FIRST;
const HOUR: Duration = Duration::from_secs(3600);

fn name(text: &str) -> StoreName {
    text.parse().unwrap()
}

fn records(lines: &str) -> Push {
    Records::parse(lines).unwrap().into()
}

async fn try_push(buffer: &dyn Buffer, push: &Push) -> Result<Pushed> {
    buffer.push(&name("a"), push, Limits::default()).await
}

async fn push(buffer: &dyn Buffer, lines: &str) -> Pushed {
    try_push(buffer, &records(lines)).await.unwrap()
}

async fn seal(buffer: &dyn Buffer) -> bucketlog_types::ObjectKey {
    buffer
        .prepare_to_persist(&name("a"))
        .await
        .unwrap()
        .unwrap()
}

async fn state(buffer: &dyn Buffer) -> StoreState {
    buffer.get_state(&name("a")).await.unwrap().unwrap()
}

fn text(blocks: &[BufferedBlock]) -> String {
    blocks
        .iter()
        .map(|block| str::from_utf8(&block.block.bytes).unwrap())
        .collect()
}

async fn concurrent_pushes_get_offsets_without_gaps(buffer: &dyn Buffer) {
    let lines: Vec<_> = (0..40).map(|n| format!("{{\"n\":{n}}}\n{{}}\n")).collect();
    let answers = join_all(lines.iter().map(|lines| push(buffer, lines))).await;
    let mut placed: Vec<_> = answers
        .iter()
        .map(|pushed| pushed.offset.get())
        .zip(lines)
        .collect();
    placed.sort();
    assert!(
        placed
            .iter()
            .map(|(offset, _)| *offset)
            .eq((0..80).step_by(2))
    );
    let contents = buffer
        .get_contents(&seal(buffer).await)
        .await
        .unwrap()
        .unwrap();
    assert_eq!(
        text(&contents.blocks),
        placed
            .into_iter()
            .map(|(_, lines)| lines)
            .collect::<String>()
    );
}

async fn a_sealed_range_never_changes(buffer: &dyn Buffer) {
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

async fn batches_are_emptied_once_and_in_order(buffer: &dyn Buffer) {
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

async fn a_push_that_fills_the_batch_seals_it(buffer: &dyn Buffer) {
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

async fn a_full_buffer_refuses_until_a_batch_is_emptied(buffer: &dyn Buffer) {
    let limits = Limits {
        buffer_bytes: 6,
        ..Limits::default()
    };
    let push_to = async |store, lines| {
        buffer
            .push(&name(store), &records(lines), limits)
            .await
            .map_err(|error| error.kind())
    };
    assert_eq!(push_to("a", "{}{}{}").await, Err(ErrorKind::TooLarge));
    push_to("a", "{}{}").await.unwrap();
    assert_eq!(push_to("b", "{}").await, Err(ErrorKind::Full));
    assert_eq!(buffer.get_state(&name("b")).await.unwrap(), None);
    let backlog = buffer.backlog().await.unwrap();
    assert_eq!((backlog.bytes, backlog.oldest.is_some()), (6, true));

    buffer.empty(&seal(buffer).await).await.unwrap();
    assert_eq!(buffer.backlog().await.unwrap(), crate::Backlog::default());
    push_to("b", "{}").await.unwrap();
}

async fn a_read_starts_at_the_block_that_holds_its_offset(buffer: &dyn Buffer) {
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

async fn conditions_are_held_against_the_store(buffer: &dyn Buffer) {
    let at = |offset: u64| Push {
        expect_offset: Some(offset.into()),
        ..records("{}")
    };
    assert_eq!(
        try_push(buffer, &at(1)).await.unwrap_err().detail(),
        Some(Detail::Count(0))
    );
    assert_eq!(buffer.get_state(&name("a")).await.unwrap(), None);
    let (one, other) = join(try_push(buffer, &at(0)), try_push(buffer, &at(0))).await;
    assert_ne!(one.is_ok(), other.is_ok());

    let within = |generation: u64| Push {
        expect_generation: Some(generation.into()),
        ..records("{}")
    };
    assert_eq!(
        try_push(buffer, &within(2)).await.unwrap_err().detail(),
        Some(Detail::Generation(1))
    );
    assert_eq!(try_push(buffer, &within(1)).await.unwrap().offset.get(), 1);
}

async fn a_repeat_gets_its_first_answer(buffer: &dyn Buffer) {
    let stamped = |seq, digest| Push {
        producer: Some(ProducerStamp::new("p/1", seq, digest).unwrap()),
        ..records("{}")
    };
    let due = async |push: Push| try_push(buffer, &push).await.unwrap_err().detail();
    assert_eq!(
        due(stamped(u64::MAX, 0)).await,
        Some(Detail::ProducerSeq(0))
    );
    push(buffer, "{}").await;
    let (one, twin) = join(
        try_push(buffer, &stamped(0, u128::MAX)),
        try_push(buffer, &stamped(0, u128::MAX)),
    )
    .await;
    assert_ne!(one.unwrap().repeated, twin.unwrap().repeated);
    buffer.empty(&seal(buffer).await).await.unwrap();
    buffer.reclaim().await.unwrap();

    let repeat = try_push(buffer, &stamped(0, u128::MAX)).await.unwrap();
    assert_eq!(
        (repeat.offset.get(), repeat.count, repeat.repeated),
        (1, 1, true)
    );
    assert_eq!(due(stamped(0, 5)).await, Some(Detail::ProducerSeq(1)));
    assert_eq!(due(stamped(2, 5)).await, Some(Detail::ProducerSeq(1)));
    assert_eq!(
        try_push(buffer, &stamped(1, 5)).await.unwrap().offset.get(),
        2
    );

    buffer.end_generation(&name("a"), HOUR).await.unwrap();
    assert_eq!(due(stamped(1, 5)).await, Some(Detail::ProducerSeq(0)));
}

async fn a_lock_has_one_holder_until_it_runs_out(buffer: &dyn Buffer) {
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

async fn only_open_records_make_a_store_old(buffer: &dyn Buffer) {
    push(buffer, "{}").await;
    assert_eq!(buffer.get_old(HOUR).await.unwrap(), []);
    assert_eq!(buffer.get_old(Duration::ZERO).await.unwrap(), [name("a")]);
    seal(buffer).await;
    assert_eq!(buffer.get_old(Duration::ZERO).await.unwrap(), []);
}

async fn a_delete_ends_one_generation_of_one_store(buffer: &dyn Buffer) {
    for store in ["ab", "a_", "a", "a-1"] {
        buffer
            .push(&name(store), &records(r#"{"old":1}"#), Limits::default())
            .await
            .unwrap();
    }
    let batch = seal(buffer).await;
    for store in ["a", "a", "unknown"] {
        buffer.end_generation(&name(store), HOUR).await.unwrap();
    }
    let ended = state(buffer).await;
    assert_eq!(
        (ended.deleted, ended.generation, ended.count),
        (true, FIRST, Offset::ZERO)
    );
    assert_eq!(buffer.backlog().await.unwrap().bytes, 30);

    assert_eq!(
        push(buffer, r#"{"new":1}"#).await,
        Pushed::new(FIRST.next(), Offset::ZERO, 1)
    );
    seal(buffer).await;
    assert_eq!(buffer.get_contents(&batch).await.unwrap(), None);
    assert_eq!(
        buffer
            .read(&name("a"), FIRST, OffsetRange::ALL, 99)
            .await
            .unwrap(),
        []
    );
    buffer.empty(&batch).await.unwrap();
    assert_eq!(state(buffer).await.emptied, Offset::ZERO);
    assert_eq!(
        buffer.get_fields(&name("a")).await.unwrap(),
        FieldSet::from_parts(["new"], false)
    );
    assert_eq!(buffer.get_unclean().await.unwrap(), [name("a")]);

    let page = buffer.list_states(Some(&name("a")), 2).await.unwrap();
    assert!(
        page.iter()
            .map(|state| (state.name.as_str(), state.count.get()))
            .eq([("a-1", 1), ("a_", 1)])
    );
}

async fn a_cleanup_stays_due_until_the_latest_trim_is_done(buffer: &dyn Buffer) {
    let trim = async |before: u64| {
        buffer
            .trim(&name("a"), FIRST, before.into())
            .await
            .map_err(|error| error.kind())
    };
    assert_eq!(trim(0).await, Err(ErrorKind::NotFound));
    push(buffer, "{}{}{}").await;
    assert_eq!(trim(1).await, Err(ErrorKind::Conflict));
    buffer.empty(&seal(buffer).await).await.unwrap();
    trim(1).await.unwrap();
    let seen = state(buffer).await;
    trim(2).await.unwrap();
    trim(1).await.unwrap();

    buffer
        .note_cleaned(&seen, buffer.now().await.unwrap())
        .await
        .unwrap();
    assert_eq!(buffer.get_unclean().await.unwrap(), [name("a")]);
    buffer
        .note_cleaned(&state(buffer).await, buffer.now().await.unwrap())
        .await
        .unwrap();
    assert_eq!(buffer.get_unclean().await.unwrap(), []);
    assert_eq!(state(buffer).await.first_offset.get(), 2);
}

async fn a_push_wakes_those_who_wait(buffer: &dyn Buffer) {
    push(buffer, "{}").await;
    let follow = async {
        while state(buffer).await.count.get() == 1 {
            buffer
                .wait_for_push(&name("a"), FIRST, 1.into())
                .await
                .unwrap();
        }
        while !state(buffer).await.deleted {
            buffer
                .wait_for_push(&name("a"), FIRST, 2.into())
                .await
                .unwrap();
        }
    };
    let change = async {
        tokio::time::sleep(Duration::from_millis(20)).await;
        push(buffer, "{}").await;
        tokio::time::sleep(Duration::from_millis(20)).await;
        buffer.end_generation(&name("a"), HOUR).await.unwrap();
    };
    tokio::time::timeout(Duration::from_secs(120), join(follow, change))
        .await
        .unwrap();
}

async fn the_first_claim_holds(buffer: &dyn Buffer) {
    let claim = Claim::new("s3://bucket", 2);
    let recovered = StoreState {
        generation: FIRST.next(),
        inherited: vec![Inherited {
            generation: FIRST,
            cut_off: 100.into(),
        }],
        emptied: 100.into(),
        count: 100.into(),
        ..StoreState::new(name("a"), buffer.now().await.unwrap())
    };
    let stores = std::slice::from_ref(&recovered);
    buffer.set_claim(&claim, stores).await.unwrap();
    assert_eq!(state(buffer).await, recovered);
    assert_eq!(push(buffer, "{}").await.offset.get(), 100);

    assert_eq!(
        buffer
            .set_claim(&Claim::new("s3://other", 2), &[])
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::Setup
    );
    let lost = Claim {
        lost: true,
        ..claim.clone()
    };
    buffer.set_claim(&lost, stores).await.unwrap();
    buffer.set_claim(&claim, stores).await.unwrap();
    assert_eq!(buffer.get_writer().await.unwrap().claim, Some(lost));
    assert_eq!(state(buffer).await.count.get(), 101);
}
