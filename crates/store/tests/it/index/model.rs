//! A search with an index finds exactly what the same search finds in a store with none.

use bucketlog::{OnLoss, ReadOptions, Records, Timestamp, query::Meter};
use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{RngSeed, TestRunner},
};

use super::{noise, options, search};
use crate::rig::{Rig, SECOND};

const NAMES: &[&str] = &["a", "b", "a.b", "0", r"\u0061", ""];
const PATHS: &[&str] = &["a", "b", "a.b", "a.0", "b.0.a", "a.a", "0", "b."];

/// As they stand between quotes, in a record or in a query.
const STRINGS: &[&str] = &[
    "x",
    "true",
    "42",
    "4.2e1",
    "-0.0",
    "1700000003",
    "12345678901234567890",
    "4bf92f3577b34da6a3ce929d0e0e4736",
    "4BF92F3577B34DA6",
    "77b34da6a3ce",
    r"4bf92f35\u00377b34da6a3ce",
    r#"GET \"/a\\b\"\tfailed twice"#,
    r#"\"\/a\\b\"\tFAILED"#,
    "İİİİ-ẞẞ",
    "i̇i̇i̇i̇-ßß",
    "\u{212a}\u{212a}\u{212a}\u{212a}\u{212a}",
    "five \u{212a}elvin de\u{17f}\u{17f}erts",
    "FIVE KELVIN DESSERTS",
    "kelvin de\u{17f}\u{17f}erts",
    "ΟΔΟΣ ΟΔΟΣ ΟΔΟΣ",
    "οδος οδοσ οδο",
    "2023-11-14T22:13:21Z",
    "2023-11-14T23:13:24.5+01:00",
    "2023-11-14 22:13:23",
    "2023-11-14",
    "1969-12-31T23:59:59Z",
];

const OTHERS: &[&str] = &[
    "0",
    "-0",
    "42",
    "42.0",
    "420e-1",
    "-7",
    "0.1",
    "0.10000000000000000001",
    "1e400",
    "-1e400",
    "1e-400",
    "12345678901234567890",
    "12345678901234567891",
    "1700000003",
    "1700000002500",
    "1700000004000000000",
    "99999999999.99999999999",
    "true",
    "null",
];

const REGEXES: &[&str] = &[
    "77b34da6a3ce9+",
    "(?i)five kelvin desserts",
    "^4bf92f3577b34|failed twice$",
    "(4bf92f3577b34)?x",
    "(?i)ΟΔΟΣ ΟΔΟΣ",
    "[0-9]T22:13:21Z|2023-11-14T23",
];

fn value() -> impl Strategy<Value = String> {
    let scalar = prop_oneof![
        20 => select(STRINGS).prop_map(|text| format!("\"{text}\"")),
        20 => select(OTHERS).prop_map(str::to_owned),
        1 => Just(r#""half \ud800 4bf92f3577b34da6""#.to_owned()),
        1 => Just(format!("\"{}77b34da6a3ce\"", "-".repeat(20_000))),
    ];
    scalar.prop_recursive(2, 6, 3, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..3).prop_map(|all| format!("[{}]", all.join(", "))),
            object(inner)
        ]
    })
}

fn object(value: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    let member = (select(NAMES), value).prop_map(|(name, value)| format!("\"{name}\":{value}"));
    vec(member, 0..3).prop_map(|members| format!("{{{}}}", members.join(",")))
}

fn operand() -> impl Strategy<Value = String> {
    prop_oneof![
        select(STRINGS).prop_map(|text| format!("\"{text}\"")),
        select(OTHERS).prop_map(str::to_owned)
    ]
}

fn condition() -> impl Strategy<Value = String> {
    let operator = select(&["=", "=", "!=", "<", "<=", ">", ">=", "~"][..]);
    (select(PATHS), operator, operand())
        .prop_map(|(path, operator, operand)| format!("{path}{operator}{operand}"))
}

fn query() -> impl Strategy<Value = String> {
    let part = prop_oneof![
        5 => condition(),
        2 => operand(),
        1 => select(PATHS).prop_map(|path| format!("has {path}")),
        1 => (select(PATHS), operand()).prop_map(|(path, text)| format!("{path}!~{text}")),
        2 => (select(PATHS), select(REGEXES)).prop_map(|(path, regex)| format!("{path}=~\"{regex}\"")),
    ];
    part.prop_recursive(2, 4, 2, |inner| {
        (
            inner.clone(),
            select(&["and", "or", "or", "and not"][..]),
            inner,
        )
            .prop_map(|(one, word, other)| format!("({one} {word} {other})"))
    })
}

