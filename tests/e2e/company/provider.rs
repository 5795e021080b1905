//! A real OpenID provider. The top of its script says how a test steers it.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::bridges::servers::{Service, agent};
use crate::harness::{Finished, Server, interpreter, succeed};

pub(super) const CLIENT_SECRET: &str = "secret-of-the-service";

pub(super) struct Provider {
    pub(super) issuer: String,
    _process: Service,
}

/// How the browser's last address gets back to the command that signs in.
pub(super) enum Return {
    ByRedirect,
    Pasted,
}

impl Provider {
    pub(super) fn start() -> Self {
        let process = Service::start("typescript", "servers/identity_provider.ts", &[], "");
        Self { issuer: process.origin.clone(), _process: process }
    }

    pub(super) fn control(&self, changes: Value) -> Value {
        let reply = agent().post(format!("{}/control", self.issuer)).send(changes.to_string());
        serde_json::from_reader(reply.unwrap().into_body().into_reader()).unwrap()
    }

    /// One of the lists of what it has seen.
    pub(super) fn seen(&self, list: &str) -> Vec<String> {
        serde_json::from_value(self.control(json!({}))[list].take()).unwrap()
    }

    pub(super) fn mint(&self, how: Value) -> String {
        self.control(json!({"mint": how}))["token"].as_str().unwrap().to_owned()
    }

    /// An `oauth` table for its client `service`.
    pub(super) fn client_credentials(&self, secret: &str) -> String {
        format!(
            "{{ token_url = '{}/token', client_id = 'service', client_secret = '{secret}', scopes = ['tools'] }}",
            self.issuer
        )
    }

    /// The refresh token of a sign-in that the operator made with some other program.
    pub(super) fn refresh_token(&self) -> String {
        const CLIENT: [(&str, &str); 2] =
            [("client_id", "registered"), ("redirect_uri", "http://127.0.0.1/callback")];
        let asked = [("response_type", "code"), ("scope", "tools offline_access"), ("prompt", "consent")];
        let url = url::Url::parse_with_params(&format!("{}/auth", self.issuer), CLIENT.iter().chain(&asked))
            .unwrap();
        let returned = url::Url::parse(&self.browse(url.as_str())).unwrap();
        let code =
            returned.query_pairs().find(|(name, _)| name == "code").unwrap_or_else(|| panic!("{returned}")).1;
        let grant = [
            ("grant_type", "authorization_code"),
            ("code", &code),
            ("client_secret", "secret-of-the-registered-client"),
        ];
        let reply = agent().post(format!("{}/token", self.issuer)).send_form(CLIENT.into_iter().chain(grant));
        let tokens: Value = serde_json::from_reader(reply.unwrap().into_body().into_reader()).unwrap();
        tokens["refresh_token"].as_str().unwrap().to_owned()
    }

    fn browse(&self, url: &str) -> String {
        self.control(json!({"browse": url}))["returned"].as_str().unwrap().to_owned()
    }

    /// Runs a command that signs in, and is its operator.
    pub(super) fn sign_in(&self, command: &mut Command, how: Return) -> Finished {
        self.sign_in_with(command, |returned, stdin| match how {
            Return::ByRedirect => _ = agent().get(returned).call().unwrap(),
            Return::Pasted => writeln!(stdin, "{returned}\r").unwrap(),
        })
    }

    pub(super) fn sign_in_with(
        &self,
        command: &mut Command,
        come_back: impl FnOnce(&str, &mut dyn Write),
    ) -> Finished {
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (mut printed, mut stdout) = (BufReader::new(child.stdout.take().unwrap()), String::new());
        while !stdout.contains("  http") && printed.read_line(&mut stdout).unwrap() > 0 {}
        if let Some(url) = stdout.split_whitespace().find(|word| word.starts_with(&self.issuer)) {
            come_back(&self.browse(url), child.stdin.as_mut().unwrap());
        }
        printed.read_to_string(&mut stdout).unwrap();
        let output = child.wait_with_output().unwrap();
        Finished { code: output.status.code(), stdout, stderr: String::from_utf8(output.stderr).unwrap() }
    }

    /// What the official TypeScript client prints once it has signed in and called `tool`.
    pub(super) fn official_client_calls(&self, server: &Server, tool: &str, input: Value) -> String {
        let mut client = interpreter("typescript");
        client.env("MCP_URL", format!("http://{}/mcp", server.address)).env("ISSUER", &self.issuer);
        succeed(client.env("TOOL", tool).env("INPUT", input.to_string()).arg("sign_in.ts"))
    }
}
