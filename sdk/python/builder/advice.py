"""What to use in place of common packages that cannot run in a plugin."""

import re

_NATIVE = "needs native code"
_SOCKETS = "opens its own connections, and a plugin has only the host's HTTP"
_PROCESSES = "needs other processes, and a plugin can start none"
_MODELS = "Call the API with httpx or requests, or ask the operator's models with `toolcell.models`."

PYDANTIC = (
    "Use a dataclass or a TypedDict, with `toolcell.Field` for bounds. To keep `BaseModel`, depend on"
    ' "pydantic<2", which is pure Python and has the older API (`validator`, `parse_obj`).'
)
# No release of these can work, so naming one fails before anything is downloaded.
_NEVER = (
    ("numpy scipy", _NATIVE, "Use `math`, `statistics` and `array`, or mpmath."),
    (
        "pandas polars pyarrow duckdb",
        _NATIVE,
        "Use `csv` and `sqlite3`, and for Excel files openpyxl and XlsxWriter.",
    ),
    ("lxml selectolax", _NATIVE, 'Use `xml.etree`, or beautifulsoup4 with "html.parser".'),
    ("orjson ujson", _NATIVE, "Use `json`."),
    ("msgspec", _NATIVE, "Use `json` and dataclasses."),
    ("pydantic-core", _NATIVE, PYDANTIC),
    ("regex", _NATIVE, "Use `re`."),
    ("pillow opencv-python", _NATIVE, "Use pypng, or write SVG as text."),
    ("matplotlib", _NATIVE, "Use pygal, which draws SVG."),
    ("pymupdf", _NATIVE, "Use pypdf."),
    ("cryptography bcrypt pynacl", _NATIVE, "Use `hashlib`, `hmac` and `secrets`, or rsa."),
    (
        "torch tensorflow scikit-learn tiktoken",
        _NATIVE,
        "Call a service over HTTP, or use `toolcell.models`.",
    ),
    ("aiohttp pycurl", _SOCKETS, "Use httpx or requests."),
    ("websockets websocket-client grpcio paramiko", _SOCKETS, "Use the service's HTTP API."),
    (
        "psycopg psycopg2 psycopg2-binary asyncpg pg8000 pymysql mysqlclient pymongo redis",
        _SOCKETS,
        "Use the database's HTTP API, `sqlite3` or `toolcell.kv`.",
    ),
    (
        "playwright selenium",
        _PROCESSES,
        "Fetch pages with httpx or requests, and read them with beautifulsoup4.",
    ),
)
_CANNOT_RUN = {name: (why, instead) for names, why, instead in _NEVER for name in names.split()}
# Other packages bring these in.
_INSTEAD = {
    "rpds-py": 'For JSON Schema, depend on "jsonschema<4.18" or fastjsonschema.',
    "jiter": _MODELS,
} | {name: instead for name, (_, instead) in _CANNOT_RUN.items()}

# Compiling one of these would take minutes, and be of no use.
NEVER_COMPILED = [name for name, (why, _) in _CANNOT_RUN.items() if why == _NATIVE]
# The SDK's tests run these, whose native code only makes them faster.
WORK_WITHOUT_NATIVE_CODE = ("charset-normalizer", "markupsafe", "pyyaml", "pydantic")


def name_of(requirement: str) -> str:
    """The package's name in its normal form."""
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement.strip(), maxsplit=1)[0]).lower()


def why_not(requirement: str) -> str | None:
    name = name_of(requirement)
    # With a marker, the requirement may be meant only for tests on the author's machine.
    if name not in _CANNOT_RUN or ";" in requirement:
        return None
    why, instead = _CANNOT_RUN[name]
    return f"{name} cannot run in a plugin: it {why}. Remove it from pyproject.toml. {instead}"


def instead_of(names: list[str]) -> str:
    """The advice for the first of these packages that has any."""
    return next((_INSTEAD[name] for name in names if name in _INSTEAD), "Use a pure-Python package.")
