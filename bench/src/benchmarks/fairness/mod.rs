//! What one client's calls take while others use all that they can get.

mod callers;
mod spinners;

use std::net::SocketAddr;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::Result;
use crate::load::{Call, Client, Samples};

/// Between the measured client's calls, so that its calls sample the time and do not fill it.
const PAUSE: Duration = Duration::from_millis(2);
/// A call that takes longer is abandoned, and counts as having taken this long.
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) fn run(toolcell: &Path) -> Result<()> {
    spinners::run(toolcell)?;
    callers::run(toolcell)?;
    println!(
        "A call is abandoned after {} s, so a time of that length means at least that\n",
        PATIENCE.as_secs()
    );
    Ok(())
}

/// Makes `call` again and again for `time`, one at a time.
async fn sample(address: SocketAddr, call: &Call, time: Duration) -> Result<Samples> {
    let (mut client, mut samples, end) =
        (Client::connect(address).await?, Samples::default(), Instant::now() + time);
    while let started = Instant::now()
        && started < end
    {
        let Ok(outcome) = tokio::time::timeout(PATIENCE, client.call(&call.request, &call.expected)).await
        else {
            samples.add(PATIENCE);
            break;
        };
        samples.add_call(outcome?, started.elapsed());
        tokio::time::sleep(PAUSE).await;
    }
    Ok(samples)
}

/// An abandoned call's real time is unknown, so it meets no target.
fn was_abandoned(milliseconds: f64) -> bool {
    milliseconds >= PATIENCE.as_secs_f64() * 1000.0
}
