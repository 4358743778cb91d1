//! TLS for a driver that is built without it.
//!
//! The driver's own rustls feature cannot be had without building aws-lc, and accepts only
//! certificates that name an IP address. So it is given a loopback port for each node, and this
//! process carries each connection on from there. The tunnel adds no credential: anyone else who
//! connects to it has to log in, as they would at the node.

use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use naysayer::async_trait;
use parking_lot::Mutex;
use scylla::errors::TranslationError;
use scylla::policies::address_translator::{AddressTranslator, UntranslatedPeer};
use tokio::io::copy_bidirectional_with_sizes;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::pki_types::ServerName;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const BUFFER_BYTES: usize = 32 << 10;

/// A tunnel to each node that the driver has asked for. They close when this is dropped.
pub(super) struct Tunnels {
    exit: Arc<Exit>,
    entrances: Mutex<HashMap<String, SocketAddr>>,
    listeners: Mutex<JoinSet<()>>,
}

/// The far side, which all tunnels share.
struct Exit {
    connector: TlsConnector,
    port: u16,
    last_failure: Mutex<Option<String>>,
}

impl Tunnels {
    pub(super) fn new(connector: TlsConnector, port: u16) -> Self {
        Self {
            exit: Arc::new(Exit {
                connector,
                port,
                last_failure: Mutex::default(),
            }),
            entrances: Mutex::default(),
            listeners: Mutex::default(),
        }
    }

    /// The loopback address that leads to `host`.
    pub(super) fn entrance(&self, host: &str) -> io::Result<SocketAddr> {
        let mut entrances = self.entrances.lock();
        if let Some(entrance) = entrances.get(host) {
            return Ok(*entrance);
        }
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let entrance = listener.local_addr()?;
        let listener = TcpListener::from_std(listener)?;
        (self.listeners.lock()).spawn(Arc::clone(&self.exit).serve(listener, host.into()));
        entrances.insert(host.into(), entrance);
        Ok(entrance)
    }

    /// Why the last attempt to reach a node failed. All that the driver sees is a closed socket.
    pub(super) fn last_failure(&self) -> Option<String> {
        self.exit.last_failure.lock().clone()
    }
}

#[async_trait]
impl AddressTranslator for Tunnels {
    async fn translate_address(
        &self,
        peer: &UntranslatedPeer,
    ) -> Result<SocketAddr, TranslationError> {
        let host = peer.untranslated_address().ip().to_string();
        (self.entrance(&host)).map_err(|error| TranslationError::IoError(error.into()))
    }
}

impl Exit {
    async fn serve(self: Arc<Self>, listener: TcpListener, host: Arc<str>) {
        let mut connections = JoinSet::new();
        loop {
            match listener.accept().await {
                Ok((near, _)) => _ = connections.spawn(Arc::clone(&self).carry(near, host.clone())),
                // Out of descriptors, most likely.
                Err(_) => sleep(Duration::from_millis(100)).await,
            }
            while connections.try_join_next().is_some() {}
        }
    }

    async fn carry(self: Arc<Self>, mut near: TcpStream, host: Arc<str>) -> io::Result<()> {
        let far = timeout(HANDSHAKE_TIMEOUT, self.connect(&host)).await;
        let far = far.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()));
        *self.last_failure.lock() =
            (far.as_ref().err()).map(|cause| format!("TLS with {host} failed: {cause}"));
        near.set_nodelay(true)?;
        copy_bidirectional_with_sizes(&mut near, &mut far?, BUFFER_BYTES, BUFFER_BYTES).await?;
        Ok(())
    }

    async fn connect(&self, host: &str) -> io::Result<TlsStream<TcpStream>> {
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let socket = TcpStream::connect((host, self.port)).await?;
        socket.set_nodelay(true)?;
        self.connector.connect(name, socket).await
    }
}
