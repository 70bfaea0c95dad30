//! Starts the operator's tasks, and ends the process when one of them does.

use std::{
    net::{IpAddr, SocketAddr},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use axum::middleware;
use futures::{FutureExt, future::select_all};
use kube::{Api, Client, Config};
use tokio::{
    runtime::{Builder, Runtime},
    sync::watch,
    task::JoinSet,
    time::{sleep, timeout},
};
use tracing::info;

use super::{
    authority::Authority,
    calls::impatient_client,
    candidate::Candidate,
    certificates::{Certificates, Source},
    forwarding::Forwarder,
    identity::ServiceAccounts,
    listeners,
    pod_template::AgentSource,
    replicas,
    standby::{self, Standby},
    watches,
};
use crate::{
    engine::CROWD,
    http::keep_connection,
    server::{self, Backlog, Registry},
    signals::Shutdown,
};

/// Lets the last answers leave, which send the agents to another replica.
const LINGER: Duration = Duration::from_millis(300);
/// In an upgrade the next leader may be seconds old. A crowd's agents take up to half of this to dial it, and the rest
/// is for handshakes that queue. The chart's grace period must be longer.
const CROWD_NOTICE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    /// The operator's own namespace, which holds its Lease and its CA
    #[arg(long, env = "EC_NAMESPACE")]
    namespace: String,
    /// This replica's name in the Lease
    #[arg(long, env = "EC_POD_NAME")]
    pod_name: String,
    /// Its pod's UID, by which its successor finds proof that it has stopped
    #[arg(long, env = "EC_POD_UID")]
    pod_uid: Option<String>,
    /// The address at which agents and the other replicas reach this one
    #[arg(long, env = "EC_POD_IP")]
    pod_ip: IpAddr,
    /// Where to serve the coordination API, with TLS
    #[arg(long, default_value = "[::]:8443")]
    listen: SocketAddr,
    /// Where to serve /healthz, /readyz and /metrics
    #[arg(long, default_value = "[::]:8080")]
    health_listen: SocketAddr,
    #[command(flatten)]
    agent: AgentSource,
    /// The namespaces to serve [default: all]
    #[arg(long, value_delimiter = ',')]
    watch_namespaces: Vec<String>,
    /// A directory with tls.crt, tls.key and ca.crt, to use instead of the operator's own CA
    #[arg(long)]
    tls_dir: Option<PathBuf>,
    /// How long the old and the new CA of a rotation are both trusted before the new one signs, and again after
    #[arg(long, default_value_t = 3_600, value_parser = clap::value_parser!(u64).range(1..=604_800))]
    ca_overlap_seconds: u64,
    /// How long a leader that cannot reach the API server goes on renewing leases
    #[arg(long, default_value_t = 120, value_parser = clap::value_parser!(u64).range(4..=3_600))]
    outage_tolerance_seconds: u64,
}

impl Options {
    /// Each watched namespace, or `None` for all.
    fn scopes(&self) -> Vec<Option<String>> {
        if self.watch_namespaces.is_empty() {
            vec![None]
        } else {
            self.watch_namespaces.iter().cloned().map(Some).collect()
        }
    }
}

