//! `toolcell audit --spending`.

use serde_json::json;
use toolcell_engine::escape_json;
use toolcell_store::{Filter, Spent, Store};

use crate::{Result, shown};

/// A line for each caller, or with a `caller` or `user` in `filter` for each of the users.
pub(super) async fn lines(store: &dyn Store, mut filter: Filter, as_json: bool) -> Result<Vec<String>> {
    const HOUR: i64 = 3_600_000;
    // Tokens are counted by the hour, and the one that `since` lies in is part of the answer.
    filter.since = filter.since.map(|since| since - since % HOUR);
    let by_user = filter.caller.is_some() || filter.user.is_some();
    let line = |Spent { caller, user, input, output }: Spent| {
        if as_json {
            let mut line = json!({"caller": caller, "input_tokens": input, "output_tokens": output});
            if by_user {
                line["user"] = user.into();
            }
            return escape_json(&line, false);
        }
        let user = user.map(|user| format!("  user={}", shown::word(&user))).unwrap_or_default();
        let (caller, total) = (shown::caller(&caller), input.saturating_add(output));
        format!("{caller:12}  {total:>12} tokens  {input:>12} in  {output:>12} out{user}")
    };
    Ok(store.spending(&filter, by_user).await?.into_iter().map(line).collect())
}
