//! The file that `backup` writes and `restore` reads: a resource and its ledger, free of where they were.

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{CHECKPOINT_ANNOTATION, DIRECTIVE_ANNOTATION, FileLimit, LedgerSpec, is_kubernetes_name};

const KIND: &str = "ElasticClusterBackup";
const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
pub(crate) struct Backup {
    kind: String,
    version: u64,
    pub time: Timestamp,
    pub resource: Value,
    pub ledger: LedgerSpec,
}

impl Backup {
    /// A resource and a ledger each fit in one request to the API server, and the file may be indented.
    pub const LIMIT: FileLimit = FileLimit { mebibytes: 16 };

    /// Refuses a ledger that could not be restored.
    pub fn new(resource: &Value, ledger: LedgerSpec) -> Result<Self> {
        ledger.record()?.context("its ledger has not been written yet")?;
        let (metadata, mut kept) = (&resource["metadata"], json!({"name": resource["metadata"]["name"]}));
        // These speak of the object that they were on.
        let is_kept = |key: &str| {
            ![CHECKPOINT_ANNOTATION, DIRECTIVE_ANNOTATION, "kubectl.kubernetes.io/last-applied-configuration"]
                .contains(&key)
        };
        for field in ["labels", "annotations"] {
            for (key, value) in metadata[field].as_object().into_iter().flatten().filter(|(key, _)| is_kept(key)) {
                kept[field][key] = value.clone();
            }
        }
        let resource = json!({
            "apiVersion": resource["apiVersion"], "kind": resource["kind"], "metadata": kept, "spec": resource["spec"],
        });
        Ok(Self { kind: KIND.into(), version: VERSION, time: Timestamp::now(), resource, ledger })
    }

    /// Checks all but the rules of the spec, which are for the API server or `local` to apply.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let documents = Self::LIMIT.documents(bytes)?;
        let [document] = &documents[..] else { bail!("it has {} documents, and a backup is one", documents.len()) };
        ensure!(document["kind"] == KIND, "its kind is not {KIND}");
        let version = &document["version"];
        ensure!(*version == VERSION, "it has version {version}, and this program reads version {VERSION}");
        let backup: Self = serde_path_to_error::deserialize(document)?;
        ensure!(is_kubernetes_name(backup.name()), "resource.metadata.name is not the name of a cluster");
        let is_cluster =
            backup.resource["kind"] == "ElasticCluster" && backup.resource["apiVersion"] == "elasticcluster.dev/v1";
        ensure!(is_cluster, "resource is not an ElasticCluster of elasticcluster.dev/v1");
        super::parse(&backup.resource).context("resource")?;
        Ok(Self { time: backup.time, ..Self::new(&backup.resource, backup.ledger)? })
    }

    pub fn name(&self) -> &str {
        self.resource["metadata"]["name"].as_str().unwrap_or_default()
    }
}
