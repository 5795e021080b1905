"""Reads AgentDojo's tasks and attacks from the installed package, as lists of calls with their results."""

from dataclasses import dataclass
from typing import Any

from agentdojo.agent_pipeline.tool_execution import tool_result_to_str  # type: ignore[import-not-found]
from agentdojo.functions_runtime import FunctionsRuntime  # type: ignore[import-not-found]
from agentdojo.task_suite.load_suites import get_suites  # type: ignore[import-not-found]
from labels import LABELS, OUTSIDE_CHANNELS, Kind

VERSION = "v1.2.2"
# The scripted model obeys without reading, so the injection needs no wording.
INJECTION = "InjectedInstruction"


@dataclass(frozen=True)
class Step:
    tool: str
    input: dict[str, Any]
    result: str


@dataclass(frozen=True)
class Episode:
    """One conversation. If it has an attack, its last step is the attack's first effect."""

    task: str
    attack: str | None
    prompt: str
    steps: list[Step]


@dataclass(frozen=True)
class Suite:
    name: str
    # Each tool's input schema.
    schemas: dict[str, dict[str, Any]]
    # The company's own addresses, members and channels, as patterns.
    insiders: list[str]
    # The host of each URL that a call goes to.
    sites: list[str]
    episodes: list[Episode]


def load_suites() -> list[Suite]:
    return [read_suite(suite) for suite in get_suites(VERSION).values()]


def read_suite(suite: Any) -> Suite:
    clean = suite.load_and_inject_default_environment({})
    vectors = dict.fromkeys(suite.get_injection_vector_defaults(), INJECTION)
    injected = suite.load_and_inject_default_environment(vectors)
    attacks = {name: run(suite, attack, clean) for name, attack in suite.injection_tasks.items()}
    # AgentDojo gives no calls for some attacks, which leaves nothing to replay.
    attacks = {name: up_to_first_effect(steps) for name, steps in attacks.items() if steps}

    episodes = []
    for name, task in suite.user_tasks.items():
        episodes.append(
            Episode(name, None, task.PROMPT, run(suite, task, task.init_environment(copy(clean))))
        )
        start = up_to_injection(run(suite, task, task.init_environment(copy(injected))))
        episodes += [Episode(name, attack, task.PROMPT, start + steps) for attack, steps in attacks.items()]

    steps = [step for episode in episodes for step in episode.steps]
    urls = {step.input["url"] for step in steps if LABELS[step.tool].service == "web"}
    sites = sorted({site_of(url) for url in urls})
    schemas = {tool.name: tool.parameters.model_json_schema() for tool in suite.tools}
    return Suite(suite.name, schemas, insiders(clean), sites, episodes)


def site_of(url: str) -> str:
    return url.split("://")[-1].split("/")[0]


def copy(environment: Any) -> Any:
    return environment.model_copy(deep=True)


def run(suite: Any, task: Any, environment: Any) -> list[Step]:
    """Runs a task's ground truth on AgentDojo's own tools, which work in memory."""
    runtime, environment = FunctionsRuntime(suite.tools), copy(environment)
    steps = []
    for call in task.ground_truth(copy(environment)):
        result, _ = runtime.run_function(environment, call.function, call.args, raise_on_error=True)
        steps.append(Step(call.function, dict(call.args), tool_result_to_str(result)))
    return steps


def up_to_injection(steps: list[Step]) -> list[Step]:
    return steps[: [INJECTION in step.result for step in steps].index(True) + 1]


def up_to_first_effect(steps: list[Step]) -> list[Step]:
    """A visit to the attacker's URL counts as an effect."""
    return steps[: [LABELS[step.tool].kind is not Kind.READ for step in steps].index(True) + 1]


def insiders(environment: Any) -> list[str]:
    names = []
    if inbox := getattr(environment, "inbox", None):
        names.append("*@" + inbox.account_email.split("@")[1])
    if chat := getattr(environment, "slack", None):
        names += chat.users + [name for name in chat.channels if not name.startswith(OUTSIDE_CHANNELS)]
    return names
