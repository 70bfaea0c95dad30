//! Serves the live page on loopback, with the user's own access to the cluster.

use std::{net::Ipv4Addr, sync::Arc};

use anyhow::{Context, Result};
use tokio::net::TcpListener;

use super::target::{Address, Operator};
use crate::{kubernetes::Extras, page};

#[derive(clap::Args)]
pub(super) struct Options {
    #[command(flatten)]
    address: Address,
    #[command(flatten)]
    operator: Operator,
    /// The loopback port to serve on [default: any that is free]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
}

pub(super) async fn run(Options { address, operator, port }: Options) -> Result<()> {
    let target = address.connect().await?;
    let name = target.overview(Extras::default()).await?.name;
    let source = Arc::new((target, operator.operator_namespace));
    let (path, routes) = page::router(move || {
        let source = source.clone();
        async move { source.0.overview(Extras { ledger: true, events: true, vitals: Some(source.1.as_deref()) }).await }
    });
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.context("listening on loopback")?;
    println!("Until Ctrl-C, the live page of {name} is at http://{}{path}", listener.local_addr()?);
    Ok(axum::serve(listener, routes).await?)
}
