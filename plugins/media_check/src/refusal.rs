//! Why a file is left out.

use std::fmt;

use crate::format::Format;
use crate::measures::{MAX_PAGES, MAX_SIDE};

/// The host shows these words as its own, so no variant may carry anything read from the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    UnsupportedType,
    NotBase64,
    WrongType { claimed: Format, found: Option<Format> },
    Damaged,
    NoPixels,
    SideTooLong,
    TooLargeToDecode,
    AnimatedGif,
    Encrypted,
    NoPages,
    TooManyPages,
}

/// Drops a decoder's error, which may quote the file.
pub(crate) fn damaged<E>(_: E) -> Refusal {
    Refusal::Damaged
}

impl fmt::Display for Refusal {
    /// Completes "It was left out because …".
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnsupportedType => write!(f, "its type is not PNG, JPEG, GIF, WebP or PDF"),
            Self::NotBase64 => write!(f, "its data is not base64"),
            Self::WrongType { claimed, found: None } => write!(f, "it is not {}", claimed.noun()),
            Self::WrongType { claimed, found: Some(found) } => {
                write!(f, "it is {}, not {}", found.noun(), claimed.noun())
            }
            Self::Damaged => write!(f, "it is damaged or cut short"),
            Self::NoPixels => write!(f, "its width or height is zero"),
            Self::SideTooLong => write!(f, "it is over {MAX_SIDE} pixels on a side"),
            Self::TooLargeToDecode => write!(f, "it has too many pixels to decode"),
            Self::AnimatedGif => write!(f, "it is an animated GIF"),
            Self::Encrypted => write!(f, "it is encrypted"),
            Self::NoPages => write!(f, "it has no pages"),
            Self::TooManyPages => write!(f, "it has over {MAX_PAGES} pages"),
        }
    }
}

impl std::error::Error for Refusal {}
