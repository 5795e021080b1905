//! A healthy plugin's latency over HTTP while another plugin's guests spin on every core.

use std::cell::Cell;
use std::net::SocketAddr;
use std::path::Path;
use std::time::{Duration, Instant};

use futures::future::{try_join, try_join_all};

use crate::client::{Client, block_on, post};
use crate::host::Host;
use crate::samples::Samples;
use crate::{Result, guest};

const PHASE: Duration = Duration::from_secs(10);
/// Between the healthy client's calls, so that its calls sample the time and do not fill it.
const PAUSE: Duration = Duration::from_millis(2);

pub(crate) fn run(toolcell: &Path) -> Result<()> {
    let directory = tempfile::tempdir()?;
    // A short timeout, so that new spinners keep arriving, as they would from a hostile plugin.
    let (echo, probe) = (guest("echo"), guest("probe"));
    let limits = "limits = { timeout = '1s', fuel = 1_000_000_000_000 }";
    let config = format!("[plugins.echo]\nsource = {echo:?}\n[plugins.probe]\nsource = {probe:?}\n{limits}");
    let host = Host::toolcell(toolcell, directory.path(), &config)?;

    println!("A healthy echo over HTTP, beside spinning guests, {} s each\n", PHASE.as_secs());
    println!(
        "| Spinning guests | Healthy calls | Median | p99 | Slowest | p99 against none |\n|---|---|---|---|---|---|"
    );
    let mut undisturbed = None;
    for spinners in [0, 8, 32] {
        let mut samples = block_on(measure(host.address, spinners))?;
        let [median, p99, slowest] = [50, 99, 100].map(|percent| samples.percentile(percent) / 1000.0);
        let (calls, ratio) = (samples.count(), p99 / *undisturbed.get_or_insert(p99));
        println!("| {spinners} | {calls} | {median:.2} ms | {p99:.2} ms | {slowest:.2} ms | {ratio:.1}× |");
    }
    println!();
    Ok(())
}

async fn measure(address: SocketAddr, spinners: usize) -> Result<Samples> {
    let is_over = &Cell::new(false);
    let spin = |_| async move {
        let mut client = Client::connect(address).await?;
        while !is_over.get() {
            client.ask(&post("/v1/tools/probe_spin", "", "{}"), "\"code\":\"timeout\"").await?;
        }
        Result::Ok(())
    };
    let healthy = async {
        let (mut client, mut samples, began) =
            (Client::connect(address).await?, Samples::default(), Instant::now());
        let request = post("/v1/tools/echo", "", r#"{"text": "healthy"}"#);
        while began.elapsed() < PHASE {
            let started = Instant::now();
            client.ask(&request, "\"text\":\"healthy\"").await?;
            samples.add(started.elapsed());
            tokio::time::sleep(PAUSE).await;
        }
        is_over.set(true);
        Ok(samples)
    };
    Ok(try_join(healthy, try_join_all((0..spinners).map(spin))).await?.0)
}
