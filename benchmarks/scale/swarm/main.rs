//! Thousands of workers in one process, each with the agent's own session, client, connection and token.
//!
//! It reads one [`Command`] a line as JSON, answers each with one line, and ends when its input does.

mod tally;
mod work;
mod worker;

use std::{
    collections::HashMap,
    fs, io,
    path::PathBuf,
    sync::{Arc, Mutex},
    thread::available_parallelism,
    time::Duration,
};

use anyhow::{Context, Result};
use clap::Parser;
use elastic_cluster::agent::{Client, Connection};
use futures::executor::block_on;
use nix::sys::socket::{Shutdown, SockaddrIn, getpeername, shutdown};
use reqwest::Url;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{sync::Notify, task::JoinHandle};
use tokio_util::task::LocalPoolHandle;

use crate::{
    tally::{Figures, Tally},
    worker::Worker,
};

/// With thousands of agents' buffers in one heap, glibc's allocator takes a quarter of the time. No real agent pays that.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Options {
    operator_url: Url,
    ca_file: PathBuf,
}

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
enum Command {
    Start {
        cluster: String,
        pod: String,
        token_file: PathBuf,
        after_seconds: f64,
    },
    /// As SIGTERM. With `timed`, a later census says how long the others took to hear of a new epoch.
    Leave {
        pod: String,
        timed: bool,
    },
    /// As SIGKILL.
    Die {
        pod: String,
    },
    /// Breaks every worker's connections.
    Reset,
    /// Answers with the pods whose workers have exited since the last time, and their exit codes.
    Reap,
    /// How each of these clusters stands now.
    Census {
        clusters: Vec<String>,
    },
    /// What has happened in these clusters together since this was last asked of them.
    Figures {
        clusters: Vec<String>,
    },
}

struct Running {
    tally: Arc<Mutex<Tally>>,
    notice: Arc<Notify>,
    task: JoinHandle<Result<i32>>,
}

struct Swarm {
    options: Options,
    /// A worker keeps to one thread, as an agent does.
    threads: LocalPoolHandle,
    clusters: HashMap<String, Arc<Mutex<Tally>>>,
    workers: HashMap<String, Running>,
}

impl Swarm {
    fn obey(&mut self, command: Command) -> Result<Value> {
        match command {
            Command::Start { cluster, pod, token_file, after_seconds } => {
                let (tally, notice) = (self.tally(&cluster), Arc::new(Notify::new()));
                let (operator_url, ca_file) = (self.options.operator_url.clone(), Some(self.options.ca_file.clone()));
                let client = Client::new(Connection { operator_url, cluster, token_file, ca_file })?;
                let worker = Worker::new(pod.clone(), tally.clone());
                let (after, notified) = (Duration::try_from_secs_f64(after_seconds)?, notice.clone());
                let task = self.threads.spawn_pinned(move || worker.run(client, after, notified));
                self.workers.insert(pod, Running { tally, notice, task });
            }
            // The worker may just have exited by itself.
            Command::Leave { pod, timed } => self.workers.get(&pod).into_iter().for_each(|worker| {
                if timed {
                    tally::lock(&worker.tally).time_leave(&pod);
                }
                worker.notice.notify_one();
            }),
            Command::Die { pod } => self.workers.get(&pod).into_iter().for_each(|worker| worker.task.abort()),
            Command::Reset => break_connections()?,
            Command::Reap => return self.reap(),
            Command::Census { clusters } => {
                return Ok(clusters.iter().map(|name| json!(tally::lock(&self.tally(name)).census())).collect());
            }
            Command::Figures { clusters } => {
                let taken = clusters.iter().map(|name| std::mem::take(&mut tally::lock(&self.tally(name)).figures));
                return Ok(taken.fold(Figures::default(), Figures::plus).summary());
            }
        }
        Ok(Value::Null)
    }

    fn reap(&mut self) -> Result<Value> {
        let mut exits = HashMap::new();
        for (pod, worker) in self.workers.extract_if(|_, worker| worker.task.is_finished()) {
            let code = match block_on(worker.task) {
                Err(error) if error.is_cancelled() => 137,
                ended => ended?.with_context(|| format!("the worker of {pod}"))?,
            };
            exits.insert(pod, code);
        }
        Ok(json!(exits))
    }

    fn tally(&mut self, cluster: &str) -> Arc<Mutex<Tally>> {
        self.clusters.entry(cluster.into()).or_default().clone()
    }
}

fn break_connections() -> Result<()> {
    let names = fs::read_dir("/proc/self/fd")?.map(|file| Ok(file?.file_name().to_string_lossy().parse()?));
    let mut files = names.collect::<Result<Vec<_>>>()?;
    files.retain(|file| getpeername::<SockaddrIn>(*file).is_ok());
    // One may have just been closed.
    files.into_iter().for_each(|socket| _ = shutdown(socket, Shutdown::Both));
    Ok(())
}

fn main() -> Result<()> {
    let (options, threads) = (Options::parse(), LocalPoolHandle::new(available_parallelism()?.get()));
    let mut swarm = Swarm { options, threads, clusters: HashMap::new(), workers: HashMap::new() };
    for line in io::stdin().lines() {
        let line = line?;
        let command = serde_json::from_str(&line).with_context(|| format!("reading {line}"))?;
        println!("{}", swarm.obey(command)?);
    }
    Ok(())
}
