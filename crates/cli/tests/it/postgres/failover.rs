//! The primary is lost under load, and its synchronous standby takes over.

use std::{thread, time::Duration};

use super::{
    Database,
    load::{self, pushes_go_on},
    pair::Pair,
};

#[test]
#[ignore = "needs PostgreSQL and MinIO"]
fn every_acknowledged_record_is_there_once_after_a_synchronous_standby_is_promoted() {
    let mut pair = Pair::start();
    let database = Database::on(&pair.url(), "failover");
    load::survives(&database, |_, stores| {
        pushes_go_on(stores);
        pair.cut_replication();
        // Whatever is acknowledged or followed in this time is lost with the primary. It is long
        // enough for the producers to repeat their pushes on other nodes.
        thread::sleep(Duration::from_millis(1500));
        pair.crash_primary();
        pair.promote_standby();
        pushes_go_on(stores);
    });
}
