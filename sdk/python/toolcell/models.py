"""Asks the operator's model upstreams. Ask for this with `need.models`.

The host chooses the upstream and its API, and holds the key. With no `model`, it takes the first that
the operator granted by name. A model that is not granted raises `Denied`, which names those that are.
"""

import base64
from dataclasses import dataclass
from typing import Any

from . import http
from ._errors import Denied, Error, InvalidInput

__all__ = ["ImageReply", "TextReply", "image", "text"]


@dataclass(frozen=True, kw_only=True)
class TextReply:
    """A language model's answer, without its thinking. `is_cut_off` if it reached its limit on tokens."""

    model: str
    text: str
    is_cut_off: bool
    input_tokens: int
    output_tokens: int


@dataclass(frozen=True, kw_only=True)
class ImageReply:
    """An image, as the file's bytes or else as a link. Token counts are 0 if the provider does not say."""

    model: str
    data: bytes | None
    url: str | None
    input_tokens: int
    output_tokens: int


def text(
    prompt: str,
    *,
    model: str | None = None,
    system: str | None = None,
    max_tokens: int | None = None,
    temperature: float | None = None,
) -> TextReply:
    """Asks a language model, and waits for the whole answer. None is the provider's default."""
    reply = _send(
        "text", prompt=prompt, model=model, system=system, max_tokens=max_tokens, temperature=temperature
    )
    return TextReply(text=reply["text"], is_cut_off=reply["is_cut_off"], **_common(reply))


def image(
    prompt: str,
    *,
    model: str | None = None,
    size: str | None = None,
    quality: str | None = None,
    output_format: str | None = None,
) -> ImageReply:
    """Orders one image. The settings are those of OpenAI's Images API, such as `size="1536x1024"`."""
    reply = _send(
        "image", prompt=prompt, model=model, size=size, quality=quality, output_format=output_format
    )
    data = base64.b64decode(reply["data"]) if reply.get("data") else None
    return ImageReply(data=data, url=reply.get("url"), **_common(reply))


def _common(reply: Any) -> dict[str, Any]:
    return {name: reply[name] for name in ("model", "input_tokens", "output_tokens")}


def _send(route: str, **request: object) -> Any:
    given = {name: value for name, value in request.items() if value is not None}
    response = http.post(f"http://models.toolcell.invalid/v1/{route}", json=given)
    if response.status == 200:
        return response.json()
    raise {400: InvalidInput, 403: Denied}.get(response.status, Error)(response.json().get("error", ""))
