import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress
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
    command, out, err = ["bash", "-ec", MACHINE + script], tmp_path / "out", tmp_path / "err"
    with out.open("w") as stdout, err.open("w") as stderr:
        options = {"cwd": tmp_path, "env": os.environ | variables, "stdout": stdout, "stderr": stderr}
        job = subprocess.Popen(command, start_new_session=True, **options)
    try:
        status = job.wait(timeout=90)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(job.pid, signal.SIGKILL)  # as Slurm does when a job ends: a worker may outlast its scheduler
    assert (status, out.read_text()) == (0, "refused 1\n"), err.read_text()
    assert not list(tmp_path.glob("dask-keys-*"))
