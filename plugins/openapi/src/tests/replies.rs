use serde_json::json;
use toolcell_sdk::Content;

use super::*;

fn answer(method: &str, response: HttpResponse) -> Result<Output> {
    serve(vec![response]);
    call(&tool(method, "/", json!({})), "{}")
}

fn typed(media_type: &str, body: impl Into<Vec<u8>>) -> Output {
    answer("get", HttpResponse::new(200).header("content-type", media_type).body(body)).unwrap()
}

fn redirect(status: u16, location: &str) -> HttpResponse {
    HttpResponse::new(status).header("location", location)
}

#[test]
fn each_kind_of_answer_becomes_what_a_model_can_read() {
    let json =
        typed("application/hal+json; charset=utf-8", "{ \"a \\\" b\": [ 1.10, 12345678901234567890123 ] }");
    assert_eq!(json, Output::new().with_structured(r#"{"a \" b":[1.10,12345678901234567890123]}"#));
    let deep = "[".repeat(200) + &"]".repeat(200);
    for unreadable in ["{broken", &deep, r#"{"$serde_json::private::Number":"1"}"#] {
        assert_eq!(typed("application/json", unreadable), Output::text(unreadable));
    }
    assert_eq!(typed("text/plain", "12"), Output::text("12"));
    assert_eq!(typed("text/plain; charset=ISO-8859-1", *b"caf\xE9"), Output::text("café"));
    assert_eq!(typed("text/csv; Charset=\"windows-1252\"", *b"\x805"), Output::text("€5"));
    assert_eq!(typed("text/plain; charset=utf-16", *b"\xFE\xFF\0a"), Output::text("a"));
    assert_eq!(typed("image/png", [1, 2]).content(), [Content::image("image/png", [1, 2])]);
    assert_eq!(typed("application/pdf", [1]).content(), [Content::document("application/pdf", [1], "")]);
    assert!(typed("application/zip", [0, 255]).to_text().contains("2 bytes of application/zip"));
    assert!(
        answer("delete", HttpResponse::new(204)).unwrap().to_text().contains("succeeded with status 204")
    );
}

#[test]
fn an_answer_that_floods_or_breaks_off_says_that_the_change_was_made() {
    for response in
        [HttpResponse::new(201).body(vec![b'x'; 17 << 20]), HttpResponse::new(201).body("{").cut_short()]
    {
        assert!(answer("post", response).unwrap_err().message().ends_with("do not repeat it."));
    }
}

#[test]
fn the_next_page_is_told_as_input() {
    let parameters = ["page[n]", "size"].map(|name| json!({"name": name, "in": "query"}));
    let tool = tool("get", "/", json!({"parameters": parameters}));
    let link = r#"</?page[n]=1>; rel="prev", </?size=5&page[n]=3&key=hidden>; rel="next""#;
    serve(vec![HttpResponse::new(200).header("link", link).json(&json!([1]))]);
    let output = call(&tool, json!({"size": 5})).unwrap();
    assert_eq!(output.to_text(), "There is a next page. To get it, call again with `page_n` = \"3\".\n[1]");
    assert_eq!(output.structured(), Some(json!([1])));
}

#[test]
fn an_error_says_what_to_do_and_quotes_a_little_of_the_answer() {
    for (method, response, advice) in [
        ("post", HttpResponse::new(422), "Correct the input"),
        ("get", HttpResponse::new(401), "operator's to set"),
        ("get", HttpResponse::new(404), "not found"),
        ("get", HttpResponse::new(403).header("retry-after", "30"), "Try again in 30 s."),
        ("get", HttpResponse::new(502), "Try again later"),
        ("post", HttpResponse::new(502), "may have made the change"),
    ] {
        let error = answer(method, response.body("why  \n".repeat(100_000))).unwrap_err();
        let message = error.message();
        assert!(message.contains(advice) && message.contains("Its answer: why why"), "{message}");
        assert!(message.len() < 2500);
        assert_eq!(error.kind() == ErrorKind::InvalidInput, message.contains("status 422"));
    }
}

#[test]
fn a_write_is_redirected_only_as_the_same_request_to_the_same_origin() {
    let post = tool("post", "/", json!({"requestBody": {"content": {"text/plain": {}}}}));
    let requests = serve(vec![redirect(307, "/b"), HttpResponse::new(204)]);
    assert!(call(&post, json!({"body": "x"})).is_ok());
    let again = requests.take().remove(1);
    assert_eq!((&*again.method, &*again.url, &*again.body), ("POST", "https://api.test/b", &b"x"[..]));
    for response in [redirect(301, "/b"), redirect(302, "/b"), redirect(307, "https://other.test/")] {
        let requests = serve(vec![response, HttpResponse::new(200)]);
        assert!(call(&post, "{}").unwrap_err().message().contains("may not have been made"));
        assert_eq!(requests.take().len(), 1);
    }
    assert!(answer("post", redirect(303, "/b")).unwrap().to_text().contains("was not read"));
}

#[test]
fn a_read_is_redirected_a_few_times_and_leaves_its_headers_at_its_origin() {
    let get = tool("get", "/", json!({"parameters": [{"name": "h", "in": "header"}]}));
    let requests =
        serve(vec![redirect(301, "/b"), redirect(302, "https://other.test/"), HttpResponse::new(204)]);
    assert!(call(&get, json!({"h": "v"})).is_ok());
    assert_eq!(
        requests.take().iter().map(|it| it.header("h").is_some()).collect::<Vec<_>>(),
        [true, true, false]
    );
    assert!(answer("get", redirect(302, "http://api.test/")).unwrap_err().message().contains("not safe"));
    let requests = serve([vec![redirect(302, "/"); 20], vec![HttpResponse::new(204)]].concat());
    assert!(call(&get, "{}").unwrap_err().message().contains("too many times"));
    assert_eq!(requests.take().len(), 6);
}
