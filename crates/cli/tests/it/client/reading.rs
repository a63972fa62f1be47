use std::time::Duration;

use bucketlog_client::{ErrorKind, ExportOptions, Format, ReadOptions, RecordStream, Timestamp};
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::{Host, failure, text_of};

with_every_buffer!(
    a_broken_read_resumes_and_gives_each_record_its_offset,
    a_follower_waits_for_its_store_outlives_a_kill_and_ends_at_the_close,
    values_envelopes_and_exports_hold_the_stored_records,
    a_follower_of_a_thousand_stores_resumes_with_no_gap_or_repeat,
);

fn all() -> ReadOptions {
    ReadOptions::default()
}

/// The offsets of the next records, which must hold those numbers.
async fn offsets(records: &mut RecordStream, most: usize) -> Vec<u64> {
    let mut offsets = Vec::new();
    while offsets.len() < most
        && let Some(record) = records.next_record().await.unwrap()
    {
        assert_eq!(record.json, format!("{{\"n\":{}}}", record.offset));
        offsets.push(record.offset.get());
    }
    offsets
}

async fn a_broken_read_resumes_and_gives_each_record_its_offset(host: &mut Host) {
    host.push(0..4000).await;
    host.client.flush("s").await.unwrap();
    host.push(4000..6000).await;
    host.client.set_cursor("s", "c", 1000).await.unwrap();
    host.cut(|returned| returned.len() > 15_000);
    let search = all().condition("n>=500").condition("n!=3000");
    let matches = || (500..6000).filter(|n| *n != 3000);
    for (options, expected) in [
        (all(), Vec::from_iter(0..6000)),
        (all().last(5000).limit(4500), Vec::from_iter(1000..5500)),
        (all().cursor("c").before(5500), Vec::from_iter(1000..5500)),
        (search.clone(), matches().collect()),
        (search.clone().cursor("c"), matches().skip(500).collect()),
        (
            search.clone().last_before(100, 1000),
            matches().skip(400).collect(),
        ),
        (search.descending(true), matches().rev().collect()),
        (
            all()
                .query("n=100 or n=3000 or n=5900")
                .context(2000)
                .last(2)
                .limit(1),
            Vec::from_iter(1000..=5000),
        ),
    ] {
        let connections = host.relay.connections();
        let mut records = host.client.get_stream("s", options.clone()).await.unwrap();
        assert!(
            offsets(&mut records, usize::MAX).await == expected,
            "{options:?}"
        );
        assert!(host.relay.connections() > connections + 2);
    }

    let export = host
        .client
        .export("s", ExportOptions::new(Format::Csv, all()));
    let broken = export.await.unwrap().read_to_end().await;
    assert_eq!(failure(broken), ErrorKind::Unavailable);
}

async fn a_follower_waits_for_its_store_outlives_a_kill_and_ends_at_the_close(host: &mut Host) {
    let (client, following) = (host.client.clone(), all().follow(true));
    assert_eq!(
        failure(client.get_stream("s", following.clone()).await),
        ErrorKind::NotFound
    );
    let hasty = client.clone().retry_for(Duration::ZERO);
    let waiting = client.get_stream("s", following.clone().wait(true));
    let pushing = tokio::time::sleep(Duration::from_millis(300)).then(|()| host.push(0..10));
    let mut records = tokio::join!(waiting, pushing).0.unwrap();
    assert_eq!(offsets(&mut records, 10).await, Vec::from_iter(0..10));
    assert!(records.next_record().now_or_never().is_none());

    let mut gives_up = hasty.get_stream("s", following.offset(10)).await.unwrap();
    host.kill();
    for _ in 0..2 {
        assert_eq!(failure(gives_up.next_chunk().await), ErrorKind::Unavailable);
    }
    host.start("");
    host.push(10..20).await;
    assert_eq!(offsets(&mut records, 5).await, Vec::from_iter(10..15));
    client.close_store("s").await.unwrap();
    assert_eq!(
        offsets(&mut records, usize::MAX).await,
        Vec::from_iter(15..20)
    );
}

