//! When to call the operator, and which replica. No I/O and no clock.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use crate::protocol::{Answer, TAKEOVER};

/// How late an answer may be before the next replica is tried. The late call is still listened to.
const OVERDUE: Duration = Duration::from_millis(500);
/// How long a call may take when there is no lease to lose, and haste would only add to a busy operator's load.
const LEASELESS_TIMEOUT: Duration = Duration::from_secs(3);
/// Calls that fail for so long are not failing over a change of leader.
const DOWN: Duration = Duration::from_secs(5);
/// How long a worker in a crowd keeps quiet once its calls get through again.
const YIELD: Duration = Duration::from_secs(1);
/// In a crowd, the connections to the other replicas are seen to beside one call in so many.
const SPARE_EVERY: u64 = 4;
/// In a crowd, a worker whose calls are forwarded tries the leader again after so many answers.
const FORWARDED_ANSWERS: u32 = 8;
/// About what it takes the operator to tell one worker of a new epoch.
const NEWS_FOR_ONE: Duration = Duration::from_micros(100);

/// A replica's address and port. `None` is the configured URL, which leads to any of them.
pub type Replica = Option<String>;

/// One call.
#[derive(Clone, Debug, PartialEq)]
pub struct Attempt {
    pub number: u64,
    pub sent: Instant,
    pub replica: Replica,
    /// The last call failed, so this one should not be held as a long poll.
    pub urgent: bool,
    /// A replica that has just failed to answer in time. Its connection is taken for dead if it has been silent for
    /// so long: an operator that is only busy would be buried under new handshakes.
    pub overdue: Option<(Replica, Duration)>,
    /// Replicas to keep a connection to. A crowd's handshakes would outlast its leases if they waited for a takeover.
    pub spare: Vec<String>,
}

pub struct Link {
    replicas: Arc<[String]>,
    current: Replica,
    /// It is the leader, even if it is reached through the configured URL.
    at_leader: bool,
    /// How many answers in a row have been forwarded.
    forwarded: u32,
    poll: Duration,
    crowd: Option<Crowd>,
    attempts: u64,
    failures: u32,
    failing_since: Instant,
    /// The latest call is unanswered.
    waiting: bool,
    /// Not even news is sent before `next`.
    yielding: bool,
    next: Instant,
}

/// Among so many workers that the operator offers longer polls, each spends its lease on waiting and not on calling.
#[derive(Clone, Copy)]
struct Crowd {
    /// What was left of the lease when the last answer came.
    lease: Duration,
    answered: Instant,
    /// That answer was late, so the handshakes that renew no lease are put off.
    late: bool,
}

impl Link {
    pub fn new(now: Instant) -> Self {
        Self {
            replicas: Arc::default(),
            current: None,
            at_leader: false,
            forwarded: 0,
            poll: Duration::from_secs(1),
            crowd: None,
            attempts: 0,
            failures: 0,
            failing_since: now,
            waiting: false,
            yielding: false,
            next: now,
        }
    }

    /// The call to make now, if one is due. News does not wait for the call under way, but does wait out a failure.
    pub fn attempt(&mut self, news: bool, leaseless: bool, now: Instant) -> Option<Attempt> {
        let due = now >= self.next;
        let early = news && self.failures == 0 && !self.yielding;
        if !due && !early {
            return None;
        }
        let overdue = (due && self.waiting).then(|| (self.current.clone(), 3 * self.poll));
        if overdue.is_some() {
            self.fail(now);
        }
        let urgent = self.failures > 0;
        if leaseless {
            // Each try is a new handshake. If a crowd's come faster than the operator can answer them, nobody ever joins,
            // nor hands in the checkpoints of an ended registration.
            self.next = now + LEASELESS_TIMEOUT * (1 << self.failures.min(2));
        } else if due || !self.waiting {
            self.next = now + if urgent { self.retry_timeout(now) } else { self.poll + self.slack() };
        }
        self.attempts += 1;
        (self.waiting, self.yielding) = (true, false);
        let has_time = !urgent && self.crowd.is_some_and(|it| !it.late) && self.attempts.is_multiple_of(SPARE_EVERY);
        let spare = self.replicas.iter().skip(self.at_leader.into()).filter(|_| has_time).cloned().collect();
        Some(Attempt { number: self.attempts, sent: now, replica: self.current.clone(), urgent, overdue, spare })
    }

