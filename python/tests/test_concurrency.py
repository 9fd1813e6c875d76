"""Threads and forks. What fails here hangs, so it runs in a process that can be ended."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import kdlink

# The alarm ends a process that hangs, whoever holds the GIL. A forked child must set its own.
PRELUDE = """
import os, pathlib, signal, sys, warnings
import kdlink
warnings.simplefilter("ignore")  # Printing one would release the GIL.
signal.alarm(60)
path = sys.argv[1]
data = pathlib.Path(path).read_bytes()
"""

# With so long a switch interval, Python never takes the GIL from a thread. The other thread can
# therefore run only if a call gives it up. If none does, the loop goes on until the alarm.
RUN_DURING_CALL = """
import threading
kdlink.{call}  # The first call may release it just to set things up.
sys.setswitchinterval(1000)
started, ran = threading.Event(), []
threading.Thread(target=lambda: ran.append(started.wait())).start()
started.set()
assert not ran
while not ran:
    kdlink.{call}
"""

# It takes several inputs for work to be handed to other threads.
CALL_AFTER_FORK = """
def calls():
    return kdlink.check([path] * 4), kdlink.report(data, jobs=2), kdlink.patch(data)

expected = calls()
if os.fork() == 0:
    signal.alarm(30)
    os._exit(calls() != expected)
assert os.wait()[1] == 0
assert calls() == expected
"""


def run(script, path):
    subprocess.run([sys.executable, "-c", PRELUDE + script, path], check=True)


@pytest.mark.parametrize("call", ["check(path)", "report(data)", "patch(data)"])
def test_a_call_releases_the_gil(call, stock):
    run(RUN_DURING_CALL.format(call=call), stock)


def test_a_forked_child_can_call(stock):
    run(CALL_AFTER_FORK, stock)


def test_threads_can_call_at_once(hsaco):
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(kdlink.report, [hsaco] * 16)) == [kdlink.report(hsaco)] * 16
