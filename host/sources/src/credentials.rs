//! What `docker login` has stored for a registry.

use std::time::Duration;

use docker_credential::{CredentialRetrievalError as Failure, DockerCredential};

/// Long enough for a person to unlock a keychain.
const HELPER_TIMEOUT: Duration = Duration::from_secs(60);

/// The error completes "refused access, …". It is no failure yet: a public repository needs no credentials.
pub(crate) async fn of(registry: &str) -> Result<DockerCredential, &'static str> {
    let registry = registry.to_owned();
    let lookup = tokio::task::spawn_blocking(move || docker_credential::get_credential(&registry));
    let Ok(Ok(found)) = tokio::time::timeout(HELPER_TIMEOUT, lookup).await else {
        return Err("and Docker's credential helper did not answer");
    };
    // The library's own messages quote what a helper printed.
    found.map_err(|failure| match failure {
        Failure::NoCredentialConfigured => "and Docker has no credentials for it",
        Failure::ConfigNotFound | Failure::ConfigReadError => {
            "and Docker's config.json is missing or not valid"
        }
        Failure::HelperCommunicationError => "and Docker's credential helper cannot be run",
        Failure::HelperFailure { .. } | Failure::MalformedHelperResponse => {
            "and Docker's credential helper gave no credentials for it"
        }
        Failure::CredentialDecodingError | Failure::CredentialMismatchError => {
            "and its entry in Docker's config.json is not valid"
        }
    })
}
