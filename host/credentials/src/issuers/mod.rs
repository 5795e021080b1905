//! Finds the caller that an access token stands for.

mod keys;

use std::collections::HashMap;
use std::sync::Arc;

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{AlgorithmFamily, Header, Validation};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;
use toolcell_net::Dialer;
use toolcell_policy::{Caller, Issuer, TokenRule, User};

use self::keys::{Key, KeyCache};
use crate::web::Web;

const MAX_TOKEN_BYTES: usize = 16 << 10;
/// An issuer's clock may be this many seconds ahead. A token gets no such grace once it has expired.
const MAX_SKEW: u64 = 60;

/// Why a token is not accepted. No text of the token is in it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TokenRefusal {
    /// It is not a signed JSON Web Token, and may be a key that no caller has.
    #[error("It is no caller's key, and no signed JSON Web Token.")]
    NotAToken,
    /// The client needs another token.
    #[error("The access token {0}.")]
    Invalid(&'static str),
    /// The token is valid, and its user is not one of a caller's.
    #[error("The access token is valid, but its claim `{0}` does not admit its user to this host.")]
    UnmetClaim(String),
    /// The token is valid, and needs all of these scopes.
    #[error("The access token is valid, but needs these scopes: {}.", .0.join(" "))]
    LacksScopes(Vec<String>),
    /// The token may well be valid.
    #[error("The host cannot get the keys of the token's issuer. Its log says why. Try again in a moment.")]
    KeysUnavailable,
}

/// The keys of the issuers that callers name.
pub struct Issuers {
    web: Web,
    keys: Mutex<HashMap<Issuer, Arc<KeyCache>>>,
}

impl Issuers {
    /// An issuer's keys are fetched when its first token comes.
    pub fn new(dialer: &Arc<Dialer>) -> Self {
        Self { web: Web::new(dialer), keys: Mutex::default() }
    }

    /// The first of `callers` whose rule `token` meets, with the token's subject as its user.
    pub async fn authenticate(&self, callers: &[Caller], token: &[u8]) -> Result<Caller, TokenRefusal> {
        if token.len() > MAX_TOKEN_BYTES {
            return Err(TokenRefusal::Invalid("is over 16 KiB"));
        }
        // Until the signature is checked, these only choose whose keys to check it with.
        let claimed = jsonwebtoken::dangerous::insecure_decode::<Value>(token);
        let (header, claims) =
            claimed.map(|it| (it.header, it.claims)).map_err(|_| TokenRefusal::NotAToken)?;
        let rules = callers.iter().filter_map(|caller| Some((caller, caller.token_rule()?)));
        let mut rules = Vec::from_iter(rules.filter(|(_, rule)| claims["iss"] == rule.issuer.name));
        if rules.is_empty() {
            return Err(TokenRefusal::Invalid("is from an issuer that this host does not know"));
        }
        rules.retain(|(_, rule)| rule.is_audience_of(&claims));
        let mut checked: Option<&Issuer> = None;
        let mut refusal = TokenRefusal::Invalid("is for another audience");
        for (caller, rule) in rules {
            if checked.replace(&rule.issuer) != Some(&rule.issuer) {
                self.verify(rule, &header, token).await?;
            }
            refusal = match rule.unmet_claim(&claims) {
                None if rule.has_scopes(&claims) => return Ok(caller.with_subject(subject(&claims)?)),
                None => TokenRefusal::LacksScopes(rule.scopes.clone()),
                // A client can mend a lack of scopes itself, so it is told of that.
                Some(_) if matches!(refusal, TokenRefusal::LacksScopes(_)) => continue,
                Some(claim) => TokenRefusal::UnmetClaim(claim),
            };
        }
        Err(refusal)
    }

    async fn verify(&self, rule: &TokenRule, header: &Header, token: &[u8]) -> Result<(), TokenRefusal> {
        // With a shared-secret algorithm, anyone could sign with the issuer's public key.
        if header.alg.family() == AlgorithmFamily::Hmac {
            return Err(TokenRefusal::Invalid("is not signed with a public-key algorithm"));
        }
        let mut validation = Validation::new(header.alg);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        validation.set_issuer(&[&rule.issuer.name]);
        validation.set_audience(&rule.audiences);
        validation.validate_nbf = true;
        (validation.leeway, validation.reject_tokens_expiring_in_less_than) = (MAX_SKEW, MAX_SKEW);
        let check = |keys: &[Key]| {
            keys.iter().filter(|key| key.may_have_signed(header)).find_map(|key| {
                match jsonwebtoken::decode::<serde::de::IgnoredAny>(token, &key.public, &validation) {
                    Ok(_) => Some(Ok(())),
                    Err(error) => {
                        fault_in_claims(error.kind()).map(|fault| Err(TokenRefusal::Invalid(fault)))
                    }
                }
            })
        };
        let (arrived, cache) =
            (Instant::now(), Arc::clone(self.keys.lock().entry(rule.issuer.clone()).or_default()));
        if let Some(verdict) = check(&cache.recent(&self.web, &rule.issuer).await?) {
            return verdict;
        }
        // The issuer may have begun to sign with a new key.
        check(&cache.fetched_since(arrived, &self.web, &rule.issuer).await?)
            .unwrap_or(Err(TokenRefusal::Invalid("is not signed by any key of its issuer")))
    }
}

/// None if the key did not make the signature.
fn fault_in_claims(error: &ErrorKind) -> Option<&'static str> {
    Some(match error {
        ErrorKind::ExpiredSignature => "has expired",
        ErrorKind::ImmatureSignature => "is not valid yet",
        ErrorKind::MissingRequiredClaim(_) => "lacks `exp`, `iss` or `aud`",
        ErrorKind::InvalidAudience
        | ErrorKind::InvalidIssuer
        | ErrorKind::InvalidClaimFormat(_)
        | ErrorKind::InvalidToken
        | ErrorKind::Json(_) => "has a malformed claim",
        _ => return None,
    })
}

fn subject(claims: &Value) -> Result<User, TokenRefusal> {
    // Such a token is good only with a proof of its key, which the host does not check.
    if !claims["cnf"].is_null() {
        return Err(TokenRefusal::Invalid("is bound to a key, and only bearer tokens are accepted"));
    }
    let subject = claims["sub"].as_str().and_then(|subject| User::parse(subject).ok());
    subject.ok_or(TokenRefusal::Invalid("has no `sub` that can name a user"))
}
