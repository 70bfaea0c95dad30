//! The cluster that a command for people is about, on Kubernetes or under `local`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use jiff::Timestamp;

use crate::{
    engine::Record,
    kubernetes::{self, Extras},
    local,
    logs::{Lines, Source},
    overview::Overview,
    resource::{Change, is_kubernetes_name},
};

#[derive(clap::Args)]
pub(super) struct Address {
    /// The name of the ElasticCluster
    #[arg(value_parser = name)]
    pub name: String,
    #[command(flatten)]
    place: Place,
}

/// A namespace, or a state directory.
#[derive(clap::Args)]
pub(super) struct Place {
    #[command(flatten)]
    pub access: kubernetes::Access,
    /// Use `elastic-cluster local`, found through its state directory
    #[arg(long, value_name = "STATE_DIR", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = local::STATE_DIR, conflicts_with = "Access")]
    pub local: Option<PathBuf>,
}

/// For the commands that show load.
#[derive(clap::Args)]
pub(super) struct Operator {
    /// The operator's namespace, where load and progress are asked for [default: as the ledger says]
    #[arg(long, value_name = "NAMESPACE", value_parser = name, conflicts_with = "local")]
    pub operator_namespace: Option<String>,
}

pub(super) enum Target {
    Kubernetes(kubernetes::Remote),
    Local(local::Remote),
}

impl Address {
    pub async fn connect(self) -> Result<Target> {
        self.place.connect(self.name).await
    }
}

impl Place {
    pub async fn list(self, all_namespaces: bool) -> Result<Vec<Overview>> {
        match self.local {
            Some(state_dir) => local::Remote::list(&state_dir).await,
            None => self.access.list(all_namespaces).await,
        }
    }

    pub async fn connect(self, name: String) -> Result<Target> {
        Ok(match self.local {
            Some(state_dir) => Target::Local(local::Remote::new(&state_dir, &name)?),
            None => Target::Kubernetes(kubernetes::Remote::connect(self.access, name).await?),
        })
    }
}

impl Target {
    pub async fn overview(&self, extras: Extras<'_>) -> Result<Overview> {
        match self {
            Self::Kubernetes(remote) => remote.overview(extras).await,
            Self::Local(remote) => remote.ask(None).await,
        }
    }

    /// The ledger. Under `local` it needs no run.
    pub async fn record(&self) -> Result<Record> {
        match self {
            Self::Kubernetes(remote) => remote.record(&remote.cluster().await?).await?.context("it has no ledger yet"),
            Self::Local(remote) => remote.state.record(),
        }
    }

    pub async fn log_sources(&self, container: Option<&str>) -> Result<Vec<Source>> {
        match self {
            Self::Kubernetes(remote) => remote.log_sources(container).await,
            Self::Local(remote) => remote.state.log_sources(),
        }
    }

    /// It may begin earlier than `since`. Only a container that has been restarted has a `previous` run.
    pub async fn log(&self, source: &Source, since: Option<Timestamp>, previous: bool, follow: bool) -> Result<Lines> {
        match self {
            Self::Kubernetes(remote) => remote.log(source, since, previous, follow).await,
            Self::Local(remote) => remote.state.log(&source.pod, follow),
        }
    }

    pub async fn change(&self, change: Change) -> Result<()> {
        match self {
            Self::Kubernetes(remote) => remote.change(change).await,
            Self::Local(remote) => remote.ask(Some(change)).await.map(drop),
        }
    }
}

/// Also takes a name as kubectl prints it, such as `ec/demo`.
fn name(text: &str) -> Result<String, &'static str> {
    let is_kind = |kind: &str| kind == "ec" || kind.starts_with("elasticcluster");
    let name = text.split_once('/').filter(|(kind, _)| is_kind(kind)).map_or(text, |(_, name)| name);
    is_kubernetes_name(name).then(|| name.into()).ok_or("expected up to 63 lower-case letters, digits, - and .")
}
