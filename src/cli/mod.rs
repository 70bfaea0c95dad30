//! The command line.

mod backup;
mod change;
mod checkpoint;
mod completion;
mod install;
mod logging;
mod logs;
mod request;
mod show;
mod target;
mod text;
mod ui;

use std::{
    ffi::OsString,
    io::{self, ErrorKind, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::Result;
use clap::{CommandFactory, Parser, ValueEnum};
use tokio::runtime::{Builder, Runtime};

use crate::{agent, kubernetes, local, protocol::ShardRef, resource};

/// Keeps a group of pods working as one: ranks, shards and a line of succession
#[derive(Parser)]
#[command(name = "elastic-cluster", version)]
enum Command {
    /// Run an ElasticCluster on this machine, with no Kubernetes
    Local(local::Options),
    #[command(flatten)]
    ForPeople(ForPeople),
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Run the operator
    Operator {
        #[command(flatten)]
        options: kubernetes::Options,
        /// How to write logs
        #[arg(long, default_value = "text")]
        log_format: logging::Format,
    },
    /// Run a command as a worker, or serve as its sidecar
    Agent(agent::Options),
    /// Copy this binary into a directory, as an init container does
    Install { directory: PathBuf },
    /// Print a CustomResourceDefinition
    Crd { definition: Definition },
    #[command(hide = true)]
    Guard,
    #[command(hide = true)]
    Complete { words: Vec<OsString> },
}

#[derive(clap::Subcommand)]
enum ForPeople {
    /// List the clusters, and how each is doing
    List(show::ListOptions),
    /// Show what a cluster is doing, and what it is waiting for
    Status {
        #[command(flatten)]
        options: show::Options,
        #[command(flatten)]
        operator: target::Operator,
    },
    /// List a cluster's shards and their holders
    Shards(show::Options),
    /// List a cluster's rescales, failures and changes of coordinator
    Events(show::Options),
    /// Print the output of a cluster's workers, or of one shard, rank or worker
    Logs(logs::Options),
    /// Serve a live page of a cluster on this machine
    Ui(ui::Options),
    /// Start a cluster's work afresh, also after it has failed or finished
    Restart {
        #[command(flatten)]
        options: request::Options,
        /// Wait until the work runs again, and not only until the restart has begun
        #[arg(long)]
        wait: bool,
    },
    /// Make a worker the coordinator
    Promote {
        #[command(flatten)]
        options: request::Options,
        /// The worker's name [default: the next in line]
        worker: Option<String>,
    },
    /// Move a shard to a worker
    Move {
        #[command(flatten)]
        options: request::Options,
        /// The shard's number or name
        shard: ShardRef,
        /// The name of the worker that is to hold it
        worker: String,
    },
    /// Take all work off a worker. With a template, its pod is then replaced
    Drain {
        #[command(flatten)]
        options: request::Options,
        /// The worker's name
        worker: String,
    },
    /// Stop all workers, and keep their checkpoints
    Suspend(request::Options),
    /// Start a suspended cluster again
    Resume(request::Options),
    /// Read, set or reset a shard's checkpoint
    #[command(subcommand)]
    Checkpoint(checkpoint::Command),
    /// Print a cluster's resource, checkpoints and global state, as one file
    Backup(target::Address),
    /// Make a cluster from a backup
    Restore(backup::RestoreOptions),
}

#[derive(Clone, Copy, ValueEnum)]
enum Definition {
    Clusters,
    Ledgers,
}

pub fn main() -> ExitCode {
    if cfg!(feature = "mutants") {
        eprintln!("elastic-cluster: this build has the feature `mutants`, which is for the simulator alone");
        return ExitCode::FAILURE;
    }
    crate::panics::exit_unless_contained();
    match execute(Command::parse()) {
        Ok(code) => ExitCode::from(code as u8),
        // A reader such as `head` has seen enough.
        Err(error) if error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("elastic-cluster: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn execute(command: Command) -> Result<i32> {
    match command {
        Command::Local(options) => {
            let _log = logging::start("RUST_LOG", logging::Format::Text);
            return Runtime::new()?.block_on(local::run(options));
        }
        Command::Agent(options) => {
            // The agent shares its output and its environment with the user's program, whose RUST_LOG is its own.
            let _log = logging::start("EC_LOG", logging::Format::Text);
            return Builder::new_current_thread().enable_all().build()?.block_on(agent::run(options));
        }
        Command::Operator { options, log_format } => {
            let _log = logging::start("RUST_LOG", log_format);
            Runtime::new()?.block_on(kubernetes::run(options))?;
        }
        Command::ForPeople(command) => Runtime::new()?.block_on(command.run())?,
        Command::Completions { shell } => completion::script(shell, Command::command())?,
        Command::Complete { words } => Runtime::new()?.block_on(completion::for_kubectl(words, Command::command()))?,
        Command::Install { directory } => install::run(&directory)?,
        Command::Crd { definition } => {
            let definition = match definition {
                Definition::Clusters => resource::cluster_definition(),
                Definition::Ledgers => resource::ledger_definition(),
            };
            io::stdout().write_all(resource::to_yaml(&definition).as_bytes())?;
        }
        Command::Guard => agent::process::guard()?,
    }
    Ok(0)
}

impl ForPeople {
    async fn run(self) -> Result<()> {
        match self {
            Self::List(options) => show::list(options).await,
            Self::Backup(address) => backup::backup(address).await,
            Self::Restore(options) => backup::restore(options).await,
            Self::Status { options, operator } => show::status(options, operator).await,
            Self::Shards(options) => show::shards(options).await,
            Self::Events(options) => show::events(options).await,
            Self::Logs(options) => logs::run(options).await,
            Self::Checkpoint(command) => command.run().await,
            Self::Ui(options) => ui::run(options).await,
            Self::Restart { options, wait } => change::restart(options, wait).await,
            Self::Promote { options, worker } => change::promote(options, worker.map(Into::into)).await,
            Self::Move { options, shard, worker } => change::move_shard(options, shard, worker.into()).await,
            Self::Drain { options, worker } => change::drain(options, worker.into()).await,
            Self::Suspend(options) => change::suspend(options).await,
            Self::Resume(options) => change::resume(options).await,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_is_well_formed() {
        Command::command().debug_assert();
    }
}
