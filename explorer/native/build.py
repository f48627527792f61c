"""Compiles the runtime's library. The wheel's build runs this file by itself, so it imports nothing of explorer."""

import hashlib
import os
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

FOLDER = Path(__file__).parent
GLIBC = "2.28"  # the oldest on which the wheel's library loads
FLAGS = ("-std=c++17", "-O2", "-fPIC", "-s", "-fvisibility=hidden")
LINKING = ("-shared", "-Wl,-z,nodelete", "-ldl", "-lpthread")


def sources() -> list[Path]:
    return sorted(path for path in FOLDER.glob("*/*") if path.suffix in (".cpp", ".hpp", ".map"))


@cache
def file_name() -> str:
    """Return the library's name. It holds a digest of the sources, so one built from others is never loaded."""
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources()))
    return f"libexplorer-{platform.machine()}-{digest.hexdigest()[:12]}.so"


def build(folder: Path) -> Path:
    """Build the library, with ziglang if it is installed and else the system's compiler. Raise OSError on failure."""
    if find_spec("ziglang"):
        compiler = [sys.executable, "-m", "ziglang", "c++", "-target", f"{platform.machine()}-linux-gnu.{GLIBC}"]
    else:
        compiler = ["c++", "-static-libstdc++", "-static-libgcc"]
    target = folder / file_name()
    partial = target.with_name(f".{os.getpid()}.{target.name}")
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = {path: f"{scratch}/{at}.o" for at, path in enumerate(sources()) if path.suffix == ".cpp"}
        # zig compiles its C++ library at its first link, which takes as long as our files do, so that begins first.
        steps = [[*LINKING, "-xc++", os.devnull, "-o", f"{scratch}/empty.so"]]
        steps += [["-c", str(path.relative_to(FOLDER)), "-o", made] for path, made in objects.items()]
        list(pool.map(lambda step: _run([*compiler, *FLAGS, *step]), steps))
        names = ["-Wl,--version-script=library/symbols.map", f"-Wl,-soname,{target.name}"]
        _run([*compiler, *FLAGS, *objects.values(), *LINKING, *names, "-o", str(partial.absolute())])
    partial.replace(target)
    return target


def _run(command: list[str]) -> None:
    done = subprocess.run(command, cwd=FOLDER, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise OSError(f"the compiler failed: {done.stderr.strip()[-4000:]}")
