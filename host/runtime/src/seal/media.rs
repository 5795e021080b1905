//! Decodes a guest's images and PDFs, because an API refuses a whole request over one bad file.
//!
//! The decoders run as a plugin of their own, so a file built to break them harms nothing.

use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use tokio::sync::OnceCell;
use toolcell_policy::{CompileLimits, Grants, Limits};
use toolcell_sandbox::{Call, LoadError, Sandbox, Slot};
use toolcell_wire::{Block, ImageType};

use crate::catalog::Plugin;
use crate::pipeline::context;

const NAME: &str = "media_check";

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Image(ImageType),
    Pdf,
}

impl Kind {
    pub(super) fn noun(self) -> &'static str {
        match self {
            Self::Image(_) => "An image",
            Self::Pdf => "A PDF",
        }
    }

    fn media_type(self) -> &'static str {
        match self {
            Self::Image(image) => image.as_str(),
            Self::Pdf => "application/pdf",
        }
    }
}

pub(super) struct Unchecked {
    pub(super) kind: Kind,
    pub(super) title: Option<String>,
    pub(super) data: Vec<u8>,
}

#[derive(Deserialize)]
struct Measures {
    width: u32,
    height: u32,
    pages: u32,
}

pub(crate) struct MediaCheck {
    sandbox: Arc<Sandbox>,
    // Compiled on first use: most hosts never see an image.
    decoder: OnceCell<toolcell_sandbox::Plugin>,
}

impl MediaCheck {
    pub(crate) fn new(sandbox: Arc<Sandbox>) -> Self {
        Self { sandbox, decoder: OnceCell::new() }
    }

    /// Runs in the slot of the call that returned `media`, and spends from `time`. The error is why
    /// it is left out.
    pub(super) async fn check(
        &self,
        media: Unchecked,
        plugin: &Plugin,
        slot: &mut Slot,
        time: &mut Duration,
    ) -> Result<Block, (Kind, String)> {
        // Off the clock, or a slow machine would abandon the compile on every call and never finish it.
        let decoder = self.decoder.get_or_try_init(|| self.load()).await.map_err(|error| {
            tracing::error!("cannot load the decoder for images and PDFs: {error}");
            (media.kind, "the host could not check it".to_owned())
        })?;
        let measure = async {
            let _turn = plugin.heavy_work.acquire().await;
            Self::measure(decoder, &media, slot).await
        };
        let started = Instant::now();
        let measured = tokio::time::timeout(*time, measure).await;
        *time = time.saturating_sub(started.elapsed());
        let measured = measured.unwrap_or_else(|_| Err("checking it took too long".to_owned()));
        let Measures { width, height, pages } = measured.map_err(|reason| (media.kind, reason))?;
        Ok(match media.kind {
            Kind::Image(media_type) => Block::Image { media_type, data: media.data, width, height },
            Kind::Pdf => Block::Pdf { title: media.title, data: media.data, pages },
        })
    }

    async fn measure(
        decoder: &toolcell_sandbox::Plugin,
        media: &Unchecked,
        slot: &mut Slot,
    ) -> Result<Measures, String> {
        const UNDECODABLE: &str = "it is damaged or too complex to decode";
        let (media_type, data) = (media.kind.media_type(), BASE64_STANDARD.encode(&media.data));
        let input = format!(r#"{{"media_type":"{media_type}","data":"{data}"}}"#);
        let call = Call { tool: "check".to_owned(), input, context: context(NAME), caller: String::new() };
        match decoder.call(slot, call).await.outcome {
            Ok(Ok(output)) => {
                serde_json::from_str(&output.structured.unwrap_or_default()).map_err(|_| UNDECODABLE.into())
            }
            Ok(Err(failure)) => Err(crate::visible_line(&failure.message).chars().take(120).collect()),
            Err(_) => Err(UNDECODABLE.to_owned()),
        }
    }

    async fn load(&self) -> Result<toolcell_sandbox::Plugin, LoadError> {
        let component =
            self.sandbox.load(NAME, toolcell_builtins::MEDIA_CHECK.into(), CompileLimits::default()).await?;
        let limits = Limits { fuel: 60_000_000_000, memory: 512 << 20, ..Limits::default() };
        Ok(self.sandbox.grant(NAME, component, Grants::default(), limits))
    }
}
