//! The agent's loop.

use std::{
    fs,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    path::PathBuf,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use axum::serve::ListenerExt;
use bytesize::ByteSize;
use futures::{StreamExt, future::OptionFuture, stream::FuturesUnordered};
use jiff::Timestamp;
use tokio::{
    sync::{Notify, mpsc, watch},
    time::sleep_until,
};
use tracing::{debug, info, warn};
use uuid::Uuid;

use super::{
    Agent, Change, Client, Connection, Reply, Session, Supervision, Workload,
    check::{Check, Verdict},
    local_api,
    notices::ShardNotices,
    process::{CheckpointPaths, Environment, Ports},
    routing,
    scratch::Scratch,
    session::{LeaseReader, earliest},
    state::{ShardCommit, ShardState, StateDirectory, Store},
    workload::{Commands, News},
};
use crate::{
    protocol::{Action, CHECK_FAILED, Capability, LocalAssignment, ProcessFailure, Register},
    signals::Shutdown,
};

#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    #[command(flatten)]
    pub connection: Connection,
    /// A label for this worker that others can read. May be repeated
    #[arg(long = "attribute", env = "EC_ATTRIBUTES", value_name = "NAME=VALUE", value_delimiter = ',', value_parser = attribute)]
    pub attributes: Vec<(String, String)>,
    /// A writable directory for checkpoint files [default: that of --url-file, or else the temporary directory]
    #[arg(long, env = "EC_WORK_DIR")]
    pub work_dir: Option<PathBuf>,
    /// A writable directory for the state directory, its versions and the copies of others [default: the work directory]
    #[arg(long, env = "EC_STATE_VOLUME")]
    pub state_volume: Option<PathBuf>,
    /// No version is made, and no copy taken, that would bring all of those over this size, such as 10Gi
    #[arg(long, env = "EC_STATE_MAX_SIZE")]
    pub state_max_size: Option<ByteSize>,
    /// Where to write the local API's URL, for an application in another container
    #[arg(long, env = "EC_AGENT_URL_FILE", required_unless_present = "command")]
    pub url_file: Option<PathBuf>,
    /// PerRank: MASTER_PORT is one of the 100 ports from this one up
    #[arg(long, env = "EC_FIRST_MASTER_PORT", default_value_t = 29_500, value_parser = clap::value_parser!(u16).range(1..=65_436))]
    pub first_master_port: u16,
    /// How long work may go on after SIGTERM while it is handed over. The stop grace comes after it
    #[arg(long, env = "EC_NOTICE_SECONDS", default_value_t = 5)]
    pub notice_seconds: u16,
    /// Other agents run on this host: route on loopback, share the routing port with them, and ignore PORT
    #[arg(long, env = "EC_SHARED_HOST")]
    pub shared_host: bool,
    /// A command, as a JSON array, that must exit with 0 before the worker joins and after it has failed first
    #[arg(long, env = "EC_CHECK", value_parser = words)]
    pub check: Option<Arc<[String]>>,
    /// How long the check may take
    #[arg(long, env = "EC_CHECK_TIMEOUT_SECONDS", default_value_t = 120)]
    pub check_timeout_seconds: u32,
    /// Where to write why the agent could not go on, for the kubelet to report
    #[arg(long, env = "EC_TERMINATION_LOG")]
    pub termination_log: Option<PathBuf>,
    /// What to run. Without it the agent is a sidecar, and only serves the local API
    #[arg(last = true)]
    pub command: Vec<String>,
}

fn attribute(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("expected NAME=VALUE")
}

fn words(text: &str) -> serde_json::Result<Arc<[String]>> {
    serde_json::from_str(text)
}

/// Runs until the worker has left, and returns the exit code.
pub async fn run(options: Options) -> Result<i32> {
    let log = options.termination_log.clone();
    let (cause, result) = match serve(options).await {
        Ok(Ok(code)) => return Ok(code),
        Ok(Err(Unfit(cause))) => (cause, Ok(CHECK_FAILED)),
        Err(error) => (format!("{error:#}"), Err(error)),
    };
    // The cause is in the container's log in any case.
    let _ = log.map(|path| fs::write(path, cause));
    result
}

/// Why the check failed before the worker could join.
struct Unfit(String);

struct State {
    of_ranks: StateDirectory,
    of_shards: ShardState,
    shard_commits: mpsc::Receiver<ShardCommit>,
}

