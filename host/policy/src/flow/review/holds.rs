//! What a rule can hold, and the changes to the config after which it no longer does.

use serde::Serialize;

use super::samples::{Sample, USUAL_METHODS};
use super::{Change, ConfigLine, ReviewedPlugin, ReviewedTool, Suggestion, add_new};
use crate::access::Route;
use crate::flow::{FlowMode, FlowSettings, Sending};
use crate::grants::{HttpGrant, Labels};
use crate::marks::Marks;
use crate::reader::{array, quote};

/// The states of a conversation, from the fewest marks to the most.
const STATES: [Marks; 4] = [Marks::NONE, Marks::PRIVATE, Marks::UNTRUSTED, Marks::BOTH];

/// Requests or writes that a rule holds under the same conditions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct PossibleHold {
    /// The tools that could make them.
    pub tools: Vec<String>,
    /// Each origin with its methods, or each place that is written to.
    pub what: Vec<String>,
    /// The marks that must be up.
    pub when: Marks,
    /// What lets one of them pass as things stand.
    pub unless: Option<&'static str>,
    /// The ways to release them, any one of which is enough.
    pub releases: Vec<Suggestion>,
}

/// All that the rules can tell one tool of a plugin from another by.
#[derive(Clone, Copy, Default, PartialEq)]
struct ToolKind {
    is_read_only_builtin: bool,
    needs_approval: bool,
    has_recipients: bool,
}

/// What the rules do with one request.
#[derive(PartialEq)]
struct Finding {
    when: Marks,
    unless: Option<&'static str>,
    is_open: bool,
    is_relayed: bool,
    /// Each change that releases it, and whether `strict` must go too.
    releases: Vec<(Change, bool)>,
}

pub(super) fn of(flow: FlowSettings, plugin: &ReviewedPlugin<'_>, samples: &[Sample]) -> Vec<PossibleHold> {
    let kind_of = |tool: &ReviewedTool| ToolKind {
        is_read_only_builtin: plugin.builtin.is_some() && tool.is_read_only,
        needs_approval: tool.needs_approval,
        has_recipients: tool.has_recipients,
    };
    let mut holds: Vec<PossibleHold> = Vec::new();
    for (kind, tools) in grouped(plugin.tools.iter().map(|tool| (kind_of(tool), tool.name.clone()))) {
        let findings = samples.iter().filter_map(|sample| Some((judge(flow, kind, sample)?, sample)));
        let requests = grouped(findings).into_iter().map(|(finding, samples)| {
            let release = |release: &(Change, bool)| suggest(plugin, &tools, &finding, &samples, *release);
            let releases = finding.releases.iter().map(release).collect();
            let Finding { when, unless, .. } = finding;
            PossibleHold { tools: tools.clone(), what: describe(&samples), when, unless, releases }
        });
        for hold in requests.chain(writes(flow, plugin, kind, &tools)) {
            let is_alike = |other: &&mut PossibleHold| {
                (&other.what, other.when, other.unless, &other.releases)
                    == (&hold.what, hold.when, hold.unless, &hold.releases)
            };
            match holds.iter_mut().find(is_alike) {
                Some(alike) => alike.tools.extend(hold.tools),
                None => holds.push(hold),
            }
        }
    }
    holds
}

/// Whether `sample` is a write that passes in a marked conversation only because its origin is `safe_to_send`.
pub(super) fn passes_as_safe_to_send(flow: FlowSettings, sample: &Sample) -> bool {
    let request = sending(ToolKind::default(), sample);
    let unlabelled = Sending { route: Route { is_safe_to_send: false, ..request.route }, ..request };
    let is_held = |request| flow.hold_request(Marks::UNTRUSTED, &request).is_some();
    sample.is_write() && is_held(unlabelled) && !is_held(request)
}

fn sending(kind: ToolKind, sample: &Sample) -> Sending<'_> {
    Sending {
        target: &sample.target,
        route: sample.route,
        is_read_only_builtin: kind.is_read_only_builtin,
        is_relayed: sample.is_relayed,
        is_call_approved: kind.needs_approval,
        is_known_link: false,
        has_known_recipients: false,
    }
}

fn judge(flow: FlowSettings, kind: ToolKind, sample: &Sample) -> Option<Finding> {
    let request = sending(kind, sample);
    let when = STATES.into_iter().find(|marks| flow.hold_request(*marks, &request).is_some())?;
    let passes = |flow: FlowSettings, request| flow.hold_request(Marks::BOTH, &request).is_none();
    let unless = if passes(flow, Sending { is_known_link: true, ..request }) {
        Some("the user wrote the URL, or `web_search` returned it")
    } else if kind.has_recipients && passes(flow, Sending { has_known_recipients: true, ..request }) {
        Some("its recipients are allowed, named by the user or approved, and it has no link but the user's")
    } else {
        None
    };

    let is_open = request.route.is_open;
    let named = Route { is_open: false, ..request.route };
    // Naming an engine is the way to release it, though a URL that nobody named is then still held.
    let as_named = Sending { route: named, is_known_link: is_open && sample.is_relayed, ..request };
    let as_safe = Sending { route: Route { is_safe_to_send: true, ..named }, ..request };
    let release = |(change, request)| {
        let is_enough = |drops_strict: &bool| {
            passes(FlowSettings { strict: flow.strict && !drops_strict, ..flow }, request)
        };
        [false, true].into_iter().find(is_enough).map(|drops_strict| (change, drops_strict))
    };
    // Each of these says more than the one before, so only the first that is enough is offered.
    let ladder = [(Change::Strict, request), (Change::Named, as_named), (Change::SafeToSend, as_safe)];
    let mut releases = Vec::from_iter(ladder.into_iter().find_map(release));
    if !kind.has_recipients && matches!(releases[..], [(Change::SafeToSend, _)]) {
        releases.extend(release((Change::Recipients, Sending { has_known_recipients: true, ..request })));
    }
    Some(Finding { when, unless, is_open, is_relayed: sample.is_relayed, releases })
}

