//! Connections that are kept busy, each with one call at a time.

use std::time::{Duration, Instant};

use futures::future::try_join_all;

use super::{Client, Samples, block_on};
use crate::Result;
use crate::host::Host;

const TURN: Duration = Duration::from_secs(1);
/// After each turn, so that no server's batched work falls into another's turn.
const PAUSE: Duration = Duration::from_millis(300);

/// What one connection sends.
pub(crate) trait Requests {
    fn next_request(&mut self) -> &str;
}

impl Requests for String {
    fn next_request(&mut self) -> &str {
        self
    }
}

pub(crate) struct Job<'a> {
    server: &'a Host,
    connections: Vec<Box<dyn Requests>>,
    /// What each reply must hold.
    expected: &'a str,
    /// Over all turns, the one that warms up included.
    pub(crate) answered: usize,
}

impl<'a> Job<'a> {
    pub(crate) fn new(
        server: &'a Host,
        connections: Vec<impl Requests + 'static>,
        expected: &'a str,
    ) -> Self {
        let connections = connections.into_iter().map(|requests| Box::new(requests) as _).collect();
        Self { server, connections, expected, answered: 0 }
    }

    /// Keeps every connection busy for `time`, and gives every latency.
    pub(crate) async fn repeat(&mut self, time: Duration) -> Result<Samples> {
        let (address, expected, end) = (self.server.address, self.expected, Instant::now() + time);
        let connections = self.connections.iter_mut().map(|requests| async move {
            let (mut client, mut samples) = (Client::connect(address).await?, Samples::default());
            while let started = Instant::now()
                && started < end
            {
                let outcome = client.call(requests.next_request(), expected).await?;
                samples.add_call(outcome, started.elapsed());
            }
            Result::Ok(samples)
        });
        let mut all = Samples::default();
        try_join_all(connections).await?.into_iter().for_each(|samples| all.extend(samples));
        self.answered += all.count();
        Ok(all)
    }
}

/// What a job's turns add up to.
#[derive(Default)]
pub(crate) struct Totals {
    pub(crate) samples: Samples,
    time: Duration,
    /// The server's user and kernel time. It includes each pause, where the server finishes its batched work.
    cpu: [Duration; 2],
}

impl Totals {
    pub(crate) fn calls_per_second(&self) -> f64 {
        self.samples.count() as f64 / self.time.as_secs_f64()
    }

    /// User and kernel time, in microseconds.
    pub(crate) fn cpu_per_call(&self) -> [f64; 2] {
        self.cpu.map(|time| time.as_secs_f64() * 1e6 / self.samples.count() as f64)
    }
}

/// The jobs alternate, so that a change in the machine's speed reaches them all.
pub(crate) fn take_turns<const N: usize>(mut jobs: [&mut Job; N], rounds: usize) -> Result<[Totals; N]> {
    for job in &mut jobs {
        block_on(job.repeat(TURN / 2))?;
    }
    std::thread::sleep(PAUSE);
    let mut all = std::array::from_fn(|_| Totals::default());
    for _ in 0..rounds {
        for (job, totals) in jobs.iter_mut().zip(&mut all) {
            let (before, started) = (job.server.cpu_time()?, Instant::now());
            totals.samples.extend(block_on(job.repeat(TURN))?);
            totals.time += started.elapsed();
            std::thread::sleep(PAUSE);
            let after = job.server.cpu_time()?;
            totals.cpu = std::array::from_fn(|kind| totals.cpu[kind] + after[kind] - before[kind]);
        }
    }
    Ok(all)
}
