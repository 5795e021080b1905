//! Tells the operator what the flow rules would hold of a new plugin, and takes their word on its grants.
//!
//! Nothing that a plugin says of itself leads to a label.

use anyhow::{Context, ensure};
use toolcell_policy::{Access, Change, FlowMode, FlowReview, Labels, Marks, ReviewedTool, Suggestion};
use toolcell_testkit::Inspection;

use super::super::edit::quoted;
use super::super::say;
use super::super::terminal::{ask, confirm};
use super::draft::Draft;
use crate::Result;
use crate::commands::check::flow::{describe_mode, reviewed, rows};
use crate::commands::inspect::field;

const RECIPIENTS_FORM: &str = "TOOL=FIELD[,FIELD]";

#[derive(clap::Args)]
pub(super) struct FlowFlags {
    /// Say that no attacker can write to this granted origin or read-only directory
    #[arg(long, value_name = "ORIGIN|/GUEST")]
    trusted: Vec<String>,
    /// Say that this granted origin, directory or storage holds no secret
    #[arg(long, value_name = "ORIGIN|/GUEST|kv")]
    public: Vec<String>,
    /// Say that nothing that a hijacked model sends to this granted origin can do harm
    #[arg(long, value_name = "ORIGIN")]
    safe_to_send: Vec<String>,
    /// Name the fields of a tool's input that say who gets its message
    #[arg(long, value_name = RECIPIENTS_FORM)]
    recipients: Vec<String>,
    /// Let messages go to recipients that match, such as '*@example.com'
    #[arg(long, value_name = "PATTERN", requires = "recipients")]
    allow_recipient: Vec<String>,
}

impl FlowFlags {
    pub(super) fn apply(&self, draft: &mut Draft<'_>) -> Result<()> {
        let each = [
            (&self.trusted, Change::Trusted),
            (&self.public, Change::Public),
            (&self.safe_to_send, Change::SafeToSend),
        ];
        for (places, change) in each {
            places.iter().try_for_each(|place| label(draft, place, change))?;
        }
        set_recipients(draft, &self.recipients, &self.allow_recipient)
    }
}

fn label(draft: &mut Draft<'_>, place: &str, change: Change) -> Result<()> {
    let [trusted, public, safe_to_send] =
        [Change::Trusted, Change::Public, Change::SafeToSend].map(|kind| kind == change);
    draft.label(|grants| grants.label(place, Labels { trusted, public, safe_to_send }))
}

fn set_recipients(draft: &mut Draft<'_>, tools: &[String], allow: &[String]) -> Result<()> {
    let list = |items: Vec<&str>| items.into_iter().map(quoted).collect::<Vec<_>>().join(", ");
    let mut entries: Vec<(&str, Vec<&str>)> = Vec::new();
    for text in tools {
        let mistake =
            || format!("nothing was changed: recipients are given as {RECIPIENTS_FORM}, such as send=to,cc");
        let (tool, fields) = text.split_once('=').with_context(mistake)?;
        ensure!(
            tool != "allow",
            "nothing was changed: give the tool `allow` with its plugin's name before it"
        );
        let fields = fields.split(',').map(str::trim);
        match entries.iter_mut().find(|(other, _)| *other == tool) {
            Some((_, earlier)) => earlier.extend(fields),
            None => entries.push((tool, fields.collect())),
        }
    }
    if entries.is_empty() {
        return Ok(());
    }
    let mut pairs: Vec<_> =
        entries.into_iter().map(|(tool, fields)| format!("{} = [{}]", quoted(tool), list(fields))).collect();
    if !allow.is_empty() {
        pairs.push(format!("allow = [{}]", list(allow.iter().map(String::as_str).collect())));
    }
    draft.set(format!("recipients = {{ {} }}", pairs.join(", ")));
    Ok(())
}

