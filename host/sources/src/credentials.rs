//! What `docker login` has stored for a registry.

use std::path::PathBuf;
use std::time::Duration;

use docker_credential::{CredentialRetrievalError as Failure, DockerCredential};
use serde_json::Value;

/// Long enough for a person to unlock a keychain.
const HELPER_TIMEOUT: Duration = Duration::from_secs(60);

/// Docker keeps Docker Hub's credentials under the first. Other programs that write its config use the rest.
const DOCKER_HUB: [&str; 4] =
    ["https://index.docker.io/v1/", "index.docker.io", "docker.io", "registry-1.docker.io"];

/// A credential, or why there is none, in words that complete "refused access, …" if the registry later refuses.
pub(crate) type Found = Result<DockerCredential, &'static str>;

pub(crate) async fn of(registry: &str) -> Found {
    let registry = registry.to_lowercase();
    let lookup = tokio::task::spawn_blocking(move || look_up(&read_config()?, &registry));
    let Ok(Ok(found)) = tokio::time::timeout(HELPER_TIMEOUT, lookup).await else {
        return Err("and Docker's credential helper did not answer");
    };
    // The library's own messages are not used, since they quote what a helper printed.
    found.map_err(|failure| match failure {
        Failure::NoCredentialConfigured => "and Docker has no credentials for it",
        Failure::ConfigNotFound => "and Docker has no config.json",
        Failure::ConfigReadError => "and Docker's config.json cannot be read, or is not valid JSON",
        Failure::HelperCommunicationError => "and Docker's credential helper cannot be run",
        Failure::HelperFailure { .. } | Failure::MalformedHelperResponse => {
            "and Docker's credential helper gave no credentials for it"
        }
        Failure::CredentialDecodingError | Failure::CredentialMismatchError => {
            "and its entry in Docker's config.json is not valid"
        }
    })
}

fn read_config() -> Result<String, Failure> {
    let named =
        std::env::var_os("DOCKER_CONFIG").filter(|directory| !directory.is_empty()).map(PathBuf::from);
    let directory =
        named.or_else(|| Some(std::env::home_dir()?.join(".docker"))).ok_or(Failure::ConfigNotFound)?;
    std::fs::read_to_string(directory.join("config.json")).map_err(|error| match error.kind() {
        std::io::ErrorKind::NotFound => Failure::ConfigNotFound,
        _ => Failure::ConfigReadError,
    })
}

fn look_up(config: &str, registry: &str) -> Result<DockerCredential, Failure> {
    let config = serde_json::from_str(config.trim_start_matches('\u{feff}'));
    let config = without_blanks(config.map_err(|_| Failure::ConfigReadError)?).to_string();
    let keys = if DOCKER_HUB.contains(&registry) { &DOCKER_HUB[..] } else { &[registry] };
    let mut failure = Failure::NoCredentialConfigured;
    for key in keys {
        match docker_credential::get_credential_from_reader(config.as_bytes(), key) {
            Err(Failure::NoCredentialConfigured) => {}
            Err(not_found @ Failure::HelperFailure { .. }) => failure = not_found,
            found => return found,
        }
    }
    Err(failure)
}

/// Drops empty strings such as `"auth": ""`. Docker reads them as absent, but the library would use them.
fn without_blanks(value: Value) -> Value {
    let Value::Object(fields) = value else { return value };
    fields
        .into_iter()
        .filter(|(_, value)| value != "")
        .map(|(key, value)| (key, without_blanks(value)))
        .collect()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;
    use std::process::Command;

    use serde_json::json;

    use super::*;

    const NAMES: [&str; 3] = ["docker.io", "index.docker.io", "registry-1.docker.io"];

    fn assert_found(config: &Value) {
        for name in NAMES {
            let expected = DockerCredential::UsernamePassword("ada".into(), "pw".into());
            assert_eq!(look_up(&config.to_string(), name), Ok(expected), "{name} in {config}");
        }
    }

    #[test]
    fn docker_hubs_entry_is_found_by_any_of_its_names_and_for_no_other_registry() {
        for key in DOCKER_HUB {
            let config = json!({"auths": {key: {"auth": "YWRhOnB3", "identitytoken": ""}}, "credsStore": ""});
            assert_found(&config);
            assert_eq!(look_up(&config.to_string(), "docker.io.test"), Err(Failure::NoCredentialConfigured));
        }
    }

    /// It runs again in a process of its own, whose PATH holds the helper.
    #[test]
    fn a_helper_is_asked_for_docker_hub_as_docker_asks_it() {
        if std::env::var_os("HAS_HELPER").is_some() {
            assert_found(&json!({"auths": {DOCKER_HUB[0]: {"auth": ""}}, "credsStore": "vault"}));
            return assert_found(&json!({"credHelpers": {DOCKER_HUB[0]: "vault"}}));
        }
        let directory = tempfile::tempdir().unwrap();
        let helper = directory.path().join("docker-credential-vault");
        let script = r#"#!/bin/sh
            read -r key
            [ "$key" = https://index.docker.io/v1/ ] && echo '{"Username": "ada", "Secret": "pw"}'"#;
        std::fs::write(&helper, script).unwrap();
        std::fs::set_permissions(helper, PermissionsExt::from_mode(0o755)).unwrap();
        let mut again = Command::new(std::env::current_exe().unwrap());
        let output =
            again.arg("a_helper_is_asked").env("HAS_HELPER", "1").env("PATH", directory.path()).output();
        let printed = String::from_utf8(output.unwrap().stdout).unwrap();
        assert!(printed.contains("ok. 1 passed"), "{printed}");
    }
}
