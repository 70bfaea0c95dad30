//! The commands that only look: `list`, `status`, `shards` and `events`.

use std::{
    collections::HashSet,
    io::{self, IsTerminal, Write},
    time::Duration,
};

use anyhow::{Result, bail, ensure};
use serde::Serialize;
use tokio::time::sleep;

use super::{
    target::{Address, Operator, Place},
    text,
};
use crate::{kubernetes::Extras, overview::Overview};

const REFRESH: Duration = Duration::from_secs(1);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(clap::Args)]
pub(super) struct Options {
    #[command(flatten)]
    address: Address,
    /// Print data for programs
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    /// Go on, and show each change
    #[arg(short, long)]
    watch: bool,
}

#[derive(clap::Args)]
pub(super) struct ListOptions {
    #[command(flatten)]
    place: Place,
    /// List those of every namespace
    #[arg(short = 'A', long, conflicts_with_all = ["local", "namespace"])]
    all_namespaces: bool,
    /// Print data for programs
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Format {
    Json,
    Yaml,
}

pub(super) async fn list(ListOptions { place, all_namespaces, output }: ListOptions) -> Result<()> {
    let clusters = place.list(all_namespaces).await?;
    if clusters.is_empty() && output.is_none() {
        text::note("there are no clusters here");
        return Ok(());
    }
    print(output, &clusters, || text::clusters(&clusters))
}

pub(super) fn print(format: Option<Format>, data: &impl Serialize, for_people: impl FnOnce() -> String) -> Result<()> {
    Screen { format, watch: false, redraws: false }.show(data, for_people)
}

pub(super) async fn status(options: Options, operator: Operator) -> Result<()> {
    let extras =
        Extras { ledger: true, events: options.output.is_some(), vitals: Some(operator.operator_namespace.as_deref()) };
    let (screen, mut shown) = (options.screen(), None);
    let show = |overview: Overview| {
        // The time alone is no change, but on a terminal ages should go on counting.
        let timeless = Some(Overview { time: Default::default(), ..overview.clone() });
        let changed = std::mem::replace(&mut shown, timeless) != shown;
        if changed || screen.redraws { screen.show(&overview, || text::status(&overview)) } else { Ok(()) }
    };
    options.follow(extras, show).await
}

pub(super) async fn shards(options: Options) -> Result<()> {
    let (screen, mut shown) = (options.screen(), None);
    let show = |overview: Overview| {
        if !overview.has_shards() {
            bail!("{} has no shards", overview.name);
        } else if !overview.has_ledger {
            ensure!(shown.is_some(), "the shards are in the ledger, which could not be read");
        } else if shown.replace(overview.shards.clone()) != shown || screen.redraws {
            screen.show(&overview.shards, || text::shards(&overview.shards, overview.time))?;
        }
        Ok(())
    };
    options.follow(Extras { ledger: true, ..Extras::default() }, show).await
}

pub(super) async fn events(options: Options) -> Result<()> {
    let (screen, watch) = (Screen { redraws: false, ..options.screen() }, options.watch);
    let (mut shown, mut first) = (HashSet::new(), true);
    let show = |Overview { events, has_events, .. }: Overview| {
        let first = std::mem::take(&mut first);
        ensure!(has_events || !first, "the events could not be read");
        if !watch {
            return screen.show(&events, || text::events(&events, true));
        }
        let new: Vec<_> = events.into_iter().filter(|it| shown.insert(it.clone())).collect();
        match screen.format {
            Some(_) => new.iter().try_for_each(|event| screen.show(event, String::new)),
            None => Ok(write!(anstream::stdout(), "{}", text::events(&new, first))?),
        }
    };
    options.follow(Extras { events: true, ..Extras::default() }, show).await
}

impl Options {
    fn screen(&self) -> Screen {
        let redraws = self.watch && self.output.is_none() && io::stdout().is_terminal();
        Screen { format: self.output, watch: self.watch, redraws }
    }

    /// Once a watch has begun it outlasts any outage. Each complaint goes to standard error when it first shows.
    async fn follow(self, extras: Extras<'_>, mut show: impl FnMut(Overview) -> Result<()>) -> Result<()> {
        let (redraws, target) = (self.screen().redraws, self.address.connect().await?);
        let (mut next, mut told) = (Ok(target.overview(extras).await?), Vec::new());
        loop {
            let (complaints, shown) = match next {
                Ok(overview) => (overview.notes.clone(), Some(show(overview))),
                Err(error) => (vec![format!("{error:#}")], None),
            };
            let wiped = redraws && extras.vitals.is_some() && shown.is_some();
            complaints.iter().filter(|it| wiped || !told.contains(*it)).for_each(text::note);
            told = complaints;
            shown.transpose()?;
            if !self.watch {
                return Ok(());
            }
            sleep(REFRESH).await;
            next = target.overview(extras).await;
        }
    }
}

struct Screen {
    format: Option<Format>,
    watch: bool,
    redraws: bool,
}

impl Screen {
    fn show(&self, data: &impl Serialize, for_people: impl FnOnce() -> String) -> Result<()> {
        if self.redraws {
            write!(io::stdout(), "{CLEAR_SCREEN}")?;
        }
        match self.format {
            Some(Format::Json) => writeln!(io::stdout(), "{}", serde_json::to_string_pretty(data)?),
            Some(Format::Yaml) => {
                write!(io::stdout(), "{}{}", if self.watch { "---\n" } else { "" }, serde_saphyr::to_string(data)?)
            }
            None => write!(anstream::stdout(), "{}{}", for_people(), if self.watch { "\n" } else { "" }),
        }?;
        Ok(())
    }
}
