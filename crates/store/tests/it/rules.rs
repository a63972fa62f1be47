//! Settings for each store.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use bucketlog::{
    Codec, ErrorKind, Offset, Options, Pattern, Result, Rule, TableProgress, async_trait,
    bucket::Bucket, buffer::StoreState,
};

use crate::rig::{Rig, SECOND, key, lines};

pub fn rule(pattern: &str) -> Rule {
    Rule::new(pattern.parse().unwrap())
}

async fn of_each<const N: usize>(
    rig: &Rig,
    stores: [&str; N],
    figure: fn(bucketlog::StoreInfo) -> u64,
) -> Vec<u64> {
    let mut figures = Vec::new();
    for store in stores {
        figures.push(figure(rig.store.info(store).await.unwrap()));
    }
    figures
}

#[test]
fn a_pattern_stands_for_whole_names_and_one_that_can_match_none_is_refused() {
    for (pattern, store, matches) in [
        ("*", "a", true),
        ("debug-*", "debug-", true),
        ("debug-*", "no-debug-x", false),
        ("*.eu.*", "web.eu.1", true),
        ("audit", "audit-2", false),
        ("a.c", "abc", false),
    ] {
        assert_eq!(pattern.parse::<Pattern>().unwrap().matches(store), matches);
    }
    for never in ["", "Debug-*", "debug-?", "a b", "-*", "logs/*"] {
        assert_eq!(
            never.parse::<Pattern>().unwrap_err().kind(),
            ErrorKind::InvalidInput
        );
    }
}

#[tokio::test]
async fn for_each_setting_the_first_rule_that_matches_and_sets_it_holds() {
    let options = (Options::default().timer(false))
        .rule(rule("z-plain").codec(Codec::Snappy))
        .rule(rule("z*").codec(Codec::Zstd).flush_age(SECOND));
    let rig = Rig::with(options).await;
    let zstd = [0x28, 0xB5, 0x2F, 0xFD];
    for (store, is_zstd) in [("z", true), ("z-plain", false), ("other", false)] {
        // Large enough to be compressed at its push.
        rig.push(store, 0..9000).await;
        rig.store.flush(store).await.unwrap();
        let object = rig.bucket.get(&key(store, 1, 0..9000), None).await.unwrap();
        assert_eq!(object.unwrap().starts_with(&zstd), is_zstd, "{store}");
        assert_eq!(rig.read(store).await, lines(0..9000));
    }
    let shown = rig.store.info("z-plain").await.unwrap().rules;
    assert_eq!(
        (shown.codec, shown.flush_age),
        (Some(Codec::Snappy), Some(SECOND))
    );
    assert!(rig.store.info("other").await.unwrap().rules.is_empty());
}

#[tokio::test(start_paused = true)]
async fn each_store_is_flushed_and_trimmed_at_its_own_age() {
    let options = (Options::default()
        .flush_age(10 * SECOND)
        .retain(100 * SECOND))
    .rule(rule("quick").flush_age(2 * SECOND).retain(40 * SECOND))
    .rule(rule("slow").flush_age(20 * SECOND).retain(Duration::MAX));
    let (rig, stores) = (Rig::with(options).await, ["quick", "usual", "slow"]);
    for store in stores {
        rig.push(store, 0..5).await;
    }
    for (seconds, persisted) in [(4, [5, 0, 0]), (8, [5, 5, 0]), (10, [5, 5, 5])] {
        rig.wait(seconds).await;
        assert_eq!(
            of_each(&rig, stores, |info| info.persisted).await,
            persisted
        );
    }
    for (seconds, first) in [(25, [5, 0, 0]), (60, [5, 5, 0]), (500, [5, 5, 0])] {
        rig.wait(seconds).await;
        assert_eq!(
            of_each(&rig, stores, |info| info.first_offset.get()).await,
            first
        );
    }
}

#[tokio::test(start_paused = true)]
async fn new_rules_hold_at_once_and_bad_ones_leave_the_old() {
    let rig = Rig::with(Options::default()).await;
    rig.push("a", 0..5).await;
    rig.store.flush("a").await.unwrap();
    rig.wait(5).await;
    rig.store.set_rules([rule("*").retain(2 * SECOND)]).unwrap();
    rig.wait(1).await;
    assert_eq!(rig.store.info("a").await.unwrap().first_offset.get(), 5);

    let refusal = rig.store.set_rules([rule("*").retain(Duration::ZERO)]);
    assert_eq!(refusal.unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(rig.store.rules("a").unwrap().retain, Some(2 * SECOND));
}

#[derive(Debug, Default)]
pub struct Table(pub AtomicU64);

#[async_trait]
impl TableProgress for Table {
    async fn end(&self, address: &str, state: &StoreState) -> Result<Offset> {
        assert_eq!((address, state.name.as_str()), ("lake", "a"));
        Ok(self.0.load(Ordering::Relaxed).into())
    }
}

#[tokio::test]
async fn retention_waits_for_the_table_and_drops_nothing_if_it_cannot_ask() {
    let options = Options::default().timer(false);
    let options = options.rule(rule("a").retain(SECOND).table("lake"));
    let table = Arc::new(Table::default());
    for can_ask in [false, true] {
        let options = match can_ask {
            true => options.clone().tables(table.clone()),
            false => options.clone(),
        };
        let rig = Rig::with(options).await;
        rig.push("a", 0..10).await;
        rig.store.flush("a").await.unwrap();
        rig.clock.advance(9 * SECOND);
        for end in [0, 4, 10] {
            table.0.store(end, Ordering::Relaxed);
            rig.store.tick().await.unwrap();
            let first = rig.store.info("a").await.unwrap().first_offset.get();
            assert_eq!(first, if can_ask { end } else { 0 });
        }
        assert_eq!(rig.store.status().await.unwrap().failure.is_none(), can_ask);
    }
}

#[test]
fn rules_come_back_from_text_and_from_a_form_that_goes_by_position() {
    let text = r#"{"retain_ms":1000,"merge":true}"#;
    let rules: bucketlog::StoreRules = serde_json::from_str(text).unwrap();
    assert_eq!(serde_json::to_string(&rules).unwrap(), text);
    let bytes = postcard::to_stdvec(&rules).unwrap();
    assert_eq!(postcard::from_bytes(&bytes), Ok(rules));
}
