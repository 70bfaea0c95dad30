//! `process.preload`: the fork servers that make a rank's Python processes start warm.
//!
//! Each Python process of a rank runs `sitecustomize.py`, which has a server that fits it fork its replacement. The
//! servers live under the rank's guard, so that what they fork is guarded too. This file starts them. They, and the
//! processes that found none, report here through a FIFO.

use std::{
    collections::BTreeMap,
    env, fs, io,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use nix::{sys::stat::Mode, unistd::mkfifo};
use serde::Deserialize;
use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    net::unix::pipe,
};
use tracing::{debug, warn};

use super::Python;
use crate::{
    agent::process::{Exit, ServerId, Variables},
    protocol::{Assignment, ProcessSettings},
};

const SERVER: &str = "_ec_server.py";
const SOURCES: [(&str, &str); 3] = [
    ("sitecustomize.py", include_str!("sitecustomize.py")),
    (SERVER, include_str!("_ec_server.py")),
    ("_ec_target.py", include_str!("_ec_target.py")),
];
/// A launcher and the ranks that it starts may each need their own.
const SERVERS_PER_RANK: usize = 2;
/// Ranks that report no step may spend so long in a shell before they count as cold.
const UNUSED: Duration = Duration::from_secs(30);
const RESTART_DELAY: Duration = Duration::from_secs(1);

pub struct Preload {
    directory: PathBuf,
    /// Absent until modules are listed. The sender keeps the FIFO from ending.
    news: Option<(Lines<BufReader<pipe::Receiver>>, pipe::Sender)>,
    /// What the servers were started for.
    made_for: (Arc<[String]>, ProcessSettings),
    servers: BTreeMap<ServerId, Server>,
    last: ServerId,
    /// Those that run and are no longer wanted, each with its local rank.
    unwanted: Vec<(u32, ServerId)>,
    /// Why a process of the last start was cold.
    cold_start: Option<String>,
    /// Since that start, if none of its processes has come to a server yet.
    unused_since: Option<Instant>,
}

struct Server {
    local_rank: u32,
    command: Vec<String>,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// To be started at once, or not before this time.
    Due(Option<Instant>),
    Importing,
    Warm,
    Failed,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Message {
    /// With the server's marker.
    Warm { warm: PathBuf },
    Forked {
        #[serde(rename = "forked")]
        _place: PathBuf,
    },
    /// With the command of a server that would have fitted.
    Cold { cold: String, place: PathBuf, server: Option<Vec<String>> },
}

impl Preload {
    pub fn new(directory: PathBuf) -> Self {
        let (news, made_for, servers, last, unwanted, cold_start, unused_since) = Default::default();
        Self { directory, news, made_for, servers, last, unwanted, cold_start, unused_since }
    }

    /// Takes in the current settings, under which `copies` of `command` run.
    pub fn follow(&mut self, assignment: &Assignment, command: &[String], copies: u32) {
        let wanted = (assignment.preload.clone(), assignment.process);
        if self.made_for == wanted {
            return;
        }
        self.made_for = wanted;
        Vec::from_iter(self.servers.keys().copied()).into_iter().for_each(|id| self.remove(id));
        if self.made_for.0.is_empty() {
            return;
        }
        if let Err(error) = self.install(copies) {
            return warn!("ranks will start cold: writing {}: {error}", self.directory.display());
        }
        // Behind a shell this is a guess, which the first start corrects.
        let python = Python::parse(command).or_else(|| Python::of_script(command));
        let mut server = python.map_or_else(|| vec!["python3".into()], |it| it.interpreter);
        server.push(self.directory.join(SERVER).display().to_string());
        (0..copies).for_each(|local_rank| self.add(local_rank, server.clone()));
    }

    /// What makes a process of this local rank look for its servers.
    pub fn variables(&self, local_rank: u32) -> Variables {
        if !self.servers.values().any(|it| it.local_rank == local_rank) {
            return Vec::new();
        }
        let given = env::var("PYTHONPATH").ok().filter(|it| !it.is_empty());
        let path = Vec::from_iter([self.directory.display().to_string()].into_iter().chain(given));
        vec![("PYTHONPATH", path.join(":")), ("EC_PRELOAD", self.place(local_rank).display().to_string())]
    }

    /// The servers to start now, each with its local rank and command.
    pub fn take_due(&mut self, now: Instant) -> Vec<(u32, ServerId, Vec<String>)> {
        let due = self.servers.iter().filter(|(_, it)| matches!(it.stage, Stage::Due(at) if at <= Some(now)));
        let due = Vec::from_iter(due.map(|(id, it)| (it.local_rank, *id, it.command.clone())));
        let begin = |(local_rank, id, mut command): (u32, ServerId, Vec<String>)| {
            let marker = self.marker(local_rank, id);
            // Without it, processes only do not wait for this server.
            let _ = fs::write(&marker, "");
            command.push(marker.display().to_string());
            self.servers.entry(id).and_modify(|it| it.stage = Stage::Importing);
            (local_rank, id, command)
        };
        due.into_iter().map(begin).collect()
    }

    pub fn take_unwanted(&mut self) -> Vec<(u32, ServerId)> {
        std::mem::take(&mut self.unwanted)
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.servers.values().filter_map(|it| if let Stage::Due(at) = it.stage { at } else { None }).min()
    }

    pub fn is_warming(&self) -> bool {
        self.servers.values().any(|it| matches!(it.stage, Stage::Due(_) | Stage::Importing))
    }

