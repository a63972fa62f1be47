//! Flushing and persisting, through errors, crashes, pauses and outages.

use std::time::Duration;

use bucketlog::{
    Clock, Codec, ErrorKind, Options, Records,
    buffer::{Buffer, Lock},
    limits,
};

use crate::{
    gates::{PERSIST_STEPS, Step},
    rig::{PAST_THE_LEASE, Rig, SECOND, key, lines},
};

#[tokio::test(start_paused = true)]
async fn pushes_during_an_upload_go_into_the_next_batch() {
    let rig = Rig::with_sealed_batch().await;
    let mut upload = rig.gates.pause(Step::Put);
    let flush = rig.spawn_flush("a");
    upload.reached().await;
    for n in 110..113 {
        assert_eq!(rig.push("a", n..n + 1).await, n);
    }
    drop(upload);
    flush.await.unwrap().unwrap();
    rig.store.flush("a").await.unwrap();
    assert_eq!(
        rig.keys("a/").await,
        [
            key("a", 1, 0..100),
            key("a", 1, 100..110),
            key("a", 1, 110..113)
        ]
    );
    assert_eq!(rig.read("a").await, lines(0..113));
}

#[tokio::test(start_paused = true)]
async fn after_an_error_or_a_crash_at_any_step_the_retry_counts_everything_once() {
    let expected = Rig::with_objects([0..100, 100..110])
        .await
        .store
        .info("a")
        .await
        .unwrap();
    for (step, crashes) in PERSIST_STEPS
        .into_iter()
        .flat_map(|step| [(step, false), (step, true)])
    {
        let mut rig = Rig::with_sealed_batch().await;
        if crashes {
            let mut pause = rig.gates.pause(step);
            let flush = rig.spawn_flush("a");
            pause.reached().await;
            flush.abort();
            flush.await.unwrap_err();
            rig = rig.crash().await;
        } else {
            rig.gates.fail(step, "");
            assert!(
                rig.store
                    .flush("a")
                    .await
                    .unwrap_err()
                    .to_string()
                    .contains("out of order")
            );
            rig.gates.mend();
            rig.wait(1).await;
        }
        rig.store.tick().await.unwrap();
        assert_eq!(rig.store.info("a").await.unwrap(), expected, "{step:?}");
        assert_eq!(
            rig.keys("a/").await,
            [key("a", 1, 0..100), key("a", 1, 100..110)]
        );
        assert_eq!(rig.store.status().await.unwrap().buffered_bytes, 0);
        assert_eq!(rig.read("a").await, lines(0..110));
    }
}

#[tokio::test(start_paused = true)]
async fn a_put_whose_reply_was_lost_counts_even_if_the_retry_has_another_codec() {
    let mut rig = Rig::with_sealed_batch().await;
    rig.gates.fail(Step::PutReply, "");
    rig.store.flush("a").await.unwrap_err();
    rig.machine.options = rig.options.clone().codec(Codec::Zstd);
    let rig = rig.crash().await;
    rig.push("a", 110..120).await;
    rig.store.flush("a").await.unwrap();
    assert_eq!(rig.read("a").await, lines(0..120));
    assert_eq!(rig.store.verify(None).await.unwrap().findings, []);
}

