//! Any text as `toolcell.toml`: an error names its line and no secret, and a fix line loses nothing.
#![no_main]

use toolcell_fuzz::{TOKEN, parse, pasted};
use toolcell_policy::{Access, Limit, Limits, PluginConfig, Quota, Target};

libfuzzer_sys::fuzz_target!(|text: &str| {
    match parse(text) {
        Ok(config) => {
            config.plugins.iter().for_each(check_fixes);
            check_secrecy(text, &format!("{config:?}"));
        }
        Err(error) => {
            let place = error.split_once("toolcell.toml:").and_then(|(_, rest)| rest.split_once(':'));
            if let Some(line) = place.and_then(|(line, _)| line.parse().ok()) {
                assert!((1..=text.split('\n').count()).contains(&line), "{error}");
            } else {
                assert!(error.contains("not valid TOML"), "no line in {error}");
            }
            assert!(!error.contains(|c: char| c.is_control() && c != '\n'), "{error:?}");
            check_secrecy(text, &error);
        }
    }
});

/// A variable is a secret only where a secret is expected.
fn check_secrecy(text: &str, shown: &str) {
    let count = |part| text.matches(part).count();
    let as_secret = count(" value = \"Bearer ${TOKEN}\"") + count("\nkey = \"${TOKEN}\"");
    if count("TOKEN") == as_secret + count("\napi_key = \"${TOKEN}\"") && !text.contains("hunter") {
        assert!(!shown.contains(TOKEN), "{shown}");
    }
}

fn check_fixes(plugin: &PluginConfig) {
    let before = Access::as_granted(plugin.grants.clone());
    let after = |line: &str| Access::as_granted(pasted(line).grants);
    let target = Target::new("GET", "https", "unheard-of.test", "/").unwrap();

    if let Some(line) = before.check_http(&target).err().and_then(|refusal| refusal.fix) {
        let requests = |access: &Access| {
            let granted = access.review().granted.unwrap().into_iter();
            granted
                .filter(|it| it.starts_with("requests to ") && !it.starts_with("requests to the model"))
                .collect()
        };
        let (old, new): (Vec<_>, Vec<_>) = (requests(&before), requests(&after(&line)));
        assert_eq!(old, new[..new.len() - 1], "{line}");
    }
    if let Some(line) = before.config_value("unheard-of").err().and_then(|refusal| refusal.fix) {
        assert!(after(&line).config().eq(before.config().chain([("unheard-of", "VALUE")])), "{line}");
    }
    if let Some(line) = Access::refuse_over_limit(&target, &plugin.limits, Limit::HttpBytes).fix {
        let (old, new) = (&plugin.limits, pasted(&line).limits);
        assert!(new.http_bytes > old.http_bytes, "{line}");
        // The default timeout depends on `models`, which is not pasted.
        let timeout = if before.models().is_empty() { new.timeout } else { old.timeout };
        assert_eq!(&Limits { http_bytes: old.http_bytes, timeout, ..new }, old, "{line}");
    }
    for (at, dir) in before.dirs().iter().enumerate() {
        let enough = Quota { bytes: Some(1 << 30), files: None };
        let refusal =
            if dir.write { before.refuse_growth(dir, "", enough) } else { before.refuse_write(dir, "") };
        let Some(line) = refusal.fix else { continue };
        let summary = |access: &Access| -> Vec<_> {
            access
                .dirs()
                .iter()
                .map(|dir| (dir.host.clone(), dir.guest.clone(), dir.write, dir.quota))
                .collect()
        };
        let mut expected = summary(&before);
        expected[at].2 = true;
        if dir.write {
            expected[at].3.bytes = dir.quota.bytes.max(enough.bytes);
        }
        assert_eq!(summary(&after(&line)), expected, "{line}");
    }
}
