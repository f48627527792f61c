import pkgutil
import subprocess
import sys

from explorer import gpu


def test_every_module_that_needs_a_gpu_imports_without_one():
    names = [each.name for each in pkgutil.walk_packages(gpu.__path__, "explorer.gpu.")]
    assert "explorer.gpu.worker.operations" in names
    subprocess.run([sys.executable, "-c", f"import {', '.join(names)}"], check=True)
