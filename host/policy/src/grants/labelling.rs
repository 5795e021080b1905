//! Puts labels on grants that exist, as `toolcell add` and `toolcell test` do. It never lets a guest reach more.

use super::{DirGrant, Grants, HttpGrant, Labels, parse_guest_path};
use crate::origins::OriginPattern;
use crate::reader::{array, quote};

impl Grants {
    /// Adds `labels` to `place`: a granted origin, a directory's path for the guest, or `kv`.
    ///
    /// An origin that only a wildcard allows gets an entry of its own, even with no label. The error names the fix.
    pub fn label(&mut self, place: &str, labels: Labels) -> Result<(), String> {
        let unknown = format!("`{place}` is not granted (granted here: {})", self.places());
        let guest = parse_guest_path(place).ok();
        let (current, is_writable) = if place == "kv" {
            (&mut self.kv.as_mut().ok_or(unknown)?.labels, true)
        } else if let Some(guest) = guest {
            let dir = self.dirs.iter_mut().find(|dir| dir.guest == guest).ok_or(unknown)?;
            (&mut dir.labels, dir.write)
        } else {
            let origin = OriginPattern::parse(place).map_err(|_| unknown.clone())?;
            return if self.label_origin(&origin, labels) { Ok(()) } else { Err(unknown) };
        };
        if labels.safe_to_send {
            return Err(format!("`{place}` is not an origin, and only an origin can be `safe_to_send`"));
        }
        if labels.trusted && is_writable {
            return Err(format!(
                "`{place}` cannot be `trusted`, since the plugin can write an attacker's text to it; leave that out"
            ));
        }
        *current = current.with(labels);
        Ok(())
    }

    /// Returns whether any grant allows `origin`.
    fn label_origin(&mut self, origin: &OriginPattern, labels: Labels) -> bool {
        if !self.http.iter().any(|grant| grant.rule.origin == *origin) {
            let named = self.http.iter().map(|grant| (grant, grant.at(origin, quote(&origin.to_string()))));
            let named: Vec<_> = named.filter(|(wide, it)| wide.covers(&it.rule)).map(|(_, it)| it).collect();
            self.http.extend(named);
        }
        let entries = self.http.iter_mut().filter(|grant| grant.rule.origin == *origin);
        entries.map(|grant| grant.labels = grant.labels.with(labels)).count() > 0
    }

    fn places(&self) -> String {
        let mut places: Vec<_> = self.http.iter().map(|grant| grant.rule.origin.to_string()).collect();
        places.extend(self.dirs.iter().map(|dir| dir.guest.clone()));
        places.extend(self.kv.map(|_| "kv".to_owned()));
        if places.is_empty() { "no origin, directory or storage".to_owned() } else { places.join(", ") }
    }

    /// Names each granted engine of a built-in, as `public` if that is so of it.
    pub fn label_engines(&mut self, builtin: &str) {
        for engine in self.engines(Some(builtin)) {
            self.label_origin(
                &engine.origin.into(),
                Labels { public: engine.is_public, ..Labels::default() },
            );
        }
    }

    /// The origins of the engines that the settings of a built-in list.
    pub fn engine_origins(&self, builtin: &str) -> Vec<String> {
        let mut origins: Vec<_> =
            self.engines(Some(builtin)).iter().map(|it| it.origin.to_string()).collect();
        origins.sort();
        origins.dedup();
        origins
    }

    /// The `dirs`, `http` and `kv` lines that differ from those of `earlier`, for the config file.
    pub fn lines_changed_since(&self, earlier: &Self) -> Vec<String> {
        self.changed_lines(earlier, HttpGrant::line_of)
    }

    /// Like [`Grants::lines_changed_since`], as lines to show.
    pub(crate) fn fixes_since(&self, earlier: &Self) -> Vec<String> {
        self.changed_lines(earlier, |http| format!("http = {}", array(http.iter().map(HttpGrant::to_toml))))
    }

    fn changed_lines(&self, earlier: &Self, http_line: fn(&[HttpGrant]) -> String) -> Vec<String> {
        let lines = |grants: &Self| {
            [
                format!("dirs = {}", array(grants.dirs.iter().map(DirGrant::to_toml))),
                http_line(&grants.http),
                format!("kv = {}", grants.kv.unwrap_or_default().to_toml()),
            ]
        };
        lines(self)
            .into_iter()
            .zip(lines(earlier))
            .filter(|(new, old)| new != old)
            .map(|(new, _)| new)
            .collect()
    }
}
