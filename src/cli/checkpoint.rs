//! The command `checkpoint`.

use std::io::{self, Read, Write};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::json;
use uuid::Uuid;

use super::{
    request::{self, ChangeRequest, NOT_OBSERVED, Stage},
    show::{self, Format},
    target::{Address, Target},
    text,
};
use crate::{
    engine::{CheckpointRequest, Record},
    protocol::{Checkpoint, ShardRef, limits},
    resource::{Change, CheckpointAnnotation},
};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Print a shard's stored checkpoint, byte for byte
    Get {
        #[command(flatten)]
        address: Address,
        /// The shard's number or name
        shard: ShardRef,
        /// Print data for programs, with the checkpoint in base64
        #[arg(short, long, value_name = "FORMAT")]
        output: Option<Format>,
    },
    /// Restart a shard from the checkpoint on standard input
    Set(ReplaceOptions),
    /// Restart a shard with no checkpoint
    Reset(ReplaceOptions),
}

#[derive(clap::Args)]
pub(super) struct ReplaceOptions {
    #[command(flatten)]
    options: request::Options,
    /// The shard's number or name
    shard: ShardRef,
}

impl Command {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Get { address, shard, output } => get(address, shard, output).await,
            Self::Set(options) => replace(options, Some(from_standard_input()?)).await,
            Self::Reset(options) => replace(options, None).await,
        }
    }
}

async fn get(address: Address, shard: ShardRef, output: Option<Format>) -> Result<()> {
    let record = address.connect().await?.record().await?;
    let checkpoint = record.checkpoint(&shard).map_err(|absent| anyhow!(text::plain(absent)))?;
    if output.is_some() {
        let time = record.shard(&shard).and_then(|it| it.checkpoint_time);
        return show::print(output, &json!({"shard": shard, "checkpoint": checkpoint, "time": time}), String::new);
    }
    let mut output = io::stdout();
    output.write_all(checkpoint.with_context(|| format!("shard {shard} has no checkpoint"))?.bytes())?;
    Ok(output.flush()?)
}

/// An empty input is more likely a command that failed before the pipe than a wish to lose the checkpoint.
fn from_standard_input() -> Result<Checkpoint> {
    let (mut bytes, limit) = (Vec::new(), limits::CHECKPOINT_BYTES);
    io::stdin().take(limit as u64 + 1).read_to_end(&mut bytes).context("reading standard input")?;
    ensure!(!bytes.is_empty(), "standard input is empty: to start a shard with no checkpoint, use `checkpoint reset`");
    ensure!(bytes.len() <= limit, "standard input is over the limit of {limit} bytes");
    Ok(Checkpoint::new(bytes))
}

async fn replace(ReplaceOptions { options, shard }: ReplaceOptions, checkpoint: Option<Checkpoint>) -> Result<()> {
    let from = if checkpoint.is_some() { "from the new checkpoint" } else { "with no checkpoint" };
    let (name, mut request) = (options.address.name.clone(), options.begin(120).await?);
    let is_done = match &request.target {
        Target::Local(remote) => remote.state.replace_checkpoint(&shard, checkpoint.clone())?,
        Target::Kubernetes(_) => false,
    };
    if !is_done {
        ask_the_operator(&mut request, &shard, checkpoint).await?;
    }
    Ok(writeln!(io::stdout(), "{}", text::plain(format!("shard {shard} of {name} will start {from}")))?)
}

/// Returns once the shard's earlier holder has let go. As with a directive, the request is not left standing.
async fn ask_the_operator(request: &mut ChangeRequest, shard: &ShardRef, checkpoint: Option<Checkpoint>) -> Result<()> {
    let (id, uid) = (Uuid::new_v4().to_string(), request.look().await?.uid);
    let after = request.target.record().await?.revision();
    let asked = CheckpointRequest { id: id.clone(), after, shard: shard.clone(), checkpoint };
    request.ask(Change::Checkpoint(Some(CheckpointAnnotation { uid, request: asked }))).await?;
    let mut ours = true;
    let answered = |record: Record| match record.checkpoint_receipt().filter(|it| it.revision > after) {
        None => Ok(Stage::Waiting(NOT_OBSERVED.into())),
        Some(it) if it.id != id => {
            ours = false;
            bail!("another checkpoint was set at the same time, and this one may or may not have been")
        }
        Some(it) => {
            it.refusal.as_ref().map_or(Ok(Stage::Done(it.revision)), |it| bail!("refused: {}", text::plain(it)))
        }
    };
    let result = request.wait(Target::record, answered, "the request is withdrawn").await;
    if ours && let Err(error) = request.target.change(Change::Checkpoint(None)).await {
        text::note(format!("the request could not be removed from the ledger: {error:#}"));
    }
    let replaced = result?;
    let stopped = |record: Record| {
        let earlier = record.shard(shard).filter(|it| it.token.is_some_and(|token| token.0 < replaced.0));
        let stopping = |worker| Stage::Waiting(format!("shard {shard} is stopping on {worker}"));
        Ok(earlier.and_then(|it| it.worker).map_or(Stage::Done(()), stopping))
    };
    request.wait(Target::record, stopped, "the checkpoint is replaced all the same").await
}
