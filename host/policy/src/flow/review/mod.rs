//! What the flow rules mean for one plugin, found by putting its possible requests and writes to the real rules.

mod holds;
mod reads;
mod samples;

use serde::Serialize;

pub use self::holds::PossibleHold;
pub use self::reads::PossibleRead;
use super::{FlowSettings, RecipientRule};
use crate::access::Access;
use crate::grants::DirGrant;
use crate::marks::Marks;

/// A plugin, as the flow rules see it.
pub struct ReviewedPlugin<'a> {
    /// Its key in the config.
    pub name: &'a str,
    /// The name of the built-in that it is, if it is one.
    pub builtin: Option<&'a str>,
    /// Whether its table has `trust_output`.
    pub trust_output: bool,
    /// What it declares and is granted.
    pub access: &'a Access,
    /// Its table's `recipients`.
    pub recipients: &'a [RecipientRule],
    /// The tools that are served.
    pub tools: Vec<ReviewedTool>,
    /// The directories of every plugin in the config.
    pub all_dirs: Vec<&'a DirGrant>,
}

/// A tool, as the flow rules see it.
pub struct ReviewedTool {
    /// The name that callers use.
    pub name: String,
    /// Whether it says that it changes nothing.
    pub is_read_only: bool,
    /// Whether a person approves each of its calls.
    pub needs_approval: bool,
    /// Whether `recipients` has an entry for it.
    pub has_recipients: bool,
}

/// Which marks a plugin's tools can raise, and what of theirs can be held.
#[derive(Clone, Debug, Serialize)]
pub struct FlowReview {
    /// The marks that a call can raise. Grants belong to the plugin, so they are the same for each of its tools.
    pub raises: Marks,
    /// What raises them.
    pub reads: Vec<PossibleRead>,
    /// The labels that would raise fewer marks.
    pub labels: Vec<Suggestion>,
    /// What can be held. A tool that none of these lists is never held.
    pub holds: Vec<PossibleHold>,
}

/// A change to the config that is right only if the operator knows something to be so.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Suggestion {
    /// The kind of change.
    pub change: Change,
    /// The origins and directories that it is about.
    pub places: Vec<String>,
    /// When it is right, starting with "if".
    pub condition: &'static str,
    /// All the lines that it takes. Words in capitals are the operator's to fill in.
    pub lines: Vec<ConfigLine>,
}

/// What a [`Suggestion`] changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Change {
    /// Turns `strict` off, and no more.
    Strict,
    /// Names an origin that a wildcard allows.
    Named,
    /// Labels an origin `safe_to_send`, and names it if need be.
    SafeToSend,
    /// Lists the fields of a tool's input that name recipients.
    Recipients,
    /// Labels a place `public`.
    Public,
    /// Labels a place `trusted`.
    Trusted,
}

/// A line that goes in a table of the config, in place of any line with that key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ConfigLine {
    /// Such as `flow` or `plugins.notes`.
    pub table: String,
    /// The key and its value.
    pub line: String,
}

impl ReviewedPlugin<'_> {
    fn line(&self, line: String) -> ConfigLine {
        ConfigLine { table: format!("plugins.{}", self.name), line }
    }
}

impl FlowSettings {
    /// Reviews the access that `plugin` both declares and is granted.
    pub fn review(self, plugin: &ReviewedPlugin<'_>) -> FlowReview {
        let samples = samples::of(plugin);
        let reads = reads::of(plugin, &samples);
        FlowReview {
            raises: reads.iter().fold(Marks::NONE, |marks, read| marks | read.marks),
            labels: reads::labels(plugin, &samples),
            holds: holds::of(self, plugin, &samples),
            reads,
        }
    }

    /// Warns of each origin that one of `plugins` trusts, and that one of them may write anything to.
    pub fn warn_of_planting(self, plugins: &[ReviewedPlugin<'_>]) -> Vec<String> {
        let samples: Vec<_> = plugins.iter().map(|plugin| (plugin.name, samples::of(plugin))).collect();
        let all = || samples.iter().flat_map(|(name, samples)| samples.iter().map(move |it| (*name, it)));
        let trusted: Vec<_> = all().filter(|(_, sample)| !sample.route.marks.untrusted).collect();
        let mut warnings = Vec::new();
        for (writer, write) in all().filter(|(_, sample)| holds::passes_as_safe_to_send(self, sample)) {
            for (reader, read) in &trusted {
                let Some(origin) = write.origin.shared_with(&read.origin) else { continue };
                let warning = format!(
                    "{origin} is `trusted` in [plugins.{reader}] and `safe_to_send` in [plugins.{writer}], so a \
                     hijacked model could plant text there that is later read as trusted; remove one of the two"
                );
                add_new(&mut warnings, warning);
            }
        }
        warnings
    }
}

fn add_new<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}
