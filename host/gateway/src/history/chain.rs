//! Continues a stored response, on the upstream that keeps it or else from the journal.
//!
//! Beside the record of each stored response, the journal has what its client sent since the response before. A record
//! names the last few records before it, so a long chain takes few reads.

use http::StatusCode;
use serde::{Deserialize, Serialize};
use toolcell_engine::ConversationId;
use toolcell_policy::Marks;
use toolcell_wire::{Entry, Format, Target};

use super::ApiClient;
use super::recall::{Recalled, Segment, Source, check_count};
use super::record::{ReplyRecord, response_key};
use crate::digest::Key;
use crate::failure::{Failure, Result};
use crate::versions::Version;

/// How many keys a record's `chain` has at most.
const MAX_NAMED: usize = 16;
/// No upstream takes a request of this size, and a chain can grow without end.
const MAX_EXPANDED_BYTES: usize = 64 << 20;

/// What a client sent between one stored response and the next.
#[derive(Serialize, Deserialize)]
pub(crate) struct Input {
    version: Version,
    segments: Vec<(StoredSource, Vec<Entry>)>,
}

#[derive(Serialize, Deserialize)]
enum StoredSource {
    Client,
    Unknown,
    Plain(Marks),
    Recorded(Key),
}

/// How a request's response is to be added to its chain.
pub(crate) struct ChainLink {
    /// The records before it, newest first.
    earlier: Vec<Key>,
    pub(crate) input: Input,
}

impl ChainLink {
    fn new(earlier: &[Key], segments: &[Segment]) -> Self {
        let stored = |segment: &Segment| {
            let source = match &segment.source {
                Source::Client => StoredSource::Client,
                Source::Plain(marks) => StoredSource::Plain(*marks),
                Source::Recorded(record) => {
                    record.key.clone().map_or(StoredSource::Unknown, StoredSource::Recorded)
                }
                Source::Unknown | Source::Edited(_) => StoredSource::Unknown,
            };
            (source, segment.entries.clone())
        };
        let segments = segments.iter().filter(|it| !it.entries.is_empty()).map(stored).collect();
        Self {
            earlier: earlier.iter().take(MAX_NAMED - 1).cloned().collect(),
            input: Input { version: Version, segments },
        }
    }

    /// The `chain` of the response, whose record goes under `key`.
    pub(crate) fn chain_from(&self, key: &Key) -> Vec<Key> {
        [key].into_iter().chain(&self.earlier).cloned().collect()
    }
}

pub(crate) fn input_key(record: &str) -> Key {
    format!("{record}.input")
}

/// What a request goes on from.
#[derive(Default)]
pub(crate) struct Continued {
    /// The upstream's own id for the previous response, if the upstream is to supply the earlier turns.
    pub(crate) upstream_id: Option<String>,
    /// None if the journal cannot have the whole chain.
    pub(crate) link: Option<ChainLink>,
}

impl Recalled {
    /// Puts the turns before the response `previous`, or else its record alone, before the history.
    pub(crate) async fn continue_response(
        &mut self,
        client: &ApiClient,
        previous: Option<&str>,
        target: Target<'_>,
    ) -> Result<Continued> {
        let Some(id) = previous else {
            return Ok(Continued { upstream_id: None, link: Some(self.first_link()) });
        };
        let record = client
            .read_records(vec![response_key(id)])
            .await?
            .pop()
            .flatten()
            .ok_or_else(|| not_found(id))?;
        if self.conversation.is_none() {
            self.conversation = record.conversation.as_ref().and_then(|id| ConversationId::parse(id).ok());
        }
        let link = (!record.chain.is_empty()).then(|| ChainLink::new(&record.chain, &self.segments));
        let is_same = target.format == Format::OpenAiResponses
            && record.upstream.as_ref().is_none_or(|it| it == target.name);
        // Some servers ignore `previous_response_id`, so one that has not said that it stores is the last resort.
        let upstream_id =
            record.upstream_id.clone().filter(|_| is_same && (record.is_kept_upstream || link.is_none()));
        let earlier = match upstream_id {
            Some(_) => vec![recorded(record)],
            None => expand(client, record.chain).await?.ok_or_else(|| not_found(id))?,
        };
        // Results must come before any message, a system one too.
        self.segments.splice(..0, earlier);
        Ok(Continued { upstream_id, link })
    }

    /// A client that sends its whole history each time would fill the journal with copies, so the link starts
    /// after the last reply if that has the same history.
    fn first_link(&self) -> ChainLink {
        let last = self.segments.iter().rposition(Segment::is_reply).filter(|_| self.is_history_unchanged);
        let linked =
            last.and_then(|at| Some((at, self.segments[at].record().filter(|it| !it.chain.is_empty())?)));
        match linked {
            Some((at, record)) => ChainLink::new(&record.chain, &self.segments[at + 1..]),
            None => ChainLink::new(&[], &self.segments),
        }
    }
}

/// The client sends nothing of such a reply, so it has not dropped its thinking.
fn recorded(mut record: Box<ReplyRecord>) -> Segment {
    record.showed_thinking = false;
    Segment { entries: Vec::new(), source: Source::Recorded(record) }
}

/// All the turns of a chain, oldest first. None if the journal has lost any.
async fn expand(client: &ApiClient, mut keys: Vec<Key>) -> Result<Option<Vec<Segment>>> {
    let (mut newest_first, mut bytes, mut replies) = (Vec::new(), 0, 0);
    while !keys.is_empty() {
        let inputs = client.journal.read::<Input>(keys.iter().map(|key| input_key(key)).collect()).await?;
        let records = client.read_records(std::mem::take(&mut keys)).await?;
        for found in inputs.into_iter().zip(records) {
            let (Some(input), Some(record)) = found else { return Ok(None) };
            keys = record.chain.iter().skip(1).cloned().collect();
            for segment in
                [recorded(record)].into_iter().chain(read_input(client, input).await?.into_iter().rev())
            {
                let entries =
                    segment.entries.iter().chain(segment.record().into_iter().flat_map(|it| &it.entries));
                bytes += entries.map(|entry| entry.json().raw().len()).sum::<usize>();
                replies += usize::from(segment.is_reply());
                newest_first.push(segment);
            }
            check_count(replies)?;
            if bytes > MAX_EXPANDED_BYTES {
                let message =
                    "The conversation behind `previous_response_id` is over 64 MiB. Start a new one.";
                return Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", message));
            }
        }
    }
    newest_first.reverse();
    Ok(Some(newest_first).filter(|segments| !segments.is_empty()))
}

async fn read_input(client: &ApiClient, input: Input) -> Result<Vec<Segment>> {
    let keys = input
        .segments
        .iter()
        .filter_map(|(it, _)| if let StoredSource::Recorded(key) = it { Some(key.clone()) } else { None });
    let mut records = client.read_records(keys.collect()).await?.into_iter();
    let segment = |(source, entries)| {
        let source = match source {
            StoredSource::Client => Source::Client,
            StoredSource::Unknown => Source::Unknown,
            StoredSource::Plain(marks) => Source::Plain(marks),
            StoredSource::Recorded(_) => records.next().flatten().map_or(Source::Unknown, Source::Recorded),
        };
        Segment { entries, source }
    };
    Ok(input.segments.into_iter().map(segment).collect())
}

fn not_found(id: &str) -> Failure {
    let message = format!(
        "Previous response with id '{id:.128}' not found. It has expired, was not stored, or this host did not \
         give it to this key and user. Send the whole history instead."
    );
    Failure::new(StatusCode::BAD_REQUEST, "previous_response_not_found", message)
}
