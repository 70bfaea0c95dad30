//! The command `logs`: one log made of those of a cluster's pods.

mod choice;
mod reader;
mod sieve;

use std::{
    collections::HashMap,
    io::{self, BufWriter, Write},
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, bail};
use futures::{StreamExt, future::join_all, stream::FuturesUnordered};
use jiff::Timestamp;
use serde_json::json;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until},
};

use self::{
    choice::{Choice, PODS},
    reader::Reader,
    sieve::Sieve,
};
use super::{
    target::{Address, Target},
    text,
};
use crate::{
    engine::Record,
    logs::{Label, Source},
};

const REFRESH: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub(super) struct Options {
    #[command(flatten)]
    address: Address,
    #[command(flatten)]
    choice: Choice,
    /// Go on until Ctrl-C, across moves and restarts
    #[arg(short, long)]
    follow: bool,
    /// Begin with so many of the latest lines [default: all]
    #[arg(long, value_name = "LINES")]
    tail: Option<usize>,
    /// Print each line as an object with its time and its pod
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Json,
}

struct Line {
    time: Timestamp,
    pod: Arc<str>,
    /// How often its container had been restarted.
    run: i32,
    text: Vec<u8>,
}

/// The wanted lines of all pods.
struct Log {
    /// With none, all are wanted.
    wanted: Vec<Label>,
    sieves: HashMap<Arc<str>, Sieve>,
    /// The pod that has the wanted work, as the ledger last said.
    holder: Option<String>,
    unprinted: Vec<Line>,
    format: Option<Format>,
}

pub(super) async fn run(Options { address, choice, follow, tail, output }: Options) -> Result<()> {
    let (cluster, target) = (address.name.clone(), &address.connect().await?);
    let (sources, record) = (target.log_sources(choice.container.as_deref()).await?, target.record().await);
    let record = record.inspect_err(|error| text::note(format!("the ledger is not used: {error:#}"))).ok();
    let (wanted, holder) = (choice.labels(record.as_ref())?, record.as_ref().and_then(|it| choice.holder(it)));
    let mut log = Log { wanted, sieves: HashMap::new(), holder, unprinted: Vec::new(), format: output };
    let mut sources = choice.sources(&cluster, sources, record.as_ref());
    match (sources.len(), &choice.worker) {
        (0, Some(worker)) if !follow => bail!("no pod of a worker named {} has a log", text::plain(worker)),
        (0, _) => text::note("no pod has a log yet"),
        (count, _) if count > PODS => text::note(format!("of {count} pods, only the {PODS} likeliest are read")),
        _ => {}
    }
    sources.truncate(PODS);

    let (sender, mut lines) = mpsc::channel(1_024);
    let mut readers = Vec::from_iter(sources.into_iter().map(|source| (source, Reader::default())));
    let past = join_all(readers.iter_mut().map(|(source, it)| it.read(target, source.clone(), false, &sender)));
    let mut failures = Vec::from_iter(log.gather(past, &mut lines).await.into_iter().filter_map(Result::err));
    log.settle();
    if let Some(wanted) = log.wanted.last().filter(|_| log.unprinted.is_empty()) {
        text::note(format!("no pod has a line of {wanted}"));
    }
    log.print(tail)?;
    // One node that does not answer should not hide what the others have.
    let last_failure = failures.pop_if(|_| !follow);
    failures.iter().for_each(|error| text::note(format!("{error:#}")));
    if !follow {
        return last_failure.map_or(Ok(()), Err);
    }
    let idle = readers.into_iter().map(|(source, reader)| (source.pod, Some(reader))).collect();
    log.follow(target, &cluster, &choice, idle, (sender, lines)).await
}

impl Log {
    /// Takes in lines until `reading` is done.
    async fn gather<T>(&mut self, reading: impl Future<Output = T>, lines: &mut mpsc::Receiver<Line>) -> T {
        tokio::pin!(reading);
        let result = loop {
            tokio::select! {
                Some(line) = lines.recv() => self.take(line),
                result = &mut reading => break result,
            }
        };
        std::iter::from_fn(|| lines.try_recv().ok()).for_each(|line| self.take(line));
        result
    }

    /// A reader is absent from `readers` while it reads. This outlasts any outage.
    async fn follow(
        mut self,
        target: &Target,
        cluster: &str,
        choice: &Choice,
        mut readers: HashMap<String, Option<Reader>>,
        (sender, mut lines): (mpsc::Sender<Line>, mpsc::Receiver<Line>),
    ) -> Result<()> {
        let look = async |at| {
            sleep_until(at).await;
            anyhow::Ok((target.log_sources(choice.container.as_deref()).await?, target.record().await.ok()))
        };
        let read = async |mut reader: Reader, source: Source| {
            let pod = source.pod.clone();
            (reader.read(target, source, true, &sender).await, pod, reader)
        };
        let (mut next_look, mut reading, mut told) = (Box::pin(look(Instant::now())), FuturesUnordered::new(), None);
        let mut complain = |error: anyhow::Error| {
            if told.replace(format!("{error:#}")) != told {
                text::note(format!("{error:#}"));
            }
        };
        loop {
            tokio::select! {
                Some(line) = lines.recv() => {
                    std::iter::successors(Some(line), |_| lines.try_recv().ok()).for_each(|line| self.take(line));
                }
                Some((result, pod, reader)) = reading.next() => {
                    Result::unwrap_or_else(result, &mut complain);
                    readers.insert(pod, Some(reader));
                }
                seen = &mut next_look => {
                    next_look.set(look(Instant::now() + REFRESH));
                    let Ok((sources, record)) = seen.map_err(&mut complain) else { continue };
                    let record: Option<&Record> = record.as_ref();
                    self.holder = record.and_then(|it| choice.holder(it));
                    readers.retain(|pod, reader| reader.is_none() || sources.iter().any(|it| it.pod == *pod));
                    self.sieves.retain(|pod, _| readers.contains_key(&**pod));
                    for source in choice.sources(cluster, sources, record).into_iter().take(PODS) {
                        let reader = readers.entry(source.pod.clone()).or_insert_with(|| Some(Reader::default()));
                        reading.extend(reader.take_if(|it| it.may_have_more(&source)).map(|it| read(it, source)));
                    }
                }
            }
            self.settle();
            self.print(None)?;
        }
    }

    fn take(&mut self, line: Line) {
        if self.wanted.is_empty() {
            return self.unprinted.push(line);
        }
        self.sieves
            .entry(line.pod.clone())
            .or_insert_with(|| Sieve::new(self.wanted.clone()))
            .feed(line, &mut self.unprinted);
    }

    fn settle(&mut self) {
        for (pod, sieve) in &mut self.sieves {
            sieve.settle(self.holder.as_deref() == Some(pod), &mut self.unprinted);
        }
    }

    fn print(&mut self, tail: Option<usize>) -> Result<()> {
        self.unprinted.sort_by_key(|line| line.time);
        let skipped = tail.map_or(0, |tail| self.unprinted.len().saturating_sub(tail));
        let mut output = BufWriter::new(io::stdout().lock());
        for Line { time, pod, text, .. } in self.unprinted.drain(..).skip(skipped) {
            match self.format {
                Some(Format::Json) => {
                    writeln!(output, "{}", json!({"time": time, "pod": pod, "line": String::from_utf8_lossy(&text)}))?
                }
                None => output.write_all(&[pod.as_bytes(), b" | ", &text, b"\n"].concat())?,
            }
        }
        Ok(output.flush()?)
    }
}
