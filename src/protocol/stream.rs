//! One connection that carries all of an agent's calls, without the cost of an HTTP request for each.
//!
//! It begins as `GET /stream` under the cluster's path, with an upgrade. From then on each side sends frames: a length of
//! four bytes, big-endian, and so much JSON. An empty frame is a ping, which the operator sends back at once.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

/// The value of the `Upgrade` header.
pub const STREAM_PROTOCOL: &str = "elastic-cluster/1";
pub const PING_FRAME: [u8; 4] = [0; 4];

/// A call of the coordination API.
#[derive(Serialize, Deserialize)]
pub struct CallFrame<'a, B> {
    /// Its reply has the same.
    pub id: u64,
    #[serde(borrow)]
    pub method: Cow<'a, str>,
    /// Under the cluster's path, with any query.
    #[serde(borrow)]
    pub path: Cow<'a, str>,
    /// Replaces the bearer token, from this call on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<Cow<'a, str>>,
    pub body: B,
}

#[derive(Serialize, Deserialize)]
pub struct ReplyFrame<B> {
    pub id: u64,
    /// As in HTTP.
    pub status: u16,
    pub body: B,
}

/// The message, behind its length.
pub fn frame(message: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(1_000);
    bytes.extend([0; 4]);
    serde_json::to_writer(&mut bytes, message).expect("every key is a string or a number");
    let length = bytes.len() as u32 - 4;
    bytes[..4].copy_from_slice(&length.to_be_bytes());
    bytes
}
