//! The current date and time.

#[cfg(test)]
mod tests;
mod zone;

use jiff::Timestamp;
use toolcell_sdk::{Context, Counted, Error, Json, Result, data, plugin, tool};

const MAX_ZONES: usize = 5;

plugin! { name: "datetime", tools: [datetime] }

#[data]
struct Parameters {
    /// The IANA time zones to use when the model names none.
    #[schemars(length(max = MAX_ZONES))]
    timezones: Option<Vec<String>>,
}

#[data]
struct Times {
    /// The same instant in each zone, in the order asked for.
    timezones: Vec<ZoneTime>,
}

#[data]
struct ZoneTime {
    /// The zone's IANA name.
    timezone: String,
    /// ISO 8601 with the UTC offset, such as `2026-03-01T21:30:00+09:00`.
    datetime: String,
}

/// Gives the current date and time in up to 5 time zones, as ISO 8601 with the UTC offset.
///
/// Use it whenever an answer depends on what day or time it is now, such as for "today", a
/// deadline, an age or the local time somewhere. Do not use it to convert or look up any other
/// moment: it reports only the present, and a zone's offset may differ on other dates.
#[tool(read_only, example = "{}", example = r#"{"timezones": ["Asia/Tokyo", "America/New_York"]}"#)]
fn datetime(
    /// IANA time zone names, such as `Europe/Paris`. Leave it out for the application's default
    /// zones, or UTC if it has none.
    #[schemars(length(max = MAX_ZONES))]
    timezones: Option<Vec<String>>,
    context: &Context<Parameters>,
) -> Result<Counted<Times>> {
    let now = Timestamp::now();
    let timezones = match (timezones.as_deref(), context.parameters().timezones.as_deref()) {
        (Some(asked @ [_, ..]), _) => times_at(now, asked)?,
        // The model did not choose these, so tell it how to get round them.
        (_, Some(defaults @ [_, ..])) => times_at(now, defaults).map_err(|error| {
            Error::invalid_input(format!(
                "The default zones are wrong, so give `timezones` yourself. {error}"
            ))
        })?,
        _ => times_at(now, &["UTC".into()])?,
    };
    Ok(Json(Times { timezones }).count("datetime_requests", 1))
}

fn times_at(instant: Timestamp, names: &[String]) -> Result<Vec<ZoneTime>> {
    if names.len() > MAX_ZONES {
        return Err(Error::invalid_input(format!("Ask for at most {MAX_ZONES} time zones in one call.")));
    }
    let time_in = |name: &String| {
        let zone = zone::find(name)?;
        Ok(ZoneTime {
            timezone: zone.iana_name().unwrap_or(name).into(),
            datetime: format!("{:.0}", instant.display_with_offset(zone.to_offset(instant))),
        })
    };
    names.iter().map(time_in).collect()
}
