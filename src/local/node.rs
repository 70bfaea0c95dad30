//! What a kubelet does, with a process tree for each pod.

use std::{
    collections::BTreeMap,
    fs, io,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use jiff::Timestamp;
use kube::ResourceExt;
use tempfile::TempDir;
use uuid::Uuid;

use super::{
    console::Console,
    container::{ADDRESS, Container},
    identity::TokenIssuer,
};
use crate::{
    agent::{
        first_master_port,
        process::{Exit, Launch, News, Processes},
    },
    engine::{Ending, Pod, PodSlot},
    protocol::{FailureReason, PodUid},
    resource::{ElasticCluster, Medium, NOTICE_SECONDS},
};

pub(super) struct Node {
    operator_url: String,
    tokens: TokenIssuer,
    /// Only this user can read it, and so the tokens in it.
    scratch: TempDir,
    /// For state directories that are to be in memory.
    memory: Option<TempDir>,
    first_master_port: u16,
    processes: Processes<Uuid>,
    pods: BTreeMap<Uuid, Pod>,
}

impl Node {
    pub fn new(operator_url: String, tokens: TokenIssuer) -> io::Result<Self> {
        let scratch = private_directory(std::env::temp_dir())?;
        let first_master_port = first_master_port(Uuid::new_v4());
        Ok(Self {
            operator_url,
            tokens,
            scratch,
            memory: None,
            first_master_port,
            processes: Processes::new()?,
            pods: BTreeMap::new(),
        })
    }

    /// Writes a token for a person to read the API with, and returns its path.
    pub fn reader_token(&self) -> io::Result<std::path::PathBuf> {
        let file = self.scratch.path().join("reader");
        fs::write(&file, self.tokens.issue(None)).map(|()| file)
    }

    /// Lists the pods. One that was deleted and has ended is listed this once more, as the proof that it has.
    pub fn list(&mut self) -> BTreeMap<PodUid, Pod> {
        let pods = self.pods.iter().map(|(uid, pod)| (uid.to_string().into(), pod.clone())).collect();
        self.pods.retain(|_, pod| !pod.terminating || pod.ended.is_none());
        pods
    }

    pub fn is_idle(&self) -> bool {
        self.processes.is_empty()
    }

    pub fn create(&mut self, cluster: &ElasticCluster, slot: PodSlot, console: &mut Console) -> Result<()> {
        let (uid, name) = (Uuid::new_v4(), slot.pod_name(&cluster.name_any()));
        let container = Container::of(cluster, slot)?;
        let token_file = self.scratch.path().join(format!("token-{uid}"));
        fs::write(&token_file, self.tokens.issue(Some(uid.to_string().into())))?;
        let launch = Launch {
            command: ["agent".into(), "--".into()].into_iter().chain(container.command).collect(),
            container: true,
            ..Launch::default()
        };
        let in_memory = cluster.spec.process.state.as_ref().is_some_and(|it| it.medium == Medium::Memory);
        if in_memory && self.memory.is_none() {
            self.memory =
                Some(private_directory("/dev/shm").context("spec.process.state.medium: Memory needs /dev/shm")?);
        }
        let in_memory = self.memory.as_ref().filter(|_| in_memory).map(TempDir::path);
        let (output, stdout) = io::pipe().context("making a pipe")?;
        let stderr = stdout.try_clone()?;
        self.processes.start(uid, launch, |command| {
            command.env("EC_FIRST_MASTER_PORT", self.first_master_port.to_string()).envs(container.env);
            command
                .env("EC_CLUSTER", cluster.name_any())
                .env("EC_OPERATOR_URL", &self.operator_url)
                .env("EC_TOKEN_FILE", token_file)
                .env("EC_NOTICE_SECONDS", NOTICE_SECONDS.to_string())
                .env("EC_SHARED_HOST", "true")
                .env("EC_TERMINATION_LOG", self.scratch.path().join(format!("termination-{uid}")))
                .env_remove("EC_CA_FILE")
                .envs(cluster.spec.agent_variables());
            command.envs(in_memory.map(|path| ("EC_STATE_VOLUME", path)));
            command.env("EC_WORK_DIR", self.scratch.path()).env("HOSTNAME", &name).stdout(stdout).stderr(stderr);
            if let Some(directory) = &container.directory {
                fs::metadata(directory).map_err(|error| io::Error::other(format!("in {directory}: {error}")))?;
                command.current_dir(directory);
            }
            Ok(())
        });
        console.attach(name.clone(), output)?;
        let template_hash = cluster.spec.template_hash().unwrap_or_default();
        self.pods.insert(
            uid,
            Pod {
                name,
                slot: Some(slot),
                template_hash,
                address: Some(ADDRESS.into()),
                running: true,
                cpu: container.cpu,
                ..Pod::default()
            },
        );
        Ok(())
    }

    /// Deletes the pods that `doomed` picks, as Kubernetes would: SIGTERM to the agent, and SIGKILL after the grace.
    pub fn delete(&mut self, doomed: impl Fn(&Pod) -> bool, grace: Duration) {
        for (uid, pod) in self.pods.iter_mut().filter(|(_, pod)| doomed(pod)) {
            pod.terminating = true;
            self.processes.stop(*uid, Instant::now() + grace);
        }
    }

    pub fn kill_all(&mut self) {
        self.processes.kill_all();
    }

    /// Waits for a pod to start or end. Cancelling it loses nothing.
    pub async fn changed(&mut self) {
        if let Some((uid, News::Ended { exit, .. })) = self.processes.next().await {
            let files = ["termination", "token"].map(|name| self.scratch.path().join(format!("{name}-{uid}")));
            let message = fs::read_to_string(&files[0]).ok();
            self.pods.entry(uid).and_modify(|pod| pod.ended = Some(ending(exit, message)));
            // The directory goes at the end in any case.
            let _ = files.map(fs::remove_file);
        }
    }
}

fn private_directory(parent: impl AsRef<std::path::Path>) -> io::Result<TempDir> {
    tempfile::Builder::new().permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700)).tempdir_in(parent)
}

fn ending(Exit { code, start_error, .. }: Exit, message: Option<String>) -> Ending {
    Ending {
        witnessed: Some(Timestamp::now()),
        for_good: true,
        exit_code: Some(code),
        cause: start_error.as_ref().map(|_| FailureReason::StartFailed),
        message: start_error.or(message),
    }
}
