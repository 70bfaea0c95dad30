//! What workers and the operator say to each other. Readers ignore fields that they do not know.

mod assignment;
mod claims;
mod directories;
mod event;
mod heartbeat;
mod ids;
mod key;
pub mod limits;
mod local;
mod payload;
mod permit;
mod problem;
mod registration;
mod self_renewal;
mod shard_directories;
mod stream;
mod topology;
mod training;
mod vitals;
mod writes;

pub use assignment::*;
#[doc(hidden)]
pub use claims::*;
pub use directories::*;
pub use event::*;
pub use heartbeat::*;
pub use ids::*;
pub use key::*;
pub use local::*;
pub use payload::*;
pub use permit::*;
pub use problem::*;
pub use registration::*;
pub use self_renewal::*;
pub use shard_directories::*;
#[doc(hidden)]
pub use stream::*;
pub use topology::*;
pub use training::*;
pub use vitals::*;
pub use writes::*;

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
