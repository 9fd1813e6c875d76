//! The listings here are those of clang 19 to 23, cut down to the words that matter.

use super::*;

const DEVICE: &str =
    "/llvm/clang -cc1 -triple amdgcn-amd-amdhsa -emit-llvm-bc -fcuda-is-device -fgpu-rdc";
const HOST: &str = "/llvm/clang -cc1 -triple x86_64-linux-gnu -emit-obj -fgpu-rdc";
const UNBUNDLE: &str =
    "/llvm/clang-offload-bundler -type=o -input=a.o -output=/tmp/a.o -output=/tmp/a.bc -unbundle";
const LLD: &str = "/llvm/lld -flavor gnu -m elf64_amdgpu -o /tmp/a.out /tmp/a.bc";
const EMBEDDING: &str = "/llvm/clang -o /tmp/fat.o -x assembler /tmp/fat.mcin -c";
const WRAPPER: &str = "/llvm/clang-linker-wrapper --linker-path=/bin/ld -o app a.o";
const ASSEMBLY: &str = "# HIP Object Generator\n__hip_fatbin_1:\n  .incbin \"/tmp/a.hipfb\"\n";

fn listing(version: u32, other_lines: &str, steps: &[&str]) -> Listing {
    let quoted =
        |step: &&str| String::from_iter(step.split(' ').map(|word| format!(" \"{word}\""))) + "\n";
    let steps = String::from_iter(steps.iter().map(quoted));
    let text = format!(
        "clang version {version}.1.0\nTarget: x86_64\nInstalledDir: /llvm\n{other_lines}{steps}"
    );
    Listing::read(text.as_bytes(), false)
}

fn circumstances() -> Circumstances<'static> {
    Circumstances {
        mode: Mode::Thin,
        is_behind_cache: false,
        wants_bitcode: false,
        scratch: "/tmp".as_ref(),
        exists: &|_| true,
    }
}

#[track_caller]
fn tasks_of(listing: &Listing, circumstances: &Circumstances) -> Vec<Task> {
    match Plan::new(listing, circumstances) {
        Plan::Run(tasks, _) => tasks,
        other => panic!("{other:?}"),
    }
}

fn order(tasks: &[Task]) -> Vec<&[usize]> {
    tasks.iter().map(|task| &task.after[..]).collect()
}

fn old_compile(version: u32, both_halves: &str) -> Listing {
    let device = format!("{DEVICE} {both_halves} -o /tmp/a.bc -x hip a.hip");
    let host = format!("{HOST} {both_halves} -o /tmp/a.o -x hip a.hip");
    let bundle = "/llvm/clang-offload-bundler -type=o -output=a.o -input=/tmp/a.bc -input=/tmp/a.o";
    listing(version, "", &[&device, &host, bundle])
}

fn new_compile(triple: &str, packager: &str) -> Listing {
    let device = format!("{DEVICE} -triple {triple} -o /tmp/a.bc -x hip a.hip");
    let package =
        format!("{packager} -o /tmp/a.out --image=file=/tmp/a.bc,triple={triple},arch=gfx942");
    let host = format!("{HOST} {EMBED}/tmp/a.out -o a.o -x hip a.hip");
    listing(23, "", &[&device, &package, &host])
}

#[test]
fn a_listing_is_split_into_steps_assembly_and_diagnostics() {
    let text =
        format!("clang version 22\n{ASSEMBLY}clang: warning: unused\n \"/a b/ld\" \"x\\\"\ny\"\n");
    let listing = Listing::read(text.as_bytes(), false);
    assert_eq!(listing.embedding_assembly, ASSEMBLY.as_bytes());
    assert_eq!(listing.diagnostics, b"clang: warning: unused\n");
    let (program, arguments) = ("/a b/ld".into(), vec!["x\"\ny".into()]);
    assert_eq!(listing.steps, [Step { program, arguments }]);
}

#[test]
fn the_halves_do_not_wait_for_each_other_and_the_host_writes_the_dependencies() {
    let tasks = tasks_of(&old_compile(19, "-dependency-file a.d"), &circumstances());
    assert_eq!(order(&tasks), [&[][..], &[], &[0, 1]]);
    let written = Vec::from_iter(
        tasks
            .iter()
            .filter_map(|task| task.step.value_of(DEPENDENCY_FILE)),
    );
    assert_eq!(written, ["/tmp/overwritten-0.d", "a.d"]);
}

#[test]
fn halves_that_write_one_file_keep_their_order() {
    for option in [
        "-serialize-diagnostic-file a.dia",
        "-ftime-trace=a.json",
        "-dependency-file -",
    ] {
        let tasks = tasks_of(&old_compile(22, option), &circumstances());
        assert_eq!(tasks[1].after, [0], "{option}");
    }
}

#[test]
fn the_new_drivers_host_compile_is_fed_its_package() {
    let tasks = tasks_of(
        &new_compile("amdgpu9.42-amd-amdhsa", "/llvm/llvm-offload-binary"),
        &circumstances(),
    );
    assert_eq!(order(&tasks), [&[][..], &[0], &[]]);
    assert_eq!(tasks[2].action, Action::RunAndFeed { package: 1 });
}

