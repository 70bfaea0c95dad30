//! The changes that the commands for people make to a resource, and how the operator reads a directive back.

use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{CHECKPOINT_ANNOTATION, DIRECTIVE_ANNOTATION, ElasticCluster, RESTART_ANNOTATION};
use crate::{
    engine::{CheckpointRequest, Directive, Submission},
    protocol::limits,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Change {
    Suspend(bool),
    /// With its id.
    Restart(String),
    Direct(Annotation<Directive>),
    /// Removes the directive.
    Withdraw,
    /// The only one that is made to the ledger. With none, it removes the request.
    Checkpoint(Option<CheckpointAnnotation>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Annotation<T> {
    pub id: String,
    /// That of the resource for which it is meant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    /// The pod of the worker that it names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<String>,
    #[serde(flatten)]
    pub directive: T,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct CheckpointAnnotation {
    /// That of the resource for which it is meant. A copy of the ledger can come to belong to another.
    pub uid: Option<String>,
    pub request: CheckpointRequest,
}

impl CheckpointAnnotation {
    /// The request that stands on an object, if it is meant for this resource.
    pub fn read(object: &impl ResourceExt, resource: &ElasticCluster) -> Option<CheckpointRequest> {
        let Self { uid, request } = serde_json::from_str(object.annotations().get(CHECKPOINT_ANNOTATION)?).ok()?;
        (uid == resource.metadata.uid).then_some(request)
    }
}

impl Change {
    /// As a JSON merge patch.
    pub fn patch(&self) -> Value {
        match self.edit() {
            Edit::Suspend(suspend) => json!({"spec": {"suspend": suspend}}),
            Edit::Annotate(name, value) => json!({"metadata": {"annotations": {name: value}}}),
        }
    }

    pub fn apply(&self, cluster: &mut ElasticCluster) {
        match self.edit() {
            Edit::Suspend(suspend) => cluster.spec.suspend = suspend,
            Edit::Annotate(name, Some(value)) => drop(cluster.annotations_mut().insert(name.into(), value)),
            Edit::Annotate(name, None) => drop(cluster.annotations_mut().remove(name)),
        }
    }

    fn edit(&self) -> Edit {
        match self {
            Self::Suspend(suspend) => Edit::Suspend(*suspend),
            Self::Restart(id) => Edit::Annotate(RESTART_ANNOTATION, Some(id.clone())),
            Self::Direct(it) => Edit::Annotate(DIRECTIVE_ANNOTATION, Some(json!(it).to_string())),
            Self::Withdraw => Edit::Annotate(DIRECTIVE_ANNOTATION, None),
            Self::Checkpoint(it) => Edit::Annotate(CHECKPOINT_ANNOTATION, it.as_ref().map(|it| json!(it).to_string())),
        }
    }
}

enum Edit {
    Suspend(bool),
    Annotate(&'static str, Option<String>),
}

impl ElasticCluster {
    /// An annotation with no id to be found is its own id, so that it too is refused once.
    pub(crate) fn submission(&self) -> Option<Submission> {
        let text = self.annotations().get(DIRECTIVE_ANNOTATION)?;
        let unreadable = |error| format!("{DIRECTIVE_ANNOTATION} cannot be read: {error}");
        let (id, directive, pod) = match serde_json::from_str::<Annotation<Value>>(text) {
            Ok(Annotation { id, uid: Some(uid), .. }) if self.uid().as_ref() != Some(&uid) => {
                (id, Err(format!("it was meant for another resource, with the UID {uid}")), None)
            }
            Ok(Annotation { id, pod, directive, .. }) => {
                (id, serde_json::from_value(directive).map_err(unreadable), pod)
            }
            Err(error) => (text.clone(), Err(unreadable(error)), None),
        };
        Some(Submission { id: limits::clip(&id), directive, pod })
    }
}
