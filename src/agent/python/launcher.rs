//! Launchers, which start a pod's ranks themselves, and the ways of running one that cannot work.

use super::{Python, is_torchrun, program};
use crate::protocol::Assignment;

/// Why a process of the ranks' command must not go on, if it is a launcher. `copies` of that command run.
pub fn fault(process: &[String], copies: usize, assignment: &Assignment) -> Option<String> {
    let name = launcher(process)?;
    if copies > 1 {
        return Some(format!("each of its {copies} copies runs {name}: set process.launcher to run one a pod"));
    }
    let flag = Some(process).filter(|_| assignment.process.launcher).and_then(|it| contradiction(it, assignment))?;
    Some(format!("{name} is given {flag}: with process.launcher, leave the flag out or use that variable"))
}

fn launcher(process: &[String]) -> Option<&'static str> {
    let target = Python::parse(process).map(|python| python.target[1..].to_vec());
    let words = target.as_deref().unwrap_or(process);
    match (program(words)?, words.get(1).map(String::as_str)) {
        _ if is_torchrun(process) => Some("torchrun"),
        ("accelerate", Some("launch")) | ("accelerate.commands.launch", _) => Some("accelerate launch"),
        ("deepspeed" | "deepspeed.launcher.runner", _) => Some("deepspeed"),
        _ => None,
    }
}

/// The first rendezvous flag that differs from what the agent has set.
fn contradiction(process: &[String], assignment: &Assignment) -> Option<String> {
    let (pods, rank) = (assignment.world_size, assignment.rank?);
    let master = &assignment.coordinator.as_ref()?.address;
    // What follows the script is the script's own.
    let mut words = process.iter().take_while(|word| !word.ends_with(".py")).peekable();
    while let Some(word) = words.next() {
        let (flag, value) = word.split_once('=').unwrap_or((word, words.peek().map_or("", |it| it)));
        let (agrees, variable, expected) = match &*flag.replace('_', "-") {
            "--standalone" if pods > 1 => return Some(format!("--standalone, and WORLD_SIZE is {pods}")),
            "--nnodes" | "--num-machines" | "--num-nodes" => (is_within(pods, value), "WORLD_SIZE", pods.to_string()),
            "--node-rank" | "--machine-rank" => (is_within(rank, value), "RANK", rank.to_string()),
            "--master-addr" | "--main-process-ip" | "--rdzv-endpoint" => {
                (pods == 1 || names_host(value, master), "MASTER_ADDR", master.clone())
            }
            _ => continue,
        };
        if !agrees {
            return Some(format!("{flag} {value}, and {variable} is {expected}"));
        }
    }
    None
}

/// `range` is a number, or `MIN:MAX`.
fn is_within(number: u32, range: &str) -> bool {
    let (least, most) = range.split_once(':').unwrap_or((range, range));
    least.parse().ok().zip(most.parse().ok()).is_some_and(|(least, most)| (least..=most).contains(&number))
}

fn names_host(endpoint: &str, host: &str) -> bool {
    let rest = endpoint.trim_start_matches('[').strip_prefix(host);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with([':', ']']))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn fault_of(command: &str, copies: usize) -> Option<String> {
        let coordinator = json!({"worker": "a", "pod": "a", "address": "10.0.0.1", "original": "a"});
        let coordinator = serde_json::from_value(coordinator).unwrap();
        let mut assignment = Assignment { world_size: 2, rank: Some(1), coordinator, ..Assignment::default() };
        assignment.process.launcher = copies == 1;
        fault(&Vec::from_iter(command.split(' ').map(String::from)), copies, &assignment)
    }

    #[test]
    fn a_launcher_under_several_copies_is_a_fault_and_a_script_is_not() {
        for launcher in ["python /bin/torchrun a.py", "python3 /bin/accelerate launch a.py", "deepspeed a.py"] {
            assert!(fault_of(launcher, 2).unwrap().contains("process.launcher"), "{launcher}");
        }
        assert_eq!(["python a.py torchrun", "sh -c torchrun"].map(|it| fault_of(it, 2)), [None, None]);
    }

    #[test]
    fn only_flags_that_differ_from_the_agents_are_a_fault() {
        let sound = ["--nnodes=1:4 --node_rank 1 --rdzv-endpoint 10.0.0.1:400", "a.py --node_rank 0", "--nnodes 2"];
        let wrong = ["--nnodes=4", "--node-rank 0", "--master_addr=10.0.0.11", "--master-addr job-0", "--standalone"];
        assert_eq!(sound.map(|flags| fault_of(&format!("torchrun {flags}"), 1)), [None, None, None]);
        assert_eq!(wrong.map(|flags| fault_of(&format!("torchrun {flags}"), 1).is_some()), [true; 5]);
    }
}
