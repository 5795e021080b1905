//! Reads `/metrics`, which is text.

use std::collections::BTreeMap;

use crate::harness::{Server, wait_until};

/// The status, the content type and the body.
pub(crate) fn fetch(server: &Server, headers: &[(&str, &str)]) -> (u16, String, String) {
    let agent =
        ureq::Agent::from(ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build());
    let request = agent.get(format!("http://{}/metrics", server.address));
    let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    let (head, mut body) = request.call().unwrap().into_parts();
    let kind = head.headers["content-type"].to_str().unwrap().to_owned();
    (head.status.as_u16(), kind, body.read_to_string().unwrap())
}

/// The samples by name and labels, without `toolcell_` and quotes: `fuel_total{plugin=echo,tool=echo}`.
pub(super) fn scrape(server: &Server) -> BTreeMap<String, f64> {
    let (status, _, text) = fetch(server, &[]);
    assert_eq!(status, 200, "{text}");
    let samples = text.lines().filter(|line| !line.starts_with('#')).map(|line| {
        let (series, value) = line.strip_prefix("toolcell_").unwrap().rsplit_once(' ').unwrap();
        (series.replace('"', ""), value.parse().unwrap())
    });
    samples.collect()
}

/// Calls are counted a moment after they end. Gives the first scrape in which `series` has reached `value`.
#[track_caller]
pub(super) fn scrape_at(server: &Server, series: &str, value: f64) -> BTreeMap<String, f64> {
    let mut samples = BTreeMap::new();
    wait_until(&format!("{series} is {value}"), || {
        samples = scrape(server);
        samples.get(series).is_some_and(|found| *found >= value)
    });
    assert_eq!(samples[series], value, "{series}");
    samples
}

#[track_caller]
pub(super) fn assert_samples(samples: &BTreeMap<String, f64>, expected: &[(&str, u64)]) {
    for (series, value) in expected {
        assert_eq!(samples.get(*series), Some(&(*value as f64)), "{series} in {samples:#?}");
    }
}
