//! Work goes on without an operator, and a new leader waits for earlier ones no longer than it must.

use elastic_cluster::protocol::Event;
use serde_json::json;

use crate::{
    shards::{all_run_away_from, service},
    world::{Node, World, seconds},
};

type End = fn(&mut World, usize);

/// Past the time for which a first leader must allow for unknown ones before it.
fn long_running(prepare: impl FnOnce(&mut World)) -> World {
    let mut world = World::settled_with(service(2, 4), prepare);
    world.run_for(130.0);
    world
}

#[test]
fn shards_run_through_ten_minutes_without_any_replica_and_failover_works_at_once_afterwards() {
    for (end, crowded) in
        [(World::stop_replica as End, false), (World::lose_replica, false), (World::stop_replica, true)]
    {
        let mut world = long_running(|world| world.crowded = crowded);
        (0..2).for_each(|replica| end(&mut world, replica));
        world.run_for(600.0);
        world.start_replica(0);
        world.run_for(15.0);
        assert_eq!((world.runs.len(), world.alive().count(), world.summary().failures.total), (4, 4, 0));
        let pod = world.pod_of_rank(1);
        world.kill_pod(pod);
        assert!(world.run_until("they run elsewhere", all_run_away_from(pod, 4)) < 1.0);
    }
}

#[test]
fn a_worker_that_cannot_see_the_lease_stops_within_its_own() {
    let blind: [fn(&mut World); 3] = [
        |world| world.no_api_tokens = true,
        |world| world.api.lease = None,
        |world| world.freeze(Node::Api, seconds(60.0)),
    ];
    for fault in blind {
        let mut world = long_running(|_| {});
        (0..2).for_each(|replica| world.stop_replica(replica));
        world.run_for(30.0);
        assert_eq!(world.alive().count(), 4);
        fault(&mut world);
        assert!(world.run_until("work stops", |world| world.alive().count() == 0) < 9.1);
    }
}

#[test]
fn a_worker_that_is_cut_off_from_a_living_leader_does_not_renew_itself() {
    let mut world = long_running(|_| {});
    let pod = world.pod_of_rank(1);
    (0..2).for_each(|replica| world.network.sever(Node::Pod(pod), Node::Replica(replica)));
    assert!(world.run_until("they run elsewhere", all_run_away_from(pod, 4)) < 11.0);
}

#[test]
fn a_worker_that_is_lost_with_the_leader_costs_one_lease_only_if_the_leader_is_known_to_have_stopped() {
    let ways = [
        (World::stop_replica as End, 10.0..11.0),
        (World::crash_replica, 13.0..16.0),
        (World::lose_replica, 130.0..140.0),
    ];
    for (end, expected) in ways {
        let mut world = long_running(|_| {});
        let (leader, pod) = (world.leader().unwrap(), world.pod_of_rank(1));
        world.network.isolated.insert(Node::Pod(pod));
        end(&mut world, leader);
        let took = world.run_until("they run elsewhere", all_run_away_from(pod, 4));
        assert!(expected.contains(&took), "{took} is not in {expected:?}");
    }
}

#[test]
pub fn a_leader_that_is_cut_off_is_waited_for_although_its_successor_is_proven_dead() {
    let mut world = long_running(|_| {});
    let (first, pod) = (world.leader().unwrap(), world.pod_of_rank(1));
    world.network.sever(Node::Replica(first), Node::Api);
    world.network.sever(Node::Replica(1 - first), Node::Pod(pod));
    world.run_for(8.0);
    world.crash_replica(1 - first);
    world.start_replica(1 - first);
    let took = 8.0 + world.run_until("they run elsewhere", all_run_away_from(pod, 4));
    assert!((130.0..145.0).contains(&took), "{took}");
}

/// Has each leader vanish without proof after half a minute, until `done`. Returns how long that took.
fn through_a_chain_of_takeovers(world: &mut World, done: impl Fn(&World) -> bool) -> f64 {
    let began = world.now;
    while !done(world) && world.now < began + seconds(600.0) {
        let leader = world.leader().unwrap();
        world.lose_replica(leader);
        world.start_replica(leader);
        let until = world.now + seconds(30.0);
        world.run_until("it is done, or time for the next", |world| done(world) || world.now >= until);
    }
    (world.now - began).as_secs_f64()
}

