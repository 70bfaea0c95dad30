//! What is generated from the types, and what must stay as it is from one release to the next.

use elastic_cluster::{
    protocol::{KeyMapping, ShardId},
    resource::{BalanceSpec, Validator, cluster_definition, ledger_definition, parse, to_yaml},
};
use serde_json::{Value, json};

#[test]
fn the_definitions_in_crds_are_those_of_the_types() {
    let advice = "run scripts/generate";
    assert!(to_yaml(&cluster_definition()) == include_str!("../crds/elasticclusters.yaml"), "{advice}");
    assert!(to_yaml(&ledger_definition()) == include_str!("../crds/elasticclusterledgers.yaml"), "{advice}");
}

#[test]
fn the_definition_leaves_room_in_the_annotation_that_kubectl_apply_writes() {
    assert!(cluster_definition().to_string().len() < 128 * 1024);
}

#[test]
fn a_stored_cluster_of_v1_opens_whole() {
    let mut stored: Value = serde_json::from_str(include_str!("engine/samples/cluster-v1.json")).unwrap();
    Validator::default().check(stored.clone(), None).unwrap();
    let read = json!(parse(&stored).unwrap());
    // It was stored before there were these fields, which have defaults.
    stored["spec"]["tolerance"]["startTimeoutSeconds"] = json!(1_800);
    for count in ["failing", "paused", "succeeded", "failed"] {
        stored["status"]["shards"][count] = json!(0);
    }
    stored["spec"]["shards"]["checkpointIntervalSeconds"] = json!(5);
    stored["spec"]["shards"]["balance"] = json!(BalanceSpec::default());
    assert_eq!((&read["spec"], &read["status"]), (&stored["spec"], &stored["status"]));
}

/// If this changes, an upgrade of the operator replaces every pod.
#[test]
fn the_hash_of_a_template_is_stable() {
    let cluster = parse(&serde_json::from_str(include_str!("engine/samples/cluster-v1.json")).unwrap()).unwrap();
    assert_eq!(cluster.spec.template_hash().unwrap(), "cd9c5a798adfa916");
}

#[test]
fn keys_map_to_the_documented_shards() {
    let shard = |mapping: KeyMapping, key| mapping.shard(key, 1_000).map(|ShardId(shard)| shard).map_err(|it| it.code);
    assert_eq!(["", "abc", "ключ"].map(|key| shard(KeyMapping::Hash, key)), [Ok(652), Ok(74), Ok(24)]);
    assert_eq!(shard(KeyMapping::Modulo, "18446744073709551615"), Ok(615));
    assert_eq!(shard(KeyMapping::Snowflake, "175928847299117063"), Ok(796));
    assert_eq!(shard(KeyMapping::Modulo, "-1"), Err("malformed".into()));
}
