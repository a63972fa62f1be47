//! Pushes with `invalid`, `lines` and `unwind`.

use std::io::Write;

use bucketlog_server::Options;
use flate2::write::GzEncoder;
use reqwest::RequestBuilder;
use serde_json::json;

use crate::support::{Ask, RECORDS, Served, numbered};

fn push(served: &Served, query: &str, body: impl AsRef<[u8]>) -> RequestBuilder {
    (served.post(&format!("{RECORDS}?{query}"))).body(body.as_ref().to_vec())
}

#[tokio::test]
async fn one_bad_line_refuses_a_batch_unless_it_is_skipped_or_kept() {
    let served = Served::start().await;
    let batch = "{\"n\":0}\n{\"n\":NaN}\n{\"n\":1}\n";
    (push(&served, "", batch).answer().await).refused(400, "invalid_input", "NaN");
    assert_eq!(
        push(&served, "invalid=skip", batch).answer().await.json(),
        json!({"offset": 0, "count": 2, "generation": 1, "invalid_lines": 1})
    );
    assert_eq!(served.read("").await.ok(), numbered(0..2));
    for _first_and_retry in 0..2 {
        let stamped = push(&served, "invalid=keep", batch).header("producer-id", "p");
        assert_eq!(
            stamped.header("producer-seq", 0).answer().await.json(),
            json!({"offset": 2, "count": 3, "generation": 1, "invalid_lines": 1})
        );
    }
    let kept = served.read("offset=3&limit=1").await.json();
    assert_eq!(kept["_invalid"], "{\"n\":NaN}");
}

#[tokio::test]
async fn a_body_may_be_text_or_a_compressed_wrapper() {
    let served = Served::start().await;
    let text = b"up\r\nd\xe9j\xe0\n";
    (push(&served, "lines=true", text).answer().await).refused(
        400,
        "invalid_input",
        "invalid=keep",
    );
    (push(&served, "lines=true&invalid=keep", text)
        .answer()
        .await)
        .ok();

    let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(br#"{"logs":[{"n":0},{"n":1}],"of":2}"#)
        .unwrap();
    let gzip = gzip.finish().unwrap();
    let unlabelled = push(&served, "unwind=logs&invalid=keep", &gzip);
    (unlabelled.answer().await).refused(400, "invalid_input", "Content-Encoding: gzip");
    let labelled = push(&served, "unwind=logs", &gzip).header("content-encoding", "gzip");
    assert_eq!(
        labelled.answer().await.json(),
        json!({"offset": 2, "count": 2, "generation": 1})
    );
    let lines = "{\"line\":\"up\"}\n{\"line\":\"d\u{fffd}j\u{fffd}\"}\n";
    assert_eq!(
        served.read("").await.ok(),
        lines.to_owned() + &numbered(0..2)
    );

    for (query, words) in [
        ("invalid=drop", "keep"),
        ("lines=true&unwind=a", "leave out"),
        ("unwind=a", "no array"),
    ] {
        (push(&served, query, "{}").answer().await).refused(400, "invalid_input", words);
    }
}

#[tokio::test]
async fn the_records_that_a_body_makes_are_held_to_its_limit() {
    let served = Served::with(Options::default().max_body(1 << 20)).await;
    let noise = push(&served, "invalid=keep", "x\n".repeat(100_000));
    (noise.answer().await).refused(413, "too_large", "records that this body makes");
    served.read("").await.refused(404, "not_found", "no store");
}
