//! Trimming by offset and by age.

use bucketlog::{Detail, ErrorKind, OnLoss, Options, ReadOptions, Records};
use futures_util::TryStreamExt;

use crate::{
    gates::Step,
    rig::{PAST_THE_LEASE, Rig, SECOND, key, lines, range},
};

#[tokio::test]
async fn the_first_offset_moves_exactly_and_only_whole_objects_go() {
    let rig = Rig::with_objects([0..10, 10..20]).await;
    rig.push("a", 20..30).await;
    assert_eq!(
        rig.store.trim("a", 31).await.unwrap_err().kind(),
        ErrorKind::InvalidInput
    );
    for (before, first, objects) in [(15, 15, 1), (3, 15, 1), (25, 25, 1), (30, 30, 0)] {
        assert_eq!(rig.store.trim("a", before).await.unwrap().get(), first);
        let info = rig.store.info("a").await.unwrap();
        assert_eq!(
            (info.first_offset.get(), info.count, info.objects),
            (first, 30, objects)
        );
        assert_eq!(rig.keys("a/").await.len() as u64, objects);
        assert_eq!(rig.read("a").await, lines(first..30));
        assert_eq!(
            rig.try_read("a", ReadOptions::default().last(99))
                .await
                .unwrap(),
            lines(first..30)
        );
        let error = rig.try_read("a", range(first - 1, 5)).await.unwrap_err();
        assert_eq!(
            (error.kind(), error.detail()),
            (ErrorKind::Trimmed, Some(Detail::FirstOffset(first)))
        );
    }
    assert_eq!(rig.keys("_meta/stores/a/").await.len(), 1);
}

#[tokio::test]
async fn a_reader_that_a_trim_overtakes_is_told_the_first_offset() {
    let rig = Rig::with_objects([0..10, 10..20, 20..30]).await;
    let mut own = rig
        .store
        .get_stream("a", ReadOptions::default())
        .await
        .unwrap();
    own.try_next().await.unwrap();
    let from_the_bucket = rig
        .reader()
        .get_stream("a", ReadOptions::default())
        .await
        .unwrap();
    rig.store.trim("a", 25).await.unwrap();
    for stream in [own, from_the_bucket] {
        assert_eq!(
            stream.read_to_end().await.unwrap_err().detail(),
            Some(Detail::FirstOffset(25))
        );
    }
}

#[tokio::test]
async fn a_trim_by_age_stops_at_the_first_younger_record_inside_an_object() {
    let rig = Rig::with_objects(Some(0..10)).await;
    for n in 10..15 {
        rig.clock.advance(10 * SECOND);
        rig.push("a", n..n + 1).await;
    }
    for (age, first) in [(51, 0), (50, 10), (25, 12), (0, 15)] {
        assert_eq!(
            rig.store
                .trim_older_than("a", age * SECOND)
                .await
                .unwrap()
                .get(),
            first
        );
    }
}

#[tokio::test(start_paused = true)]
async fn retention_removes_each_object_once_all_of_it_is_old() {
    let rig = Rig::with(Options::default().flush_age(SECOND).retain(100 * SECOND)).await;
    rig.push("a", 0..10).await;
    rig.wait(60).await;
    rig.push("a", 10..20).await;
    rig.wait(39).await;
    assert_eq!(rig.read("a").await, lines(0..20));
    rig.wait(20).await;
    assert_eq!(rig.read("a").await, lines(10..20));
    assert_eq!(rig.keys("a/").await, [key("a", 1, 10..20)]);
}

#[tokio::test(start_paused = true)]
async fn a_trim_that_stops_halfway_is_finished_even_if_reporting_is_lost_too() {
    for (step, loses_reporting) in [Step::PutMeta, Step::Remove, Step::RemoveReply]
        .into_iter()
        .flat_map(|step| [(step, false), (step, true)])
    {
        let mut rig = Rig::with_objects([0..10, 10..20]).await;
        rig.gates.fail(step, "");
        rig.store.trim("a", 12).await.unwrap_err();
        if loses_reporting {
            rig.machine.reporting_log = Default::default();
        }
        let rig = rig.crash().await;
        assert_eq!(rig.read("a").await, lines(12..20));
        rig.store.flush_all().await.unwrap();
        assert_eq!(rig.keys("a/").await, [key("a", 1, 10..20)], "{step:?}");
        assert_eq!(rig.reader().info("a").await.unwrap().first_offset.get(), 12);
    }
}

