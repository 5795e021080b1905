//! Holds the loop to the budgets of its caller and user.

use std::time::Duration;

use http::header::RETRY_AFTER;
use http::{HeaderValue, StatusCode};
use toolcell_engine::{ModelTokens, NoBudget, Spender};
use toolcell_wire::{Assembler, Reply, estimate_text_tokens, estimate_tokens};

use super::{Prompt, Services, ToolLoop};
use crate::failure::{Failure, Result};

/// Counts one try at a round, given its reply if it ended.
///
/// A client must not spend for free by leaving before the usage comes, so whatever is not reported is estimated.
pub(super) fn charge(services: &Services, prompt: &Prompt<'_>, reply: Option<&Reply>, so_far: &Assembler) {
    let reported = reply.map(|reply| reply.usage(reply.format()).tokens()).unwrap_or_default();
    let estimate_input = || {
        let body = prompt.translation.write(&prompt.sent, prompt.history.entries(), false);
        body.map_or(0, |body| estimate_tokens(&body))
    };
    let tokens = ModelTokens {
        input: [reported.input, so_far.input_tokens()]
            .into_iter()
            .find(|count| *count > 0)
            .unwrap_or_else(estimate_input),
        output: if reported.output > 0 { reported.output } else { estimate_text_tokens(so_far.text_bytes()) },
    };
    services.runtime.budgets.spend(&prompt.requester, Spender::Gateway, tokens);
}

fn in_words(wait: Duration) -> String {
    let minutes = wait.as_secs().div_ceil(60);
    if minutes < 60 { format!("{minutes}m") } else { format!("{}h {}m", minutes / 60, minutes % 60) }
}

impl From<NoBudget> for Failure {
    fn from(refusal: NoBudget) -> Self {
        let NoBudget::Spent { what, wait } = refusal else {
            let message = "The host cannot read this caller's budget. Its log says why. Try again later.";
            return Self::new(StatusCode::SERVICE_UNAVAILABLE, "overloaded", message);
        };
        let message = format!("No model was asked, since {what} is spent. Try again in {}.", in_words(wait));
        let mut failure = Self::new(StatusCode::TOO_MANY_REQUESTS, "budget_exceeded", message);
        failure.headers.insert(RETRY_AFTER, wait.as_secs().into());
        // The vendors' SDKs would otherwise try again at once, or sleep for hours.
        failure.headers.insert("x-should-retry", HeaderValue::from_static("false"));
        failure
    }
}

impl ToolLoop<'_> {
    /// If a budget is spent in the middle of the loop, gives the words with which the host ends the reply.
    pub(super) async fn check_budget(&mut self) -> Result<Option<String>> {
        let has_begun = self.rounds > 0 || self.sink.has_run_tools || self.sink.is_open();
        match self.services.runtime.budgets.check(&self.prompt.requester).await {
            Ok(()) => Ok(None),
            Err(NoBudget::Spent { what, wait }) if has_begun => Ok(Some(format!(
                "[The model was stopped before it gave an answer, since {what} is spent. \
                 The tools that it called have run. Try again in {}.]",
                in_words(wait)
            ))),
            Err(refusal) => Err(refusal.into()),
        }
    }

    /// Ends the reply without asking the model again, which would spend a whole round more.
    pub(super) async fn end_over_budget(&mut self, words: &str) -> Result<Reply> {
        // An SDK would parse the words as JSON, unless the reply is marked as cut off.
        let is_cut_off = self.is_structured();
        let reply = self.sink.assembler.push_empty(is_cut_off);
        let turn = self.take(reply)?;
        // Clients take the last round's usage for the size of their context.
        self.usages.truncate(1.max(self.usages.len() - 1));
        self.sink.assembler.end_round(&[], false);
        self.finish(Some(words), turn).await
    }
}
