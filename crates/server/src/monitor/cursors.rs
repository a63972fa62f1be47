//! How far cursors are behind. Users choose their names, so only so many get a series of their own.

use bucketlog::{Result, SequentialStore};
use prometheus_client::{
    metrics::{
        family::Family,
        gauge::{ConstGauge, Gauge},
    },
    registry::Registry,
};

/// The first by name, so that the series stay the same from one scrape to the next.
const MAX_SERIES: i64 = 1000;

const STORES_IN_A_PAGE: usize = 200;

/// Adds the cursors' metrics. Those without labels cover every cursor.
pub(super) async fn register(store: &SequentialStore, registry: &mut Registry) -> Result<()> {
    let lags = Family::<[(&str, String); 2], Gauge>::default();
    let (mut cursors, mut most_lag, mut trimmed, mut after) = (0, 0, 0, None);
    loop {
        let page = store
            .list_cursors(after.as_deref(), STORES_IN_A_PAGE)
            .await?;
        for of_store in &page {
            for cursor in &of_store.cursors {
                let lag = i64::try_from(cursor.lag).unwrap_or(i64::MAX);
                if cursors < MAX_SERIES {
                    // Names hold nothing that a label would have to escape.
                    let labels = [
                        ("store", of_store.store.to_string()),
                        ("cursor", cursor.name.to_string()),
                    ];
                    lags.get_or_create(&labels).set(lag);
                }
                cursors += 1;
                most_lag = lag.max(most_lag);
                trimmed += i64::from(cursor.offset < of_store.first_offset);
            }
        }
        after = (page.get(STORES_IN_A_PAGE - 1)).map(|last| last.store.clone());
        if after.is_none() {
            break;
        }
    }
    registry.register(
        "cursor_lag_records",
        "Records from a cursor to its store's end",
        lags,
    );
    for (name, help, value) in [
        ("cursors", "Cursors of all stores", cursors),
        (
            "cursor_max_lag_records",
            "The largest lag of any cursor",
            most_lag,
        ),
        ("trimmed_cursors", "Cursors that a trim has passed", trimmed),
    ] {
        registry.register(name, help, ConstGauge::new(value));
    }
    Ok(())
}
