//! `samples/launcher` through `kdlink cc`, under make and CMake, and `kdlink_enable`.
//!
//! The programs run against `tests/support/hip/runtime.c`, which prints what they register.

use std::collections::BTreeSet;

use goblin::elf::Elf;
use needs::needs;

use super::*;
use crate::{rocr, tools};

/// With a space, as users' folders have.
const SOURCES: &str = "my samples";
const BUILD: &str = "my build";
const OLD_DRIVER: &str = "--no-offload-new-driver";
const NEW_DRIVER: &str = "--offload-new-driver";

/// What the sample prints when clang alone builds it, sorted, and without the static kernel's hash.
const STOCK_LOG: [&str; 13] = [
    "copy scale",
    "fat-binary __CLANG_OFFLOAD_BUNDLE__ magic=48495046 version=1",
    "kernel _Z7measurePK4NodePf same=1 limit=-1",
    "kernel _Z8multiplyPf same=1 limit=-1",
    "kernel _Z9summarisePKf same=1 limit=-1",
    "kernel _ZL6set_upP5Scene same=1 limit=-1",
    "launch _Z7measurePK4NodePf",
    "launch _Z8multiplyPf",
    "launch _Z9summarisePKf",
    "launch _ZL6set_upP5Scene",
    "managed rounds size=4 alignment=4 initial=3",
    "unregister 0",
    "variable scale same=1 extern=0 size=4 constant=0 global=0",
];

/// A compiler, and a ROCm folder in the sandbox whose runtime is the mock.
struct Toolchain<'s> {
    sandbox: &'s Sandbox,
    clang: PathBuf,
    flags: String,
    /// clang 19's new driver lists a managed variable without its pointer, so no link can register it.
    registers_managed: bool,
}

impl<'s> Toolchain<'s> {
    fn new(sandbox: &'s Sandbox, version: u32, driver: &str) -> Self {
        add_sources(sandbox, SOURCES);
        sandbox.write("Kdlink.cmake", sandbox.kdlink("cmake").exits(0).stdout);
        sandbox.write("runtime.c", include_str!("../../support/hip/runtime.c"));
        sandbox.write(
            "rocm/lib/cmake/hip-lang/hip-lang-config.cmake",
            include_str!("../../support/hip/hip-lang-config.cmake"),
        );
        sandbox.write(
            "rocm/share/hip/version",
            "HIP_VERSION_MAJOR=5\nHIP_VERSION_MINOR=2\nHIP_VERSION_PATCH=0\n",
        );
        sandbox.tool("gcc -Wall -shared -fPIC runtime.c -o rocm/lib/libamdhip64.so");

        let rocm = sandbox.path("rocm").display().to_string();
        let mut flags = format!(
            "{} --rocm-path={rocm} -L{rocm}/lib -Wl,-rpath,{rocm}/lib -Qunused-arguments -O2 {driver}",
            hip_options(sandbox).join(" ")
        );
        // conda-forge has no lld 23, and its clang looks for a system of its own.
        let lld = tools::find(&format!("ld.lld-{}", version.min(22)));
        if version == 23 {
            flags += &format!(
                " --target=x86_64-linux-gnu --sysroot=/ -B{}",
                lld.canonicalize().unwrap().parent().unwrap().display()
            );
        }
        Self {
            sandbox,
            clang: tools::find(&format!("clang++-{version}")),
            flags,
            registers_managed: (version, driver) != (19, NEW_DRIVER),
        }
    }

