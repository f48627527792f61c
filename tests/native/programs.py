"""Runs programs under `explorer run` and `explorer record`, as a user would."""

import json
import os
import subprocess
import sys
from pathlib import Path

from explorer import Problem
from tests.fakes.libraries import built, parse_log
from tests.native import client
from tests.paths import ROOT

EXPLORER = [sys.executable, "-m", "explorer"]
PLAIN = Problem(client.M, client.N, client.K, api="gemm", beta=1)
# The opening of a scenario with streams and graphs.
GRAPHS = """
driver, one = client.driver, c_void_p(client.place(np.ones(1, "f4")).ctypes.data)
a, b = (c_void_p(client.operand("f32", K, M)[1].ctypes.data) for _ in "ab")
outputs = [c_void_p(client.operand("f32", N, M)[1].ctypes.data) for _ in range(300)]
def multiply(stream, output):
    client.blas.cublasSetStream_v2(client.handle, c_void_p(stream))
    assert client.blas.cublasSgemm_v2(client.handle, 0, 0, M, N, K, one, a, M, b, K, one, outputs[output], M) == 0
def after(stream, other):
    driver.cuEventCreate(byref(event := c_void_p()), 0)
    driver.cuEventRecord(event, c_void_p(other))
    driver.cuStreamWaitEvent(c_void_p(stream), event, 0)
def captured(work):
    driver.cuStreamBeginCapture_v2(c_void_p(1), 0)
    work()
    assert driver.cuStreamEndCapture(c_void_p(1), byref(graph := c_void_p())) == 0
    return graph
def chain(*numbers):
    return captured(lambda: [multiply(1, each) for each in numbers])
def show(name=b"buffers"):
    print(driver.fake_get(name))
"""


def client_of(scenario, major=13):
    return [sys.executable, client.__file__, str(major), scenario]


def problems_of_every_form():
    problems = {}
    for name, kind, dtype, out, compute in client.forms():
        api = "strided" if "Strided" in name else "pointer-array" if "Batched" in name else "gemm"
        sizes = (client.M, 1 if kind == "gemv" else client.N, client.K, 1 if api == "gemm" else client.BATCH)
        problems[Problem(*sizes, dtype, api=api, out_dtype=out, compute=compute, beta=1)] = None
    return list(problems)


def environment(fake=True, **more):
    fakes = {"LD_LIBRARY_PATH": str(built()), "FAKE_LOG": str(Path("fake.log").absolute())} if fake else {}
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])} | fakes | more


def start(*words, fake=True, stdin=None, **variables):
    command = [str(word) for word in words]
    return subprocess.run(
        command, env=environment(fake, **variables), input=stdin, capture_output=True, text=True, timeout=300
    )


def under_plan(command, *flags, **options):
    """What it printed, and its statistics."""
    done = start(*EXPLORER, "run", "--plan", "plan.json", "--stats", "stats.json", *flags, "--", *command, **options)
    assert done.returncode == 0, done.stderr
    return done, json.loads(Path("stats.json").read_text())


def fake_calls():
    return parse_log(Path("fake.log").read_text())
