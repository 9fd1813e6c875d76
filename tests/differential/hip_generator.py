"""Adds to a HIP program the things about which `kdlink cc` must decide as LTO would.

A register that assembly names is taken whatever the bound. So the functions here hold many values at once instead,
and their compiler chooses between registers and spills by the bound that reaches it.
"""

from .configuration import USUAL_THREADS
from .generator import SIMPLE, Feature, Generator
from .program import DYNAMIC_LDS_TAG, Bounds, Function, LdsVariable, Linkage

THREADS = [64, 128, 256, 512, 1024]


def hold_values(count: int) -> str:
    """Volatile accesses keep their order, so all the values are live between the two loops."""
    loop = f'_Pragma("unroll") for (int i = 0; i < {count}; i++)'
    cell = "((volatile int *)p)[i]"
    return f"{{ int held[{count}]; {loop} held[i] = {cell}; {loop} {cell} = held[{count - 1} - i]; }}"


class HipGenerator(Generator):
    def features(self) -> list[Feature]:
        return [
            *super().features(),
            (0.55, self.add_bounded_kernels),
            (0.45, self.add_header_functions),
            (0.25, self.add_own_lds),
            (0.25, self.add_lds_in_every_file),
            (0.25, self.add_dynamic_lds),
            (0.2, self.add_lds_behind_pointers),
        ]

    # Parts that the features share.

    def usual_bounds(self) -> Bounds:
        return Bounds(self.rng.choice([64, 128, USUAL_THREADS, USUAL_THREADS]))

    def any_bounds(self) -> Bounds:
        threads = self.rng.choice(THREADS)
        if self.chance(0.5):
            return Bounds(threads)
        waves = self.rng.choice([2, 4, 5, 8])
        return Bounds(threads, waves, self.rng.randint(waves, 8) if self.chance(0.25) else None)

    def every_file(self) -> list[int]:
        return self.rng.sample(range(len(self.program.files)), len(self.program.files))

    def lds_variable(self, files: list[int]) -> LdsVariable:
        variable = super().lds_variable(files)
        variable.alignment = self.rng.choice([4, 4, 8, 16, 64])
        return variable

    def sometimes_inlined(self, stem: str, file: int | None = None) -> Function:
        function = self.function(stem, file=file)
        if self.chance(0.4):
            function.attributes.remove("noinline")
        return function

    def with_own_lds(self, function: Function) -> Function:
        variable = self.lds_variable([])
        function.own_lds.append(variable)
        function.statements += variable.access(is_hip=True)
        return function

    def call_from_kernels(self, functions: list[Function]) -> None:
        """Each function gets a kernel, which may call others of them too and have LDS of its own."""
        for function in functions:
            callees = [each for each in functions if each is function or self.chance(0.35)]
            kernel = self.kernel([SIMPLE.call(callee.name) for callee in callees])
            if self.chance(0.5):
                self.with_own_lds(kernel)

    # Bounds.

    def add_bounded_kernels(self) -> None:
        """Kernels with different bounds above one function, which they reach directly, by another or by a pointer."""
        crowded = self.sometimes_inlined("crowded")
        crowded.statements.append(hold_values(self.rng.randrange(30, 150)))
        for _ in range(self.rng.randint(1, 3)):
            statements = self.table_call(SIMPLE, [crowded]) if self.chance(0.12) else [SIMPLE.call(crowded.name)]
            if self.chance(0.4):
                between = self.sometimes_inlined("between")
                between.statements += statements
                statements = [SIMPLE.call(between.name)]
            self.kernel(statements, bounds=self.any_bounds())

    # Header functions.

    def add_header_functions(self) -> None:
        """A chain of functions that every file defines. It may end in one file, and its head may be in a table."""
        callee = self.light("below") if self.chance(0.3) else None
        bounds = self.usual_bounds if callee else self.any_bounds
        for _ in range(self.rng.randint(1, 3)):
            header = self.sometimes_inlined("header")
            header.linkage = Linkage.INLINE
            header.statements.append(hold_values(self.rng.randrange(2, 50)))
            if self.chance(0.25):
                self.with_own_lds(header)
            if callee:
                header.statements.append(SIMPLE.call(callee.name))
            callee = header
        for file in self.every_file()[: self.rng.randint(2, 3)]:
            statements = [SIMPLE.call(header.name)]
            if self.chance(0.4):
                user = self.sometimes_inlined("user", self.any_file(but=file))
                user.statements.append(SIMPLE.call(header.name))
                statements.append(SIMPLE.call(user.name))
            self.kernel(statements, file, bounds())
        if self.chance(0.15):
            self.kernel(self.table_call(SIMPLE, [header]))

    # LDS.

    def add_own_lds(self) -> None:
        """Functions with a variable each. Kernels that reach different ones may leave no layout without holes."""
        self.call_from_kernels(
            [self.with_own_lds(self.sometimes_inlined("own")) for _ in range(self.rng.randint(1, 3))]
        )

    def add_lds_in_every_file(self) -> None:
        """One block that every file names, as RCCL has."""
        files = self.every_file()
        access = self.lds_access(files)
        users = [self.sometimes_inlined("member", file) for file in files[: self.rng.randint(2, 3)]]
        for user in users:
            user.statements += access
        self.call_from_kernels(users)

    def add_dynamic_lds(self) -> None:
        """Arrays of no size, of which a callee and its kernel may name different ones."""

        def access(file: int) -> list[str]:
            variable = self.lds_variable([file])
            variable.length, variable.tag = 0, DYNAMIC_LDS_TAG
            return variable.access(is_hip=True)

        callee = self.sometimes_inlined("spread")
        callee.statements += access(callee.file)
        if self.chance(0.4):
            self.with_own_lds(callee)
        for _ in range(self.rng.randint(1, 2)):
            kernel = self.kernel([SIMPLE.call(callee.name)])
            if self.chance(0.5):
                kernel.statements += access(kernel.file)
            if self.chance(0.6):
                self.with_own_lds(kernel)

    def add_lds_behind_pointers(self) -> None:
        """A table of functions with LDS: their own, or one block that they share with the kernel."""
        targets = [self.light("slot") for _ in range(self.rng.randint(1, 3))]
        block = self.lds_access(self.every_file()) if self.chance(0.5) else []
        for target in targets:
            target.statements += block
            if not block or self.chance(0.4):
                self.with_own_lds(target)
        kernel = self.kernel(block + self.table_call(SIMPLE, targets))
        if self.chance(0.5):
            self.with_own_lds(kernel)