    fn stock_log(&self) -> Vec<&'static str> {
        let mut lines = Vec::from(STOCK_LOG);
        lines.retain(|line| self.registers_managed || !line.starts_with("managed"));
        lines
    }

    fn command(&self, tool: &str) -> Command {
        let mut command = self.sandbox.command(tool);
        command
            .env("KDLINK_CACHE_DIR", self.sandbox.path("cache"))
            .env("CCACHE_DIR", self.sandbox.path("ccache"));
        for inherited in [
            "KDLINK_MODE",
            "KDLINK_LINKER",
            "LD_LIBRARY_PATH",
            "MAKEFLAGS",
        ] {
            command.env_remove(inherited);
        }
        command
    }

    /// Runs the sample's Makefile with `launcher` before the compiler, and gives the program's name.
    #[track_caller]
    fn make(&self, launcher: &str, arguments: &[&str]) -> String {
        let folder = format!("{SOURCES}/launcher");
        tools::run(
            self.command("make")
                .args(["-C", &folder])
                .arg(format!("CXX={launcher} {}", self.clang.display()))
                .arg(format!("CXXFLAGS={}", self.flags))
                .args(arguments),
        );
        format!("{folder}/scene")
    }

    /// `language` is the one that the project enables.
    fn configure(&self, project: &str, language: &str, arguments: &[&str]) -> Run {
        let kdlink = self.sandbox.path("my tools/kdlink");
        if !kdlink.exists() {
            install(self.sandbox, "my tools/kdlink");
        }
        let define = |name: &str, path: PathBuf| format!("-D{name}={}", path.display());
        Run::of(
            self.command("cmake")
                .args(["-S", &format!("{SOURCES}/{project}"), "-B", BUILD])
                .arg(define("KDLINK_EXECUTABLE", kdlink))
                .arg(define(
                    "CMAKE_PROJECT_INCLUDE",
                    self.sandbox.path("Kdlink.cmake"),
                ))
                .arg(define(
                    "CMAKE_HIP_COMPILER_ROCM_ROOT",
                    self.sandbox.path("rocm"),
                ))
                .arg(define(
                    &format!("CMAKE_{language}_COMPILER"),
                    self.clang.clone(),
                ))
                .arg(format!("-DCMAKE_{language}_FLAGS={}", self.flags))
                .arg("-DCMAKE_HIP_ARCHITECTURES=gfx90a")
                .args(arguments),
        )
    }

    fn build(&self) -> Run {
        let arguments = ["--build", BUILD, "--verbose", "--parallel", "1"];
        Run::of(self.command("cmake").args(arguments))
    }
}

/// What the program registers and uses, a line each.
#[track_caller]
fn log_of(sandbox: &Sandbox, program: &str) -> String {
    tools::run(Command::new(sandbox.path(program)).env_clear())
}

/// In the form of `STOCK_LOG`.
fn comparable(log: &str) -> Vec<String> {
    let without_hash = |line: &str| {
        let words = line.split(' ').map(|word| word.split(".intern.").next());
        words.flatten().collect::<Vec<_>>().join(" ")
    };
    let mut lines = Vec::from_iter(log.lines().map(without_hash));
    lines.sort();
    lines
}

/// The names in the lines of this kind.
fn registered<'l>(log: &'l str, kind: &str) -> Vec<&'l str> {
    let lines = log.lines().filter_map(|line| line.split_once(' '));
    lines
        .filter(|(first, _)| *first == kind)
        .filter_map(|(_, rest)| rest.split(' ').next())
        .collect()
}

/// Asserts that the built sample passes `check`, registers what a stock build does, and has a code
/// object for each GPU that loads and has those very symbols.
#[track_caller]
fn assert_sound(toolchain: &Toolchain, program: &str, gpus: &[&str]) {
    let sandbox = toolchain.sandbox;
    Run::of(sandbox.kdlink_command().args(["check", program])).exits(0);
    let log = log_of(sandbox, program);
    assert_eq!(comparable(&log), toolchain.stock_log());

    let mut kernels = registered(&log, "kernel");
    kernels.sort();
    let mut on_host = BTreeSet::from_iter(kernels.iter().map(|name| format!("{name}.kd")));
    on_host.extend(registered(&log, "variable").into_iter().map(String::from));
    let mut managed = registered(&log, "managed");
    if !toolchain.registers_managed {
        managed.push("rounds");
    }
    for name in managed {
        on_host.extend([name.to_owned(), format!("{name}.managed")]);
    }
    for gpu in gpus {
        let file = extract(sandbox, program, gpu);
        assert_eq!(exported_data(&sandbox.read(&file)), on_host);
        let sizes = rocr::load(sandbox, gpu, &file, kernels[..].try_into().unwrap());
        let [measure, _multiply, summarise, _set_up] = sizes.map(Option::unwrap);
        assert!(measure.dynamic_stack && measure.scratch > 0, "{measure:?}");
        assert_eq!(summarise.lds, 256);
    }
}

