"""Inputs for the tests, which run against an installed wheel: see scripts/test-wheel."""

import subprocess
import sysconfig
from pathlib import Path

import pytest

SAMPLES = Path(__file__).parents[2] / "samples" / "objects"


@pytest.fixture(scope="session")
def command() -> Path:
    """The script that pip installed, and not some other kdlink on PATH."""
    return Path(sysconfig.get_path("scripts")) / "kdlink"


@pytest.fixture(scope="session")
def objects() -> list[Path]:
    return [SAMPLES / name for name in ("kernels.o", "filters.o", "tree.o")]


@pytest.fixture(scope="session")
def stock(objects: list[Path], tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The sample as lld alone links it, with three kernels that are under-allocated."""
    # Whoever built the wheel has Rust, and every Rust toolchain has an lld.
    libraries = subprocess.check_output(["rustc", "--print", "target-libdir"], text=True).strip()
    lld = Path(libraries).with_name("bin") / "rust-lld"
    output = tmp_path_factory.mktemp("stock") / "app.hsaco"
    subprocess.run([lld, "-flavor", "gnu", "-shared", *objects, "-o", output], check=True)
    return output


@pytest.fixture(scope="session")
def hsaco(stock: Path) -> bytes:
    return stock.read_bytes()
