//! All that a call needs to know of its operation.
//!
//! Bindings are kept in lock files, so later releases must read these. A new field needs a default.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use toolcell_bridging::Renames;

#[derive(Serialize, Deserialize)]
pub(crate) struct Binding {
    pub(crate) method: String,
    /// The document's URL for the service. It may be relative to the document's own.
    pub(crate) server: String,
    /// The document's key for the operation, such as `/users/{id}`.
    pub(crate) path: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) parameters: Vec<Parameter>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) body: Option<Body>,
    /// The other operations that a path value could lead to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) reserved: Vec<Reserved>,
    #[serde(default, skip_serializing_if = "Renames::is_empty")]
    pub(crate) renames: Renames,
}

/// Patterns for some segments of the path, by position. A path that matches them all is another operation's.
pub(crate) type Reserved = Vec<(usize, String)>;

#[derive(Serialize, Deserialize)]
pub(crate) struct Parameter {
    pub(crate) name: String,
    #[serde(rename = "in")]
    pub(crate) location: Location,
    /// Its name in the input, if another parameter has its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) field: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) style: Option<Style>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) explode: Option<bool>,
    /// Its value may hold several segments of the path.
    #[serde(default, skip_serializing_if = "is_false")]
    pub(crate) keeps_slashes: bool,
}

impl Parameter {
    pub(crate) fn field(&self) -> &str {
        self.field.as_ref().unwrap_or(&self.name)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, Debug)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Location {
    Path,
    Query,
    Header,
    Cookie,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Style {
    Simple,
    Label,
    Matrix,
    Form,
    SpaceDelimited,
    PipeDelimited,
    DeepObject,
    /// One JSON text, for a parameter that has `content`.
    Json,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Body {
    pub(crate) format: Format,
    pub(crate) media_type: String,
    /// The input's field that holds it. Without one, the body is all the fields that are no parameter.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) field: Option<String>,
    #[serde(default, skip_serializing_if = "is_false")]
    pub(crate) required: bool,
    /// The fields of a form or a multipart body.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) parts: BTreeMap<String, Part>,
}

/// How a body is written, in the order of preference.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Format {
    Json,
    Multipart,
    Form,
    Text,
    Binary,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Part {
    #[serde(default, skip_serializing_if = "is_false")]
    pub(crate) file: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) media_type: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) style: Option<Style>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) explode: Option<bool>,
}

fn is_false(value: &bool) -> bool {
    !value
}
