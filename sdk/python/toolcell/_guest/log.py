"""Sends the `logging` module's records to the operator's log."""

import logging

from . import interface, valid

_log = interface("logging")
_LEVELS = (
    (logging.CRITICAL, _log.Level.CRITICAL),
    (logging.ERROR, _log.Level.ERROR),
    (logging.WARNING, _log.Level.WARN),
    (logging.INFO, _log.Level.INFO),
)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = next((level for least, level in _LEVELS if record.levelno >= least), _log.Level.DEBUG)
        try:
            # The context stays empty, because the host already names the plugin and the call.
            _log.log(level, "", valid(self.format(record)))
        except Exception:
            self.handleError(record)


def install() -> None:
    """Sends logs to the host. Call it last: there is no host to log to while the component is built."""
    root = logging.getLogger()
    for handler in root.handlers[:]:
        # The handler that `basicConfig` adds would repeat each line through stderr.
        if type(handler) is logging.StreamHandler:
            root.removeHandler(handler)
    root.addHandler(_Handler())
