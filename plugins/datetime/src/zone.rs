//! Finds a time zone by name, or says what to try instead.

use jiff::tz::{TimeZone, TimeZoneDatabase};
use toolcell_sdk::{Error, Result};

/// The most of a model's input that an error quotes. It is longer than any zone's name.
const MAX_QUOTED_CHARS: usize = 64;

pub(crate) fn find(name: &str) -> Result<TimeZone> {
    // The global database would first search a file system, which this plugin does not have.
    let database = TimeZoneDatabase::bundled();
    // `Etc/Unknown` resolves, to a stand-in that would pass UTC off as an answer.
    if let Some(zone) = database.get(name.trim()).ok().filter(|zone| !zone.is_unknown()) {
        return Ok(zone);
    }
    let next_step = match zone_of_city(&database, name) {
        Some(zone) => format!("Did you mean \"{zone}\"?"),
        None => "Use the Area/City name of a large city in that zone, such as \"America/New_York\".".into(),
    };
    Err(Error::invalid_input(format!("\"{name:.MAX_QUOTED_CHARS$}\" is not an IANA time zone. {next_step}")))
}

/// Matches on the city alone, so that a wrong area is corrected too.
fn zone_of_city(database: &TimeZoneDatabase, name: &str) -> Option<String> {
    let wanted = city(name).trim().replace(' ', "_");
    // `Etc/GMT+9` is nine hours behind UTC, the opposite of what "GMT+9" means to anyone.
    let mut places = database.available().filter(|zone| !zone.as_str().starts_with("Etc/"));
    places.find(|zone| city(zone.as_str()).eq_ignore_ascii_case(&wanted)).map(|zone| zone.to_string())
}

fn city(zone: &str) -> &str {
    zone.rsplit_once('/').map_or(zone, |(_, city)| city)
}
