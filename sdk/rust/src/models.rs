//! Asks the operator's model upstreams. Ask for this with [`Need::models`](crate::Need::models).
//!
//! The host chooses the upstream and its API, and holds the key. A model that is not granted is an error of kind
//! [`Denied`](crate::ErrorKind::Denied), which names those that are.
//!
//! Natively, [`testing::serve_http`](crate::testing::serve_http) answers, as `wit/plugin.wit` describes.
//!
//! ```
//! use toolcell_sdk::{Result, models};
//!
//! fn summarise(text: &str) -> Result<String> {
//!     let mut request = models::TextRequest::new(text);
//!     request.system = Some("Summarise this in one sentence.".into());
//!     Ok(request.send()?.text)
//! }
//! ```

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Error, Result, http};

/// A question for a language model.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct TextRequest {
    /// The model to ask. None means the first that the operator granted by name.
    pub model: Option<String>,
    /// The system prompt.
    pub system: Option<String>,
    /// The one user message.
    pub prompt: String,
    /// The longest answer. None means the provider's default, or 4,096 where it has none.
    pub max_tokens: Option<u32>,
    /// The sampling temperature. None means the provider's default.
    pub temperature: Option<f64>,
}

/// A language model's answer.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct TextReply {
    /// The model that was asked.
    pub model: String,
    /// The answer without the model's thinking. It may be empty.
    pub text: String,
    /// Whether the answer stopped at its limit on tokens.
    pub is_cut_off: bool,
    /// The input tokens, including cached ones.
    pub input_tokens: u64,
    /// The output tokens, including thinking.
    pub output_tokens: u64,
}

/// An order for one image. Its settings are those of OpenAI's Images API.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct ImageRequest {
    /// The model to ask. None means the first that the operator granted by name.
    pub model: Option<String>,
    /// What to draw.
    pub prompt: String,
    /// The size, such as `1536x1024`.
    pub size: Option<String>,
    /// The quality, such as `high`.
    pub quality: Option<String>,
    /// The file's format, such as `webp`.
    pub output_format: Option<String>,
}

/// An image, as data or else as a link.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct ImageReply {
    /// The model that was asked.
    pub model: String,
    /// The image's bytes, in base64.
    pub data: Option<String>,
    /// A link to the image, which the provider keeps for a while.
    pub url: Option<String>,
    /// The input tokens, or 0 if the provider does not say.
    pub input_tokens: u64,
    /// The output tokens, or 0 if the provider does not say.
    pub output_tokens: u64,
}

impl TextRequest {
    /// A request with every setting at its default.
    pub fn new(prompt: impl Into<String>) -> Self {
        Self { prompt: prompt.into(), ..Self::default() }
    }

    /// Waits for the whole answer.
    pub fn send(&self) -> Result<TextReply> {
        send("text", self)
    }
}

impl ImageRequest {
    /// A request with every setting at its default.
    pub fn new(prompt: impl Into<String>) -> Self {
        Self { prompt: prompt.into(), ..Self::default() }
    }

    /// Waits for the image.
    pub fn send(&self) -> Result<ImageReply> {
        send("image", self)
    }
}

fn send<T: DeserializeOwned>(route: &str, request: &impl Serialize) -> Result<T> {
    let response = http::post(format!("http://models.toolcell.invalid/v1/{route}")).json(request).send()?;
    let fail: fn(String) -> Error = match response.status() {
        200 => return response.json(),
        400 => Error::invalid_input,
        403 => Error::denied,
        _ => Error::new,
    };
    Err(fail(response.json::<Value>()?["error"].as_str().unwrap_or_default().to_owned()))
}
