"""The `kdlink` script behaves as the Rust program does."""

import os
import signal
import subprocess
import sys

import pytest

import kdlink


def test_the_command_and_the_package_have_one_version(command):
    for start in [[command], [sys.executable, "-m", "kdlink"]]:
        assert subprocess.check_output([*start, "--version"], text=True) == f"kdlink {kdlink.__version__}\n"
        assert "Usage: kdlink " in subprocess.check_output([*start, "--help"], text=True)


def test_exit_codes_are_kept(command, stock, tmp_path):
    for arguments, code in [(["report", stock], 0), (["check", stock], 1), (["check", tmp_path / "no"], 2), ([], 2)]:
        ended = subprocess.run([command, *arguments], capture_output=True, check=False)
        assert ended.returncode == code
        assert b"Traceback" not in ended.stderr


def test_an_argument_need_not_be_utf8(command, objects, tmp_path):
    subprocess.run([command, "link", "-j2", *objects, "-o", b"\xff.hsaco"], cwd=tmp_path, check=True)
    assert os.listdir(os.fsencode(tmp_path)) == [b"\xff.hsaco"]


@pytest.mark.parametrize("name", ["ld.lld", "ld.kdlink"])
def test_a_symlink_with_a_linkers_name_links(name, command, objects, tmp_path):
    (tmp_path / name).symlink_to(command)
    # First on PATH, `ld.lld` also finds itself when it looks for the real one.
    environment = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    output = tmp_path / "app.hsaco"
    subprocess.run([name, "-shared", *objects, "-o", output], env=environment, check=True, timeout=60)
    assert kdlink.findings(kdlink.check(output), "error") == []


def test_an_interrupt_ends_the_command_at_once(command, objects, tmp_path):
    # The signal comes from the linker, so that it arrives while the Rust program runs.
    linker = tmp_path / "interrupt"
    linker.write_text('#!/bin/sh\nkill -INT "$PPID"\n')
    linker.chmod(0o755)
    ended = subprocess.run(
        [command, "link", *objects, "-o", tmp_path / "app.hsaco"],
        env=os.environ | {"KDLINK_LINKER": str(linker), "TMPDIR": str(tmp_path)},
        # Tests that run in the background ignore the signal, and the command would inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        capture_output=True,
        check=False,
    )
    assert (ended.returncode, ended.stderr) == (-signal.SIGINT, b"")
