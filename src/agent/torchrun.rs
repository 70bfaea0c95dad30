//! The variables that torchrun gives a process, and the options that it reads itself.

use super::workload::Surroundings;
use crate::protocol::Assignment;

/// The store of the last epoch may not have given up its port yet, so each epoch takes the next of these.
const MASTER_PORTS: u64 = 100;

pub(super) fn variables(
    assignment: &Assignment,
    surroundings: &Surroundings,
    rank: u32,
    local_rank: u32,
) -> Vec<(&'static str, String)> {
    let (pods, local_size, epoch) = (assignment.world_size, assignment.process.per_worker, assignment.epoch.0);
    let port = u64::from(surroundings.first_master_port) + epoch % MASTER_PORTS;
    let master = assignment.coordinator.as_ref().map_or("", |coordinator| &coordinator.address);
    let mut variables = Vec::new();
    let mut set = |names: &[&'static str], value: &dyn ToString| {
        variables.extend(names.iter().map(|name| (*name, value.to_string())));
    };
    set(&["RANK", "ROLE_RANK"], &(rank * local_size + local_rank));
    set(&["WORLD_SIZE", "ROLE_WORLD_SIZE"], &(pods * local_size));
    set(&["LOCAL_RANK"], &local_rank);
    set(&["LOCAL_WORLD_SIZE"], &local_size);
    set(&["GROUP_RANK", "PET_NODE_RANK"], &rank);
    set(&["GROUP_WORLD_SIZE", "PET_NNODES"], &pods);
    set(&["ROLE_NAME"], &"default");
    set(&["MASTER_ADDR", "PET_MASTER_ADDR"], &master);
    set(&["MASTER_PORT", "PET_MASTER_PORT"], &port);
    set(&["TORCHELASTIC_RUN_ID"], &surroundings.cluster);
    set(&["TORCHELASTIC_RESTART_COUNT"], &epoch.saturating_sub(1));
    // Restarts are limited by failure tolerance, not by their number.
    set(&["TORCHELASTIC_MAX_RESTARTS"], &i32::MAX);
    set(&["TORCHELASTIC_ERROR_FILE"], &surroundings.directory.join(format!("error-{local_rank}.json")).display());
    set(&["TORCHELASTIC_USE_AGENT_STORE"], &"False");
    let unset = |name| std::env::var_os(name).is_none();
    if unset("TORCH_NCCL_ASYNC_ERROR_HANDLING") {
        set(&["TORCH_NCCL_ASYNC_ERROR_HANDLING"], &1);
    }
    if unset("OMP_NUM_THREADS") && local_size > 1 {
        set(&["OMP_NUM_THREADS"], &1);
    }
    variables
}
