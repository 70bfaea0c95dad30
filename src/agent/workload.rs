//! The user's command as real processes, with their variables and checkpoint files.

use std::{
    collections::BTreeMap,
    io,
    time::{Duration, Instant},
};

use futures::future::OptionFuture;
use tokio::time::sleep_until;
use tracing::warn;

use super::{
    Change, Part, Session, Workload,
    check::{Check, Verdict},
    process::{self, CheckpointFiles, CpuTimes, Environment, Launch, ProcessId, Processes, Variables},
    python::{self, launcher, preload::Preload, torchrun},
};
use crate::{
    logs::Label,
    protocol::{
        Assignment, Checkpoint, CheckpointTrouble, FailureReason, Mode, Output, ProcessFailure, Readiness, Revision,
        ShardId, ShardRef,
    },
};

/// How often, and for how long after their start, the ranks' processes are searched for a launcher.
const SEARCH: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(600));

pub(super) enum News {
    /// By [`Part::key`].
    Work(u32, Change),
    Check(Verdict),
}

pub(super) struct Commands {
    command: Vec<String>,
    spawner: Spawner,
    /// By [`Part::key`].
    running: BTreeMap<u32, Running>,
    preload: Preload,
    files: CheckpointFiles,
    check: Option<Check>,
    search: Option<Search>,
}

struct Search {
    /// That under which the ranks were started.
    assignment: Assignment,
    next: Instant,
    until: Instant,
}

struct Spawner {
    environment: Environment,
    processes: Processes<ProcessId>,
    /// The ids up to `u32::MAX` are the local ranks, whose guards can last from epoch to epoch.
    last: ProcessId,
}

struct Running {
    id: ProcessId,
    shard: Option<ShardId>,
}

impl Commands {
    pub fn new(command: Vec<String>, check: Option<Check>, environment: Environment) -> io::Result<Self> {
        let files = CheckpointFiles::new(environment.directory.clone());
        let preload = Preload::new(environment.directory.join("preload"));
        let spawner = Spawner { environment, processes: Processes::new()?, last: u32::MAX.into() };
        Ok(Self { command, spawner, running: BTreeMap::new(), preload, files, check, search: None })
    }

    /// Keeps interpreters warm as the assignment asks. Returns when to call again.
    pub fn preload(&mut self, session: &mut Session, now: Instant) -> Option<Instant> {
        if session.activity.running_epoch.is_some() {
            let ranks = &mut session.activity.ranks;
            ranks.set_cold_start(self.preload.cold_start(ranks.has_stepped(), now));
        }
        let assignment = session.lease.assignment().filter(|it| it.process.mode == Mode::PerRank)?;
        if session.is_departing() || self.command.is_empty() {
            return None;
        }
        self.preload.follow(assignment, &self.command, self.copies(assignment));
        for (local_rank, id) in self.preload.take_unwanted() {
            self.spawner.processes.kill_server(local_rank.into(), id);
        }
        for (local_rank, id, command) in self.preload.take_due(now) {
            let variables = [self.spawner.environment.variables(assignment), self.lasting(assignment, local_rank)];
            self.spawner.processes.start_server(
                local_rank.into(),
                id,
                launch(&command, variables.concat(), assignment),
            );
        }
        session.activity.unready = self.preload.is_warming();
        self.preload.next_due()
    }

    /// A rank's variables that its servers have too.
    fn lasting(&self, assignment: &Assignment, local_rank: u32) -> Variables {
        let lasting = torchrun::lasting_variables(assignment.process, &self.spawner.environment, local_rank);
        [lasting, self.preload.variables(local_rank)].concat()
    }

    /// Runs the check for this order, or with none, as before joining. Returns false if there is no check.
    pub fn begin_check(&mut self, order: Option<Revision>, now: Instant) -> bool {
        let begin = |check: &mut Check| check.begin(order, now, |it| self.spawner.spawn(it, Ok(())));
        self.check.as_mut().map(begin).is_some()
    }

