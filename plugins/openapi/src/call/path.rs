//! Fills in an operation's path, so that it stays that operation's.

use percent_encoding::percent_decode_str;
use toolcell_bridging::shorten;
use toolcell_sdk::{Error, Result};
use wildmatch::WildMatch;

use super::styles::{Names, Writer};
use crate::binding::{Binding, Location};
use crate::json::Json;
use crate::template::{Piece, Template, has_dot_segment};

/// Returns the path, percent-encoded. No URL parser changes it further.
pub(super) fn write(binding: &Binding, template: &Template, input: Json<'_>) -> Result<String> {
    let names = Names::new(binding.parameters.iter().map(|parameter| parameter.name.as_str()));
    let mut segments = Vec::new();
    for pieces in &template.segments {
        let (mut segment, mut filled_by) = (String::new(), None);
        for piece in pieces {
            let name = match piece {
                Piece::Literal(text) => {
                    segment += text;
                    continue;
                }
                Piece::Variable(name) => name,
            };
            let parameter =
                binding.parameters.iter().find(|it| it.location == Location::Path && it.name == *name);
            let parameter =
                parameter.ok_or("This tool's pinned definition lacks a parameter. Tell the operator.")?;
            let (writer, value) = (Writer::for_parameter(parameter, &names), input.get(parameter.field()));
            let text = writer.inline(value)?;
            let text = if parameter.keeps_slashes { text.replace("%2F", "/") } else { text };
            if value.text().is_empty() || text.split('/').any(str::is_empty) {
                return Err(
                    writer.wrong("is part of the path, so it cannot be empty, nor have an empty segment")
                );
            }
            segment += &text;
            filled_by = Some(writer);
        }
        if let Some(writer) = filled_by.filter(|_| has_dot_segment(&segment)) {
            return Err(
                writer.wrong("is part of the path, so it cannot be `.` or `..`, nor have such a segment")
            );
        }
        segments.push(segment);
    }
    let path = format!("/{}", segments.join("/"));
    let decoded: Vec<_> =
        segments.iter().map(|it| percent_decode_str(it).decode_utf8_lossy().to_lowercase()).collect();
    let matches = |(at, pattern): &(usize, String)| {
        decoded.get(*at).is_some_and(|it| WildMatch::new(pattern).matches(it))
    };
    if binding.reserved.iter().any(|conditions| conditions.iter().all(matches)) {
        return Err(Error::invalid_input(format!(
            "`{}` is the path of another operation. Use that operation's tool if you have it, or another value.",
            shorten(&path, 300)
        )));
    }
    Ok(path)
}

/// Whether the host may refuse `path` under a grant that lists paths, because a server could read it as another.
pub(super) fn is_easily_misread(path: &str) -> bool {
    let is_risky = |byte: u8| byte.is_ascii_control() || b"/\\%".contains(&byte);
    path.contains("..") || path.split('/').any(|segment| percent_decode_str(segment).any(is_risky))
}
