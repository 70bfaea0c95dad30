//! Runs the election on a Lease.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime};
use kube::{Api, ResourceExt, api::PostParams};
use serde::{Deserialize, Serialize};
use tokio::{sync::watch, time::sleep_until};
use tracing::{debug, info, warn};

use super::{
    NAME,
    calls::{CallError, call_within},
    replicas::Ends,
};
use crate::{
    engine::Authority,
    host::election::{Claim, Election, LEASE, LeaseState, Renewers, Step},
    protocol::OperatorLease,
    server::{Backlog, Registry},
};

const LONGEST_LEASE: &str = "elasticcluster.dev/longest-lease-seconds";
const RENEWERS: &str = "elasticcluster.dev/renewers";
const CALL_DEADLINE: Duration = Duration::from_secs(3);
const RESIGN_DEADLINE: Duration = Duration::from_secs(1);

pub(super) struct Candidate {
    /// Of a client that does not retry: a late success would be taken for a timely one.
    pub api: Api<Lease>,
    pub identity: String,
    pub ends: watch::Receiver<Ends>,
    pub backlog: Backlog,
    pub namespace: String,
    pub address: SocketAddr,
    pub outage_tolerance: Duration,
    /// Has a registry while this replica leads.
    pub registry: watch::Sender<Option<Arc<Registry>>>,
    /// The address of the leader, while that is another replica. It is sent again at each renewal.
    pub leader: watch::Sender<Option<SocketAddr>>,
}

impl Candidate {
    /// Never returns.
    pub async fn run(&self) {
        let mut election =
            Election::new(self.identity.clone(), self.namespace.clone(), self.outage_tolerance, Instant::now());
        let mut lease = None;
        let mut term: Option<(Instant, watch::Sender<Authority>)> = None;
        let mut failing = false;
        loop {
            sleep_until(election.deadline().into()).await;
            let before = lease.as_ref().map(record);
            let result = self.step(&mut election, &mut lease).await;
            match &result {
                Err(error) if error.is_conflict() => debug!("another replica wrote the Lease first"),
                Err(error) if !failing => warn!("the Lease cannot be reached: {error}"),
                _ => {}
            }
            failing = result.is_err();

            self.backlog.last_behind(Instant::now()).into_iter().for_each(|at| election.handle_lag(at));
            let leadership = election.leadership();
            if term.take_if(|(since, _)| leadership.is_none_or(|it| it.term.since != *since)).is_some() {
                warn!("no longer the leader");
                self.close_registry();
            }
            if let Some(leadership) = leadership {
                let (_, authority) = term.get_or_insert_with(|| {
                    info!("leading");
                    let (sender, authority) = watch::channel(leadership.authority);
                    self.registry.send_replace(Some(Arc::new(Registry::new(leadership.term.clone(), authority))));
                    (leadership.term.since, sender)
                });
                authority.send_replace(leadership.authority);
            }
            let held = lease.as_ref().filter(|lease| record(lease).holder.is_some_and(|it| it != self.identity));
            let leader = held
                .and_then(|lease| lease.annotations().get(OperatorLease::ADDRESS)?.parse().ok())
                .filter(|it| *it != self.address);
            if lease.as_ref().map(record) != before {
                self.leader.send_replace(leader);
            }
        }
    }

    /// Stops answering and empties the Lease, so that a standby need not wait for it to run out.
    pub async fn resign(&self) {
        self.close_registry();
        let resignation = async {
            let mut lease = self.api.get(NAME).await?;
            if lease.spec.get_or_insert_default().holder_identity.take().as_ref() == Some(&self.identity) {
                if let Some(mut renewers) = record(&lease).renewers {
                    renewers.remove(&self.identity);
                    list_renewers(&mut lease, renewers);
                }
                self.api.replace(NAME, &PostParams::default(), &lease).await?;
                info!("handed over the Lease");
            }
            Ok(())
        };
        call_within(RESIGN_DEADLINE, resignation)
            .await
            .unwrap_or_else(|error| warn!("handing over the Lease: {error}"));
    }