    /// Reports a launcher that cannot work, which a script may start at any time. Returns when to call again.
    pub fn search_for_launcher(&mut self, session: &mut Session, now: Instant) -> Option<Instant> {
        self.search.take_if(|search| self.running.is_empty() || now >= search.until);
        let search = self.search.as_mut()?;
        if now >= search.next {
            search.next = now + SEARCH.0;
            let (lines, epoch) = (self.spawner.processes.command_lines(), Some(search.assignment.epoch));
            if let message @ Some(_) =
                lines.iter().find_map(|it| launcher::fault(it, self.running.len(), &search.assignment))
            {
                let reason = FailureReason::Misconfigured;
                session.activity.report_failure(ProcessFailure { reason, epoch, message, ..Default::default() });
                self.search = None;
            }
        }
        self.search.as_ref().map(|search| search.next)
    }

    /// Waits for news of any process, and returns it if it is of the work or the check. Cancelling it loses nothing.
    pub async fn next(&mut self) -> Option<News> {
        let checking = self.check.as_ref().and_then(Check::running);
        let (id, change) = tokio::select! {
            // News of a death must come before what the dead left is trusted.
            biased;
            news = self.spawner.processes.next() => news?,
            () = self.preload.listen() => return None,
            saved = self.files.next() => return saved.map(|(shard, checkpoint)| News::Work(shard.0, Change::Saved(checkpoint))),
            Some(()) = OptionFuture::from(checking.map(|(_, deadline)| sleep_until(deadline.into()))) => {
                self.spawner.processes.stop(checking?.0, Instant::now());
                return self.check.as_mut()?.conclude(None).map(News::Check);
            }
        };
        let Some(check) = self.check.as_mut().filter(|_| checking.is_some_and(|(running, _)| running == id)) else {
            return self.take_news(id, change).map(|(key, change)| News::Work(key, change));
        };
        match change {
            process::News::Raised(line) => check.handle_exception(line),
            process::News::Ended { exit, .. } => return check.conclude(Some(exit)).map(News::Check),
            _ => {}
        }
        None
    }

    fn take_news(&mut self, id: ProcessId, change: process::News) -> Option<(u32, Change)> {
        let running = self.running.iter().find(|(_, running)| running.id == id).map(|(key, it)| (*key, it.shard));
        match change {
            process::News::ServerEnded(server, exit) => {
                self.preload.handle_end(server, &exit);
                None
            }
            process::News::Started => Some((running?.0, Change::Started)),
            process::News::Raised(line) => Some((running?.0, Change::Raised(line))),
            process::News::Interrupted => {
                self.files.interrupt(running?.1?);
                None
            }
            process::News::Ended { exit, asked } => {
                let (key, shard) = running?;
                self.running.remove(&key);
                self.spawner.environment.ports.withdraw(shard);
                let checkpoint = shard.and_then(|shard| self.files.finish(shard));
                Some((key, Change::Ended { exit, asked, checkpoint }))
            }
        }
    }

    /// A shard's process says that its checkpoint file is whole now. Returns it, if it is a new version.
    pub fn take_checkpoint(&mut self, shard: ShardId) -> Option<Checkpoint> {
        self.files.take_now(shard)
    }

    pub fn directory_trouble(&self) -> Option<CheckpointTrouble> {
        self.files.trouble()
    }

    pub fn cpu_times(&self) -> CpuTimes {
        let times = self.spawner.processes.cpu_times();
        self.running.iter().filter_map(|(key, it)| Some((it.id, (*key, *times.get(&it.id)?)))).collect()
    }

    /// Kills the warm interpreters, and returns when they are gone: one that has only just started would
    /// otherwise complain that its script has vanished with the work directory.
    pub async fn close(mut self) {
        let processes = &mut self.spawner.processes;
        processes.kill_all();
        while !processes.is_empty() {
            processes.next().await;
        }
    }
}

impl Workload for Commands {
    fn is_launcher(&self) -> bool {
        python::is_torchrun(&self.command)
    }

