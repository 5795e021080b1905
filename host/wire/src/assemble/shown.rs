//! The pieces that the client sees, in its own API.

use serde_json::Value;

use super::Setting;
use crate::Format;
use crate::codec::{StreamWriter, codec};
use crate::form::{CallName, Delta, Head, Piece, PieceKind, Seal, Signal, Work};
use crate::text::{is_plain_word, is_random_id, mint_id};
use crate::translate::Envelope;

/// Goes between two rounds' words, which SDKs would otherwise run together.
const ROUND_BREAK: &str = "\n\n";
/// Every API takes a call's id of this length.
const PORTABLE_ID: usize = 40;

pub(super) struct Shown {
    pub(super) format: Format,
    pub(super) setting: Setting,
    writer: Option<Box<dyn StreamWriter>>,
    pub(super) signals: Vec<Signal>,
    /// None until the client has been given an id.
    head: Option<Head>,
    /// Each piece that has opened, once it has closed.
    pieces: Vec<Option<Piece>>,
    /// Whether the last text, and the last reasoning, were an earlier round's. None if there has been none.
    is_after_round: [Option<bool>; 2],
    works: usize,
    pub(super) renamed: Vec<(String, String)>,
}

/// A piece that the client has had the start of.
pub(super) struct OpenPiece {
    index: usize,
    /// As the client was given it.
    piece: Piece,
    /// What makes its id, if the host writes it. Empty if it is as the upstream wrote it.
    id: String,
    /// Whether it begins with [`ROUND_BREAK`], and whether the client has had that.
    round_break: Option<bool>,
}

impl Shown {
    pub(super) fn new(format: Format, setting: Setting, writer: Option<Box<dyn StreamWriter>>) -> Self {
        let (signals, pieces, renamed) = Default::default();
        Self {
            format,
            setting,
            writer,
            signals,
            head: None,
            pieces,
            is_after_round: [None; 2],
            works: 0,
            renamed,
        }
    }

    pub(super) fn is_streamed(&self) -> bool {
        self.writer.is_some()
    }

    pub(super) fn is_across(&self) -> bool {
        self.format != self.setting.upstream
    }

    /// Does nothing for a client that wants no stream.
    pub(super) fn write(&mut self, write: impl FnOnce(&mut dyn StreamWriter, &mut Vec<Signal>)) {
        if let Some(writer) = &mut self.writer {
            write(&mut **writer, &mut self.signals);
        }
    }

    /// Only the first head counts, so the reply goes under the first round's id.
    pub(super) fn begin(&mut self, head: Head) {
        if self.head.is_none() {
            let mut head = self.setting.adapt(self.format, head);
            self.write(|writer, out| writer.begin(&head, out));
            head.native.take();
            self.head = Some(head);
        }
    }

    pub(super) fn pass(&mut self, event: Value) {
        if !self.is_across() && self.head.is_some() {
            self.write(|writer, out| writer.pass(event, out));
        }
    }

    pub(super) fn keep_alive(&mut self) {
        if self.format == Format::OpenAiResponses {
            self.begin(Head::default());
        }
        self.write(|writer, out| writer.keep_alive(out));
    }

    /// Whether the client's API has a use for a piece of the upstream's.
    pub(super) fn has_place_for(&self, kind: &PieceKind, has_words: bool) -> bool {
        match kind {
            PieceKind::Text => has_words,
            PieceKind::Call(_) => true,
            _ if !self.is_across() => true,
            PieceKind::Thinking(_) if self.setting.hides_thinking => false,
            PieceKind::Thinking(Seal::Signature(_) | Seal::Redacted(_)) => {
                has_words || self.format != Format::OpenAiChat
            }
            PieceKind::Thinking(_) => has_words,
            PieceKind::Other | PieceKind::Work => false,
        }
    }

