//! Calls, errors and latency over time, for the charts. The series have a fixed size, and are empty when the host starts.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::Json;
use axum::extract::State;
use axum::http::Uri;
use parking_lot::Mutex;
use serde_json::{Value, json};
use toolcell_engine::ErrorCode;
use toolcell_runtime::Runtime;

use super::{JsonReply, read_query};
use crate::http::rejection::Rejection;

const POINTS: u64 = 60;
/// Each range's name, and the seconds that one of its points covers.
const RANGES: [(&str, u64); 4] = [("1m", 1), ("10m", 10), ("1h", 60), ("24h", 1440)];
/// Bins for each doubling of the latency, which puts a percentile within 5%.
const BINS_PER_OCTAVE: f64 = 8.0;
/// The bins cover latencies from a microsecond to over an hour.
const BINS: usize = 256;

#[derive(Clone)]
struct Point {
    /// The point's time, in its ring's steps since 1970.
    number: u64,
    errors: u64,
    latencies: [u64; BINS],
}

impl Point {
    fn empty(number: u64) -> Self {
        Self { number, errors: 0, latencies: [0; BINS] }
    }

    fn calls(&self) -> u64 {
        self.latencies.iter().sum()
    }

    fn milliseconds_at(&self, percent: u64) -> Option<f64> {
        let (rank, mut seen) = ((self.calls() * percent).div_ceil(100).max(1), 0);
        let bin = self.latencies.iter().position(|count| {
            seen += count;
            seen >= rank
        })?;
        Some(((bin as f64 + 0.5) / BINS_PER_OCTAVE).exp2().round() / 1000.0)
    }

    fn to_json(&self) -> Value {
        let (p50, p95) = (self.milliseconds_at(50), self.milliseconds_at(95));
        json!({"calls": self.calls(), "errors": self.errors, "p50_ms": p50, "p95_ms": p95})
    }
}

pub(super) struct Ring {
    step: u64,
    points: Vec<Point>,
}

impl Ring {
    fn new(step: u64) -> Self {
        Self { step, points: vec![Point::empty(0); POINTS as usize] }
    }

    /// Gives the point with this number. If its slot in the ring still holds an older point, that is cleared.
    fn point(&mut self, number: u64) -> &mut Point {
        let point = &mut self.points[(number % POINTS) as usize];
        if point.number != number {
            *point = Point::empty(number);
        }
        point
    }

    /// A call counts where it began, since a click on a point lists the calls that began there.
    fn add(&mut self, began: u64, now: u64, latency: Duration, is_error: bool) {
        if began / self.step + POINTS <= now / self.step {
            return;
        }
        let bin = ((latency.as_micros().max(1) as f64).log2() * BINS_PER_OCTAVE) as usize;
        let point = self.point(began / self.step);
        point.latencies[bin.min(BINS - 1)] += 1;
        point.errors += u64::from(is_error);
    }

    fn read(&mut self, now: u64) -> Value {
        let first = (now / self.step + 1).saturating_sub(POINTS);
        let (mut total, mut points) = (Point::empty(0), Vec::new());
        for number in first..first + POINTS {
            let point = self.point(number);
            total.errors += point.errors;
            total.latencies.iter_mut().zip(&point.latencies).for_each(|(sum, count)| *sum += count);
            points.push(point.to_json());
        }
        json!({"start": first * self.step, "step": self.step, "total": total.to_json(), "points": points})
    }
}

type Rings = Arc<Mutex<[Ring; RANGES.len()]>>;

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct SeriesQuery {
    range: Option<String>,
}

pub(super) fn observe(runtime: &Runtime) -> Rings {
    let rings = Arc::new(Mutex::new(RANGES.map(|(_, step)| Ring::new(step))));
    let observed = Arc::clone(&rings);
    runtime.observe(move |calls| {
        let (mut rings, now) = (observed.lock(), seconds(SystemTime::now()));
        // A deferred call has not failed, and gets a second record when it runs.
        for call in calls.iter().filter(|call| call.outcome != ErrorCode::Deferred.as_str()) {
            let (began, is_error) = (seconds(call.time), call.outcome != "ok");
            rings.iter_mut().for_each(|ring| ring.add(began, now, call.receipt.duration, is_error));
        }
    });
    rings
}

pub(super) async fn read(rings: State<Rings>, uri: Uri) -> JsonReply {
    let SeriesQuery { range } = read_query(&uri)?;
    let index = RANGES.iter().position(|(name, _)| *name == range.as_deref().unwrap_or("10m"));
    let index = index.ok_or_else(|| Rejection::BadQuery("`range` must be 1m, 10m, 1h or 24h.".to_owned()))?;
    Ok(Json(rings.lock()[index].read(seconds(SystemTime::now()))))
}

fn seconds(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_within_five_percent() {
        let mut ring = Ring::new(10);
        (1..=100).for_each(|n| ring.add(6000 + n, 6100, Duration::from_millis(n), n > 97));
        let total = &ring.read(6100)["total"];
        assert_eq!((&total["calls"], &total["errors"]), (&json!(100), &json!(3)));
        for (key, exact) in [("p50_ms", 50.0), ("p95_ms", 95.0)] {
            assert!((total[key].as_f64().unwrap() / exact - 1.0).abs() < 0.05, "{total}");
        }
    }

    #[test]
    fn a_long_call_counts_where_it_began_and_never_clears_a_later_point() {
        let mut ring = Ring::new(1);
        ring.add(6060, 6060, Duration::ZERO, false);
        ring.add(6030, 6060, Duration::from_secs(30), true);
        ring.add(6000, 6060, Duration::from_secs(60), true);
        let series = ring.read(6060);
        assert_eq!([&series["start"], &series["total"]["calls"]], [6001, 2]);
        assert_eq!([&series["points"][29]["errors"], &series["points"][59]["calls"]], [1, 1]);
    }

    #[test]
    fn a_point_is_forgotten_when_its_place_comes_round() {
        let mut ring = Ring::new(10);
        ring.add(6000, 6000, Duration::MAX, true);
        assert_eq!(ring.read(6599)["points"][0]["calls"], 1);
        assert_eq!(
            ring.read(6600)["total"],
            json!({"calls": 0, "errors": 0, "p50_ms": null, "p95_ms": null})
        );
    }
}
