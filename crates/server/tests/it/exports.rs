use std::io::Cursor;

use calamine::{Reader, Xlsx};

use crate::support::{Ask, RECORDS, Served, numbered, until_broken};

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
