//! Offsets, conditions, repeats and room.

use std::time::Duration;

use bucketlog_types::{Detail, ErrorKind};
use futures_util::future::{join, join_all};

use super::{FIRST, HOUR, name, push, records, seal, state, text, try_push};
use crate::{Buffer, Limits, ProducerStamp, Push};

pub(super) async fn concurrent_pushes_get_offsets_without_gaps(buffer: &dyn Buffer) {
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

pub(super) async fn a_full_buffer_refuses_until_a_batch_is_emptied(buffer: &dyn Buffer) {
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

pub(super) async fn conditions_are_held_against_the_store(buffer: &dyn Buffer) {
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

pub(super) async fn a_repeat_gets_its_first_answer(buffer: &dyn Buffer) {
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

pub(super) async fn a_push_wakes_those_who_wait(buffer: &dyn Buffer) {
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
