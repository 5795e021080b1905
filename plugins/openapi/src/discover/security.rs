//! The credentials that an operation's security schemes call for.

use toolcell_bridging::shorten;

use crate::binding::Location;
use crate::document::Resolved;
use crate::json::Json;

const MAX_CHOICES: usize = 16;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Place {
    /// Its name is in lower case.
    Header(String),
    Query(String),
}

pub(super) struct Credential {
    pub(super) place: Place,
    /// What goes before the secret's value.
    pub(super) prefix: String,
    /// Tells the operator what to give.
    pub(super) reason: String,
}

pub(super) struct Security {
    /// The ways to sign in. Each needs all of its credentials.
    pub(super) choices: Vec<Vec<Credential>>,
    /// Whether the operation also works with none.
    pub(super) is_optional: bool,
}

impl Security {
    pub(super) fn of<'a>(document: Json<'a>, operation: Json<'a>) -> Self {
        let listed = operation.get("security").present().unwrap_or(document.get("security"));
        let choice = |requirement: Json<'a>| {
            let names = requirement.entries().take(MAX_CHOICES);
            names.map(|(name, _)| credential(document, name)).collect::<Option<Vec<_>>>()
        };
        let mut choices: Vec<_> = listed.items().take(MAX_CHOICES).filter_map(choice).collect();
        let is_optional = choices.iter().any(Vec::is_empty);
        choices.retain(|choice| !choice.is_empty());
        Self { choices, is_optional }
    }

    /// Whether a parameter is one of the credentials, which are the host's to add.
    pub(super) fn covers(&self, location: Location, name: &str) -> bool {
        // The host replaces the whole header with a secret, so no other cookie can go with one.
        let has_cookie =
            |choice: &Vec<Credential>| choice.iter().any(|it| it.place == Place::Header("cookie".into()));
        if location == Location::Cookie && !self.choices.is_empty() && self.choices.iter().all(has_cookie) {
            return true;
        }
        self.choices.iter().flatten().any(|credential| match (&credential.place, location) {
            (Place::Header(header), Location::Header) => header.eq_ignore_ascii_case(name),
            (Place::Header(header), Location::Cookie) => {
                header == "cookie" && credential.prefix.strip_suffix('=') == Some(name)
            }
            (Place::Query(parameter), Location::Query) => parameter == name,
            _ => false,
        })
    }
}

/// None for a scheme that is missing, or that no fixed secret can meet.
fn credential(document: Json<'_>, name: &str) -> Option<Credential> {
    let scheme = Resolved::new(document, document.get("components").get("securitySchemes").get(name)).ok()?;
    let word = |field: &str| scheme.get(field).text().to_ascii_lowercase();
    let authorization = |prefix: &str, what| (Place::Header("authorization".into()), prefix.to_owned(), what);
    let key = Some(scheme.get("name").text()).filter(|key| key.len() <= 128);
    let token = key.clone().filter(|key| is_token(key));
    let (place, prefix, what) = match (&*word("type"), &*word("in"), &*word("scheme")) {
        ("apikey", "header", _) => (Place::Header(token?.to_ascii_lowercase()), String::new(), "An API key"),
        ("apikey", "query", _) => {
            (Place::Query(key.filter(|it| !it.is_empty())?), String::new(), "An API key")
        }
        ("apikey", "cookie", _) => (Place::Header("cookie".into()), token? + "=", "A cookie's value"),
        ("http", _, "bearer") => authorization("Bearer ", "A bearer token"),
        ("http", _, "basic") => authorization("Basic ", "USER:PASSWORD in base64"),
        ("oauth2" | "openidconnect", ..) => authorization("Bearer ", "An OAuth access token"),
        _ => return None,
    };
    Some(Credential {
        place,
        prefix,
        reason: format!("{what}, for the security scheme `{}`", shorten(name, 64)),
    })
}

/// Whether `name` can be that of a header or a cookie.
pub(super) fn is_token(name: &str) -> bool {
    !name.is_empty()
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte))
}
