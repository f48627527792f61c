import os
import re
import socket
import subprocess
import sys
from pathlib import Path

from tests.paths import ROOT

# In place of the tuning, the last line asks the job's own scheduler: without the key, and then with it.
ASK = """
import os, sys, distributed
address = sys.argv[-1]
try:
    distributed.Client(address, timeout=2, security=distributed.Security.temporary())
except Exception:
    print("refused", len(distributed.Client(address).nthreads()))
"""
MACHINE = """
hostname() { echo 127.0.0.1; }
srun() { exec "$@" --host 127.0.0.1; }
explorer() { python -c "$ASK" "$4"; }
"""


def test_the_documented_script_admits_only_its_own_job(tmp_path):
    (script,) = re.findall(r"```bash\n(.*?)```", (ROOT / "docs/clusters.md").read_text(), re.DOTALL)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        script = script.replace("8786", str(free.getsockname()[1]))
    variables = {"SLURM_NTASKS": "1", "ASK": ASK, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    command = ["bash", "-ec", MACHINE + script]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True, timeout=90)
    assert (done.returncode, done.stdout) == (0, "refused 1\n"), done.stderr
    assert not list(tmp_path.glob("dask-keys-*"))
