//! The end user that a model request names in its body.

use serde_json::Value;
use toolcell_policy::User;
use toolcell_wire::Request;

/// The user in `metadata.user_id`, `safety_identifier` or `user`. The error says which field is wrong, and why.
pub fn user_in_body(body: &Request) -> Result<Option<User>, String> {
    let Some((field, value)) = body.user_fields().into_iter().find(|(_, it)| !it.is_null() && *it != "")
    else {
        return Ok(None);
    };
    let user = match (value.as_str(), value.as_number()) {
        (Some(name), _) => User::parse(without_session(name).as_deref().unwrap_or(name)),
        (_, Some(number)) => User::parse(number),
        _ => Err("it must be a string".to_owned()),
    };
    user.map(Some)
        .map_err(|reason| format!("`{field}` cannot name a user: {}.", reason.trim_end_matches('.')))
}

/// The part of Claude Code's user id that outlasts a session. Both of its forms give `user_DEVICE_account_ACCOUNT`.
///
/// None for any other name, since cutting that could make two users one.
fn without_session(name: &str) -> Option<String> {
    if !name.starts_with('{') {
        let (stable, _session) = name.split_once("_session_")?;
        let (device, account) = stable.strip_prefix("user_")?.split_once("_account_")?;
        return is_claude_code(device, account).then(|| stable.to_owned());
    }
    let Value::Object(mut id) = toolcell_wire::parse_exact(name.as_bytes()).ok()? else { return None };
    id.remove("session_id")?.as_str()?;
    id.remove("parent_session_id");
    let device = id.get("device_id")?.as_str()?;
    let account = id.get("account_uuid").and_then(Value::as_str).unwrap_or_default();
    let is_usual =
        |(key, value): (&String, &Value)| key == "device_id" || key == "account_uuid" && value.is_string();
    if id.iter().all(is_usual) && is_claude_code(device, account) {
        return Some(format!("user_{device}_account_{account}"));
    }
    // Other fields may be all that tells two people on one device apart.
    let mut id = Value::Object(id);
    id.sort_all_objects();
    Some(id.to_string())
}

fn is_claude_code(device: &str, account: &str) -> bool {
    !device.is_empty()
        && device.bytes().chain(account.bytes()).all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn user_in(body: &Value) -> Result<Option<User>, String> {
        user_in_body(&Request::new(toolcell_wire::Format::Anthropic, body.into()))
    }

    fn named(body: &Value) -> Option<String> {
        user_in(body).unwrap().map(|user| user.as_str().to_owned())
    }

    fn by_id(id: &str) -> String {
        named(&json!({"metadata": {"user_id": id}})).unwrap()
    }

    #[test]
    fn the_first_field_that_is_set_names_the_user() {
        let mut body = json!({"metadata": {"user_id": "first"}, "safety_identifier": "second", "user": 3});
        assert_eq!(named(&body).unwrap(), "first");
        body["metadata"]["user_id"] = "".into();
        assert_eq!(named(&body).unwrap(), "second");
        body["safety_identifier"] = Value::Null;
        assert_eq!(named(&body).unwrap(), "3");
        assert_eq!(named(&json!({"metadata": 1})), None);
    }

    #[test]
    fn a_name_that_cannot_be_used_is_an_error_and_not_the_absence_of_a_user() {
        for name in [json!({"id": 1}), json!(true), json!("a\0b"), json!("a".repeat(1025))] {
            assert!(user_in(&json!({"user": name})).unwrap_err().starts_with("`user` cannot name a user"));
        }
    }

    #[test]
    fn claude_code_is_one_user_in_all_its_sessions_and_both_its_forms() {
        for id in [
            r#"{"device_id":"0a1b","account_uuid":"2c-3d","session_id":"one"}"#,
            r#"{"session_id":"two","parent_session_id":"one","account_uuid":"2c-3d","device_id":"0a1b"}"#,
            "user_0a1b_account_2c-3d_session_three",
        ] {
            assert_eq!(by_id(id), "user_0a1b_account_2c-3d");
        }
        assert_eq!(by_id("user_0a1b_account__session_four"), "user_0a1b_account_");
    }

    #[test]
    fn nothing_is_cut_that_could_tell_two_users_apart() {
        for id in [r#"{"session_id":"one"}"#, "user_x_account_y_session_z", "a_session_b", "{"] {
            assert_eq!(by_id(id), id);
        }
        let with_seat = r#"{"seat":"user-1","device_id":"0a","session_id":"one"}"#;
        assert_eq!(by_id(with_seat), r#"{"device_id":"0a","seat":"user-1"}"#);
    }
}
