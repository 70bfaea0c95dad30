//! Switches that each take one safety rule out, to show that the simulator notices.
//!
//! They work only with the feature `mutants`, with which the binaries refuse to run.

use std::sync::RwLock;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Mutant {
    RenewForEver,
    ExpireTheUnheard,
    ObeyAnEarlierLeader,
    HeardWithoutEcho,
    ReleaseWithoutEcho,
    RenewBehindARemoval,
    TokensFromZero,
    NoFirstSecond,
    ForgetOwnLeases,
    ForgetInheritedLeases,
    LostLedgerAsFresh,
    ForgetTheLongestLease,
    ForgetEarlierRivals,
    RenewTheMarked,
    SelfRenewUnderALeader,
    ReviveALapsedLease,
    ForgetSelfRenewals,
    ForgetExtensions,
    RefuseLateCheckpoints,
    RetireBeforeTheSurge,
    TrustTheSilent,
    CountStaleVersions,
    DropTheLastCopy,
}

pub static ACTIVE: RwLock<Option<Mutant>> = RwLock::new(None);

impl Mutant {
    pub(crate) fn is_on(self) -> bool {
        cfg!(feature = "mutants") && ACTIVE.read().is_ok_and(|active| *active == Some(self))
    }

    /// `value`, or under this mutant, zero.
    pub(crate) fn zeroes<T: Default>(self, value: T) -> T {
        if self.is_on() { T::default() } else { value }
    }
}