#[test]
fn a_chain_of_takeovers_waits_once_for_a_worker_that_has_vanished() {
    let mut world = long_running(|_| {});
    let pod = world.pod_of_rank(1);
    world.network.isolated.insert(Node::Pod(pod));
    let took = through_a_chain_of_takeovers(&mut world, all_run_away_from(pod, 4));
    assert!((130.0..180.0).contains(&took), "{took}");
}

#[test]
fn a_chain_of_takeovers_waits_once_for_the_members_of_a_lost_ledger() {
    let mut world = long_running(|_| {});
    let (backup, leader) = (world.api.ledger.clone().unwrap(), world.leader().unwrap());
    world.lose_replica(leader);
    world.restore_ledger(&backup);
    world.start_replica(leader);
    world.run_for(20.0);
    let took = 20.0 + through_a_chain_of_takeovers(&mut world, |world| world.runs.len() == 8);
    assert!((130.0..190.0).contains(&took), "{took}");
}

#[test]
fn a_lowered_timeout_does_not_shorten_the_wait_for_a_worker_that_still_renews_itself_for_the_old_one() {
    let mut world = long_running(|_| {});
    world.edit(json!({"tolerance": {"heartbeatTimeoutSeconds": 100}}));
    world.run_for(5.0);
    let pod = world.pod_of_rank(1);
    (0..2).for_each(|replica| world.network.sever(Node::Pod(pod), Node::Replica(replica)));
    world.edit(json!({"tolerance": {"heartbeatTimeoutSeconds": 30}}));
    world.run_for(75.0);
    (0..2).for_each(|replica| world.stop_replica(replica));
    world.run_for(60.0);
    world.start_replica(0);
    assert!(world.run_until("they run elsewhere", all_run_away_from(pod, 4)) > 100.0);
}

/// A new leader would wait anyway, for a worker that it has not heard from. This one has heard from it, and its own
/// timeout is shorter than the lease that the worker renews.
#[test]
pub fn a_leader_that_regains_authority_waits_for_a_worker_that_renewed_itself_meanwhile() {
    let mut world = long_running(|_| {});
    world.edit(json!({"tolerance": {"heartbeatTimeoutSeconds": 40}}));
    world.run_for(5.0);
    let (leader, pod) = (world.leader().unwrap(), world.pod_of_rank(1));
    world.stop_replica(1 - leader);
    world.network.sever(Node::Pod(pod), Node::Replica(leader));
    world.edit(json!({"tolerance": {"heartbeatTimeoutSeconds": 10}}));
    world.run_for(5.0);
    world.freeze(Node::Replica(leader), seconds(60.0));
    world.run_for(60.0);
    assert_eq!((world.runs.len(), world.alive().count()), (4, 4));
    let took = world.run_until("they run elsewhere", all_run_away_from(pod, 4));
    assert!((40.0..45.0).contains(&took), "{took}");
}

/// The new ledger lists no members, so only its hold on grants stands between the two leaders' workers.
#[test]
pub fn a_ledger_that_replaces_a_lost_one_waits_for_a_leader_that_is_cut_off() {
    let mut world = long_running(|_| {});
    let (first, pod) = (world.leader().unwrap(), world.pod_of_rank(1));
    world.network.sever(Node::Replica(first), Node::Api);
    world.network.sever(Node::Replica(1 - first), Node::Pod(pod));
    world.delete_ledger();
    let took = world.run_until("they run elsewhere", all_run_away_from(pod, 4));
    assert!(world.events.contains(&Event::LedgerLost));
    assert!((130.0..140.0).contains(&took), "{took}");
}

/// The third leader goes on with the stored wait, which ends long before the second would stop renewing.
#[test]
pub fn a_leader_that_is_cut_off_does_not_renew_a_worker_that_it_has_marked() {
    let mut world = long_running(|_| {});
    let (first, pod) = (world.leader().unwrap(), world.pod_of_rank(1));
    world.network.isolated.insert(Node::Pod(pod));
    world.lose_replica(first);
    world.run_for(100.0);
    world.network.heal();
    world.network.sever(Node::Replica(1 - first), Node::Api);
    world.network.sever(Node::Replica(first), Node::Pod(pod));
    world.start_replica(first);
    let took = world.run_until("they run elsewhere", all_run_away_from(pod, 4));
    assert!((30.0..60.0).contains(&took), "{took}");
}
