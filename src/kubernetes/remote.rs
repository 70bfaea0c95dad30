//! A cluster as a person reaches it: through the API server, with their own rights, whether or not the operator runs.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use axum::http::Request;
use k8s_openapi::api::core::v1::Event;
use kube::{
    Api, Client, Config, ResourceExt,
    api::{DynamicObject, ListParams, Patch, PatchParams},
    config::{KubeConfigOptions, Kubeconfig},
};

use super::{
    NAME, caches,
    calls::{CallError, call, call_within},
    ledger_cache,
};
use crate::{
    engine::{BalanceBy, Record},
    overview::{DatedEvent, EVENTS, Overview},
    protocol::{Mode, Vitals, WRITER_HEADER},
    resource::{Change, ElasticCluster, ElasticClusterLedger, LedgerSpec, is_kubernetes_name},
};

/// The operator may be what is broken, and everything else should still be shown promptly.
const OPERATOR_PATIENCE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Access {
    /// Its namespace [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// The kubeconfig context to use
    #[arg(long)]
    context: Option<String>,
    /// The kubeconfig file to use [default: as kubectl]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

/// What an overview should have beyond the resource.
#[derive(Clone, Copy, Default)]
pub struct Extras<'a> {
    pub ledger: bool,
    pub events: bool,
    /// Whether to ask the operator, and its namespace if that is not the one that the ledger names.
    pub vitals: Option<Option<&'a str>>,
}

pub struct Remote {
    pub(super) client: Client,
    pub namespace: String,
    pub(super) name: String,
}

impl Access {
    /// Every cluster of the namespace, or of all, as far as its status tells.
    pub async fn list(self, all_namespaces: bool) -> Result<Vec<Overview>> {
        let remote = Remote::connect(self, String::new()).await?;
        let clusters = if all_namespaces { Api::all(remote.client.clone()) } else { remote.clusters() };
        let listed = call(clusters.list(&ListParams::default())).await.map_err(|error| remote.explain(error))?;
        Ok(listed.iter().map(|cluster| Overview::new(cluster, None, &BTreeMap::new(), None)).collect())
    }
}

impl Remote {
    pub async fn connect(Access { namespace, context, kubeconfig }: Access, name: String) -> Result<Self> {
        let options = KubeConfigOptions { context, ..Default::default() };
        let config = match kubeconfig {
            Some(file) => Config::from_custom_kubeconfig(Kubeconfig::read_from(file)?, &options).await?,
            None if options.context.is_some() => Config::from_kubeconfig(&options).await?,
            None => Config::infer()
                .await
                .context("finding a Kubernetes cluster (for a run on this machine, add --local)")?,
        };
        let namespace = namespace.unwrap_or(config.default_namespace.clone());
        ensure!(is_kubernetes_name(&namespace), "{namespace:?} cannot be the name of a namespace");
        Ok(Self { client: Client::try_from(config)?, namespace, name })
    }

    pub async fn overview(&self, extras: Extras<'_>) -> Result<Overview> {
        let cluster = self.cluster().await?;
        let mut notes = Vec::new();
        let mut missing = |what: &str, error: anyhow::Error| notes.push(format!("{what}: {error}"));
        // The ledger is read second, so it is at least as new as status.
        let record = if extras.ledger { self.record(&cluster).await } else { Ok(None) };
        let record = record.map_err(|it| missing("only status is shown", it)).unwrap_or_default();
        let (mut vitals, mut events) = (BTreeMap::new(), None);
        let settings = cluster.settings();
        let reports = settings.balance.by == BalanceBy::Load || settings.process.mode == Mode::PerRank;
        if let Some((operator, record)) = extras.vitals.zip(record.as_ref()) {
            let operator = operator.or(record.operator_namespace().filter(|it| is_kubernetes_name(it))).unwrap_or(NAME);
            let stale = "the operator does not answer, so this may be stale";
            match self.vitals(operator, record).await {
                Ok(answer) => vitals = answer,
                Err(CallError::TimedOut) => missing(stale, anyhow!("nothing came within {OPERATOR_PATIENCE:?}")),
                Err(CallError::Refused(it)) if it.code == 404 && it.details.is_some() => missing(
                    "this may be stale",
                    anyhow!("the operator has no Service in the namespace {operator}; see --operator-namespace"),
                ),
                Err(CallError::Refused(it)) if it.code < 500 && reports => {
                    missing("load and progress are not shown", anyhow!(it.message))
                }
                Err(CallError::Refused(it)) if it.code < 500 => {}
                Err(error) => missing(stale, error.into()),
            }
        }
        if extras.events {
            events = self.events(&cluster).await.map_err(|it| missing("events are not shown", it)).ok();
        }
        let mut overview = Overview::new(&cluster, record.as_ref(), &vitals, events);
        overview.notes.extend(notes);
        Ok(overview)
    }

