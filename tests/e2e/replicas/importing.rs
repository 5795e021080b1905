//! Moving from SQLite to PostgreSQL.

use serde_json::json;

use super::share;
use crate::doors::support::assert_has;
use crate::gateway::{Api, Client, Stage, call, runs};
use crate::operating::records;

#[test]
fn a_host_does_not_start_empty_beside_its_old_storage_and_import_brings_all_of_it() {
    let stage = Stage::new("");
    let (site, mut before) = (&stage.site, stage.site.serve());
    let mut client = Client::new(&before, Api::Chat, false);
    let mixed = json!({"calls": [call("net_count", "n"), call("ask", "a")]});
    let asked = client.say(json!([{"calls": [call("echo", "hidden")]}, mixed, {"recite": true}]));
    assert_eq!(runs(&before, "kept"), 0);
    before.terminate();
    before.wait_for_exit();
    let recorded = records(site, &[]);
    assert_has(&site.run(&["import"]).expect(2).stderr, "no `database`");

    let _database = share(site);
    assert_has(&site.run(&["tools"]).expect(2).stderr, "toolcell import");
    assert_has(&site.run(&["import"]).expect(0).stdout, "Keys: 1.");
    assert_eq!(records(site, &[]), recorded);
    assert_has(&site.run(&["import"]).expect(2).stderr, "already stored data");
    let after = site.serve();
    let answer = Client { address: after.address, ..client }.write_results(&asked).send().ok();
    assert_eq!(answer.header("toolcell-history"), "restored=1, missing=0, thinking-dropped=0");
    assert_has(&answer.text(), "hidden");
    assert_eq!((runs(&after, "kept"), runs(&after, "n")), (1, 1));
}
