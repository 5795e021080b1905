//! Turns a doc comment into a description.

/// Joins hard-wrapped lines, which cost tokens and mean nothing to a model. Paragraphs, lists,
/// headings, tables, quotes and code keep their lines.
pub fn unwrap_lines(doc: &str) -> String {
    let mut text = String::with_capacity(doc.len());
    let mut in_fence = false;
    // Whether the previous line is prose that the next one may continue.
    let mut continuable = false;
    for line in doc.trim().lines().map(str::trim_end) {
        let words = line.trim_start();
        let is_fence = words.starts_with("```") || words.starts_with("~~~");
        let stands_alone = in_fence || is_fence || words.is_empty() || words.starts_with(['#', '|', '>']);
        let is_item = is_list_item(words);

        if continuable && !stands_alone && !is_item {
            text.push(' ');
            text.push_str(words);
            continue;
        }
        if !text.is_empty() {
            text.push('\n');
        }
        text.push_str(line);
        let is_indented_code = line.starts_with("    ") && !is_item;
        continuable = !stands_alone && !is_indented_code;
        in_fence ^= is_fence;
    }
    text
}

fn is_list_item(line: &str) -> bool {
    let Some((marker, _)) = line.split_once(' ') else { return false };
    // A list's number has two digits at most, so that a sentence that wraps before "1970." starts no list.
    let is_ordinal =
        |number: &str| (1..=2).contains(&number.len()) && number.bytes().all(|b| b.is_ascii_digit());
    matches!(marker, "-" | "*" | "+") || marker.strip_suffix(['.', ')']).is_some_and(is_ordinal)
}

#[cfg(test)]
mod tests {
    use super::unwrap_lines;

    #[test]
    fn wrapped_lines_are_joined_within_paragraphs() {
        assert_eq!(unwrap_lines("\nOne\ntwo.\n\nSince\n1970. Three.\n"), "One two.\n\nSince 1970. Three.");
    }

    #[test]
    fn each_list_item_gets_one_line() {
        assert_eq!(
            unwrap_lines("Kinds:\n- a\n  b\n    * c\n      d\n2. e"),
            "Kinds:\n- a b\n    * c d\n2. e"
        );
    }

    #[test]
    fn code_headings_and_tables_keep_their_lines() {
        let doc = "# Use\nLike so:\n```\na\n  b\n```\nOr:\n\n    c\n    d\n\n| e |\n| f |";
        assert_eq!(unwrap_lines(doc), doc);
    }
}
