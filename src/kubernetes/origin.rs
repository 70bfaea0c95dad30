//! Which cluster an object that the operator has made belongs to.

use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::OwnerReference};
use kube::{Resource, ResourceExt};

use super::adoption::orphan_of;
use crate::{
    engine::PodSlot,
    resource::{ElasticCluster, TEMPLATE_ANNOTATION},
};

#[derive(PartialEq, Eq, Hash)]
pub(super) enum Origin {
    /// By the cluster with this UID.
    Made(String),
    /// Made from the template of a cluster of this name, and owned by nothing now.
    Orphaned(String),
}

impl Origin {
    pub fn of(pod: &Pod) -> Option<Self> {
        let from_template = |cluster: &&String| {
            pod.annotations().contains_key(TEMPLATE_ANNOTATION)
                && PodSlot::from_pod_name(cluster, &pod.name_any()).is_some()
        };
        maker_uid(pod).map(Self::Made).or_else(|| orphan_of(pod).filter(from_template).cloned().map(Self::Orphaned))
    }
}

/// The name of the cluster that made a pod, or is to adopt it.
pub(super) fn cluster_of(pod: &Pod) -> Option<String> {
    match Origin::of(pod)? {
        Origin::Orphaned(name) => Some(name),
        Origin::Made(_) => maker(pod).map(|owner| owner.name.clone()),
    }
}

pub(super) fn maker(object: &impl Resource) -> Option<&OwnerReference> {
    object.owner_references().iter().find(|owner| owner.kind == ElasticCluster::kind(&()))
}

pub(super) fn maker_uid(object: &impl Resource) -> Option<String> {
    maker(object).map(|owner| owner.uid.clone())
}
