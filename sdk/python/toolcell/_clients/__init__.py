"""Sends the requests of the usual HTTP libraries through the host.

Only the lowest layer of each library is replaced, so its own code still handles redirects, cookies,
retries, encodings and errors. No library is imported here: each is adapted when the plugin imports it.
"""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from . import for_httpx, for_requests, for_stdlib
from .transport import Patches

_ADAPTERS: dict[str, Callable[[Any], Patches]] = {
    "http.client": for_stdlib.adapt_http_client,
    "urllib.request": for_stdlib.adapt_urllib,
    "urllib3": for_requests.adapt_urllib3,
    "requests": for_requests.adapt_requests,
    "httpx": for_httpx.adapt,
    "httpx2": for_httpx.adapt,
}
_ABSENT = object()


class Adapters:
    """An import hook that adapts each library as soon as it has loaded."""

    def __init__(self) -> None:
        self._replaced: list[tuple[object, str, object]] = []

    def install(self) -> None:
        if self in sys.meta_path:
            return
        sys.meta_path.insert(0, self)
        for name in _ADAPTERS:
            if name in sys.modules:
                self.adapt(name)

    def remove(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        while self._replaced:
            owner, name, original = self._replaced.pop()
            if original is _ABSENT:
                delattr(owner, name)
            else:
                setattr(owner, name, original)

    def adapt(self, library: str) -> None:
        for owner, name, value in _ADAPTERS[library](sys.modules[library]):
            self._replaced.append((owner, name, vars(owner).get(name, _ABSENT)))
            setattr(owner, name, value)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _ADAPTERS:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if spec := finder.find_spec(name, path, target):
                spec.loader = _AdaptingLoader(spec, self)  # type: ignore[assignment]
                return spec
        return None


class _AdaptingLoader:
    def __init__(self, spec: ModuleSpec, adapters: Adapters) -> None:
        self._spec, self._adapters = spec, adapters
        self._loader: Any = spec.loader

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        # A package reads its data files through its real loader.
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        self._adapters.adapt(self._spec.name)
