//! A relay on loopback whose connections can be frozen, or sent to another cluster.

use std::sync::Arc;
use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::Relaxed;

use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;

pub(crate) struct Relay {
    pub(crate) url: String,
    target: Arc<AtomicU16>,
    freeze: Arc<Notify>,
}

impl Relay {
    pub(crate) async fn to(port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let relay = Self {
            url: format!(
                "postgres://postgres@{}/postgres",
                listener.local_addr().unwrap()
            ),
            target: Arc::new(port.into()),
            freeze: Arc::default(),
        };
        let (target, freeze) = (Arc::clone(&relay.target), Arc::clone(&relay.freeze));
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(carry(client, target.load(Relaxed), Arc::clone(&freeze)));
            }
        });
        relay
    }

    /// The connections that are open stay open, and carry nothing ever again.
    pub(crate) fn freeze(&self) {
        self.freeze.notify_waiters();
    }

    /// Sends later connections to this port.
    pub(crate) fn redirect(&self, port: u16) {
        self.target.store(port, Relaxed);
    }
}

async fn carry(mut client: TcpStream, port: u16, freeze: Arc<Notify>) -> std::io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    tokio::select! {
        copied = copy_bidirectional(&mut client, &mut server) => copied.map(drop),
        () = freeze.notified() => std::future::pending().await,
    }
}