    fn close_registry(&self) {
        if let Some(registry) = self.registry.send_replace(None) {
            registry.close();
        }
    }

    async fn step(&self, election: &mut Election, lease: &mut Option<Lease>) -> Result<(), CallError> {
        let needed = self.registry.borrow().as_ref().map(|registry| registry.longest_lease()).unwrap_or_default();
        let sent = Instant::now();
        election.handle_proof(|identity| self.ends.borrow().proves_stopped(identity), sent);
        let result = match election.step(needed, sent) {
            Step::Read => call_within(CALL_DEADLINE, self.api.get_opt(NAME)).await.map(|read| {
                election.handle_read(read.as_ref().map(record), Instant::now());
                *lease = read;
            }),
            Step::Write(claim) => call_within(CALL_DEADLINE, self.write(lease.clone(), claim)).await.map(|written| {
                election.handle_written(record(&written), sent, Instant::now());
                *lease = Some(written);
            }),
        };
        result.inspect_err(|_| election.handle_failure(Instant::now()))
    }

    async fn write(&self, lease: Option<Lease>, claim: Claim) -> kube::Result<Lease> {
        let mut lease = lease.unwrap_or_default();
        lease.metadata.name = Some(NAME.into());
        lease.annotations_mut().insert(OperatorLease::ADDRESS.into(), self.address.to_string());
        lease.annotations_mut().insert(LONGEST_LEASE.into(), claim.longest_lease.as_secs().to_string());
        let (spec, now) = (lease.spec.get_or_insert_default(), MicroTime(Timestamp::now()));
        if spec.holder_identity.replace(self.identity.clone()).as_ref() != Some(&self.identity) {
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        spec.renew_time = Some(now);
        spec.lease_duration_seconds = Some(LEASE.as_secs() as i32);
        list_renewers(&mut lease, claim.renewers);
        match claim.over {
            Some(_) => self.api.replace(NAME, &PostParams::default(), &lease).await,
            None => self.api.create(&PostParams::default(), &lease).await,
        }
    }
}

/// The annotation that lists the replicas which may be renewing.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    /// A holder that does not know the annotation leaves it standing, and raises the Lease's own count.
    lease_transitions: Option<i32>,
    milliseconds: BTreeMap<String, u32>,
}

fn transitions(lease: &Lease) -> Option<i32> {
    lease.spec.as_ref()?.lease_transitions
}

fn list_renewers(lease: &mut Lease, renewers: Renewers) {
    let milliseconds = renewers.into_iter().map(|(identity, left)| (identity, left.as_micros().div_ceil(1_000) as u32));
    let listed = Listed { lease_transitions: transitions(lease), milliseconds: milliseconds.collect() };
    lease.annotations_mut().insert(RENEWERS.into(), serde_json::json!(listed).to_string());
}

fn record(lease: &Lease) -> LeaseState {
    let listed = lease.annotations().get(RENEWERS).and_then(|text| serde_json::from_str::<Listed>(text).ok());
    let listed = listed.filter(|it| it.lease_transitions == transitions(lease)).map(|it| it.milliseconds.into_iter());
    let seconds = lease.annotations().get(LONGEST_LEASE).and_then(|seconds| seconds.parse::<u16>().ok());
    LeaseState {
        uid: lease.uid().unwrap_or_default(),
        version: lease.resource_version().unwrap_or_default(),
        holder: lease.spec.as_ref().and_then(|spec| spec.holder_identity.clone()).filter(|holder| !holder.is_empty()),
        longest_lease: Duration::from_secs(seconds.unwrap_or(0).into()),
        renewers: listed
            .map(|all| all.map(|(identity, left)| (identity, Duration::from_millis(left.into()))).collect()),
    }
}
