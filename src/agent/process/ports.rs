//! The port that each process is told to listen on.

use std::{
    collections::BTreeMap,
    io,
    net::{Ipv4Addr, TcpListener, UdpSocket},
    sync::Mutex,
};

use crate::protocol::ShardId;

const ATTEMPTS: u32 = 32;

/// By shard, and under `None` that of a process which serves all of its worker's shards.
pub struct Ports {
    /// The container's own `PORT`.
    given: Option<u16>,
    assigned: Mutex<BTreeMap<Option<ShardId>, (u16, UdpSocket)>>,
}

impl Ports {
    pub fn new(given: Option<u16>) -> Self {
        Self { given, assigned: Mutex::default() }
    }

    /// Picks a port for a process that is about to start.
    pub fn assign(&self, shard: Option<ShardId>) -> io::Result<u16> {
        if let Some(given) = self.given.filter(|_| shard.is_none()) {
            return Ok(given);
        }
        let (listener, claim) = claim()?;
        let port = listener.local_addr()?.port();
        self.assigned.lock().expect("a panic ends the process").insert(shard, (port, claim));
        Ok(port)
    }

    /// For the agent itself: a listener on loopback, on a port that no process has been given.
    pub fn listen() -> io::Result<tokio::net::TcpListener> {
        let (listener, _) = claim()?;
        listener.set_nonblocking(true)?;
        listener.try_into()
    }

    pub fn withdraw(&self, shard: Option<ShardId>) {
        self.assigned.lock().expect("a panic ends the process").remove(&shard);
    }

    pub fn of(&self, shard: Option<ShardId>) -> Option<u16> {
        let assigned = self.assigned.lock().expect("a panic ends the process").get(&shard).map(|(port, _)| *port);
        assigned.or(self.given.filter(|_| shard.is_none()))
    }
}

/// A port is free until its process binds it. Every agent on this host claims its ports by holding the UDP port of the
/// same number, so that none is taken twice.
fn claim() -> io::Result<(TcpListener, UdpSocket)> {
    let attempt = || {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let claim = UdpSocket::bind(listener.local_addr()?)?;
        Ok((listener, claim))
    };
    (1..ATTEMPTS).fold(attempt(), |claimed, _| claimed.or_else(|_| attempt()))
}
