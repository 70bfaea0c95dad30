//! What one cluster can do to the others, and to the election.

use std::{
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use serde_json::json;
use tokio::sync::{Notify, watch};

use super::{Cluster, ClusterKey, Cursor, Registry, Store};
use crate::{
    engine::{Authority, LeaderTerm, Loaded, Observation},
    host::{OpenError, WriteError},
    protocol::{Action, Event},
    resource::{self, LedgerSpec, Obstacle},
};

struct InMemory(LedgerSpec);

impl Store for InMemory {
    async fn open(&mut self, _: &Notify) -> Result<Loaded, OpenError> {
        Ok(Loaded { record: self.0.record()?, ..Loaded::default() })
    }

    async fn write(&mut self, ledger: &LedgerSpec) -> Result<(), WriteError> {
        self.0 = ledger.clone();
        Ok(())
    }
}

fn registry() -> Registry {
    let since = Instant::now();
    let term =
        LeaderTerm { since, inherited_lease: Duration::ZERO, outage_tolerance: Duration::ZERO, operator_lease: None };
    Registry::new(term, watch::channel(Authority::sole(since)).1)
}

async fn start(registry: &Registry, name: &str) -> Arc<Cluster> {
    let spec = json!({"maxWorkers": 2, "selector": {"matchLabels": {"app": name}}});
    let settings = resource::parse(&json!({"metadata": {"name": name}, "spec": spec})).unwrap().settings();
    let observation =
        Observation { settings, pods: Some([].into()), refusal: None, submission: None, checkpoint: None };
    let key = ClusterKey { namespace: "default".into(), name: name.into() };
    let cluster = registry.start(key, name.into(), observation, InMemory(LedgerSpec::new(None)));
    cluster.opened().await;
    cluster
}

#[tokio::test]
async fn a_panic_costs_one_cluster_its_engine_and_a_second_stalls_it() {
    let registry = registry();
    let (broken, sound) = (start(&registry, "broken").await, start(&registry, "sound").await);
    let panic = async || broken.acknowledge(|_, _| panic!("a bug")).await.unwrap_err();
    let is_told =
        |cluster: &Cluster| cluster.events_after(Cursor::default()).iter().any(|it| it.1 == Event::EngineRestarted);

    assert_eq!(panic().await.action, Action::Retry);
    assert!(broken.read(|_| Ok(())).is_err() && sound.read(|_| Ok(())).is_ok());
    broken.opened().await;
    assert!(is_told(&broken) && !is_told(&sound));

    panic().await;
    assert_eq!(broken.report().unwrap().obstacle, Some(Obstacle::Panic));
    broken.opened().await;
    assert_eq!(broken.report().unwrap().obstacle, None);
}

#[tokio::test]
async fn the_election_is_answered_while_a_cluster_is_locked_and_being_stopped() {
    let registry = &registry();
    let busy = start(registry, "busy").await;
    let (answer, answered) = mpsc::channel();
    thread::scope(|scope| {
        let asked = busy.enter(|_| {
            let (picked, is_picked) = mpsc::channel();
            scope.spawn(move || registry.stop(|_| picked.send(()).is_ok()));
            is_picked.recv().unwrap();
            scope.spawn(move || answer.send(registry.longest_lease()));
            answered.recv_timeout(Duration::from_secs(60))
        });
        assert_eq!(asked, Ok(Ok(Duration::from_secs(10))));
    });
}
