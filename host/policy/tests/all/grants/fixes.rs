//! A refusal's line, pasted in place of the line with its key, allows the access and loses nothing.

use fastrand::Rng;
use toolcell_policy::{Access, Capability, Limit, Limits, Quota, Reach, Target};

use super::paths::odd_path;
use crate::support::*;

const GRANTS: [&str; 9] = [
    "'https://a.test'",
    "'http://*'",
    "'http://localhost:${PORT}'",
    "{ origin = '*', methods = ['get'] }",
    "{ origin = '*', paths = ['/a/*', '/é/$${x}'] }",
    "{ origin = 'https://*.test', methods = ['PUT'], paths = ['/*/a'] }",
    "{ origin = 'https://b.test', paths = ['/${TOKEN}'], private = true }",
    "{ origin = 'http://10.0.0.1', methods = ['POST'] }",
    "{ origin = 'http://localhost:*', paths = ['/'] }",
];
const ORIGINS: [&str; 7] = [
    "https://a.test",
    "https://b.test",
    "http://c.test:81",
    "http://10.0.0.1",
    "http://[::1]",
    "http://localhost",
    "http://localhost:9000",
];

fn random_request(rng: &mut Rng) -> Target {
    let path = match rng.u8(..6) {
        0 => format!("{}{}{}", "a".repeat(rng.usize(240..260)), odd_path(rng), odd_path(rng)),
        1 => rng.choice(["", "a/a", "é/${x}", TOKEN, "\"'${PORT}"]).unwrap().to_owned(),
        _ => odd_path(rng),
    };
    request(rng.choice(["GET", "PUT", "POST"]).unwrap(), &format!("{}/{path}", rng.choice(ORIGINS).unwrap()))
}

#[test]
fn every_http_fix_allows_the_request_and_keeps_the_rest() {
    let (mut rng, mut pasted) = (Rng::with_seed(6), 0);
    for _ in 0..300 {
        let entries: Vec<_> = GRANTS.into_iter().filter(|_| rng.u8(..3) == 0).collect();
        let before = access(&format!("http = [{}]", entries.join(", ")), [http("*")]);
        let requests: Vec<_> = (0..12).map(|_| random_request(&mut rng)).collect();
        for target in &requests {
            let refusal = match before.check_http(target) {
                Err(refusal) => refusal,
                // As when the name turns out to have a private address.
                Ok(Reach::Public) => before.refuse_address(target),
                Ok(_) => continue,
            };
            let Some(fix) = refusal.fix else {
                assert!(refusal.reason.contains("read the path"), "{target}: {}", refusal.reason);
                continue;
            };
            let after = access(&fix, [http("*")]);
            let reach = after.check_http(target).unwrap_or_else(|again| panic!("{fix}: {again:?}"));
            assert!(reach != Reach::Public || !refusal.reason.contains("not public"), "{target}: {fix}");
            for other in &requests {
                assert!(after.check_http(other).ok() >= before.check_http(other).ok(), "{other}: {fix}");
            }
            pasted += 1;
        }
    }
    assert!(pasted > 1000, "only {pasted} lines were pasted");
}

#[test]
fn a_fix_on_a_restricted_origin_adds_only_that_request() {
    let before = access("http = [{ origin = 'https://a.test', methods = ['PUT'] }]", [http("*")]);
    let after = access(&before.check_http(&get("https://a.test/x*")).unwrap_err().fix.unwrap(), [http("*")]);
    assert_eq!(after.check_http(&get("https://a.test/x*")), Ok(Reach::Public));
    assert!(after.check_http(&get("https://a.test/xy")).is_err());
    assert!(after.check_http(&request("POST", "https://a.test/x*")).is_err());
}

#[test]
fn directory_fixes_change_one_grant_and_keep_the_rest() {
    let site = Site::with_dirs(&["a\"\x7f9000", "b"]);
    let access = |lines: &str| site.access(lines, [directory(None, true)]);
    let summary = |access: &Access| {
        access
            .dirs()
            .iter()
            .map(|dir| (dir.host.clone(), dir.guest.clone(), dir.write, dir.quota))
            .collect::<Vec<_>>()
    };
    let before = access(
        r#"dirs = [{ host = "a\"\u007f${PORT}", guest = "/$${a}" },
            { host = "b", guest = "/b", access = "write", quota = 1025, max_files = 7 }]"#,
    );

    let mut expected = summary(&before);
    expected[0].2 = true;
    assert_eq!(summary(&access(&before.refuse_write(&before.dirs()[0], "x").fix.unwrap())), expected);

    let grow = |bytes, files| before.refuse_growth(&before.dirs()[1], "x", Quota { bytes, files }).fix;
    let mut expected = summary(&before);
    expected[1].3.files = Some(1024);
    assert_eq!(summary(&access(&grow(None, Some(1024)).unwrap())), expected);
    assert_eq!(summary(&access(&grow(Some(1), Some(1024)).unwrap())), expected);
    assert_eq!(grow(Some(u64::MAX), None), None);
}

#[test]
fn no_fix_suggests_write_access_that_the_config_would_refuse() {
    let site = Site::with_dirs(&["a/b"]);
    for lines in [
        dirs_line(&[("a", "read"), ("a/b", "read")]),
        format!("{}\n[plugins.q]\nsource = 'a/q.wasm'", dirs_line(&[("a", "read")])),
        format!(
            "{}\n[plugins.q]\nsource = 'q.wasm'\n{}",
            dirs_line(&[("a", "read")]),
            dirs_line(&[("a/b", "read")])
        ),
    ] {
        let access = site.access(&lines, [directory(None, true)]);
        assert_eq!(access.refuse_write(&access.dirs()[0], "x").fix, None, "{lines}");
        assert_eq!(access.review().needs[0].fix, None, "{lines}");
    }
}

#[test]
fn storage_fixes_make_room() {
    let access = |lines: &str| access(lines, [Capability::KeyValue]);
    assert!(
        access(&access("kv = false").storage().map(|grant| grant.quota).unwrap_err().fix.unwrap())
            .storage()
            .map(|grant| grant.quota)
            .is_ok()
    );
    let small = access("kv = { quota = 1 }");
    for needed in [2, 1000, 17 << 20, (1 << 39) + 1, 1 << 40] {
        assert!(
            access(&small.refuse_kv_growth(needed).fix.unwrap()).storage().map(|grant| grant.quota).unwrap()
                >= needed
        );
    }
    assert_eq!(small.refuse_kv_growth((1 << 40) + 1).fix, None);
}

#[test]
fn limit_fixes_raise_one_limit_and_keep_the_rest() {
    let fix = |limits: &Limits, limit| Access::refuse_over_limit(&get("https://a.test"), limits, limit).fix;
    for lines in [
        "",
        "limits = { http_requests = 1, http_bytes = 1 }",
        "limits = { fuel = 7, memory = 65537, timeout = '1500ms', output = '1kB', media = 0, http_requests = 99999, \
         http_bytes = '1000GiB', concurrency = 2, rate = '3/hour' }",
    ] {
        let before = plugin(lines).limits;
        let after = plugin(&fix(&before, Limit::HttpRequests).unwrap()).limits;
        assert!(after.http_requests > before.http_requests);
        assert_eq!(Limits { http_requests: before.http_requests, ..after }, before);
        let after = plugin(&fix(&before, Limit::HttpBytes).unwrap()).limits;
        assert!(after.http_bytes > before.http_bytes);
        assert_eq!(Limits { http_bytes: before.http_bytes, ..after }, before);
    }
    assert_eq!(fix(&plugin("limits.http_requests = 100_000").limits, Limit::HttpRequests), None);
}
