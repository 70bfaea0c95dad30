//! A Kubernetes operator that keeps a group of pods working as one while pods come, go and fail.
//!
//! ```text
//!  spec, pods ──► kubernetes ─┐                      ┌──► ledger (stored first)
//!                             ├──► server ──► engine ┤
//!  file, processes ──► local ─┘       ▲              └──► answers, events, status, pods (announced after)
//!                                     │ heartbeats
//!                                   agent ──► the user's processes
//! ```
//!
//! Applications use [`client`] to hold shards under an agent, [`protocol`] to speak the coordination API themselves,
//! and [`resource`] to make and read ElasticClusters. The hidden modules are public for the tests and benchmarks.
//! With `default-features = false, features = ["client"]` only `client` and `protocol` are built.
//!
//! The types follow the API, to which later versions add fields and values. So build a struct with
//! `..Default::default()`, with `new` or from JSON, and match an enum with a wildcard.
//!
//! Imports point one way: `cli`, `kubernetes`, `local`, `client`, `agent`, `server`, `page`, `overview`, `host`,
//! `resource`, `engine`, `http`, `logs`, `protocol`, and last the small modules. The engine, the host and the agent's
//! session have no I/O and no clock, so tests run them on a virtual one.

#[cfg(feature = "operator")]
#[doc(hidden)]
pub mod agent;
#[cfg(feature = "operator")]
mod back_off;
#[cfg(feature = "operator")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "client")]
pub mod client;
#[cfg(feature = "operator")]
#[doc(hidden)]
pub mod engine;
#[cfg(feature = "fuzz")]
#[doc(hidden)]
pub mod fuzz;
#[cfg(feature = "operator")]
#[doc(hidden)]
pub mod host;
#[cfg(feature = "operator")]
mod http;
#[cfg(feature = "operator")]
mod kubernetes;
#[cfg(feature = "operator")]
mod local;
#[cfg(feature = "operator")]
mod logs;
#[cfg(feature = "operator")]
#[doc(hidden)]
pub mod mutant;
#[cfg(feature = "operator")]
mod overview;
#[cfg(feature = "operator")]
mod page;
#[cfg(feature = "operator")]
mod panics;
#[cfg_attr(not(feature = "operator"), allow(dead_code))]
pub mod protocol;
#[cfg(feature = "operator")]
pub mod resource;
#[cfg(feature = "operator")]
mod server;
#[cfg(feature = "operator")]
mod signals;
#[cfg(feature = "operator")]
mod wording;
