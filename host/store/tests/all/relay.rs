//! A network between the store and its server, which can stop carrying answers or commits.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

pub(crate) struct Relay {
    pub(crate) address: SocketAddr,
    is_mute: AtomicBool,
    holds_commits: AtomicBool,
}

impl Relay {
    /// Starts a relay that lasts as long as the test's runtime.
    pub(crate) async fn to(server: SocketAddr) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let relay = Arc::new(Self { address, is_mute: false.into(), holds_commits: false.into() });
        let shared = Arc::clone(&relay);
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(carry(client, server, Arc::clone(&shared)));
            }
        });
        relay
    }

    /// Statements still reach the server. A connection that has lost an answer never carries another.
    pub(crate) fn set_mute(&self, is_mute: bool) {
        self.is_mute.store(is_mute, SeqCst);
    }

    /// Keeps each commit from the server, as if the host froze between a statement and its commit.
    pub(crate) fn hold_commits(&self) {
        self.holds_commits.store(true, SeqCst);
    }
}

async fn carry(mut client: TcpStream, server: SocketAddr, relay: Arc<Relay>) -> std::io::Result<()> {
    const COMMIT: &[u8] = b"Q\0\0\0\x0bCOMMIT\0";
    let mut server = TcpStream::connect(server).await?;
    let ((mut questions, mut to_client), (mut answers, mut to_server)) = (client.split(), server.split());
    let asking = async {
        let mut buffer = [0; 4096];
        while let length @ 1.. = questions.read(&mut buffer).await? {
            let commit = buffer[..length].windows(COMMIT.len()).position(|bytes| bytes == COMMIT);
            let held = commit.filter(|_| relay.holds_commits.load(SeqCst));
            to_server.write_all(&buffer[..held.unwrap_or(length)]).await?;
            if held.is_some() {
                return std::future::pending().await;
            }
        }
        Ok(())
    };
    let answering = async {
        let mut buffer = [0; 4096];
        loop {
            let length = answers.read(&mut buffer).await?;
            if length == 0 || relay.is_mute.load(SeqCst) {
                return std::future::pending().await;
            }
            to_client.write_all(&buffer[..length]).await?;
        }
    };
    tokio::select! {
        ended = asking => ended,
        failed = answering => failed,
    }
}