    pub async fn change(&self, change: Change) -> Result<()> {
        let kind = if matches!(change, Change::Checkpoint(_)) { ledger_cache::kind() } else { caches::kind() };
        let objects = Api::<DynamicObject>::namespaced_with(self.client.clone(), &self.namespace, &kind);
        let (params, patch) = (PatchParams::default(), Patch::Merge(change.patch()));
        call(objects.patch(&self.name, &params, &patch)).await.map(drop).map_err(|error| match error {
            CallError::Refused(_) => self.explain(error),
            _ => anyhow!("{}; if the request got through, it still stands", self.explain(error)),
        })
    }

    pub async fn cluster(&self) -> Result<ElasticCluster> {
        call(self.clusters().get(&self.name)).await.map_err(|error| self.explain(error))
    }

    pub async fn record(&self, cluster: &ElasticCluster) -> Result<Option<Record>> {
        Ok(self.ledger(cluster.uid()).await?.map(|ledger| ledger.record()).transpose()?.flatten())
    }

    /// That of the resource with this UID. A deleted namesake's may still be there.
    pub(super) async fn ledger(&self, owner: Option<String>) -> Result<Option<LedgerSpec>> {
        let ledgers = Api::<ElasticClusterLedger>::namespaced(self.client.clone(), &self.namespace);
        let ledger = call(ledgers.get_opt(&self.name)).await?;
        Ok(ledger.filter(|it| it.owner_references().iter().all(|it| Some(&it.uid) == owner.as_ref())).map(|it| it.spec))
    }

    async fn vitals(&self, operator: &str, record: &Record) -> Result<BTreeMap<String, Vitals>, CallError> {
        let Self { client, namespace, name } = self;
        let proxy = format!("/api/v1/namespaces/{operator}/services/https:{NAME}:https/proxy");
        let request = Request::get(format!("{proxy}/v1/namespaces/{namespace}/clusters/{name}/vitals"));
        let request = request.header(WRITER_HEADER, record.writer()).body(Vec::new());
        call_within(OPERATOR_PATIENCE, async { client.request(request.map_err(kube::Error::HttpError)?).await }).await
    }

    async fn events(&self, cluster: &ElasticCluster) -> Result<Vec<DatedEvent>> {
        let own = ListParams::default().fields(&format!("involvedObject.uid={}", cluster.uid().context("no UID")?));
        let listed = call(Api::<Event>::namespaced(self.client.clone(), &self.namespace).list(&own)).await?;
        let date = |event: Event| {
            let time = event.event_time.map(|it| it.0).or(event.last_timestamp.map(|it| it.0))?;
            Some(DatedEvent { time, severity: event.type_?, reason: event.reason?, message: event.message? })
        };
        let mut events: Vec<_> = listed.into_iter().filter_map(date).collect();
        events.sort_by_key(|event| event.time);
        Ok(events.split_off(events.len().saturating_sub(EVENTS)))
    }

    fn clusters(&self) -> Api<ElasticCluster> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    pub(super) fn explain(&self, error: CallError) -> anyhow::Error {
        match error {
            // The API server names a missing object, but not a missing kind.
            CallError::Refused(it) if it.code == 404 && it.details.as_ref().is_none_or(|it| it.name.is_empty()) => {
                anyhow!("this Kubernetes cluster knows no ElasticClusters: install the operator's chart first")
            }
            error if error.is_not_found() => anyhow!("{error} in the namespace {}", self.namespace),
            CallError::Failed(error) => anyhow!("asking the API server: {}", crate::http::root_cause(&error)),
            other => other.into(),
        }
    }
}
