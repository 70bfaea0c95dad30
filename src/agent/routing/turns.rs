//! A limit on how many callers are served at once, which the slow ones cannot use up.

use std::{
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use futures::future::{AbortHandle, Abortable};
use slab::Slab;

/// [`Turns::tick`] is called this often. No request reads a clock for these rules.
pub(super) const TICK: Duration = Duration::from_secs(1);
/// A caller that has kept the router waiting for so many ticks without a break is cut off.
const STUCK: u32 = 60;
/// A turn is not taken away until it has lasted for so many.
const YOUNG: u32 = 2;

tokio::task_local! {
    static TASK: AbortHandle;
}

/// Runs a connection, or one stream of HTTP/2, so that it ends if a turn that it has is taken away.
#[derive(Clone, Copy)]
pub(super) struct Spawner;

pub(super) struct Turns {
    most: usize,
    /// Ticks, from 1.
    now: AtomicU32,
    taken: Mutex<Slab<Arc<Holder>>>,
}

struct Holder {
    task: AbortHandle,
    began: u32,
    /// For each [`Direction`]: since when the caller is waited for, or 0.
    waits: [AtomicU32; 2],
}

pub(super) struct Turn {
    turns: Arc<Turns>,
    holder: Arc<Holder>,
    key: usize,
}

#[derive(Clone, Copy)]
pub(super) enum Direction {
    FromCaller,
    ToCaller,
}

impl<F: Future<Output: Send> + Send + 'static> hyper::rt::Executor<F> for Spawner {
    fn execute(&self, task: F) {
        let (handle, registration) = AbortHandle::new_pair();
        tokio::spawn(TASK.scope(handle, Abortable::new(task, registration)));
    }
}

impl Turns {
    pub fn new(most: usize) -> Arc<Self> {
        Arc::new(Self { most, now: 1.into(), taken: Mutex::default() })
    }

    /// For a task of [`Spawner`]. If none is free, the oldest that waits for its caller is ended to make room.
    pub fn take(self: &Arc<Self>) -> Option<Turn> {
        let (now, mut taken) = (self.now.load(Relaxed), self.lock());
        if taken.len() >= self.most {
            let living = || taken.iter().map(|(_, it)| it).filter(|it| !it.task.is_aborted());
            if living().count() >= self.most {
                let slow = living().filter(|it| it.waits_since().is_some() && now >= it.began + YOUNG);
                slow.min_by_key(|it| it.began)?.task.abort();
            }
        }
        let holder = Arc::new(Holder { task: TASK.get(), began: now, waits: Default::default() });
        Some(Turn { turns: self.clone(), key: taken.insert(holder.clone()), holder })
    }

    pub fn tick(&self) {
        let now = self.now.fetch_add(1, Relaxed);
        let is_stuck = |it: &&Arc<Holder>| it.waits_since().is_some_and(|since| now >= since + STUCK);
        self.lock().iter().map(|(_, it)| it).filter(is_stuck).for_each(|it| it.task.abort());
    }

    pub fn is_empty(&self) -> bool {
        self.lock().is_empty()
    }

    fn lock(&self) -> MutexGuard<'_, Slab<Arc<Holder>>> {
        self.taken.lock().expect("a panic ends the process")
    }
}

impl Holder {
    fn waits_since(&self) -> Option<u32> {
        self.waits.iter().map(|it| it.load(Relaxed)).filter(|since| *since > 0).min()
    }
}

impl Turn {
    /// Says whether the next move is the caller's.
    pub fn wait_for_caller(&self, direction: Direction, waits: bool) {
        let since = &self.holder.waits[direction as usize];
        if !waits || since.load(Relaxed) == 0 {
            since.store(if waits { self.turns.now.load(Relaxed) } else { 0 }, Relaxed);
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.turns.lock().remove(self.key);
    }
}

#[test]
fn a_caller_is_cut_off_once_it_has_been_stuck_for_a_minute_without_a_break() {
    let (turns, (task, _)) = (Turns::new(1), AbortHandle::new_pair());
    let turn = TASK.sync_scope(task.clone(), || turns.take()).unwrap();
    for waits in [false, false, true, false, true] {
        turn.wait_for_caller(Direction::ToCaller, waits);
        (0..STUCK).for_each(|_| turns.tick());
        assert!(!task.is_aborted());
    }
    turns.tick();
    assert!(task.is_aborted());
}