fn read() -> impl Strategy<Value = ReadOptions> {
    let all = ReadOptions::default;
    let at = |seconds: u64| Timestamp::from_millis(1_700_000_000_000 + 1000 * seconds);
    let text = select(STRINGS)
        .prop_map(|text| serde_json::from_str::<String>(&format!("\"{text}\"")).unwrap());
    let search = prop_oneof![
        4 => query().prop_map(move |query| all().query(query)),
        3 => condition().prop_map(move |condition| all().condition(condition)),
        2 => (text, any::<bool>()).prop_map(move |(text, ignores_case)| {
            let mut search = all().grep(text);
            search.ignore_case = ignores_case;
            search
        }),
        2 => (select(PATHS), 0..6_u64, 1..9_u64).prop_map(move |(path, since, seconds)| {
            let search = all().time(path).until(at(since + seconds));
            if since == 0 { search } else { search.since(at(since)) }
        }),
    ];
    (search, 0..12).prop_map(move |(mut search, variant)| match variant {
        0 => search.descending(true),
        1 => search.last(2),
        2 => search.context(1),
        3 => search.limit(2).descending(true).before(20),
        4 if search.time.is_none() => search.since(at(3)),
        5 => {
            search.utc_offset = Some("+01:00".to_owned());
            search
        }
        _ => search,
    })
}

#[derive(Debug, Clone)]
enum Step {
    Push(Vec<String>),
    Index,
    Merge,
    Trim,
    Recover,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        40 => vec(object(value()), 1..3).prop_map(Step::Push),
        14 => Just(Step::Index),
        1 => Just(Step::Merge),
        1 => Just(Step::Trim),
        1 => Just(Step::Recover),
    ];
    vec(step, 20..70)
}

/// Store `a` is indexed, and store `b` is not.
async fn take(steps: Vec<Step>) -> Rig {
    let mut rig = Rig::with(options()).await;
    for (number, step) in (0..).zip([Step::Push(vec!["{}".to_owned()])].into_iter().chain(steps)) {
        for store in ["a", "b"] {
            match &step {
                Step::Push(records) => {
                    // The noise gives the object the size that the keys need.
                    let noisy = format!("{{\"noise\":{},{}", noise(number, 900), &records[0][1..])
                        .replace(",}", "}");
                    let records = [&[noisy], &records[1..]].concat().join("\n");
                    rig.store
                        .push(store, Records::parse(records).unwrap())
                        .await
                        .unwrap();
                    rig.store.flush(store).await.unwrap();
                }
                Step::Index if store == "a" => drop(rig.store.index(store).await.unwrap()),
                Step::Merge => drop(rig.store.merge(store).await.unwrap()),
                Step::Trim => {
                    let count = rig.store.info(store).await.unwrap().count;
                    rig.store.trim(store, count / 3).await.unwrap();
                }
                Step::Recover if store == "a" => rig = rig.recover(OnLoss::Refuse).await.unwrap().0,
                Step::Index | Step::Recover => {}
            }
        }
        rig.clock.advance(SECOND / 5);
    }
    rig
}

#[test]
fn a_search_with_an_index_finds_what_a_scan_finds() {
    check_searches(8);
}

#[test]
#[ignore = "slow; CI runs it"]
fn slow_test_an_index_finds_what_a_scan_finds_in_more_cases() {
    check_searches(24);
}

fn check_searches(cases: u32) {
    let mut runner = TestRunner::new(ProptestConfig {
        cases: std::env::var("PROPTEST_CASES").map_or(cases, |cases| cases.parse().unwrap()),
        rng_seed: RngSeed::Fixed(5),
        max_shrink_iters: 300,
        failure_persistence: None,
        ..ProptestConfig::default()
    });
    let (with_index, without) = (Meter::default(), Meter::default());
    let outcome = runner.run(&(steps(), vec(read(), 60)), |(steps, reads)| {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime.enable_time().build().unwrap().block_on(async {
            let rig = take(steps).await;
            assert_eq!(rig.store.verify(None).await.unwrap().findings, []);
            for read in reads {
                let scanned = search(&rig.store, "b", read.clone().metered(&without)).await;
                let own = search(&rig.store, "a", read.clone().metered(&with_index)).await;
                assert!(own == scanned, "{read:?}");
                assert!(
                    search(&rig.reader(), "a", read.clone()).await == scanned,
                    "{read:?}"
                );
            }
        });
        Ok(())
    });
    outcome.unwrap();
    let [with_index, without] = [with_index, without].map(|meter| meter.stats().searched);
    assert!(
        3 * with_index < 2 * without,
        "it searched {with_index} records in place of {without}"
    );
}
