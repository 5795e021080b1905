//! Decides which pieces of one round the client sees, and when.
//!
//! A client gets one piece at a time, in order. A piece waits while one before it is open or undecided.

use super::IsHosts;
use super::shown::{OpenPiece, Shown};
use crate::Format;
use crate::codec::{StreamReader, codec};
use crate::form::{Delta, Event, Piece, PieceKind, ReplyError};

/// Past this many, waiting deltas are joined, since each takes far more memory than its text.
const MAX_WAITING_DELTAS: usize = 10_000;

#[derive(Default)]
pub(super) struct Round {
    reader: Option<Box<dyn StreamReader>>,
    /// Whether nothing is decided before the round has ended.
    is_held: bool,
    pieces: Vec<Pending>,
    /// The pieces before this one are done with.
    next: usize,
    waiting_deltas: usize,
    pub(super) has_shown: bool,
    /// How much the model has written so far, shown or not.
    pub(super) text_bytes: usize,
    /// What a Messages stream reports at its start.
    pub(super) input_tokens: u64,
}

struct Pending {
    /// As it opened, and then as it closed.
    piece: Piece,
    is_closed: bool,
    /// The deltas that the client has not had.
    deltas: Vec<Delta>,
    fate: Fate,
}

enum Fate {
    Undecided,
    /// It is shown once it is its turn, and it has turned out not to be empty.
    Due,
    Open(Box<OpenPiece>),
    /// It is hidden, or the client has had all of it.
    Done,
}

impl Round {
    pub(super) fn new(is_held: bool) -> Self {
        Self { is_held, ..Self::default() }
    }

    pub(super) fn of_whole(pieces: Vec<Piece>) -> Self {
        let pending = |piece: Piece| {
            let deltas = Vec::from_iter(
                (!piece.text.is_empty()).then(|| Delta { text: piece.text.clone(), ..Delta::default() }),
            );
            Pending { piece, is_closed: true, deltas, fate: Fate::Undecided }
        };
        let text_bytes = pieces.iter().map(|piece| piece.text.len()).sum();
        Self { text_bytes, pieces: pieces.into_iter().map(pending).collect(), ..Self::new(true) }
    }

    pub(super) fn reader(&mut self, format: Format) -> &mut dyn StreamReader {
        &mut **self.reader.get_or_insert_with(|| codec(format).reader())
    }

    pub(super) fn take(
        &mut self,
        event: Event,
        is_hosts: IsHosts<'_>,
        shown: &mut Shown,
    ) -> Result<(), ReplyError> {
        let changed = match event {
            Event::Begin(head) => {
                shown.begin(head);
                return Ok(());
            }
            Event::Other(event) => {
                shown.pass(event);
                return Ok(());
            }
            Event::Restart if self.has_shown => return Err(ReplyError::Broken("the stream started over")),
            Event::Restart => {
                (self.pieces, self.next) = (Vec::new(), 0);
                return Ok(());
            }
            Event::Open(piece) => {
                let fate = match &piece.kind {
                    PieceKind::Call(call) if is_hosts(call) => Fate::Done,
                    // Another API's client can be given only a whole call, and only the end shows that it is one.
                    PieceKind::Call(_) if shown.is_across() => Fate::Undecided,
                    _ if self.is_held => Fate::Undecided,
                    _ => Fate::Due,
                };
                self.pieces.push(Pending { piece, is_closed: false, deltas: Vec::new(), fate });
                self.pieces.len() - 1
            }
            Event::Add(at, mut delta) => {
                self.text_bytes += delta.text.len();
                let Pending { deltas, fate, .. } = &mut self.pieces[at];
                if shown.is_across()
                    || self.waiting_deltas >= MAX_WAITING_DELTAS && !matches!(fate, Fate::Open(_))
                {
                    delta.native.take();
                }
                match deltas.last_mut() {
                    _ if matches!(fate, Fate::Done) || delta.native.is_null() && delta.text.is_empty() => {}
                    Some(last) if last.native.is_null() && delta.native.is_null() => {
                        last.text.push_str(&delta.text)
                    }
                    _ => deltas.push(delta),
                }
                self.waiting_deltas += usize::from(!matches!(fate, Fate::Open(_) | Fate::Done));
                at
            }
            Event::Close(at, piece) => {
                (self.pieces[at].piece, self.pieces[at].is_closed) = (piece, true);
                at
            }
        };
        // Responses lets items overlap, and some servers finish none before the last has been written.
        if shown.format == Format::OpenAiResponses && !shown.is_across() && !self.is_held {
            self.has_shown |= self.pieces[changed].advance(true, shown);
        } else {
            self.advance(shown);
        }
        Ok(())
    }

    fn advance(&mut self, shown: &mut Shown) {
        while let Some(pending) = self.pieces.get_mut(self.next) {
            self.has_shown |= pending.advance(false, shown);
            if !matches!(pending.fate, Fate::Done) {
                return;
            }
            self.next += 1;
        }
    }

    pub(super) fn release(mut self, hosts_calls: &[String], hides_text: bool, shown: &mut Shown) {
        for pending in self.pieces.iter_mut().filter(|it| matches!(it.fate, Fate::Undecided)) {
            let is_hidden = match &pending.piece.kind {
                PieceKind::Call(call) => hosts_calls.contains(&call.id),
                kind => hides_text && *kind == PieceKind::Text,
            };
            pending.fate = if is_hidden { Fate::Done } else { Fate::Due };
        }
        self.advance(shown);
    }
}

impl Pending {
    /// Gives the client what it can have of the piece now, and says whether there was any.
    ///
    /// With `is_eager`, it opens before it has any text, which keeps overlapping pieces in their order.
    fn advance(&mut self, is_eager: bool, shown: &mut Shown) -> bool {
        if matches!(self.fate, Fate::Due) {
            let has_words =
                !self.piece.text.is_empty() || self.deltas.iter().any(|delta| !delta.text.is_empty());
            if is_eager || shown.has_place_for(&self.piece.kind, has_words) {
                self.fate = Fate::Open(Box::new(shown.open(&self.piece, false)));
            } else if self.is_closed {
                self.fate = Fate::Done;
            }
        }
        let Fate::Open(open) = &mut self.fate else { return false };
        self.deltas.drain(..).for_each(|delta| shown.add(open, delta));
        if self.is_closed
            && let Fate::Open(open) = std::mem::replace(&mut self.fate, Fate::Done)
        {
            let piece = Piece {
                kind: self.piece.kind.clone(),
                text: std::mem::take(&mut self.piece.text),
                native: self.piece.native.take(),
            };
            shown.close(*open, piece);
        }
        true
    }
}
