//! Reading one pod's log, and going on from there after its container or the connection has ended.

use std::sync::Arc;

use anyhow::{Context, Result};
use futures::TryStreamExt;
use jiff::Timestamp;
use tokio::sync::mpsc;

use super::Line;
use crate::{
    cli::target::Target,
    logs::{Source, split_time},
};

#[derive(Default)]
pub(super) struct Reader {
    /// The pod as it was when its log was last read to the end.
    read: Option<Source>,
    /// The time of the latest line.
    latest: Option<Timestamp>,
}

impl Reader {
    pub fn may_have_more(&self, source: &Source) -> bool {
        source.is_running || self.read.as_ref() != Some(source)
    }

    /// Sends the lines that it has not sent before.
    pub async fn read(&mut self, target: &Target, source: Source, follow: bool, to: &mpsc::Sender<Line>) -> Result<()> {
        let pod = Arc::<str>::from(&*source.pod);
        let has_restarted = source.restarts > self.read.as_ref().map_or(0, |it| it.restarts);
        for previous in [true, false].into_iter().filter(|previous| has_restarted || !previous) {
            let failure = || format!("reading the log of {pod}");
            let (since, follow) = (self.latest, follow && !previous);
            let mut lines = target.log(&source, since, previous, follow).await.with_context(failure)?;
            while let Some(line) = lines.try_next().await.with_context(failure)? {
                let Some((time, text)) = split_time(&line).filter(|(time, _)| Some(*time) > since) else { continue };
                self.latest = self.latest.max(Some(time));
                to.send(Line { time, pod: pod.clone(), run: source.restarts - i32::from(previous), text: text.into() })
                    .await?;
            }
        }
        self.read = Some(source);
        Ok(())
    }
}
