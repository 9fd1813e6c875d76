"""Correct a code object that a JIT holds in memory, before it is loaded.

Triton keeps the code object of a compiled kernel as bytes in `kernel.asm["hsaco"]`. So that this
runs without Triton, it fills such a dictionary from a file:

    python in_memory.py app.hsaco
"""

import sys
from pathlib import Path

import kdlink


def corrected(hsaco: bytes) -> bytes:
    """Print what each kernel has and needs, and give a code object in which it has enough."""
    report = kdlink.check(hsaco)
    for code_object in report["code_objects"]:
        for kernel in code_object["kernels"]:
            has, needs = kernel["allocated"]["vgprs"], kernel["required"]["vgprs"]
            print(f"{kernel['name']}: has {has} VGPRs, needs {needs}, {kernel['occupancy']} waves per SIMD")
    if kdlink.findings(report, "error"):
        # This raises kdlink.RejectedError if no descriptor can make a kernel right.
        return kdlink.patch(hsaco)
    return hsaco


if __name__ == "__main__":
    asm = {"hsaco": Path(sys.argv[1]).read_bytes()}
    asm["hsaco"] = corrected(asm["hsaco"])
    print("errors left:", len(kdlink.findings(kdlink.check(asm["hsaco"]), "error")))
