use serde_json::{Value, json};

use crate::rig::Rig;

/// The rows without their offsets and times, where each of `files` has become one file.
async fn table_of(files: &[&str]) -> Vec<Value> {
    let rig = Rig::new().await;
    for lines in files {
        rig.persist(lines).await;
        assert_eq!(rig.update().await.files, 1);
    }
    let rows = rig.rows().await.into_iter().map(|mut row| {
        row.remove("_offset").and(row.remove("_time")).unwrap();
        row.into()
    });
    rows.collect()
}

#[tokio::test]
async fn a_row_has_its_offset_its_time_and_the_fields_of_nested_objects() {
    let rig = Rig::new().await;
    rig.persist(r#"{} {"a":{"b":{"c":"\u00e9"},"d":[1.10,{"e":2}],"f":{}},"t":true,"z":null}"#)
        .await;
    rig.update().await;
    let time = 1_798_200_000_000_i64;
    assert_eq!(
        json!(rig.rows().await),
        json!([
            {"_offset": 0, "_time": time},
            {"_offset": 1, "_time": time, "a.b.c": "é", "a.d": r#"[1.10,{"e":2}]"#, "a.f": "{}", "t": true},
        ])
    );
}

#[tokio::test]
async fn a_column_keeps_its_type_and_what_does_not_fit_goes_to_the_rest() {
    let files = [
        r#"{"n":1,"s":"x","l":[1],"late":null}"#,
        r#"{"n":"one","s":2.50,"l":"[1]","late":false} {"n":2,"s":["x"],"late":0}"#,
    ];
    let rows = [
        json!({"n": 1, "s": "x", "l": "[1]"}),
        json!({"late": false, "_rest": r#"{"n":"one","s":2.50,"l":"[1]"}"#}),
        json!({"n": 2, "_rest": r#"{"s":["x"],"late":0}"#}),
    ];
    assert_eq!(table_of(&files).await, rows);
}

#[tokio::test]
async fn integers_widen_to_doubles_only_if_none_would_change() {
    let files = [
        r#"{"n":1,"id":9007199254740993}"#,
        r#"{"n":2,"id":0.5} {"n":2.5,"id":3}"#,
        r#"{"n":4} {"n":9007199254740993,"id":18446744073709551615,"x":1e400}"#,
    ];
    let rows = [
        json!({"n": 1, "id": 9_007_199_254_740_993_i64}),
        json!({"n": 2.0, "_rest": r#"{"id":0.5}"#}),
        json!({"n": 2.5, "id": 3}),
        json!({"n": 4.0}),
        json!({"_rest": r#"{"n":9007199254740993,"id":18446744073709551615,"x":1e400}"#}),
    ];
    assert_eq!(table_of(&files).await, rows);
}

#[tokio::test]
async fn names_that_clash_or_that_readers_cannot_take_go_to_the_rest() {
    let rest = r#"{"Date":1,"_offset":2,"_TIME":3,"_rest":4,"É":5,"":6,"*":7,"^a$":8,"__filename":0,"\n":9,"\ud83d":10,"half":"\ud83d"}"#;
    let twins = r#"{"a.b":1,"a":{"b":2},"\u00e9":3,"é":4}"#;
    let rows = [
        json!({"é": 0}),
        json!({"_rest": rest}),
        json!({"a.b": 1, "é": 3, "_rest": r#"{"a.b":2,"é":4}"#}),
    ];
    assert_eq!(table_of(&[r#"{"é":0}"#, rest, twins]).await, rows);
}

#[tokio::test]
async fn fields_past_the_limits_go_to_the_rest() {
    let object = |count| Value::from_iter((0..count).map(|n| (format!("f{n:04}"), n)));
    let long = json!({"k".repeat(256): 1}).to_string();
    let rows = table_of(&[&long, &object(1001).to_string()]).await;
    assert_eq!(rows[0], json!({"_rest": long}));
    let mut expected = object(1000);
    expected["_rest"] = r#"{"f1000":1000}"#.into();
    assert_eq!(rows[1], expected);

    let swelling = json!({"k".repeat(1000): object(2000)});
    let mut record = swelling.clone();
    record["n"] = 1.into();
    let rows = table_of(&[&record.to_string()]).await;
    assert_eq!(rows, [json!({"n": 1, "_rest": swelling.to_string()})]);
}