pub async fn run(options: Options) -> Result<()> {
    let config = Config::infer().await?;
    let (client, impatient) = (Client::try_from(config.clone())?, impatient_client(config.clone())?);
    let (namespace, url) = (&options.namespace, &options.agent.url);
    let host = url.host_str().filter(|_| url.scheme() == "https").context("--url must be an https address")?;
    let source = match options.tls_dir.clone() {
        Some(directory) => Source::Directory(directory),
        None => {
            let overlap = Duration::from_secs(options.ca_overlap_seconds);
            let authority = Authority::load(client.clone(), namespace, options.scopes(), overlap).await?;
            Source::Own { authority: authority.into(), host: host.into() }
        }
    };
    let mut certificates = Certificates::load(source)?;
    let identity =
        ServiceAccounts::load(client.clone(), config.clone()).await.context("fetching the API server's keys")?;

    let address = SocketAddr::new(options.pod_ip, options.listen.port());
    // The election has a thread and a connection of its own, or a leader would lose the Lease just by being busy.
    let aside = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let aside = scopeguard::guard(aside, Runtime::shutdown_background);
    let (ends, backlog) = (watch::Sender::default(), Backlog::default());
    let candidate = Arc::new(Candidate {
        api: Api::namespaced(aside.spawn(async { impatient_client(config) }).await??, namespace),
        identity: replicas::identity(&options.pod_name, options.pod_uid.as_deref()),
        ends: ends.subscribe(),
        backlog: backlog.clone(),
        namespace: namespace.clone(),
        address,
        outage_tolerance: Duration::from_secs(options.outage_tolerance_seconds),
        registry: watch::Sender::new(None),
        leader: watch::Sender::new(None),
    });
    let (registry, ca) = (candidate.registry.subscribe(), certificates.ca.subscribe());
    let replicas = watch::Sender::new([address.to_string()].into());
    let forwarder = Forwarder::new(url.clone(), candidate.leader.subscribe(), ca.clone());
    let standby = Standby::new(registry.clone(), forwarder, identity.clone());
    let api = server::Api::new(registry.clone(), replicas.subscribe(), identity.clone(), backlog.clone());
    let routes = server::router(api.clone())
        .layer(middleware::from_fn_with_state(standby, standby::receive))
        .layer(middleware::from_fn(keep_connection));

    let api = listeners::serve_api(
        options.listen,
        server::with_streams(api, routes),
        certificates.server.clone(),
        backlog.clone(),
    )?;
    let probes = listeners::serve_probes(options.health_listen, registry.clone())?;
    info!("serving on {}", options.listen);

    let mut shutdown = Shutdown::listen()?;
    let asked_to_stop = async {
        shutdown.requested().await;
        if candidate.registry.borrow().as_ref().is_some_and(|registry| registry.workers() >= CROWD) {
            info!("leading for {CROWD_NOTICE:?} more, while the workers connect to the other replicas");
            let _ = timeout(CROWD_NOTICE, shutdown.requested()).await;
        }
    };
    let mut tasks = JoinSet::new();
    tasks.spawn(api.map(|ended| format!("the API: {ended:?}")));
    tasks.spawn(probes.map(|ended| format!("the probes: {ended:?}")));
    tasks.spawn(backlog.measure().map(|()| "the backlog's probe".into()));
    tasks.spawn(identity.refresh().map(|()| "key refresh".into()));
    tasks.spawn(
        replicas::follow(Api::namespaced(client.clone(), namespace), address, replicas, ends)
            .map(|()| "the replicas' watch".into()),
    );
    tasks.spawn(lead(client, impatient, options, registry, ca).map(|()| "the controller".into()));
    let standing = candidate.clone();
    let mut election = aside.spawn(async move { standing.run().await });
    tokio::select! {
        _ = &mut election => bail!("the election has stopped"),
        Some(ended) = tasks.join_next() => bail!("a task has stopped: {}", ended?),
        never = certificates.renew() => never,
        () = asked_to_stop => info!("shutting down"),
    }
    // It must have ended, or it could take the Lease again.
    election.abort();
    let _ = election.await;
    candidate.resign().await;
    tokio::join!(sleep(LINGER), certificates.close());
    Ok(())
}

/// Runs the controllers during each term as the leader. They start from fresh lists, and leave nothing behind.
async fn lead(
    client: Client,
    impatient: Client,
    options: Options,
    mut registry: watch::Receiver<Option<Arc<Registry>>>,
    ca: watch::Receiver<Arc<str>>,
) {
    let scopes = options.scopes();
    while let Ok(Some(current)) = registry.wait_for(Option::is_some).await.map(|registry| registry.clone()) {
        let watch = |scope| {
            watches::run(client.clone(), impatient.clone(), scope, current.clone(), options.agent.clone(), ca.clone())
                .boxed()
        };
        let controllers: Vec<_> = scopes.iter().cloned().map(watch).collect();
        tokio::select! {
            _ = select_all(controllers) => return,
            _ = registry.changed() => {}
        }
    }
}