async fn values_envelopes_and_exports_hold_the_stored_records(host: &mut Host) {
    let client = &host.client;
    let values = [
        json!({"a": "x&y=z +%é", "true": {"c": 1}}),
        json!({"a": "Two"}),
    ];
    client.push_values("s", &values).await.unwrap();
    let read = async |options| {
        let records = client.get_stream("s", options).await.unwrap();
        records
            .values::<Value>()
            .try_collect::<Vec<_>>()
            .await
            .unwrap()
    };
    assert_eq!(read(all()).await, values);
    assert_eq!(read(all().grep("&y=z +%é")).await, values[..1]);
    assert_eq!(read(all().grep("tWO").ignore_case(true)).await, values[1..]);
    assert_eq!(read(all().last_before(1, 1).limit(1)).await, values[..1]);

    let mut records = client
        .get_stream("s", all().envelope(true).last(1))
        .await
        .unwrap();
    let record = records.next_record().await.unwrap().unwrap();
    assert_eq!(failure(record.parse::<u64>()), ErrorKind::InvalidInput);
    assert_eq!(
        (record.offset.get(), &record.parse::<Value>().unwrap()),
        (1, &values[1])
    );
    let time = record.time.unwrap();
    let (later, dawn) = (time + Duration::from_millis(1), Timestamp::from_millis(0));
    assert_eq!(read(all().since(time).until(later)).await, values);
    assert_eq!(text_of(client, all().since(dawn).until(time)).await, "");

    let export = async |options| client.export("s", options).await?.read_to_end().await;
    let of = |format| ExportOptions::new(format, all());
    let csv = of(Format::Csv)
        .flatten_fields(["true"])
        .omit(["a"])
        .delimiter(';');
    assert_eq!(export(csv).await.unwrap(), b"true.c\n1\n\"\"\n");
    let json = export(of(Format::Json)).await.unwrap();
    assert_eq!(serde_json::from_slice::<Vec<Value>>(&json).unwrap(), values);
    assert!(export(of(Format::Xlsx)).await.unwrap().starts_with(b"PK"));
    #[cfg(feature = "parquet")]
    assert!(
        export(of(Format::Parquet))
            .await
            .unwrap()
            .ends_with(b"PAR1")
    );
    assert_eq!(
        failure(export(of(Format::Csv).fields(["a,b"])).await),
        ErrorKind::InvalidInput
    );

    let (several, expected) = (|| "s*".parse().unwrap(), b"_store\ns\ns\n");
    let on_server = client.export_stores(several(), of(Format::Csv).omit(["a", "true"]));
    assert_eq!(
        on_server.await.unwrap().read_to_end().await.unwrap(),
        expected
    );
    let options = bucketlog_formats::ExportOptions::new(Format::Csv).omit(["a", "true"]);
    let here = bucketlog_formats::Export::open_stores(client, several(), all(), options);
    assert_eq!(
        here.await.unwrap().write_to(Vec::new()).await.unwrap().0,
        expected
    );
}

async fn a_follower_of_a_thousand_stores_resumes_with_no_gap_or_repeat(host: &mut Host) {
    async fn push_to(host: &Host, stores: std::ops::Range<u64>) {
        let (client, record) = (host.direct().await, json!({ "text": "x".repeat(100) }));
        let push = async |store| {
            let store = format!("s{store}");
            client.push_values(&store, [&record; 2]).await.unwrap();
        };
        stream::iter(stores).for_each_concurrent(100, push).await;
    }
    push_to(host, 0..1000).await;
    host.cut(|returned| returned.len() > 150_000);
    let records = host
        .client
        .read_stores("s*".parse().unwrap(), all().follow(true));
    let mut records = records.await.unwrap();
    let mut next_offsets = std::collections::BTreeMap::new();
    for count in [2000, 40] {
        for _ in 0..count {
            let (store, record) = records.next_record().await.unwrap().unwrap();
            let next = next_offsets.insert(store, record.offset + 1);
            assert_eq!(record.offset, next.unwrap_or_default());
        }
        if count == 2000 {
            assert!(host.relay.connections() > 2);
            host.start("");
            push_to(host, 990..1010).await;
        }
    }
    assert_eq!(next_offsets.len(), 1010);
}
