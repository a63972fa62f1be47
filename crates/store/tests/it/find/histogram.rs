//! Counting records over time.

use bucketlog::{Clock, ErrorKind, Histogram, HistogramOptions, Timestamp};

use super::{tick_through, tick_through_next_year};
use crate::rig::{Rig, SECOND, key};

async fn count(rig: &Rig, options: HistogramOptions) -> Histogram {
    rig.store.histogram("a", options).await.unwrap()
}

/// The counts in the stretches of `found`, had one record been pushed at each of these seconds.
fn exact(found: &Histogram, start: Timestamp, seconds: std::ops::Range<u32>) -> Histogram {
    let mut expected = found.clone();
    expected.counts.fill(0);
    expected.estimated = 0;
    for second in seconds {
        let after = (start + second * SECOND).as_millis() - found.start.as_millis();
        expected.counts[(after / found.step_ms) as usize] += 1;
    }
    expected
}

#[tokio::test]
async fn counts_are_exact_over_objects_and_the_buffer_and_after_a_merge_and_a_trim() {
    let rig = Rig::new().await;
    rig.push("a", 0..0).await;
    assert!(
        count(&rig, HistogramOptions::default())
            .await
            .counts
            .is_empty()
    );
    rig.clock.advance(1000 * SECOND);
    let start = rig.clock.now();
    tick_through(&rig, 0..140, 7).await;
    tick_through(&rig, 140..200, 1000).await;
    let all = count(&rig, HistogramOptions::default()).await;
    assert_eq!((all.step_ms, &all), (5000, &exact(&all, start, 0..200)));

    let part = HistogramOptions::default().since(start + 33 * SECOND);
    let part = count(&rig, part.until(start + 171 * SECOND).bins(9)).await;
    assert!(part.counts.len() <= 9);
    assert_eq!(part, exact(&part, start, 33..171));

    assert!(rig.store.merge("a").await.unwrap().removed > 0);
    assert_eq!(count(&rig, HistogramOptions::default()).await, all);
    for first in [52, 180] {
        rig.store.trim("a", u64::from(first)).await.unwrap();
        let rest = count(&rig, HistogramOptions::default()).await;
        assert!(rest.counts[0] > 0);
        assert_eq!(rest, exact(&rest, start, first..200));
    }
}

#[tokio::test]
async fn many_objects_take_few_requests_and_the_estimate_loses_no_record() {
    let rig = Rig::new().await;
    tick_through(&rig, 0..900, 3).await;
    rig.gates.gets.lock().clear();
    let found = count(&rig, HistogramOptions::default().bins(200)).await;
    assert_eq!(rig.gates.gets.lock().len(), 33);
    assert_eq!(found.counts.iter().sum::<u64>(), 900);
    assert!(found.estimated > 0 && found.counts.iter().all(|count| *count <= 7));
}

#[tokio::test]
async fn a_missing_object_is_estimated_and_a_step_of_the_clock_loses_no_record() {
    let rig = Rig::new().await;
    tick_through(&rig, 0..30, 10).await;
    rig.take_object(&key("a", 1, 10..20)).await;
    let found = count(&rig, HistogramOptions::default()).await;
    assert_eq!(
        (found.counts.iter().sum::<u64>(), found.estimated),
        (30, 10)
    );
    tick_through_next_year(&rig, 30..45, 10).await;
    tick_through(&rig, 45..65, 10).await;
    let found = count(&rig, HistogramOptions::default()).await;
    assert_eq!(found.counts.iter().sum::<u64>(), 65);
}

#[tokio::test]
async fn any_period_is_answered_and_a_wrong_number_of_bins_is_refused() {
    let rig = Rig::new().await;
    tick_through(&rig, 0..5, 3).await;
    let (zero, end) = (Timestamp::default(), Timestamp::from_millis(u64::MAX));
    let two = || HistogramOptions::default().bins(2);
    for (since, until, records) in [(zero, end, 5), (end, zero, 0), (zero, zero, 0)] {
        let found = count(&rig, two().since(since).until(until)).await;
        assert!(found.counts.len() <= 2 && found.counts.iter().sum::<u64>() == records);
    }
    for bins in [0, 1, 1001] {
        let refusal = rig
            .store
            .histogram("a", two().bins(bins))
            .await
            .unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::InvalidInput);
    }
}
