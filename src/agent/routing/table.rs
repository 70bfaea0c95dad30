//! Who holds each shard, as last heard. It only says whom to ask: the holder's own lease decides.

use std::{convert::Infallible, net::SocketAddr, time::Duration};

use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;
use tracing::debug;

use super::Router;
use crate::protocol::{Revision, Routes, ShardId};

const RETRY: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct Table {
    revision: Revision,
    holders: Vec<Option<SocketAddr>>,
}

impl Table {
    /// With the revision of this table.
    pub fn holder(&self, shard: ShardId) -> Option<(SocketAddr, Revision)> {
        self.holders.get(shard.0 as usize)?.map(|address| (address, self.revision))
    }

    fn apply(&mut self, routes: Routes, routing_port: u16) {
        self.revision = routes.revision;
        self.holders.resize(routes.count as usize, None);
        for change in routes.changes {
            let ip = change.address.and_then(|address| address.parse().ok());
            let holder = ip.map(|ip| SocketAddr::new(ip, change.peer_port.unwrap_or(routing_port)));
            for shard in change.shards {
                self.holders.get_mut(shard.0 as usize).into_iter().for_each(|known| *known = holder);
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
