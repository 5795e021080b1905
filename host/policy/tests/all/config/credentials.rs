//! Secrets from files and requests, `oauth`, callers by token, and `proxy`.

use toolcell_policy::Caller;

use crate::support::*;

const OAUTH: &str = "token_url = 'https://login.test/token', client_id = 'a', client_secret = 'b'";

fn secret(fields: &str) -> String {
    with_plugin(&format!("http = ['https://a.test']\nsecrets = [{{ origin = 'https://a.test', {fields} }}]"))
}

fn upstream(base_url: &str, line: &str) -> String {
    format!("[upstreams.u]\napis = ['anthropic']\nbase_url = '{base_url}'\n{line}")
}

fn caller(lines: &str) -> String {
    format!("[callers.c]\ntools = []\n{lines}\n")
}

#[test]
fn a_secrets_file_works_as_people_save_it_or_its_fault_is_named() {
    let site = Site::with_dirs(&["folder"]);
    let parse = |bytes: &[u8]| {
        std::fs::write(site.root.join("key"), bytes).unwrap();
        site.parse(&caller("key = '${file:key}'"))
    };
    for saved in [
        "KEY",
        "KEY\n",
        "KEY\r\n",
        "\u{feff}KEY\r\n\r\n",
        " KEY \t",
        "# a note\r\nanother-key-as-long\r\nKEY",
    ] {
        let callers = parse(saved.replace("KEY", "zebra-of-some-length").as_bytes()).unwrap().callers;
        assert!(Caller::with_key(&callers, b"zebra-of-some-length").is_some(), "{saved:?}");
    }
    for (saved, words) in [
        (&b"\r\n"[..], "it is empty"),
        (b"\xff\xfez\0e\0", "not UTF-8"),
        (b"z\0e\0", "not UTF-8"),
        (&[b'z'; 70_000], "over 64 KiB"),
        (b"zebra and much more", "no space"),
        (b"zebra", "at least 16 characters"),
    ] {
        assert!(!parse(saved).unwrap_err().contains("zebra"));
        assert_refused(parse(saved), words);
    }
    for (path, words) in
        [("absent", "No such file"), ("folder", "not an ordinary file"), ("~/a", "a plain path")]
    {
        assert_refused(site.parse(&caller(&format!("key = '${{file:{path}}}'"))), words);
    }
    assert!(!format!("{:?}", parse(b"zebra-of-some-length").unwrap()).contains("zebra"));
}

#[test]
fn a_setting_that_could_not_be_enforced_is_refused() {
    let by_token = |line: &str| caller(&format!("issuer = 'https://login.test'\naudience = 'a'\n{line}"));
    for (text, words) in [
        (with_plugin("env.A = '${request:A}'"), "works only in"),
        (caller("key = '${request:A}'"), "works only in"),
        (upstream("https://a.test", "query.a = '${request:A}'"), "works only in"),
        (upstream("https://a.test/${file:a}", ""), "is for secrets"),
        (secret("header = 'a', value = '${request:a b}'"), "1 to 64 letters"),
        (upstream("http://a.test", "headers.x-title = '${request:A}'"), "only over https"),
        (upstream("http://a.test", &format!("oauth = {{ {OAUTH} }}")), "only over https"),
        (upstream("https://a.test", &format!("api_key = 'k'\noauth = {{ {OAUTH} }}")), "keep one"),
        (upstream("https://a.test", "oauth.login = true"), "unknown key"),
        (secret(&format!("query = 'a', oauth = {{ {OAUTH} }}")), "does not go with `oauth`"),
        (secret(&format!("oauth = {{ {OAUTH}, scopes = ['a b'] }}")), "one word"),
        (secret(&format!("oauth = {{ {} }}", OAUTH.replace("https", "http"))), "an https URL"),
        (secret("oauth = { token_url = 'https://login.test', client_id = 'a' }"), "needs `client_secret`"),
        (secret("oauth.login = true") + "config.url = 'https://other.test/mcp'", "must be at this origin"),
        (
            format!("database = 'postgres://a'\n{}", secret(&format!("oauth = {{ {OAUTH} }}"))),
            "set `token_key`",
        ),
        (
            secret("oauth = { login = true, client_id = 'a', client_secret = 'b' }")
                + "config.url = 'https://a.test'",
            "needs `issuer`",
        ),
        ("token_key = 'short'".into(), "at least 32"),
        (caller("issuer = 'https://login.test'"), "needs `audience`"),
        (caller("issuer = 'http://login.test'\naudience = 'a'"), "an https URL"),
        (caller("issuer = 'https://login.test'\naudience = '${EMPTY}'"), "not empty"),
        (caller("key = 'k'\nclaims.groups = 'staff'"), "is for a caller with an `issuer`"),
        (by_token("key = 'k'"), "exactly one of"),
        (by_token("claims.groups = []"), "no token could match"),
        (by_token("claims.realm = {}"), "requires nothing"),
        (by_token("") + &by_token("").replace("callers.c", "callers.d"), "the same rule for tokens as `c`"),
        (by_token("budget = '2M/day'"), "2_000_000/day"),
        ("proxy = 'socks5://a.test'".into(), "an http or https proxy"),
        ("proxy = true".into(), "a URL, a table or false"),
        ("proxy.bypass = ['a.test:443']".into(), "no scheme or port"),
        ("public_url = 'https://a.test/mcp'".into(), "without /mcp"),
    ] {
        assert_refused(parse(&text), words);
    }
}

#[test]
fn the_names_of_stored_tokens_stay_as_databases_have_them() {
    let id = |fields: &str| {
        let config = parse(&(secret(fields) + "config.url = 'https://a.test/mcp'")).unwrap();
        config.plugins[0].grants.oauth_clients().next().unwrap().id[..16].to_owned()
    };
    assert_eq!(
        [
            id(&format!("oauth = {{ {OAUTH} }}")),
            id(&format!("oauth = {{ {OAUTH}, refresh_token = 'a' }}")),
            id("oauth.login = true")
        ],
        ["b1672e4a5071c17b", "ef55d35a94b17e60", "f25a29cbe89e8b8b"]
    );
}
