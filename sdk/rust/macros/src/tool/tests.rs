use proc_macro2::TokenStream;

use super::expand;

fn tokens(source: &str) -> TokenStream {
    source.parse().unwrap()
}

#[track_caller]
fn assert_refused(options: &str, signature: &str, expected: &str) {
    let item = tokens(&format!("/// Does a thing.\n{signature} {{}}"));
    let message = expand(tokens(options), item).unwrap_err().to_string();
    assert!(message.contains(expected), "{signature}: {message}");
}

#[test]
fn async_and_unsafe_functions_are_refused() {
    assert_refused("", "async fn f()", "cannot be async");
    assert_refused("", "unsafe fn f()", "cannot be unsafe");
}

#[test]
fn generics_are_refused_in_every_spelling() {
    assert_refused("", "fn f<T>(a: T)", "cannot be generic");
    assert_refused("", "fn f(a: impl Display)", "cannot be generic");
    assert_refused("", "fn f() -> Result<impl IntoOutput>", "cannot be generic");
}

#[test]
fn methods_are_refused() {
    assert_refused("", "fn f(&self)", "cannot take `self`");
}

#[test]
fn borrowed_arguments_are_refused_at_any_depth() {
    assert_refused("", "fn f(a: &str)", "cannot be borrowed");
    assert_refused("", "fn f(a: Option<(u8, &str)>)", "cannot be borrowed");
}

#[test]
fn patterns_are_refused() {
    assert_refused("", "fn f((a, b): (u8, u8))", "needs a plain name");
    assert_refused("", "fn f(_: u8)", "needs a plain name");
}

#[test]
fn the_context_is_taken_once_and_shared() {
    assert_refused("", "fn f(a: &Context, b: &Context<P>)", "at most one");
    assert_refused("", "fn f(a: &mut Context)", "read-only");
}

#[test]
fn a_missing_or_blank_doc_comment_is_refused() {
    for item in ["fn f() {}", "///  \nfn f() {}", "#[doc(hidden)] fn f() {}"] {
        let message = expand(tokens(""), tokens(item)).unwrap_err().to_string();
        assert!(message.contains("needs a doc comment"), "{item}: {message}");
    }
}

#[test]
fn an_unknown_option_lists_the_known_ones() {
    assert_refused("readonly", "fn f()", "expected `read_only`");
}

#[test]
fn names_that_an_api_would_reject_are_refused() {
    assert_refused(r#"name = "two words""#, "fn f()", "1 to 64 ASCII");
    assert_refused(r#"name = """#, "fn f()", "1 to 64 ASCII");
    assert_refused("", "fn größe()", "1 to 64 ASCII");
    assert_refused("", &format!("fn {}()", "a".repeat(65)), "1 to 64 ASCII");
    assert_refused(r#"name = "a", name = "b""#, "fn f()", "given twice");
}
