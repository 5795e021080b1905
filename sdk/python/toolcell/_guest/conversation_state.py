"""The conversation's value, through `toolcell:host/conversation-state`."""

from .._errors import Error
from . import Err, interface

_state = interface("host_conversation_state")


class _State:
    def load(self) -> object:
        try:
            return _state.load()
        except Err as error:
            raise Error(error.value) from None

    def save(self, value: bytes) -> object:
        try:
            return _state.save(value)
        except Err as error:
            raise Error(error.value) from None


BACKEND = _State()
