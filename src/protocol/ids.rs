//! Numbers and names that must not be mistaken for one another.

use std::{convert::Infallible, str::FromStr, sync::Arc};

use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

macro_rules! number {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, Display, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize, JsonSchema, ToSchema)]
        pub struct $name(pub $inner);
    };
}

macro_rules! name {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, Display, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize, JsonSchema, ToSchema)]
        pub struct $name(#[schemars(length(max = 253))] Arc<str>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl<T: AsRef<str>> From<T> for $name {
            fn from(text: T) -> Self {
                Self(text.as_ref().into())
            }
        }
    };
}

number! {
    /// Rises with each change of members or coordinator, and with each restart of the group.
    Epoch(u64)
}
number! {
    /// Rises with each write of the ledger. It fits in 53 bits.
    Revision(u64)
}
number! {
    /// The fencing token of a grant: each holder of a duty has a higher one than the last. It fits in 53 bits.
    /// The coordinator's token is its term.
    Token(u64)
}
number! {
    /// A shard's number, from 0.
    ShardId(u32)
}
name! {
    /// A worker's stable name, which outlives its pods.
    WorkerName
}
name! {
    /// One of `shards.names`.
    ShardName
}
name! {
    /// The UID of a pod.
    PodUid
}
name! {
    /// Tells one run of a client from the next: 1 to 36 letters, digits or hyphens, picked by the client.
    RunId
}

/// A shard as people give it. No name consists of digits alone.
#[derive(Clone, Debug, Display, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(untagged, expecting = "a shard's number or name")]
pub enum ShardRef {
    Number(ShardId),
    Name(ShardName),
}

impl ShardRef {
    /// By its name, if it has one.
    pub fn of(number: ShardId, name: Option<&ShardName>) -> Self {
        name.cloned().map_or(Self::Number(number), Self::Name)
    }

    pub fn means(&self, number: ShardId, name: Option<&ShardName>) -> bool {
        match self {
            Self::Number(it) => *it == number,
            Self::Name(it) => Some(it) == name,
        }
    }
}

impl From<ShardId> for ShardRef {
    fn from(number: ShardId) -> Self {
        Self::Number(number)
    }
}

impl From<&str> for ShardRef {
    fn from(text: &str) -> Self {
        text.parse().map_or_else(|_| Self::Name(text.into()), |number| Self::Number(ShardId(number)))
    }
}

impl FromStr for ShardRef {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(text.into())
    }
}

/// What a grant is for. On the wire it is the field `shard`, which is absent for the coordinator's role.
#[derive(Clone, Copy, Debug, Default, Display, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "Option<ShardId>", into = "Option<ShardId>")]
pub enum Duty {
    #[default]
    #[display("the coordinator role")]
    Coordinator,
    #[display("shard {_0}")]
    Shard(ShardId),
}

impl From<Option<ShardId>> for Duty {
    fn from(shard: Option<ShardId>) -> Self {
        shard.map_or(Self::Coordinator, Self::Shard)
    }
}

impl From<Duty> for Option<ShardId> {
    fn from(duty: Duty) -> Self {
        match duty {
            Duty::Coordinator => None,
            Duty::Shard(shard) => Some(shard),
        }
    }
}