    /// `is_hosts` says that the piece is in no API yet.
    pub(super) fn open(&mut self, piece: &Piece, is_hosts: bool) -> OpenPiece {
        self.begin(Head::default());
        let (mut piece, mut id) = (piece.clone(), String::new());
        if is_hosts || self.is_across() {
            id = mint_id("")[1..].to_owned();
            if let PieceKind::Call(call) = &mut piece.kind {
                piece.text = self.setting.names.input_for_client(&call.name, &piece.text).unwrap_or_default();
                *call = self.call_for_client(call);
            }
            piece.native = codec(self.format).write_piece(&piece, &id, "");
        }
        // Only Chat has all of a reply's reasoning in one string.
        let prose = match piece.kind {
            PieceKind::Text => Some(0),
            PieceKind::Thinking(Seal::None) if id.is_empty() => None,
            PieceKind::Thinking(_) if self.format == Format::OpenAiChat => Some(1),
            _ => None,
        };
        let has_break = prose.is_some_and(|prose| self.is_after_round[prose].replace(false) == Some(true));
        let index = self.pieces.len();
        self.pieces.push(None);
        self.write(|writer, out| writer.open(index, &piece, out));
        OpenPiece { index, piece, id, round_break: has_break.then_some(false) }
    }

    /// A client may take the call to any API later, and may require that no two calls share an id.
    /// With a random one, the host knows the reply again whatever else the client changes.
    fn call_for_client(&mut self, call: &CallName) -> CallName {
        let mut id = call.id.clone();
        if !is_plain_word(&id, PORTABLE_ID) || !is_random_id(&id) || !self.setting.call_ids.insert(id.clone())
        {
            id = mint_id("call");
            self.renamed.push((id.clone(), call.id.clone()));
        }
        CallName { id, ..self.setting.names.tool(&call.name).unwrap_or(call).clone() }
    }

    pub(super) fn add(&mut self, open: &mut OpenPiece, delta: Delta) {
        let OpenPiece { index, piece, id, round_break } = open;
        // A call that the host writes is sent in one piece, when it closes.
        if !id.is_empty() && matches!(piece.kind, PieceKind::Call(_)) {
            return;
        }
        if *round_break == Some(false) && !delta.text.is_empty() {
            *round_break = Some(true);
            self.write(|writer, out| writer.add(*index, piece, ROUND_BREAK, Value::Null, out));
        }
        self.write(|writer, out| writer.add(*index, piece, &delta.text, delta.native, out));
    }

    pub(super) fn close(&mut self, open: OpenPiece, mut piece: Piece) {
        let (OpenPiece { index, piece: opened, id, round_break }, codec) = (open, codec(self.format));
        match &piece.kind {
            _ if id.is_empty() => {}
            PieceKind::Call(_) => {
                piece = opened;
                self.write(|writer, out| writer.add(index, &piece, &piece.text, Value::Null, out));
            }
            PieceKind::Thinking(seal) => {
                let envelope = Envelope::wrap(&self.setting.issuer, self.setting.upstream, seal);
                piece.native = codec.write_piece(&piece, &id, &envelope);
            }
            _ => piece.native = codec.write_piece(&piece, &id, ""),
        }
        if round_break == Some(true) {
            codec.prefix(&mut piece.native, ROUND_BREAK);
        }
        self.write(|writer, out| writer.close(index, &piece, out));
        self.pieces[index] = Some(Piece { text: String::new(), ..piece });
    }

    pub(super) fn add_work(&mut self, work: &Work<'_>) {
        self.begin(Head::default());
        for native in codec(self.format).write_work(work, self.works) {
            let (index, piece) =
                (self.pieces.len(), Piece { kind: PieceKind::Work, text: String::new(), native });
            self.write(|writer, out| {
                writer.open(index, &piece, out);
                writer.close(index, &piece, out);
            });
            self.pieces.push(Some(piece));
        }
        self.works += 1;
    }

    /// Within Messages and Chat, a client sends even an empty reply back, unless that shows only the host's work.
    pub(super) fn may_leave_no_trace(&self) -> bool {
        self.is_after_round[0].is_none()
            && (self.works > 0 || self.is_across() || self.format == Format::OpenAiResponses)
    }

    pub(super) fn end_round(&mut self) {
        self.is_after_round.iter_mut().flatten().for_each(|is_after_round| *is_after_round = true);
    }

    pub(super) fn take_pieces(&mut self) -> (Head, Vec<Piece>) {
        self.begin(Head::default());
        (self.head.clone().unwrap_or_default(), self.pieces.drain(..).flatten().collect())
    }
}
