//! The time that the gateway adds, against asking its upstream directly.

use std::path::Path;
use std::time::Instant;

use serde_json::{Value, json};

use crate::host::Host;
use crate::load::{Client, Samples, block_on, post};
use crate::stand_ins::{CALLS, FIRST_TOKEN, LAST_TOKEN, Upstream};
use crate::{Result, guest};

const REQUESTS: usize = 1000;

/// A conversation that went through the gateway, so that each request restores all its replies from the journal.
pub(super) struct Conversation {
    /// Its messages as JSON, each followed by a comma.
    messages: String,
    questions: usize,
}

impl Conversation {
    /// With messages of 1 KB.
    pub(super) async fn of(client: &mut Client, bytes: usize) -> Result<Self> {
        let mut conversation = Self { messages: String::new(), questions: 0 };
        while conversation.messages.len() < bytes {
            let (question, request) = conversation.next(&"Why? ".repeat(200), false);
            let reply: Value = serde_json::from_str(client.ask(&request, LAST_TOKEN).await?)?;
            conversation.messages +=
                &format!("{question},{},", json!({"role": "assistant", "content": reply["content"]}));
        }
        Ok(conversation)
    }

    /// A question that was never asked before, and the request that asks it.
    pub(super) fn next(&mut self, words: &str, is_streamed: bool) -> (Value, String) {
        self.questions += 1;
        let question = json!({"role": "user", "content": format!("{}. {words}", self.questions)});
        let body = format!(
            r#"{{"stream":{is_streamed},"model":"m","max_tokens":999,"messages":[{}{question}]}}"#,
            self.messages
        );
        (question, post("/v1/messages", "", body))
    }
}

pub(super) fn start(toolcell: &Path, directory: &Path, upstream: &Upstream) -> Result<Host> {
    Host::toolcell(
        toolcell,
        directory,
        &format!("{}[plugins.echo]\nsource = {:?}", upstream.config(), guest("echo")),
    )
}

pub(super) fn run(toolcell: &Path) -> Result<()> {
    let (directory, upstream) = (tempfile::tempdir()?, Upstream::start()?);
    let host = start(toolcell, directory.path(), &upstream)?;
    let [direct, direct_token, whole, token, looped] = block_on(async {
        let mut clients = [Client::connect(upstream.address).await?, Client::connect(host.address).await?];
        let (mut conversation, mut all) =
            (Conversation::of(&mut clients[1], 100_000).await?, <[Samples; 5]>::default());
        let kinds = [(0, "", false), (0, "", true), (1, "", false), (1, "", true), (1, CALLS.0, false)];
        for _ in 0..REQUESTS {
            for ((client, words, is_streamed), samples) in kinds.into_iter().zip(&mut all) {
                let (client, (_, request)) = (&mut clients[client], conversation.next(words, is_streamed));
                let started = Instant::now();
                client.send(&request).await?;
                client.read_head().await?;
                client.read_until(FIRST_TOKEN).await?;
                samples.add(started.elapsed());
                let (rounds, reply) =
                    (if words.is_empty() { 1 } else { 1 + CALLS.1 }, client.read_rest(LAST_TOKEN).await?);
                if !reply.contains(&format!("\"output_tokens\":{rounds}")) {
                    return Err(format!("a request did not take {rounds} rounds").into());
                }
            }
        }
        Ok(all.map(|mut samples| samples.percentile(50) / 1000.0))
    })?;
    println!("The gateway with a 100 KB history, medians of {REQUESTS} requests\n");
    println!("| Measure | Direct | Through the gateway | Added |\n|---|---|---|---|");
    let later = (looped - whole) / CALLS.1 as f64;
    for (name, direct, through) in [
        ("A request of one round", direct, whole),
        ("Each further round, with its tool call", direct, later),
        ("The first streamed token", direct_token, token),
    ] {
        println!("| {name} | {direct:.2} ms | {through:.2} ms | {:.2} ms |", through - direct);
    }
    println!();
    Ok(())
}
