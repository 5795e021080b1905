//! Header fields, in order, with names in lower case.

#[derive(Clone, Debug, Default)]
pub(super) struct Headers(Vec<(String, String)>);

impl Headers {
    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.iter().find(|(found, _)| found.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub(super) fn append(&mut self, name: &str, value: &str) {
        self.0.push((name.to_ascii_lowercase(), value.to_owned()));
    }

    pub(super) fn set(&mut self, name: &str, value: &str) {
        self.remove(&[name]);
        self.append(name, value);
    }

    pub(super) fn remove(&mut self, names: &[&str]) {
        self.0.retain(|(found, _)| !names.iter().any(|name| found.eq_ignore_ascii_case(name)));
    }
}