fn writes(
    flow: FlowSettings,
    plugin: &ReviewedPlugin<'_>,
    kind: ToolKind,
    tools: &[String],
) -> Option<PossibleHold> {
    let access = plugin.access;
    let dirs = access.dirs().iter().chain(access.user_dirs()).filter(|dir| dir.write);
    let mut places: Vec<_> = dirs.map(|dir| dir.guest.clone()).collect();
    places.extend(access.storage().map(|_| "key-value storage".to_owned()));
    if places.is_empty() || kind.is_read_only_builtin || flow.mode == FlowMode::Off {
        return None;
    }
    let when = STATES.into_iter().find(|marks| flow.hold_write(*marks, kind.needs_approval).is_some())?;
    let what = vec![format!("writes to {}", places.join(", "))];
    let release = Suggestion { change: Change::Strict, places, condition: LAX, lines: vec![strict_off()] };
    Some(PossibleHold { tools: tools.to_vec(), what, when, unless: None, releases: vec![release] })
}

const LAX: &str = "if the default rules are enough for every plugin";

fn strict_off() -> ConfigLine {
    ConfigLine { table: "flow".to_owned(), line: "strict = false".to_owned() }
}

fn suggest(
    plugin: &ReviewedPlugin<'_>,
    tools: &[String],
    finding: &Finding,
    samples: &[&Sample],
    (change, drops_strict): (Change, bool),
) -> Suggestion {
    let (condition, line) = match change {
        Change::Named => ("if you name where it goes", Some(http_line(plugin, samples, false))),
        Change::SafeToSend => {
            let condition = match (finding.is_relayed, finding.is_open) {
                (true, _) => {
                    "if you accept that a hijacked model can leak data in a URL that the engine fetches"
                }
                (_, true) => {
                    "if you name where it goes, and nothing that a hijacked model sends there can do harm"
                }
                _ => "if nothing that a hijacked model sends there can do harm",
            };
            (condition, Some(http_line(plugin, samples, true)))
        }
        Change::Recipients => ("if its input names who gets a message", Some(recipients_line(plugin, tools))),
        Change::Strict | Change::Public | Change::Trusted => (LAX, None),
    };
    let lines = line.map(|line| plugin.line(line)).into_iter().chain(drops_strict.then(strict_off)).collect();
    let mut places = Vec::new();
    samples.iter().for_each(|sample| add_new(&mut places, sample.origin.to_string()));
    Suggestion { change, places, condition, lines }
}

/// The `http` line in which a named entry allows each of `samples`, with the methods and paths that it has now.
fn http_line(plugin: &ReviewedPlugin<'_>, samples: &[&Sample], safe_to_send: bool) -> String {
    let (mut grants, mut added) = (plugin.access.grants().http.clone(), Vec::new());
    for sample in samples {
        let (grant, labels) = (&mut grants[sample.grant], Labels { safe_to_send, ..Labels::default() });
        if grant.is_open() {
            let mut named = grant.at(&sample.origin, quote(&sample.origin.with_blanks()));
            named.labels = Labels { public: sample.is_to_public_engine, ..labels };
            add_new(&mut added, named.to_toml());
        } else {
            grant.labels = grant.labels.with(labels);
        }
    }
    format!("http = {}", array(grants.iter().map(HttpGrant::to_toml).chain(added)))
}

fn recipients_line(plugin: &ReviewedPlugin<'_>, tools: &[String]) -> String {
    let quoted = |text: &String| quote(text);
    let entries = plugin
        .recipients
        .iter()
        .map(|rule| format!("{} = {}, ", quote(&rule.tool), array(rule.fields.iter().map(quoted))));
    let tool = if let [only] = tools { only } else { "TOOL" };
    let allow = plugin.recipients.first().map_or(vec![quote("*@DOMAIN")], |rule| {
        rule.allow.iter().map(|pattern| quote(&pattern.to_string())).collect()
    });
    format!(
        "recipients = {{ {}{tool} = [\"FIELD\"], allow = {} }}",
        entries.collect::<String>(),
        array(allow)
    )
}

/// Each origin of `samples` with its methods, such as `POST, PUT to https://example.com`.
fn describe(samples: &[&Sample]) -> Vec<String> {
    let by_origin = grouped(samples.iter().map(|sample| (&sample.origin, sample.target.method())));
    let line = |(origin, all): (_, Vec<&str>)| {
        let mut methods = Vec::new();
        all.into_iter().for_each(|method| add_new(&mut methods, method));
        match &methods[..] {
            methods if methods == USUAL_METHODS => format!("any request to {origin}"),
            methods if methods == &USUAL_METHODS[1..] => format!("any request but GET or HEAD to {origin}"),
            methods => format!("{} to {origin}", methods.join(", ")),
        }
    };
    by_origin.into_iter().map(line).collect()
}

/// The values of each distinct key, in the order in which the keys first appear.
fn grouped<K: PartialEq, V>(pairs: impl Iterator<Item = (K, V)>) -> Vec<(K, Vec<V>)> {
    let mut groups: Vec<(K, Vec<V>)> = Vec::new();
    for (key, value) in pairs {
        match groups.iter_mut().find(|(other, _)| *other == key) {
            Some((_, values)) => values.push(value),
            None => groups.push((key, vec![value])),
        }
    }
    groups
}
