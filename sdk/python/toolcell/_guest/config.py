"""Settings through `wasi:config`."""

from . import Err, interface, valid

_store = interface("config_store")


class _Settings:
    def get(self, name: str) -> object:
        try:
            return _store.get(valid(name))
        except Err:
            return None


BACKEND = _Settings()
