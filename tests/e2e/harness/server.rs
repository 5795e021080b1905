use std::io::{BufRead, BufReader, Write};
use std::marker::PhantomData;
use std::net::{SocketAddr, TcpStream};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use serde_json::Value;

use super::Site;

/// Only a guard against hanging: no test passes or fails by being quick.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

#[track_caller]
pub(crate) fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_so() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// `toolcell serve` on a free loopback port. It is killed when dropped.
pub(crate) struct Server<'a> {
    pub(crate) address: SocketAddr,
    child: Child,
    log: Arc<Mutex<String>>,
    agent: ureq::Agent,
    site: PhantomData<&'a Site>,
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) body: Value,
}

/// The reply of `POST /v1/tools/{name}`.
#[derive(Debug)]
pub(crate) struct Outcome(pub(crate) Value);

impl Outcome {
    /// The error's code, or "ok".
    pub(crate) fn code(&self) -> &str {
        self.0["error"]["code"].as_str().unwrap_or("ok")
    }

    #[track_caller]
    pub(crate) fn expect(self, code: &str) -> Self {
        assert_eq!(
            (self.code(), &self.0["is_error"]),
            (code, &Value::Bool(code != "ok")),
            "{:.3000}",
            self.0.to_string()
        );
        self
    }

    /// All its text blocks, the host's notes included.
    pub(crate) fn text(&self) -> String {
        let blocks = self.0["content"].as_array().unwrap().iter();
        blocks.filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n")
    }

    pub(crate) fn receipt(&self) -> &Value {
        &self.0["receipt"]
    }
}

impl<'a> Server<'a> {
    pub(crate) fn start(site: &'a Site, command: Command) -> Self {
        let server = Self::start_loading(site, command);
        server.wait_for_log(" ready tools=");
        server
    }

    /// Does not wait for the plugins.
    pub(crate) fn start_loading(_: &'a Site, mut command: Command) -> Self {
        let mut child =
            command.args(["serve", "--listen", "127.0.0.1:0"]).stderr(Stdio::piped()).spawn().unwrap();
        let (log, stderr) = (Arc::new(Mutex::new(String::new())), child.stderr.take().unwrap());
        let written = Arc::clone(&log);
        std::thread::spawn(move || {
            for line in BufReader::new(stderr).lines().map_while(Result::ok) {
                *written.lock().unwrap() += &(line + "\n");
            }
        });
        let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        let agent = agent.timeout_global(Some(PATIENCE)).build().into();
        let mut server = Self { address: ([127, 0, 0, 1], 0).into(), child, log, agent, site: PhantomData };
        wait_until("the host listens", || {
            assert!(server.child.try_wait().unwrap().is_none(), "the host exited");
            server.log().contains("listening on http://")
        });
        let log = server.log();
        let address =
            log.split("listening on http://").nth(1).unwrap().split([' ', '\n', '"']).next().unwrap();
        server.address = address.parse().unwrap();
        server
    }

    pub(crate) fn pid(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    #[track_caller]
    pub(crate) fn wait_for_log(&self, text: &str) {
        wait_until(&format!("the log says {text:?}"), || self.log().contains(text));
    }

    pub(crate) fn request(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> Reply {
        let request =
            ureq::http::Request::builder().method(method).uri(format!("http://{}{path}", self.address));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let mut response = match method {
            "GET" => self.agent.run(request.body(()).unwrap()),
            _ => self.agent.run(request.body(body).unwrap()),
        }
        .unwrap();
        let body = response.body_mut().with_config().limit(256 << 20).read_to_vec().unwrap();
        Reply { status: response.status().as_u16(), body: serde_json::from_slice(&body).unwrap() }
    }

    #[track_caller]
    pub(crate) fn get(&self, path: &str) -> Value {
        self.request("GET", path, &[], &[]).ok()
    }

    pub(crate) fn post(&self, path: &str, body: &Value) -> Reply {
        self.request("POST", path, &[], body.to_string().as_bytes())
    }

    #[track_caller]
    pub(crate) fn call(&self, tool: &str, input: Value) -> Outcome {
        Outcome(self.post(&format!("/v1/tools/{tool}"), &input).ok())
    }

    /// Sends a call and does not wait for it. Dropping the stream is a client that goes away.
    pub(crate) fn begin_call(&self, tool: &str, input: Value) -> TcpStream {
        begin_call_at(self.address, tool, &input).unwrap()
    }

    pub(crate) fn terminate(&self) {
        let pid = rustix::process::Pid::from_child(&self.child);
        rustix::process::kill_process(pid, rustix::process::Signal::TERM).unwrap();
    }

    pub(crate) fn wait_for_exit(&mut self) -> ExitStatus {
        wait_until("the host exits", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap()
    }
}

impl Reply {
    #[track_caller]
    pub(crate) fn ok(self) -> Value {
        assert_eq!(self.status, 200, "{}", self.body);
        self.body
    }
}

impl Drop for Server<'_> {
    // SIGKILL, so that nothing can rely on a clean shutdown.
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("the host's log:\n{:.8000}", self.log());
        }
    }
}

/// The ids of the processes that a host has started.
pub(crate) fn children(pid: u32) -> Vec<i32> {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let lists: Vec<_> =
        threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok()).collect();
    assert!(!lists.is_empty(), "this kernel does not list a process's children");
    lists.iter().flat_map(|list| list.split_whitespace()).map(|pid| pid.parse().unwrap()).collect()
}

/// Waits for the host's compiler. Stopping a child before its `exec` would also stop the thread that started it.
pub(crate) fn compiler_of(host: u32) -> rustix::process::Pid {
    let is_compiler = |child: &i32| {
        std::fs::read_to_string(format!("/proc/{child}/cmdline"))
            .is_ok_and(|line| line.contains("internal-compile"))
    };
    let mut compiler = None;
    wait_until("the compiler starts", || {
        compiler = children(host).into_iter().find(is_compiler);
        compiler.is_some()
    });
    compiler.and_then(rustix::process::Pid::from_raw).unwrap()
}

pub(crate) fn begin_call_at(address: SocketAddr, tool: &str, input: &Value) -> std::io::Result<TcpStream> {
    begin_call_with(address, "", tool, input)
}

/// Each of `headers` ends in CRLF.
pub(crate) fn begin_call_with(
    address: SocketAddr,
    headers: &str,
    tool: &str,
    input: &Value,
) -> std::io::Result<TcpStream> {
    let (mut stream, body) = (TcpStream::connect(address)?, input.to_string());
    let head = format!("{headers}Host: {address}\r\nConnection: close\r\nContent-Length: {}", body.len());
    stream.write_all(format!("POST /v1/tools/{tool} HTTP/1.1\r\n{head}\r\n\r\n{body}").as_bytes())?;
    stream.set_read_timeout(Some(PATIENCE))?;
    Ok(stream)
}

/// For tests of spending. A budget's period that ended during one would give it a fresh budget.
pub(crate) fn keep_clear_of_midnight() {
    while SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() % 86_400 > 86_400 - 180 {
        std::thread::sleep(Duration::from_secs(1));
    }
}
