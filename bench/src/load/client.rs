//! An HTTP client that does as little as it can, since it shares the cores with what it measures.

use std::net::SocketAddr;

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::Result;

/// Each of `headers` ends in CRLF.
pub(crate) fn post(path: &str, headers: &str, body: impl ToString) -> String {
    let body = body.to_string();
    let head = format!("host: localhost\r\ncontent-type: application/json\r\ncontent-length: {}", body.len());
    format!("POST {path} HTTP/1.1\r\n{headers}{head}\r\n\r\n{body}")
}

pub(crate) fn get(path: &str) -> String {
    format!("GET {path} HTTP/1.1\r\nhost: localhost\r\n\r\n")
}

pub(crate) fn tool_call(tool: &str, input: Value) -> String {
    post(&format!("/v1/tools/{tool}"), "", input)
}

/// A request that calls a tool, and what its reply must hold.
pub(crate) struct Call {
    pub(crate) request: String,
    pub(crate) expected: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Outcome {
    Answered,
    /// The call was `overloaded`.
    Refused,
}

/// One kept-alive connection.
pub(crate) struct Client {
    stream: BufReader<TcpStream>,
    line: String,
    body: Vec<u8>,
    /// What is left of the reply. None if it comes in chunks.
    length: Option<usize>,
    /// From the last reply that named one.
    pub(crate) mcp_session: Option<String>,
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
            mcp_session: None,
        })
    }

    /// Fails unless the reply is a success that holds `expected`.
    pub(crate) async fn ask(&mut self, request: &str, expected: &str) -> Result<&str> {
        self.send(request).await?;
        self.read_head().await?;
        self.read_rest(expected).await
    }

    /// Like `ask`, but a refusal is no failure.
    pub(crate) async fn call(&mut self, request: &str, expected: &str) -> Result<Outcome> {
        match self.ask(request, "").await? {
            body if body.contains(expected) => Ok(Outcome::Answered),
            body if body.contains("\"overloaded\"") => Ok(Outcome::Refused),
            body => Err(format!("no {expected:.100} in {body:.500}").into()),
        }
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
            } else if let Some(session) = self.line.strip_prefix("mcp-session-id: ") {
                self.mcp_session = Some(session.trim_end().to_owned());
            } else if self.line.starts_with("toolcell-history") && !self.line.contains("missing=0") {
                return Err(format!("the gateway lost some of the history: {}", self.line).into());
            }
        }
        if status.starts_with("HTTP/1.1 2") {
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
