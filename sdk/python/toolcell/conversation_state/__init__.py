"""One value that lasts through a conversation, separate for each plugin, caller and user.

Ask for it with `need.conversation_state`. Without the grant, both functions raise `Error`.
"""

from .._host import backend

__all__ = ["load", "save"]


def load() -> bytes | None:
    """The value, unless none was saved or it has been evicted."""
    value: bytes | None = backend("conversation_state").load()
    return value


def save(value: bytes) -> bool:
    """Stores up to 4 MiB.

    Gives False, and stores nothing, if another call has saved since this one last loaded or saved.
    """
    # Anything but bytes would trap on its way to the host.
    data = value if type(value) is bytes else bytes(memoryview(value))
    return bool(backend("conversation_state").save(data))
