use std::fs;

use bucketlog_formats::{ExportOptions, Flatten, Format, limits::MAX_COLUMNS};
use bucketlog_types::ErrorKind;

use crate::support::{assert_says, export, export_bytes, refusal};

fn csv() -> ExportOptions {
    ExportOptions::new(Format::Csv)
}

#[test]
fn columns_cover_every_record_and_values_land_under_their_own() {
    let lines = r#"{"a":1.10,"b":"x,\"y\"\r"}
{"c":{"d":[1]},"b":null,"\u0061":true}
{}
{"a":18446744073709551617,"b":"cut \ud83d"}
"#;
    let table = "a,b,c\n1.10,\"x,\"\"y\"\"\r\",\ntrue,,\"{\"\"d\"\":[1]}\"\n,,\n18446744073709551617,cut \\ud83d,\n";
    assert_eq!(export(lines, csv()), table);
}

#[test]
fn fields_fix_the_columns_unless_they_may_be_parents() {
    let lines = "{\"a\":{\"x\":1},\"b\":2}\n{\"a\":{\"y\":3}}\n";
    let plain = csv().fields(["b", "none", "b"]);
    assert!(!plain.clone().plan().unwrap().needs_first_pass());
    assert_eq!(export(lines, plain), "b,none\n2,\n,\n");
    let flat = csv().flatten(Flatten::All).fields(["none", "a", "b"]);
    assert_eq!(export(lines, flat), "none,a.x,a.y,b\n,1,,2\n,,3,\n");
}

#[test]
fn a_table_without_records_or_columns_is_as_empty_as_it_can_be() {
    assert_eq!(export("{}\n", csv()), "");
    assert_eq!(export("", csv().fields(["a"])), "a\n");
    assert_eq!(export("{}\n", csv().fields(["a"])), "a\n\"\"\n");
}

#[test]
fn text_is_no_formula_unless_that_is_allowed() {
    let lines = r#"{"=h":"\u003d1","b":"+1","c":"-1","d":"@x","e":"\t=1","f":-1}"#;
    assert_eq!(
        export(lines, csv()),
        "'=h,b,c,d,e,f\n'=1,'+1,'-1,'@x,'\t=1,-1\n"
    );
    assert_eq!(
        export(lines, csv().allow_formulas(true)),
        "=h,b,c,d,e,f\n=1,+1,-1,@x,\t=1,-1\n"
    );
}

#[test]
fn the_delimiter_the_bom_and_the_header_can_be_chosen() {
    let lines = r#"{"a":"x;y","b":"1,5"}"#;
    assert_eq!(
        export(lines, csv().delimiter(";").bom(true)),
        "\u{feff}a;b\n\"x;y\";1,5\n"
    );
    assert_eq!(
        export(lines, csv().delimiter("tab").skip_header(true)),
        "x;y\t1,5\n"
    );
    for bad in ["", "\"", "\n", ";;", "§"] {
        assert_says(
            &refusal(lines, csv().delimiter(bad)),
            "cannot be the delimiter",
        );
    }
}

#[test]
fn a_repeated_key_is_refused_and_can_be_omitted() {
    let lines = r#"{"a":1,"b":2,"a":3}"#;
    assert_says(&refusal(lines, csv()), "two values have the name \"a\"");
    assert!(export_bytes(lines, csv().fields(["a"])).is_err());
    assert_eq!(export(lines, csv().omit(["a"])), "b\n2\n");
}

#[test]
fn one_column_past_the_limit_is_refused() {
    let record = |columns: usize| format!("{{\"a\":[{}0]}}", "0,".repeat(columns - 1));
    let flat = || csv().flatten(Flatten::All);
    assert!(export(&record(MAX_COLUMNS), flat()).contains(",a.16383\n"));
    assert_eq!(
        refusal(&record(MAX_COLUMNS + 1), flat()).kind(),
        ErrorKind::TooLarge
    );
}

#[test]
fn following_needs_fields_and_sends_each_chunk_on() {
    assert_says(&refusal("", csv().follow(true)), "give fields");
    assert_says(
        &refusal("", ExportOptions::new(Format::Xlsx).follow(true)),
        "cannot be followed",
    );

    let out = tempfile::NamedTempFile::new().unwrap();
    let plan = csv()
        .follow(true)
        .flatten(Flatten::All)
        .fields(["a.b"])
        .plan()
        .unwrap();
    assert!(!plan.needs_first_pass());
    let mut exporter = plan.start(out.as_file()).unwrap();
    exporter.write(b"{\"a\":{\"b\":1}}\n").unwrap();
    exporter.flush().unwrap();
    assert_eq!(fs::read_to_string(&out).unwrap(), "a.b\n1\n");
    let error = exporter.write(b"{\"a\":{\"b\":[1]}}\n").unwrap_err();
    assert_says(&error.into(), "no column for \"a.b.0\"");
}
