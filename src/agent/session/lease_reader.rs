//! Reading the operator's Lease from the API server, as the pod's own service account.

use std::{
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use anyhow::{Context, Result};
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, Client, Config, ResourceExt};
use tokio::{sync::OnceCell, time::timeout};
use tracing::{debug, info, warn};

use super::{LeaseRead, Sighting, resolver::Resolver};
use crate::protocol::OperatorLease;

const DEADLINE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct LeaseReader {
    /// Most agents never need one.
    client: OnceCell<Option<Client>>,
}

impl LeaseReader {
    pub async fn read(&self, read: &LeaseRead) -> Option<Sighting> {
        let client = self.client.get_or_init(async || {
            info!("no operator replica answers, so the lease is kept for as long as the API server shows no leader");
            connect().await.inspect_err(|error| warn!("the lease cannot be kept without the operator: {error}")).ok()
        });
        let leases = Api::<Lease>::namespaced(client.await.clone()?, &read.lease.namespace);
        let lease = timeout(DEADLINE, leases.get(OperatorLease::NAME)).await.ok()?;
        let lease = lease.inspect_err(|error| debug!("reading the operator's Lease: {error}")).ok()?;
        let held = lease.spec.as_ref()?.holder_identity.as_ref().is_some_and(|holder| !holder.is_empty());
        let address = lease.annotations().get(OperatorLease::ADDRESS).filter(|_| held).cloned();
        Some(Sighting { uid: lease.uid()?, version: lease.resource_version()?, held, address })
    }
}

async fn connect() -> Result<Client> {
    let mut config = Config::incluster()?;
    (config.default_retry, config.proxy_url) = (false, None);
    let host = config.cluster_url.host().unwrap_or_default().to_owned();
    if host.trim_matches(['[', ']']).parse::<IpAddr>().is_err() {
        let ip = *Resolver::default().lookup(&host).await?.first().context("the API server has no address")?;
        let address = SocketAddr::new(ip, config.cluster_url.port_u16().unwrap_or(443));
        (config.cluster_url, config.tls_server_name) = (format!("https://{address}").parse()?, Some(host));
    }
    Ok(config.try_into()?)
}
