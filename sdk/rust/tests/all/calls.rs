use toolcell_sdk::fs::{GrantedDir, granted_dirs};
use toolcell_sdk::serde_json::json;
use toolcell_sdk::testing::{call, call_with_parameters, grant_dirs};
use toolcell_sdk::{Content, Context, Counted, ErrorKind, Json, Output, data, tool};

#[data]
pub(crate) struct Settings {
    #[serde(default)]
    suffix: String,
}

/// Shares its name, and its arguments' names, with the macro's own variables.
#[tool]
pub(crate) fn input(
    #[serde(rename = "text")] mut input: String,
    settings: &Context<Settings>,
    context: Option<usize>,
) -> String {
    input += &settings.parameters().suffix.repeat(context.unwrap_or(1));
    input
}

#[test]
fn input_and_parameters_reach_their_arguments() {
    let output = call_with_parameters::<input>(json!({"text": "a", "context": 2}), json!({"suffix": "!"}));
    assert_eq!(output, Ok(Output::text("a!!")));
}

#[test]
fn options_and_parameters_may_be_left_out() {
    assert_eq!(call::<input>(json!({"text": "a"})), Ok(Output::text("a")));
}

#[test]
fn bad_input_is_the_models_fault_and_bad_parameters_are_not() {
    let error = call::<input>(json!({})).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    assert!(error.message().contains("missing field `text`"), "{error}");

    let error = call_with_parameters::<input>(json!({"text": "a"}), json!({"suffix": 1})).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Failed);
    assert!(error.message().contains("caller's parameters"), "{error}");
}

#[test]
fn json_is_structured_only_and_its_counters_add_up() {
    /// Counts.
    #[tool]
    fn tally() -> Counted<Vec<u8>> {
        Json(vec![1, 2]).count("a", 1).count("a", 2)
    }
    let output = call::<tally>(json!({})).unwrap();
    assert_eq!(output.structured(), Some(json!([1, 2])));
    assert_eq!((output.content(), output.to_text().as_str()), (&[][..], "[1,2]"));
    assert_eq!(output.usage()["a"], 3);
}

#[test]
fn parts_keep_their_order() {
    /// Illustrates.
    #[tool]
    fn illustrate() -> Vec<Content> {
        vec![Content::text("a"), Content::image("image/png", [1]), Content::text("b")]
    }
    let output = call::<illustrate>(json!({})).unwrap();
    assert_eq!(output.content(), illustrate());
    assert_eq!(output.to_text(), "a\nb");
}

#[test]
fn a_result_may_borrow_from_the_context() {
    /// Names the model.
    #[tool]
    fn model(context: &Context) -> &str {
        context.model().unwrap_or("unknown")
    }
    assert_eq!(call::<model>(json!({})), Ok(Output::text("unknown")));
    assert_eq!(model(&Context::default().with_model("m")), "m");
}

#[test]
fn a_test_can_give_a_context_a_past() {
    let context: Context = Context::default().with_turn("user", "hi").with_prior_usage("asks", 2);
    assert_eq!(context.transcript().unwrap()[0].text, "hi");
    assert_eq!((context.prior_usage("asks"), context.prior_usage("other")), (2, 0));
}

#[test]
fn directories_are_granted_to_one_thread() {
    let dirs = vec![GrantedDir { path: "/data".into(), writable: true }];
    grant_dirs(dirs.clone());
    assert_eq!(granted_dirs(), dirs);
    assert_eq!(std::thread::spawn(granted_dirs).join().unwrap(), []);
}

#[data]
struct Numbers {
    wide: Option<Vec<u128>>,
    float: Option<f64>,
    any: Option<toolcell_sdk::serde_json::Value>,
}

#[test]
fn an_integer_is_refused_and_not_rounded() {
    let call = |input: &str| {
        toolcell_sdk::__private::parse_input::<Numbers>(input).map(drop).map_err(|error| error.kind())
    };
    for kept in [
        r#"{"wide": [25000000000000000001, 9007199254740993]}"#,
        r#"{"float": 9007199254740993.0, "any": [9007199254740993, "\\\" 25000000000000000001"]}"#,
        r#"{"float": 100000000000000000000}"#,
    ] {
        assert_eq!(call(kept), Ok(()), "{kept}");
    }
    for rounded in
        [r#"{"float": -9007199254740993}"#, r#"{"wide": [1], "any": {"a": [0.5, 25000000000000000001]}}"#]
    {
        assert_eq!(call(rounded), Err(ErrorKind::InvalidInput), "{rounded}");
    }
}
