//! Access to JSON of any shape. Indexing a `Value` to write panics unless it is an object.

use serde_json::Value;

pub(crate) trait Loose {
    /// The elements, or none if this is no array.
    fn items(&self) -> &[Value];
    /// The string, or an empty one.
    fn text(&self) -> &str;
    fn list_mut(&mut self, key: &str) -> Option<&mut Vec<Value>>;
    /// Does nothing unless this is an object.
    fn set(&mut self, key: &str, value: impl Into<Value>);
    /// Sets a copy of each of `fields`.
    fn set_all<'a>(&mut self, fields: impl Iterator<Item = (&'a String, &'a Value)>) {
        fields.for_each(|(key, value)| self.set(key, value.clone()));
    }
    /// Gives the removed value, or null. The other keys keep their order.
    fn remove(&mut self, key: &str) -> Value;
    /// Appends to a string or an array, and otherwise replaces. Null changes nothing.
    fn grow(&mut self, key: &str, more: &Value);
}

impl Loose for Value {
    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn list_mut(&mut self, key: &str) -> Option<&mut Vec<Value>> {
        self.get_mut(key)?.as_array_mut()
    }

    fn set(&mut self, key: &str, value: impl Into<Value>) {
        if let Some(object) = self.as_object_mut() {
            object.insert(key.to_owned(), value.into());
        }
    }

    fn remove(&mut self, key: &str) -> Value {
        self.as_object_mut().and_then(|object| object.shift_remove(key)).unwrap_or_default()
    }

    fn grow(&mut self, key: &str, more: &Value) {
        match (self.get_mut(key), more) {
            (_, Value::Null) => {}
            (Some(Value::String(text)), Value::String(more)) => text.push_str(more),
            (Some(Value::Array(items)), Value::Array(more)) => items.extend_from_slice(more),
            _ => self.set(key, more.clone()),
        }
    }
}

pub(crate) fn fields(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}
