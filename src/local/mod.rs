//! A cluster without Kubernetes: the same engine, API and agent, with child processes for pods and a file for the ledger.

mod console;
mod container;
mod identity;
mod log_files;
mod manifest;
mod node;
mod remote;
mod run;
mod state_dir;
mod store;

pub use remote::Remote;
pub use run::{Options, run};

pub const STATE_DIR: &str = ".elastic-cluster";
