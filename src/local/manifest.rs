//! The file that describes the cluster.

use std::{
    fs::File,
    net::{Ipv4Addr, UdpSocket},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use kube::ResourceExt;

use super::container::Container;
use crate::{
    engine::PodSlot,
    resource::{ElasticCluster, FileLimit, Validator},
};

/// What the API server accepts in one request.
const LIMIT: FileLimit = FileLimit { mebibytes: 3 };

pub(super) struct Manifest {
    path: PathBuf,
    validator: Validator,
    /// What the file last held, accepted or not.
    bytes: Vec<u8>,
    /// The last version that was accepted.
    written: ElasticCluster,
    /// That version, with the changes that commands have made.
    pub cluster: ElasticCluster,
    /// Why what the file holds now was not accepted.
    pub refusal: Option<String>,
    /// On the routing port, by its number.
    claim: Option<(u16, UdpSocket)>,
}

impl Manifest {
    pub fn open(path: &Path) -> Result<Self> {
        let validator = Validator::default();
        let loaded = read(path).and_then(|bytes| Ok((parse(&bytes, &validator, None)?, bytes)));
        let (cluster, bytes) = loaded.with_context(|| path.display().to_string())?;
        Ok(Self { path: path.into(), validator, bytes, written: cluster.clone(), cluster, refusal: None, claim: None })
    }

    /// A run's agents share its routing port, so another run's could too, and would be given its requests. As the agents do
    /// with their own ports, each run claims it by holding the UDP port of the same number.
    pub fn claim_port(&mut self, port: Option<u16>) -> Result<()> {
        if port != self.claim.as_ref().map(|(port, _)| *port) {
            let claim = |port| {
                let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, port));
                anyhow::Ok((
                    port,
                    socket.with_context(|| {
                        format!("spec.shards.routing.port: {port} cannot be had, as when another run has it")
                    })?,
                ))
            };
            self.claim = port.map(claim).transpose()?;
        }
        Ok(())
    }

    /// Takes in an edit, and returns whether the cluster has changed. Each bad edit is refused once.
    pub fn reload(&mut self) -> Result<bool, String> {
        // An editor may remove or empty the file for a moment while it saves.
        let Some(bytes) = read(&self.path).ok().filter(|bytes| !bytes.is_empty() && *bytes != self.bytes) else {
            return Ok(false);
        };
        self.bytes = bytes;
        let result = self.accept().map_err(|error| format!("the edit is refused, and nothing changes: {error:#}"));
        self.refusal = result.clone().err();
        result
    }

    fn accept(&mut self) -> Result<bool> {
        let edited = parse(&self.bytes, &self.validator, Some(&self.written))?;
        let name = |cluster: &ElasticCluster| (cluster.namespace(), cluster.name_any());
        ensure!(name(&edited) == name(&self.cluster), "metadata: the name and the namespace are immutable");
        self.claim_port(edited.spec.routing_port())?;
        let before = std::mem::replace(&mut self.written, edited.clone());
        let changed = std::mem::replace(&mut self.cluster, edited);
        // As under `kubectl apply`, a command's change lasts until the file says something new of the same field.
        if before.spec.suspend == self.written.spec.suspend {
            self.cluster.spec.suspend = changed.spec.suspend;
        }
        let kept = changed.annotations().clone().into_iter();
        let kept = kept.filter(|(name, _)| before.annotations().get(name) == self.written.annotations().get(name));
        self.cluster.annotations_mut().extend(kept);
        Ok(before.spec != self.written.spec || before.annotations() != self.written.annotations())
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    Ok(LIMIT.read(File::open(path)?)?)
}

fn parse(bytes: &[u8], validator: &Validator, previous: Option<&ElasticCluster>) -> Result<ElasticCluster> {
    let documents = LIMIT.documents(bytes)?;
    let objects =
        documents.iter().flat_map(|it| it["items"].as_array().map_or(std::slice::from_ref(it), Vec::as_slice));
    let cluster = match objects.filter(|object| object["kind"] == "ElasticCluster").collect::<Vec<_>>()[..] {
        [only] => validator.check(only.clone(), previous)?,
        [] => bail!("there is no object of kind ElasticCluster"),
        ref several => bail!("there are {} ElasticClusters, and `local` runs one", several.len()),
    };
    Container::of(&cluster, PodSlot { index: 0, serial: 1 })?;
    Ok(cluster)
}
