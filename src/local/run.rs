//! The loop that stands in for the reconciler.

use std::{
    collections::VecDeque,
    io::Write,
    net::Ipv4Addr,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use axum::{Extension, middleware};
use kube::ResourceExt;
use tokio::{
    net::TcpListener,
    sync::watch,
    time::{interval, timeout},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use uuid::Uuid;

use super::{
    STATE_DIR,
    console::Console,
    container,
    identity::TokenIssuer,
    log_files::LogFiles,
    manifest::Manifest,
    node::Node,
    remote::{Endpoint, Query},
    state_dir::{StateDir, replace},
    store::FileStore,
};
use crate::{
    engine::{Authority, LeaderTerm, Observation, Outcome, Settings},
    http::keep_connection,
    overview::{DatedEvent, EVENTS, Overview},
    page::LastOverview,
    protocol::Event,
    resource::{Change, CheckpointAnnotation, ClusterStatus, ElasticCluster},
    server::{self, Backlog, Cluster, ClusterKey, Cursor, Registry},
    signals::Shutdown,
};

const EDIT_POLL: Duration = Duration::from_millis(250);
/// The longest that an open page can hold up the exit.
const LAST_ANSWERS: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    /// A YAML or JSON file with one ElasticCluster that has a template. Edits take effect while it runs
    manifest: PathBuf,
    /// Where the ledger is kept, so that the next run finds its checkpoints
    #[arg(long, default_value = STATE_DIR)]
    state_dir: PathBuf,
    /// The loopback port of the coordination API [default: any that is free]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
    /// Only check the manifest, and print it with its defaults as JSON
    #[arg(long)]
    check: bool,
}

struct Local {
    manifest: Manifest,
    node: Node,
    console: Console,
    /// Each run is a restart: it begins with no failures, and runs a job that had ended again.
    run_id: Uuid,
    stopping: bool,
    told: Cursor,
    events: VecDeque<DatedEvent>,
    status: ClusterStatus,
    headline: String,
}

/// Runs until Ctrl-C or the end of the job, and returns the exit code.
pub async fn run(options: Options) -> Result<i32> {
    let mut manifest = Manifest::open(&options.manifest)?;
    if options.check {
        writeln!(std::io::stdout(), "{}", serde_json::to_string_pretty(&manifest.cluster)?)?;
        return Ok(0);
    }
    let mut shutdown = Shutdown::listen()?;
    let key = ClusterKey { namespace: container::namespace(&manifest.cluster), name: manifest.cluster.name_any() };
    let state = StateDir::new(&options.state_dir, &key.name);
    let store = FileStore::lock(&state)?;
    manifest.claim_port(manifest.cluster.spec.routing_port())?;
    replace(&state.resource(), &manifest.cluster)?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, options.port)).await.context("listening on loopback")?;
    let (url, tokens) = (format!("http://{}", listener.local_addr()?), TokenIssuer::new(key.namespace.clone())?);

    let since = Instant::now();
    let (_authority, authority) = watch::channel(Authority::sole(since));
    let term =
        LeaderTerm { since, inherited_lease: Duration::ZERO, outage_tolerance: Duration::ZERO, operator_lease: None };
    let registry = Arc::new(Registry::new(term, authority));
    let (leading, replicas) = (watch::channel(Some(registry.clone())).1, watch::channel(Arc::default()).1);
    let api = server::Api::new(leading, replicas, tokens.clone(), Backlog::default());
    let api = server::with_streams(api.clone(), server::router(api));
    let endpoint = Endpoint::open(&state, listener.local_addr()?);
    let (mut endpoint, routes) = endpoint.with_context(|| format!("writing to {}", options.state_dir.display()))?;
    let (last, closing) = (LastOverview::default(), CancellationToken::new());
    let routes = api.merge(routes.layer(Extension(last.clone()))).layer(middleware::from_fn(keep_connection));
    let server = axum::serve(listener, routes).with_graceful_shutdown(closing.clone().cancelled_owned());
    let mut server = AbortOnDropHandle::new(tokio::spawn(server.into_future()));

    let logs = LogFiles::begin(state.logs()).with_context(|| format!("writing to {}", state.logs().display()))?;
    let (node, console, run_id) = (Node::new(url.clone(), tokens)?, Console::new(logs), Uuid::new_v4());
    let mut local = Local {
        manifest,
        node,
        console,
        run_id,
        stopping: false,
        told: Cursor::default(),
        events: VecDeque::new(),
        status: ClusterStatus::default(),
        headline: String::new(),
    };
    local.console.say(format_args!(
        "running {}: edit {} to change it, Ctrl-C to stop",
        key.name,
        options.manifest.display()
    ));
    local.console.say(format_args!(
        "curl -H \"Authorization: Bearer $(cat {})\" {url}/v1/namespaces/{}/clusters/{}/cluster-state",
        local.node.reader_token()?.display(),
        key.namespace,
        key.name
    ));
    local.console.say(format_args!("the live page is at {}", endpoint.page_url));
    let cluster = registry.start(key, run_id.to_string(), local.observe(), store);
    let (mut progress, mut edits) = (cluster.progress(), interval(EDIT_POLL));
    loop {
        if let Some(code) = local.pass(&cluster)? {
            local.console.finish().await;
            local.show_status();
            if last.is_awaited() {
                last.send(local.overview(&cluster));
                // This refuses the queries that are still open, for which the server would wait.
                drop(endpoint);
                closing.cancel();
                let _ = timeout(LAST_ANSWERS, server).await;
            }
            return Ok(code);
        }
        tokio::select! {
            () = local.console.relay() => {}
            () = local.node.changed() => {}
            _ = progress.changed() => {}
            Some(query) = endpoint.queries.recv() => local.answer(query, &cluster, &state),
            _ = edits.tick() => {
                local.show_status();
                local.follow_edits(&state);
            }
            () = shutdown.requested() => local.stop(),
            ended = &mut server => bail!("the API has stopped: {ended:?}"),
        }
    }
}