    /// Notes that a local rank starts now, which is cold if none of its servers is warm.
    pub fn note_start(&mut self, local_rank: u32) {
        if local_rank == 0 {
            (self.cold_start, self.unused_since) = (None, (!self.servers.is_empty()).then(Instant::now));
        }
        let stages = Vec::from_iter(self.servers.values().filter(|it| it.local_rank == local_rank).map(|it| it.stage));
        let why = match &stages[..] {
            _ if self.made_for.0.is_empty() || stages.contains(&Stage::Warm) => return,
            [] => "the work directory cannot be written",
            all if all.iter().all(|it| *it == Stage::Failed) => {
                "the interpreter ended while it imported process.preload"
            }
            _ => "the interpreter had yet to import process.preload",
        };
        self.cold_start = Some(why.into());
    }

    /// Why the last start was cold, if it was.
    pub fn cold_start(&self, has_stepped: bool, now: Instant) -> Option<&str> {
        let unused = self.unused_since.filter(|since| has_stepped || now >= *since + UNUSED);
        let why = "no Python process has asked to start warm: is PYTHONPATH replaced, or is -E, -I or -S given?";
        unused.map(|_| why).or(self.cold_start.as_deref())
    }

    pub fn handle_end(&mut self, id: ServerId, exit: &Exit) {
        let Some(&Server { local_rank, stage, .. }) = self.servers.get(&id) else { return };
        let _ = fs::remove_file(self.marker(local_rank, id));
        // The next would end in the same way, unless this one was killed.
        let has_failed = stage != Stage::Warm && exit.code != Exit::killed().code;
        if has_failed {
            let why = exit.start_error.as_deref().unwrap_or("the interpreter ended while it imported process.preload");
            warn!("ranks may be starting cold: {why}");
        }
        let next = if has_failed { Stage::Failed } else { Stage::Due(Some(Instant::now() + RESTART_DELAY)) };
        self.servers.entry(id).and_modify(|it| it.stage = next);
    }

    /// Waits for a message, and takes it in. Cancelling it loses nothing.
    pub async fn listen(&mut self) {
        let Some((news, _)) = &mut self.news else { return std::future::pending().await };
        let message = news.next_line().await.ok().flatten().and_then(|line| serde_json::from_str(&line).ok());
        match message {
            Some(Message::Warm { warm }) => {
                let server = number(&warm).and_then(|id| self.servers.get_mut(&id));
                if let Some(server) = server.filter(|it| it.stage == Stage::Importing) {
                    debug!("local rank {} has a warm interpreter", server.local_rank);
                    server.stage = Stage::Warm;
                }
            }
            Some(Message::Cold { cold, place, server }) => {
                warn!("a process is starting cold: {cold}");
                (self.cold_start, self.unused_since) = (Some(cold), None);
                let is_served = |rank: &u32| self.servers.values().any(|it| it.local_rank == *rank);
                number(&place).filter(is_served).zip(server).into_iter().for_each(|(rank, it)| self.add(rank, it));
            }
            Some(Message::Forked { .. }) => self.unused_since = None,
            None => {}
        }
    }

    fn add(&mut self, local_rank: u32, command: Vec<String>) {
        let others = Vec::from_iter(self.servers.iter().filter(|(_, it)| it.local_rank == local_rank));
        if others.iter().any(|(_, it)| it.command == command) {
            return;
        }
        if let Some((oldest, _)) = others.first().filter(|_| others.len() >= SERVERS_PER_RANK) {
            self.remove(**oldest);
        }
        self.last += 1;
        self.servers.insert(self.last, Server { local_rank, command, stage: Stage::Due(None) });
    }

    fn remove(&mut self, id: ServerId) {
        let Some(Server { local_rank, .. }) = self.servers.remove(&id) else { return };
        let _ = fs::remove_file(self.marker(local_rank, id));
        self.unwanted.push((local_rank, id));
    }

    fn install(&mut self, copies: u32) -> io::Result<()> {
        (0..copies).try_for_each(|local_rank| fs::create_dir_all(self.place(local_rank)))?;
        fs::write(self.directory.join("modules"), self.made_for.0.join(","))?;
        if self.news.is_none() {
            SOURCES.iter().try_for_each(|(name, text)| fs::write(self.directory.join(name), text))?;
            let (path, options) = (self.directory.join("news"), pipe::OpenOptions::new());
            mkfifo(&path, Mode::S_IRUSR | Mode::S_IWUSR)?;
            self.news = Some((BufReader::new(options.open_receiver(&path)?).lines(), options.open_sender(&path)?));
        }
        Ok(())
    }

    fn place(&self, local_rank: u32) -> PathBuf {
        self.directory.join(local_rank.to_string())
    }

    /// It exists while the server does.
    fn marker(&self, local_rank: u32, id: ServerId) -> PathBuf {
        self.place(local_rank).join(id.to_string())
    }
}

fn number<N: std::str::FromStr>(path: &Path) -> Option<N> {
    path.file_name()?.to_str()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// After a failure, a new pod's first assignment can start its rank. That finds no server unless one is begun first.
    #[tokio::test]
    async fn servers_begin_in_the_turn_that_first_asks_for_them() {
        let (directory, turn_began) = (tempfile::tempdir().unwrap(), Instant::now());
        let mut preload = Preload::new(directory.path().into());
        let assignment = Assignment { preload: ["json".into()].into(), ..Assignment::default() };
        preload.follow(&assignment, &["python".into()], 2);
        assert_eq!(preload.take_due(turn_began).len(), 2);
    }
}
