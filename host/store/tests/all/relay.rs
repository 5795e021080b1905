//! A network between the store and its server, which can stop carrying answers.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

pub(crate) struct Relay {
    pub(crate) address: SocketAddr,
    is_mute: Arc<AtomicBool>,
}

impl Relay {
    /// It lasts as long as the test's runtime.
    pub(crate) async fn to(server: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let relay = Self { address: listener.local_addr().unwrap(), is_mute: Arc::default() };
        let is_mute = Arc::clone(&relay.is_mute);
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(carry(client, server, Arc::clone(&is_mute)));
            }
        });
        relay
    }

    /// Statements still reach the server. A connection that has lost an answer never carries another.
    pub(crate) fn set_mute(&self, is_mute: bool) {
        self.is_mute.store(is_mute, SeqCst);
    }
}

async fn carry(mut client: TcpStream, server: SocketAddr, is_mute: Arc<AtomicBool>) -> std::io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    let ((mut questions, mut to_client), (mut answers, mut to_server)) = (client.split(), server.split());
    let answering = async {
        let mut buffer = [0; 4096];
        loop {
            let length = answers.read(&mut buffer).await?;
            if length == 0 || is_mute.load(SeqCst) {
                return std::future::pending().await;
            }
            to_client.write_all(&buffer[..length]).await?;
        }
    };
    tokio::select! {
        copied = tokio::io::copy(&mut questions, &mut to_server) => copied.map(drop),
        failed = answering => failed,
    }
}