#[test]
fn the_mode_object_gives_only_borrowed_tools_the_plain_triple() {
    let objects = Circumstances {
        mode: Mode::Object,
        ..circumstances()
    };
    for (folder, triple) in [("/llvm", "amdgpu9.42"), ("/older", "amdgcn")] {
        let listing = new_compile(
            "amdgpu9.42-amd-amdhsa",
            &format!("{folder}/llvm-offload-binary"),
        );
        let tasks = tasks_of(&listing, &objects);
        assert_eq!(tasks[0].action, Action::CompileToObject);
        assert!(tasks[1].step.has(&format!(
            "--image=file=/tmp/a.bc,triple={triple}-amd-amdhsa,arch=gfx942"
        )));
    }
}

#[test]
fn only_a_final_link_is_unbundled_in_process() {
    for (last, action) in [
        ("/bin/ld -o app /tmp/a.o", Action::Unbundle),
        ("/bin/ld -r -o all.o /tmp/a.o", Action::Run),
        ("/llvm/llvm-ar rcsD liba.a /tmp/a.o", Action::Run),
    ] {
        let tasks = tasks_of(
            &listing(22, ASSEMBLY, &[UNBUNDLE, LLD, LLD, EMBEDDING, last]),
            &circumstances(),
        );
        assert_eq!(order(&tasks)[..4], [&[][..], &[0], &[0], &[0, 1, 2]]);
        let actions = Vec::from_iter(tasks.into_iter().map(|task| task.action));
        let assemble = Action::Assemble(ASSEMBLY.into());
        assert_eq!(
            actions,
            [
                action,
                Action::LinkDevice,
                Action::LinkDevice,
                assemble,
                Action::Run
            ]
        );
    }
}

#[test]
fn a_compile_waits_for_the_unbundling_of_its_input() {
    let compile = format!("{DEVICE} -o /tmp/b.bc -x ir /tmp/a.bc");
    let tasks = tasks_of(
        &listing(22, "", &[UNBUNDLE, &compile, LLD]),
        &circumstances(),
    );
    assert_eq!(order(&tasks), [&[][..], &[0], &[0, 1]]);
}

#[test]
fn a_command_that_is_passed_through_has_its_reason() {
    let finished = DEVICE.replace(" -fgpu-rdc", " -o /tmp/a.bc");
    let [one, other] = ["1", "2"].map(|id| format!("{DEVICE} {UNIT_ID}{id} -o {id}.bc"));
    let failed = Listing {
        has_failed: true,
        ..old_compile(22, "-O2")
    };
    let cached = Circumstances {
        is_behind_cache: true,
        ..circumstances()
    };
    let objects = Circumstances {
        mode: Mode::Object,
        ..circumstances()
    };
    for (listing, circumstances, why) in [
        (
            Listing::read(b"gcc version 12\n", false),
            circumstances(),
            WhyPassed::NotClang,
        ),
        (failed, circumstances(), WhyPassed::Refused),
        (
            listing(22, "", &[]),
            circumstances(),
            WhyPassed::RunsNothing,
        ),
        (
            listing(22, "", &[&format!("{HOST} -o a.o")]),
            circumstances(),
            WhyPassed::NoRelocatableCode,
        ),
        (
            listing(22, "", &[&finished, LLD, HOST]),
            circumstances(),
            WhyPassed::NoRelocatableCode,
        ),
        (
            listing(22, "", &[&one, &other]),
            circumstances(),
            WhyPassed::SeveralSources,
        ),
        (old_compile(22, "-O2"), cached, WhyPassed::BehindCache),
        (
            old_compile(22, "-O2"),
            objects,
            WhyPassed::TooOldForObjects(22),
        ),
    ] {
        assert_eq!(Plan::new(&listing, &circumstances), Plan::PassThrough(why));
    }
}

#[test]
fn a_link_that_the_compiler_makes_has_its_reason() {
    let old_link = [UNBUNDLE, LLD, EMBEDDING, "/bin/ld -o app"];
    let vanishing = Circumstances {
        exists: &|_| false,
        ..circumstances()
    };
    for (listing, circumstances, expected) in [
        (
            listing(22, "", &old_link[3..]),
            circumstances(),
            WhyCompilerLinks::NoDeviceLink,
        ),
        (
            listing(17, ASSEMBLY, &old_link),
            circumstances(),
            WhyCompilerLinks::TooOld(17),
        ),
        (
            listing(19, "", &[WRAPPER]),
            circumstances(),
            WhyCompilerLinks::WrapperDoesLto(19),
        ),
        (
            listing(22, "", &old_link),
            circumstances(),
            WhyCompilerLinks::UnknownEmbedding,
        ),
        (
            listing(22, ASSEMBLY, &old_link),
            vanishing,
            WhyCompilerLinks::InputVanished("a.o".into()),
        ),
    ] {
        let Plan::CompilerLinks(binary, why) = Plan::new(&listing, &circumstances) else {
            panic!("kdlink links in spite of {expected:?}");
        };
        assert_eq!((&*binary.path, why), (Path::new("app"), expected));
    }
    assert_eq!(
        tasks_of(&listing(24, "", &[WRAPPER]), &circumstances())[0].action,
        Action::RunWrapper
    );
}