impl Local {
    fn settings(&self) -> Settings {
        let settings = self.manifest.cluster.settings();
        let restart = Some(format!("{}{}", self.run_id, settings.restart.as_deref().unwrap_or_default()));
        Settings { restart, wanted: if self.stopping { 0 } else { settings.wanted }, ..settings }
    }

    fn observe(&mut self) -> Observation {
        let cluster = &self.manifest.cluster;
        let (submission, checkpoint) = (cluster.submission(), CheckpointAnnotation::read(cluster, cluster));
        Observation { settings: self.settings(), pods: Some(self.node.list()), refusal: None, submission, checkpoint }
    }

    /// The loop makes a pass before it answers again, so status is never behind a change.
    fn answer(&mut self, (change, asker): Query, cluster: &Cluster, state: &StateDir) {
        change.iter().for_each(|change| change.apply(&mut self.manifest.cluster));
        if matches!(change, Some(Change::Suspend(_))) {
            self.keep_resource(state);
        }
        // The asker may have given up.
        let _ = asker.send(self.overview(cluster));
    }

    fn overview(&self, cluster: &Cluster) -> Overview {
        let mut resource = ElasticCluster { status: Some(self.status.clone()), ..self.manifest.cluster.clone() };
        resource.metadata.generation = None;
        let (record, vitals) = cluster.read(|it| Ok((Some(it.record()), it.vitals()))).unwrap_or_default();
        let events = self.events.iter().cloned().collect();
        // No queue has a say here.
        let mut overview =
            Overview { queue: None, ..Overview::new(&resource, record.as_deref(), &vitals, Some(events)) };
        overview.notes.extend(self.manifest.refusal.clone());
        // Status takes Ctrl-C for a suspension.
        if self.stopping && self.status.finished_at().is_none() {
            overview.headline = match self.node.is_idle() {
                true => "Stopped: the run was told to stop, and its workers have ended".into(),
                false => "Stopping: waiting for the workers to end; Ctrl-C again kills them".into(),
            };
        }
        overview
    }

    /// Returns the exit code when there is nothing left to do.
    fn pass(&mut self, cluster: &Cluster) -> Result<Option<i32>> {
        cluster.observe(self.observe());
        let Some(report) = cluster.report() else { return Ok(None) };
        let orders = &report.orders;
        for slot in orders.create.iter().copied().filter(|_| !self.stopping) {
            self.node.create(&self.manifest.cluster, slot, &mut self.console).context("starting a worker")?;
        }
        let doomed =
            |pod: &crate::engine::Pod| self.stopping || orders.delete.iter().any(|(name, _)| *name == pod.name);
        self.node.delete(doomed, Duration::from_secs(self.manifest.cluster.spec.termination_grace_seconds().into()));

        for (cursor, event) in cluster.events_after(self.told) {
            self.told = cursor;
            // To the engine, Ctrl-C is a suspension.
            let echoes_stop = self.stopping && matches!(event, Event::Rescaled(_));
            if let Some(event) = DatedEvent::of(&event).filter(|_| !echoes_stop) {
                self.console.say(&event.message);
                self.events.push_back(event);
            }
        }
        self.events.drain(..self.events.len().saturating_sub(EVENTS));
        let outcome = report.summary.as_ref().and_then(|summary| summary.outcome.clone());
        if let Some(status) = report.status(&self.status, None, None) {
            self.status = status;
        }
        let over = self.node.is_idle() && (self.stopping || outcome.is_some());
        Ok(over.then_some(i32::from(matches!(outcome, Some(Outcome::Failed(_))))))
    }

    /// Called now and then, and at the end, so that a state that lasts only a moment makes no noise.
    fn show_status(&mut self) {
        if std::mem::replace(&mut self.headline, self.status.headline()) != self.headline && !self.stopping {
            self.console.say(&self.headline);
        }
    }

    fn follow_edits(&mut self, state: &StateDir) {
        match self.manifest.reload() {
            Ok(true) => {
                self.keep_resource(state);
                self.console.say("the edit is applied");
            }
            Ok(false) => {}
            Err(refusal) => self.console.say(refusal),
        }
    }

    fn keep_resource(&mut self, state: &StateDir) {
        if let Err(error) = replace(&state.resource(), &self.manifest.cluster) {
            self.console.say(format_args!("no backup will have this change: {error:#}"));
        }
    }

    fn stop(&mut self) {
        if std::mem::replace(&mut self.stopping, true) {
            self.node.kill_all();
        } else {
            self.console.say("stopping the workers; Ctrl-C again kills them");
        }
    }
}
