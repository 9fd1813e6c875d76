"""Makes a seed's program: a random graph of direct calls, and a random choice of features on top of it.

A fault shows only if the function that kdlink overlooks needs more than all else that the kernel reaches. So a feature
has heavy functions of its own, and usually a light kernel of its own.
"""

from collections.abc import Callable
from itertools import count
from random import Random

from .configuration import USUAL_THREADS, Configuration, Route
from .gpus import Agprs
from .program import (
    FINI_KERNEL,
    FIRST_LDS_TAG,
    INIT_KERNEL,
    POINTER_CALL_MARK,
    Bounds,
    File,
    Function,
    LdsVariable,
    Linkage,
    Program,
    Signature,
    mark,
)

# How likely a program is to have a feature, and what adds it.
Feature = tuple[float, Callable[[], None]]

KERNEL = Signature("void", "int *p", "p")
SIMPLE = Signature("int", "int *p", "p")
WITH_COUNT = Signature("int", "int *p, long n", "p, sum", "sum += n;")
OTHER_POINTER = Signature("int", "float *q", "(float *)p", "int *p = (int *)q;")
WITH_RAY = Signature("int", "int *p, struct Ray r", "p, *(struct Ray *)p", "sum += r.b;")
WITH_BLOCK = Signature("int", "int *p, struct Block b", "p, *(struct Block *)p", "sum += b.a[p[0]];")
VARIADIC = Signature(
    "int",
    "int *p, ...",
    "p, sum, 2.0, p",
    "__builtin_va_list v; __builtin_va_start(v, p); sum += __builtin_va_arg(v, int); __builtin_va_end(v);",
)
COMMON_SIGNATURES = [SIMPLE, SIMPLE, WITH_COUNT, OTHER_POINTER, WITH_BLOCK, VARIADIC]

USUAL_CONSTRUCTOR = Signature("void", "void", "", "int *p = state;")
ODD_CONSTRUCTORS = [
    Signature("int", "void", "", "int *p = state;"),
    Signature("void", "int argc, char **argv", "", "int *p = state;"),
]


def touch(register: str) -> str:
    instruction = {"v": "v_mov_b32", "s": "s_mov_b32", "a": "v_accvgpr_write_b32"}[register[0]]
    return f'__asm__ volatile("{instruction} {register}, 0" ::: "{register}");'


def local_array(length: int) -> str:
    return f"volatile int a[{length}]; a[p[0]] = 1; sum += a[p[1]];"


