//! The rules, on a virtual clock: stories with a known ending, and a simulator that makes up its own.

mod absence;
mod blame;
mod checkpoint_pace;
mod checkpoints;
mod completion;
mod deadlines;
mod directives;
mod directories;
mod faults;
mod identity;
mod ledger;
mod limits;
mod load;
mod moves;
#[cfg(feature = "mutants")]
mod mutants;
mod names;
mod operator;
mod permits;
mod progress;
mod ranks;
mod recovery;
mod replacements;
mod resharding;
mod rollout;
mod shard_state;
mod shards;
mod simulation;
mod stability;
mod status;
mod succession;
mod takeover;
mod tolerance;
mod training;
mod world;
