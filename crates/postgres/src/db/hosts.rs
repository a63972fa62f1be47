//! Finding the one of a URL's hosts that takes writes.
//!
//! The driver can try several, but it waits for good for one that accepts a connection and then hangs.
//! So it is given one address at a time.

use std::{
    io,
    net::IpAddr,
    path::PathBuf,
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use rand::seq::SliceRandom;
use tokio::{net::lookup_host, time::timeout};
use tokio_postgres::{
    Client, Config, Connection, Socket,
    config::{self, LoadBalanceHosts, SslMode},
    tls::MakeTlsConnect,
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::failure::Failure;

const DEFAULT_PORT: u16 = 5432;

/// How long a host has to itself, unless the URL has a `connect_timeout`.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

type TlsStream = <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream;
type Connected = (Client, Connection<Socket, TlsStream>);

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Host {
    Tcp {
        /// What the certificate must name.
        name: String,
        /// Without one, the name is looked up.
        address: Option<IpAddr>,
        port: u16,
    },
    Unix {
        folder: PathBuf,
        port: u16,
    },
}

impl Host {
    /// Pairs the hosts, addresses and ports of `config`, or gives `None` if their numbers differ.
    pub fn all_of(config: &Config) -> Option<Vec<Self>> {
        let (hosts, addresses) = (config.get_hosts(), config.get_hostaddrs());
        let count = hosts.len().max(addresses.len());
        let host = |place: usize| {
            let port = match config.get_ports() {
                [] => DEFAULT_PORT,
                &[port] => port,
                ports => *ports.get(place).filter(|_| ports.len() == count)?,
            };
            let address = addresses.get(place).copied();
            let name = match (hosts.get(place), address) {
                (Some(config::Host::Tcp(name)), _) => name.clone(),
                (Some(config::Host::Unix(folder)), None) => {
                    let folder = folder.clone();
                    return Some(Self::Unix { folder, port });
                }
                (_, address) => address?.to_string(),
            };
            Some(Self::Tcp {
                name,
                address,
                port,
            })
        };
        let are_paired = hosts.is_empty() || addresses.is_empty() || hosts.len() == addresses.len();
        are_paired.then(|| (0..count).map(host).collect())?
    }
}

pub(super) struct Hosts {
    hosts: Vec<Host>,
    /// Names no host.
    config: Config,
    tls: MakeRustlsConnect,
    /// How long all the attempts together are given.
    timeout: Duration,
    /// The place of the host that answered last. It is tried first, so that one which hangs does not
    /// hold up every new connection.
    latest: AtomicUsize,
}

impl Hosts {
    pub fn new(
        hosts: Vec<Host>,
        mut config: Config,
        tls: MakeRustlsConnect,
        timeout: Duration,
    ) -> Self {
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(CONNECT_TIMEOUT);
        }
        let latest = AtomicUsize::new(0);
        Self {
            hosts,
            config,
            tls,
            timeout,
            latest,
        }
    }

    pub async fn connect(&self) -> Result<Connected, Failure> {
        let mut hosts = Vec::from_iter(self.hosts.iter().enumerate());
        hosts.rotate_left(self.latest.load(Ordering::Relaxed));
        let attempt = |(place, host)| async move {
            let connected = self.connect_to(host).await?;
            self.latest.store(place, Ordering::Relaxed);
            Ok(connected)
        };
        self.first_to_connect(hosts, attempt).await
    }

    async fn connect_to(&self, host: &Host) -> Result<Connected, Failure> {
        let mut config = self.config.clone();
        let (name, address, port) = match host {
            Host::Tcp {
                name,
                address,
                port,
            } => (name, *address, *port),
            Host::Unix { folder, port } => {
                // The server offers no TLS on its socket, and libpq asks for none in any mode.
                config
                    .host_path(folder)
                    .port(*port)
                    .ssl_mode(SslMode::Disable);
                return self.connect_with(config).await;
            }
        };
        let addresses = match address {
            Some(address) => vec![address],
            None => {
                let found = lookup_host((name.as_str(), port)).await;
                Vec::from_iter(found.map_err(Failure::Resolving)?.map(|found| found.ip()))
            }
        };
        config.host(name).port(port);
        let attempt = |address| {
            let mut config = config.clone();
            config.hostaddr(address);
            self.connect_with(config)
        };
        self.first_to_connect(addresses, attempt).await
    }

    async fn connect_with(&self, config: Config) -> Result<Connected, Failure> {
        let connected = config.connect(self.tls.clone()).await;
        connected.map_err(Failure::Connecting)
    }

    /// Begins the next attempt when one fails, or has had its turn. A slow one goes on meanwhile, since
    /// it may be a busy primary, and the others its standbys.
    async fn first_to_connect<T, F: Future<Output = Result<Connected, Failure>>>(
        &self,
        mut candidates: Vec<T>,
        attempt: impl Fn(T) -> F,
    ) -> Result<Connected, Failure> {
        if self.config.get_load_balance_hosts() == LoadBalanceHosts::Random {
            candidates.shuffle(&mut rand::rng());
        }
        let share = self.timeout / u32::try_from(candidates.len().max(1)).unwrap_or(u32::MAX);
        let turn = (self.config.get_connect_timeout()).map_or(share, |&turn| turn.min(share));
        let (mut waiting, mut running) = (candidates.into_iter(), FuturesUnordered::new());
        let mut last_failure = Failure::Resolving(io::ErrorKind::NotFound.into());
        loop {
            running.extend(waiting.next().map(&attempt));
            match timeout(turn, running.next()).await {
                Ok(Some(Ok(connected))) => return Ok(connected),
                Ok(Some(Err(failure))) => last_failure = failure,
                Ok(None) => return Err(last_failure),
                Err(_) => {}
            }
        }
    }
}