class Generator:
    def __init__(self, rng: Random, configuration: Configuration) -> None:
        self.rng = rng
        self.configuration = configuration
        self.numbers = count()
        # Every program has a C file and a C++ file in which `Ray` is complete, and one more in which it is not.
        files = [File("c.c", True), File("cpp.cpp", True), File(rng.choice(["opaque.c", "opaque.cpp"]), False)]
        rng.shuffle(files)
        self.program = Program(files, is_hip=configuration.launch is not None)
        # clang 19 has no `va_arg` in HIP.
        has_variadics = not self.program.is_hip or configuration.clang > 19
        self.signatures = [signature for signature in COMMON_SIGNATURES if has_variadics or signature != VARIADIC]
        self.cpp_file = next(index for index, file in enumerate(files) if file.is_cpp and file.defines_ray)
        self.opaque_file = next(index for index, file in enumerate(files) if not file.defines_ray)
        # The functions of the random graph, to which features may add calls.
        self.graph: list[Function] = []

    def generate(self) -> Program:
        self.add_graph()
        for probability, add in self.features():
            if self.chance(probability):
                add()
        return self.program

    def features(self) -> list[Feature]:
        configuration = self.configuration
        is_thin = configuration.route is Route.THIN_LTO
        # The back end of clang 19 refuses a dynamic alloca, but under LTO the back end is lld's, and only HIP
        # is linked by lld 19.
        is_hip = self.program.is_hip
        has_alloca = configuration.clang > 19 or (configuration.route.is_lto and not is_hip)
        # The oracle needs a listing of a function that indexes vectors, and the mode `object` leaves none.
        has_listing = configuration.route.is_lto or not is_hip
        return [
            (0.3, self.add_table),
            (0.15, self.add_cast_and_back),
            (0.1, self.add_cast_with_manifest),
            (0.15, self.add_table_of_incomplete_type),
            (0.25, self.add_virtual_call),
            (0.25, self.add_call_in_assembly),
            # HIP forbids the attribute on a device function.
            (0 if is_hip else 0.2, self.add_constructors),
            (0.1, self.add_recursion),
            (0.2, self.add_bounded_recursion),
            (0.12 if has_alloca else 0, self.add_alloca),
            (0.25, self.add_weak_function),
            (0.2, self.add_inline_function),
            (0.15 if has_listing else 0, self.add_indexed_vectors),
            (0.06 if configuration.has_work_group_attribute else 0, self.add_launch_bound),
            (0.8 if configuration.folds_functions else 0, self.add_foldable_functions),
            (0.7 if configuration.has_version_script else 0.15, self.add_namesakes),
            (0.2, self.add_private_lds),
            # Elsewhere this makes a program that must be refused, which then tests nothing else.
            (0.3 if configuration.shares_lds or is_thin else 0.05, self.add_lds_across_files),
            # Whether two namesakes can be confused depends on the order of their files, so a second pair helps.
            (0.9 if configuration.has_version_script else 0, self.add_namesakes),
        ]

    # Parts that the features share.

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def name(self, stem: str) -> str:
        return f"{stem}{next(self.numbers)}"

    def any_file(self, *, but: int | None = None) -> int:
        return self.rng.choice([index for index in range(len(self.program.files)) if index != but])

    def function(self, stem: str, signature: Signature = SIMPLE, file: int | None = None) -> Function:
        """A new function that does nothing yet, and is never inlined."""
        function = Function(self.name(stem), self.any_file() if file is None else file, signature)
        function.attributes.append("noinline")
        self.program.functions.append(function)
        return function

    def weigh_down(self, function: Function, fewest_vgprs: int, most_vgprs: int) -> Function:
        function.statements.append(touch(f"v{self.rng.randrange(fewest_vgprs, most_vgprs)}"))
        if self.chance(0.3):
            function.statements.append(touch(f"s{self.rng.randrange(40, 96)}"))
        if self.configuration.gpu.agprs is not Agprs.NONE and self.chance(0.25):
            function.statements.append(touch(f"a{self.rng.randrange(60)}"))
        if self.chance(0.6):
            function.statements.append(local_array(self.rng.randrange(20, 400)))
        return function

    def light(self, stem: str, signature: Signature = SIMPLE, file: int | None = None) -> Function:
        return self.weigh_down(self.function(stem, signature, file), 4, 30)

    def heavy(self, stem: str, signature: Signature = SIMPLE, file: int | None = None) -> Function:
        return self.weigh_down(self.function(stem, signature, file), 70, 180)

    def kernel(self, statements: list[str], file: int | None = None, bounds: Bounds | None = None) -> Function:
        kernel = self.function("kernel_", KERNEL, file)
        kernel.attributes = ["global" if self.program.is_hip else "amdgpu_kernel", 'visibility("protected")']
        if self.configuration.has_work_group_attribute:
            kernel.bounds = bounds or self.usual_bounds()
        kernel.statements += statements
        return kernel

    def usual_bounds(self) -> Bounds:
        """Bounds under which a kernel may reach any function."""
        return Bounds(USUAL_THREADS)

    def reach(self, statements: list[str], file: int | None = None) -> None:
        """Puts statements where a kernel runs them: in a new kernel, below one, or in the random graph."""
        hosts = [function for function in self.graph if file in (None, function.file)]
        if hosts and self.chance(0.15):
            self.rng.choice(hosts).statements += statements
        elif self.chance(0.5):
            self.kernel(statements, file)
        else:
            caller = self.function("caller", file=file)
            caller.statements += statements
            self.kernel([SIMPLE.call(caller.name)])

    def table(self, signature: Signature, entries: list[str], file: int | None = None) -> str:
        """An array of function pointers. It is volatile, so that calls through it stay indirect."""
        name = self.name("table")
        declaration = signature.declare(f"(*volatile {name}[{len(entries)}])")
        self.program.declarations.append(f"extern {declaration};")
        owner = self.program.files[self.any_file() if file is None else file]
        owner.variables.append(f"{declaration} = {{{', '.join(entries)}}};")
        return name

    def pointer_call(self, targets: list[str], statement: str) -> list[str]:
        site = self.name("site")
        self.program.pointer_targets[site] = targets
        return [mark(POINTER_CALL_MARK, site), statement]

    def table_call(self, signature: Signature, targets: list[Function], file: int | None = None) -> list[str]:
        names = [target.name for target in targets]
        return self.pointer_call(names, signature.call(f"{self.table(signature, names, file)}[p[3]]"))

    def lds_variable(self, files: list[int]) -> LdsVariable:
        variable = LdsVariable(
            self.name("tile"), FIRST_LDS_TAG + len(self.program.lds), self.rng.randrange(1, 1000), files
        )
        self.program.lds[variable.name] = variable
        return variable

    def lds_access(self, files: list[int]) -> list[str]:
        """Uses a new LDS variable, which the first file defines and any others declare."""
        return self.lds_variable(files).access(is_hip=self.program.is_hip)

    # Direct calls.

    def add_graph(self) -> None:
        """Functions that call earlier ones, and kernels that reach them all."""
        uncalled: list[Function] = []
        for _ in range(self.rng.randint(2, 5)):
            function = self.weigh_down(self.function("node", self.rng.choice(self.signatures)), 4, 64)
            if self.chance(0.3):
                function.attributes.remove("noinline")
            callees = self.rng.sample(self.graph, min(len(self.graph), self.rng.randint(0, 2)))
            function.statements += [callee.signature.call(callee.name) for callee in callees]
            if callees and self.chance(0.25):
                function.statements.append(f"if (p[4]) return {callees[0].name}({callees[0].signature.arguments});")
            uncalled = [other for other in uncalled if other not in callees] + [function]
            self.graph.append(function)
        for function in uncalled:
            self.kernel([function.signature.call(function.name)])

    def add_weak_function(self) -> None:
        """Two definitions of one name. The strong one wins, or else the first in the link."""
        weak = self.light("hook")
        weak.linkage = Linkage.WEAK
        rival = self.heavy("hook", file=self.any_file(but=weak.file))
        rival.name = weak.name
        rival.linkage = self.rng.choice([Linkage.EXTERNAL, Linkage.EXTERNAL, Linkage.WEAK])
        self.reach([SIMPLE.call(weak.name)], self.rng.choice([weak.file, None]))

    def add_inline_function(self) -> None:
        inline = self.heavy("shared", file=self.cpp_file)
        inline.linkage = Linkage.INLINE
        if self.chance(0.5):
            inline.statements.append(SIMPLE.call(self.heavy("below").name))
        for index, file in enumerate(self.program.files):
            if file.is_cpp:
                self.reach([SIMPLE.call(inline.name)], index)

    def add_namesakes(self) -> None:
        """A global function, and a static one of the same name in another file."""
        makers = [self.heavy, self.light]
        if self.chance(0.25):
            makers.reverse()
        public = makers[0]("work")
        private = makers[1]("work", file=self.any_file(but=public.file))
        private.name, private.linkage = public.name, Linkage.STATIC
        self.reach([SIMPLE.call(public.name)], self.any_file(but=private.file))
        self.reach([SIMPLE.call(private.name)], private.file)
        if self.chance(0.7):
            # A local symbol of its own changes where the global one lands in the output's symbol table.
            neighbour = self.function("neighbour", file=public.file)
            neighbour.linkage = Linkage.STATIC
            neighbour.attributes.append("used")

    def add_foldable_functions(self) -> None:
        """Leaves that differ only in an array's length, which no instruction shows."""
        file = self.any_file()
        for length in self.rng.sample(range(40, 900), 3):
            leaf = self.function("twin", file=file)
            leaf.statements.append(local_array(length))
            self.reach([SIMPLE.call(leaf.name)])

    def add_indexed_vectors(self) -> None:
        leaf = self.function("pick")
        self.program.indexing_functions[leaf.name] = leaf.file
        vectors = ["x", "y", "z"][: self.rng.randint(1, 3)]
        stores = " ".join(f"{vector}[i] = step; step = step * step + 1;" for vector in vectors)
        leaf.statements += [
            f"typedef float Vector __attribute__((ext_vector_type({self.rng.choice([16, 32, 32])})));",
            f"Vector {', '.join(vectors)}; float step = p[2];",
            "int n = __builtin_amdgcn_readfirstlane(p[0]), j = __builtin_amdgcn_readfirstlane(p[1]);",
            f'_Pragma("nounroll") for (int i = 0; i < n; i++) {{ {stores} }}',
            f"sum += {' * '.join(f'{vector}[j]' for vector in vectors)};",
        ]
        self.reach([SIMPLE.call(leaf.name)])

    def add_launch_bound(self) -> None:
        """A kernel of 1,024 threads, whose callee takes about as many registers as that leaves."""
        limit = self.configuration.gpu.vgprs_at_1024_threads
        callee = self.function("wide")
        callee.statements.append(touch(f"v{limit + self.rng.randint(-4, 1)}"))
        self.kernel([SIMPLE.call(callee.name)], self.any_file(but=callee.file), Bounds(1024))

    # Calls through pointers.

    def add_table(self) -> None:
        """Addresses that are taken in data or in code. A target in the random graph may close a cycle."""
        signature = self.rng.choice(self.signatures)
        owner = self.any_file()
        targets = [self.light("entry", signature, owner), self.heavy("entry", signature)]
        targets[0].linkage = self.rng.choice([Linkage.STATIC, Linkage.EXTERNAL])
        targets += [function for function in self.graph if function.signature == signature and self.chance(0.3)]
        if self.chance(0.6):
            self.reach(self.table_call(signature, targets, owner))
        else:
            table = self.table(signature, [targets[0].name], owner)
            stores = [f"if (p[{index}]) {table}[0] = {target.name};" for index, target in enumerate(targets[1:])]
            self.reach(stores + self.pointer_call([target.name for target in targets], signature.call(f"{table}[0]")))

    def add_cast_and_back(self) -> None:
        """Pointers that are stored as another type. One target differs in what its parameter points to."""
        targets = [self.light("cast").name, self.heavy("cast", self.rng.choice([SIMPLE, OTHER_POINTER])).name]
        table = self.table(Signature("void", "void", ""), [f"(void (*)(void)){target}" for target in targets])
        self.reach(self.pointer_call(targets, SIMPLE.call(f"((int (*)(int *)){table}[p[3]])")))

    def add_cast_with_manifest(self) -> None:
        """A call whose type is not its target's, which only a manifest can reveal."""
        targets = [self.light("cast", WITH_COUNT).name, self.heavy("cast", SIMPLE).name]
        table = self.table(WITH_COUNT, [f"({WITH_COUNT.declare('(*)')}){target}" for target in targets])
        dispatcher = self.function("dispatch")
        dispatcher.statements += self.pointer_call(targets, WITH_COUNT.call(f"{table}[p[3]]"))
        self.program.declared_targets[dispatcher.name] = targets
        self.reach([SIMPLE.call(dispatcher.name)])

    def add_table_of_incomplete_type(self) -> None:
        """A table in the file that cannot know its entries' type, beside one in a file that can."""
        for make, file in [(self.light, self.cpp_file), (self.heavy, self.opaque_file)]:
            target = make("trace", WITH_RAY, self.any_file(but=self.opaque_file))
            self.reach(self.table_call(WITH_RAY, [target], file), self.any_file(but=self.opaque_file))

    def add_virtual_call(self) -> None:
        """A virtual table lies with its class's first method, where `Ray` may be incomplete."""
        program = self.program
        cpp_files = [index for index, file in enumerate(program.files) if file.is_cpp]
        classes = {"Shape": self.light, "Mesh": self.heavy, "Sphere": self.rng.choice([self.light, self.heavy])}
        for name, make in classes.items():
            base = "" if name == "Shape" else " : Shape"
            program.cpp_declarations.append(
                f'extern "C++" {{ struct {name}{base} {{ virtual int id(int *p); virtual int hit(int *p, Ray r); }}; }}'
            )
            program.files[self.cpp_file].variables.append(f"{name} the{name};")
            first = self.light("id", file=self.cpp_file if name == "Shape" else self.rng.choice(cpp_files))
            for method, function in [("id", first), ("hit", make("hit", WITH_RAY, self.cpp_file))]:
                function.name, function.linkage = f"{name}::{method}", Linkage.METHOD
        objects = ", ".join(f"&the{name}" for name in classes)
        program.files[self.cpp_file].variables.append(f"Shape *volatile shapes[] = {{{objects}}};")
        for method, signature, mangled in [("id", SIMPLE, "2idEPi"), ("hit", WITH_RAY, "3hitEPi3Ray")]:
            targets = [f"_ZN{len(name)}{name}{mangled}" for name in classes]
            self.reach(self.pointer_call(targets, signature.call(f"shapes[p[3]]->{method}")), self.cpp_file)

    def add_call_in_assembly(self) -> None:
        """A call that the compiler does not see: alone, or beside a direct or a typed call that it does."""
        target = self.heavy("unseen")
        if self.chance(0.6):
            address = f"(unsigned long){self.table(SIMPLE, [target.name])}[0]"
            operands = f'"v"((int){address}), "v"((int)({address} >> 32))'
            instructions = ["v_readfirstlane_b32 s28, %0", "v_readfirstlane_b32 s29, %1"]
        else:
            target.attributes += ["used", 'visibility("protected")']
            operands = ""
            instructions = [
                "s_getpc_b64 s[28:29]",
                f"s_add_u32 s28, s28, {target.name}@rel32@lo+4",
                f"s_addc_u32 s29, s29, {target.name}@rel32@hi+12",
            ]
        text = "\\n".join([*instructions, "s_swappc_b64 s[30:31], s[28:29]"])
        statement = f'__asm__ volatile("{text}" :: {operands} : "s28", "s29", "s30", "s31", "scc", "memory");'
        statements = self.pointer_call([target.name], statement)
        if self.chance(0.6):
            statements.append(SIMPLE.call(self.light("seen").name))
        if self.chance(0.5):
            statements += self.table_call(WITH_COUNT, [self.light("seen", WITH_COUNT)])
        self.reach(statements)

    def add_constructors(self) -> None:
        self.program.declarations.append("extern int *volatile state;")
        self.program.files[self.any_file()].variables.append("int *volatile state;")
        for attribute, kernel in [("constructor", INIT_KERNEL), ("destructor", FINI_KERNEL)][: self.rng.randint(1, 2)]:
            odd_signature = self.rng.choice([*ODD_CONSTRUCTORS, *ODD_CONSTRUCTORS, USUAL_CONSTRUCTOR])
            functions = [self.light(attribute, USUAL_CONSTRUCTOR), self.heavy(attribute, odd_signature)]
            for function in functions:
                function.linkage = Linkage.STATIC
                function.attributes.append(self.rng.choice([attribute, f"{attribute}(200)"]))
            self.program.pointer_targets[kernel] = [function.name for function in functions]

    # Stacks without an evident bound.

    @staticmethod
    def recurse(caller: Function, callee: Function) -> None:
        """The volatile read after the call keeps the optimiser from making a loop of it."""
        caller.statements.append(f"if (p[5]) {{ sum += {callee.name}(p + 1); sum ^= *(volatile int *)p; }}")

    def add_recursion(self) -> None:
        members = [self.light("cycle") for _ in range(self.rng.randint(1, 3))]
        for caller, callee in zip(members, members[1:] + members[:1], strict=True):
            self.recurse(caller, callee)
        self.reach([SIMPLE.call(members[0].name)])

    def add_bounded_recursion(self) -> None:
        """A recursion with a declared depth, and often another in its component, of which that says nothing."""
        bounded = self.light("walk")
        self.program.recursion_depths[bounded.name] = self.rng.randint(2, 6)
        members = [bounded, self.light("deep")] if self.chance(0.7) else [bounded]
        for member in members:
            self.recurse(member, member)
            self.reach([SIMPLE.call(member.name)])
        if len(members) > 1 and self.chance(0.4):
            self.recurse(members[0], members[1])
            self.recurse(members[1], members[0])
        elif len(members) > 1:
            # Neither calls the other. They only seem to, as their addresses are taken with the callback's type.
            callback = self.table_call(SIMPLE, [self.light("callback")])
            self.table(SIMPLE, [member.name for member in members])
            for member in members:
                member.statements += callback

    def add_alloca(self) -> None:
        function = self.light("grow")
        function.statements.append("volatile int *b = (int *)__builtin_alloca(p[2]); b[p[0]] = 1; sum += b[p[1]];")
        self.reach([SIMPLE.call(function.name)])

    # LDS.

    def add_private_lds(self) -> None:
        """LDS that stays within one file, which every route can link."""
        file = self.any_file()
        statements = self.lds_access([file])
        if self.chance(0.6):
            helper = self.light("stage", file=file)
            helper.linkage = Linkage.STATIC
            helper.statements += self.lds_access([file])
            statements.append(SIMPLE.call(helper.name))
        self.kernel(statements, file)

    def add_lds_across_files(self) -> None:
        """A function with LDS that a kernel in another file calls. Its own file may have no kernel that does."""
        stage = self.light("stage")
        far_file = self.any_file(but=stage.file)
        is_shared = self.configuration.shares_lds and self.chance(0.5)
        access = self.lds_access([stage.file, far_file] if is_shared else [stage.file])
        stage.statements += access
        statements = [SIMPLE.call(stage.name)]
        if self.chance(0.6):
            self.kernel(statements, stage.file)
        if is_shared:
            statements += access
        if self.chance(0.4):
            statements += self.lds_access([far_file])
        self.kernel(statements, far_file)