#[tokio::test(start_paused = true)]
async fn a_holder_that_wakes_after_a_trim_does_not_bring_its_object_back() {
    let rig = Rig::with_sealed_batch().await;
    let mut asleep = rig.gates.pause(Step::Put);
    let sleeper = rig.spawn_flush("a");
    asleep.reached().await;
    rig.clock.advance(PAST_THE_LEASE);
    rig.store.trim("a", 110).await.unwrap();
    drop(asleep);
    sleeper.await.unwrap().unwrap();
    assert_eq!(rig.keys("a/").await, [""; 0]);
}

#[tokio::test]
async fn a_store_that_is_trimmed_to_nothing_keeps_its_count_and_fields_through_recoveries() {
    let mut rig = Rig::new().await;
    rig.store
        .push("a", Records::parse(r#"{"gone":1} {"gone":2}"#).unwrap())
        .await
        .unwrap();
    rig.store.trim("a", 2).await.unwrap();
    for _ in 0..2 {
        rig = rig.recover(OnLoss::Refuse).await.unwrap().0;
    }
    assert_eq!(rig.push("a", 2..4).await, 2);
    assert_eq!(rig.store.info("a").await.unwrap().fields, ["gone", "n"]);
    assert_eq!(rig.read("a").await, lines(2..4));
}

#[tokio::test]
async fn a_reader_of_the_bucket_that_cannot_check_for_a_trim_does_not_report_a_loss() {
    let rig = Rig::with_objects([0..10, 10..20]).await;
    let reader = rig.reader();
    let stream = reader.get_stream("a", ReadOptions::default()).await;
    rig.store.trim("a", 10).await.unwrap();
    rig.gates.fail(Step::List, "_meta/");
    let error = stream.unwrap().read_to_end().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable, "{error}");
}

#[tokio::test]
async fn a_trim_by_age_whose_object_is_removed_meanwhile_does_not_report_a_loss() {
    for (rival, expected) in [
        ("trim", Ok(10)),
        ("delete", Err(ErrorKind::NotFound)),
        ("new writer", Err(ErrorKind::Setup)),
        ("a real loss", Err(ErrorKind::Damaged)),
    ] {
        let rig = Rig::with_objects(Some(0..10)).await;
        let (mut paused, store) = (rig.gates.pause(Step::Get), rig.store.clone());
        let by_age = tokio::spawn(async move { store.trim_older_than("a", SECOND).await });
        paused.reached().await;
        match rival {
            "trim" => drop(rig.store.trim("a", 10).await.unwrap()),
            "delete" => drop(rig.store.delete("a").await.unwrap()),
            "new writer" => {
                let (new, _) = rig.recover(OnLoss::Refuse).await.unwrap();
                new.store.delete("a").await.unwrap();
            }
            _ => drop(rig.take_object(&key("a", 1, 0..10)).await),
        }
        drop(paused);
        let outcome = by_age.await.unwrap().map_err(|error| error.kind());
        assert_eq!(outcome.map(|first| first.get()), expected, "{rival}");
    }
}

/// Store `a`, trimmed to 12 but not yet in the bucket, on a machine that has lost its reporting.
async fn unfinished_trim_without_reporting() -> Rig {
    let mut rig = Rig::with_objects([0..10, 10..20]).await;
    rig.gates.fail(Step::Remove, "");
    rig.store.trim("a", 12).await.unwrap_err();
    rig.machine.reporting_log = Default::default();
    rig
}

#[tokio::test]
async fn a_rebuild_that_fails_to_finish_a_trim_leaves_it_to_the_next() {
    let rig = unfinished_trim_without_reporting().await;
    assert!(rig.machine.clone().open().await.is_err());
    let rig = rig.crash().await;
    rig.store.flush_all().await.unwrap();
    assert_eq!(rig.keys("a/").await, [key("a", 1, 10..20)]);
}

#[tokio::test]
async fn a_replaced_writer_with_an_unfinished_trim_opens_and_removes_nothing() {
    let rig = unfinished_trim_without_reporting().await;
    rig.push("a", 20..25).await;
    let trimmed = key("a", 1, 0..10);
    let bytes = rig.take_object(&trimmed).await;
    rig.recover(OnLoss::Refuse).await.unwrap();
    rig.put_object(&trimmed, bytes).await;
    let rig = rig.crash().await;
    assert_eq!(rig.read("a").await, lines(12..25));
    assert!(rig.keys("a/").await.contains(&trimmed));
}
