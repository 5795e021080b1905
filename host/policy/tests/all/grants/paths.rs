//! Paths: what is matched is what is sent, and no server can read it otherwise.

use fastrand::Rng;
use toolcell_policy::{Access, Target};

use crate::support::*;

const PIECES: &str = "/ / / / . .. .. a c: * \\ ; ? # % + %2e %2E %2f %5c %3b %3f %23 %25 %252e %252f %25252e %2 e \
    %20 %00 %09 \t %c0%ae %c0%af %u002e %u002f ． ／ é allowed";

pub(crate) fn odd_path(rng: &mut Rng) -> String {
    let pieces: Vec<_> = PIECES.split(' ').collect();
    (0..rng.usize(..8)).map(|_| pieces[rng.usize(..pieces.len())]).collect()
}

fn target(path: &str) -> Target {
    Target::new("GET", "https", "a.test", path).unwrap()
}

fn sent(path: &str) -> String {
    target(path).url().strip_prefix("https://a.test").unwrap().to_owned()
}

fn under_allowed() -> Access {
    access("http = [{ origin = 'https://a.test', paths = ['/allowed/*'] }]", [http("*")])
}

#[test]
fn a_path_is_sent_in_normal_form() {
    for (given, normal) in [
        ("", "/"),
        ("a", "/a"),
        ("/a/./b/../c", "/a/c"),
        ("/../%2e%2E/a", "/a"),
        ("/a\\..\\b", "/b"),
        ("/%7e%41%2f", "/~A%2F"),
        ("/é #", "/%C3%A9%20%23"),
        ("/%%32%65", "/%252e"),
        ("//b.test/", "//b.test/"),
    ] {
        assert_eq!(sent(given), normal);
    }
}

#[test]
fn normalising_twice_changes_nothing() {
    let mut rng = Rng::with_seed(4);
    for _ in 0..10_000 {
        let path = odd_path(&mut rng);
        assert_eq!(sent(&sent(&path)), sent(&path), "{path:?}");
    }
}

#[test]
fn hidden_climbs_are_refused_and_ordinary_names_are_not() {
    let passes = |rest: &str| under_allowed().check_http(&target(&format!("/allowed/{rest}"))).is_ok();
    for rest in [
        "../x",
        "..%2fx",
        "..%5cx",
        "..;/x",
        "%252e%252e/x",
        "%252525252e%252525252e/x",
        "..%20/x",
        "..+/x",
        ".../x",
        "a%00",
        "%c0%ae%c0%ae/x",
        "%u002e%u002e/x",
        "．．/x",
        "..／x",
        "\u{2025}/x",
    ] {
        assert!(!passes(rest), "{rest}");
    }
    for rest in
        ["", "group%2Fproject", "v1...v2", "..hidden", "a;v=1", "100%25", "caf%C3%A9", "a/../b", "x?../.."]
    {
        assert!(passes(rest), "{rest}");
    }
}

#[test]
fn a_path_parameter_cannot_supply_the_end_of_a_pattern() {
    let access =
        access("http = [{ origin = 'https://a.test', paths = ['/files/*.json', '/a;v=*'] }]", [http("*")]);
    let passes = |path| access.check_http(&target(path)).is_ok();
    assert!(!passes("/files/secret;.json"));
    assert!(["/files/a.json", "/files/dir;v=1/a.json", "/a;v=1"].into_iter().all(passes));
}

/// What one server, or one proxy in a chain, might do to a path.
const READINGS: [fn(&str) -> String; 8] = [
    |path| {
        let bytes: Vec<u8> = percent_encoding::percent_decode_str(path).collect();
        let latin1: String = bytes.iter().map(|byte| char::from(*byte)).collect();
        String::from_utf8(bytes)
            .unwrap_or_else(|_| latin1.replace("\u{c0}\u{ae}", ".").replace("\u{c0}\u{af}", "/"))
    },
    |path| path.replace("%u002e", ".").replace("%u002f", "/"),
    |path| path.replace('．', ".").replace('／', "/"),
    |path| path.replace('\\', "/"),
    |path| path.replace('+', " ").replace('\t', ""),
    |path| path.split(['?', '#', '\0']).next().unwrap().to_owned(),
    |path| path.split('/').map(|part| part.split(';').next().unwrap()).collect::<Vec<_>>().join("/"),
    |path| path.split('/').map(str::trim).collect::<Vec<_>>().join("/"),
];

fn stays_inside(path: &str) -> bool {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop(),
            part => parts.push(part),
        }
    }
    parts.first() == Some(&"allowed")
}

#[test]
fn no_chain_of_decoders_reads_an_allowed_path_as_outside() {
    let (access, mut rng, mut allowed) = (under_allowed(), Rng::with_seed(5), 0);
    for _ in 0..10_000 {
        let given = format!("/allowed/{}", odd_path(&mut rng));
        if access.check_http(&target(&given)).is_err() {
            continue;
        }
        allowed += 1;
        let mut read = sent(&given);
        for _ in 0..30 {
            assert!(stays_inside(&read), "{given:?} can be read as {read:?}");
            read = rng.choice(READINGS).unwrap()(&read);
        }
    }
    assert!(allowed > 2000, "only {allowed} paths were allowed");
}

fn with_paths(paths: &str) -> String {
    format!("http = [{{ origin = 'https://a.test', paths = {paths} }}]")
}

#[test]
fn a_placeholder_matches_within_one_segment() {
    let patterns =
        "['/items/{id}', '/items/{id}/parts/{a}...{b}', '/files/{name}.json', '/tree/{id}/*', '/%7Bid%7D']";
    let access = access(&with_paths(patterns), [http("*")]);
    let passes = |path: &str| access.check_http(&target(path)).is_ok();
    for path in
        ["/items/1", "/items/a%20b*", "/items/1/parts/x...y", "/files/a.json", "/tree/1/a/b%2Fc", "/{id}"]
    {
        assert!(passes(path), "{path}");
    }
    let refused = "/items /items/ /items/1/ /items/1/delete /items/1%2Fdelete /items/1%5Cdelete /items/1%252Fdelete \
        /items/1%EF%BC%8Fdelete /items/;a /items/1/parts/x... /files/a/b.json /files/a;.json /tree//a /other";
    for path in refused.split(' ') {
        assert!(!passes(path), "{path}");
    }
    assert_refused(parse(&with_plugin(&with_paths("['/a/*/{id}']"))), "before the first `*`");
}

#[test]
fn an_edit_from_a_star_to_a_placeholder_takes_access_away() {
    let covers = |now, earlier| plugin(&with_paths(now)).covers(&plugin(&with_paths(earlier)));
    assert!(covers("['/a/*']", "['/a/{id}']") && covers("['/a/{id}']", "['/a/{name}', '/a/b']"));
    assert!(!covers("['/a/{id}']", "['/a/*']") && !covers("['/a/b']", "['/a/{b}']"));
    assert!(!covers("['/a/*n*']", "['/a/{name}']"));
}

#[test]
fn a_refusal_does_not_repeat_a_long_list_of_paths() {
    let paths = format!("{:?}", Vec::from_iter((0..1000).map(|at| format!("/{at}/{{id}}"))));
    let access = access(&with_paths(&paths), [http("*")]);
    assert!(access.check_http(&target("/999/a")).is_ok());
    let fix = access.check_http(&target("/1000/a")).unwrap_err().fix.unwrap();
    assert!(fix.len() < 300 && fix.contains("paths = AS_THEY_ARE_NOW") && fix.contains("/1000/a"), "{fix}");
}
