//! Data that belongs to the workload, which the operator stores without reading it.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

/// Where a shard's work stands: any bytes, in base64.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String", into = "String")]
#[schema(value_type = String, format = Byte)]
pub struct Checkpoint(Arc<[u8]>);

impl Checkpoint {
    pub fn new(bytes: impl AsRef<[u8]>) -> Self {
        Self(bytes.as_ref().into())
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}

impl TryFrom<String> for Checkpoint {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        BASE64_STANDARD.decode(text).map(Self::new).map_err(|error| format!("not base64: {error}"))
    }
}

impl From<Checkpoint> for String {
    fn from(checkpoint: Checkpoint) -> Self {
        BASE64_STANDARD.encode(checkpoint.0)
    }
}

/// Any JSON value. It is kept as it was written, so no number loses a digit.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(value_type = Value)]
pub struct Document(Arc<RawValue>);

impl Document {
    pub fn text(&self) -> &str {
        self.0.get()
    }
}

impl PartialEq for Document {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}
