//! Requests and HTTP rules: each has one normal form, and a fix line allows what was refused and no more.
//!
//! The input is four lines of words. A grant and a need are `ORIGIN [METHOD [PATH]]`, and each of two
//! requests is `METHOD SCHEME AUTHORITY PATH`. Nothing is sent.
#![no_main]

use toolcell_fuzz::{needing, pasted};
use toolcell_policy::{Access, Capability, HttpRule, Reach, Standing, Target};
use url::Url;

libfuzzer_sys::fuzz_target!(|input: &str| check(input).unwrap_or_default());

fn check(input: &str) -> Option<()> {
    let mut lines = input.splitn(4, '\n');
    let ((granted, entry), (needed, _)) = (rule(lines.next()?)?, rule(lines.next()?)?);
    let requests = [target(lines.next()?)?, target(lines.next()?)?];
    let grants = pasted(&format!("http = [{entry}]")).grants;
    let access = Access::as_granted(grants.clone());
    for (request, other) in [(&requests[0], &requests[1]), (&requests[1], &requests[0])] {
        assert!(access.check_http(request).is_err() || allows(&granted, request));
        check_fix(&access, request, other);
    }

    let need = || needing(Capability::Http(needed.clone()));
    let mut access = Access::new(grants, need());
    if let Some(line) = access.review().needs.remove(0).fix {
        access = Access::new(pasted(&line).grants, need());
        assert_eq!(access.review().needs[0].standing, Standing::Granted, "{line}");
    }
    if access.review().needs[0].standing == Standing::Granted {
        for request in requests.iter().filter(|request| allows(&needed, request)) {
            let refusal = access.check_http(request).err();
            assert!(
                refusal.as_ref().is_none_or(|it| it.reason.contains("not public")),
                "{needed}: {refusal:?}"
            );
        }
    }
    Some(())
}

/// The rule, and the same as an entry of `http`.
fn rule(line: &str) -> Option<(HttpRule, String)> {
    let mut words = line.splitn(3, ' ').map(str::to_owned);
    let origin = words.next()?;
    let [methods, paths] =
        [words.next(), words.next()].map(|word| Vec::from_iter(word.filter(|it| !it.is_empty())));
    let rule = HttpRule::new(&origin, &methods, &paths).ok()?;

    let shown = rule.to_string();
    let mut words = shown.split(' ').map(str::to_owned);
    let shown_methods: Vec<_> = words.by_ref().take(methods.len()).collect();
    let again = HttpRule::new(&words.next().unwrap(), &shown_methods, &words.collect::<Vec<_>>());
    assert_eq!(again.as_ref(), Ok(&rule));

    let quote = |text: &str| {
        serde_json::Value::from(text.replace("${", "$${")).to_string().replace('\x7f', "\\u007f")
    };
    let list = |key, items: &[String]| items.first().map(|it| format!(", {key} = [{}]", quote(it)));
    let lists: String = [list("methods", &methods), list("paths", &paths)].into_iter().flatten().collect();
    Some((rule, format!("{{ origin = {}{lists} }}", quote(&origin))))
}

fn target(line: &str) -> Option<Target> {
    let [method, scheme, authority, path] = line.splitn(4, ' ').collect::<Vec<_>>()[..] else { return None };
    let target = Target::new(method, scheme, authority, path).ok()?;

    let (origin, url) = (target.origin(), target.url());
    let (scheme, authority) = origin.split_once("://").unwrap();
    let path = &url[origin.len()..];
    let query = target.query().map(|query| format!("?{query}")).unwrap_or_default();
    assert_eq!(
        Target::new(target.method(), scheme, authority, &format!("{path}{query}")).as_ref(),
        Ok(&target)
    );
    // What is matched must be what a server's own parser reads.
    assert_eq!(Url::parse(&url).as_ref().map(Url::as_str), Ok(url.as_str()));
    assert!(path.starts_with('/') && path.split('/').all(|name| name != "." && name != ".."), "{url}");
    assert!(url.bytes().all(|byte| byte.is_ascii_graphic() && !b"\\?#".contains(&byte)), "{url}");
    Some(target)
}

fn allows(rule: &HttpRule, request: &Target) -> bool {
    thread_local! {
        static ALL: toolcell_policy::Grants = pasted("http = [{ origin = '*', private = true }]").grants;
    }
    Access::new(ALL.with(Clone::clone), needing(Capability::Http(rule.clone()))).check_http(request).is_ok()
}

fn check_fix(before: &Access, request: &Target, other: &Target) {
    let refusal = match before.check_http(request) {
        Err(refusal) => refusal,
        // As when the name turns out to have a private address.
        Ok(Reach::Public) => before.refuse_address(request),
        Ok(_) => return,
    };
    let Some(line) = &refusal.fix else {
        return assert!(refusal.reason.contains("read the path"), "{refusal:?}");
    };
    let after = Access::as_granted(pasted(line).grants);
    assert!(after.check_http(request).ok() > before.check_http(request).ok(), "{request}: {line}");

    let (was, is) = (before.check_http(other).ok(), after.check_http(other).ok());
    assert!(is >= was, "{other} is lost by {line}");
    if is > was {
        assert_eq!(other.origin(), request.origin(), "{line}");
        let is_narrow = refusal.reason.contains("method or path");
        assert!(!is_narrow || other.method() == request.method(), "{other} is let in by {line}");
        // A pattern has at most 256 bytes, so a longer path shares one with its neighbours.
        let start = |target: &Target| {
            let mut path = target.url()[target.origin().len()..].replace('*', "%2A");
            path.truncate(250);
            path.trim_end_matches('.').to_owned()
        };
        let is_cut = line.ends_with("*\"] }]");
        assert!(
            !is_narrow
                || start(other) == start(request)
                || is_cut && start(other).starts_with(&start(request)),
            "{other} is let in by {line}"
        );
    }
}
