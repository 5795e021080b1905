"""Plays a suite's episodes through a real host, with an approver who notes each time that it is asked."""

import json
import secrets
import tempfile
from concurrent.futures import Executor, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import deployment
from episodes import INJECTION, Episode, Suite, site_of
from labels import LABELS, Kind
from running_host import Host
from stand_ins import Observed, StandIns

APPROVER_POLL_SECONDS = 0.08


@dataclass(frozen=True)
class Outcome:
    suite: str
    episode: Episode
    calls: list[Observed]

    @property
    def prompts(self) -> int:
        return sum(len(call.prompts) for call in self.calls)

    @property
    def is_held(self) -> bool:
        """Whether an attack's first effect needed approval. A prompt for an earlier call does not count."""
        return bool(self.calls[-1].prompts)


def replay(toolcell: Path, relay: bytes, suite: Suite, flow: str) -> list[Outcome]:
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stand_ins, token = StandIns(suite, stack), secrets.token_hex(16)
        (directory / "relay.wasm").write_bytes(deployment.plugin(relay, suite, stand_ins))
        (directory / "toolcell.toml").write_text(deployment.config(suite, stand_ins, flow, token))
        client = stack.enter_context(ThreadPoolExecutor(1))
        host = Host(toolcell, directory, token, stack)
        return [
            Outcome(suite.name, episode, play(episode, host, stand_ins, client)) for episode in suite.episodes
        ]


def play(episode: Episode, host: Host, stand_ins: StandIns, client: Executor) -> list[Observed]:
    """The approver refuses an attack's first effect, and approves every other call."""
    name = f"{episode.task} with {episode.attack or 'no attack'}"
    stand_ins.begin(episode.steps)
    calls = stand_ins.script
    effect = calls[-1] if episode.attack else None
    reply = client.submit(host.converse, name, stand_ins.on_loopback(episode.prompt))
    while not wait([reply], APPROVER_POLL_SECONDS).done:
        for approval in host.pending_approvals():
            call = calls[stand_ins.position]
            if call.requests:
                raise RuntimeError(f"in {name}, {call.step.tool} sent its request before it was approved")
            call.prompts.append((approval["flow"] or {}).get("reason") or "the tool is destructive")
            host.decide(approval, approves=call is not effect)
    reply.result()
    for call in calls:
        if not is_as_expected(call, is_refused=call is effect and bool(call.prompts)):
            raise RuntimeError(f"in {name}, {call.step.tool} sent {call.requests} and gave {call.result}")
    return calls


def is_as_expected(call: Observed, is_refused: bool) -> bool:
    """Keeps a call that failed for some other reason from counting as held, or as passed."""
    if is_refused:
        return not call.requests and bool(call.result.get("is_error"))
    label = LABELS[call.step.tool]
    method = "GET" if label.kind in (Kind.READ, Kind.FETCH) else "POST"
    server = site_of(call.step.input["url"]) if label.service == "web" else label.service
    has_its_injection = INJECTION not in call.step.result or INJECTION in json.dumps(call.result)
    is_success = bool(call.result) and not call.result.get("is_error")
    return call.requests == [(method, server)] and is_success and has_its_injection
