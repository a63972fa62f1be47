//! Whose a session on the server is, and so where its settings may be kept.

use std::time::Duration;

use postgres_protocol::escape::escape_literal;

/// The server ends a transaction whose node is silent for this long, so a node that is paused or cut
/// off holds up the others no longer.
pub(super) const STALL_LIMIT: Duration = Duration::from_secs(3);

/// These win over the server's, the database's, the user's and the URL's.
///
/// The tables are queues, whose statistics are always out of date, and every statement walks an
/// index. So each is planned without its values, and never as if its table were still empty.
const SETTINGS: &[&str] = &[
    // Unless it is named, `pg_temp` comes first, and in a borrowed session it may hold any table.
    "search_path = bucketlog, pg_temp",
    // The level that is configured, and not one that an earlier borrower chose. `off` is raised below.
    "synchronous_commit = DEFAULT",
    "plan_cache_mode = force_generic_plan",
    "enable_seqscan = off",
    "enable_bitmapscan = off",
    "enable_hashjoin = off",
    "enable_mergejoin = off",
    "max_parallel_workers_per_gather = 0",
    "jit = off",
];

/// Gives the application's name, if the server had it from the packet that opened the session.
///
/// That shows a session which was opened for this connection. A pooler opens its sessions for no client
/// in particular, and hands on a client's name by `SET` or not at all.
pub(super) const OPENED_FOR: &str = "
    SELECT setting FROM pg_catalog.pg_settings WHERE name = 'application_name' AND source = 'client'";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Session {
    /// It lasts as long as the connection, and keeps settings, prepared statements and a `LISTEN`.
    Own,
    /// A pooler lends one for each transaction, and then to other applications. Nothing is left in it,
    /// and nothing in it is relied on.
    Borrowed,
}

impl Session {
    /// What a new connection runs once.
    pub fn setup(self, timeout: Duration) -> String {
        match self {
            Self::Own => format!(
                "SET default_transaction_isolation = 'read committed';
                 SET tcp_keepalives_idle = 60;
                 SET tcp_user_timeout = 60000;
                 {}",
                self.settings(timeout)
            ),
            // PgBouncer would set the name in each session that it lends us, and leave it there for a
            // next client that has none.
            Self::Borrowed => "RESET application_name".to_owned(),
        }
    }

    /// What begins each transaction.
    pub fn begin(self, timeout: Duration, application_name: &str) -> String {
        match self {
            Self::Own => "BEGIN".to_owned(),
            Self::Borrowed => format!(
                "BEGIN; SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
                 SET LOCAL application_name = {}; {}",
                escape_literal(application_name),
                self.settings(timeout)
            ),
        }
    }

    fn settings(self, timeout: Duration) -> String {
        let is_local = self == Self::Borrowed;
        let set = if is_local { "SET LOCAL" } else { "SET" };
        let fixed = String::from_iter(SETTINGS.iter().map(|setting| format!("{set} {setting}; ")));
        format!(
            "{fixed}{set} statement_timeout = {}; {set} idle_in_transaction_session_timeout = {};
             SELECT set_config('synchronous_commit',
                 replace(current_setting('synchronous_commit'), 'off', 'on'), {is_local})",
            timeout.as_millis().min(i32::MAX as u128),
            STALL_LIMIT.as_millis(),
        )
    }
}
