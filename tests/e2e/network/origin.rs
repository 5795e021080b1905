//! A loopback web server, plain or TLS, that records requests and answers with scripted bytes.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::authority::Identity;
use crate::harness::wait_until;

type Script = dyn Fn(&Request, &mut Peer) -> io::Result<()> + Send + Sync;

trait Stream: Read + Write {}
impl<T: Read + Write> Stream for T {}

/// It stops listening when dropped.
pub(crate) struct Origin {
    /// Such as `http://127.0.0.1:4000`.
    pub(crate) url: String,
    address: SocketAddr,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    requests: Mutex<Vec<Request>>,
    opened: AtomicUsize,
    closed: AtomicUsize,
    is_dropped: AtomicBool,
}

/// A request as it arrived.
#[derive(Clone, Debug)]
pub(crate) struct Request {
    /// The request line and the headers.
    pub(crate) head: String,
    /// With any chunk framing. Empty until the script has called [`Peer::read_body`].
    pub(crate) body: Vec<u8>,
}

/// The other end of one connection. It stays open for another request unless the script fails.
pub(crate) struct Peer {
    stream: BufReader<Box<dyn Stream>>,
    shared: Arc<Shared>,
    /// Of the current request.
    index: usize,
}

impl Origin {
    pub(crate) fn plain(
        script: impl Fn(&Request, &mut Peer) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self::start("127.0.0.1", None, Arc::new(script))
    }

    /// `host` is `127.0.0.1` or `localhost`.
    pub(crate) fn tls(
        host: &str,
        identity: Identity,
        script: impl Fn(&Request, &mut Peer) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self::start(host, Some(identity), Arc::new(script))
    }

    fn start(host: &str, tls: Option<Arc<ServerConfig>>, script: Arc<Script>) -> Self {
        let listener = TcpListener::bind((host, 0)).unwrap();
        let address = listener.local_addr().unwrap();
        let url = format!("{}://{host}:{}", if tls.is_some() { "https" } else { "http" }, address.port());
        let origin = Self { url, address, shared: Arc::default() };
        let shared = Arc::clone(&origin.shared);
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten().take_while(|_| !shared.is_dropped.load(SeqCst)) {
                shared.opened.fetch_add(1, SeqCst);
                let (shared, tls, script) = (Arc::clone(&shared), tls.clone(), Arc::clone(&script));
                std::thread::spawn(move || {
                    _ = serve(socket, tls, &shared, &*script);
                    shared.closed.fetch_add(1, SeqCst);
                });
            }
        });
        origin
    }

    /// Its host and port.
    pub(crate) fn authority(&self) -> &str {
        self.url.split_once("://").unwrap().1
    }

    pub(crate) fn at(&self, path: &str) -> String {
        format!("{}{path}", self.url)
    }

    pub(crate) fn requests(&self) -> Vec<Request> {
        self.shared.requests.lock().unwrap().clone()
    }

    /// The method and target of each request.
    pub(crate) fn lines(&self) -> Vec<String> {
        self.requests().iter().map(|request| format!("{} {}", request.method(), request.target())).collect()
    }

    #[track_caller]
    pub(crate) fn last(&self) -> Request {
        self.requests().pop().expect("no request arrived")
    }

    /// How many it has accepted.
    pub(crate) fn connections(&self) -> usize {
        self.shared.opened.load(SeqCst)
    }

    #[track_caller]
    pub(crate) fn wait_until_all_are_closed(&self) {
        wait_until("every connection is closed", || self.shared.closed.load(SeqCst) == self.connections());
    }
}

impl Drop for Origin {
    fn drop(&mut self) {
        self.shared.is_dropped.store(true, SeqCst);
        // Wakes the thread that accepts.
        _ = TcpStream::connect(self.address);
    }
}

fn serve(
    socket: TcpStream,
    tls: Option<Arc<ServerConfig>>,
    shared: &Arc<Shared>,
    script: &Script,
) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let stream: Box<dyn Stream> = match tls {
        Some(config) => Box::new(StreamOwned::new(ServerConnection::new(config).unwrap(), socket)),
        None => Box::new(socket),
    };
    let mut peer = Peer { stream: BufReader::new(stream), shared: Arc::clone(shared), index: 0 };
    loop {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            peer.read_line(&mut head)?;
        }
        let request = Request { head: String::from_utf8_lossy(&head).into_owned(), body: Vec::new() };
        let mut requests = shared.requests.lock().unwrap();
        peer.index = requests.len();
        requests.push(request.clone());
        drop(requests);
        script(&request, &mut peer)?;
    }
}

