//! The members of an API's list of models.

use serde_json::{Value, json};

use crate::Format;
use crate::json::Loose;

/// One model, as a client of one API reads it.
#[derive(Clone, Debug)]
pub struct ModelInfo(Value);

impl ModelInfo {
    /// A model that is known only by its name.
    pub fn named(format: Format, id: &str) -> Self {
        Self(match format {
            Format::Anthropic => {
                json!({"type": "model", "id": id, "display_name": id, "created_at": "1970-01-01T00:00:00Z"})
            }
            _ => json!({"id": id, "object": "model", "created": 0, "owned_by": "toolcell"}),
        })
    }

    /// Reads what an upstream says in `from`, for a client of `to`. OpenAI's two APIs share one shape.
    pub fn read(from: Format, to: Format, model: Value) -> Self {
        if (from == Format::Anthropic) == (to == Format::Anthropic) {
            Self(model)
        } else {
            Self::named(to, model["id"].text())
        }
    }

    /// The same for a whole list.
    pub fn read_list(from: Format, to: Format, list: &Value) -> Vec<Self> {
        list["data"].items().iter().map(|model| Self::read(from, to, model.clone())).collect()
    }

    /// The name by which it is asked.
    pub fn id(&self) -> &str {
        self.0["id"].text()
    }

    /// It as JSON.
    pub fn json(&self) -> &Value {
        &self.0
    }

    /// `models` as a list of one page.
    pub fn write_list(format: Format, models: &[Self]) -> Value {
        let (data, [first, last]) = (
            Vec::from_iter(models.iter().map(Self::json)),
            [models.first(), models.last()].map(|it| it.map(Self::id)),
        );
        match format {
            Format::Anthropic => json!({"data": data, "has_more": false, "first_id": first, "last_id": last}),
            _ => json!({"object": "list", "data": data}),
        }
    }
}
