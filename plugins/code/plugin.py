"""The `code` tool."""

from interpreter import library, program
from toolcell import Content, need, tool

need.calls("*", "A program calls the other tools.", optional=True)
need.conversation_state("A program's variables last through the conversation.", optional=True)
need.write_dir(None, "A program reads and writes the files that you grant.", optional=True)

library.load()
program.prepare()


@tool(runs_programs=True, examples=[{"code": "import statistics\nprint(statistics.median([3, 1, 2]))"}])
def code(code: str, fresh: bool = False) -> list[Content]:
    """Runs a Python 3.14 program in a sandbox, and gives only what it prints. Use it to compute, and to
    call tools many times or filter large results, so that you read just the answer. For one call, use the
    tool itself.

    Each tool is an async function that takes one dict or keywords, and gives a string. Top-level await
    works: `rows = json.loads(await some_tool({"id": 1}))`. Read-only calls overlap under `asyncio.gather`,
    and the others run in order. A failed call raises `ToolError`, which has `code` and `message`.
    `tools["name"]` is the same function, for a name that an import hides. `show(result)` gives you a
    result's images and PDFs, and also takes an image's bytes.

    Variables, imports, functions and classes last through the conversation, up to 4 MiB. Open files and
    modules' settings, such as a random seed, do not.

    The standard library is there, with csv, decimal, sqlite3, statistics and zoneinfo. There are no other
    packages (no numpy, pandas or requests), no network, threads, subprocesses or input(), no bz2, lzma,
    ssl, ctypes or doctest, and no files outside the directories named below, temporary ones included.
    sqlite3 has no WAL, FTS or 'localtime'.

    Args:
        code: The program.
        fresh: Forget the variables of earlier programs first.
    """
    return program.run(code, fresh)
