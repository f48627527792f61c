"""Puts the compiled runtime into the wheel. Where it cannot be built, all that needs no GPU still installs."""

import platform
import runpy
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class RuntimeHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if sys.platform != "linux":
            return
        folder = Path(self.root, "explorer", "native")
        native = runpy.run_path(str(folder / "build.py"))
        library = folder / native["file_name"]()
        for outdated in set(folder.glob("libexplorer-*.so")) - {library}:
            outdated.unlink()
        try:
            if not library.exists():
                native["build"](folder)
        except OSError as error:
            self.app.display_warning(f"explorer's runtime was not built, so nothing can be tuned or applied: {error}")
            return
        build_data["artifacts"].append(f"/explorer/native/{library.name}")
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-manylinux_{native['GLIBC'].replace('.', '_')}_{platform.machine()}"