/// The review of the plugin under `draft`, and its text. None if the flow rules are off.
fn review(draft: &Draft<'_>, found: &Inspection) -> Result<Option<(FlowReview, String)>> {
    let (config, table) = draft.parse()?;
    if config.flow.mode == FlowMode::Off {
        return Ok(None);
    }
    let access = match found.is_plain {
        true => Access::as_granted(table.grants.clone()),
        false => Access::new(table.grants.clone(), found.declared.clone()),
    };
    let tools = found.tools.iter().map(|tool| ReviewedTool {
        name: tool.exposed_name(&table.name),
        is_read_only: tool.is_read_only(),
        needs_approval: tool.waits_under(&table),
        has_recipients: tool.recipients_under(&table).is_some(),
    });
    let plugin = reviewed(&config, &table, &access, tools.collect());
    let review = config.flow.review(&plugin);
    let mut lines = vec![describe_mode(config.flow)];
    lines
        .extend(rows(&review, found.tools.len(), Marks::BOTH).iter().map(|(label, text)| field(label, text)));
    lines.extend(config.flow.warn_of_planting(&[plugin]).iter().map(|warning| field("warning", warning)));
    Ok(Some((review, lines.join("\n"))))
}

fn suggestions(review: FlowReview) -> impl Iterator<Item = Suggestion> {
    let releases = review.holds.into_iter().flat_map(|hold| hold.releases);
    // `add` writes only the plugin's own table.
    releases.chain(review.labels).filter(|it| it.lines.iter().all(|line| line.table != "flow"))
}

/// Prints what can be held under `draft`, with the flags that would release it.
pub(super) fn show(draft: &Draft<'_>, found: &Inspection) -> Result<()> {
    let Some((review, mut text)) = review(draft, found)? else { return Ok(()) };
    let mut flags = Vec::new();
    for suggestion in suggestions(review) {
        let flag = match suggestion.change {
            Change::Named => "--http ORIGIN".to_owned(),
            Change::SafeToSend => "--safe-to-send ORIGIN".to_owned(),
            Change::Recipients => format!("--recipients {RECIPIENTS_FORM}"),
            Change::Public | Change::Trusted => format!("--{} PLACE", suggestion.change),
            Change::Strict => continue,
        };
        flags.extend((!flags.contains(&flag)).then_some(flag));
    }
    if !flags.is_empty() {
        text +=
            &format!("\n{}", field("flags", &format!("`add` writes such lines with {}", flags.join(", "))));
    }
    say(text + "\n")
}

/// Shows what can be held, and asks about each way to release it. A blank answer says nothing in a grant's favour.
pub(super) fn interview(draft: &mut Draft<'_>, found: &Inspection) -> Result<()> {
    let Some((first, text)) = review(draft, found)? else { return Ok(()) };
    say(text + "\n")?;
    if suggestions(first).next().is_none() || !confirm("Release or label any of this now?")? {
        return Ok(());
    }
    // Each answer changes what is left to ask, so the draft is reviewed again before each kind of question.
    let left = |draft: &Draft<'_>| -> Result<Vec<_>> {
        Ok(review(draft, found)?.into_iter().flat_map(|(review, _)| suggestions(review)).collect())
    };
    let words = |question: &str| -> Result<Vec<_>> {
        let answer = ask(&format!("{question}, with spaces between (blank for none):"))?;
        Ok(answer.unwrap_or_default().split_whitespace().map(str::to_owned).collect())
    };
    let is_wildcard = |place: &String| !place.starts_with('/') && place.contains('*');
    if left(draft)?.iter().any(|it| it.change == Change::Named || it.places.iter().any(is_wildcard)) {
        for origin in words("Name the origins that it should reach under a wildcard")? {
            label(draft, &origin, Change::Named)?;
        }
    }
    for change in [Change::SafeToSend, Change::Public, Change::Trusted] {
        let mut asked = Vec::new();
        for Suggestion { places, condition, .. } in left(draft)?.into_iter().filter(|it| it.change == change)
        {
            for place in places.into_iter().filter(|place| !is_wildcard(place)) {
                if !asked.contains(&place)
                    && confirm(&format!("Label {place} `{change}`? Only {condition}."))?
                {
                    label(draft, &place, change)?;
                }
                asked.push(place);
            }
        }
    }
    if draft.parse()?.1.recipients.is_empty() && left(draft)?.iter().any(|it| it.change == Change::Recipients)
    {
        let tools =
            words(&format!("For each tool whose input names who gets a message, give {RECIPIENTS_FORM}"))?;
        if !tools.is_empty() {
            set_recipients(draft, &tools, &words("Give the recipients to allow, such as *@example.com")?)?;
        }
    }
    review(draft, found)?.map_or(Ok(()), |(_, text)| say(format!("\n{text}\n")))
}
