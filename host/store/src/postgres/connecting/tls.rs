//! TLS to the database. Unlike libpq's, it always checks the server's certificate.

use std::error::Error;
use std::path::Path;

use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::version::{TLS12, TLS13};
use rustls::{CertificateError, ClientConfig, SupportedProtocolVersion};
use toolcell_net::{NameCheck, Trust, read_certificates, tidy_pem};

use super::parameters::{Given, Parameters};

const DOWNGRADE: &str = "must be `verify-full`, or `disable` on a network that you trust";

pub(in crate::postgres) struct Tls {
    /// None if the parameters do not say whether to use TLS.
    pub(super) is_asked_for: Option<bool>,
    name_check: NameCheck,
    /// A file that takes the place of all other roots.
    roots: Option<Given>,
    /// The files of the client's certificate and key.
    identity: Option<(Given, Given)>,
    versions: Vec<&'static SupportedProtocolVersion>,
    sends_name: bool,
}

impl Tls {
    pub(super) fn read(parameters: &mut Parameters) -> Result<Self, String> {
        let mode = match parameters.take("sslmode") {
            // A variable that was set for another program must not weaken this connection.
            Some(Given { variable: Some(_), value, .. }) => {
                (!["disable", "allow", "prefer"].contains(&&*value)).then_some("verify-full")
            }
            Some(given) => {
                let mode = given.one_of(&["disable", "require", "verify-ca", "verify-full"]);
                Some(mode.map_err(|_| given.refuse(DOWNGRADE))?)
            }
            None => None,
        };
        let (roots, certificate) = (parameters.take("sslrootcert"), parameters.take("sslcert"));
        let url_names_a_file =
            [&roots, &certificate].into_iter().flatten().any(|given| given.variable.is_none());
        let identity = match (certificate, parameters.take("sslkey")) {
            (Some(certificate), None) => return Err(certificate.refuse("needs an `sslkey`")),
            (None, Some(key)) => return Err(key.refuse("needs an `sslcert`")),
            (certificate, key) => certificate.zip(key),
        };
        let may_identify = parameters.choose("sslcertmode", &["allow", "disable"])? != Some("disable");
        let least =
            parameters.choose("ssl_min_protocol_version", &["TLSv1.3", "TLSv1.2", "TLSv1.1", "TLSv1"])?;
        let most = parameters.choose("ssl_max_protocol_version", &["TLSv1.3", "TLSv1.2"])?;
        let versions =
            [(least != Some("TLSv1.3")).then_some(&TLS12), (most != Some("TLSv1.2")).then_some(&TLS13)];
        Ok(Self {
            is_asked_for: mode.map(|mode| mode != "disable").or(url_names_a_file.then_some(true)),
            name_check: if mode == Some("verify-ca") { NameCheck::Skipped } else { NameCheck::OrCommonName },
            roots: roots.filter(|given| given.value != "system"),
            identity: identity.filter(|_| may_identify),
            versions: versions.into_iter().flatten().collect(),
            sends_name: parameters.choose("sslsni", &["1", "0"])? != Some("0"),
        })
    }

    /// Reads the files, so it blocks.
    pub(in crate::postgres) fn client(&self, ca_file: Option<&Path>) -> Result<ClientConfig, String> {
        let trust = match &self.roots {
            Some(roots) => read(roots, Trust::only)?,
            None => Trust::new(ca_file).map_err(|error| error.to_string())?,
        };
        let builder = trust.builder(self.name_check, &self.versions);
        let builder = builder.map_err(|_| "its `ssl_min_protocol_version` is above the maximum")?;
        let mut client = match &self.identity {
            Some((certificate, key)) => builder
                .with_client_auth_cert(read(certificate, read_certificates)?, read(key, read_key)?)
                .map_err(|error| key.refuse(format_args!("does not fit `sslcert`: {error}")))?,
            None => builder.with_no_client_auth(),
        };
        client.enable_sni = self.sends_name;
        // A server requires ALPN with `sslnegotiation=direct`.
        client.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(client)
    }
}

fn read<T>(file: &Given, read: fn(&Path) -> Result<T, Box<dyn Error>>) -> Result<T, String> {
    read(Path::new(&file.value)).map_err(|error| file.refuse(format_args!("cannot be used: {error}")))
}

fn read_key(file: &Path) -> Result<PrivateKeyDer<'static>, Box<dyn Error>> {
    // The parser's own error can quote a line of the key.
    let key = PrivateKeyDer::from_pem_slice(tidy_pem(&std::fs::read(file)?).as_bytes());
    Ok(key.map_err(|_| "it holds no PEM key without a passphrase")?)
}

/// Advice to append to an error, if the server's certificate was refused.
pub(in crate::postgres) fn advice(cause: &(dyn Error + 'static)) -> Option<&'static str> {
    let cause = cause.downcast_ref::<std::io::Error>()?.get_ref()?.downcast_ref()?;
    Some(match cause {
        rustls::Error::InvalidCertificate(
            CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
        ) => {
            "; connect by a name that it holds, or set `sslmode=verify-ca` with your own `sslrootcert` or `ca_file`"
        }
        rustls::Error::InvalidCertificate(_) => {
            "; it must be a current X.509 version 3 certificate, with it or its authority in `sslrootcert` or `ca_file`"
        }
        _ => return None,
    })
}