/// Writes out the one code object for a GPU, and gives its name.
#[track_caller]
fn extract(sandbox: &Sandbox, program: &str, gpu: &str) -> String {
    let folder = sandbox.path("extracted");
    if folder.exists() {
        std::fs::remove_dir_all(&folder).unwrap();
    }
    let arguments = ["extract", program, "--target", gpu, "-o", "extracted"];
    Run::of(sandbox.kdlink_command().args(arguments)).exits(0);
    let files = Vec::from_iter(std::fs::read_dir(folder).unwrap().map(Result::unwrap));
    assert_eq!(files.len(), 1);
    format!("extracted/{}", files[0].file_name().display())
}

/// The descriptors and variables among the dynamic symbols, without the compiler's own.
fn exported_data(code_object: &[u8]) -> BTreeSet<String> {
    let elf = Elf::parse(code_object).unwrap();
    elf.dynsyms
        .iter()
        .filter(|symbol| symbol.st_type() == goblin::elf::sym::STT_OBJECT)
        .map(|symbol| elf.dynstrtab[symbol.st_name].to_owned())
        .filter(|name| !name.starts_with("__"))
        .collect()
}

fn launcher(mode: &str) -> String {
    format!("{KDLINK} cc --mode {mode}")
}

fn make_stock_then_thin_then_lto(version: u32, driver: &str, gpus: &[&str]) {
    let sandbox = &Sandbox::new();
    let toolchain = Toolchain::new(sandbox, version, driver);
    let program = toolchain.make("", &[]);
    assert_eq!(
        comparable(&log_of(sandbox, &program)),
        toolchain.stock_log()
    );

    let list = format!("GPUS={}", gpus.join(" "));
    toolchain.make(&launcher("thin"), &["--always-make", &list]);
    assert_sound(&toolchain, &program, gpus);
    // This mode takes the objects of `thin` as they are.
    std::fs::remove_file(sandbox.path(&program)).unwrap();
    toolchain.make(&launcher("lto"), &[&list]);
    assert_sound(&toolchain, &program, gpus);
}

fn make_objects(driver: &str) {
    let sandbox = &Sandbox::new();
    let toolchain = Toolchain::new(sandbox, 23, driver);
    let program = toolchain.make(&launcher("object"), &[]);
    assert_sound(&toolchain, &program, &["gfx90a"]);
}

#[needs(llvm, hip, rocr, make)]
fn make_with_clang_19_and_the_old_driver() {
    make_stock_then_thin_then_lto(19, OLD_DRIVER, &["gfx90a"]);
}

#[needs(llvm, hip, rocr, make)]
fn make_with_clang_19_and_the_new_driver() {
    make_stock_then_thin_then_lto(19, NEW_DRIVER, &["gfx90a"]);
}

#[needs(llvm, hip, rocr, make)]
fn make_with_clang_22_and_the_old_driver() {
    make_stock_then_thin_then_lto(22, OLD_DRIVER, &["gfx90a"]);
}

#[needs(llvm, hip, rocr, make)]
fn make_with_clang_22_and_the_new_driver_for_two_gpus() {
    make_stock_then_thin_then_lto(22, NEW_DRIVER, &["gfx90a", "gfx942"]);
}

#[needs(llvm, hip, rocr, make)]
fn make_with_clang_23_and_the_old_driver() {
    make_objects(OLD_DRIVER);
}

#[needs(llvm, hip, rocr, make)]
fn make_with_clang_23_and_the_new_driver() {
    make_objects(NEW_DRIVER);
}

