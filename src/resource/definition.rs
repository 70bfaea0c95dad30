//! The CustomResourceDefinitions: what the types derive, and the rules that span fields.

use kube::{CustomResourceExt, ResourceExt};
use serde_json::{Map, Value, json};

use super::{ElasticCluster, ElasticClusterLedger};

const SCHEMA: &str = "/spec/versions/0/schema/openAPIV3Schema";
const INT_OR_STRING: &str = "x-kubernetes-int-or-string";

/// Each is a field of the spec, what must hold, and what to say if it does not.
const RULES: &[(&str, &str, &str)] = &[
    (
        ".minWorkers",
        "!has(self.minWorkers) || self.minWorkers <= self.maxWorkers",
        "minWorkers must not be above maxWorkers",
    ),
    (".template", "has(self.template) != has(self.selector)", "give exactly one of template and selector"),
    (".template", "has(self.template) == has(oldSelf.template)", "the choice of template or selector is immutable"),
    (
        ".template",
        "!has(self.template) || has(self.template.spec) && size(self.template.spec.containers) > 0",
        "template.spec.containers must not be empty",
    ),
    (
        ".template",
        "!has(self.template) || !has(self.template.spec) || has(self.process.container) \
         || size(self.template.spec.containers) == 0 \
         || has(self.template.spec.containers[0].command) && size(self.template.spec.containers[0].command) > 0",
        "the first container needs a command, which the agent runs. To find the image's own, run: \
         docker image inspect --format '{{json .Config.Entrypoint}} {{json .Config.Cmd}}' IMAGE",
    ),
    (
        ".process.container",
        "!has(self.template) || !has(self.template.spec) || !has(self.process.container) \
         || self.template.spec.containers.exists(c, \
         c.name == self.process.container && has(c.command) && size(c.command) > 0)",
        "process.container must name a container of the template that has a command. To find the image's own, run: \
         docker image inspect --format '{{json .Config.Entrypoint}} {{json .Config.Cmd}}' IMAGE",
    ),
    (
        ".selector",
        "!has(self.selector) || has(self.selector.matchLabels) && size(self.selector.matchLabels) > 0 \
         || has(self.selector.matchExpressions) && size(self.selector.matchExpressions) > 0",
        "selector must not be empty",
    ),
    (
        ".selector",
        "!has(self.selector) || !has(self.selector.matchExpressions) || self.selector.matchExpressions.all(e, \
         has(e.values) && size(e.values) > 0 ? e.operator in ['In', 'NotIn'] : e.operator in ['Exists', 'DoesNotExist'])",
        "selector.matchExpressions takes In or NotIn with values, or Exists or DoesNotExist without",
    ),
    (
        ".selector",
        "!has(self.selector) || !has(oldSelf.selector) || self.selector == oldSelf.selector",
        "selector is immutable",
    ),
    (".replicas", "!has(self.replicas) || has(self.template)", "replicas needs a template: scale what makes the pods"),
    (".spares", "!has(self.spares) || self.spares == 0 || has(self.template)", "spares needs a template"),
    (
        ".spares",
        "!has(self.spares) || self.spares + self.maxWorkers <= 5000",
        "spares and maxWorkers together must not be above 5000",
    ),
    (".rollout", "!has(self.rollout) || has(self.template)", "rollout needs a template"),
    (".serviceName", "!has(self.serviceName) || has(self.template)", "serviceName needs a template"),
    (
        ".volumeClaimTemplates",
        "!has(self.volumeClaimTemplates) || size(self.volumeClaimTemplates) == 0 \
         || has(self.template) && (!has(self.spares) || self.spares == 0)",
        "volumeClaimTemplates needs a template, and no spares, which would lack the volumes of the worker they replace",
    ),
    (
        ".volumeClaimTemplates",
        "!has(self.volumeClaimTemplates) \
         || self.volumeClaimTemplates.all(c, has(c.metadata) && has(c.metadata.name) && has(c.spec))",
        "each of volumeClaimTemplates needs a metadata.name and a spec",
    ),
    (
        ".rollout.maxSurge",
        "!has(self.volumeClaimTemplates) || size(self.volumeClaimTemplates) == 0 \
         || !has(self.rollout) || !has(self.rollout.maxSurge) || self.rollout.maxSurge == 0",
        "with volumeClaimTemplates a worker has one pod at a time, so rollout.maxSurge must be 0",
    ),
    (".process.check", "!has(self.process.check) || has(self.template)", "process.check needs a template"),
    (
        ".process.state",
        "!has(self.process.state) || has(self.template) && (self.process.mode == 'PerRank' || has(self.shards))",
        "process.state needs a template, and shards or mode PerRank",
    ),
    (
        ".process.launcher",
        "!has(self.process.launcher) || !self.process.launcher || self.process.mode == 'PerRank'",
        "process.launcher is only for mode PerRank",
    ),
    (
        ".tolerance.finishTimeoutSeconds",
        "!has(self.tolerance.finishTimeoutSeconds) || self.process.mode == 'PerRank'",
        "tolerance.finishTimeoutSeconds is only for mode PerRank",
    ),
    (
        ".disruption",
        "!has(self.disruption) || has(self.template) && has(self.shards)",
        "disruption needs a template and shards",
    ),
    (
        ".allowedSizes",
        "!has(self.allowedSizes) || self.allowedSizes.exists(n, \
         (!has(self.minWorkers) || n >= self.minWorkers) && n <= self.maxWorkers)",
        "allowedSizes must have a size from minWorkers to maxWorkers",
    ),
    (
        ".process.preload",
        "!has(self.process.preload) || size(self.process.preload) == 0 || self.process.mode == 'PerRank'",
        "process.preload is only for mode PerRank",
    ),
    (".process.mode", "self.process.mode == oldSelf.process.mode", "process.mode is immutable"),
    (
        ".process.perWorker",
        "!has(self.process.perWorker) || self.process.mode == 'PerRank'",
        "process.perWorker is only for mode PerRank",
    ),
    (
        ".process.ready",
        "!has(self.process.ready) || self.process.ready == 'Started' || self.process.mode != 'PerRank'",
        "process.ready is not for mode PerRank",
    ),
    (
        ".shards.startPermits.reserve",
        "!has(self.shards) || !has(self.shards.startPermits) || self.shards.startPermits.reserve == 0 \
         || has(self.shards.startPermits.dailyLimit) \
         && self.shards.startPermits.reserve < self.shards.startPermits.dailyLimit",
        "shards.startPermits.reserve needs a dailyLimit above it",
    ),
    (
        ".shards.routing",
        "!has(self.shards) || !has(self.shards.routing) || !has(self.selector) \
         || !has(self.selector.matchExpressions) || size(self.selector.matchExpressions) == 0",
        "shards.routing needs a selector of matchLabels alone, as a Service has no other",
    ),
    (".shards", "has(self.shards) || self.process.mode != 'PerShard'", "mode PerShard needs shards"),
    (".shards", "!has(self.shards) || self.process.mode != 'PerRank'", "mode PerRank takes no shards"),
    (
        ".shards",
        "!has(self.shards) || has(self.shards.count) != has(self.shards.names)",
        "give exactly one of shards.count and shards.names",
    ),
    (
        ".shards",
        "!has(oldSelf.shards) || has(oldSelf.shards.names) == (has(self.shards) && has(self.shards.names))",
        "the choice of shards.count or shards.names is immutable",
    ),
    (
        ".shards.names",
        "!has(self.shards) || !has(self.shards.names) || !has(self.shards.resharding) && self.shards.key == 'Hash'",
        "with shards.names a key is a name, so shards.key and shards.resharding do not apply",
    ),
    (
        ".shards.env",
        "!has(self.shards) || !has(self.shards.env) || size(self.shards.env) == 0 \
         || has(self.shards.names) && self.process.mode == 'PerShard'",
        "shards.env needs shards.names, and mode PerShard",
    ),
    (
        ".shards.completion",
        "!has(self.shards) || !has(oldSelf.shards) \
         || (has(self.shards.completion) && self.shards.completion == 'OnSuccess') \
         == (has(oldSelf.shards.completion) && oldSelf.shards.completion == 'OnSuccess')",
        "shards.completion is immutable",
    ),
    (
        ".shards.maxAttempts",
        "!has(self.shards) || !has(self.shards.maxAttempts) \
         || has(self.shards.completion) && self.shards.completion == 'OnSuccess'",
        "shards.maxAttempts needs shards.completion OnSuccess",
    ),
    (
        ".shards.standbys",
        "!has(self.shards) || !has(self.shards.standbys) || self.shards.standbys == 0 \
         || !has(self.shards.count) || self.shards.count <= 4096",
        "with shards.standbys, shards.count must not be above 4096",
    ),
    (
        ".shards.key",
        "!has(self.shards) || !has(oldSelf.shards) || self.shards.key == oldSelf.shards.key",
        "shards.key is immutable",
    ),
    (
        ".shards.count",
        "!has(self.shards) || !has(oldSelf.shards) || !has(self.shards.count) || !has(oldSelf.shards.count) \
         || self.shards.count == oldSelf.shards.count || has(self.shards.resharding)",
        "a new shards.count needs shards.resharding, which says what becomes of the checkpoints: Keep, Split or Reset",
    ),
    (
        ".shards.count",
        "!has(self.shards) || !has(oldSelf.shards) || !has(self.shards.count) || !has(oldSelf.shards.count) \
         || !has(self.shards.resharding) || self.shards.resharding != 'Split' \
         || self.shards.count % oldSelf.shards.count == 0",
        "with shards.resharding Split, a new shards.count must be a multiple of the old one",
    ),
    (
        ".shards.count",
        "!has(self.shards) || !has(oldSelf.shards) || !has(self.shards.count) || !has(oldSelf.shards.count) \
         || self.shards.count == oldSelf.shards.count \
         || !has(self.shards.resharding) || self.shards.resharding != 'Reset' \
         || !has(oldSelf.shards.resharding) || oldSelf.shards.resharding != 'Reset'",
        "shards.resharding Reset counts only in the edit that sets it: remove it, then set it with the new count",
    ),
    (
        ".shards",
        "has(self.shards) || !has(oldSelf.shards) || has(oldSelf.shards.names) \
         || has(oldSelf.shards.resharding) && oldSelf.shards.resharding == 'Keep'",
        "removing shards stops them all and keeps their checkpoints: set shards.resharding to Keep first",
    ),
];

