//! Taking a cluster's objects out of a namespace, and putting them into one, with a person's own rights.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, DynamicObject, PostParams},
};
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::{caches::kind, calls::call, ledger_cache, remote::Remote};
use crate::resource::{Backup, ElasticClusterLedger};

/// A finalizer can hold a deletion up.
const DELETION: Duration = Duration::from_secs(60);

impl Remote {
    pub async fn backup(&self) -> Result<Backup> {
        // Untyped, so that a field which this program does not know is kept.
        let resource = call(self.untyped_clusters().get(&self.name)).await.map_err(|error| self.explain(error))?;
        let ledger = self.ledger(resource.uid()).await?.context("it has no ledger yet")?;
        Backup::new(&json!(resource), ledger)
    }

    pub async fn restore(&self, backup: Backup, overwrite: bool) -> Result<()> {
        let Self { client, namespace, name } = self;
        let (clusters, ledgers) =
            (self.untyped_clusters(), Api::namespaced_with(client.clone(), namespace, &ledger_cache::kind()));
        let ledger = serde_json::from_value(json!(ElasticClusterLedger::new(name, backup.ledger)))?;
        let resource = serde_json::from_value(backup.resource)?;

        // Nothing is deleted until the API server has said that it would take both, and let go of what is there.
        let (dry_run, mut existing) = (PostParams { dry_run: true, ..PostParams::default() }, Vec::new());
        for (api, object) in [(&clusters, &resource), (&ledgers, &ledger)] {
            match call(api.create(&dry_run, object)).await {
                Err(error) if error.is_conflict() => existing.push(api),
                result => drop(result.map_err(|error| self.explain(error))?),
            }
        }
        ensure!(
            overwrite || existing.is_empty(),
            "{namespace} has a cluster or a ledger named {name}; see --overwrite"
        );
        for api in &existing {
            call(api.delete(name, &DeleteParams::default().dry_run())).await.map_err(|error| self.explain(error))?;
        }
        // The resource goes first, or the operator would make its ledger again.
        for api in existing {
            delete(api, name).await?;
        }
        // The ledger comes first, or the operator would make an empty one.
        call(ledgers.create(&PostParams::default(), &ledger)).await.context("making the ledger")?;
        let made = call(clusters.create(&PostParams::default(), &resource)).await;
        made.map(drop).context("the ledger is restored, but not the resource; try again with --overwrite")
    }

    fn untyped_clusters(&self) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), &self.namespace, &kind())
    }
}

/// Returns once it is gone.
async fn delete(api: &Api<DynamicObject>, name: &str) -> Result<()> {
    let gone = async {
        let mut deletion = call(api.delete(name, &DeleteParams::background())).await.map(|it| it.left());
        while let Ok(Some(_)) = deletion {
            sleep(Duration::from_millis(200)).await;
            deletion = call(api.get_opt(name)).await;
        }
        deletion
    };
    match timeout(DELETION, gone).await {
        Ok(Err(error)) if !error.is_not_found() => Err(error.into()),
        Ok(_) => Ok(()),
        Err(_) => bail!("a finalizer holds up the deletion of {name}, so nothing is restored yet"),
    }
}
