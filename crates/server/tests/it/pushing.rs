use std::io::Write;

use flate2::{
    Compression,
    write::{GzEncoder, ZlibEncoder},
};
use futures_util::future::join_all;
use serde_json::json;

use crate::support::{Ask, RECORDS, Served, head, numbered, rest_of};

pub fn gzip(plain: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

fn deflate(plain: &[u8]) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

/// One stored meta-block of up to 64 KiB, and the empty last one.
fn brotli(plain: &[u8]) -> Vec<u8> {
    let header = (plain.len() as u32 - 1) << 4 | 1 << 20;
    [&header.to_le_bytes()[..3], plain, &[3]].concat()
}

#[tokio::test]
async fn a_body_is_taken_in_every_form_and_comes_back_as_typed() {
    let served = Served::start().await;
    let utf16 = "\u{feff}{\"n\":6}\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes);
    let bodies: [(Vec<u8>, u64); 6] = [
        (b"{\"n\":0}".into(), 1),
        (b"[{\"n\":1}, {\"n\":2}]".into(), 2),
        (b"\xef\xbb\xbf{\"n\":3}\r\n\r\n{\"n\":4}".into(), 2),
        (b"{\n  \"n\": 5\n}\n".into(), 1),
        (utf16.collect(), 1),
        (b"".into(), 0),
    ];
    let mut offset = 0;
    for (body, count) in bodies {
        let receipt = json!({"offset": offset, "count": count, "generation": 1});
        assert_eq!(served.push(body).await, receipt);
        offset += count;
    }
    let exact = "{\"id\":18446744073709551617,\"p\":1.10}\n";
    served.push(exact).await;
    assert_eq!(served.read("").await.ok(), numbered(0..7) + exact);
}

#[tokio::test]
async fn a_compressed_body_is_stored_whole_or_not_at_all() {
    let served = Served::start().await;
    let plain = numbered(0..100);
    let bodies = [
        ("gzip", gzip(plain.as_bytes())),
        ("deflate", deflate(plain.as_bytes())),
        ("zstd", zstd::encode_all(plain.as_bytes(), 1).unwrap()),
        ("br", brotli(plain.as_bytes())),
    ];
    for (encoding, body) in bodies {
        let push = async |body: &[u8]| {
            let request = served.post(RECORDS).header("content-encoding", encoding);
            request.body(body.to_vec()).answer().await
        };
        assert_eq!(push(&body).await.json()["count"], 100, "{encoding}");
        let (cut, extended) = (&body[..body.len() - 1], [&body[..], b"{}"].concat());
        for bad in [cut, &extended, plain.as_bytes()] {
            push(bad)
                .await
                .refused(400, "invalid_input", "Content-Encoding");
        }
    }
    assert_eq!(served.read("").await.ok(), plain.repeat(4));
}

#[tokio::test]
async fn a_wrong_or_missing_encoding_is_named() {
    let served = Served::start().await;
    let unknown = served.post(RECORDS).header("content-encoding", "lz4");
    (unknown.body("{}").answer().await).refused(415, "unsupported_encoding", "gzip");
    let unlabelled = served.post(RECORDS).body(gzip(b"{}"));
    (unlabelled.answer().await).refused(400, "invalid_input", "Content-Encoding: gzip");
    let huge_window = served.post(RECORDS).header("content-encoding", "br");
    (huge_window.body(vec![0x11, 0x1e]).answer().await).refused(400, "invalid_input", "window");
}

#[tokio::test]
async fn bad_input_is_refused_with_its_place_and_stores_nothing() {
    let served = Served::start().await;
    let answer = served
        .post(RECORDS)
        .body("{\"a\":1}\n{\"a\":NaN}\n")
        .answer()
        .await;
    let error = answer.refused(400, "invalid_input", "NaN");
    assert_eq!((&error["line"], &error["column"]), (&json!(2), &json!(6)));
    served.read("").await.refused(404, "not_found", "events");

    for name in ["Events", "a%2Fb", "%ff", "a%0Ab"] {
        let push = served
            .post(&format!("/v1/stores/{name}/records"))
            .body("{}");
        push.answer().await.refused(400, "invalid_input", "");
    }
}

#[tokio::test]
async fn a_body_that_breaks_off_at_the_end_of_a_record_stores_nothing() {
    let served = Served::start().await;
    for framing in ["Content-Length: 100\r\n", "Transfer-Encoding: chunked\r\n"] {
        let body = if framing.contains("chunked") {
            "3\r\n{}\n\r\n"
        } else {
            "{}\n"
        };
        let mut socket = served
            .raw(head(&format!("POST {RECORDS}"), framing) + body)
            .await;
        tokio::io::AsyncWriteExt::shutdown(&mut socket)
            .await
            .unwrap();
        assert!(!rest_of(socket).await.starts_with("HTTP/1.1 200"));
    }
    served.read("").await.refused(404, "not_found", "events");
}

#[tokio::test]
async fn a_condition_that_does_not_hold_is_a_conflict_with_what_does() {
    let served = Served::start().await;
    let push = async |query: &str| {
        let request = served.post(&format!("{RECORDS}?{query}"));
        request.body("{}").answer().await
    };
    assert_eq!(push("expect_offset=0").await.json()["offset"], 0);
    assert_eq!(
        push("expect_offset=0").await.refused(409, "conflict", "")["count"],
        1
    );
    assert_eq!(
        push("generation=2").await.refused(409, "conflict", "")["generation"],
        1
    );
    push("expect_ofset=0")
        .await
        .refused(400, "invalid_input", "expect_offset");
    push("expect_offset=-1")
        .await
        .refused(400, "invalid_input", "expect_offset");
    assert_eq!(
        push("expect_offset=1&generation=1").await.json()["offset"],
        1
    );
}

#[tokio::test]
async fn a_producers_repeat_gets_its_first_answer_and_stores_nothing() {
    let served = Served::start().await;
    let push = async |seq: &str, body: &'static str| {
        let request = served.post(RECORDS).header("producer-id", "p");
        request
            .header("producer-seq", seq)
            .body(body)
            .answer()
            .await
    };
    let first = push("0", "{\"n\":0}").await.json();
    served.push("{\"n\":1}").await;
    served.flush().await;
    assert_eq!(push("0", "{\"n\":0}").await.json(), first);
    for (seq, body) in [("0", "{\"other\":0}"), ("2", "{}")] {
        assert_eq!(
            push(seq, body).await.refused(409, "conflict", "")["producer_seq"],
            1
        );
    }
    push("one", "{}")
        .await
        .refused(400, "invalid_input", "Producer-Seq");
    let half = served.post(RECORDS).header("producer-id", "p").body("{}");
    half.answer()
        .await
        .refused(400, "invalid_input", "together");
    assert_eq!(served.read("").await.ok(), numbered(0..2));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn concurrent_pushes_are_each_told_where_their_records_are() {
    let served = Served::start().await;
    let receipts = join_all((0..64).map(|n| served.push(numbered(n..n + 1)))).await;
    let all = served.read("").await;
    let lines: Vec<_> = all.ok().split_inclusive('\n').collect();
    assert_eq!(lines.len(), 64);
    for (n, receipt) in (0..).zip(receipts) {
        let offset = receipt["offset"].as_u64().unwrap();
        assert_eq!(lines[offset as usize], numbered(n..n + 1));
    }
}
