use percent_encoding::percent_decode_str;
use serde_json::json;
use url::Url;

use super::*;

fn get(path: &str, parameters: Value) -> FoundTool {
    tool("get", path, json!({"parameters": parameters}))
}

#[test]
fn every_style_writes_scalars_arrays_and_objects() {
    let values = [json!("a"), json!(["a", 2]), json!({"k": "v", "n": true})];
    for (location, style, explode, expected) in [
        ("path", "simple", None, ["/a", "/a,2", "/k,v,n,true"]),
        ("path", "simple", Some(true), ["/a", "/a,2", "/k=v,n=true"]),
        ("path", "label", None, ["/.a", "/.a,2", "/.k,v,n,true"]),
        ("path", "label", Some(true), ["/.a", "/.a.2", "/.k=v.n=true"]),
        ("path", "matrix", None, ["/;p=a", "/;p=a,2", "/;p=k,v,n,true"]),
        ("path", "matrix", Some(true), ["/;p=a", "/;p=a;p=2", "/;k=v;n=true"]),
        ("query", "form", None, ["/?p=a", "/?p=a&p=2", "/?k=v&n=true"]),
        ("query", "form", Some(false), ["/?p=a", "/?p=a,2", "/?p=k,v,n,true"]),
        ("query", "spaceDelimited", None, ["/?p=a", "/?p=a%202", "/?p=k%20v%20n%20true"]),
        ("query", "pipeDelimited", None, ["/?p=a", "/?p=a%7C2", "/?p=k%7Cv%7Cn%7Ctrue"]),
        ("query", "deepObject", None, ["/?p=a", "/?p%5B0%5D=a&p%5B1%5D=2", "/?p%5Bk%5D=v&p%5Bn%5D=true"]),
        ("header", "simple", None, ["a", "a,2", "k,v,n,true"]),
        ("header", "simple", Some(true), ["a", "a,2", "k=v,n=true"]),
        ("cookie", "form", None, ["p=a", "p=a; p=2", "k=v; n=true"]),
    ] {
        let path = if location == "path" { "/{p}" } else { "/" };
        let tool = get(path, json!([{"name": "p", "in": location, "style": style, "explode": explode}]));
        let written = values.clone().map(|value| {
            let request = sent(&tool, json!({"p": value}));
            request
                .header("p")
                .or(request.header("cookie"))
                .unwrap_or(&request.url[SERVER.len()..])
                .to_owned()
        });
        assert_eq!(written, expected, "{location} {style} {explode:?}");
    }
}

#[test]
fn content_parameters_odd_names_and_shared_names_reach_the_service() {
    let tool = get(
        "/{id}?v=1#x",
        json!([
            {"name": "id", "in": "query"},
            {"name": "$filter", "in": "query", "content": {"application/json": {"schema": {"type": "object"}}}},
            {"name": "v", "in": "query"},
            {"name": "stray", "in": "path"},
            {"name": "Accept", "in": "header"},
            {"name": "X-HTTP-Method-Override", "in": "header"},
            {"name": "unset", "in": "query"},
        ]),
    );
    assert_eq!(fields(&tool), ["id", "id_query", "filter", "unset"]);
    let input = r#"{"id": 12345678901234567890123, "id_query": 1.10, "filter": {"a":1}, "unset": null}"#;
    let expected = "/12345678901234567890123?v=1&id=1.10&%24filter=%7B%22a%22%3A1%7D";
    assert_eq!(sent(&tool, input).url, format!("{SERVER}{expected}"));
}

