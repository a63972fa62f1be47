use std::time::Duration;

use bucketlog_client::{Consumer, ErrorKind, ReadOptions};

use super::{Host, every_other, failure};

with_every_buffer!(
    the_next_consumer_goes_on_from_the_last_commit_through_a_kill,
    a_commit_whose_reply_is_lost_is_told_from_the_move_of_another,
    a_commit_passes_what_a_search_or_a_trim_has_left_out,
);

/// Takes so many records, and gives the offset of the last.
async fn take(consumer: &mut Consumer, records: u64) -> u64 {
    for _ in 1..records {
        consumer.next_record().await.unwrap();
    }
    consumer.next_record().await.unwrap().unwrap().offset.get()
}

async fn cursor(host: &Host) -> u64 {
    let cursor = host.direct().await.cursor("s", "c").await.unwrap();
    cursor.offset.get()
}

async fn the_next_consumer_goes_on_from_the_last_commit_through_a_kill(host: &mut Host) {
    host.push(0..10).await;
    let mut first = host.client.consumer("s", "c").await.unwrap();
    assert_eq!(take(&mut first, 3).await, 2);
    assert_eq!(
        failure(host.client.cursor("s", "c").await),
        ErrorKind::NotFound
    );
    first.commit().await.unwrap();
    assert_eq!(take(&mut first, 4).await, 6);
    assert_eq!(failure(first.commit_to(8).await), ErrorKind::InvalidInput);
    for offset in [5, 4] {
        first.commit_to(offset).await.unwrap();
    }
    drop(first);

    let mut second = host.client.consumer("s", "c").await.unwrap();
    assert_eq!(take(&mut second, 1).await, 5);
    host.start("");
    host.push(10..20).await;
    host.client.close_store("s").await.unwrap();
    let mut offsets = Vec::new();
    while let Some(chunk) = second.next_chunk().await.unwrap() {
        offsets.extend(chunk.records().map(|record| record.offset.get()));
        second.commit().await.unwrap();
    }
    assert_eq!(offsets, Vec::from_iter(6..20));
    assert_eq!(cursor(host).await, 20);
}

async fn a_commit_whose_reply_is_lost_is_told_from_the_move_of_another(host: &mut Host) {
    host.push(0..10).await;
    let mut patient = host.client.consumer("s", "c").await.unwrap();
    let mut rival = host.client.consumer("s", "c").await.unwrap();
    host.lose("\"lag\":8}", every_other());
    for consumer in [&mut patient, &mut rival] {
        take(consumer, 2).await;
    }
    patient.commit().await.unwrap();
    for _ in 0..2 {
        assert_eq!(failure(rival.commit().await), ErrorKind::Conflict);
    }

    let hasty = host.client.clone().retry_for(Duration::ZERO);
    let mut hasty = hasty.consumer("s", "c").await.unwrap();
    host.lose("\"lag\":7}", || true);
    take(&mut hasty, 1).await;
    assert_eq!(failure(hasty.commit().await), ErrorKind::OutcomeUnknown);
    take(&mut hasty, 2).await;
    hasty.commit().await.unwrap();
    assert_eq!(cursor(host).await, 5);

    take(&mut patient, 5).await;
    assert_eq!(failure(patient.commit().await), ErrorKind::Conflict);
    assert_eq!(cursor(host).await, 5);
}

async fn a_commit_passes_what_a_search_or_a_trim_has_left_out(host: &mut Host) {
    let client = &host.client;
    host.push(0..10).await;
    client.trim("s", 2).await.unwrap();
    let search = ReadOptions::default().condition("n<5");
    let mut consumer = client.consumer_with("s", "c", search).await.unwrap();
    assert_eq!(take(&mut consumer, 3).await, 4);
    assert_eq!(consumer.next_record().await, Ok(None));
    consumer.commit().await.unwrap();
    assert_eq!(cursor(host).await, 10);

    let backwards = ReadOptions::default().descending(true);
    assert_eq!(
        failure(client.consumer_with("s", "c", backwards).await),
        ErrorKind::InvalidInput
    );
    host.push(10..20).await;
    client.trim("s", 15).await.unwrap();
    assert_eq!(failure(client.consumer("s", "c").await), ErrorKind::Trimmed);
}
