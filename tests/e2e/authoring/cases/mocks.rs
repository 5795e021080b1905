//! A case's `http`. Each run also checks that nothing connected to `PORT`.

use super::check;

const POST: &str = "input = { url = 'http://127.0.0.1:PORT/a', query = 'x y', text = 'é' }
[[case.http]]
json = { id = 1 }";

#[test]
fn a_mock_matches_method_url_query_headers_and_body() {
    let with = |keys| format!("{POST}\nmethod = 'post'\n{keys}").replace("URL", "http://127.0.0.1:PORT");
    let all = "url = 'URL/a?q=x%20y'\nrequest_headers = { Content-Type = 'application/json' }
        request_json = { text = 'é' }\n[case.expect]\ntext = '{\"id\":1}'";
    check(
        "net",
        &[
            ("post_json", &with(all), &[]),
            ("post_json", &with("url = 'URL/a'\nrequest_body = '{\"text\":\"é\"}'"), &[]),
            (
                "post_json",
                &format!("{POST}\nurl = 'http://127.0.0.1:PORT/a'"),
                &["- GET http", "+ POST http"],
            ),
            ("post_json", &with("url = 'URL/b'"), &["does not match the next mock, at tests/cases.toml:"]),
            ("post_json", &with("url = 'URL/a?q=z'"), &["/a?q=z\n+ POST"]),
            (
                "post_json",
                &with("url = 'URL/a'\nrequest_headers.x-key = '1'"),
                &["`x-key` differs\n- x-key: 1"],
            ),
            (
                "post_json",
                &with("url = 'URL/a'\nrequest_json.text = 'e'"),
                &["the body differs", "+   \"text\": \"é\""],
            ),
            ("post_json", &with("url = 'URL/a'\nrequest_body = 'other'"), &["the body differs\n- other"]),
        ],
    );
}

#[test]
fn mocks_are_used_in_order_and_each_exactly_once() {
    let old = "{ url = 'http://127.0.0.1:PORT/old', status = 302, headers.location = '/new' }";
    let new = "{ url = 'http://127.0.0.1:PORT/new', status = 201, body = { base64 = 'AP8=' } }";
    let with =
        |mocks: &[&str]| format!("input.url = 'http://127.0.0.1:PORT/old'\nhttp = [{}]", mocks.join(", "));
    check(
        "net",
        &[
            (
                "fetch",
                &(with(&[old, new]) + "\nexpect.contains = ['\"status\":201', '\"body\":\"00ff\"']"),
                &[],
            ),
            ("fetch", &with(&[new, old]), &["does not match the next mock"]),
            ("fetch", &with(&[old, new, new]), &["was never used: GET http://127.0.0.1:PORT/new"]),
            (
                "fetch",
                &(with(&[old]) + "\nexpect.error = 'tool_error'"),
                &["no mock is left for GET http://127.0.0.1:PORT/new"],
            ),
        ],
    );
}

#[test]
fn a_mock_grants_nothing() {
    let with = |url, keys| format!("input.url = '{url}'\nhttp = [{{ url = '{url}' }}]\n{keys}");
    check(
        "net",
        &[
            ("fetch", &with("http://localhost:PORT/", ""), &["never used", "does not declare"]),
            (
                "fetch",
                &with("http://127.0.0.1:PORT/", "without = ['http']"),
                &["never used", "is not granted"],
            ),
        ],
    );
}

#[test]
fn a_wildcard_reaches_no_private_address_even_with_a_mock() {
    let with = |url| format!("input.url = '{url}'\nhttp = [{{ url = '{url}' }}]");
    let words = ["never used", "the address is not public"];
    check(
        "web_fetch",
        &[
            ("web_fetch", &with("http://localhost:PORT/"), &words),
            ("web_fetch", &with("http://127.0.0.1:PORT/"), &words),
        ],
    );
}

#[test]
fn a_mocked_body_counts_against_the_limit() {
    let site = super::folder("net");
    site.write("tests/large", vec![b'x'; (32 << 20) + 1]);
    let keys = "input.url = 'http://127.0.0.1:PORT/'\nhttp = [{ url = 'http://127.0.0.1:PORT/', body.file = 'large' }]";
    super::check_in(&site, &[("fetch", keys, &["moved all the bytes that it may"])]);
}

#[test]
fn models_are_mocked_the_same_way() {
    let mock = "[[case.http]]\nmethod = 'POST'\nurl = 'http://models.toolcell.invalid/v1/text'
        json = { text = 'Wait.', is_cut_off = false, model = 'm', input_tokens = 1, output_tokens = 1 }";
    let forwarded = format!(
        r#"input.prompt = 'Now?'
        parameters = {{ model = 'm', instructions = 'Advise.', forward_transcript = true }}
        transcript = [{{ role = 'user', text = 'Hi' }}]
        expect.text = 'Wait.'
        {mock}
        request_json = """{{"model": "m", "system": "Advise.", "max_tokens": null, "temperature": null,
            "prompt": "<conversation>\\n<user>\\nHi\\n</user>\\n</conversation>\\n\\nNow?"}}""""#
    );
    let report = check(
        "advisor",
        &[
            ("advisor", &forwarded, &[]),
            (
                "advisor",
                "input.prompt = 'Now?'",
                &["no mock is left for POST http://models.toolcell.invalid/v1/text"],
            ),
            (
                "advisor",
                "input.prompt = 'Now?'\nwithout = 'models'\nexpect = { error = 'denied', refused = 'models' }",
                &[],
            ),
            (
                "advisor",
                "parameters.forward_transcript = true\nwithout = 'transcript'",
                &["has not granted `transcript`"],
            ),
        ],
    );
    assert_eq!(report["unused"], serde_json::json!([]));
}
