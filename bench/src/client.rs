//! An HTTP client that does as little as it can, since it shares the cores with what it measures.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::Result;
use crate::samples::Samples;

/// Each of `headers` ends in CRLF.
pub(crate) fn post(path: &str, headers: &str, body: impl ToString) -> String {
    let body = body.to_string();
    let head = format!("host: localhost\r\ncontent-type: application/json\r\ncontent-length: {}", body.len());
    format!("POST {path} HTTP/1.1\r\n{headers}{head}\r\n\r\n{body}")
}

pub(crate) fn mcp_call(tool: &str, arguments: serde_json::Value) -> String {
    let meta = serde_json::json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
        "io.modelcontextprotocol/clientInfo": {"name": "bench", "version": "1"},
    });
    let params = serde_json::json!({"name": tool, "arguments": arguments, "_meta": meta});
    let headers = format!(
        "accept: application/json, text/event-stream\r\nmcp-protocol-version: 2026-07-28\r\nmcp-method: tools/call\r\nmcp-name: {tool}\r\n"
    );
    post(
        "/mcp",
        &headers,
        serde_json::json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}),
    )
}

/// One kept-alive connection.
pub(crate) struct Client {
    stream: BufReader<TcpStream>,
    line: String,
    body: Vec<u8>,
    /// What is left of the reply. None if it comes in chunks.
    length: Option<usize>,
}

impl Client {
    pub(crate) async fn connect(address: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        Ok(Self {
            stream: BufReader::with_capacity(16 << 10, stream),
            line: String::new(),
            body: Vec::new(),
            length: None,
        })
    }

    /// Fails unless the reply is a 200 that holds `expected`.
    pub(crate) async fn ask(&mut self, request: &str, expected: &str) -> Result<&str> {
        self.send(request).await?;
        self.read_head().await?;
        self.read_rest(expected).await
    }

    pub(crate) async fn send(&mut self, request: &str) -> Result<()> {
        Ok(self.stream.write_all(request.as_bytes()).await?)
    }

    pub(crate) async fn read_head(&mut self) -> Result<()> {
        let status = self.read_line().await?.to_owned();
        self.body.clear();
        self.length = None;
        while !self.read_line().await?.is_empty() {
            if let Some(length) = self.line.strip_prefix("content-length: ") {
                self.length = Some(length.trim_end().parse()?);
            } else if self.line.starts_with("toolcell-history") && !self.line.contains("missing=0") {
                return Err(format!("the gateway lost some of the history: {}", self.line).into());
            }
        }
        if status.starts_with("HTTP/1.1 200") {
            Ok(())
        } else {
            Err(format!("{status}: {}", self.read_rest("").await?).into())
        }
    }

    pub(crate) async fn read_until(&mut self, text: &str) -> Result<()> {
        while !str::from_utf8(&self.body)?.contains(text) {
            if !self.read_part().await? {
                return Err(format!("no {text} in {:.500}", String::from_utf8_lossy(&self.body)).into());
            }
        }
        Ok(())
    }

    pub(crate) async fn read_rest(&mut self, expected: &str) -> Result<&str> {
        while self.read_part().await? {}
        let body = str::from_utf8(&self.body)?;
        if body.contains(expected) {
            Ok(body)
        } else {
            Err(format!("no {expected:.100} in {body:.500}").into())
        }
    }

    /// Gives false at the end of the reply.
    async fn read_part(&mut self) -> Result<bool> {
        let (length, is_chunk) = match self.length {
            Some(length) => (length, false),
            None => (usize::from_str_radix(self.read_line().await?, 16)?, true),
        };
        let start = self.body.len();
        self.body.resize(start + length, 0);
        self.stream.read_exact(&mut self.body[start..]).await?;
        if is_chunk {
            self.read_line().await?;
        }
        self.length = (!is_chunk || length == 0).then_some(0);
        Ok(length > 0)
    }

    async fn read_line(&mut self) -> Result<&str> {
        self.line.clear();
        match self.stream.read_line(&mut self.line).await? {
            0 => Err("the connection was closed".into()),
            _ => Ok(self.line.trim_end()),
        }
    }
}

/// One request, and what its reply must hold.
pub(crate) struct Job<'a> {
    pub(crate) address: SocketAddr,
    pub(crate) request: &'a str,
    pub(crate) expected: &'a str,
}

impl Job<'_> {
    /// Repeats it on each of `connections` for `time`, and gives every latency.
    pub(crate) async fn repeat(&self, connections: usize, time: Duration) -> Result<Samples> {
        let end = Instant::now() + time;
        let one = |_| async move {
            let (mut client, mut samples) = (Client::connect(self.address).await?, Samples::default());
            while let started = Instant::now()
                && started < end
            {
                client.ask(self.request, self.expected).await?;
                samples.add(started.elapsed());
            }
            Result::Ok(samples)
        };
        Ok(try_join_all((0..connections).map(one)).await?.into_iter().fold(Samples::default(), Samples::join))
    }
}

/// On one thread, which leaves the rest of the machine to the servers.
pub(crate) fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}
