//! The command line.

mod install;
mod restart;

use std::{io::IsTerminal, path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::{Parser, ValueEnum};
use tokio::runtime::{Builder, Runtime};
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::{EnvFilter, filter::LevelFilter};

use crate::{agent, kubernetes, local, resource};

/// Keeps a group of pods working as one: ranks, shards and a line of succession
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Run an ElasticCluster on this machine, with no Kubernetes
    Local(local::Options),
    /// Start a cluster's work afresh, also after it has failed or finished
    Restart(restart::Options),
    /// Run the operator
    Operator(kubernetes::Options),
    /// Run a command as a worker, or serve as its sidecar
    Agent(agent::Options),
    /// Copy this binary into a directory, as an init container does
    Install { directory: PathBuf },
    /// Print a CustomResourceDefinition
    Crd { definition: Definition },
    #[command(hide = true)]
    Guard,
}

#[derive(Clone, Copy, ValueEnum)]
enum Definition {
    Clusters,
    Ledgers,
}

pub fn main() -> ExitCode {
    // A task that has died leaves state that nothing keeps up any more. Whoever started us starts us afresh.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::exit(101);
    }));
    match execute(Command::parse()) {
        Ok(code) => ExitCode::from(code as u8),
        Err(error) => {
            eprintln!("elastic-cluster: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn execute(command: Command) -> Result<i32> {
    match command {
        Command::Local(options) => {
            let _log = log("RUST_LOG");
            return Runtime::new()?.block_on(local::run(options));
        }
        Command::Agent(options) => {
            // The agent shares its output and its environment with the user's program, whose RUST_LOG is its own.
            let _log = log("EC_LOG");
            return Builder::new_current_thread().enable_all().build()?.block_on(agent::run(options));
        }
        Command::Operator(options) => {
            let _log = log("RUST_LOG");
            Runtime::new()?.block_on(kubernetes::run(options))?;
        }
        Command::Restart(options) => Runtime::new()?.block_on(restart::run(options))?,
        Command::Install { directory } => install::run(&directory)?,
        Command::Crd { definition: Definition::Clusters } => {
            print!("{}", resource::to_yaml(&resource::cluster_definition()))
        }
        Command::Crd { definition: Definition::Ledgers } => {
            print!("{}", resource::to_yaml(&resource::ledger_definition()))
        }
        Command::Guard => agent::process::guard()?,
    }
    Ok(0)
}

/// Logs to standard error, as much as `variable` asks for, until the result is dropped. Lines are lost rather than
/// waited for: a full pipe must not hold up a heartbeat.
fn log(variable: &str) -> WorkerGuard {
    let filter = EnvFilter::builder().with_default_directive(LevelFilter::INFO.into()).with_env_var(variable);
    // kube's span would put a line's worth of its own before each of ours.
    let quiet = "kube_runtime::controller=warn".parse().expect("it is a directive");
    let (writer, flush) = NonBlockingBuilder::default().buffered_lines_limit(1_024).finish(std::io::stderr());
    let format = tracing_subscriber::fmt().with_ansi(std::io::stderr().is_terminal()).with_writer(writer);
    format.with_env_filter(filter.from_env_lossy().add_directive(quiet)).init();
    flush
}
