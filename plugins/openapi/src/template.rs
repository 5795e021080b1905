//! A key of the document's `paths`, such as `/users/{id}.json`.

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

/// What a URL's parser would drop, or read as something else.
const UNSAFE: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'\\').add(b'`').add(b'^');
const MAX_BYTES: usize = 2048;

pub(crate) struct Template {
    pub(crate) segments: Vec<Vec<Piece>>,
    /// Some documents tell operations apart by a fixed query in the key.
    pub(crate) query: String,
}

pub(crate) enum Piece {
    /// Text that is percent-encoded already.
    Literal(String),
    Variable(String),
}

impl Template {
    pub(crate) fn parse(key: &str) -> Result<Self, String> {
        // A fragment only makes a key unique, and is never sent.
        let key = key.split('#').next().unwrap_or_default();
        let (path, query) = key.split_once('?').unwrap_or((key, ""));
        let path = path.strip_prefix('/').ok_or("its path does not start with `/`")?;
        if key.len() > MAX_BYTES || query.contains(['{', '}']) {
            return Err("its path is too long, or has a variable after a `?`".into());
        }
        if path.split('/').any(has_dot_segment) {
            return Err("its path has a `.` or `..` segment".into());
        }
        let segments = path.split('/').map(pieces).collect::<Option<_>>();
        let segments = segments.ok_or("its path has a `{` or `}` that is not around a name")?;
        Ok(Self { segments, query: utf8_percent_encode(query, UNSAFE).to_string() })
    }

    pub(crate) fn variables(&self) -> impl Iterator<Item = &str> {
        self.segments.iter().flatten().filter_map(|piece| match piece {
            Piece::Variable(name) => Some(name.as_str()),
            Piece::Literal(_) => None,
        })
    }

    /// The variable that is the whole of the last segment, and stands nowhere else.
    pub(crate) fn last_variable(&self) -> Option<&str> {
        let [Piece::Variable(name)] = self.segments.last()?.as_slice() else { return None };
        (self.variables().filter(|other| other == name).count() == 1).then_some(name)
    }
}

fn pieces(segment: &str) -> Option<Vec<Piece>> {
    let (mut pieces, mut rest) = (Vec::new(), segment);
    while !rest.is_empty() {
        let (literal, after) = rest.split_at(rest.find(['{', '}']).unwrap_or(rest.len()));
        let mut literal = utf8_percent_encode(literal, UNSAFE).to_string();
        // In a grant, `${name}` would read one of the host's environment variables.
        if !after.is_empty() && literal.ends_with('$') {
            literal.replace_range(literal.len() - 1.., "%24");
        }
        pieces.extend((!literal.is_empty()).then_some(Piece::Literal(literal)));
        if after.is_empty() {
            break;
        }
        let (name, after) = after.strip_prefix('{')?.split_once('}')?;
        pieces.push(Piece::Variable(Some(name).filter(|it| !it.is_empty() && !it.contains('{'))?.to_owned()));
        rest = after;
    }
    Some(pieces)
}

/// Whether a parser or a server could find `.` or `..` in this segment, even one that decodes it before it splits.
pub(crate) fn has_dot_segment(encoded: &str) -> bool {
    let decoded = percent_decode_str(encoded).decode_utf8_lossy();
    // Some servers drop what follows a `;`.
    decoded.split(['/', '\\']).any(|part| matches!(part.split(';').next(), Some("." | "..")))
}
