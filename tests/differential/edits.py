"""Changes a HIP program as a developer would between two links."""

from dataclasses import replace
from enum import Enum
from random import Random

from .configuration import USUAL_THREADS
from .generator import touch
from .hip_generator import THREADS
from .program import Program


class Edit(Enum):
    BODY = "a body"
    LAUNCH_BOUND = "a launch bound"
    LDS_SIZE = "an LDS size"
    HOST_LINE = "a host-only line"


def edit(rng: Random, program: Program) -> Edit:
    """Makes one change, and tells its kind."""
    sized = [variable for variable in program.lds.values() if variable.length]
    kind = rng.choice([kind for kind in Edit if sized or kind is not Edit.LDS_SIZE])
    match kind:
        case Edit.BODY:
            rng.choice(program.functions).statements.insert(0, touch(f"v{rng.randrange(4, 24)}"))
        case Edit.LAUNCH_BOUND:
            bounded = [(kernel, kernel.bounds) for kernel in program.kernels if kernel.bounds]
            kernel, bounds = rng.choice(bounded)
            # A larger work-group could not launch with the registers that some functions name.
            largest = max(bounds.threads, USUAL_THREADS)
            others = [threads for threads in THREADS if threads <= largest and threads != bounds.threads]
            kernel.bounds = replace(bounds, threads=rng.choice(others))
        case Edit.LDS_SIZE:
            variable = rng.choice(sized)
            variable.length = rng.choice([length for length in range(1, 1000) if length != variable.length])
        case Edit.HOST_LINE:
            file = rng.choice(program.files)
            name = f"on_host_{program.files.index(file)}_{len(file.host_code)}"
            file.host_code.append(f"int {name}() {{ return {rng.randrange(1000)}; }}")
    return kind
