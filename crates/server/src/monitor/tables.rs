//! How far tables are behind. Only so many get a series of their own.

use bucketlog::TableLag;
use prometheus_client::{
    metrics::{
        family::Family,
        gauge::{ConstGauge, Gauge},
    },
    registry::Registry,
};

/// The first by name, so that the series stay the same from one scrape to the next.
const MAX_SERIES: usize = 1000;

/// Adds the tables' metrics. Those without labels cover every table.
pub(super) fn register(tables: &[TableLag], registry: &mut Registry) {
    let records = |table: &TableLag| i64::try_from(table.records).unwrap_or(i64::MAX);
    let lags = Family::<[(&str, String); 1], Gauge>::default();
    for table in tables.iter().take(MAX_SERIES) {
        let label = [("store", table.store.to_string())];
        lags.get_or_create(&label).set(records(table));
    }
    let help = "Persisted records that a store's table does not have yet";
    registry.register("table_lag_records", help, lags);
    let most = tables.iter().map(records).max().unwrap_or(0);
    let help = "The largest lag of any table";
    registry.register("table_max_lag_records", help, ConstGauge::new(most));
    let failing = tables.iter().filter(|table| table.failing).count() as i64;
    let help = "Tables whose last update has failed";
    registry.register("failing_tables", help, ConstGauge::new(failing));
}
