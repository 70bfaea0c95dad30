//! How the values that also go over the wire are stored. A new name or attribute there changes nothing here, and a
//! new field or variant does not compile until it has been given its stored form.

#![expect(clippy::enum_variant_names, reason = "the names are the format")]

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_with::{As, DeserializeAs, SerializeAs};

use crate::protocol::{self as wire, Document, Epoch, Revision, ShardId, ShardName, Token, WorkerName, is_default};

macro_rules! forms {
    ($($wire:literal => $kind:tt $name:ident $body:tt)*) => {$(
        forms!(@ $wire $kind $name $body);
    )*};
    (@ $wire:literal enum $name:ident $body:tt) => {
        #[derive(Serialize, Deserialize)]
        #[serde(remote = $wire)]
        pub enum $name $body
    };
    (@ $wire:literal struct $name:ident $body:tt) => {
        #[derive(Serialize, Deserialize)]
        #[serde(remote = $wire, rename_all = "camelCase")]
        pub struct $name $body
    };
}

/// For those that are kept in an `Option` or a collection.
macro_rules! in_containers {
    ($($form:ident: $wire:ty),*) => {$(
        impl SerializeAs<$wire> for $form {
            fn serialize_as<S: Serializer>(value: &$wire, serializer: S) -> Result<S::Ok, S::Error> {
                Self::serialize(value, serializer)
            }
        }

        impl<'de> DeserializeAs<'de, $wire> for $form {
            fn deserialize_as<D: Deserializer<'de>>(deserializer: D) -> Result<$wire, D::Error> {
                Self::deserialize(deserializer)
            }
        }
    )*};
}

in_containers! {
    Sharding: wire::Sharding, GlobalState: wire::GlobalState, Failure: wire::Failure, Verdict: wire::Verdict,
    Rescale: wire::Rescale, Capability: wire::Capability, Receipt: super::Receipt,
    CheckpointTrouble: wire::CheckpointTrouble, OperatorLease: wire::OperatorLease, AvoidedNode: wire::AvoidedNode,
    Peer: wire::Peer, VersionId: wire::VersionId
}

fn five() -> u32 {
    5
}

fn is_five(number: &u32) -> bool {
    *number == five()
}

forms! {
    "wire::WorkerState" => enum WorkerState { Joining, Active, Leaving, Failed, Spare }
    "wire::Capability" => enum Capability {
        Routing, Load, SelfRenewal, CheckpointFiles, Check, Launcher, StateDirectory, Streaming, Names, Completion,
        ShardDirectories,
    }
    "wire::Routing" => struct Routing { key_header: Option<Arc<str>>, #[serde(with = "Protocol")] protocol: wire::Protocol }
    "wire::Protocol" => enum Protocol { Http, H2c }
    "wire::Peer" => struct Peer { port: u16, key: wire::PeerKey }
    "wire::VersionId" => struct VersionId { token: Token, number: u64, shard: ShardId }
    "wire::CheckpointTrouble" => enum CheckpointTrouble { Unwritable, TooLarge, Unwatched }
    "wire::Mode" => enum Mode { PerWorker, PerRank, PerShard }
    "wire::Readiness" => enum Readiness { Started, Port, Reported }
    "wire::Output" => enum Output { Labelled, Raw }
    "wire::OnLeaseLoss" => enum OnLeaseLoss { Stop, Continue }
    "wire::KeyMapping" => enum KeyMapping { Hash, Modulo, Snowflake }
    "wire::RescaleKind" => enum RescaleKind { ScaleUp, ScaleDown, Replace, Restart }
    "wire::ToleranceRule" => enum ToleranceRule {
        TooManyFailures, TooManyWorkersLost, BelowMinimum, FatalExitCode, Misconfigured, DeadlineExceeded, ShardsFailed,
    }
    "wire::FailureReason" => enum FailureReason {
        ProcessExited, StartFailed, ContainerEnded, HeartbeatLost, StopTimedOut, LeaseLost, ProgressStalled,
        CheckFailed, PodRejected, StartTimedOut, FinishTimedOut, Misconfigured,
    }
    "wire::ProcessSettings" => struct ProcessSettings {
        #[serde(with = "Mode")]
        mode: wire::Mode,
        per_worker: u32,
        stop_grace_seconds: u32,
        failure_grace_seconds: u32,
        #[serde(with = "OnLeaseLoss")]
        on_lease_loss: wire::OnLeaseLoss,
        #[serde(skip_serializing_if = "is_default")]
        progress_timeout_seconds: Option<u32>,
        #[serde(default, skip_serializing_if = "is_default", with = "Readiness")]
        ready: wire::Readiness,
        #[serde(default, skip_serializing_if = "is_default")]
        launcher: bool,
        #[serde(default, skip_serializing_if = "is_default", with = "Output")]
        output: wire::Output,
    }
    "wire::Sharding" => struct Sharding {
        #[serde(with = "KeyMapping")]
        key: wire::KeyMapping,
        #[serde(skip_serializing_if = "is_default")]
        routing_port: Option<u16>,
        #[serde(default, skip_serializing_if = "is_default")]
        by_load: bool,
        #[serde(default = "five", skip_serializing_if = "is_five")]
        checkpoint_interval_seconds: u32,
        #[serde(default, skip_serializing_if = "is_default")]
        named: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        completes: bool,
    }
    "wire::OperatorLease" => struct OperatorLease { namespace: String, uid: String }
    "wire::AvoidedNode" => struct AvoidedNode { name: String, reason: String, until: Timestamp }
    "wire::GlobalState" => struct GlobalState {
        value: Document, term: Token, revision: Revision, active_workers: u32, time: Timestamp,
    }
    "wire::Failures" => struct Failures {
        consecutive: u32,
        total: u32,
        #[serde(default, skip_serializing_if = "is_default", with = "As::<Option<Failure>>")]
        last: Option<wire::Failure>,
    }
    "wire::Failure" => struct Failure {
        worker: WorkerName,
        #[serde(with = "FailureReason")]
        reason: wire::FailureReason,
        #[serde(skip_serializing_if = "is_default")]
        shard: Option<ShardId>,
        #[serde(skip_serializing_if = "is_default")]
        shard_name: Option<ShardName>,
        #[serde(skip_serializing_if = "is_default")]
        exit_code: Option<i32>,
        #[serde(skip_serializing_if = "is_default")]
        message: Option<String>,
        time: Timestamp,
    }
    "wire::Verdict" => struct Verdict {
        #[serde(with = "ToleranceRule")]
        rule: wire::ToleranceRule,
        message: String,
    }
    "wire::Rescale" => struct Rescale {
        epoch: Epoch,
        #[serde(rename = "type", with = "RescaleKind")]
        kind: wire::RescaleKind,
        from: u32, to: u32, added: Vec<WorkerName>, removed: Vec<WorkerName>, reason: String, time: Timestamp,
    }
    "super::Receipt" => struct Receipt {
        id: String,
        #[serde(skip_serializing_if = "is_default")]
        refusal: Option<String>,
    }
}
