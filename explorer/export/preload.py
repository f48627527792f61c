"""A folder that serves a plan through two environment variables, where there is no Python."""

import shlex
from pathlib import Path

from explorer.model.environment import Environment
from explorer.model.errors import ExplorerError
from explorer.model.files import replace_file
from explorer.native.library import library_file
from explorer.native.preload import PLAN, plan_file, preloading

LIBRARY, PICKS, ABOUT = FILES = ("libexplorer.so", "plan.bin", "README.txt")

_ABOUT = """The picks of an explorer plan, tuned on {environment}.
To give them to a program that uses cuBLAS as a shared library, set these, with this folder's path as DIR:

    LD_PRELOAD=DIR/{library} {variable}=DIR/{picks} ./program

The two files belong together. {picks} holds compiled GPU code, so trust it as you would the library.
"""


def write_folder(folder: Path, words: bytes, environment: Environment) -> str:
    """Write the folder, and return the shell assignments that serve it."""
    whole = folder.resolve()
    variables = preloading(whole / LIBRARY, {}) | {PLAN: str(whole / PICKS)}
    about = _ABOUT.format(environment=environment, library=LIBRARY, picks=PICKS, variable=PLAN)
    contents = {LIBRARY: library_file().read_bytes(), PICKS: plan_file(words), ABOUT: about.encode(errors="replace")}
    with ExplorerError.on_os_error(f"cannot write to {folder}"):
        whole.mkdir(parents=True, exist_ok=True)
        for name, data in contents.items():
            replace_file(whole / name, data, durable=True)
    return " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items()) + "\n"
