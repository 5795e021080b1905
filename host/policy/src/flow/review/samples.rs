//! Requests that stand for all those that a plugin could make.

use super::{ReviewedPlugin, add_new};
use crate::access::Route;
use crate::grants::HttpRule;
use crate::origins::{OriginPattern, Reach, Target};

/// These stand for "any method".
pub(super) const USUAL_METHODS: [&str; 5] = ["GET", "POST", "PUT", "PATCH", "DELETE"];
/// A plugin chooses how many methods and paths it declares, and must not make a review slow.
const MAX_SAMPLES_OF_A_GRANT: usize = 512;

/// A request that is declared and granted.
pub(super) struct Sample {
    /// The index of its entry in `http`.
    pub(super) grant: usize,
    /// The origins that it stands for.
    pub(super) origin: OriginPattern,
    pub(super) target: Target,
    pub(super) route: Route,
    /// Whether it goes to an engine of a built-in.
    pub(super) is_to_engine: bool,
    /// Whether that engine returns only what is on the public web.
    pub(super) is_to_public_engine: bool,
    /// Whether it asks that engine to fetch the URL in the call's input.
    pub(super) is_relayed: bool,
}

impl Sample {
    pub(super) fn is_write(&self) -> bool {
        !matches!(self.target.method(), "GET" | "HEAD")
    }
}

pub(super) fn of(plugin: &ReviewedPlugin<'_>) -> Vec<Sample> {
    let (access, grants) = (plugin.access, plugin.access.grants());
    let engines = grants.engines(plugin.builtin);
    let with_method = |origin: &str, method: &str| HttpRule::new(origin, &[method.to_owned()], &[]).ok();
    let to_engines = engines.iter().filter_map(|it| with_method(&it.origin.to_string(), it.method));
    // These two built-ins declare GET and POST to anywhere, but their code is the host's own and does less.
    let wanted = match plugin.builtin {
        Some("web_search") => to_engines.collect(),
        Some("web_fetch") => to_engines.chain(with_method("*", "GET")).collect(),
        _ => access.declared_requests(),
    };
    let mut samples = Vec::new();
    for (index, grant) in grants.http.iter().enumerate() {
        let tried =
            wanted.iter().filter_map(|rule| Some((rule, rule.origin.shared_with(&grant.rule.origin)?)));
        let tried = tried.flat_map(|(rule, shared)| {
            // Within a wildcard, an origin that gets a secret raises another mark than the rest.
            let with_secret = grants.secrets.iter().filter(|secret| shared.matches(&secret.origin));
            let mut origins = vec![shared.clone()];
            with_secret.for_each(|secret| add_new(&mut origins, secret.origin.clone().into()));
            origins.into_iter().flat_map(|origin| requests(origin, &grant.rule, rule))
        });
        for (origin, target) in tried.take(MAX_SAMPLES_OF_A_GRANT) {
            let Ok(reach) = access.check_http(&target) else { continue };
            let route = access.route(&target, reach);
            let engine = engines.iter().find(|engine| engine.origin == target.origin);
            let is_relayed = plugin.builtin == Some("web_fetch") && engine.is_some();
            // The host refuses the first once it has an address, and `web_fetch` never fetches a page of an engine.
            let is_never_sent =
                reach == Reach::Public && target.is_localhost() || is_relayed && target.method() == "GET";
            // Where a named grant decides the request, that grant's own samples stand for it.
            if !is_never_sent && route.is_open == grant.is_open() {
                let (is_to_engine, is_to_public_engine) =
                    (engine.is_some(), engine.is_some_and(|it| it.is_public));
                samples.push(Sample {
                    grant: index,
                    origin,
                    target,
                    route,
                    is_to_engine,
                    is_to_public_engine,
                    is_relayed,
                });
            }
        }
    }
    samples
}

/// Requests to `origin` whose method and path both rules allow.
fn requests<'a>(
    origin: OriginPattern,
    granted: &'a HttpRule,
    wanted: &'a HttpRule,
) -> impl Iterator<Item = (OriginPattern, Target)> + 'a {
    let listed = [&granted.methods, &wanted.methods].into_iter().find(|methods| !methods.is_empty());
    let mut methods =
        listed.map_or(USUAL_METHODS.into(), |it| it.iter().map(String::as_str).collect::<Vec<_>>());
    methods.retain(|method| wanted.methods.is_empty() || wanted.methods.iter().any(|it| it == method));
    // No tool is known to send a HEAD, and a line for one would only repeat the line for a GET.
    let has_get = methods.contains(&"GET");
    methods.retain(|method| *method != "HEAD" || !has_get);
    let patterns =
        |rule: &'a HttpRule| rule.paths.as_globs().chain(rule.paths.is_empty().then(|| "/*".to_owned()));
    let paths =
        patterns(granted).filter_map(move |one| patterns(wanted).find_map(|other| shared_path(&one, &other)));
    paths.flat_map(move |path| {
        let origin = origin.clone();
        methods.clone().into_iter().filter_map(move |method| {
            let example = origin.example().to_string();
            let (scheme, authority) = example.split_once("://")?;
            Some((origin.clone(), Target::new(method, scheme, authority, &path).ok()?))
        })
    })
}

/// A path that matches both patterns, if there is one.
fn shared_path(one: &str, other: &str) -> Option<String> {
    /// What stands before the first `*`, between that and the last, and after the last.
    fn parts(pattern: &str) -> Option<[&str; 3]> {
        let (start, rest) = pattern.split_once('*')?;
        let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
        Some([start, middle, end])
    }
    let path = match (parts(one), parts(other)) {
        (None, _) => one.to_owned(),
        (_, None) => other.to_owned(),
        (Some(one), Some(other)) => {
            let longer = |at: usize| std::cmp::max_by_key(one[at], other[at], |part| part.len());
            [longer(0), one[1], other[1], longer(2)].join("*").replace('*', "x")
        }
    };
    [one, other].iter().all(|pattern| wildmatch::WildMatch::new(pattern).matches(&path)).then_some(path)
}
