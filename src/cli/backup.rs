//! The commands `backup` and `restore`.

use std::{
    fs::File,
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Context, Result};

use super::target::{Address, Place, Target};
use crate::resource::Backup;

#[derive(clap::Args)]
pub(super) struct RestoreOptions {
    /// What `backup` wrote, or - for standard input
    file: PathBuf,
    #[command(flatten)]
    place: Place,
    /// Replace a cluster of the same name, and lose its checkpoints
    #[arg(long)]
    overwrite: bool,
}

pub(super) async fn backup(address: Address) -> Result<()> {
    let backup = match address.connect().await? {
        Target::Kubernetes(remote) => remote.backup().await?,
        Target::Local(remote) => remote.state.backup()?,
    };
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string_pretty(&backup)?)?)
}

pub(super) async fn restore(RestoreOptions { file, place, overwrite }: RestoreOptions) -> Result<()> {
    let read = || {
        let limit = Backup::LIMIT;
        Backup::parse(&if file.as_os_str() == "-" {
            limit.read(io::stdin())?
        } else {
            limit.read(File::open(&file)?)?
        })
    };
    let backup = read().with_context(|| file.display().to_string())?;
    let (name, time) = (backup.name().to_owned(), backup.time);
    let result = match place.connect(name.clone()).await? {
        Target::Kubernetes(remote) => {
            remote.restore(backup, overwrite).await?;
            format!("elasticcluster {}/{name} is restored as it was at {time:.0}", remote.namespace)
        }
        Target::Local(remote) => {
            let manifest = remote.state.restore(&backup, overwrite)?;
            format!("{name} is restored as it was at {time:.0}, and its manifest is {}", manifest.display())
        }
    };
    Ok(writeln!(io::stdout(), "{result}")?)
}