#[test]
fn a_value_stays_in_its_segment_its_field_and_its_cookie() {
    let tool = get("/a/{p}/z", json!([{"name": "q", "in": "query"}, {"name": "c", "in": "cookie"}]));
    let pieces =
        ["/", "\\", ".", "%2e", "%2F", "%", "?", "#", "&", "=", ";", " ", "+", "\r\n", "\t", "é", "x"];
    let (mut random, mut accepted) = (fastrand::Rng::with_seed(2), 0);
    let decode = |text: &str| percent_decode_str(text).decode_utf8().unwrap().into_owned();
    for _ in 0..3000 {
        let text: String = (0..random.usize(..4)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let requests = serve(vec![HttpResponse::new(204)]);
        if call(&tool, json!({"p": text, "q": text, "c": text})).is_ok() {
            let request = requests.take().remove(0);
            let url = Url::parse(&request.url).unwrap();
            assert_eq!(url.path_segments().unwrap().map(decode).collect::<Vec<_>>(), ["a", &text, "z"]);
            assert_eq!(url.query_pairs().collect::<Vec<_>>(), [("q".into(), text.as_str().into())]);
            let cookies: Vec<_> = request.header("cookie").unwrap().split(';').map(decode).collect();
            assert_eq!(cookies, [format!("c={text}")]);
            accepted += 1;
        }
    }
    assert!(accepted > 2000);
}

#[test]
fn empty_and_dot_segments_are_refused() {
    let plain = get("/a/{p}/z", json!([]));
    for value in [json!(""), json!(null), json!([]), json!("."), json!(".."), json!("x/../y"), json!("..;x")]
    {
        assert!(refusal(&plain, json!({"p": value})).contains("`p` is part of the path"));
    }
    refusal(&get("/a/{p}", json!([{"name": "p", "in": "path", "style": "label"}])), json!({"p": "."}));
    refusal(&get("/a/%2e{p}", json!([])), json!({"p": "."}));
    assert_eq!(target(&plain, json!({"p": "%2e%2e"})), "/a/%252e%252e/z");
}

#[test]
fn a_header_holds_no_line_break() {
    let tool = get("/", json!([{"name": "h", "in": "header"}]));
    assert!(refusal(&tool, json!({"h": "a\r\nx: y"})).contains("`h` is sent as a header"));
}

#[test]
fn an_object_cannot_set_another_parameter() {
    let query = |name: &str, style: &str| json!({"name": name, "in": "query", "style": style});
    let parameters = [query("free", "form"), query("user_id", "form"), query("deep", "deepObject")];
    let more = [query("deep[own]", "form"), query("page[size]", "form"), query("list", "pipeDelimited")];
    let tool = get("/?action=read", json!([parameters, more].concat()));
    for key in ["user_id", "USER_ID", "user.id", "user_id[0]", "deep[x]", "page", "action", "_method"] {
        assert!(refusal(&tool, json!({"free": {key: 1}})).contains("another parameter"));
    }
    assert!(refusal(&tool, json!({"deep": {"own": 1}})).contains("another parameter"));
    assert!(refusal(&tool, json!({"deep": {"a][b": 1}})).contains("square bracket"));
    assert!(
        refusal(&tool, json!({"deep": (0..20).fold(json!(1), |it, _| json!([it]))})).contains("too deeply")
    );
    assert!(refusal(&tool, json!({"list": ["a|b"]})).contains("separates the items"));
    let input = json!({"free": {"a&user_id": 1, "free": 2}, "deep": {"a": {"b": 3}}});
    assert_eq!(target(&tool, input), "/?action=read&a%26user_id=1&free=2&deep%5Ba%5D%5Bb%5D=3");
}

#[test]
fn a_value_cannot_make_the_path_of_another_operation() {
    let get = json!({"get": {}});
    let tools = discover(&document(json!({
        "/users/{id}": get, "/users/{id}/{part}": get, "/users/me": get, "/users/new": {"post": {}},
        "/users/{id}:export": get, "/users/{a}...{b}": get, "/users/all/keys": get, "/users/any/{x}": get,
    })))
    .tools;
    for id in ["me", "ME", "7:export"] {
        assert!(refusal(&tools[0], json!({"id": id})).contains("another operation"));
    }
    for id in ["new", "all", "a...b"] {
        assert_eq!(target(&tools[0], json!({"id": id})), format!("/users/{id}"));
    }
    refusal(&tools[1], json!({"id": "all", "part": "keys"}));
    refusal(&tools[1], json!({"id": "any", "part": "x"}));
    assert_eq!(target(&tools[1], json!({"id": "all", "part": "x"})), "/users/all/x");
}

#[test]
fn only_a_marked_last_parameter_with_nothing_below_keeps_its_slashes() {
    let marked = json!({"get": {"parameters": [{"name": "p", "in": "path", "x-multi-segment": true}]}});
    let paths = json!({"/files/{p}": marked, "/branches/{p}": marked, "/branches/{b}/lock": {"put": {}}});
    let tools = discover(&document(paths)).tools;
    assert_eq!(target(&tools[0], json!({"p": "a b/c%2Fd"})), "/files/a%20b/c%252Fd");
    for path in ["a/../b", "/a", "a//b", "a/"] {
        refusal(&tools[0], json!({"p": path}));
    }
    assert_eq!(target(&tools[1], json!({"p": "a/lock"})), "/branches/a%2Flock");
    serve_http(|_| Err(toolcell_sdk::Error::denied("Refused.")));
    assert!(
        call(&tools[1], json!({"p": "a/b"})).unwrap_err().message().contains("cause is a value in the path")
    );
    assert_eq!(call(&tools[1], json!({"p": "a"})).unwrap_err().message(), "Refused.");
}

#[test]
fn an_item_of_a_header_cannot_become_two() {
    let get = tool("get", "/a", json!({"parameters": [{"name": "x-tags", "in": "header"}]}));
    assert!(refusal(&get, json!({"x-tags": ["x,y", "z"]})).contains("separates the items"));
    assert_eq!(sent(&get, json!({"x-tags": "x,y"})).header("x-tags"), Some("x,y"));
}
