//! Decodes a guest's images and PDFs, because an API refuses a whole request over one bad file.
//!
//! The decoders run as a plugin of their own, so a file built to break them harms nothing.

use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::BoxFuture;
use serde::Deserialize;
use tokio::sync::OnceCell;
use toolcell_wire::{Block, ImageType};

use crate::call::CallContext;
use crate::catalog::Plugin;
use crate::runner::Runner;
use crate::scheduling::Slot;
use crate::text::escape_line;

/// Loads the `media_check` plugin. It is called on first use, since most hosts never see an image.
pub type DecoderLoader = Box<dyn Fn() -> BoxFuture<'static, Result<Arc<dyn Runner>, String>> + Send + Sync>;

#[derive(Clone, Copy)]
pub(super) enum MediaKind {
    Image(ImageType),
    Pdf,
}

impl MediaKind {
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
    pub(super) kind: MediaKind,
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
    load: DecoderLoader,
    decoder: OnceCell<Arc<dyn Runner>>,
}

impl MediaCheck {
    pub(crate) fn new(load: DecoderLoader) -> Self {
        Self { load, decoder: OnceCell::new() }
    }

    /// Decodes `media` as a child of the call that returned it, and spends from `time`. The error is why it is left out.
    pub(super) async fn check(
        &self,
        media: Unchecked,
        plugin: &Plugin,
        slot: &Slot,
        time: &mut Duration,
    ) -> Result<Block, (MediaKind, String)> {
        // Loading does not count against `time`, or a slow machine would give up the compile on every call.
        let decoder = self.decoder.get_or_try_init(&self.load).await.map_err(|error| {
            tracing::error!("cannot load the decoder for images and PDFs: {error}");
            (media.kind, "the host could not check it".to_owned())
        })?;
        let measure = async {
            let _permit = plugin.heavy_work.acquire().await;
            Self::measure(&**decoder, &media, slot).await
        };
        let started = Instant::now();
        let measured = tokio::time::timeout(*time, measure).await;
        *time = time.saturating_sub(started.elapsed());
        let measured = measured.unwrap_or_else(|_| Err("checking it took too long".to_owned()));
        let Measures { width, height, pages } = measured.map_err(|reason| (media.kind, reason))?;
        Ok(match media.kind {
            MediaKind::Image(media_type) => Block::Image { media_type, data: media.data, width, height },
            MediaKind::Pdf => Block::Pdf { title: media.title, data: media.data, pages },
        })
    }

    async fn measure(decoder: &dyn Runner, media: &Unchecked, slot: &Slot) -> Result<Measures, String> {
        const UNDECODABLE: &str = "it is damaged or too complex to decode";
        let (media_type, data) = (media.kind.media_type(), BASE64_STANDARD.encode(&media.data));
        let input = format!(r#"{{"media_type":"{media_type}","data":"{data}"}}"#);
        let context = Arc::new(CallContext::internal("media_check", decoder.limits().timeout));
        match decoder.run("check", input, &context, &slot.helper()).await {
            Ok(Ok(output)) => {
                serde_json::from_str(&output.structured.unwrap_or_default()).map_err(|_| UNDECODABLE.into())
            }
            Ok(Err(failure)) => Err(escape_line(&failure.message).chars().take(120).collect()),
            Err(_) => Err(UNDECODABLE.to_owned()),
        }
    }
}
