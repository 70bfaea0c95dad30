//! A cluster without Kubernetes: the same engine, API and agent, with child processes for pods and a file for the ledger.

mod console;
mod container;
mod identity;
mod manifest;
mod node;
mod run;
mod store;

pub use run::{Options, run};
