//! Requests through a gateway, taking turns with the same ones sent straight to its upstream.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use super::conversation::{Conversation, Route};
use super::format::Format;
use crate::Result;
use crate::load::{Client, Samples};
use crate::stand_ins::{BYTES_PER_TOKEN, CALLS, FIRST_TOKEN, LAST_TOKEN, reply_text};

const HISTORY_BYTES: usize = 100_000;
/// Allows for a translation that has less JSON around the same text.
const LEAST_INPUT_TOKENS: u64 = (HISTORY_BYTES * 3 / 4 / BYTES_PER_TOKEN) as u64;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Case {
    OneRound,
    FirstToken,
    /// One round, with a history whose bytes the gateway has not seen.
    NewBytes,
    /// What each round with a tool call adds to a request of one round.
    FurtherRound,
}

/// Medians, in milliseconds.
#[derive(Clone, Copy)]
pub(super) struct Times {
    pub(super) direct: f64,
    pub(super) through: f64,
}

impl Times {
    pub(super) fn added(self) -> f64 {
        self.through - self.direct
    }
}

/// A gateway that is ready to be measured on one route.
pub(super) struct Subject {
    route: Route,
    conversation: Conversation,
    client: Client,
}

impl Subject {
    /// Holds a conversation through `gateway`, which also warms it up.
    pub(super) async fn prepare(gateway: SocketAddr, headers: &str, route: Route) -> Result<Self> {
        let (mut client, mut conversation) =
            (Client::connect(gateway).await?, Conversation::new(route, headers));
        conversation.grow(&mut client, HISTORY_BYTES).await?;
        Ok(Self { route, conversation, client })
    }

    pub(super) async fn measure(&mut self, upstream: SocketAddr, case: Case, count: usize) -> Result<Times> {
        let mut direct_client = Client::connect(upstream).await?;
        let [mut direct, mut through, mut with_calls] = <[Samples; 3]>::default();
        let (is_streamed, conversation) = (case == Case::FirstToken, &mut self.conversation);
        let (client_format, upstream_format) = (self.route.client(), self.route.upstream());
        for _ in 0..count {
            let body = match case {
                Case::NewBytes => conversation.next_respaced_body(),
                _ => conversation.next_body("", is_streamed),
            };
            // The stand-in parses nothing, so the client's body serves as one of its size in any API.
            let request = conversation.post(upstream_format, &body);
            // What the gateway still does after its reply must not slow the direct request, which would flatter it.
            time(&mut direct_client, upstream_format, &request, is_streamed, 1).await?;
            direct.add(time(&mut direct_client, upstream_format, &request, is_streamed, 1).await?);
            let request = conversation.post(client_format, &body);
            through.add(time(&mut self.client, client_format, &request, is_streamed, 1).await?);
            if case == Case::FurtherRound {
                let body = conversation.next_body(CALLS.0, false);
                let (request, rounds) = (conversation.post(client_format, &body), 1 + CALLS.1 as u64);
                with_calls.add(time(&mut self.client, client_format, &request, false, rounds).await?);
            }
        }
        let [direct, mut through, with_calls] =
            [direct, through, with_calls].map(|mut samples| samples.percentile(50) / 1000.0);
        if case == Case::FurtherRound {
            through = (with_calls - through) / CALLS.1 as f64;
        }
        Ok(Times { direct, through })
    }
}

/// The time until the first token has arrived. The whole reply is checked after that.
async fn time(
    client: &mut Client,
    format: Format,
    request: &str,
    is_streamed: bool,
    rounds: u64,
) -> Result<Duration> {
    let started = Instant::now();
    client.send(request).await?;
    client.read_head().await?;
    client.read_until(FIRST_TOKEN).await?;
    let elapsed = started.elapsed();

    let body = client.read_rest(LAST_TOKEN).await?;
    let reply = format.read(body, is_streamed)?;
    // The gateway may put line breaks before the text of a later round.
    let fault = if reply.text.trim_start() != reply_text() {
        "has the wrong text"
    } else if !reply.is_complete {
        "is not complete"
    } else if reply.output_tokens != rounds {
        "does not count one output token for each round"
    } else if reply.input_tokens < LEAST_INPUT_TOKENS {
        "counts too few input tokens for its history"
    } else {
        return Ok(elapsed);
    };
    Err(format!("a reply {fault}: {body}").into())
}
