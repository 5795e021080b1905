"""Two edits to a component of componentize-py's. Its first core module holds the memory and all data."""

import re
from collections.abc import Iterator
from io import BytesIO

_HEADER_BYTES, _PAGE_BYTES = 8, 65536
# The ids of a component's sections, and then those of a core module's.
_CORE_MODULE, _CORE_INSTANCES = 1, 2
_MEMORY, _EXPORTS, _DATA, _DATA_COUNT = 5, 7, 11, 12
_INSTANCE_SORT, _I32_CONST, _END = b"\x12", b"\x41", b"\x0b"
# Runtimes take at most 100,000 data segments.
_MAX_SEGMENTS, _LEAST_GAP = 50_000, 64


def with_memory(component: bytes, memory: bytes) -> bytes:
    """The component that starts with these contents of its memory."""
    sections = list(_sections(component))
    first = next(index for index, (kind, _) in enumerate(sections) if kind == _CORE_MODULE)
    module, segments = sections[first][1], list(_segments(memory))
    replaced = {
        _MEMORY: _vector([b"\0" + _number(len(memory) // _PAGE_BYTES)]),
        _DATA: _vector(segments),
        _DATA_COUNT: _number(len(segments)),
    }
    parts = [_section(kind, replaced.get(kind, body)) for kind, body in _sections(module)]
    sections[first] = _CORE_MODULE, b"".join([module[:_HEADER_BYTES], *parts])
    return b"".join([component[:_HEADER_BYTES], *(_section(*section) for section in sections)])


def with_last_module(component: bytes, module: bytes, imports: dict[str, str]) -> bytes:
    """The component that instantiates `module` after all its own.

    `imports` has each name that the module imports from, and an export by which to know the instance.
    """
    exports: list[set[bytes]] = []
    instances: list[int | None] = []
    for kind, body in _sections(component):
        if kind == _CORE_MODULE:
            exports.append(set(_read_named_items(BytesIO(dict(_sections(body)).get(_EXPORTS, b"\0")))))
        elif kind == _CORE_INSTANCES:
            instances.extend(_modules_of_instances(body))
    arguments = []
    for name, export in imports.items():
        found = (at for at, of in enumerate(instances) if of is not None and export.encode() in exports[of])
        arguments.append(_sized(name.encode()) + _INSTANCE_SORT + _number(next(found)))
    instance = b"\0" + _number(len(exports)) + _vector(arguments)
    return component + _section(_CORE_MODULE, module) + _section(_CORE_INSTANCES, _vector([instance]))


def _segments(memory: bytes) -> Iterator[bytes]:
    """Leaves out the long runs of zeros."""
    gap, start = max(_LEAST_GAP, len(memory) // _MAX_SEGMENTS), 0
    # With a literal at its start, the pattern is found several times faster.
    for zeros in re.finditer(bytes(gap) + rb"\0*", memory + bytes(gap)):
        if zeros.start() > start:
            yield b"\0" + _I32_CONST + _address(start) + _END + _sized(memory[start : zeros.start()])
        start = zeros.end()


def _sections(binary: bytes) -> Iterator[tuple[int, bytes]]:
    reader = BytesIO(binary)
    reader.seek(_HEADER_BYTES)
    while kind := reader.read(1):
        yield kind[0], reader.read(_read_number(reader))


def _modules_of_instances(section: bytes) -> Iterator[int | None]:
    """Gives None for an instance that only gathers the exports of others."""
    reader = BytesIO(section)
    for _ in range(_read_number(reader)):
        yield _read_number(reader) if reader.read(1) == b"\0" else None
        _read_named_items(reader)


def _read_named_items(reader: BytesIO) -> list[bytes]:
    """Exports and arguments are both a name, a byte for the sort, and an index."""
    names = []
    for _ in range(_read_number(reader)):
        names.append(reader.read(_read_number(reader)))
        reader.read(1)
        _read_number(reader)
    return names


def _read_number(reader: BytesIO) -> int:
    byte = reader.read(1)[0]
    return byte if byte < 0x80 else byte & 0x7F | _read_number(reader) << 7


def _number(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _number(value >> 7)


def _address(value: int) -> bytes:
    """An `i32.const` is signed, so a number whose last group has its top bit set needs one group more."""
    return bytes([value]) if value < 0x40 else bytes([value & 0x7F | 0x80]) + _address(value >> 7)


def _sized(body: bytes) -> bytes:
    return _number(len(body)) + body


def _vector(items: list[bytes]) -> bytes:
    return _number(len(items)) + b"".join(items)


def _section(kind: int, body: bytes) -> bytes:
    return bytes([kind]) + _sized(body)
