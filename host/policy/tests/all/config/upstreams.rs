//! `[upstreams]` and `[gateway]`.

use toolcell_policy::Upstream;

use crate::support::*;

fn upstream(lines: &str) -> Result<Upstream, String> {
    parse(&format!("[upstreams.u]\napis = ['Anthropic']\n{lines}"))
        .map(|mut config| config.upstreams.remove(0))
}

#[test]
fn a_base_url_works_as_people_copy_it() {
    for (written, base) in
        [("HTTPS://Example.com/", "https://example.com"), ("http://llm:8080/api/v1/", "http://llm:8080/api")]
    {
        assert_eq!(upstream(&format!("base_url = '{written}'")).unwrap().base_url, base);
    }
}

#[test]
fn a_bad_upstream_is_refused_at_its_line_without_its_key() {
    for (lines, words) in [
        (
            "base_url = 'http://example.com'\napi_key = 'hunter2'",
            ":3: upstreams.u.base_url: a key travels only over https",
        ),
        ("base_url = 'https://me:hunter2@example.com'", "no user name"),
        ("base_url = 'https://example.com?key=hunter2'", "no user name or query"),
        ("base_url = 'example.com'", "expected a URL"),
        (
            "base_url = 'https://example.com'\napi_key = 'hunter2 x'",
            ":4: upstreams.u.api_key: a key is visible ASCII",
        ),
        ("base_url = 'https://example.com'\nmodels = []", "at least one"),
        ("base_url = 'https://example.com'\nforced_tool_choice = 'auto'", "\"relay\" or \"instruct\""),
        ("base_url = 'https://example.com'\n[gateway]\nrounds = 1", "from 2 to 1000"),
    ] {
        let error = upstream(lines).unwrap_err();
        assert!(error.contains(words) && !error.contains("hunter2"), "{error}");
    }
    assert!(
        !format!("{:?}", upstream("base_url = 'http://localhost'\napi_key = 'hunter2'").unwrap())
            .contains("hunter2")
    );
}

#[test]
fn the_environment_gives_an_upstream_for_each_key_that_is_set() {
    let read = |pairs: &[(&str, &str)]| {
        Upstream::from_environment(&|name| {
            pairs.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).to_owned())
        })
    };
    let found = read(&[("ANTHROPIC_API_KEY", ""), ("OPENAI_API_KEY", "sk-1")]).unwrap();
    assert_eq!(
        found.iter().map(|found| found.base_url.as_str()).collect::<Vec<_>>(),
        ["https://api.openai.com"]
    );
    let error = read(&[("OPENAI_API_KEY", "sk-1"), ("OPENAI_BASE_URL", "http://example.com")]).unwrap_err();
    assert!(error.starts_with("OPENAI_BASE_URL: a key travels only"), "{error}");
}
