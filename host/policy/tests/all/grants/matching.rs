//! Grant matching, against a model that shares no code with it.

use fastrand::Rng;
use toolcell_policy::{Capability, HttpRule, Target};

use crate::support::*;

const HOSTS: [&str; 7] =
    ["a.test", "x.a.test", "y.x.a.test", "xa.test", "a.test.b.test", "b.test", "11.0.0.1"];
const WILDCARDS: [&str; 4] = ["*", "*.test", "*.a.test", "*.x.a.test"];
const METHODS: [&str; 3] = ["GET", "POST", "PUT"];
const PATHS: [&str; 8] = ["/", "/a", "/a/", "/ab", "/A", "/a/b", "/a/b/c", "/b/c"];
const PATTERNS: [&str; 7] = ["/", "/*", "/a", "/a*", "/a/*", "/*/c", "/a/*/*"];

struct Sample {
    scheme: &'static str,
    host: &'static str,
    port: u16,
    method: &'static str,
    path: &'static str,
}

impl Sample {
    fn random(rng: &mut Rng) -> Self {
        Self {
            scheme: rng.choice(["http", "https"]).unwrap(),
            host: rng.choice(HOSTS).unwrap(),
            port: rng.choice([80, 443, 8443]).unwrap(),
            method: rng.choice(METHODS).unwrap(),
            path: rng.choice(PATHS).unwrap(),
        }
    }

    /// The request, in a random one of the spellings that mean the same.
    fn target(&self, rng: &mut Rng) -> Target {
        let host =
            rng.choice([self.host.to_owned(), self.host.to_uppercase(), format!("{}.", self.host)]).unwrap();
        let is_implied = self.port == default_port(self.scheme) && rng.bool();
        let authority = if is_implied { host } else { format!("{host}:{}", self.port) };
        let path = self.path;
        let paths =
            [path.to_owned(), format!("/z/..{path}"), path.replace('a', "%61"), format!("{path}?/a/b")];
        Target::new(self.method, self.scheme, &authority, &rng.choice(paths).unwrap()).unwrap()
    }
}

#[derive(Debug)]
struct Rule {
    /// None is the origin `*`.
    scheme: Option<&'static str>,
    host: &'static str,
    port: &'static str,
    methods: Vec<String>,
    paths: Vec<String>,
}

impl Rule {
    fn random(rng: &mut Rng) -> Self {
        let mut some = |items: &[&str]| {
            (0..rng.usize(..3)).map(|_| items[rng.usize(..items.len())].to_owned()).collect()
        };
        let (methods, paths) = (some(&METHODS), some(&PATTERNS));
        Self {
            scheme: rng.choice([None, Some("http"), Some("https"), Some("https")]).unwrap(),
            host: if rng.bool() { rng.choice(HOSTS) } else { rng.choice(WILDCARDS) }.unwrap(),
            port: rng.choice(["", ":*", ":443", ":8443"]).unwrap(),
            methods,
            paths,
        }
    }

    fn origin(&self) -> String {
        self.scheme.map_or("*".into(), |scheme| format!("{scheme}://{}{}", self.host, self.port))
    }

    fn granted(&self) -> String {
        let list = |key, items: &[String]| {
            if items.is_empty() { String::new() } else { format!(", {key} = {items:?}") }
        };
        format!(
            "{{ origin = '{}'{}{} }}",
            self.origin(),
            list("methods", &self.methods),
            list("paths", &self.paths)
        )
    }

    fn declared(&self) -> Capability {
        Capability::Http(HttpRule::new(&self.origin(), &self.methods, &self.paths).unwrap())
    }

    fn allows(&self, request: &Sample) -> bool {
        let origin = self.scheme.is_none_or(|scheme| {
            let port = match self.port {
                "" => default_port(scheme),
                ":*" => request.port,
                port => port[1..].parse().unwrap(),
            };
            scheme == request.scheme && port == request.port && glob(self.host, request.host)
        });
        origin
            && (self.methods.is_empty() || self.methods.iter().any(|method| method == request.method))
            && (self.paths.is_empty() || self.paths.iter().any(|pattern| glob(pattern, request.path)))
    }
}

fn default_port(scheme: &str) -> u16 {
    if scheme == "http" { 80 } else { 443 }
}

fn glob(pattern: &str, text: &str) -> bool {
    let Some((head, tail)) = pattern.split_once('*') else { return pattern == text };
    text.strip_prefix(head).is_some_and(|rest| (0..=rest.len()).any(|skip| glob(tail, &rest[skip..])))
}

#[test]
fn a_request_passes_exactly_when_it_is_both_granted_and_declared() {
    let mut rng = Rng::with_seed(2);
    let mut seen = [[0; 2]; 2];
    for _ in 0..400 {
        let mut rules = || (0..rng.usize(..5)).map(|_| Rule::random(&mut rng)).collect::<Vec<_>>();
        let (granted, declared) = (rules(), rules());
        let entries: Vec<_> = granted.iter().map(Rule::granted).collect();
        let access = access(&format!("http = [{}]", entries.join(", ")), declared.iter().map(Rule::declared));
        for _ in 0..40 {
            let request = Sample::random(&mut rng);
            let [is_granted, is_declared] =
                [&granted, &declared].map(|rules| rules.iter().any(|rule| rule.allows(&request)));
            let target = request.target(&mut rng);
            assert_eq!(
                access.check_http(&target).is_ok(),
                is_granted && is_declared,
                "{target} {granted:?} {declared:?}"
            );
            seen[usize::from(is_granted)][usize::from(is_declared)] += 1;
        }
    }
    assert!(seen.as_flattened().iter().all(|count| *count > 200), "too few of one kind: {seen:?}");
}

#[test]
fn a_need_reviewed_as_granted_has_no_request_refused() {
    let mut rng = Rng::with_seed(3);
    let mut checked = 0;
    for _ in 0..1500 {
        let (granted, declared) = (Rule::random(&mut rng), Rule::random(&mut rng));
        let access = access(&format!("http = [{}]", granted.granted()), [declared.declared()]);
        if access.review().needs[0].standing == toolcell_policy::Standing::Granted {
            for request in
                (0..200).map(|_| Sample::random(&mut rng)).filter(|request| declared.allows(request))
            {
                assert!(granted.allows(&request), "{granted:?} {declared:?}");
                checked += 1;
            }
        }
    }
    assert!(checked > 200, "only {checked} requests were checked");
}
