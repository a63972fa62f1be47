//! Successors, and the writers that they replace.

use std::{sync::Arc, time::Duration};

use bucketlog_s3::Bucket;
use bucketlog_seglog::{NewEntry, TransactionLog};
use bucketlog_slotlog::Options;
use bucketlog_types::ErrorKind;
use futures_util::future::join_all;

use crate::support::{Link, Trouble, append, rest, slot, values};

fn eager() -> Options {
    Options::default().checkpoint_age(Duration::ZERO)
}

#[tokio::test(start_paused = true)]
async fn an_idle_writer_learns_of_its_successor() {
    let link = Arc::<Link>::default();
    let old = link.open().await;
    let new = link.another().open().await;
    rest(1100).await;
    let cause = old.check_current().await.unwrap_err();
    assert!(cause.to_string().contains("taken over"), "{cause}");
    assert!(old.for_each(|_| ()).is_err());
    new.confirm().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_slot_that_is_free_because_it_was_cleaned_away_fences_nobody() {
    let link = Arc::<Link>::default();
    let old = link.try_open(eager()).await.unwrap();
    append(&old, "a").await.unwrap();
    rest(500).await;

    let slow = link.another();
    slow.trouble("put", Trouble::Held);
    let (new, ()) = tokio::join!(slow.open(), async {
        rest(500).await;
        append(&old, "b").await.unwrap();
        append(&old, "c").await.unwrap();
        rest(500).await;
        assert!(link.keys(&slot(1, 1)).await.is_empty());
        slow.mend();
    });
    assert_eq!(values(&new), ["a", "b", "c"]);
    assert!(old.confirm().await.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_put_beyond_the_marker_is_never_answered_or_read_and_is_removed() {
    let link = Arc::<Link>::default();
    let old = link.open().await;
    link.trouble(format!("put {}", slot(1, 0)), Trouble::Held);
    link.trouble("get", Trouble::Held);
    let late = append(&old, "late");
    rest(200).await;
    let beyond = append(&old, "beyond");
    rest(200).await;

    let new = link.another().open().await;
    append(&new, "new").await.unwrap();
    rest(500).await;
    assert!(!link.holds("beyond").await);
    link.mend();
    assert!(late.await.is_err() && beyond.await.is_err());
    assert_eq!(values(&link.another().open().await), ["new"]);
}

#[tokio::test(start_paused = true)]
async fn a_writer_that_wakes_to_checkpoint_and_clean_harms_nobody() {
    for (held, successor) in [
        ("put log/checkpoints", eager()),
        ("list", eager()),
        ("delete", eager()),
        ("put log/checkpoints", Options::default()),
    ] {
        let link = Arc::<Link>::default();
        let old = link.try_open(eager()).await.unwrap();
        link.trouble(held, Trouble::Held);
        link.trouble("get", Trouble::Held);
        append(&old, "old").await.unwrap();
        rest(500).await;
        let new = link.another().try_open(successor).await.unwrap();
        append(&new, "new").await.unwrap();
        rest(500).await;
        link.mend();
        link.trouble("get", Trouble::Held);
        rest(500).await;

        assert!(append(&old, "refused").await.is_err());
        append(&new, "newer").await.unwrap();
        assert_eq!(
            values(&link.another().open().await),
            ["old", "new", "newer"]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn of_several_successors_at_once_one_is_left_and_nothing_is_lost() {
    for stagger in [0, 10, 30, 45, 100] {
        let link = Arc::<Link>::default();
        let old = link.open().await;
        append(&old, "old").await.unwrap();
        let race = (0..4).map(async |number| {
            rest(number * stagger).await;
            let log = link.another().try_open(eager()).await.unwrap();
            let (value, commit) = (number.to_string(), log.submit(&[]));
            let is_stored = commit.is_ok() && append(&log, &value).await.is_ok();
            (log, is_stored.then_some(value))
        });
        let (logs, stored): (Vec<_>, Vec<_>) = join_all(race).await.into_iter().unzip();
        rest(3000).await;
        assert_eq!(logs.iter().filter(|log| log.ending().is_none()).count(), 1);
        let found = values(&link.another().open().await);
        assert!(found[0] == "old" && stored.iter().flatten().all(|value| found.contains(value)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_writer_that_is_faster_than_a_request_is_still_taken_over() {
    for options in [Options::default(), eager()] {
        let link = Arc::<Link>::default();
        let old = link
            .try_open(options.interval(Duration::ZERO))
            .await
            .unwrap();
        let write = async {
            let mut commits = Vec::new();
            while let Ok(commit) = old.submit(&[NewEntry::append(b"k", b"v")]) {
                commits.push(commit);
                rest(2).await;
            }
            join_all(commits).await.into_iter().flatten().count()
        };
        let (committed, new) = tokio::join!(write, async {
            rest(500).await;
            link.another().open().await
        });
        assert!(committed > 200 && values(&new).len() >= committed);
        append(&new, "new").await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_log_that_cannot_be_read_is_refused_by_name_and_keeps_its_writer() {
    type Change = fn(&mut Vec<u8>);
    let checkpoint = format!("log/checkpoints/{0:020}-{0:020}-{1:020}", 0, u64::MAX);
    let cases: [(&str, Change, &str); 6] = [
        (&slot(1, 1), Vec::clear, "is missing"),
        (&slot(0, 0), Vec::clear, "is missing"),
        (&checkpoint, Vec::clear, "is missing"),
        (&slot(1, 1), |bytes| bytes[40] ^= 1, "checksum is wrong"),
        (&slot(1, 1), |bytes| bytes.truncate(20), "has no header"),
        (&slot(1, 1), |bytes| bytes[4] = 3, "format version 3"),
    ];
    for (key, change, complaint) in cases {
        let link = Arc::<Link>::default();
        let old = link.open().await;
        for value in ["a", "b", "c"] {
            append(&old, value).await.unwrap();
        }
        let mut bytes = link.get(key, None).await.unwrap().unwrap().to_vec();
        change(&mut bytes);
        link.delete(&[key.to_owned()]).await.unwrap();
        if !bytes.is_empty() {
            link.put_new(key, bytes.into()).await.unwrap();
        }
        let refusal = link.another().try_open(eager()).await.unwrap_err();
        assert!(refusal.to_string().contains(complaint), "{refusal}");
        append(&old, "d").await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_retired_log_holds_nothing_and_never_opens_again() {
    let link = Arc::<Link>::default();
    let old = link.open().await;
    append(&old, "secret").await.unwrap();
    let new = link.open().await;
    assert!(old.retire().await.is_err(), "only the writer can retire it");

    link.trouble("delete", Trouble::Refused);
    assert!(new.retire().await.is_err());
    for _ in 0..2 {
        let refusal = link.another().try_open(eager()).await.unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::NotFound);
        assert!(!link.holds("secret").await);
    }
}