/// For each command of a verbose build that starts kdlink, its words from `cc` up to the compiler.
/// kdlink before any other program fails the test.
#[track_caller]
fn launches(build: &Run) -> Vec<String> {
    let lines = build.stdout.lines().map(|line| line.replace('"', ""));
    lines
        .filter_map(|line| {
            let (_, rest) = line.split_once("my tools/kdlink ")?;
            let words = Vec::from_iter(rest.split_whitespace());
            let compiler = words.iter().position(|word| word.contains("clang++"));
            Some(words[..compiler.expect(&line)].join(" "))
        })
        .collect()
}

#[needs(llvm, hip, rocr, cmake, ccache)]
fn cmake_enables_a_whole_project_and_keeps_ccache() {
    let sandbox = &Sandbox::new();
    let toolchain = Toolchain::new(sandbox, 22, OLD_DRIVER);
    let program = format!("{BUILD}/scene");
    let arguments = [
        "-GNinja",
        "-DKDLINK_ENABLE=ON",
        "-DCMAKE_HIP_COMPILER_LAUNCHER=ccache",
    ];
    toolchain.configure("launcher", "HIP", &arguments).exits(0);
    let build = toolchain.build().exits(0);
    assert_eq!(
        launches(&build),
        ["cc ccache", "cc ccache", "cc ccache", "cc"]
    );
    assert_sound(&toolchain, &program, &["gfx90a"]);

    // `lto` has the objects of `thin`, so ccache has them all.
    toolchain
        .configure("launcher", "HIP", &["-DKDLINK_MODE=lto"])
        .exits(0);
    assert_eq!(launches(&toolchain.build().exits(0))[3], "cc --mode lto");
    assert_sound(&toolchain, &program, &["gfx90a"]);
    let counts = tools::run(toolchain.command("ccache").arg("--print-stats"));
    assert!(counts.contains("\ncache_miss\t3\n"), "{counts}");
}

#[needs(llvm, hip, rocr, cmake)]
fn cmake_writes_makefiles_for_the_mode_object() {
    let sandbox = &Sandbox::new();
    let toolchain = Toolchain::new(sandbox, 23, NEW_DRIVER);
    let arguments = [
        "-GUnix Makefiles",
        "-DKDLINK_ENABLE=ON",
        "-DKDLINK_MODE=object",
    ];
    toolchain.configure("launcher", "HIP", &arguments).exits(0);
    assert_eq!(
        launches(&toolchain.build().exits(0)),
        ["cc --mode object"; 4]
    );
    assert_sound(&toolchain, &format!("{BUILD}/scene"), &["gfx90a"]);
}

/// A project that compiles HIP as C++, without HIP's headers. `lines` end its CMakeLists.txt.
/// The shared library `module` has a kernel, and gets its callee from `inner` through `outer`.
fn add_cxx_project<'s>(sandbox: &'s Sandbox, lines: &str) -> Toolchain<'s> {
    let mut toolchain = Toolchain::new(sandbox, 22, OLD_DRIVER);
    let (before, header_and_rest) = toolchain.flags.split_once("-include ").unwrap();
    toolchain.flags = format!("{before}{}", header_and_rest.split_once(' ').unwrap().1);
    add_lds_sources(sandbox);
    let write = |name: &str, text: &[u8]| sandbox.write(&format!("{SOURCES}/p/{name}"), text);
    write("near.cpp", &sandbox.read("near.hip"));
    write("inner/far.cpp", &sandbox.read("far.hip"));
    write("host.cpp", b"int main() {}");
    write(
        "inner/CMakeLists.txt",
        b"add_library(inner OBJECT far.cpp)
          add_library(p::inner ALIAS inner)
          target_link_libraries(inner hip)",
    );
    let project = format!(
        r#"cmake_minimum_required(VERSION 3.10)
        project(p CXX)
        cmake_policy(GET CMP0077 policy)
        if(policy)
          message(FATAL_ERROR "the project's policies were changed")
        endif()
        set(CMAKE_POSITION_INDEPENDENT_CODE ON)
        add_library(hip INTERFACE)
        target_compile_options(hip INTERFACE -xhip -nogpuinc -nogpulib -fgpu-rdc --offload-arch=gfx90a)
        target_link_libraries(hip INTERFACE -fgpu-rdc --hip-link --offload-arch=gfx90a)
        add_subdirectory(inner)
        add_library(outer STATIC $<TARGET_OBJECTS:inner>)
        add_library(module SHARED near.cpp)
        target_link_libraries(module PRIVATE $<$<BOOL:ON>:outer> hip)
        add_executable(host host.cpp)
        target_link_libraries(host module)
        {lines}"#
    );
    write("CMakeLists.txt", project.as_bytes());
    toolchain
}