/// Each is what must hold of the whole object, and what to say if it does not.
const NAME_RULES: &[(&str, &str)] = &[
    // A worker's name, which adds a hyphen and four digits, is a label's value.
    ("size(self.metadata.name) <= 58", "metadata.name must be at most 58 characters"),
    (
        "!has(self.spec.serviceName) || !self.metadata.name.contains('.')",
        "with serviceName, metadata.name begins each hostname, and must have no dot",
    ),
    (
        "!has(self.spec.serviceName) || self.spec.serviceName != self.metadata.name \
         || !has(self.spec.shards) || !has(self.spec.shards.routing)",
        "serviceName must differ from metadata.name, which names the Service of shards.routing",
    ),
    // One that has routing already must still take edits, and its status.
    (
        "!has(self.spec.shards) || !has(self.spec.shards.routing) || self.metadata.name.matches('^[a-z][-a-z0-9]*$') \
         || oldSelf.hasValue() && has(oldSelf.value().spec.shards) && has(oldSelf.value().spec.shards.routing)",
        "with shards.routing, metadata.name names a Service, and must begin with a letter and have no dot",
    ),
];

/// Bounds within the types that Kubernetes defines. The API server needs them to price the rules.
const BOUNDS: &[(&str, &str, u32)] = &[
    ("template/properties/spec/properties/containers", "maxItems", 64),
    ("template/properties/spec/properties/containers/items/properties/name", "maxLength", 63),
    ("selector/properties/matchLabels", "maxProperties", 64),
    ("selector/properties/matchExpressions", "maxItems", 64),
    ("selector/properties/matchExpressions/items/properties/operator", "maxLength", 16),
];

