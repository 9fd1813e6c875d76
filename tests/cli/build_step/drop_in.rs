//! lld's command line, taken by kdlink.

use needs::needs;

use super::*;
use crate::sandbox::Compiler;

fn sample() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.add_sample();
    sandbox
}

#[needs(llvm)]
fn every_spelling_of_a_link_gives_what_kdlink_link_gives() {
    let sandbox = &sample();
    sandbox.kdlink(&format!("link {SAMPLE} -o want")).exits(0);
    assert_sample_is_corrected(sandbox, "want");
    std::fs::create_dir(sandbox.path("my libs")).unwrap();
    sandbox.tool("llvm-ar-22 rc libf.a filters.o tree.o");
    sandbox.tool(&format!("llvm-ar-22 rc liball.a {SAMPLE}"));
    sandbox.write("my libs/libg.a", sandbox.read("libf.a"));
    sandbox.write("my libs/libg.so", "not to be taken after -Bstatic");
    sandbox.write("outer", "\u{feff}kernels.o\r\n@inner -o 'got'\r\n");
    sandbox.write("inner", r"-Lmy\ libs -Bstatic -lg");
    sandbox.write("windows", r#"kernels.o "my libs/libg.a" -o got"#);
    for line in [
        "kernels.o filters.o tree.o -ogot",
        "kernels.o -lf -L. --output=got",
        "kernels.o -L . -l f --output got",
        "kernels.o --library-path=. --library=f -o unused -o got",
        "kernels.o -library-path . -library :libf.a -o got",
        "kernels.o --sysroot=. -L=/ -lf -o got",
        "-m elf64_amdgpu --whole-archive liball.a --no-whole-archive -o got",
        "kernels.o --start-lib filters.o tree.o kernels.o --end-lib -o got",
        "--exclude-libs kernels.o -z noexecstack -O1 kernels.o libf.a -o got",
        "@outer",
        "--rsp-quoting=windows @windows",
    ] {
        quiet(sandbox.kdlink(&format!("ld -flavor gnu -shared {line}")));
        assert!(sandbox.read("got") == sandbox.read("want"), "{line}");
        std::fs::remove_file(sandbox.path("got")).unwrap();
    }
    quiet(sandbox.kdlink(&format!("ld -h soname -shared {SAMPLE} -o named")));
    assert_sample_is_corrected(sandbox, "named");
    quiet(sandbox.kdlink(&format!("ld -shared {SAMPLE}")));
    assert!(sandbox.read("a.out") == sandbox.read("want"));
    (sandbox.kdlink("link kernels.o -o got -- @inner")).exits(0);
    assert!(sandbox.read("got") == sandbox.read("want"));
}

#[needs(llvm)]
fn options_that_remove_things_leave_the_descriptors_right() {
    let sandbox = &sample();
    for option in [
        "-s",
        "--strip-all",
        "-x",
        "-S",
        "--gc-sections",
        "--icf=all",
    ] {
        quiet(sandbox.kdlink(&format!("ld -shared {SAMPLE} {option} -o out")));
        assert_sample_is_corrected(sandbox, "out");
        assert_eq!(field(sandbox, "out", "tone_map", "scratch"), 260);
        let stripped = !sandbox.tool("llvm-readelf-22 -S out").contains(".symtab");
        assert_eq!(stripped, matches!(option, "-s" | "--strip-all"));
    }
}

#[needs(llvm)]
fn a_folded_function_has_the_facts_of_its_twin() {
    let sandbox = &Sandbox::new();
    let body = "(int i) { volatile int a[100]; a[i] = i; return a[3]; }";
    sandbox.write("twins.c", format!("int f{body} int g{body}"));
    sandbox.write(
        "k.c",
        "int g(int); __attribute__((amdgpu_kernel)) void k(int *p) { *p = g(*p); }",
    );
    for source in ["twins.c", "k.c"] {
        let flags = "-ffunction-sections";
        sandbox.compile(Compiler::ObjectLinking, "gfx942", source, flags);
    }
    let run = sandbox.kdlink("ld -shared twins.o k.o --icf=all --print-icf-sections -o out");
    run.exits(0).says("identical section twins.o:(.text.g)");
    assert_eq!(field(sandbox, "out", "k", "scratch"), 404);
}

#[needs(llvm)]
fn a_command_line_may_be_longer_than_the_system_allows() {
    let sandbox = &sample();
    let padding = format!("-L \"{}\"\n", "no such/".repeat(100)).repeat(4000);
    sandbox.write("long", format!("{padding} -shared {SAMPLE} -o out"));
    quiet(sandbox.kdlink("ld @long"));
    assert_sample_is_corrected(sandbox, "out");
    sandbox.write("circle", "@circle");
    (sandbox.kdlink("ld @circle").exits(2)).says("includes itself");
}

#[needs(llvm)]
fn maps_dependencies_and_traces_name_the_users_files() {
    let sandbox = &sample();
    add_lds_sources(sandbox);
    for source in ["near.hip", "far.hip"] {
        sandbox.compile(Compiler::ObjectLinking, "gfx942", source, "");
    }
    sandbox.tool("llvm-ar-22 rc libfar.a far.o");
    let line = "ld -shared near.o libfar.a -o out -Map=map --dependency-file=rules --trace";
    let run = sandbox.kdlink(line).exits(0);
    assert_eq!(run.stdout, "near.o\nlibfar.a(far.o)\n");
    assert_eq!(field(sandbox, "out", "near", "lds"), 1024);
    let text = |name| String::from_utf8(sandbox.read(name)).unwrap();
    assert!(text("map").contains(" libfar.a(far.o):(.text)"));
    assert!(text("rules").starts_with("out: \\\n near.o \\\n libfar.a\n"));
    (sandbox.kdlink("ld -shared near.o far.o -o out -M").exits(0)).says(" far.o:(.text)");
}

#[needs(llvm)]
fn kdlinks_own_options_get_in() {
    let sandbox = &sample();
    let link = |options: &str| sandbox.kdlink(&format!("ld -shared {SAMPLE} -o out {options}"));
    link("--kdlink-verbose").exits(0).says("denoise: VGPRs");
    link("--kdlink-linker=absent").exits(2).says("absent");
    link("--kdlink-tigthen").exits(2).says("--kdlink-tighten");
    quiet(link("--kdlink-keep-facts"));
    assert_eq!(field(sandbox, "out", "evaluate", "dynamic_stack"), 1);
    sandbox.write("depth.yaml", "recursion: [{ through: sum_of, depth: 8 }]");
    quiet(link("--kdlink-tighten --kdlink-manifest depth.yaml"));
    assert_eq!(field(sandbox, "out", "evaluate", "dynamic_stack"), 0);
}

#[needs(llvm)]
fn a_failure_changes_nothing_and_loses_no_error() {
    let sandbox = &sample();
    sandbox.write("out", "old");
    let link = |line: &str| {
        let run = sandbox.kdlink(&format!("ld -shared --no-undefined -Map=map -o out {line}"));
        assert_eq!(sandbox.read("out"), b"old");
        assert!(!sandbox.path("map").exists());
        run
    };
    // `median` is a function, which kdlink explains; `curves` is data, which lld reports.
    (link("kernels.o tree.o").exits(1))
        .says("denoise -> median")
        .says("symbol: curves")
        .never_says("symbol: median");
    (link("kernels.o absent.o").exits(1))
        .says("cannot open absent.o")
        .never_says("median");
    link("kernels.o -labsent").exits(1).says("-labsent");
    (link(&format!("{SAMPLE} --no-such-option")).exits(1)).says("unknown argument");
    (link(&format!("{SAMPLE} tree.o")).exits(1)).says("duplicate symbol");
    link(&format!("{SAMPLE} --oformat=binary")).exits(2);
    link(&format!("{SAMPLE} -o tree.o"))
        .exits(2)
        .says("overwrite");
    (sandbox.kdlink("link kernels.o -o out -- -r").exits(2)).says("kdlink ld");
}

#[needs(llvm)]
fn links_for_other_machines_are_llds_own() {
    let sandbox = &sample();
    sandbox.write(
        "host.c",
        "int absent(void); int f(void) { return absent(); }",
    );
    sandbox.write("empty", "");
    sandbox.tool("clang-22 --target=x86_64-linux-gnu -fPIC -c host.c");
    sandbox.tool("clang-22 --target=x86_64-linux-gnu -fPIC -flto -c host.c -o host.bc");
    sandbox.tool("llvm-mc-22 -triple=amdgcn-amd-amdpal -mcpu=gfx1100 -filetype=obj empty -o pal.o");
    sandbox.write("arguments", "-shared host.o --trace");
    install(sandbox, "ld.lld-22");
    for line in [
        "-shared host.o -o out",
        "-shared host.bc -o out",
        "-shared pal.o -o out",
        "-m elf64_amdgpu -shared empty -o out",
        "@arguments -o out",
        "-m elf_x86_64 --no-undefined -shared host.o -o out",
        "-r host.o -o out",
        "-flavor wasm --version",
        "--version",
        "-v",
        "@absent",
        "",
    ] {
        let outcome = |command: &mut Command| {
            let run = Run::of(command);
            let output = std::fs::read(sandbox.path("out")).ok();
            let _ = std::fs::remove_file(sandbox.path("out"));
            (run.code, run.stdout, run.stderr, output)
        };
        assert_eq!(
            outcome(&mut command(sandbox, &format!("ld.lld-22 {line}"))),
            outcome(sandbox.command("ld.lld-22").args(line.split_whitespace())),
            "{line}"
        );
    }
    (sandbox.kdlink("ld @arguments --kdlink-tighten").exits(0)).says("host.o");
}
