//! Where a ledger is kept.

use jiff::Timestamp;

use crate::{engine::Record, resource::LedgerSpec};

/// The home of one cluster's ledger.
pub trait Store: Send + 'static {
    /// Reads the ledger, after making an empty one if there is none.
    fn open(&mut self) -> impl Future<Output = Result<Loaded, OpenError>> + Send;

    /// Replaces what this store last read or wrote, and nothing else. After [`WriteError::Unknown`] it is called
    /// again with the same ledger, and must succeed if the earlier attempt has landed.
    fn write(&mut self, ledger: &LedgerSpec) -> impl Future<Output = Result<(), WriteError>> + Send;

    /// Waits for word that someone else has changed or deleted the ledger. The next write would find that out, but a
    /// settled cluster makes none.
    fn superseded(&mut self) -> impl Future<Output = ()> + Send {
        std::future::pending()
    }
}

/// See [`Opening`](crate::engine::Opening) for the fields.
pub struct Loaded {
    pub record: Option<Record>,
    pub home: String,
    pub created: Timestamp,
    pub replaces_lost: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(transparent)]
    Unreadable(#[from] crate::engine::DecodeError),
    #[error("{0:#}")]
    Unavailable(#[from] anyhow::Error),
}

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error("someone else has written or deleted the ledger")]
    Superseded,
    /// The write may or may not have landed, and may yet.
    #[error("{0:#}")]
    Unknown(#[from] anyhow::Error),
}