    /// A call beside the heartbeats. It goes where they do, and its reply is not handled here.
    pub fn side_attempt(&self, now: Instant) -> Attempt {
        let replica = self.current.clone();
        Attempt { number: self.attempts, sent: now, replica, urgent: false, overdue: None, spare: Vec::new() }
    }

    pub fn handle_success(&mut self, attempt: &Attempt, answer: Option<&Answer>, now: Instant) {
        // After failures, whichever replica answers first is the one to stay with.
        if attempt.number == self.attempts || self.failures > 0 {
            (self.next, self.waiting) = (now, false);
            self.current.clone_from(&attempt.replica);
        } else if self.waiting {
            self.next = now + self.poll + self.slack();
        }
        self.failures = 0;
        let Some(answer) = answer else { return };
        let lease = Duration::from_millis(answer.lease_milliseconds).saturating_sub(now - attempt.sent);
        let crowd = Crowd { lease, answered: now, late: now > attempt.sent + answer.poll() + OVERDUE };
        (self.poll, self.crowd) = (answer.poll(), answer.poll_milliseconds.and(Some(crowd)));
        self.yield_to_crowd(attempt, now);
        self.forwarded = if answer.direct { 0 } else { self.forwarded.saturating_add(1) };
        let has_stayed = self.crowd.is_some() && self.forwarded >= FORWARDED_ANSWERS;
        if !answer.direct && (self.at_leader || answer.replicas != self.replicas || has_stayed) {
            // The leader lists itself first, and going there saves a hop, which costs several times the heartbeat.
            (self.current, self.forwarded) = (answer.replicas.first().cloned(), 0);
        }
        (self.replicas, self.at_leader) = (answer.replicas.clone(), answer.direct);
        if answer.degraded {
            self.rotate();
        }
    }

    /// A new leader has extended the lease, which now has so long to run.
    pub fn handle_extension(&mut self, attempt: &Attempt, lease: Duration, now: Instant) {
        self.handle_success(attempt, None, now);
        self.crowd = self.crowd.and(Some(Crowd { lease, answered: now, late: true }));
        self.yield_to_crowd(attempt, now);
    }

    /// Holds the next heartbeat back until a whole crowd can have been told the news, unless it has news of its own.
    pub fn let_news_spread(&mut self, workers: u32, now: Instant) {
        if let Some(crowd) = self.crowd.filter(|_| !self.waiting) {
            self.next = self.next.max(now + (NEWS_FOR_ONE * workers).min(crowd.lease / 10));
        }
    }

    pub fn handle_failure(&mut self, attempt: &Attempt, now: Instant) {
        if attempt.number == self.attempts && self.waiting {
            self.fail(now);
            // The first call again goes at once: a dropped connection alone can make the operator give up on a rank.
            let pauses = self.failures - u32::from(self.crowd.is_none());
            (self.next, self.waiting) = (now + (self.retry_interval() / 5 * pauses).min(self.retry_interval()), false);
        }
    }

    /// Self-renewal ends when a new replica takes the Lease, which is seconds before the configured URL leads to it.
    pub fn learn_of_leader(&mut self, address: String, now: Instant) {
        if self.failures > 0 && !self.replicas.contains(&address) {
            self.replicas = [address.clone()].into_iter().chain(self.replicas.iter().cloned()).collect();
            (self.current, self.next, self.waiting) = (Some(address), now, false);
        }
    }

    pub fn is_down(&self, now: Instant) -> bool {
        self.failures > 0 && now >= self.failing_since + DOWN
    }

    /// Whether each replica has been tried since the last answer.
    pub fn has_tried_all(&self) -> bool {
        self.failures as usize >= self.replicas.len().max(1)
    }

    /// Where calls are getting through.
    pub fn replica(&self) -> Replica {
        self.current.clone()
    }

    pub fn deadline(&self) -> Instant {
        self.next
    }

    pub fn is_patient(&self) -> bool {
        self.crowd.is_some()
    }

    /// How long this call can be held and not be overdue.
    pub fn longest_hold(&self, attempt: &Attempt) -> Duration {
        if attempt.urgent { Duration::ZERO } else { self.poll }
    }

