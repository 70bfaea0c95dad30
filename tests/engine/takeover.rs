//! A new leader keeps its workers' leases for as long as their ledger waits to be taken over.

use serde_json::json;

use crate::{
    shards::{all_run_away_from, service},
    world::{Node, World, seconds},
};

/// The leader has just crashed, and its successor cannot write the ledger.
fn in_a_takeover(crowded: bool) -> World {
    let mut world = World::settled_with(service(2, 4), |world| (world.crowded, world.no_api_tokens) = (crowded, true));
    world.run_for(130.0);
    world.api.refuses_ledger_writes = true;
    world.crash_replica(world.leader().unwrap());
    world
}

#[test]
fn no_lease_is_lost_and_nobody_is_blamed_in_a_takeover_of_a_hundred_seconds() {
    for crowded in [false, true] {
        let mut world = in_a_takeover(crowded);
        world.run_for(100.0);
        assert!(world.try_summary().is_none());
        world.api.refuses_ledger_writes = false;
        world.run_for(30.0);
        assert_eq!((world.runs.len(), world.alive().count(), world.summary().failures.total), (4, 4, 0));
    }
}

#[test]
fn leases_are_extended_for_the_outage_tolerance_and_no_longer() {
    let took = in_a_takeover(false).run_until("work stops", |world| world.alive().count() < 4);
    assert!((124.0..135.0).contains(&took), "{took}");
}

#[test]
fn an_extension_does_not_bring_back_a_lease_that_has_lapsed() {
    let mut world = in_a_takeover(false);
    world.network.isolated.insert(Node::Pod(world.running_pods()[1]));
    world.run_for(20.0);
    world.network.heal();
    world.run_for(20.0);
    assert_eq!((world.runs.len(), world.alive().count()), (4, 2));
}

#[test]
pub fn a_namesake_waits_out_the_extensions_of_the_cluster_that_it_replaces() {
    let mut world = in_a_takeover(false);
    world.run_for(60.0);
    world.network.isolated.insert(Node::Pod(world.running_pods()[1]));
    world.delete_resource();
    world.edit(json!({"stability": {"windowSeconds": 0}}));
    world.create_resource();
    world.api.refuses_ledger_writes = false;
    let took = world.run_until("the new one runs", |world| world.runs.len() > 4);
    assert!((7.0..12.0).contains(&took), "{took}");
}

#[test]
fn a_ledger_goes_before_the_others_once_a_worker_leaves() {
    let mut world = World::settled_with(service(2, 4), |world| world.crowded = true);
    let pod = world.pod_of_rank(1);
    world.takeover_seconds = 1e6;
    world.stop_replica(world.leader().unwrap());
    world.run_for(60.0);
    assert!(world.try_summary().is_none());
    world.delete_pod(pod);
    assert!(world.run_until("they run elsewhere", all_run_away_from(pod, 4)) < 15.0);
    assert_eq!(world.summary().failures.total, 0);
}

#[test]
fn a_worker_is_not_failed_for_a_silence_in_which_the_leader_was_behind() {
    let mut world = World::settled(service(2, 4));
    let (leader, pod) = (world.leader().unwrap(), world.pod_of_rank(1));
    world.network.isolated.insert(Node::Pod(pod));
    (0..30).for_each(|second| world.after(seconds(second.into()), move |world| world.note_lag(leader)));
    let took = world.run_until("it is failed", |world| world.summary().failures.total > 0);
    assert!((39.0..41.0).contains(&took), "{took}");
}
