//! A job whose shards end. It fails those whose names begin with "bad", and completes the others.
//!
//! Build it with `cargo build --example items`, and make it the command of a cluster in mode PerWorker with
//! `shards.completion: OnSuccess`.

use std::sync::Arc;

use anyhow::Result;
use elastic_cluster::{
    client::{Agent, Grant, Handler},
    protocol::{Checkpoint, Duty, ShardRef},
};
use tokio::signal::unix::{SignalKind, signal};

struct Items(Agent);

impl Handler for Items {
    /// Longer work would run in a task, which `stop` ends.
    async fn start(&self, grant: &Grant) -> Result<()> {
        let Duty::Shard(number) = grant.duty else { return Ok(()) };
        let item = ShardRef::of(number, grant.name.as_ref()).to_string();
        println!("item {item} attempt");
        let told = match item.starts_with("bad") {
            true => self.0.fail(grant, "its name says so").await,
            false => self.0.complete(grant, None).await,
        };
        // Either the agent goes on reporting it, or the item is no longer this worker's.
        told.unwrap_or_else(|error| eprintln!("item {item}: {error}"));
        Ok(())
    }

    async fn stop(&self, _: &Grant) -> Option<Checkpoint> {
        None
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let (agent, mut terminate) = (Agent::from_env()?, signal(SignalKind::terminate())?);
    agent.run(Arc::new(Items(agent.clone())), async { terminate.recv().await.unwrap_or(()) }).await
}
