use jiff::Timestamp;
use toolcell_sdk::serde_json::{Value, from_value, json};
use toolcell_sdk::{ErrorKind, testing};

use crate::{Times, ZoneTime, datetime, times_at};

fn times(input: Value, parameters: Value) -> Vec<ZoneTime> {
    let output = testing::call_with_parameters::<datetime>(input, parameters).unwrap();
    assert_eq!(output.usage()["datetime_requests"], 1);
    from_value::<Times>(output.structured().unwrap()).unwrap().timezones
}

fn zones(input: Value, parameters: Value) -> Vec<String> {
    times(input, parameters).into_iter().map(|time| time.timezone).collect()
}

fn refusal(zones: &[&str]) -> String {
    let error = testing::call::<datetime>(json!({"timezones": zones})).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    error.message().into()
}

#[test]
fn the_models_zones_come_before_the_callers_and_then_utc() {
    let oslo = || json!({"timezones": ["Europe/Oslo"]});
    assert_eq!(zones(json!({"timezones": ["Asia/Tokyo"]}), oslo()), ["Asia/Tokyo"]);
    assert_eq!(zones(json!({}), oslo()), ["Europe/Oslo"]);
    assert_eq!(zones(json!({"timezones": []}), oslo()), ["Europe/Oslo"]);
    assert_eq!(zones(json!({}), json!({"timezones": []})), ["UTC"]);
}

#[test]
fn every_zone_shows_the_same_present_instant() {
    let before = Timestamp::now().as_second();
    let times = times(json!({"timezones": ["Asia/Tokyo", "America/Lima"]}), json!({}));
    let second = |time: &ZoneTime| time.datetime.parse::<Timestamp>().unwrap().as_second();
    assert_eq!(second(&times[0]), second(&times[1]));
    assert!((before..=Timestamp::now().as_second()).contains(&second(&times[0])));
}

#[test]
fn times_have_whole_seconds_and_the_offset_of_their_season() {
    for (instant, zone, expected) in [
        ("2026-01-15T23:59:59.999Z", "UTC", "2026-01-15T23:59:59+00:00"),
        ("2026-01-15T23:00:00Z", "Asia/Kathmandu", "2026-01-16T04:45:00+05:45"),
        ("2026-01-15T12:00:00Z", "America/New_York", "2026-01-15T07:00:00-05:00"),
        ("2026-07-15T12:00:00Z", "America/New_York", "2026-07-15T08:00:00-04:00"),
    ] {
        assert_eq!(times_at(instant.parse().unwrap(), &[zone.into()]).unwrap()[0].datetime, expected);
    }
}

#[test]
fn names_come_back_as_the_database_spells_them() {
    assert_eq!(zones(json!({"timezones": [" asia/tokyo", "utc"]}), json!({})), ["Asia/Tokyo", "UTC"]);
}

#[test]
fn a_city_gets_its_zone_as_a_suggestion() {
    assert_eq!(refusal(&["Tokyo"]), r#""Tokyo" is not an IANA time zone. Did you mean "Asia/Tokyo"?"#);
    assert!(refusal(&["UTC", "US/new york"]).ends_with(r#"Did you mean "America/New_York"?"#));
}

#[test]
fn other_unknown_names_get_the_format_and_no_guess() {
    for name in ["Mars/Olympus", "", "GMT+9", "Etc/Unknown", &"é".repeat(1000)] {
        let message = refusal(&[name]);
        assert!(message.contains("Area/City") && message.len() < 300, "{message}");
    }
}

#[test]
fn a_bad_default_tells_the_model_to_name_zones_itself() {
    let error =
        testing::call_with_parameters::<datetime>(json!({}), json!({"timezones": ["Mars"]})).unwrap_err();
    assert!(error.message().contains("give `timezones` yourself"), "{error}");
}

#[test]
fn more_than_five_zones_are_refused_by_both_schemas_and_the_tool() {
    let tool = testing::definition::<datetime>();
    assert_eq!(tool.input_schema["properties"]["timezones"]["maxItems"], 5);
    assert_eq!(tool.parameters_schema.unwrap()["properties"]["timezones"]["maxItems"], 5);
    assert_eq!(zones(json!({"timezones": vec!["UTC"; 5]}), json!({})).len(), 5);
    assert!(refusal(&["UTC"; 6]).contains("at most 5"));
}