#[tokio::test(start_paused = true)]
async fn a_key_that_holds_other_records_stops_the_store_and_is_not_overwritten() {
    let taken = key("a", 1, 100..110);
    let foreign = Rig::with_objects([0..100, 500..510])
        .await
        .take_object(&taken)
        .await;
    for bytes in [foreign, "not an object".into()] {
        let rig = Rig::with_sealed_batch().await;
        rig.put_object(&taken, bytes.clone()).await;
        let error = rig.store.flush("a").await.unwrap_err();
        assert!(error.to_string().contains(&taken), "{error}");
        assert_eq!(rig.read("a").await, lines(0..110));
        assert_eq!(rig.take_object(&taken).await, bytes);
        rig.store.flush("a").await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn recover_is_advised_only_once_the_bucket_has_shown_that_there_is_no_successor() {
    let rig = Rig::with_sealed_batch().await;
    let taken = key("a", 1, 100..110);
    let foreign = Rig::with_objects([0..100, 500..510]).await;
    rig.put_object(&taken, foreign.take_object(&taken).await)
        .await;

    rig.gates.fail(Step::GetMeta, "_meta/writer/");
    let unsure = rig.store.flush("a").await.unwrap_err();
    assert_eq!(unsure.kind(), ErrorKind::Setup, "{unsure}");
    assert!(
        unsure.to_string().contains("another writer may"),
        "{unsure}"
    );
    assert!(!unsure.to_string().contains("recover"), "{unsure}");

    rig.gates.mend();
    let sure = rig.store.flush("a").await.unwrap_err();
    assert!(sure.to_string().contains("bucketlog recover"), "{sure}");
}

#[tokio::test(start_paused = true)]
async fn a_holder_that_wakes_after_its_lease_changes_nothing() {
    for step in PERSIST_STEPS {
        let rig = Rig::with_sealed_batch().await;
        let mut asleep = rig.gates.pause(step);
        let sleeper = rig.spawn_flush("a");
        asleep.reached().await;
        rig.clock.advance(PAST_THE_LEASE);
        rig.store.flush("a").await.unwrap();
        rig.push("a", 110..111).await;
        let before = (rig.keys("").await, rig.store.info("a").await.unwrap());

        drop(asleep);
        sleeper.await.unwrap().unwrap();
        assert_eq!(
            (rig.keys("").await, rig.store.info("a").await.unwrap()),
            before,
            "{step:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn batches_stay_apart_and_in_order_whatever_the_clock_does() {
    let rig = Rig::new().await;
    for (n, step_back) in [(0, 0), (1, 0), (2, 3600)] {
        rig.clock.set(rig.clock.now().minus(step_back * SECOND));
        rig.push("a", n..n + 1).await;
        rig.seal("a").await;
    }
    rig.store.persist("a").await.unwrap();
    assert_eq!(
        rig.keys("a/").await,
        [0..1, 1..2, 2..3].map(|offsets| key("a", 1, offsets))
    );
    assert_eq!(rig.read("a").await, lines(0..3));
}

#[tokio::test(start_paused = true)]
async fn batches_upload_together_and_commit_in_order() {
    let rig = Rig::with_sealed_batch().await;
    rig.push("a", 110..120).await;
    let mut first = rig.gates.pause(Step::Put);
    let flush = rig.spawn_flush("a");
    first.reached().await;
    rig.wait(1).await;
    let uploaded = rig.keys("a/").await;
    let waiting_for_its_turn = uploaded.contains(&key("a", 1, 110..120));
    assert_eq!(uploaded.len(), 2);
    assert_eq!(
        rig.store.info("a").await.unwrap().persisted,
        if waiting_for_its_turn { 100 } else { 110 }
    );
    drop(first);
    flush.await.unwrap().unwrap();
    assert_eq!(rig.store.info("a").await.unwrap().persisted, 120);
}

#[tokio::test(start_paused = true)]
async fn a_steady_trickle_still_flushes_by_age() {
    let rig = Rig::with(Options::default()).await;
    for n in 0..40 {
        rig.push("a", n..n + 1).await;
        rig.wait(5).await;
        assert!(rig.store.info("a").await.unwrap().buffered <= 13);
    }
    assert_eq!(rig.keys("a/").await.len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_push_past_the_size_starts_a_flush_that_it_neither_waits_for_nor_fails_with() {
    let rig = Rig::with(Options::default().timer(false).flush_bytes(100)).await;
    rig.push("a", 0..5).await;
    let mut upload = rig.gates.pause(Step::Put);
    rig.push("a", 5..20).await;
    upload.reached().await;
    rig.push("a", 20..21).await;
    drop(upload);
    rig.store.close().await.unwrap();
    assert_eq!(rig.keys("a/").await, [key("a", 1, 0..20)]);
}

#[tokio::test(start_paused = true)]
async fn the_timer_skips_a_locked_store_and_a_caller_waits() {
    let rig = Rig::new().await;
    rig.push("a", 0..1).await;
    rig.clock.advance(60 * SECOND);
    let _held = rig
        .buffer
        .lock(Lock::Flush("a".parse().unwrap()), 3 * SECOND)
        .await
        .unwrap()
        .unwrap();
    rig.store.tick().await.unwrap();
    let flush = rig.spawn_flush("a");
    rig.wait(2).await;
    assert!(!flush.is_finished() && rig.keys("a/").await.is_empty());
    rig.wait(1).await;
    flush.await.unwrap().unwrap();
    assert_eq!(rig.keys("a/").await, [key("a", 1, 0..1)]);
}

#[tokio::test(start_paused = true)]
async fn one_stores_trouble_delays_no_other() {
    let rig = Rig::with(Options::default().flush_age(SECOND)).await;
    let mut hanging = rig.gates.pause(Step::Put);
    rig.push("hangs", 0..1).await;
    rig.wait(2).await;
    hanging.reached().await;
    rig.gates.fail(Step::Put, "fails/");
    for store in ["fails", "works"] {
        rig.push(store, 0..1).await;
    }
    rig.wait(2).await;
    let persisted: Vec<_> = rig
        .store
        .list(None, 9)
        .await
        .unwrap()
        .iter()
        .map(|info| info.persisted)
        .collect();
    assert_eq!(persisted, [0, 0, 1]);
}

#[tokio::test(start_paused = true)]
async fn in_an_outage_pushes_go_on_up_to_the_limit_and_then_the_buffer_drains_by_itself() {
    let rig = Rig::with(Options::default().flush_bytes(1000).max_buffer(11_000)).await;
    rig.push("a", 1000..1000).await;
    rig.gates.fail(Step::Put, "");
    rig.gates.fail(Step::PutMeta, "");
    for n in (1000..2000).step_by(100) {
        rig.push("a", n..n + 100).await;
        rig.wait(360).await;
    }
    let refusal = rig
        .store
        .push("a", Records::parse("{}").unwrap())
        .await
        .unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Full);
    assert!(refusal.to_string().contains("out of order"), "{refusal}");
    let status = rig.store.status().await.unwrap();
    assert_eq!(
        (status.buffered_bytes, status.oldest_buffered),
        (11_000, Some(3600 * SECOND))
    );
    assert!(status.failure.is_some());
    assert!(
        (100..140).contains(&status.requests[0].errors),
        "uploads back off: {status:?}"
    );
    assert_eq!(rig.read("a").await, lines(1000..2000));

    rig.gates.mend();
    rig.wait(32).await;
    let status = rig.store.status().await.unwrap();
    assert_eq!((status.buffered_bytes, status.failure), (0, None));
    assert_eq!(rig.keys("a/").await.len(), 10);
    assert_eq!(rig.read("a").await, lines(1000..2000));
}

#[tokio::test(start_paused = true)]
async fn a_buffer_that_is_full_of_open_batches_makes_room() {
    let rig = Rig::with(Options::default().timer(false).max_buffer(100)).await;
    for n in (0..100).step_by(10) {
        rig.push(if n % 20 == 0 { "a" } else { "b" }, n..n + 10)
            .await;
    }
    assert_eq!(rig.store.info("b").await.unwrap().count, 50);
}

#[tokio::test]
async fn a_push_past_the_limit_is_refused_whole() {
    let rig = Rig::new().await;
    let record = format!("{{\"a\":\"{}\"}}", "x".repeat(limits::MAX_RECORD_BYTES - 8));
    let error = rig
        .store
        .push("a", Records::parse(record.repeat(4) + "{}").unwrap())
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TooLarge);
    assert_eq!(rig.store.list(None, 9).await.unwrap(), []);

    rig.store
        .push("a", Records::parse(format!("{{}}{record}{{}}")).unwrap())
        .await
        .unwrap();
    rig.store.flush("a").await.unwrap();
    assert!(rig.read("a").await == format!("{{}}\n{record}\n{{}}\n"));
}

#[tokio::test(start_paused = true)]
async fn shutdown_flushes_every_store_or_says_that_records_stay() {
    for bucket_hangs in [false, true] {
        let rig = Rig::with(Options::default()).await;
        rig.push("a", 0..3).await;
        rig.push("b", 0..3).await;
        let _hanging = bucket_hangs.then(|| rig.gates.pause(Step::Put));
        let outcome = rig.store.shutdown(Duration::from_secs(10)).await;
        let says_so = outcome.is_err_and(|error| error.to_string().contains("stay in the buffer"));
        let objects = rig.keys("a/").await.len() + rig.keys("b/").await.len();
        assert_eq!(
            (says_so, objects),
            if bucket_hangs { (true, 1) } else { (false, 2) }
        );
        assert_eq!(
            rig.store
                .push("a", Records::default())
                .await
                .unwrap_err()
                .kind(),
            ErrorKind::Unavailable
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_push_that_waits_for_room_cannot_land_behind_the_flush_of_a_shutdown() {
    let rig = Rig::with(Options::default().timer(false).max_buffer(100)).await;
    rig.push("a", 0..10).await;
    let mut upload = rig.gates.pause(Step::Put);
    let waiting = rig.store.push("b", Records::parse(lines(0..10)).unwrap());
    let shutdown = async {
        upload.reached().await;
        let release = async move {
            tokio::time::sleep(Duration::from_millis(100)).await;
            drop(upload);
        };
        tokio::join!(rig.store.shutdown(10 * SECOND), release).0
    };
    let (pushed, shut_down) = tokio::join!(waiting, shutdown);
    shut_down.unwrap();
    assert_eq!(pushed.unwrap_err().kind(), ErrorKind::Unavailable);
    assert_eq!(rig.keys("a/").await.len(), 1);
}

#[tokio::test]
async fn a_node_looks_at_the_bucket_again_when_the_buffer_is_not_where_it_left_it() {
    let rig = Rig::with_sealed_batch().await;
    rig.other_node().await.flush("a").await.unwrap();
    // As if the buffer had once gone further, and then back.
    rig.put_object(&key("a", 1, 110..120), "forgotten").await;
    rig.push("a", 110..111).await;
    assert_eq!(
        rig.store.flush("a").await.unwrap_err().kind(),
        ErrorKind::Setup
    );
    assert_eq!(rig.keys("a/").await.len(), 3);
}
