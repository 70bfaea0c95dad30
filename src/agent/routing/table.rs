//! Who holds each shard, as last heard. It only says whom to ask: the holder's own lease decides.

use std::{collections::HashMap, convert::Infallible, net::SocketAddr, time::Duration};

use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;
use tracing::debug;

use super::Router;
use crate::protocol::{Code, Problem, Revision, Routes, ShardId, ShardName, ShardRef};

const RETRY: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct Table {
    revision: Revision,
    holders: Vec<Option<SocketAddr>>,
    /// By number: it is paused or has ended.
    stopped: Vec<bool>,
    names: Vec<Option<ShardName>>,
    numbers: HashMap<ShardName, ShardId>,
}

/// A name can pass its number on, so it goes with the request as far as the grant.
#[derive(Clone)]
pub(super) struct Shard {
    pub number: ShardId,
    pub name: Option<ShardName>,
}

impl Shard {
    pub fn label(&self) -> ShardRef {
        ShardRef::of(self.number, self.name.as_ref())
    }
}

impl Table {
    /// With the revision of this table.
    pub fn holder(&self, shard: ShardId) -> Option<(SocketAddr, Revision)> {
        self.holders.get(shard.0 as usize)?.map(|address| (address, self.revision))
    }

    pub fn is_stopped(&self, shard: ShardId) -> bool {
        self.stopped.get(shard.0 as usize) == Some(&true)
    }

    /// Where shards have names.
    pub fn find(&self, shard: &ShardRef) -> Result<Shard, Problem> {
        self.check_loaded()?;
        let number = match shard {
            ShardRef::Number(number) => Some(*number),
            ShardRef::Name(name) => self.numbers.get(name).copied(),
        };
        let found = number.map(|number| self.describe(number)).filter(|it| it.name.is_some());
        found.ok_or_else(|| Code::NotFound.because(format!("there is no shard {shard}")))
    }

    pub fn check_loaded(&self) -> Result<(), Problem> {
        (!self.holders.is_empty())
            .then_some(())
            .ok_or_else(|| Code::ShardUnavailable.because("this agent has no routing table yet"))
    }

    pub fn describe(&self, number: ShardId) -> Shard {
        Shard { number, name: self.names.get(number.0 as usize).cloned().flatten() }
    }

    fn apply(&mut self, routes: Routes, routing_port: u16) {
        self.revision = routes.revision;
        self.holders.resize(routes.count as usize, None);
        self.stopped.resize(routes.count as usize, false);
        if let Some(names) = routes.names {
            self.numbers =
                (0..).zip(&names).filter_map(|(number, name)| Some((name.clone()?, ShardId(number)))).collect();
            self.names = names;
        }
        for change in routes.changes {
            let ip = change.address.and_then(|address| address.parse().ok());
            let holder = ip.map(|ip| SocketAddr::new(ip, change.peer_port.unwrap_or(routing_port)));
            for shard in change.shards {
                self.holders.get_mut(shard.0 as usize).into_iter().for_each(|known| *known = holder);
                self.stopped.get_mut(shard.0 as usize).into_iter().for_each(|known| *known = change.stopped);
            }
        }
    }
}

impl Router {
    pub(super) async fn follow_table(&self) -> Infallible {
        self.table.send_replace(Table::default());
        loop {
            let replica = self.agent.with(|session| session.replica());
            let path = format!("routes?after={}", self.table.borrow().revision);
            // Heartbeats notice a dead replica much sooner than this long poll would.
            let given_up = async {
                while self.agent.with(|session| session.replica()) == replica {
                    sleep(2 * RETRY).await;
                }
            };
            let (agent, to) = (self.agent.clone(), replica.clone());
            let call = self.agents_thread.spawn(async move { agent.client.get(&to, &path).await });
            tokio::select! {
                Ok(routes) = AbortOnDropHandle::new(call) => match routes {
                    Ok(routes) => self.table.send_modify(|table| table.apply(routes, self.port().unwrap_or_default())),
                    Err(problem) => {
                        debug!("no routing table: {problem}");
                        sleep(RETRY).await;
                    }
                },
                () = given_up => {}
            }
        }
    }
}
