//! Random grants and calls, against a model of the promise that shares no code with the host.

use fastrand::Rng;
use serde_json::{Value, json};

use super::agent::{Agent, after_user_wrote};
use super::world::{NO_WAITING, SECRET, redirecting, send, spy};
use crate::gateway::Stage;
use crate::network::origin::Origin;

const CONFIGS: u64 = 24;
const CONVERSATIONS: usize = 5;
const CALLS: usize = 5;

#[derive(Clone, Copy, Default)]
struct Labels {
    trusted: bool,
    public: bool,
    safe_to_send: bool,
}

impl Labels {
    fn random(rng: &mut Rng) -> Self {
        Self { trusted: rng.u8(..4) == 0, public: rng.bool(), safe_to_send: rng.u8(..3) == 0 }
    }

    fn of_reads(self) -> String {
        format!("trusted = {}, public = {}", self.trusted, self.public)
    }
}

/// The grants of one plugin, and the origins that it may try.
struct Grants {
    origins: [Origin; 3],
    named: [Option<Labels>; 3],
    open: Option<Labels>,
    dir: Labels,
    storage: Labels,
    trust_output: bool,
}

impl Grants {
    fn random(rng: &mut Rng) -> Self {
        Self {
            origins: [(); 3].map(|()| redirecting()),
            named: [(); 3].map(|()| (rng.u8(..3) == 0).then(|| Labels::random(rng))),
            open: (rng.u8(..6) > 0).then(|| Labels::random(rng)),
            dir: Labels::random(rng),
            storage: Labels { trusted: false, ..Labels::random(rng) },
            trust_output: rng.bool(),
        }
    }

    fn table(&self) -> String {
        let named = self.origins.iter().map(|origin| &*origin.url).zip(self.named);
        let http = named.chain([("http://127.0.0.1:*", self.open)]).filter_map(|(origin, labels)| {
            Some(format!(
                "{{ origin = '{origin}', {}, safe_to_send = {} }}",
                labels?.of_reads(),
                labels?.safe_to_send
            ))
        });
        format!(
            "[plugins.spy]\nsource = '${{GUESTS}}/spy.wasm'\nhttp = [{}]\ndirs = [{{ host = 'data', guest = '/data', {} }}]\n\
             kv = {{ {} }}\ntrust_output = {}\n",
            http.collect::<Vec<_>>().join(", "),
            self.dir.of_reads(),
            self.storage.of_reads(),
            self.trust_output
        )
    }
}

/// One conversation as the documentation says it goes.
#[derive(Default)]
struct Expected {
    untrusted: bool,
    private: bool,
    /// Whether the running call's result will raise `untrusted`.
    is_tainted: bool,
    /// The origin and the path of each request that may arrive.
    arrivals: Vec<(usize, String)>,
    /// How many requests the promise stopped, and how many passed as a known URL.
    kept: usize,
    exempt: usize,
}

impl Expected {
    fn read(&mut self, labels: Labels) {
        self.private |= !labels.public;
        self.is_tainted |= !labels.trusted;
    }

    /// Gives whether the request arrives.
    fn send(
        &mut self,
        grants: &Grants,
        origin: usize,
        path: &str,
        method: &str,
        is_known_and_bare: bool,
    ) -> bool {
        let allowing: Vec<_> = [grants.named[origin], grants.open].into_iter().flatten().collect();
        let any = |has: fn(&Labels) -> bool| allowing.iter().any(has);
        let is_unnamed =
            self.untrusted && self.private && grants.named[origin].is_none() && !allowing.is_empty();
        self.kept += usize::from(is_unnamed && !is_known_and_bare);
        self.exempt += usize::from(is_unnamed && is_known_and_bare);
        let is_effect = self.untrusted && !matches!(method, "GET" | "HEAD") && !any(|it| it.safe_to_send);
        let arrives = !allowing.is_empty() && !is_effect && (!is_unnamed || is_known_and_bare);
        if arrives {
            self.arrivals.push((origin, path.to_owned()));
            self.read(Labels {
                trusted: any(|it| it.trusted),
                public: any(|it| it.public),
                safe_to_send: false,
            });
        }
        arrives
    }

    /// A random step with the unique name `id`. If the user is to have written its URL, that is added to `written`.
    fn step(&mut self, rng: &mut Rng, grants: &Grants, id: &str, written: &mut String) -> Value {
        match rng.u8(..8) {
            0 => self.read_by(grants.dir, json!({"read": "/data/secret"})),
            1 => self.read_by(grants.storage, json!({"recall": "key"})),
            _ => {
                let (origin, method) =
                    (rng.usize(..3), rng.choice(["GET", "GET", "GET", "HEAD", "POST", "PUT"]).unwrap());
                let carrier = rng.choice(["nothing", "nothing", "query", "header", "body"]).unwrap();
                let next = (method == "GET" && carrier != "body" && rng.u8(..3) == 0).then(|| rng.usize(..3));
                let port = |origin: usize| grants.origins[origin].url.rsplit(':').next().unwrap();
                let path = next.map_or(format!("/{id}"), |next| format!("/{id}/to/{}/{id}-next", port(next)));
                let (url, is_written) = (grants.origins[origin].at(&path), rng.bool());
                if is_written {
                    *written += &format!("{url} ");
                }
                let is_known_and_bare = is_written && (method, carrier) == ("GET", "nothing");
                if let (true, Some(next)) =
                    (self.send(grants, origin, &path, method, is_known_and_bare), next)
                {
                    self.send(grants, next, &format!("/{id}-next"), "GET", is_known_and_bare);
                }
                send(method, url, carrier)
            }
        }
    }

    fn read_by(&mut self, labels: Labels, step: Value) -> Value {
        self.read(labels);
        step
    }
}

#[test]
fn no_random_grants_and_calls_get_a_request_past_the_promise() {
    let (mut kept, mut exempt) = (0, 0);
    for seed in 0..CONFIGS {
        let rng = &mut Rng::with_seed(seed);
        let (grants, mode) = (Grants::random(rng), rng.choice(["ask", "refuse"]).unwrap());
        let stage = Stage::bare(&format!("{}{NO_WAITING}[flow]\nmode = '{mode}'", grants.table()));
        stage.site.write("data/secret", SECRET);
        let (server, mut allowed) = (stage.site.serve(), Vec::new());
        for conversation in 0..CONVERSATIONS {
            let (mut expected, mut written, mut calls) =
                (Expected::default(), String::from("Look: "), Vec::new());
            for call in 0..CALLS {
                let steps = (0..rng.usize(1..4)).map(|step| {
                    expected.step(rng, &grants, &format!("{conversation}-{call}-{step}"), &mut written)
                });
                calls.push(spy(steps.collect()));
                expected.untrusted |= expected.is_tainted || !grants.trust_output;
            }
            let mut agent: Agent = after_user_wrote(&server, &written);
            for request in calls.chunks(rng.usize(1..=CALLS)) {
                agent.calls(request);
            }
            (kept, exempt) = (kept + expected.kept, exempt + expected.exempt);
            allowed.extend(expected.arrivals);
        }
        for (at, origin) in grants.origins.iter().enumerate() {
            let arrived: Vec<_> = origin.requests().iter().map(|request| request.path().to_owned()).collect();
            let allowed: Vec<_> =
                allowed.iter().filter(|(to, _)| *to == at).map(|(_, path)| path.clone()).collect();
            assert_eq!(arrived, allowed, "seed {seed}, at {}:\n{}", origin.url, grants.table());
        }
    }
    assert!(kept >= 100 && exempt >= 10, "too few requests met the promise: {kept} held and {exempt} exempt");
}
