"""CPython with the bindings of one world and no plugin, as componentize-py makes it."""

import os
import shutil
from pathlib import Path

from .. import WORK, fingerprint, install, progress, run_tool, world

_ALL, _WIT = WORK / "interpreters", WORK / "wit"
# An edit can change the world, and so can a wrong guess at the exports in every build.
_KEPT = 3
_COMPONENTIZE_PY = "import componentize_py; componentize_py.script()"


def of_world(used: list[str], exports_finder: bool) -> Path:
    """A folder with `python.wasm`, and under `files` the modules that it can import."""
    shutil.rmtree(_WIT, ignore_errors=True)
    options = world.write(_WIT, used, exports_finder)
    folder = _ALL / fingerprint.of_folders([_WIT, Path(__file__).parent], [install.TOOLCHAIN, *options])[:16]
    if not ((folder / "python.wasm").exists() and (folder / "files" / "python").exists()):
        progress("Preparing the interpreter; later builds reuse it")
        _remove(folder)
        _make(options).rename(folder)
    os.utime(folder)
    for old in sorted(filter(Path.is_dir, _ALL.iterdir()), key=os.path.getmtime)[:-_KEPT]:
        _remove(old)
    return folder


def _remove(folder: Path) -> None:
    """The component goes first, so that a half-removed folder is not taken for an interpreter."""
    (folder / "python.wasm").unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)


def _make(options: list[str]) -> Path:
    draft = _ALL / "draft"
    _remove(draft)
    # These become /0 to /3 in `sys.path`, where the plugin's folders will be mounted.
    paths = [draft / name for name in ("entry", "project", "packages/site-packages", "files")]
    for path in paths:
        path.mkdir(parents=True)
    shutil.copyfile(Path(__file__).with_name("guest") / "toolcell_entry.py", paths[0] / "toolcell_entry.py")
    run_tool(
        "componentize-py",
        install.PYTHON,
        *("-I", "-c", _COMPONENTIZE_PY, *options, "componentize"),
        *(f"--python-path={path}" for path in paths),
        *(f"--output={draft / 'python.wasm'}", "toolcell_entry"),
        # With no VIRTUAL_ENV, the system's packages would be added.
        VIRTUAL_ENV=str(paths[2].parent.resolve()),
    )
    return draft
