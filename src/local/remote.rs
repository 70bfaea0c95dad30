//! How the commands for people reach a run: through a secret URL, in a file that only its owner can read.

use std::{
    fs,
    io::{ErrorKind, Write},
    net::SocketAddr,
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use axum::{Json, Router, http::StatusCode, routing::post};
use tempfile::{NamedTempFile, TempPath};
use tokio::sync::{mpsc, oneshot};
use uuid::Uuid;

use super::state_dir::StateDir;
use crate::{overview::Overview, page, resource::Change};

/// For the run's loop: make this change, if any, and say how things stand.
pub(super) type Query = (Option<Change>, oneshot::Sender<Overview>);

/// The run's end.
pub(super) struct Endpoint {
    pub queries: mpsc::Receiver<Query>,
    pub page_url: String,
    _url_file: TempPath,
}

impl Endpoint {
    /// Also returns the routes to serve at `address`. The page has a secret of its own, as it may only read.
    pub fn open(state: &StateDir, address: SocketAddr) -> Result<(Self, Router)> {
        let (sender, queries) = mpsc::channel(16);
        let reader = sender.clone();
        let (page_path, routes) = page::router(move || ask(reader.clone(), None));
        let path = format!("/{}", Uuid::new_v4().simple());
        let answer = async move |Json(change)| ask(sender, change).await.map(Json).or(Err(StatusCode::GONE));

        let (mut draft, file) = (NamedTempFile::new_in(&state.directory)?, state.url());
        write!(draft, "http://{address}{path}")?;
        draft.persist(&file)?;
        let page_url = format!("http://{address}{page_path}");
        Ok((Self { queries, page_url, _url_file: TempPath::try_from_path(file)? }, routes.route(&path, post(answer))))
    }
}

async fn ask(run: mpsc::Sender<Query>, change: Option<Change>) -> Result<Overview> {
    let (sender, answer) = oneshot::channel();
    run.send((change, sender)).await.ok().context("the run has ended")?;
    answer.await.context("the run has ended")
}

/// The commands' end.
pub struct Remote {
    client: reqwest::Client,
    pub state: StateDir,
    absent: String,
}

impl Remote {
    pub fn new(state_dir: &Path, cluster: &str) -> Result<Self> {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(Duration::from_secs(10));
        let absent = format!("no `local` runs {cluster} with its state in {}", state_dir.display());
        Ok(Self { client: client.build()?, state: StateDir::new(state_dir, cluster), absent })
    }

    /// The clusters that run with their state in this directory.
    pub async fn list(state_dir: &Path) -> Result<Vec<Overview>> {
        let files = fs::read_dir(state_dir).with_context(|| format!("reading {}", state_dir.display()))?;
        let mut clusters = Vec::new();
        for file in files {
            if let Some(name) = file?.file_name().to_str().and_then(|it| it.strip_suffix(".url")) {
                // A run that was killed leaves its file behind.
                clusters.extend(Self::new(state_dir, name)?.ask(None).await.ok());
            }
        }
        clusters.sort_by(|one: &Overview, other| one.name.cmp(&other.name));
        Ok(clusters)
    }

    pub async fn ask(&self, change: Option<Change>) -> Result<Overview> {
        let url = match fs::read_to_string(self.state.url()) {
            Err(error) if error.kind() == ErrorKind::NotFound => bail!("{}", self.absent),
            read => read.with_context(|| format!("reading {}", self.state.url().display()))?,
        };
        let sent = self.client.post(url).json(&change).send().await.and_then(|it| it.error_for_status());
        Ok(sent.map_err(reqwest::Error::without_url).with_context(|| self.absent.clone())?.json().await?)
    }
}
