//! `[upstreams]` and `[gateway]`.

use toolcell_policy::{Endpoint, Upstream};
use toolcell_wire::Format::{Anthropic, OpenAiChat, OpenAiResponses};
use toolcell_wire::{ChatDialect, Profile, ThinkingForm};

use crate::support::*;

fn upstream(lines: &str) -> Result<Upstream, String> {
    parse(&format!("[upstreams.u]\napis = ['Anthropic']\n{lines}"))
        .map(|mut config| config.upstreams.remove(0))
}

#[test]
fn a_base_url_works_as_people_copy_it() {
    for (written, base) in [
        ("HTTPS://Example.com/", "https://example.com"),
        ("http://llm:8080/api/v1/", "http://llm:8080/api/v1"),
    ] {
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

const ALL_APIS: &str = "'anthropic', 'openai-chat', 'openai-responses'";

#[track_caller]
fn at(apis: &str, base_url: &str, lines: &str) -> Upstream {
    let text = format!("[upstreams.u]\napis = [{apis}]\nbase_url = '{base_url}'\n{lines}");
    parse(&text).unwrap().upstreams.remove(0)
}

#[test]
fn an_openai_base_with_a_version_is_used_as_given() {
    for (apis, path, expected) in [
        ("'openai-chat'", "", "/v1"),
        ("'openai-chat'", "/v1/", "/v1"),
        ("'openai-chat'", "/openai", "/openai/v1"),
        ("'openai-chat'", "/vllm/v100", "/vllm/v100/v1"),
        ("'openai-chat'", "/v2-eu", "/v2-eu/v1"),
        ("'openai-chat'", "/api/paas/v4", "/api/paas/v4"),
        ("'openai-chat'", "/v1beta/openai/", "/v1beta/openai"),
        ("'openai-chat'", "/v1beta1/projects/p", "/v1beta1/projects/p"),
        ("'openai-chat'", "/v1/acct/gw/openai", "/v1/acct/gw/openai"),
        ("'openai-chat'", "/v2/proxy/v1", "/v2/proxy/v1"),
        (ALL_APIS, "/v2/proxy", "/v2/proxy/v1"),
        (ALL_APIS, "/api/v1", "/api/v1"),
        (ALL_APIS, "/api/paas/v4", "/api/paas/v4"),
        (ALL_APIS, "/v1beta/openai", "/v1beta/openai"),
    ] {
        let url = at(apis, &format!("https://a.test{path}"), "").url(OpenAiChat, Endpoint::Reply, "m", None);
        assert_eq!(url, format!("https://a.test{expected}/chat/completions"));
    }
    let url = at("'openai-chat'", "http://v1", "").url(OpenAiChat, Endpoint::Reply, "m", None);
    assert_eq!(url, "http://v1/v1/chat/completions");
}

#[test]
fn an_anthropic_base_gets_one_v1() {
    for (path, expected) in
        [("", ""), ("/api/v1", "/api"), ("/v1/acct/gw/anthropic", "/v1/acct/gw/anthropic")]
    {
        let url =
            at(ALL_APIS, &format!("https://a.test{path}"), "").url(Anthropic, Endpoint::Reply, "m", None);
        assert_eq!(url, format!("https://a.test{expected}/v1/messages"));
    }
}

#[test]
fn each_endpoint_has_a_usual_path_and_may_be_given_another() {
    let usual = at(ALL_APIS, "https://a.test/v1", "");
    let paths = "paths = { anthropic = '/a/{model}', openai-responses = '/r', models = '/m/', images = '/{model}/i' }";
    let own = at(ALL_APIS, "https://a.test/v1", paths);
    for (api, endpoint, expected) in [
        (Anthropic, Endpoint::Reply, ["/messages", "/a/x"]),
        (Anthropic, Endpoint::CountTokens, ["/messages/count_tokens", "/a/x/count_tokens"]),
        (Anthropic, Endpoint::Models, ["/models?limit=1000", "/m/?limit=1000"]),
        (OpenAiChat, Endpoint::Reply, ["/chat/completions"; 2]),
        (OpenAiChat, Endpoint::Models, ["/models", "/m/"]),
        (OpenAiChat, Endpoint::Model("y"), ["/models/y", "/m/y"]),
        (OpenAiChat, Endpoint::Images, ["/images/generations", "/x/i"]),
        (OpenAiResponses, Endpoint::Reply, ["/responses", "/r"]),
        (OpenAiResponses, Endpoint::CountTokens, ["/responses/input_tokens", "/r/input_tokens"]),
    ] {
        let urls = [&usual, &own].map(|upstream| upstream.url(api, endpoint, "x", None));
        assert_eq!(urls, expected.map(|path| format!("https://a.test/v1{path}")));
    }
}

#[test]
fn a_models_name_stays_in_its_segment() {
    let upstream = at(ALL_APIS, "https://a.test", "paths.openai-chat = '/d/{model}/chat'");
    for (name, segment) in [
        ("gpt-4.1:8b", "gpt-4.1:8b"),
        ("a/b?c#d e%2f\\é", "a%2Fb%3Fc%23d%20e%252f%5C%C3%A9"),
        ("../files", "__%2Ffiles"),
        ("..", "__"),
        (".", "_"),
        ("", "_"),
    ] {
        let url = |endpoint| upstream.url(OpenAiChat, endpoint, name, None);
        assert_eq!(url(Endpoint::Reply), format!("https://a.test/d/{segment}/chat"));
        assert_eq!(url(Endpoint::Model(name)), format!("https://a.test/v1/models/{segment}"));
    }
}

#[test]
fn the_operators_query_wins_over_the_clients() {
    let upstream = at(ALL_APIS, "https://a.test", "query = { api-version = '1 &2' }");
    let clients = "api-version=x&beta=true&&API%2Dversion=x&a=b;api-version=x&c=%20";
    assert_eq!(
        upstream.url(Anthropic, Endpoint::Reply, "m", Some(clients)),
        "https://a.test/v1/messages?api-version=1%20%262&beta=true&c=%20"
    );
}

#[test]
fn a_bad_header_query_path_alias_or_profile_is_refused_without_its_value() {
    for (lines, words) in [
        ("headers = { Host = 'hunter2' }", "headers.Host: the host sets this header itself"),
        ("headers = { content-length = '1' }", "sets this header itself"),
        ("headers = { Transfer-Encoding = 'chunked' }", "sets this header itself"),
        ("headers = { via = 'x' }", "sets this header itself"),
        ("headers = { 'api-key:' = 'hunter2' }", "with no colon"),
        ("headers = { a = \"hunter2\\r\\nb: c\" }", "one line of ASCII"),
        ("headers = { a = 'hunter2é' }", "one line of ASCII"),
        ("headers = { a = '${EMPTY}' }", "not empty"),
        ("headers = { authorization = 'Bearer ${EMPTY}' }", "not empty"),
        ("headers = { a = 'hunter2', A = 'hunter2' }", "given twice"),
        (&(0..65).map(|n| format!("headers.h{n} = 'x'\n")).collect::<String>(), "more than 64"),
        ("query = { '' = 'hunter2' }", "not empty"),
        ("paths.anthropic = 'messages'", "starts with `/`"),
        ("paths.anthropic = '/m?key=hunter2'", "`query` table"),
        ("paths.anthropic = '/{deployment}'", "only placeholder"),
        ("paths.anthropic = '/a b'", "percent-encode"),
        ("paths.anthropic = '/../m'", "shorten `base_url`"),
        ("paths.openai-chat = '/m'", "not in `apis`"),
        ("paths.models = '/{model}'", "remove `{model}`"),
        ("aliases = { a = 'b-*' }", "one model of the upstream"),
        ("aliases = { a = '' }", "one model of the upstream"),
        ("aliases = { gpt-4.1 = 'b' }", "needs quotes"),
        ("thinking = 'on'", "\"budget\" or \"off\""),
        ("chat_dialect = 'groq'", "\"compatible\""),
        ("max_tokens = 0", "from 1 to"),
    ] {
        let error = upstream(&format!("base_url = 'https://a.test'\n{lines}")).unwrap_err();
        assert!(error.contains(words) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_value_that_may_be_a_secret_needs_https_or_loopback() {
    for lines in ["headers.api-key = 'hunter2'", "query.key = 'hunter2-0123456789'"] {
        let error = upstream(&format!("base_url = 'http://a.test'\n{lines}")).unwrap_err();
        assert!(error.contains("only over https") && !error.contains("hunter2"), "{error}");
        assert!(!format!("{:?}", at(ALL_APIS, "http://127.0.0.1", lines)).contains("hunter2"));
    }
    let public =
        "headers.X-Title = 'An application'\nquery = { api-version = '2025-04-01-preview', a = 'short' }";
    assert_eq!(at(ALL_APIS, "http://a.test", public).secrets().count(), 0);
}

#[test]
fn the_secrets_are_the_key_the_headers_and_long_query_values_with_their_parts() {
    let lines = "api_key = 'key'\nquery.sig = '0123456789abcde/'\n\
                 headers = { a = 'Bearer token', b = 'id=${TOKEN}', c = '{\"k\":1}' }";
    let upstream = at(ALL_APIS, "https://a.test", lines);
    let secrets: Vec<_> = upstream.secrets().collect();
    for text in
        ["key", "Bearer token", "token", TOKEN, r#"{\"k\":1}"#, "0123456789abcde/", "0123456789abcde%2F"]
    {
        assert!(secrets.contains(&text), "{text} in {secrets:?}");
    }
    assert!(secrets.is_sorted_by(|a, b| a.len() >= b.len()));
    assert!(!format!("{upstream:?}").contains("token"));
}

#[test]
fn an_exact_alias_wins_and_then_the_first_pattern() {
    let lines = "models = ['own']\naliases = { 'gpt-*' = 'first', 'g*' = 'second', gpt-6 = 'exact' }";
    let upstream = at(ALL_APIS, "https://a.test", lines);
    let names = ["gpt-6", "gpt-5", "gemma", "own", "other"];
    assert_eq!(
        names.map(|name| upstream.alias(name)),
        [Some("exact"), Some("first"), Some("second"), None, None]
    );
    assert_eq!(names.map(|name| upstream.serves(name)), [true, true, true, true, false]);
    assert_eq!(upstream.alias_names().collect::<Vec<_>>(), ["gpt-6"]);
}

#[test]
fn a_request_goes_to_its_own_api_if_it_can_and_to_the_vendor_of_its_model() {
    let claude = "claude = { apis = ['anthropic'], base_url = 'https://api.anthropic.com' }";
    let openai =
        "openai = { apis = ['openai-responses', 'openai-chat'], base_url = 'https://api.openai.com/v1' }";
    let local = "local = { apis = ['openai-chat'], base_url = 'http://llm', models = ['qwen'] }";
    let with = |upstream: &str, key: &str| upstream.replace(" }", &format!(", {key} }}"));
    let (aliased, listed) = (with(claude, "aliases.gpt-6 = 'claude-x'"), with(claude, "models = ['*']"));
    for (tables, format, model, expected) in [
        ([claude, openai], Anthropic, "claude-x", Some(("claude", Anthropic))),
        ([claude, openai], Anthropic, "gpt-6", Some(("openai", OpenAiResponses))),
        ([claude, openai], OpenAiChat, "gpt-6", Some(("openai", OpenAiChat))),
        ([openai, claude], OpenAiChat, "claude-x", Some(("claude", Anthropic))),
        ([claude, local], OpenAiChat, "other", Some(("claude", Anthropic))),
        ([local, openai], OpenAiResponses, "qwen", Some(("openai", OpenAiResponses))),
        ([local, openai], Anthropic, "qwen", Some(("local", OpenAiChat))),
        ([&aliased, openai], Anthropic, "gpt-6", Some(("claude", Anthropic))),
        ([&listed, openai], Anthropic, "gpt-6", Some(("claude", Anthropic))),
        ([local, ""], OpenAiChat, "other", None),
    ] {
        let upstreams = parse(&format!("[upstreams]\n{}", tables.join("\n"))).unwrap().upstreams;
        let found = Upstream::route(&upstreams, format, model).map(|(upstream, api)| (&*upstream.name, api));
        assert_eq!(found, expected, "{tables:?} {format} {model}");
    }
}

#[test]
fn the_profile_follows_the_host_unless_its_keys_are_set() {
    for (host, chat_dialect) in [
        ("api.openai.com", ChatDialect::OpenAi),
        ("generativelanguage.googleapis.com", ChatDialect::Gemini),
        ("API.mistral.ai", ChatDialect::Mistral),
        ("api.deepseek.com", ChatDialect::DeepSeek),
        ("api.openai.com.a.test", ChatDialect::Compatible),
    ] {
        let upstream = at(ALL_APIS, &format!("https://{host}"), "");
        assert_eq!(
            (upstream.profile, upstream.takes_tools),
            (Profile { chat_dialect, ..Profile::default() }, true)
        );
    }
    let lines = "default_max_tokens = 1\nmax_tokens = 2\nthinking = 'Budget'\nsystem_turns = true\n\
                 images = false\nchat_dialect = 'mistral'\ntools = false";
    let upstream = at(ALL_APIS, "https://api.openai.com", lines);
    let expected = Profile {
        default_max_tokens: 1,
        max_tokens: Some(2),
        thinking: ThinkingForm::Budget,
        takes_system_turns: true,
        takes_images: false,
        chat_dialect: ChatDialect::Mistral,
    };
    assert_eq!((upstream.profile, upstream.takes_tools), (expected, false));
}

#[test]
fn the_provider_and_server_of_a_span_come_from_the_base_url() {
    for (url, provider, server) in [
        ("https://r.openai.azure.com/openai/v1", "azure.ai.openai", ("r.openai.azure.com", 443)),
        ("https://api.mistral.ai", "mistral_ai", ("api.mistral.ai", 443)),
        ("http://[::1]:8080", "openai", ("::1", 8080)),
    ] {
        let upstream = at(ALL_APIS, url, "");
        assert_eq!((upstream.provider(OpenAiChat), upstream.server()), (provider, server));
    }
}
