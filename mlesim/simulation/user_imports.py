"""Load a user's model or estimator from a reference such as `my.py:fit`."""

import hashlib
import sys
import traceback
from contextlib import redirect_stdout
from importlib import import_module
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any

from mlesim.errors import InputError, suggest


def load_object(spec: str, relative_to: str | Path | None = None) -> Any:
    """The object that `file.py:name` or `package.module:name` stands for.

    A relative file is looked for in the folder `relative_to`, by default the current one.
    """
    source, _, name = spec.rpartition(":")
    if not source or not all(part.isidentifier() for part in name.split(".")):
        raise InputError(f"{spec!r} must name a file and something in it, as in my.py:fit.")
    try:
        with redirect_stdout(sys.stderr):  # Standard output may be carrying JSON.
            found: Any = _module(source, Path(relative_to or "."))
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"{source} could not be loaded: {_explained(error, source)}") from error
    for part in name.split("."):
        if not hasattr(found, part):
            public = [key for key in dir(found) if not key.startswith("_")]
            raise InputError(f"{source} defines no {name!r}." + suggest(part, public))
        found = getattr(found, part)
    return found


def _module(source: str, folder: Path) -> ModuleType:
    if not source.endswith(".py"):
        return import_module(source)
    path = (folder / Path(source).expanduser()).resolve()
    if not path.is_file():
        raise InputError(f"There is no file {path}; check the path before the colon.")
    text = decode_source(path.read_bytes())
    # Two references to one file share its objects, while an edited file is run afresh.
    key = "_mlesim_user_" + hashlib.sha256(f"{path}\0{text}".encode()).hexdigest()[:16]
    if key not in sys.modules:
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))  # It may import the files beside it.
        module = sys.modules[key] = ModuleType(key)
        module.__file__ = str(path)
        try:
            exec(compile(text, str(path), "exec"), vars(module))
        except BaseException:
            del sys.modules[key]
            raise
    return sys.modules[key]


def _explained(error: BaseException, source: str) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if Path(frame.filename).name == Path(source).name]
    return f"{type(error).__name__}: {error}" + (f" (line {lines[-1]})." if lines else ".")
