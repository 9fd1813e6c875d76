"""Works out what each kernel needs, by plain searches of the true call graph."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from .build import Build
from .configuration import Configuration, Route
from .elf import Allocation, Elf
from .facts import Facts, FunctionId, Symbols, read_facts
from .program import Program

Node = TypeVar("Node")


@dataclass(frozen=True)
class Need:
    """What a kernel needs together with all that it can really reach."""

    functions: frozenset[FunctionId]
    vgprs: int
    agprs: int
    # With VCC and the like.
    sgprs: int
    # The deepest path. If the stack is unbounded, the deepest that repeats no function.
    stack: int
    # The same with the slots that the compiler reserves and no instruction reaches.
    reserved_stack: int
    is_stack_unbounded: bool
    recurses: bool
    lds_variables: frozenset[str]
    lds: int
    # It reaches LDS at an address that another compilation chose.
    has_foreign_lds: bool
    # No size makes that right, because the access became a trap or two compilations chose addresses.
    has_broken_lds: bool
    exceeds_launch_bound: bool
    has_only_direct_calls: bool
    indexes_registers: bool
    # What its compiler gave it, which kdlink keeps unless it tightens.
    compiled: Allocation


@dataclass(frozen=True)
class Truth:
    functions: dict[FunctionId, Facts]
    kernels: dict[str, Need]


def reachable(starts: Iterable[Node], successors: Callable[[Node], Iterable[Node]]) -> set[Node]:
    reached: set[Node] = set()
    pending = list(starts)
    while pending:
        node = pending.pop()
        if node not in reached:
            reached.add(node)
            pending += successors(node)
    return reached


class Oracle:
    def __init__(self, configuration: Configuration, program: Program, functions: dict[FunctionId, Facts]) -> None:
        self.configuration = configuration
        self.program = program
        self.functions = functions
        # `kdlink cc` must give each kernel one layout in every mode, and `lds_layout` judges whether it did.
        self.has_one_lds_layout = configuration.route is Route.OBJECT_LINKING or configuration.launch is not None

    def declared_depth(self, function: FunctionId) -> int | None:
        """It holds for each copy that ThinLTO makes, whose name goes on after a dot."""
        return self.program.recursion_depths.get(function.symbol.split(".")[0])

    def deepest_stack(self, path: list[FunctionId], frame: Callable[[Facts], int]) -> int:
        """A function with a declared depth calls itself, so that many of its frames can be live."""
        facts = self.functions[path[-1]]
        copies = (self.declared_depth(path[-1]) or 1) if path[-1] in facts.callees else 1
        below = (self.deepest_stack([*path, callee], frame) for callee in facts.callees if callee not in path)
        return copies * frame(facts) + max(below, default=0)

    def recurses(self, function: FunctionId) -> bool:
        return function in reachable(self.functions[function].callees, lambda caller: self.functions[caller].callees)

    def recurses_without_bound(self, function: FunctionId) -> bool:
        """Whether it is on a cycle that passes through no function with a declared depth."""

        def callees(caller: FunctionId) -> Iterable[FunctionId]:
            return () if self.declared_depth(caller) else self.functions[caller].callees

        return function in reachable(callees(function), callees)

    def extra_sgprs(self, reached: list[Facts]) -> int:
        """VCC, the XNACK mask and flat scratch lie in that order, so the last one in use decides."""
        gpu = self.configuration.gpu
        vcc = 2 if any(facts.uses_vcc for facts in reached) else 0
        flat_scratch = 6 if gpu.generation < 10 and any(facts.uses_flat_scratch for facts in reached) else 0
        return max(vcc, gpu.reserved_sgprs, flat_scratch)

    def need(self, kernel: FunctionId, compiled: Allocation) -> Need:
        gpu = self.configuration.gpu
        functions = reachable([kernel], lambda function: self.functions[function].callees)
        reached = [self.functions[function] for function in functions]
        vgprs, agprs = max(facts.vgprs for facts in reached), max(facts.agprs for facts in reached)
        variables = {variable for facts in reached for variable in facts.lds_variables}
        lds_units = {function.unit for function in functions if self.functions[function].lds_variables}
        has_foreign_lds = not self.has_one_lds_layout and bool(lds_units - {kernel.unit})
        is_lds_trapped = any(facts.lds_variables and facts.traps for facts in reached)
        return Need(
            functions=frozenset(functions),
            vgprs=vgprs,
            agprs=agprs,
            sgprs=max(facts.numbered_sgprs for facts in reached) + self.extra_sgprs(reached),
            stack=self.deepest_stack([kernel], lambda facts: facts.touched_frame),
            reserved_stack=self.deepest_stack([kernel], lambda facts: facts.frame),
            is_stack_unbounded=any(facts.uses_alloca for facts in reached)
            or any(map(self.recurses_without_bound, functions)),
            recurses=any(map(self.recurses, functions)),
            lds_variables=frozenset(variables),
            lds=sum(self.program.lds[variable].size for variable in variables),
            has_foreign_lds=has_foreign_lds,
            has_broken_lds=is_lds_trapped or (has_foreign_lds and len(lds_units) > 1),
            exceeds_launch_bound=gpu.vector_registers(vgprs, agprs)
            > gpu.vgprs_at_1024_threads * 1024 // compiled.threads,
            has_only_direct_calls=not any(facts.pointer_callees for facts in reached),
            indexes_registers=any(facts.indexes_registers for facts in reached),
            compiled=compiled,
        )


def find_truth(configuration: Configuration, program: Program, build: Build) -> Truth:
    symbols = Symbols(build.units)
    functions = read_facts(build, program, symbols)
    oracle = Oracle(configuration, program, functions)
    kernels = {
        name: oracle.need(FunctionId(index, name), compiled)
        for index, unit in enumerate(build.units)
        for name, compiled in Elf(unit.native_object).allocations(configuration.gpu).items()
        if FunctionId(index, name) in functions
    }
    return Truth(functions, kernels)
