//! The certificate that the coordination API serves, and the CAs that agents trust.

use std::{fs, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use axum_server::tls_rustls::RustlsConfig;
use rustls::{
    ServerConfig,
    crypto::aws_lc_rs::{cipher_suite::TLS13_AES_128_GCM_SHA256, default_provider},
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tracing::{info, warn};

use super::authority::Authority;

const FILE_POLL: Duration = Duration::from_secs(2);
const CLOSE_DEADLINE: Duration = Duration::from_secs(2);

/// Where certificates come from.
pub(super) enum Source {
    /// Each replica signs its own for `host`, with the CA in the operator's Secret.
    Own { authority: Box<Authority>, host: String },
    /// A mounted Secret that something else renews.
    Directory(PathBuf),
}

#[derive(PartialEq)]
struct Bundle {
    ca: String,
    certificate: String,
    key: String,
}

pub(super) struct Certificates {
    source: Source,
    current: Bundle,
    pub server: RustlsConfig,
    pub ca: watch::Sender<Arc<str>>,
}

impl Certificates {
    pub fn load(source: Source) -> Result<Self> {
        let current = source.bundle()?;
        let server = RustlsConfig::from_config(current.server().context("reading the certificate and its key")?);
        let ca = watch::Sender::new(current.ca.as_str().into());
        Ok(Self { source, server, current, ca })
    }

    /// A renewal that fails leaves the current certificate in use.
    pub async fn renew(&mut self) -> ! {
        loop {
            match &mut self.source {
                Source::Own { authority, .. } => authority.keep().await,
                Source::Directory(_) => sleep(FILE_POLL).await,
            }
            self.reload().unwrap_or_else(|error| warn!("renewing the certificate: {error:#}"));
        }
    }

    /// This may be the last replica that has the CA, and the watch may not have told of the Secret's deletion yet.
    pub async fn close(mut self) {
        if let Source::Own { authority, .. } = &mut self.source {
            let synced = timeout(CLOSE_DEADLINE, authority.sync()).await.unwrap_or_else(|late| Err(late.into()));
            synced.unwrap_or_else(|error| warn!("checking that the CA is stored: {error:#}"));
        }
    }

    fn reload(&mut self) -> Result<()> {
        let new = self.source.bundle()?;
        if new != self.current {
            self.server.reload_from_config(new.server()?);
            self.ca.send_replace(new.ca.as_str().into());
            self.current = new;
            info!("serving a new certificate");
        }
        Ok(())
    }
}

impl Bundle {
    /// A handshake must be cheap, since thousands can come at once.
    fn server(&self) -> Result<Arc<ServerConfig>> {
        let chain = CertificateDer::pem_slice_iter(self.certificate.as_bytes()).collect::<Result<_, _>>()?;
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes())?;
        let mut provider = default_provider();
        // Processors have instructions for its hash.
        provider.cipher_suites.sort_by_key(|suite| *suite != TLS13_AES_128_GCM_SHA256);
        let builder = ServerConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions()?;
        let mut server = builder.with_no_client_auth().with_single_cert(chain, key)?;
        // No agent resumes a session.
        (server.ignore_client_order, server.send_tls13_tickets) = (true, 0);
        server.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(server.into())
    }
}

impl Source {
    fn bundle(&self) -> Result<Bundle> {
        match self {
            Self::Own { authority, host } => {
                let (certificate, key) = authority.keys.issue(host).context("signing a certificate")?;
                Ok(Bundle { ca: authority.keys.bundle(), certificate, key })
            }
            Self::Directory(directory) => {
                let read = |name| {
                    let file = directory.join(name);
                    fs::read_to_string(&file).with_context(|| format!("reading {}", file.display()))
                };
                Ok(Bundle { ca: read("ca.crt")?, certificate: read("tls.crt")?, key: read("tls.key")? })
            }
        }
    }
}
