//! The connection's parameters, gathered as libpq does: from the URL, then its query, then the environment.
//!
//! An error names a parameter, and never quotes a value.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;

const MALFORMED: &str = "its URL is not valid: write postgres://USER:PASSWORD@HOST:PORT/NAME, with any of `@/?#%` in the \
                         password percent-encoded";

/// Each environment variable fills in for a parameter that the URL leaves out.
const VARIABLES: &[(&str, &str)] = &[
    ("host", "PGHOST"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("require_auth", "PGREQUIREAUTH"),
    ("gssencmode", "PGGSSENCMODE"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslcrl", "PGSSLCRL"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
];

/// One parameter's value.
pub(super) struct Given {
    pub(super) value: String,
    name: String,
    /// The variable that it came from, if it is not in the URL.
    pub(super) variable: Option<&'static str>,
}

impl Given {
    /// An error that names this parameter, and ends with `problem`.
    pub(super) fn refuse(&self, problem: impl std::fmt::Display) -> String {
        let origin = self.variable.map(|variable| format!(", from {variable},")).unwrap_or_default();
        format!("its `{}`{origin} {problem}", self.name)
    }

    pub(super) fn one_of(&self, allowed: &[&'static str]) -> Result<&'static str, String> {
        let found = allowed.iter().find(|word| word.eq_ignore_ascii_case(&self.value));
        found.copied().ok_or_else(|| self.refuse(format_args!("must be `{}`", allowed.join("` or `"))))
    }
}

/// The parameters that have not been taken yet.
pub(super) struct Parameters {
    given: BTreeMap<String, Given>,
    /// If this is set, what looks like a name may be the rest of a password with `&` in it.
    has_password_in_query: bool,
}

impl Parameters {
    pub(super) fn read(url: &str, env: &dyn Fn(&str) -> Option<String>) -> Result<Self, String> {
        let mut parameters = Self { given: BTreeMap::new(), has_password_in_query: false };
        parameters.read_url(url).ok_or(MALFORMED)?;
        for &(name, variable) in VARIABLES {
            if let Some(value) = env(variable).filter(|value| !value.is_empty()) {
                let given = Given { value, name: name.to_owned(), variable: Some(variable) };
                parameters.given.entry(name.to_owned()).or_insert(given);
            }
        }
        Ok(parameters)
    }

    fn read_url(&mut self, url: &str) -> Option<()> {
        let (_, rest) = url.split_once("://")?;
        let (credentials, rest) = rest.split_once('@').unwrap_or(("", rest));
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let is_in_query = credentials.split_once('?').is_some_and(|(_, after)| after.contains('='));
        // Without this check, a part of a password would be taken for a host, and sent to a name server.
        if rest.contains('@') || is_in_query {
            return None;
        }
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (servers, database) = place.split_once('/').unwrap_or((place, ""));
        let (hosts, ports): (Vec<_>, Vec<_>) =
            servers.split(',').map(host_and_port).collect::<Option<_>>()?;
        let (hosts, ports) = (hosts.join(","), ports.join(","));
        for pair in
            [("user", user), ("password", password), ("host", &hosts), ("port", &ports), ("dbname", database)]
        {
            self.set(pair)?;
        }
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let pair = match pair.split_once('=')? {
                ("ssl", "true") | ("requiressl", "1") => ("sslmode", "require"),
                pair => pair,
            };
            self.has_password_in_query |= pair.0.ends_with("password");
            self.set(pair)?;
        }
        Some(())
    }

    fn set(&mut self, (name, value): (&str, &str)) -> Option<()> {
        let decode = |text| percent_decode_str(text).decode_utf8().ok().map(String::from);
        let (name, value) = (decode(name)?, decode(value)?);
        if !value.is_empty() {
            self.given.insert(name.clone(), Given { value, name, variable: None });
        }
        Some(())
    }

    pub(super) fn take(&mut self, name: &str) -> Option<Given> {
        self.given.remove(name)
    }

    /// Takes a parameter that must be one of the `allowed` words.
    pub(super) fn choose(
        &mut self,
        name: &str,
        allowed: &[&'static str],
    ) -> Result<Option<&'static str>, String> {
        self.take(name).map(|given| given.one_of(allowed)).transpose()
    }

    /// Fails if any parameter is left, since to ignore it could mean less security than it asks for.
    pub(super) fn finish(self) -> Result<(), String> {
        let Some(left) = self.given.values().next() else { return Ok(()) };
        let is_a_name =
            left.name.len() <= 40 && left.name.bytes().all(|b| b.is_ascii_alphabetic() || b == b'_');
        Err(match left.name.as_str() {
            "passfile" => left.refuse("is not supported; put the password in PGPASSWORD"),
            "sslpassword" => left.refuse("is not supported; give an `sslkey` without a passphrase"),
            "service" => left.refuse("is not supported; write its parameters in the URL"),
            _ if left.variable.is_some() => left.refuse("is not supported; unset the variable"),
            _ if self.has_password_in_query => {
                "its query has a parameter that is not supported, or a password with `&` not written as %26"
                    .into()
            }
            _ if is_a_name => left.refuse("is not supported; take it out of the URL"),
            _ => MALFORMED.into(),
        })
    }
}

fn host_and_port(server: &str) -> Option<(&str, &str)> {
    match server.strip_prefix('[') {
        Some(rest) => {
            let (address, rest) = rest.split_once(']')?;
            Some((address, if rest.is_empty() { rest } else { rest.strip_prefix(':')? }))
        }
        None => Some(server.split_once(':').unwrap_or((server, ""))),
    }
}
