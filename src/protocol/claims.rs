//! What a service account token says of its bearer.

use serde::{Deserialize, Serialize};

use super::PodUid;

/// The audience that a worker's token must name.
pub const AUDIENCE: &str = "elasticcluster.dev";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Claims {
    /// The user name.
    pub sub: String,
    /// When it expires, in seconds since 1970.
    pub exp: i64,
    #[serde(rename = "kubernetes.io")]
    pub binding: Binding,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Binding {
    pub namespace: String,
    /// Absent unless the token is bound to a pod.
    pub pod: Option<BoundPod>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BoundPod {
    pub uid: PodUid,
}
