//! Connections between agents: TLS 1.3 on raw public keys, whose hashes the operator passes on.

use std::{
    io,
    net::{SocketAddr, TcpStream},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use rustls::{
    ClientConfig, ClientConnection, DigitallySignedStruct, DistinguishedName, Error, ServerConfig, ServerConnection,
    SignatureScheme, StreamOwned,
    client::{
        AlwaysResolvesClientRawPublicKeys,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::{CryptoProvider, aws_lc_rs, verify_tls13_signature_with_raw_key},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime},
    server::{
        AlwaysResolvesServerRawPublicKeys,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
    sign::CertifiedKey,
    version::TLS13,
};
use socket2::{SockRef, TcpKeepalive};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use super::manifest::halve;
use crate::protocol::PeerKey;

/// For a connection to be made, with its handshake.
pub const HANDSHAKE: Duration = Duration::from_secs(5);
/// A peer may hash for long without a word, so it is its kernel that must answer within this time.
const SILENCE: Duration = Duration::from_secs(20);

/// A key that lasts as long as the agent.
pub struct Identity {
    key: Arc<CertifiedKey>,
    provider: Arc<CryptoProvider>,
    acceptor: TlsAcceptor,
}

/// Checks that the peer holds the key that it shows. A server learns which key only then, and judges it itself.
#[derive(Debug)]
struct Verifier {
    expected: Option<PeerKey>,
    provider: Arc<CryptoProvider>,
}

impl Identity {
    pub fn new() -> Result<Self> {
        let provider = Arc::new(aws_lc_rs::default_provider());
        let secret = rcgen::KeyPair::generate_for(&rcgen::PKCS_ED25519)?.serialize_der();
        let secret = provider.key_provider.load_private_key(PrivateKeyDer::Pkcs8(secret.into()))?;
        let public = secret.public_key().context("the key has no public half")?.to_vec();
        let key = Arc::new(CertifiedKey::new(vec![public.into()], secret));
        let mut config = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&TLS13])?
            .with_client_cert_verifier(Arc::new(Verifier { expected: None, provider: provider.clone() }))
            .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(key.clone())));
        config.send_tls13_tickets = 0;
        Ok(Self { key, provider, acceptor: Arc::new(config).into() })
    }

    pub fn key(&self) -> PeerKey {
        hash(&self.key.cert[0])
    }

    /// This blocks.
    pub fn connect(&self, address: SocketAddr, expected: PeerKey) -> Result<StreamOwned<ClientConnection, TcpStream>> {
        let config = ClientConfig::builder_with_provider(self.provider.clone())
            .with_protocol_versions(&[&TLS13])?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Verifier {
                expected: Some(expected),
                provider: self.provider.clone(),
            }))
            .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(self.key.clone())));
        let mut connection = ClientConnection::new(config.into(), address.ip().into())?;
        let mut socket = TcpStream::connect_timeout(&address, HANDSHAKE)?;
        watch(&socket)?;
        socket.set_read_timeout(Some(HANDSHAKE))?;
        connection.complete_io(&mut socket)?;
        socket.set_read_timeout(None)?;
        Ok(StreamOwned::new(connection, socket))
    }

    /// Returns the caller's key too. It takes no thread, since anyone can call.
    pub async fn accept(&self, socket: tokio::net::TcpStream) -> Result<(TlsStream<tokio::net::TcpStream>, PeerKey)> {
        socket.set_nodelay(true)?;
        let stream = self.acceptor.accept(socket).await?;
        let key = stream.get_ref().1.peer_certificates().and_then(<[_]>::first).map(hash).context("no key")?;
        Ok((stream, key))
    }
}

pub fn into_blocking(stream: TlsStream<tokio::net::TcpStream>) -> io::Result<StreamOwned<ServerConnection, TcpStream>> {
    let (socket, connection) = stream.into_inner();
    let socket = socket.into_std()?;
    socket.set_nonblocking(false)?;
    watch(&socket)?;
    Ok(StreamOwned::new(connection, socket))
}

fn watch(socket: &TcpStream) -> io::Result<()> {
    socket.set_nodelay(true)?;
    #[cfg(target_os = "linux")]
    SockRef::from(socket).set_tcp_user_timeout(Some(SILENCE))?;
    SockRef::from(socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(SILENCE / 4).with_interval(SILENCE / 4))
}

fn hash(key: &CertificateDer) -> PeerKey {
    PeerKey(halve(blake3::hash(key)))
}

/// The two traits have these in common.
macro_rules! signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(Error::General("TLS 1.2 is not offered".into()))
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            key: &CertificateDer,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let algorithms = &self.provider.signature_verification_algorithms;
            verify_tls13_signature_with_raw_key(message, &key.as_ref().into(), signature, algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for Verifier {
    signatures!();

    fn verify_server_cert(
        &self,
        key: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let stranger = || Error::General("the operator has not vouched for the pod that answers there".into());
        (self.expected == Some(hash(key))).then(ServerCertVerified::assertion).ok_or_else(stranger)
    }
}

impl ClientCertVerifier for Verifier {
    signatures!();

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        Ok(ClientCertVerified::assertion())
    }
}
