//! `toolcell sign` and `toolcell push`, for a plugin's author.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Error, anyhow, bail, ensure};
use toolcell_policy::{CONFIG_FILE, Digest, Source};
use toolcell_sources::{SigningKey, SourceError, is_signed, push};

use super::files::Staged;
use super::{Failed, say};
use crate::commands::inspect::ComponentFile;
use crate::{Result, host};

const MAX_KEY_BYTES: u64 = 64 << 10;
/// The most that any config's `compile.size` allows.
const MAX_COMPONENT_BYTES: u64 = 1 << 30;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("signer").required(true))]
pub(crate) struct Sign {
    /// The component. Its signature goes inside it, in place of any other
    file: Option<PathBuf>,
    /// The private key: Ed25519, without a passphrase
    #[arg(long, value_name = "FILE", group = "signer", requires = "file")]
    key: Option<PathBuf>,
    /// Make a private key here, and its public key in FILE.pub
    #[arg(long, value_name = "FILE", group = "signer")]
    new_key: Option<PathBuf>,
    /// Write the signed component here, and leave the original
    #[arg(long, short, value_name = "FILE", requires = "file")]
    output: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(crate) struct Push {
    /// The component
    file: PathBuf,
    /// oci://REGISTRY/REPOSITORY:TAG
    reference: String,
}

impl Sign {
    pub(crate) fn run(self) -> Result {
        let wasm = self.file.as_deref().map(|file| read_up_to(file, MAX_COMPONENT_BYTES)).transpose()?;
        self.output.as_deref().map(check_replaceable).transpose()?;
        let key = match (&self.key, &self.new_key) {
            (Some(path), _) => read_key_file(path, SigningKey::read)?,
            (None, path) => make_key(path.as_deref().context("give --key or --new-key")?)?,
        };
        if let Some((file, wasm)) = self.file.as_ref().zip(wasm) {
            let signed = key.sign(&wasm).map_err(|error| Failed(format!("{}: {error}", file.display())))?;
            let output = self.output.as_ref().unwrap_or(file);
            // The output is checked again, since it may name the key file that was just made.
            self.output.as_deref().map(check_replaceable).transpose()?;
            Staged::new(output, &signed)?.put_in_place()?;
            say(format!("Signed {}, which is now {}.", output.display(), Digest::of(&signed)))?;
        }
        say(format!("An operator requires this signer with:\ntrusted_keys = [\"{}\"]", key.public_key()))?;
        Ok(ExitCode::SUCCESS)
    }
}

/// A mistake in `--output` must not destroy a key, or anything else that a build cannot make again.
fn check_replaceable(output: &Path) -> Result<()> {
    let Ok(existing) = output.metadata() else { return Ok(()) };
    let mut magic = [0; 4];
    let is_read =
        existing.is_file() && File::open(output).and_then(|mut file| file.read_exact(&mut magic)).is_ok();
    let (is_wasm, shown) = (is_read && magic == *b"\0asm", output.display());
    ensure!(is_wasm, "{shown} exists and is not WebAssembly, so it is not replaced; give another --output");
    Ok(())
}

fn make_key(path: &Path) -> Result<SigningKey> {
    let (key, public) = (SigningKey::generate(), path.with_added_extension("pub"));
    if let Some(taken) = [path, &public].iter().find(|path| path.symlink_metadata().is_ok()) {
        bail!("{} exists, and a key is never replaced; give another name", taken.display());
    }
    let files = [(path, 0o600, key.to_secret_pem()), (&public, 0o644, format!("{}\n", key.public_key()))];
    for (path, mode, text) in files {
        let created = File::options().write(true).create_new(true).mode(mode).open(path);
        created
            .and_then(|mut file| file.write_all(text.as_bytes()))
            .map_err(|error| anyhow!("cannot write {}: {error}; give a writable place", path.display()))?;
    }
    say(format!("Made the private key {}; keep it secret. Publish {}.", path.display(), public.display()))?;
    Ok(key)
}

pub(super) fn read_key_file<T>(
    path: &Path,
    read: fn(&[u8]) -> std::result::Result<T, SourceError>,
) -> Result<T> {
    read(&read_up_to(path, MAX_KEY_BYTES)?).map_err(|error| anyhow!("{}: {error}", path.display()))
}

fn read_up_to(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let (mut bytes, shown) = (Vec::new(), path.display());
    let read = File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes));
    let size = read.map_err(|error| anyhow!("cannot read {shown}: {error}; correct the path"))?;
    ensure!(size as u64 <= limit, "{shown} is too large; check that this is the right file");
    Ok(bytes)
}

impl Push {
    /// The config counts only for its `ca_file`, `state` and `[compile]`.
    pub(crate) async fn run(self, named: Option<&Path>) -> Result {
        let source = Source::parse(&self.reference, Path::new(CONFIG_FILE)).map_err(Error::msg)?;
        let Source::Oci(reference) = source else {
            bail!("push to a reference such as oci://registry.example.com/notes:1");
        };
        if named.is_none() {
            crate::build::warn_if_stale();
        }
        let config = host::config_with_only(named, &["ca_file", "state", "compile"])?;
        let file = ComponentFile::read(&self.file, config.compile)?;
        let (found, wasm) = (file.inspect(&config).await?, file.wasm);
        if !found.errors.is_empty() {
            let errors = found.errors.join("; ");
            bail!(Failed(format!("{} would not load: {errors}", self.file.display())));
        }
        let pushed = push(&config, &reference, wasm.to_vec()).await;
        let manifest = pushed.map_err(|error| Failed(format!("{}: {error}", self.reference)))?;
        let (signed, digest) = (if is_signed(&wasm) { "signed" } else { "unsigned" }, Digest::of(&wasm));
        say(format!("Pushed {}.\nThe {signed} component is {digest}.", self.reference))?;
        say(format!("Its manifest is {manifest}."))?;
        Ok(ExitCode::SUCCESS)
    }
}