impl Request {
    pub(crate) fn method(&self) -> &str {
        self.head.split(' ').next().unwrap()
    }

    /// The path and query.
    pub(crate) fn target(&self) -> &str {
        self.head.split(' ').nth(1).unwrap()
    }

    pub(crate) fn path(&self) -> &str {
        self.target().split('?').next().unwrap()
    }

    /// Every value of a header.
    pub(crate) fn header(&self, name: &str) -> Vec<&str> {
        let fields = self.head.lines().skip(1).filter_map(|line| line.split_once(": "));
        fields.filter(|(found, _)| found.eq_ignore_ascii_case(name)).map(|(_, value)| value).collect()
    }
}

impl Peer {
    /// Writes these bytes and nothing else.
    pub(crate) fn send(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.stream.get_mut().write_all(bytes.as_ref())?;
        self.stream.get_mut().flush()
    }

    /// Reads the request's body, and answers. Each of `headers` ends in CRLF.
    pub(crate) fn reply(&mut self, status: u16, headers: &str, body: &str) -> io::Result<()> {
        self.read_body()?;
        self.answer(status, headers, body)
    }

    /// Like [`Peer::reply`], once the body has been read.
    pub(crate) fn answer(&mut self, status: u16, headers: &str, body: &str) -> io::Result<()> {
        self.send(format!("HTTP/1.1 {status} X\r\n{headers}content-length: {}\r\n\r\n{body}", body.len()))
    }

    pub(crate) fn start_chunks(&mut self) -> io::Result<()> {
        self.send("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n")
    }

    /// An empty one ends the body.
    pub(crate) fn chunk(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.send([format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat())
    }

    /// Records the body, or as much of it as arrives.
    pub(crate) fn read_body(&mut self) -> io::Result<()> {
        let request = self.shared.requests.lock().unwrap()[self.index].clone();
        let mut body = Vec::new();
        let outcome = match request.header("content-length").first() {
            Some(length) => self.read_exactly(length.parse().unwrap(), &mut body),
            None if request.header("transfer-encoding").is_empty() => Ok(()),
            None => self.read_chunks(&mut body),
        };
        self.shared.requests.lock().unwrap()[self.index].body = body;
        outcome
    }

    /// Reads the body and hands it over.
    pub(crate) fn body(&mut self) -> io::Result<Vec<u8>> {
        self.read_body()?;
        Ok(std::mem::take(&mut self.shared.requests.lock().unwrap()[self.index].body))
    }

    /// Reads and drops everything until the other end closes.
    pub(crate) fn stay_silent(&mut self) -> io::Result<()> {
        io::copy(&mut self.stream, &mut io::sink())?;
        self.hang_up()
    }

    /// Keeps the connection and reads nothing, for as long as the origin lives.
    pub(crate) fn stop_reading(&mut self) -> io::Result<()> {
        while !self.shared.is_dropped.load(SeqCst) {
            std::thread::sleep(Duration::from_millis(20));
        }
        self.hang_up()
    }

    pub(crate) fn hang_up(&self) -> io::Result<()> {
        Err(io::ErrorKind::ConnectionAborted.into())
    }

    fn read_chunks(&mut self, body: &mut Vec<u8>) -> io::Result<()> {
        loop {
            let start = body.len();
            self.read_line(body)?;
            match u64::from_str_radix(str::from_utf8(&body[start..]).unwrap().trim(), 16).unwrap() {
                0 => break,
                length => self.read_exactly(length + 2, body)?,
            }
        }
        while !body.ends_with(b"\r\n\r\n") {
            self.read_line(body)?;
        }
        Ok(())
    }

    fn read_line(&mut self, into: &mut Vec<u8>) -> io::Result<()> {
        if self.stream.read_until(b'\n', into)? == 0 { self.hang_up() } else { Ok(()) }
    }

    fn read_exactly(&mut self, length: u64, into: &mut Vec<u8>) -> io::Result<()> {
        let read = self.stream.by_ref().take(length).read_to_end(into)?;
        if (read as u64) < length { self.hang_up() } else { Ok(()) }
    }
}
