//! Records from before the journal's records had a version go on, with their own model and with any other.
//!
//! A binary from before that change wrote the journal in `before_versions.json`, for the first request of each
//! conversation beside it. Do not write it again with a later one.

use serde_json::{Value, json};

use super::before_users::serve_with;
use crate::gateway::vendor::items;
use crate::gateway::{Api, Client, Stage, assert_has, runs};

#[test]
fn unversioned_records_are_restored_for_a_model_of_each_api() {
    let released: Value = serde_json::from_str(include_str!("before_versions.json")).unwrap();
    for upstream in Api::ALL {
        let stage = Stage::one_api_each("", "");
        let server = serve_with(&stage, &released["journal"]);
        for api in Api::ALL {
            let settings = released[api.only_model()].clone();
            let history = items(&settings[api.history_key()]).to_vec();
            let client = Client { settings, history, ..Client::new(&server, api, false) };
            let answer = client.with("model", json!(upstream.only_model())).send().ok();
            assert_has(&answer.text(), &["\nhidden\n", "\n1\n", "theirs"]);
            assert_has(answer.header("toolcell-history"), &["restored=1, missing=0"]);
            assert_eq!(runs(&server, api.only_model()), 1, "the call that waited did not run once");
            let thoughts = stage.vendor.take_bodies()[0].to_string().matches("Hmm").count();
            assert_eq!(thoughts, if api == upstream { 2 } else { 0 }, "{api:?} on {upstream:?}");
        }
    }
}
