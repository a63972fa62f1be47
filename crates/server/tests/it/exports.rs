use std::io::Cursor;

use calamine::{Reader, Xlsx};

use crate::support::{Ask, RECORDS, Served, numbered, record_of, until_broken};

async fn two_records() -> Served {
    let served = Served::start().await;
    served.push(r#"{"id":1,"at":{"x":1.10}}"#).await;
    served.flush().await;
    served.push(r#"{"new":"=1","id":2}"#).await;
    served
}

#[tokio::test]
async fn each_text_format_covers_persisted_and_buffered_records() {
    let served = two_records().await;
    for (query, expected) in [
        ("fields=id", "{\"id\":1}\n{\"id\":2}\n"),
        ("omit=id,new&flatten=at", "{\"at.x\":1.10}\n{}\n"),
        ("format=csv&flatten", "id,at.x,new\n1,1.10,\n2,,'=1\n"),
        (
            "format=csv&last=1&allow_formulas=true&skip_header=true",
            "=1,2\n",
        ),
        (
            "format=csv&fields=new,id&delimiter=tab&bom=true",
            "\u{feff}new\tid\n\t1\n'=1\t2\n",
        ),
        ("format=csv&fields=id&offset=9", "id\n"),
    ] {
        assert_eq!(served.read(query).await.ok(), expected, "{query}");
    }
    let array = served.read("format=json&fields=id").await;
    assert_eq!(array.json(), serde_json::json!([{"id": 1}, {"id": 2}]));
    assert_eq!(
        array.header("content-type"),
        "application/json; charset=utf-8"
    );
    assert_eq!(
        served.read("format=json&limit=0").await.json(),
        serde_json::json!([])
    );
    let download = served.read("format=csv&download=true").await;
    assert_eq!(
        download.header("content-disposition"),
        "attachment; filename=\"events.csv\""
    );
}

#[tokio::test]
async fn parquet_is_a_download_that_is_not_compressed_again_and_needs_no_spare_memory() {
    use parquet::file::reader::{FileReader, SerializedFileReader};

    let scarce = bucketlog::Options::default().max_read_memory(1);
    let served = Served::with_store(bucketlog_server::Options::default(), scarce).await;
    served
        .push(r#"{"id":1,"at":{"x":0.5}} {"id":2} {"id":1,"at":{"x":2}}"#)
        .await;
    let path = format!("{RECORDS}?format=parquet&flatten=true&where=id=1");
    let ask = || served.get(&path).header("accept-encoding", "gzip").answer();
    for answer in futures_util::future::join_all([ask(), ask(), ask()]).await {
        assert_eq!(
            answer.header("content-type"),
            "application/vnd.apache.parquet"
        );
        assert!(
            answer
                .header("content-disposition")
                .contains("events.parquet")
        );
        let file = SerializedFileReader::new(answer.bytes).unwrap();
        let rows = file
            .get_row_iter(None)
            .unwrap()
            .map(|row| row.unwrap().to_string());
        assert_eq!(
            Vec::from_iter(rows),
            ["{id: 1, at.x: 0.5}", "{id: 1, at.x: 2.0}"]
        );
    }
    crate::support::eventually("no memory is held", async || {
        served.store.read_memory().used() == 0
    })
    .await;
    let followed = served.read("format=parquet&follow=true").await;
    followed.refused(400, "invalid_input", "cannot be followed");
}

#[tokio::test]
async fn a_workbook_opens_with_its_cells_in_place() {
    let answer = two_records().await.read("format=xlsx&flatten=true").await;
    let mut workbook = Xlsx::new(Cursor::new(answer.bytes)).unwrap();
    let sheet = workbook.worksheet_range_at(0).unwrap().unwrap();
    let cells: Vec<_> = sheet.cells().map(|(_, _, cell)| cell.to_string()).collect();
    assert_eq!(cells, ["id", "at.x", "new", "1", "1.1", "", "2", "", "=1"]);
}

#[tokio::test]
async fn an_export_of_many_steps_loses_no_row() {
    let served = Served::start().await;
    served.push(numbered(0..60_000)).await;
    let rows: String = (0..60_000).map(|n| format!("{n}\n")).collect();
    assert!(served.read("format=csv").await.ok() == format!("n\n{rows}"));
}

#[tokio::test]
async fn what_a_table_cannot_hold_is_refused_before_its_first_byte() {
    let served = two_records().await;
    served
        .push(format!(
            r#"{{"a.b":1,"a":{{"b":"{}"}}}}"#,
            "x".repeat(40_000)
        ))
        .await;
    (served.read("format=csv&flatten").await).refused(400, "invalid_input", "two values");
    served
        .read("format=xlsx")
        .await
        .refused(413, "too_large", "cell");
}

#[tokio::test]
async fn a_record_that_cannot_be_exported_comes_after_the_good_rows_and_then_gives_its_reason() {
    let served = Served::start().await;
    served
        .push(r#"{"n":0} {"a.b":1,"a":{"b":2},"n":1,"n":2}"#)
        .await;
    for (query, good) in [
        ("flatten=true", "{\"n\":0}\n"),
        ("flatten=true&follow=true", "{\"n\":0}\n"),
        ("flatten=true&format=json", "[\n{\"n\":0}"),
        ("format=csv&fields=n", "n\n0\n"),
    ] {
        let first = served.get(&format!("{RECORDS}?{query}")).send().await;
        assert_eq!(until_broken(first.unwrap()).await, good, "{query}");
        let again = served.read(&format!("{query}&offset=1")).await;
        again.refused(400, "invalid_input", "two values");
    }
    let whole = served.get("/v2/datasets/events/items?format=csv&fields=n");
    (whole.answer().await).refused(400, "invalid-request", "two values");
}

#[tokio::test]
async fn a_small_record_that_unwinds_without_end_is_refused() {
    let served = Served::start().await;
    let array = vec![0; 100];
    let record = serde_json::json!({"a": array, "b": array, "c": array, "d": array, "e": array});
    served.push(record.to_string()).await;
    for format in ["json", "csv"] {
        let query = format!("unwind=a,b,c,d,e&fields=x&clean=1&format={format}");
        let items = served.get(&format!("/v2/datasets/events/items?{query}"));
        (items.answer().await).refused(413, "request-too-large", "unwind fewer");
    }
}

#[tokio::test]
async fn rows_that_are_far_longer_than_their_records_come_in_order_and_in_little_memory() {
    let little = bucketlog::Options::default().max_read_memory(8 << 20);
    let served = Served::with_store(Default::default(), little).await;
    let members = String::from_iter((0..4000).map(|n| format!(",\"{n}\":null")));
    served.push(format!("{{\"n\":null{members}}}")).await;
    // Each object is a step that has no room for all its rows, with others running behind it.
    for first in (0..8000).step_by(500) {
        served.push(numbered(first..first + 500)).await;
        served.flush().await;
    }
    let path = format!("{RECORDS}?format=csv&skip_header=true");
    let (mut response, mut table) = (served.get(&path).send().await.unwrap(), Vec::new());
    while let Some(chunk) = response.chunk().await.unwrap() {
        assert!(served.store.read_memory().used() <= 8 << 20);
        table.extend_from_slice(&chunk);
    }
    let blanks = ",".repeat(4000);
    let rows = String::from_iter((0..8000).map(|n| format!("{n}{blanks}\n")));
    assert!(table == format!("{blanks}\n{rows}").as_bytes());
}

#[tokio::test]
async fn a_failure_comes_after_the_rows_of_every_step_before_it() {
    let served = Served::start().await;
    let good = record_of(1000).repeat(3000);
    served.push(good + r#"{"x":1,"x":2}"#).await;
    served.push(record_of(1000).repeat(1000)).await;
    let path = format!("{RECORDS}?format=csv&fields=x&skip_header=true");
    let rows = until_broken(served.get(&path).send().await.unwrap()).await;
    // A broken connection may lose its last bytes.
    let expected = ("x".repeat(991) + "\n").repeat(3000);
    assert!(rows.len() > expected.len() / 2 && expected.starts_with(&rows));
    (served.read("format=csv").await).refused(400, "invalid_input", "record 3001 of");
}

#[tokio::test]
async fn a_long_cell_is_cut_if_the_parameter_that_its_error_names_is_given() {
    let served = Served::start().await;
    served.push(record_of(40_000)).await;
    for path in [RECORDS, "/v2/datasets/events/items"] {
        let refused = served.get(&format!("{path}?format=xlsx")).answer().await;
        assert!(refused.status == 413 && refused.text.contains("cut_cells=true"));
        let cut = served.get(&format!("{path}?format=xlsx&cut_cells=true"));
        let mut workbook = Xlsx::new(Cursor::new(cut.answer().await.bytes)).unwrap();
        let sheet = workbook.worksheet_range_at(0).unwrap().unwrap();
        assert_eq!(sheet[(1, 0)].to_string().len(), 32_767);
    }
}
