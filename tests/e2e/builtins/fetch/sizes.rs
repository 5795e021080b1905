//! Large and extreme pages fit the default limits. `--nocapture` shows what each one used.

use serde_json::json;

use super::{HTML, table};
use crate::gateway::assert_has;
use crate::harness::Site;
use crate::network::origin::Origin;

const SECTION: &str = r#"<section class="entry entry-wide"><h2 id="tides">Tides and currents</h2>
<p>The <a href="/wiki/Tide" title="Tide">tide</a> rises twice a day, and <b>spring tides</b> follow the new
and the full moon &mdash; see <a href="../almanac?year=2026&amp;port=12">the almanac</a> for Tromsø.</p>
<ul><li><span class="label">High</span> at <code>06:12</code></li><li>Low at <em>noon</em></li></ul>
<table><tr><th>Port</th><th>Range</th></tr><tr><td>Bergen</td><td>1.2 m</td></tr></table>
<script>track({"section": "tides", "seen": true})</script></section>
"#;

fn fetch(name: &str, page: String) -> String {
    let origin = Origin::plain(move |_, peer| peer.reply(200, HTML, &page));
    let site = Site::new(&table(&[&origin]));
    let outcome = site.serve().call("web_fetch", json!({"url": origin.url})).expect("ok");
    println!("{name}: fuel {}, memory {}", outcome.receipt()["fuel_used"], outcome.receipt()["peak_memory"]);
    outcome.text()
}

fn repeated(markup: &str, bytes: usize) -> String {
    markup.repeat(bytes / markup.len() + 1)
}

#[test]
fn a_page_of_five_megabytes_is_read_to_its_end() {
    let page = format!("<main>{}<p>The last words.</main>", repeated(SECTION, 5 << 20));
    let first = fetch("5 MiB", page.clone());
    let total = first.rsplit_once(" of ").unwrap().1.split('.').next().unwrap().parse::<u32>().unwrap();

    let origin = Origin::plain(move |_, peer| peer.reply(200, HTML, &page));
    let site = Site::new(&table(&[&origin]));
    let last = site.serve().call("web_fetch", json!({"url": origin.url, "offset": total - 99})).expect("ok");
    assert_has(&last.text(), &["The last words.", "This is the end."]);
}

#[test]
fn extreme_pages_give_their_start() {
    for (name, markup) in [
        ("ordinary", SECTION),
        ("nested blocks", "<div>"),
        ("nested lists", "<ol><li><blockquote>x"),
        ("nested tables", "<table><tr><td>x"),
        ("misnested", "<b><i><a href=x><div>x</b>"),
        ("links", "<a href=/some/page>x</a> "),
        ("cells", "<table><tr><td colspan=32>x<td>y</table>"),
        ("entities", "&eacute;&amp;"),
        ("long links", &format!("<a href='/{}'>x</a>", "segment/".repeat(12))),
        ("attributes", "<i id=a class='b c' style='top:0' data-one=1 data-two=2 data-three=3></i>"),
        ("words", "a "),
    ] {
        assert_has(&fetch(name, format!("<p>The start.</p>{}", repeated(markup, 9 << 20))), &["The start."]);
    }
}