    fn start(&mut self, part: Part, assignment: &Assignment) {
        let (key, environment) = (part.key(), &self.spawner.environment);
        let (mut variables, mut filled) = (environment.variables(assignment), Ok(()));
        variables.push(("EC_EPOCH", assignment.epoch.to_string()));
        let shard = if let Part::Shard { shard, .. } = part { Some(shard) } else { None };
        variables.extend(assignment.routing_port().map(|port| ("EC_ROUTER_URL", format!("http://127.0.0.1:{port}"))));
        if assignment.routing_port().is_some() || assignment.process.ready == Readiness::Port {
            let port = environment.ports.assign(shard).inspect_err(|error| warn!("finding a free port: {error}"));
            variables.extend(port.map(|port| ("PORT", port.to_string())));
        }
        let label = label(&part, assignment).filter(|_| shard.is_some() || self.copies(assignment) > 1);
        let mut own = Vec::new();
        let is_rank = matches!(part, Part::Rank { .. });
        match part {
            Part::Worker => {}
            Part::Rank { rank, local_rank } => {
                variables.extend(self.lasting(assignment, local_rank));
                variables.extend(torchrun::epoch_variables(assignment, environment, rank, local_rank));
                self.preload.note_start(local_rank);
                if local_rank > 0 || assignment.process.launcher {
                    let now = Instant::now();
                    self.search = Some(Search { assignment: assignment.clone(), next: now, until: now + SEARCH.1 });
                }
            }
            Part::Shard { shard, token, checkpoint, is_oversized, name, env } => {
                own.extend(env.iter().map(|it| (it.name.clone(), it.value.clone())));
                variables.extend([
                    ("EC_SHARD", shard.to_string()),
                    // Names leave gaps among the numbers, so a count would mislead.
                    name.map_or(("EC_SHARD_COUNT", assignment.shard_count.to_string()), |it| {
                        ("EC_SHARD_NAME", it.to_string())
                    }),
                    ("EC_STATE_DIR", environment.shard_directories.join(shard.to_string()).display().to_string()),
                    ("EC_SHARD_TOKEN", token.to_string()),
                    ("EC_CHECKPOINT_FILE", self.files.path(shard).display().to_string()),
                ]);
                filled = self.files.fill(shard, checkpoint.as_ref(), is_oversized);
            }
        }
        let checkpoint_file = shard.map(|it| self.files.path(it));
        let mut launch = Launch { checkpoint_file, label, ..launch(&self.command, variables, assignment) };
        // First, so that the agent's own win.
        launch.variables.splice(..0, own);
        let id = if is_rank {
            self.spawner.spawn_as(key.into(), launch, filled)
        } else {
            self.spawner.spawn(launch, filled)
        };
        self.running.insert(key, Running { id, shard });
    }

    fn stop(&mut self, key: u32, kill_at: Instant) {
        if let Some(running) = self.running.get(&key) {
            self.spawner.processes.stop(running.id, kill_at);
        }
    }

    fn stop_all(&mut self, kill_at: Instant) {
        self.running.values().for_each(|running| self.spawner.processes.stop(running.id, kill_at));
    }

    fn expire_at(&mut self, expiry: Option<Instant>) {
        self.spawner.processes.expire_at(expiry);
    }

    fn contains(&self, key: u32) -> bool {
        self.running.contains_key(&key)
    }

    fn is_empty(&self) -> bool {
        self.running.is_empty()
    }
}

impl Spawner {
    fn spawn(&mut self, launch: Launch, prepared: io::Result<()>) -> ProcessId {
        self.last += 1;
        self.spawn_as(self.last, launch, prepared)
    }

    fn spawn_as(&mut self, id: ProcessId, launch: Launch, prepared: io::Result<()>) -> ProcessId {
        self.processes.start(id, launch, |_| prepared);
        id
    }
}

fn label(part: &Part, assignment: &Assignment) -> Option<Label> {
    let label = match part {
        Part::Worker => return None,
        Part::Rank { rank, local_rank } => Label::Rank(rank * assignment.process.per_worker + local_rank),
        Part::Shard { shard, name, .. } => Label::Shard(ShardRef::of(*shard, name.as_ref())),
    };
    (assignment.process.output == Output::Labelled).then_some(label)
}

fn launch(command: &[String], variables: Variables, assignment: &Assignment) -> Launch {
    Launch {
        command: command.to_vec(),
        variables: variables.into_iter().map(|(name, value)| (name.into(), value)).collect(),
        reads_tracebacks: assignment.process.mode == Mode::PerRank,
        grace_after_success: assignment.process.stop_grace(),
        grace_after_failure: assignment.process.failure_grace(),
        ..Launch::default()
    }
}
