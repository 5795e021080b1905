//! A healthy plugin's latency over HTTP while another plugin's guests spin on every core.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::samples::Samples;
use crate::{Result, guest};

const PHASE: Duration = Duration::from_secs(10);
/// Between the healthy client's calls, so that its calls sample the time and do not fill it.
const PAUSE: Duration = Duration::from_millis(2);

struct Host(Child);

impl Drop for Host {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

pub(crate) fn run(toolcell: &Path) -> Result<()> {
    let directory = tempfile::tempdir()?;
    // A short timeout, so that new spinners keep arriving, as they would from a hostile plugin.
    let (echo, probe) = (guest("echo"), guest("probe"));
    let config = format!(
        "[plugins.echo]\nsource = {echo:?}\n[plugins.probe]\nsource = {probe:?}\nlimits = {{ timeout = '1s' }}"
    );
    std::fs::write(directory.path().join("toolcell.toml"), config)?;
    let mut command = Command::new(toolcell);
    command
        .args(["serve", "--listen", "127.0.0.1:0"])
        .current_dir(directory.path())
        .env_remove("TOOLCELL_LOG");
    let mut host = Host(command.stderr(Stdio::piped()).spawn()?);
    let mut log =
        BufReader::new(host.0.stderr.take().ok_or("no log")?).lines().map_while(std::result::Result::ok);
    let address = log.find_map(|line| line.split("http://").nth(1)?.split(' ').next()?.parse().ok());
    let address = address.ok_or("the host did not start")?;
    log.find(|line| line.contains(" ready ")).ok_or("the plugins did not load")?;
    std::thread::spawn(move || log.count());

    println!("A healthy echo over HTTP, beside spinning guests, {} s each\n", PHASE.as_secs());
    println!(
        "| Spinning guests | Healthy calls | Median | p99 | Slowest | p99 against none |\n|---|---|---|---|---|---|"
    );
    let mut undisturbed = None;
    for spinners in [0, 8, 32] {
        let mut samples = measure(address, spinners)?;
        let [median, p99, slowest] = [50, 99, 100].map(|percent| samples.percentile(percent) / 1000.0);
        let (calls, ratio) = (samples.count(), p99 / *undisturbed.get_or_insert(p99));
        println!("| {spinners} | {calls} | {median:.2} ms | {p99:.2} ms | {slowest:.2} ms | {ratio:.1}× |");
    }
    Ok(())
}

fn measure(address: SocketAddr, spinners: usize) -> Result<Samples> {
    let is_over = AtomicBool::new(false);
    let spin = || -> Result<()> {
        let mut client = Client::connect(address)?;
        while !is_over.load(Relaxed) {
            let result = client.call("probe_spin", "{}")?;
            if !matches!(result["error"]["code"].as_str(), Some("timeout" | "out_of_fuel")) {
                return Err(format!("a spinner did not spin: {result}").into());
            }
        }
        Ok(())
    };
    let healthy = || -> Result<Samples> {
        let (mut client, mut samples, began) =
            (Client::connect(address)?, Samples::default(), Instant::now());
        while began.elapsed() < PHASE {
            let started = Instant::now();
            if client.call("echo", r#"{"text": "healthy"}"#)?["content"][0]["text"] != "healthy" {
                return Err("an echo was wrong".into());
            }
            samples.add(started.elapsed());
            std::thread::sleep(PAUSE);
        }
        Ok(samples)
    };
    std::thread::scope(|scope| {
        let spinners: Vec<_> = (0..spinners).map(|_| scope.spawn(spin)).collect();
        let samples = healthy();
        is_over.store(true, Relaxed);
        spinners.into_iter().try_for_each(|spinner| spinner.join().map_err(|_| "a client panicked")?)?;
        samples
    })
}

/// One kept-alive connection, with nothing between it and the clock.
struct Client(BufReader<TcpStream>);

impl Client {
    fn connect(address: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PHASE))?;
        Ok(Self(BufReader::new(stream)))
    }

    fn call(&mut self, tool: &str, input: &str) -> Result<Value> {
        let head =
            format!("POST /v1/tools/{tool} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}", input.len());
        self.0.get_mut().write_all(format!("{head}\r\n\r\n{input}").as_bytes())?;
        let head =
            self.0.by_ref().lines().map_while(std::result::Result::ok).take_while(|line| !line.is_empty());
        let lengths: Vec<usize> =
            head.filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).collect();
        let mut body = vec![0; *lengths.first().ok_or("a reply had no length")?];
        self.0.read_exact(&mut body)?;
        Ok(serde_json::from_slice(&body)?)
    }
}
