use std::time::Duration;

use bucketlog::{BucketReader, Clock, ErrorKind, Options};

use crate::rig::{Gated, Rig, STORE};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

fn key(day: u32, generation: u64, offset: u64) -> String {
    format!("s/date=2026-12-{day}/g{generation:06}-{offset:020}.parquet")
}

#[tokio::test]
async fn files_hold_persisted_records_by_date_also_when_the_clock_steps_back() {
    let rig = Rig::new().await;
    rig.persist_numbers(0..2).await;
    rig.clock.advance(DAY);
    rig.persist_numbers(2..4).await;
    rig.clock.set(rig.clock.now().minus(2 * DAY));
    rig.persist_numbers(4..6).await;
    rig.buffer(r#"{"n":6}"#).await;
    let update = rig.update().await;
    assert_eq!((update.files, update.records), (3, 6));
    assert_eq!(rig.update().await.files, 0);

    rig.stores.flush(STORE).await.unwrap();
    let alone = BucketReader::new(rig.objects.clone());
    rig.table().update(&alone).await.unwrap();
    let keys = [key(24, 1, 4), key(24, 1, 6), key(25, 1, 0), key(26, 1, 2)];
    assert_eq!(rig.keys("").await, keys);
    assert_eq!(rig.numbers().await, Vec::from_iter(0..7));
}

#[tokio::test]
async fn a_recovery_doubles_nothing_and_a_name_used_again_starts_anew() {
    let mut rig = Rig::new().await;
    rig.persist_numbers(0..2).await;
    rig.update().await;
    rig.persist_numbers(2..4).await;
    rig.buffer(r#"{"n":-1}"#).await;
    rig.recover().await;
    rig.recover().await;
    rig.persist_numbers(4..6).await;
    rig.update().await;
    rig.stores.delete(STORE).await.unwrap();
    rig.clock.advance(Duration::from_secs(1));
    rig.persist_numbers(6..7).await;
    rig.update().await;
    let keys = [key(25, 1, 0), key(25, 1, 2), key(25, 3, 4), key(25, 4, 0)];
    assert_eq!(rig.keys("").await, keys);
    assert_eq!(rig.numbers().await, Vec::from_iter(0..7));
}

#[tokio::test]
async fn a_trim_leaves_the_table_alone_and_one_that_passes_it_is_counted() {
    let rig = Rig::new().await;
    rig.persist_numbers(0..4).await;
    rig.stores.trim(STORE, 2).await.unwrap();
    assert_eq!(rig.update().await.missed, 0);
    rig.persist_numbers(4..8).await;
    rig.stores.trim(STORE, 7).await.unwrap();
    assert_eq!(rig.update().await.missed, 3);
    assert_eq!(rig.numbers().await, [2, 3, 7]);
}

#[tokio::test]
async fn racing_writers_who_end_their_files_elsewhere_double_nothing() {
    let rig = Rig::new().await;
    rig.persist_numbers(0..300).await;
    let [a, b, c] = [200, 700, 1100].map(|bytes| rig.table().file_bytes(bytes));
    let stores = &rig.stores;
    let (a, b, c) = tokio::try_join!(a.update(stores), b.update(stores), c.update(stores)).unwrap();
    assert_eq!(a.records + b.records + c.records, 300);
    assert_eq!(rig.numbers().await, Vec::from_iter(0..300));
    assert_eq!(rig.keys("_").await, [""; 0]);
}

#[tokio::test]
async fn a_slow_writer_doubles_nothing_after_a_trim_has_moved_the_start() {
    for held_at in ["_claims/", "s/"] {
        let rig = Rig::new().await;
        rig.persist_numbers(0..6).await;
        let gate = Gated::new(&rig.lake, held_at);
        let slow = rig.table_in(gate.clone());
        let overtake = async {
            gate.reached.notified().await;
            rig.stores.trim(STORE, 3).await.unwrap();
            rig.update().await;
            gate.opened.notify_one();
        };
        tokio::join!(slow.update(&rig.stores), overtake).0.unwrap();
        assert_eq!(rig.numbers().await, [3, 4, 5], "{held_at}");
        assert_eq!(rig.keys("_").await, [""; 0]);
    }
}

#[tokio::test]
async fn a_writer_who_has_not_seen_a_trim_follows_the_claim_of_one_who_has_and_died() {
    let rig = Rig::new().await;
    rig.persist_numbers(0..6).await;
    let (early, late) = (Gated::new(&rig.lake, "_"), Gated::new(&rig.lake, "s/"));
    let (unaware, dying) = (rig.table_in(early.clone()), rig.table_in(late.clone()));
    let claim_and_die = async {
        early.reached.notified().await;
        rig.stores.trim(STORE, 3).await.unwrap();
        tokio::select! {
            _ = dying.update(&rig.stores) => panic!("its put is held"),
            () = late.reached.notified() => early.opened.notify_one(),
        }
    };
    tokio::join!(unaware.update(&rig.stores), claim_and_die)
        .0
        .unwrap();
    assert_eq!(rig.keys("").await, [key(25, 1, 3)]);
}

#[tokio::test]
async fn a_slow_writer_of_a_deleted_store_cannot_change_a_columns_type() {
    let rig = Rig::new().await;
    rig.persist(r#"{"n":"text"}"#).await;
    let gate = Gated::new(&rig.lake, "s/");
    let slow = rig.table_in(gate.clone());
    let overtake = async {
        gate.reached.notified().await;
        rig.stores.delete(STORE).await.unwrap();
        rig.persist_numbers(0..1).await;
        rig.update().await;
        gate.opened.notify_one();
    };
    tokio::join!(slow.update(&rig.stores), overtake).0.unwrap();
    assert_eq!(rig.numbers().await, [0]);
}

#[tokio::test]
async fn a_lost_object_stops_the_table_there_until_it_is_trimmed_away() {
    let rig = Rig::new().await;
    for n in 0..3 {
        rig.persist_numbers(n..n + 1).await;
    }
    let lost = rig.objects.list_all("s/").await.unwrap().remove(1).key;
    rig.objects.delete(&[lost]).await.unwrap();
    let refusal = rig.table().update(&rig.stores).await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Damaged);
    assert_eq!(rig.numbers().await, [0]);
    rig.stores.trim(STORE, 2).await.unwrap();
    assert_eq!(rig.update().await.missed, 1);
    assert_eq!(rig.numbers().await, [0, 2]);
}

#[tokio::test]
async fn removed_files_are_written_again_only_from_the_end() {
    let rig = Rig::new().await;
    for n in 0..3 {
        rig.persist_numbers(n..n + 1).await;
        rig.update().await;
    }
    (rig.lake.delete(&[key(25, 1, 0), key(25, 1, 2)]).await).unwrap();
    (rig.lake
        .put_new("s/date=2026-12-25/mine.parquet", "x".into())
        .await)
        .unwrap();
    assert_eq!(rig.update().await.records, 1);
    assert_eq!(
        rig.keys("s/date=2026-12-25/g").await,
        [key(25, 1, 1), key(25, 1, 2)]
    );
}

#[tokio::test]
async fn another_stores_table_a_damaged_file_and_the_stores_own_bucket_are_refused() {
    let rig = Rig::new().await;
    rig.persist_numbers(0..1).await;
    rig.update().await;
    let own = rig.table_in(rig.objects.clone()).update(&rig.stores).await;
    assert!(own.unwrap_err().to_string().contains("own objects"));

    rig.clock.advance(Duration::from_secs(1));
    let other = Rig::with(Options::default(), rig.lake.clone(), rig.clock.clone()).await;
    other.persist_numbers(0..5).await;
    let refusal = other.table().update(&other.stores).await.unwrap_err();
    assert!(refusal.to_string().contains("another store"), "{refusal}");

    for (offset, body) in [(1, ""), (2, "not Parquet"), (3, "junk\x04\0\0\0PAR1")] {
        (rig.lake.put_new(&key(25, 1, offset), body.into()).await).unwrap();
        let refusal = rig.table().update(&rig.stores).await.unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::Damaged);
        assert!(
            refusal.to_string().contains(&key(25, 1, offset)),
            "{refusal}"
        );
    }
}
