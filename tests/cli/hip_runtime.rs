//! The real HIP runtime sees the same kernels, variables and launches through `kdlink cc` as with the
//! stock compiler. The program is `tests/data/probe`, and it runs on the mock GPU.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use needs::needs;

use crate::sandbox::Sandbox;
use crate::{mock_gpu, tools};

const OLD_DRIVER: &str = "--no-offload-new-driver";
const NEW_DRIVER: &str = "--offload-new-driver";
const GPU: &str = "gfx90a";
const PROGRAM_OBJECTS: &str = "main.o callees.o lds.o lds_kernel.o";

/// What the probe prints: the figures of each kernel and variable, by name.
type Figures = BTreeMap<String, BTreeMap<String, u32>>;

fn add_probe(sandbox: &Sandbox) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/probe");
    for entry in std::fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        sandbox.write(&name, std::fs::read(entry.path()).unwrap());
    }
}

/// Builds the probe and runs it. Without a mode, kdlink plays no part.
fn build_and_run(sandbox: &Sandbox, driver: &str, mode: Option<&str>) -> Figures {
    let clang = |arguments: &str| -> Command {
        let mut command = match mode {
            None => sandbox.command("clang++-22"),
            Some(mode) => {
                let mut kdlink = sandbox.kdlink_command();
                kdlink.env("KDLINK_CACHE_DIR", sandbox.path("cache"));
                kdlink.args(["cc", "--mode", mode]);
                kdlink.arg(tools::find("clang++-22"));
                kdlink
            }
        };
        let options = format!(
            "{driver} --offload-arch={GPU} -fgpu-rdc -nogpuinc -nogpulib -O2 -fPIC -Qunused-arguments"
        );
        command.args(options.split(' ').chain(arguments.split(' ')));
        command
    };
    let runtime = mock_gpu::link_options(&tools::locate(tools::groups::HIP_RUNTIME));
    let link = |arguments: &str| {
        tools::run(clang(&format!("--hip-link -no-hip-rt {arguments}")).args(&runtime));
    };
    let sources = PROGRAM_OBJECTS.replace(".o", ".hip");
    tools::run(&mut clang(&format!("-c {sources} library.hip")));
    link("-shared library.o -o libprobe.so");
    link(&format!("{PROGRAM_OBJECTS} ./libprobe.so -o probe"));
    parse(&tools::run(&mut mock_gpu::command(sandbox, GPU, "probe")))
}

fn parse(printed: &str) -> Figures {
    let figure = |word: &str| {
        let (name, value) = word.split_once('=').unwrap();
        (name.to_owned(), value.parse().unwrap())
    };
    let line = |line: &str| {
        let (name, figures) = line.split_once(' ').unwrap();
        (name.to_owned(), figures.split(' ').map(figure).collect())
    };
    printed.lines().map(line).collect()
}

/// Two builds would also agree if the runtime could do nothing with either.
fn assert_the_runtime_works(stock: &Figures) {
    for (name, figures) in stock.iter().filter(|(name, _)| *name != "early") {
        assert_eq!(figures.get("error").unwrap_or(&0), &0, "{name}");
    }
    assert!(stock["calls_heavy"]["registers"] >= 120);
    assert!(stock["calls_framed"]["launched_scratch"] >= 1600);
    assert_eq!(stock["calls_sharing"]["launched_lds"], 16384);
    assert_eq!(stock["namesake_in_library"]["launched_lds"], 64);
    assert_eq!(stock["bounded"]["max_threads"], 128);
    let variables = ["counter", "table", "managed", "only_the_host_reads"];
    assert_eq!(variables.map(|name| stock[name]["value"]), [5, 6, 7, 8]);
}

/// A call across files takes a few more registers. `blocks` still shows if they cost occupancy.
fn without_registers(mut all: Figures) -> Figures {
    for figures in all.values_mut() {
        figures.remove("registers");
    }
    all
}

fn compare_with_stock(driver: &str) {
    let sandbox = &Sandbox::new();
    add_probe(sandbox);
    let stock = build_and_run(sandbox, driver, None);
    assert_the_runtime_works(&stock);
    assert_eq!(build_and_run(sandbox, driver, Some("lto")), stock);
    let thin = build_and_run(sandbox, driver, Some("thin"));
    assert!(thin["calls_heavy"]["registers"] >= 120);
    assert_eq!(without_registers(thin), without_registers(stock));
}

#[needs(llvm, rocr)]
fn the_runtime_sees_stocks_program_with_the_old_driver() {
    compare_with_stock(OLD_DRIVER);
}

#[needs(llvm, rocr)]
fn the_runtime_sees_stocks_program_with_the_new_driver() {
    compare_with_stock(NEW_DRIVER);
}
