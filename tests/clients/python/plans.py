"""What the scripted vendor is told to do, and what must come of it."""

import json
import uuid


def tools_then_question():
    """Two hidden rounds, the second mixed with a call to the client's `ask`, and then all the results."""
    secret = uuid.uuid4().hex
    plan = [
        {"think": True, "text": "Let me see. ", "calls": [["echo", {"text": secret}], ["datetime", {}]]},
        {"think": True, "calls": [["echo", {"text": "waited"}], ["ask", {"text": "Well?"}]]},
        {"think": True, "recite": True},
    ]
    return json.dumps(plan), [secret, "+00:00", "waited", "theirs"]


RECITE = json.dumps([{"think": True, "recite": True}])
STRUCTURED = json.dumps([{"text": "One moment.", "calls": [["datetime", {}]]}, {"text": '{"hour": 7}'}])
SCHEMA = {
    "type": "object",
    "properties": {"text": {"type": "string"}},
    "required": ["text"],
    "additionalProperties": False,
}


def failing(key, failures):
    """A counted call, and then a round that fails."""
    return json.dumps([{"calls": [["net_count", {"key": key}]]}, {"text": "Half.", "fail": failures}])


def assert_has(text, parts):
    for part in parts:
        assert part in text, f"{part!r} is not in {text!r}"