    /// After a failure, the others are still waiting for their first answer, on what is left of their leases.
    fn yield_to_crowd(&mut self, answered: &Attempt, now: Instant) {
        if let Some(crowd) = self.crowd.filter(|_| answered.urgent && !self.waiting) {
            (self.next, self.yielding) = (now + (crowd.lease / 10).min(YIELD), true);
        }
    }

    /// How late a poll may end. To give a crowd its news takes the operator seconds, and would take far longer if
    /// they all went off to another replica.
    fn slack(&self) -> Duration {
        self.crowd.map_or(OVERDUE, |crowd| OVERDUE.max(crowd.lease * 3 / 10))
    }

    /// How long to wait for a call that follows a failure. A standby holds a crowd's until there is a leader again.
    fn retry_timeout(&self, now: Instant) -> Duration {
        let Some(crowd) = self.crowd else { return OVERDUE };
        match crowd.lease.checked_sub(now - crowd.answered) {
            // There is no telling which standby is alive, or will lead, so each is left with a call.
            Some(_) if (self.failures as usize) + 1 < self.replicas.len() => OVERDUE,
            Some(left) => (left * 3 / 5).clamp(OVERDUE, TAKEOVER + OVERDUE),
            None => LEASELESS_TIMEOUT,
        }
    }

    /// The time between calls that keep being refused.
    fn retry_interval(&self) -> Duration {
        self.crowd.map_or(OVERDUE, |crowd| OVERDUE.max(crowd.lease / 20))
    }

    fn fail(&mut self, now: Instant) {
        if self.failures == 0 {
            self.failing_since = now;
        }
        self.failures += 1;
        self.rotate();
        // The configured URL takes a new connection, so a crowd first gives those that it has a second turn.
        let known = self.replicas.len();
        if self.current.is_none() && self.crowd.is_some() && known > 1 && self.failures as usize <= known {
            self.rotate();
        }
    }

    fn rotate(&mut self) {
        let place = self.replicas.iter().position(|replica| Some(replica) == self.current.as_ref());
        let place = place.or(std::mem::take(&mut self.at_leader).then_some(0));
        self.current = self.replicas.get(place.map_or(0, |place| place + 1)).cloned();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unanswered_calls_without_a_lease_come_ever_further_apart_but_a_refused_one_is_repeated_soon() {
        let began = Instant::now();
        let mut link = Link::new(began);
        let tries = [(); 5].map(|()| link.attempt(false, true, link.deadline()).unwrap());
        assert_eq!(tries.each_ref().map(|it| (it.sent - began).as_secs()), [0, 3, 9, 21, 33]);

        link.handle_failure(&tries[4], tries[4].sent);
        assert!(link.deadline() <= tries[4].sent + OVERDUE);
    }

    #[test]
    fn a_crowd_dials_the_standby_only_while_answers_come_on_time() {
        let answer = Answer {
            revision: Default::default(),
            lease_milliseconds: 10_000,
            poll_milliseconds: Some(2_000),
            assignment: Arc::default(),
            state: None,
            degraded: false,
            replicas: ["leader:8443".into(), "standby:8443".into()].into(),
            direct: true,
            self_renewal: None,
        };
        let dialled = |latency: Duration| {
            let mut link = Link::new(Instant::now());
            let calls = (0..SPARE_EVERY).flat_map(|_| {
                let attempt = link.attempt(false, false, link.deadline()).unwrap();
                link.handle_success(&attempt, Some(&answer), attempt.sent + latency);
                attempt.spare
            });
            calls.collect::<Vec<_>>()
        };
        assert_eq!(dialled(answer.poll()), ["standby:8443"]);
        assert_eq!(dialled(answer.poll() + 2 * OVERDUE), [""; 0]);
    }

    #[test]
    fn a_leader_that_the_lease_names_is_called_at_once_and_once_only_out_of_turn() {
        let (now, leader) = (Instant::now(), || String::from("10.0.0.9:8443"));
        let mut link = Link::new(now);
        let first = link.attempt(false, false, now).unwrap();
        link.handle_failure(&first, now);
        link.attempt(false, false, now).unwrap();

        link.learn_of_leader(leader(), now);
        assert_eq!(link.attempt(false, false, now).unwrap().replica, Some(leader()));
        link.learn_of_leader(leader(), now);
        assert_eq!(link.attempt(false, false, now), None);
        assert_eq!(link.attempt(false, false, now + OVERDUE).unwrap().replica, None);
    }
}
