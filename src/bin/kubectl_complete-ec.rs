//! What kubectl runs to complete `kubectl ec`. It hands over to the plugin, which kubectl finds on the same path.

use std::{env, os::unix::process::CommandExt, process::Command};

fn main() -> std::io::Result<()> {
    Err(Command::new("kubectl-ec").args(["complete", "--"]).args(env::args_os().skip(1)).exec())
}