#[needs(llvm, hip, cmake)]
fn kdlink_enable_reaches_the_target_that_links_a_library() {
    for generator in ["-GNinja", "-GUnix Makefiles"] {
        let sandbox = &Sandbox::new();
        let toolchain = add_cxx_project(
            sandbox,
            "kdlink_enable(p::inner MODE ${MODE} MANIFEST manifest.yaml OPTIONS --max-lds ${LDS})
             set_property(TARGET module PROPERTY LINK_WHAT_YOU_USE ON)",
        );
        sandbox.write(&format!("{SOURCES}/p/manifest.yaml"), "functions: {}\n");
        let manifest = sandbox.path(&format!("{SOURCES}/p/manifest.yaml"));
        let link = |mode| {
            format!(
                "cc --mode {mode} --max-lds 1024 --manifest {}",
                manifest.display()
            )
        };
        let configure = |arguments: &[&str]| toolchain.configure("p", "CXX", arguments).exits(0);

        configure(&[generator, "-DMODE=thin", "-DLDS=1000"]);
        assert_ne!(toolchain.build().says("`near`").code, 0);
        // A new budget links again and compiles nothing. `host` has no device code to link.
        configure(&["-DLDS=1024"]);
        assert_eq!(launches(&toolchain.build().exits(0)), [link("thin")]);
        let library = format!("{BUILD}/libmodule.so");
        let code_object = extract(sandbox, &library, "gfx90a");
        assert_eq!(field(sandbox, &code_object, "near", "lds"), 1024);

        configure(&["-DMODE=lto"]);
        let build = toolchain.build().exits(0);
        assert_eq!(
            launches(&build),
            ["cc --mode lto", "cc --mode lto", &link("lto")]
        );
    }
}

#[needs(llvm, hip, cmake, ccache)]
fn kdlink_enable_fits_into_a_projects_own_rules() {
    let sandbox = &Sandbox::new();
    let toolchain = add_cxx_project(
        sandbox,
        r#"kdlink_enable(inner)
        set_property(GLOBAL PROPERTY RULE_LAUNCH_COMPILE ccache)
        set(CMAKE_CXX_CREATE_SHARED_LIBRARY
          "${CMAKE_CXX_COMPILER} <LANGUAGE_COMPILE_FLAGS> -shared -o <TARGET> <OBJECTS> <LINK_LIBRARIES>" ${MORE})"#,
    );
    toolchain.configure("p", "CXX", &["-GNinja"]).exits(0);
    assert_eq!(
        launches(&toolchain.build().exits(0)),
        ["cc ccache", "cc ccache", "cc"]
    );
    let two_commands = toolchain.configure("p", "CXX", &["-DMORE=strip <TARGET>"]);
    two_commands
        .exits(1)
        .says("kdlink cannot tell which command");
}

#[needs(llvm, hip, cmake)]
fn kdlink_enable_names_a_bad_argument() {
    let sandbox = &Sandbox::new();
    let toolchain = add_cxx_project(sandbox, "kdlink_enable(${ARGUMENTS})");
    for (arguments, message) in [
        ("nothing", "nothing is not an executable or library"),
        ("hip", "hip is not an executable or library"),
        ("module;MODE;fast", "the modes are thin, object and lto"),
        ("module;FAST", "unknown arguments: FAST"),
    ] {
        let arguments = format!("-DARGUMENTS={arguments}");
        toolchain
            .configure("p", "CXX", &[&arguments])
            .exits(1)
            .says(message);
    }
}
