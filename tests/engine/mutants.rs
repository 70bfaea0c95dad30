//! Shows that the simulator can fail: with any one safety rule taken out, a seed or a scenario breaks a promise.

use std::{
    env,
    panic::{self, UnwindSafe},
};

use clap::ValueEnum;
use elastic_cluster::mutant::{ACTIVE, Mutant};

use crate::{
    absence,
    simulation::{failing_seeds, under_any_faults},
    takeover,
};

/// The ordinary test that stands in for the seeds, where a rule is needed only in a schedule that they seldom reach.
fn scenario(mutant: Mutant) -> Option<fn()> {
    Some(match mutant {
        Mutant::LostLedgerAsFresh => absence::a_ledger_that_replaces_a_lost_one_waits_for_a_leader_that_is_cut_off,
        Mutant::ForgetSelfRenewals => {
            absence::a_leader_that_regains_authority_waits_for_a_worker_that_renewed_itself_meanwhile
        }
        Mutant::ForgetEarlierRivals => {
            absence::a_leader_that_is_cut_off_is_waited_for_although_its_successor_is_proven_dead
        }
        Mutant::RenewTheMarked => absence::a_leader_that_is_cut_off_does_not_renew_a_worker_that_it_has_marked,
        Mutant::ForgetExtensions => takeover::a_namesake_waits_out_the_extensions_of_the_cluster_that_it_replaces,
        _ => return None,
    })
}

/// The promise that a run breaks. A wait that never ends does not count, nor does a scenario's own assertion.
fn broken_promise(run: impl FnOnce() + UnwindSafe) -> Option<String> {
    let panic = panic::catch_unwind(run).err()?;
    panic.downcast::<String>().ok().map(|message| *message).filter(|message| message.starts_with('P'))
}

fn under<T>(mutant: Mutant, run: impl FnOnce() -> T) -> T {
    *ACTIVE.write().unwrap() = Some(mutant);
    let result = run();
    *ACTIVE.write().unwrap() = None;
    result
}

/// The promise that a run breaks under the mutant, if it passes with the rule in place.
fn catches(mutant: Mutant, run: impl Fn() + UnwindSafe + Copy) -> Option<String> {
    under(mutant, || broken_promise(run)).filter(|_| panic::catch_unwind(run).is_ok())
}

/// What catches the mutant, and how.
fn catch(mutant: Mutant) -> Option<String> {
    if let Some(scenario) = scenario(mutant) {
        return Some(format!("its scenario breaks {}", catches(mutant, scenario)?));
    }
    let breaks = |seed| broken_promise(|| under_any_faults(seed)).is_some();
    let seed = under(mutant, || failing_seeds("0..5000", breaks)).into_iter().min()?;
    Some(format!("seed {seed} breaks {}", catches(mutant, || under_any_faults(seed))?))
}

#[test]
#[ignore = "it changes the rules for every test in the process: scripts/mutants runs it alone"]
fn every_mutant_is_caught_by_a_run_that_passes_without_it() {
    let names = env::var("MUTANTS").unwrap_or_default();
    let named: Vec<_> = names.split_whitespace().map(|name| Mutant::from_str(name, false).unwrap()).collect();
    let report = panic::take_hook();
    panic::set_hook(Box::new(|_| {}));
    let survives = |mutant: &&Mutant| {
        let caught = catch(**mutant);
        println!("{mutant:?}: {}", caught.as_deref().unwrap_or("not caught"));
        caught.is_none()
    };
    let mutants = if named.is_empty() { Mutant::value_variants() } else { &named };
    let survivors: Vec<_> = mutants.iter().filter(survives).collect();
    panic::set_hook(report);
    assert!(survivors.is_empty(), "nothing catches {survivors:?}");
}
