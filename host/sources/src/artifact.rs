//! The CNCF layout of a Wasm artifact: a manifest, a config, and the component as the only layer.

use std::time::SystemTime;

use oci_spec::image::{ImageManifest, MediaType};
use serde_json::json;
use toolcell_policy::Digest;
use wasmparser::{Parser, Payload};

use crate::{Result, SourceError};

const CONFIG_MEDIA_TYPE: &str = "application/vnd.wasm.config.v0+json";
const LAYER_MEDIA_TYPE: &str = "application/wasm";

/// The digest of the component that `manifest` describes.
pub(crate) fn component_in(manifest: &[u8], limit: u64) -> Result<Digest> {
    let manifest: ImageManifest = serde_json::from_slice(manifest).map_err(|_| SourceError::NotAnArtifact)?;
    let [layer] = manifest.layers().as_slice() else { return Err(SourceError::NotAnArtifact) };
    if *layer.media_type() != LAYER_MEDIA_TYPE.into()
        || *manifest.config().media_type() != CONFIG_MEDIA_TYPE.into()
    {
        return Err(SourceError::NotAnArtifact);
    }
    if layer.size() > limit {
        return Err(SourceError::TooLarge(limit));
    }
    layer.digest().to_string().parse().map_err(|_| SourceError::NotAnArtifact)
}

/// The manifest for `wasm`, and the blobs that it names.
pub(crate) fn pack(wasm: Vec<u8>) -> Result<(Vec<u8>, [Vec<u8>; 2])> {
    let [imports, exports] = outline(&wasm)?;
    let config = json!({
        "created": humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        "architecture": "wasm",
        "os": "wasip2",
        "layerDigests": [Digest::of(&wasm).to_string()],
        "component": {"imports": imports, "exports": exports},
    });
    let config = config.to_string().into_bytes();
    let describe = |media_type: &str, blob: &[u8]| json!({"mediaType": media_type, "digest": Digest::of(blob).to_string(), "size": blob.len()});
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": MediaType::ImageManifest,
        "config": describe(CONFIG_MEDIA_TYPE, &config),
        "layers": [describe(LAYER_MEDIA_TYPE, &wasm)],
    });
    Ok((manifest.to_string().into_bytes(), [config, wasm]))
}

/// The names that a component imports, and those that it exports. It fails unless every section is whole.
pub(crate) fn outline(wasm: &[u8]) -> Result<[Vec<&str>; 2]> {
    let walk = || {
        let (mut imports, mut exports, mut depth) = (Vec::new(), Vec::new(), 0);
        for payload in Parser::new(0).parse_all(wasm) {
            match payload? {
                Payload::Version { .. } => depth += 1,
                Payload::End(_) => depth -= 1,
                Payload::ComponentImportSection(section) if depth == 1 => {
                    for import in section {
                        imports.push(import?.name.name);
                    }
                }
                Payload::ComponentExportSection(section) if depth == 1 => {
                    for export in section {
                        exports.push(export?.name.name);
                    }
                }
                _ => {}
            }
        }
        Ok::<_, wasmparser::BinaryReaderError>([imports, exports])
    };
    walk().ok().filter(|_| Parser::is_component(wasm)).ok_or(SourceError::NotAComponent)
}
