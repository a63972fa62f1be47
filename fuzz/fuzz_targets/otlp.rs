//! OTLP's requests: any bytes as protobuf, and edits of a request in JSON that has every field.

#![no_main]

use bucketlog_fuzz::edit;
use bucketlog_server::fuzz::otlp;

const SAMPLE: &str = r#"{"resourceLogs":[{
"resource":{"attributes":[{"key":"host","value":{"stringValue":"a\u00e9"}}]},
"scopeLogs":[{"scope":{"name":"n","version":"1","attributes":[{"key":"b","value":{"boolValue":true}}]},
"logRecords":[{"timeUnixNano":"1700000000000000000","observedTimeUnixNano":1,"severityNumber":9,
"severityText":"INFO","flags":1,"traceId":"5b8efff798038103d269b633813fc60c","spanId":"eee19b7ec3c1b174",
"eventName":"e","attributes":[{"key":"n","value":{"intValue":"-9223372036854775808"}}],
"body":{"kvlistValue":{"values":[{"key":"all","value":{"arrayValue":{"values":[
{"doubleValue":1.5},{"doubleValue":"NaN"},{"bytesValue":"/wA="},{}]}}}]}}}]}]}]}"#;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    match input {
        [0..128, protobuf @ ..] => check(false, protobuf),
        [_, low, high, removed, inserted @ ..] => {
            let change = (u16::from_le_bytes([*low, *high]), *removed, inserted);
            let mut json = SAMPLE.as_bytes().to_vec();
            edit(&mut json, change);
            check(true, &json);
        }
        _ => assert_eq!(otlp(true, SAMPLE.as_bytes()).unwrap().count(), 1),
    }
});

fn check(is_json: bool, body: &[u8]) {
    let Err(why) = otlp(is_json, body) else {
        return;
    };
    assert!(!why.contains('\n'), "{why}");
    assert!(!why.starts_with("a log record"), "we wrote bad JSON: {why}");
    let blames_protobuf = why.starts_with("the body is not OTLP's protobuf");
    assert!(!(is_json && blames_protobuf), "we wrote bad protobuf");
}
