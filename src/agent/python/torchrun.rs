//! The variables that torchrun gives a process, the options that it reads itself, and what JAX looks for.

use uuid::Uuid;

use crate::{
    agent::process::{Environment, Variables},
    protocol::{Assignment, ProcessSettings},
};

/// The store of the last epoch may not have given up its port yet, so each epoch takes the next of these.
const MASTER_PORTS: u64 = 100;

/// For a cluster that shares its hosts' ports: below those that the kernel hands out, and unlikely to be another's.
pub fn first_master_port(cluster: Uuid) -> u16 {
    10_000 + MASTER_PORTS as u16 * (cluster.as_u128() % 190) as u16
}

/// Those that are the same in every epoch, and so can be known to a fork server's imports.
pub fn lasting_variables(process: ProcessSettings, environment: &Environment, local_rank: u32) -> Variables {
    let local_size = process.per_worker;
    let error_file = environment.directory.join(format!("error-{local_rank}.json"));
    let mut variables = vec![
        ("LOCAL_WORLD_SIZE", local_size.to_string()),
        ("EC_STATE_DIR", environment.state_directory.display().to_string()),
        ("ROLE_NAME", "default".into()),
        ("TORCHELASTIC_RUN_ID", environment.cluster.clone()),
        // Restarts are limited by failure tolerance, not by their number.
        ("TORCHELASTIC_MAX_RESTARTS", i32::MAX.to_string()),
        ("TORCHELASTIC_ERROR_FILE", error_file.display().to_string()),
        ("TORCHELASTIC_USE_AGENT_STORE", "False".into()),
    ];
    variables.extend((!process.launcher).then(|| ("LOCAL_RANK", local_rank.to_string())));
    variables.extend(process.progress_timeout_seconds.map(|it| ("EC_PROGRESS_TIMEOUT_SECONDS", it.to_string())));
    let defaults = [
        ("TORCH_NCCL_ASYNC_ERROR_HANDLING", "1".into()),
        // torchrun passes `-u`. A rank that is stopped would otherwise lose its last lines.
        ("PYTHONUNBUFFERED", "1".into()),
        ("PET_NPROC_PER_NODE", local_size.to_string()),
        // Or torchrun would kill its ranks after 30 s, whatever the grace.
        ("TORCH_ELASTIC_SHUTDOWN_TIMEOUT", process.stop_grace_seconds.to_string()),
    ];
    let defaults = defaults.into_iter().chain((local_size > 1).then(|| ("OMP_NUM_THREADS", "1".into())));
    variables.extend(defaults.filter(|(name, _)| std::env::var_os(name).is_none()));
    variables
}

pub fn epoch_variables(assignment: &Assignment, environment: &Environment, rank: u32, local_rank: u32) -> Variables {
    let (pods, epoch) = (assignment.world_size, assignment.epoch.0);
    let local_size = if assignment.process.launcher { 1 } else { assignment.process.per_worker };
    let port = u64::from(environment.first_master_port) + epoch % MASTER_PORTS;
    let master = assignment.coordinator.as_ref().map_or("", |coordinator| &coordinator.address);
    let endpoint = if master.contains(':') { format!("[{master}]:{port}") } else { format!("{master}:{port}") };
    let mut variables = Vec::new();
    let mut set = |names: &[&'static str], value: &dyn ToString| {
        variables.extend(names.iter().map(|name| (*name, value.to_string())));
    };
    set(&["RANK", "ROLE_RANK", "JAX_PROCESS_ID"], &(rank * local_size + local_rank));
    set(&["WORLD_SIZE", "ROLE_WORLD_SIZE", "JAX_NUM_PROCESSES"], &(pods * local_size));
    set(&["GROUP_RANK", "PET_NODE_RANK"], &rank);
    set(&["GROUP_WORLD_SIZE", "PET_NNODES"], &pods);
    set(&["MASTER_ADDR", "PET_MASTER_ADDR"], &master);
    set(&["MASTER_PORT", "PET_MASTER_PORT"], &port);
    set(&["JAX_COORDINATOR_ADDRESS"], &endpoint);
    set(&["TORCHELASTIC_RESTART_COUNT"], &epoch.saturating_sub(1));
    variables
}