pub fn cluster_definition() -> Value {
    let mut definition = derived::<ElasticCluster>();
    let root = at(&mut definition, SCHEMA);
    let name_rule = |(rule, message): &(&str, &str)| match rule.contains("oldSelf") {
        true => json!({"rule": rule, "message": message, "optionalOldSelf": true}),
        false => json!({"rule": rule, "message": message}),
    };
    root["x-kubernetes-validations"] = NAME_RULES.iter().map(name_rule).collect();
    // With no status at all, kstatus takes a new object for one that has reached its spec.
    at(root, "/properties/status")["default"] = json!({"observedGeneration": 0});
    let spec = at(root, "/properties/spec");
    let rule =
        |(field, rule, message): &(&str, &str, &str)| json!({"fieldPath": field, "rule": rule, "message": message});
    spec["x-kubernetes-validations"] = RULES.iter().map(rule).collect();
    for (path, keyword, bound) in BOUNDS {
        at(spec, &format!("/properties/{path}"))[keyword] = json!(bound);
    }
    // With its descriptions the pod's schema comes near the size at which `kubectl apply` refuses an object.
    for borrowed in ["/properties/template/properties", "/properties/volumeClaimTemplates/items"] {
        edit_objects(at(spec, borrowed), &|schema| {
            schema.retain(|name, value| name != "description" || !value.is_string());
            // A quantity such as `cpu: 0.5` is neither an integer nor a string.
            if let Some(values) = schema.get_mut("additionalProperties").filter(|it| it[INT_OR_STRING] == true) {
                *values = json!({"x-kubernetes-preserve-unknown-fields": true});
            }
        });
    }
    // The API server then drops a null, as from an empty `replicas:`. Stored, it would break the scale subresource.
    edit_objects(root, &|schema| {
        schema.remove("nullable");
        if let Some(Value::Array(choices)) = schema.get_mut("enum") {
            choices.retain(Value::is_string);
        }
    });
    definition
}

pub fn ledger_definition() -> Value {
    derived::<ElasticClusterLedger>()
}

/// Helm is told to keep it, since deleting a definition deletes all its objects.
fn derived<K: CustomResourceExt>() -> Value {
    let mut definition = K::crd();
    definition.annotations_mut().insert("helm.sh/resource-policy".into(), "keep".into());
    json!(definition)
}

/// The schema of an ElasticCluster, as the API server has it.
pub(super) fn cluster_schema() -> Value {
    at(&mut cluster_definition(), SCHEMA).take()
}

pub fn to_yaml(definition: &Value) -> String {
    let yaml = serde_saphyr::to_string(definition).expect("JSON can always be written as YAML");
    format!("# Generated from src/resource by scripts/generate.\n{yaml}")
}

fn at<'a>(value: &'a mut Value, pointer: &str) -> &'a mut Value {
    value.pointer_mut(pointer).unwrap_or_else(|| panic!("the derived definition has no {pointer}"))
}

fn edit_objects(value: &mut Value, edit: &impl Fn(&mut Map<String, Value>)) {
    if let Value::Object(fields) = value {
        edit(fields);
        fields.values_mut().for_each(|value| edit_objects(value, edit));
    }
}