async fn serve(options: Options) -> Result<Result<i32, Unfit>> {
    let mut shutdown = Shutdown::listen()?;
    let sidecar = options.command.is_empty();
    let always = [
        Capability::Routing,
        Capability::Streaming,
        Capability::Load,
        Capability::SelfRenewal,
        Capability::CheckpointFiles,
        Capability::Launcher,
        Capability::Names,
        Capability::Completion,
    ];
    let optional = [
        (Capability::Check, options.check.is_some()),
        (Capability::StateDirectory, !sidecar),
        (Capability::ShardDirectories, !sidecar),
    ];
    let identity = Register {
        run_id: Uuid::new_v4().simple().to_string()[..16].into(),
        started_at: Some(Timestamp::from_second(Timestamp::now().as_second())?),
        sidecar,
        attributes: options.attributes.into_iter().collect(),
        capabilities: always.into_iter().chain(optional.into_iter().filter(|it| it.1).map(|it| it.0)).collect(),
    };
    let cluster = options.connection.cluster.clone();
    let mut session = Session::new(identity, Instant::now());
    session.notice_seconds = options.notice_seconds;
    let given_port = std::env::var("PORT").ok().and_then(|port| port.parse().ok());
    let ports = Arc::new(Ports::new(given_port.filter(|_| !options.shared_host)));
    let ((commits, requests), (shard_commits, shard_requests)) = (mpsc::channel(1), mpsc::channel(1));
    let agent = Arc::new(Agent {
        session: Mutex::new(session),
        client: Client::new(options.connection)?,
        ports: ports.clone(),
        meter: Mutex::default(),
        commits,
        shard_commits,
        routing: watch::Sender::default(),
        changed: Notify::new(),
        answered: Notify::new(),
        assignment: watch::Sender::new(None),
    });

    let listener = Ports::listen().context("listening on loopback")?;
    let secret = Uuid::new_v4().simple().to_string();
    let agent_url = format!("http://{}/{secret}", listener.local_addr()?);
    if let Some(file) = &options.url_file {
        let draft = file.with_added_extension("new");
        let written = fs::write(&draft, &agent_url).and_then(|()| fs::rename(&draft, file));
        written.with_context(|| format!("writing {}", file.display()))?;
    }
    let parent = options.work_dir.or(options.url_file.and_then(|it| it.parent().map(PathBuf::from)));
    let parent = parent.unwrap_or_else(std::env::temp_dir);
    let scratch = Scratch::new(&parent)
        .with_context(|| format!("the work directory {} cannot be written; see EC_WORK_DIR", parent.display()))?;
    let volume = options.state_volume.map(|it| {
        Scratch::new(&it).with_context(|| format!("{} cannot be written; see EC_STATE_VOLUME", it.display()))
    });
    let volume = volume.transpose()?;
    let store = Store::new(volume.as_ref().unwrap_or(&scratch).path().join("directories"), options.state_max_size)?;
    let address: IpAddr = if options.shared_host { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let (state_directory, shard_directories, store) = (store.directory(), store.shards(), Arc::new(store));
    agent.with(|session| session.state_directories = Some(shard_directories.clone()).filter(|_| !sidecar));
    let state = State {
        of_ranks: StateDirectory::new(store.clone(), address, requests),
        of_shards: ShardState::new(store, CheckpointPaths(scratch.path().into()), address),
        shard_commits: shard_requests,
    };
    let (directory, first_master_port) = (scratch.path().into(), options.first_master_port);
    let check =
        options.check.map(|it| Check::new(it.to_vec(), Duration::from_secs(options.check_timeout_seconds.into())));
    let environment =
        Environment { cluster, agent_url, directory, state_directory, shard_directories, first_master_port, ports };
    let mut workload = Commands::new(options.command, check, environment)?;
    tokio::select! {
        verdict = check_first(&mut workload) => if let Err(failure) = verdict {
            return Ok(Err(Unfit(failure.message.unwrap_or_default())));
        },
        () = shutdown.requested() => return Ok(Ok(0)),
    }
    let listener = listener.tap_io(|stream| stream.set_nodelay(true).unwrap_or(()));
    let work = work(&agent, Supervision::new(sidecar), workload, state, shutdown);
    tokio::select! {
        code = routing::serve(agent.clone(), options.shared_host, work) => code.map(Ok),
        never = agent.probe_ports() => match never {},
        ended = axum::serve(listener, local_api::router(agent.clone(), &secret)) => {
            ended.context("serving the local API").map(|()| Ok(1))
        }
    }
}

async fn check_first(workload: &mut Commands) -> Verdict {
    if !workload.begin_check(None, Instant::now()) {
        return Ok(None);
    }
    loop {
        if let Some(News::Check(verdict)) = workload.next().await {
            return verdict.inspect_err(log_failed_check);
        }
    }
}

fn log_failed_check(failure: &ProcessFailure) {
    warn!("the check has failed: {}", failure.message.as_deref().unwrap_or_default());
}

async fn work(
    agent: &Agent,
    mut supervision: Supervision,
    mut workload: Commands,
    mut state: State,
    mut shutdown: Shutdown,
) -> Result<i32> {
    let mut calls = FuturesUnordered::new();
    let reader = &LeaseReader::default();
    let mut reads = FuturesUnordered::new();
    let (mut refusals, mut notices) = (RefusalLog::default(), ShardNotices::default());
    loop {
        let now = Instant::now();
        let (call, deadline, exit_code) = agent.with(|session| {
            notices.follow(session, now);
            workload.preload(session, now);
            let next_version = state.of_shards.follow(session, now);
            let next_start = supervision.supervise(session, &mut workload, now)?;
            let next_refill = workload.preload(session, now);
            let next_reading = agent.meter().measure(session, || workload.cpu_times(), now);
            let order =
                session.lease.assignment().and_then(|it| it.check).filter(|it| Some(*it) != session.activity.checked);
            if order.is_some() && session.lease.stop_all_by(now).is_none() {
                workload.begin_check(order, now);
            }
            let next_search = workload.search_for_launcher(session, now);
            session.directory_trouble = workload.directory_trouble();
            let next_copy = state.of_ranks.follow(session, now);
            let call = session.poll_call(!workload.is_empty(), now);
            reads.extend(session.poll_read(now).map(async |read| (reader.read(&read).await, read)));
            agent.assignment.send_if_modified(|known| LocalAssignment::refresh(known, session, now));
            if let Some(heard) = session.lease.assignment().map(|it| (it.routing_port(), it.routing.clone())) {
                agent.routing.send_if_modified(|known| std::mem::replace(known, heard) != *known);
            }
            anyhow::Ok((
                call,
                earliest([
                    next_start,
                    next_refill,
                    next_reading,
                    next_search,
                    next_copy,
                    next_version,
                    session.deadline(now),
                ]),
                session.exit_code(),
            ))
        })?;
        if let Some(code) = exit_code {
            workload.close().await;
            return Ok(code);
        }
        calls.extend(call.map(async |call| (agent.client.call(&call).await, call)));

        tokio::select! {
            Some((reply, call)) = calls.next() => {
                if agent.with(|session| session.awaits(&call)) {
                    refusals.note(&reply);
                }
                agent.with(|session| session.handle_reply(&call, reply, Instant::now()));
                agent.answered.notify_waiters();
            }
            Some((sighting, read)) = reads.next() => if let Some(sighting) = sighting {
                agent.with(|session| session.handle_sighting(&read, sighting, Instant::now()));
            },
            news = workload.next() => agent.with(|session| take_news(news, &mut supervision, session)),
            () = state.of_ranks.next() => {}
            outcome = state.of_shards.next() => agent.with(|session| state.of_shards.handle(outcome, session, Instant::now())),
            Some(commit) = state.shard_commits.recv() => agent.with(|session| {
                let saved = workload.take_checkpoint(commit.shard).map(|it| News::Work(commit.shard.0, Change::Saved(it)));
                take_news(saved, &mut supervision, session);
                state.of_shards.commit(commit, session, Instant::now());
            }),
            () = shutdown.requested() => {
                debug!("shutting down");
                agent.with(|session| session.give_notice(Instant::now()));
            }
            () = agent.changed.notified() => {}
            Some(()) = OptionFuture::from(deadline.map(|at| sleep_until(at.into()))) => {}
        }
    }
}

fn take_news(news: Option<News>, supervision: &mut Supervision, session: &mut Session) {
    match news {
        Some(News::Work(key, change)) => supervision.handle_change(key, change, session, Instant::now()),
        Some(News::Check(Ok(order))) => session.activity.checked = order,
        // One that was killed with the lease says nothing of the node, and runs again if it is still asked for.
        Some(News::Check(Err(failure))) if session.lease.stop_all_by(Instant::now()).is_none() => {
            log_failed_check(&failure);
            session.fail_check(failure, Instant::now());
        }
        _ => {}
    }
}

/// Logs each kind of refusal once. One that a retry soon mends is routine, and not worth the user's attention.
#[derive(Default)]
struct RefusalLog {
    since: Option<Instant>,
    logged: Option<String>,
}

impl RefusalLog {
    const ROUTINE: Duration = Duration::from_secs(3);

    fn note(&mut self, reply: &Reply) {
        let Err(problem) = reply else {
            if std::mem::take(self).logged.is_some() {
                info!("the operator answers");
            }
            return;
        };
        let lasting = self.since.get_or_insert_with(Instant::now).elapsed() > Self::ROUTINE;
        if (lasting || problem.action != Action::Retry) && self.logged.as_ref() != Some(&problem.code) {
            warn!("{problem}");
            self.logged = Some(problem.code.clone());
        } else {
            debug!("{problem}");
        }
    }
}
