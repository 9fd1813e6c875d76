"""What the test must know of each processor, from LLVM's AMDGPUUsage.rst."""

from dataclasses import dataclass
from enum import Enum, auto


class Agprs(Enum):
    """Where a processor keeps its accumulation registers."""

    NONE = auto()
    OWN_FILE = auto()
    SHARED_FILE = auto()


def round_up(value: int, step: int) -> int:
    return -(-value // step) * step


@dataclass(frozen=True)
class Gpu:
    name: str
    generation: int
    # The unit of the descriptor's VGPR field, at the default wave size.
    vgpr_block: int
    # The most vector registers with which a work-group of 1,024 threads can launch.
    vgprs_at_1024_threads: int
    # The SGPRs that every kernel pays for the XNACK mask or architected flat scratch.
    reserved_sgprs: int = 0
    agprs: Agprs = Agprs.NONE
    has_both_wave_sizes: bool = False
    first_clang: int = 19

    def vector_registers(self, vgprs: int, agprs: int) -> int:
        """The figure that the descriptor's VGPR field must cover."""
        if self.agprs is Agprs.SHARED_FILE and agprs:
            return round_up(vgprs, 4) + agprs
        return max(vgprs, agprs)


GPUS = [
    Gpu("gfx803", 8, 4, 64),
    Gpu("gfx900", 9, 4, 64, reserved_sgprs=4),
    Gpu("gfx908", 9, 4, 64, reserved_sgprs=4, agprs=Agprs.OWN_FILE),
    Gpu("gfx90a", 9, 8, 128, reserved_sgprs=4, agprs=Agprs.SHARED_FILE),
    Gpu("gfx942", 9, 8, 128, reserved_sgprs=6, agprs=Agprs.SHARED_FILE),
    Gpu("gfx950", 9, 8, 128, reserved_sgprs=6, agprs=Agprs.SHARED_FILE, first_clang=22),
    Gpu("gfx1010", 10, 8, 128, has_both_wave_sizes=True),
    Gpu("gfx1030", 10, 8, 128, has_both_wave_sizes=True),
    Gpu("gfx1100", 11, 8, 192, has_both_wave_sizes=True),
    Gpu("gfx1201", 12, 8, 192, has_both_wave_sizes=True),
    Gpu("gfx1250", 12, 16, 128, first_clang=22),
]
