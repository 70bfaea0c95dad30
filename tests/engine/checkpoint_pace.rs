//! The most shards, all of which keep changing their checkpoints: real sessions and the real host, on a virtual clock.
//!
//! ```text
//! cargo test --test engine checkpoint_pace -- --nocapture
//! ```

use std::time::{Duration, Instant};

use elastic_cluster::{
    agent::{Call, Request, Session, Usage},
    engine::{Authority, LeaderTerm, Loaded, Observation, Pod},
    host::{Held, Host, Pending, Step},
    protocol::{Checkpoint, Duty, PodUid, Problem, Register, ShardId, limits},
    resource,
};
use jiff::Timestamp;
use serde_json::json;

const WORKERS: usize = 256;
/// Also how long a write takes.
const STEP: Duration = Duration::from_millis(100);
const WARM_UP: u32 = 130;
const MEASURED: u32 = 200;

enum Waiting {
    Heartbeat(Held),
    Change(Pending),
}

#[test]
fn the_most_shards_are_stored_within_the_interval_and_the_pace_of_writes() {
    let (start, mut rng) = (Instant::now(), fastrand::Rng::with_seed(0));
    let pods = (0..WORKERS).map(|worker| PodUid::from(worker.to_string()));
    let session = |_: &PodUid| Session::new(Register { run_id: "a".into(), ..Register::default() }, start);
    let mut agents: Vec<_> = pods.map(|pod| (session(&pod), pod)).collect();
    let mut host = open(agents.iter().map(|(_, pod)| pod), start);
    let (mut waiting, mut writing) = (Vec::<(usize, Call, Waiting)>::new(), None);
    let (mut writes, mut bytes, mut oldest) = (0, 0, 0);
    for step in 0..WARM_UP + MEASURED {
        let now = start + STEP * step;
        if let Some(size) = writing.take() {
            if step >= WARM_UP {
                // Just before a write lands, what is stored is at its oldest.
                let status = host.engine().unwrap().status().unwrap();
                let saved =
                    |shard| status.checkpoint(&ShardId(shard).into()).unwrap().checkpoint.bytes()[..4].try_into();
                let ages = (0..limits::SHARDS).map(|shard| step - u32::from_be_bytes(saved(shard).unwrap()));
                (writes, bytes, oldest) = (writes + 1, bytes + size, ages.max().unwrap().max(oldest));
            }
            host.handle_written(Ok(size), now);
        }
        waiting.retain(|(worker, call, waiting)| {
            let reply = match *waiting {
                Waiting::Heartbeat(held) if held.until <= now => host.answer(held, now).map(Some),
                Waiting::Change(pending) if host.confirm(pending).is_ok() => Ok(None),
                _ => return true,
            };
            agents[*worker].0.handle_reply(call, reply, now);
            false
        });
        for (worker, (session, pod)) in agents.iter_mut().enumerate() {
            // Twice a second, and not all workers together.
            if (step as usize + worker).is_multiple_of(5) && step as usize >= worker % 25 + 30 {
                for duty in session.lease.grants().map(|(duty, _)| duty).collect::<Vec<_>>() {
                    session.lease.start_using(duty, Usage::Running, now);
                    // As large as it may be, and random so that it does not compress.
                    let checkpoint = Checkpoint::new((u128::from(step) << 96 | rng.u128(..) >> 32).to_be_bytes());
                    let shard = session.lease.grant_mut(duty).filter(|_| duty != Duty::Coordinator);
                    shard.into_iter().for_each(|grant| grant.keep(checkpoint.clone()));
                }
            } else if session.deadline(now).is_some_and(|deadline| deadline > now) {
                continue;
            }
            let Some(call) = session.poll_call(false, now) else { continue };
            match take(&mut host, pod, call.request.clone(), now) {
                Ok(held) => waiting.push((worker, call, held)),
                Err(problem) => session.handle_reply(&call, Err(problem), now),
            }
        }
        if let Step::Write(record) = host.poll(now) {
            writing = Some(record.encode().len());
        }
    }
    let (time, oldest) = ((STEP * MEASURED).as_secs_f64(), STEP * oldest);
    let pace = bytes as f64 / time / 1_024.0;
    println!("{writes} writes in {time} s, {pace:.0} KiB a second; the oldest stored checkpoint was {oldest:?} old");
    assert!(writes > 0 && pace < 512.0 && oldest <= Duration::from_secs(5));
}

fn open<'a>(pods: impl Iterator<Item = &'a PodUid>, now: Instant) -> Host<()> {
    let spec =
        json!({"minWorkers": WORKERS, "maxWorkers": WORKERS, "selector": {}, "shards": {"count": limits::SHARDS}});
    let settings = resource::parse(&json!({"metadata": {"name": "demo"}, "spec": spec})).unwrap().settings();
    let pod = |uid: &PodUid| Pod { name: format!("demo-{uid}"), address: Some("::1".into()), ..Pod::default() };
    let pods = Some(pods.map(|uid| (uid.clone(), pod(uid))).collect());
    let term = LeaderTerm {
        since: now,
        inherited_lease: Duration::ZERO,
        outage_tolerance: Duration::from_secs(120),
        operator_lease: None,
    };
    let mut host = Host::new(
        term,
        Authority::sole(now),
        Observation { settings, pods, refusal: None, submission: None, checkpoint: None },
        now,
        Default::default(),
    );
    assert!(matches!(host.poll(now), Step::Open));
    let (time, [home, writer]) = (Timestamp::constant(1_800_000_000, 0), ["home", "writer"].map(String::from));
    host.handle_opened(Ok(Loaded { home, created: time, time, writer, ..Loaded::default() }), now);
    host
}

fn take(host: &mut Host<()>, pod: &PodUid, request: Request, now: Instant) -> Result<Waiting, Problem> {
    let pending = match request {
        Request::Heartbeat(it) => return host.heartbeat(pod, it, now, (), now).map(Waiting::Heartbeat),
        Request::Register(it) => host.change(|engine, now| Ok(((), engine.handle_register(pod, it, now)?.1)), (), now),
        Request::Offer(it) => host.change(|engine, now| Ok(((), engine.handle_offer(pod, it, now)?)), (), now),
        Request::Unregister(_) => unreachable!("nobody leaves"),
    };
    pending.map(|((), pending)| Waiting::Change(pending))
}
