//! The HTML report in real browsers. The steps are in `page.js`.

use needs::needs;
use serde_json::{Value, json};

use super::{SAMPLE, node, write_hostile_program, write_program};
use crate::sandbox::{Compiler, Sandbox};
use crate::tools;

/// Kernels whose names differ only far from both ends, over one callee with a long name.
fn write_templates(sandbox: &Sandbox, target: &str) {
    let (namespace, filler) = (
        "a_namespace_with_a_long_name",
        "20a_long_argument_type".repeat(5),
    );
    let callee = format!("_ZN28{namespace}13shared_helperI{filler}EEvv");
    let kernels = (0..97).map(|index| {
        let name = format!("_ZN28{namespace}4gemmI{filler}Li{index}E{filler}EEvv");
        let calls = Vec::from_iter((index < 3).then_some(&callee));
        let figures = json!({"kernel": true, "workgroup_size": 256, "vgprs": 100 + index, "frame": 1000 * index, "calls": calls});
        (name, figures)
    });
    let mut functions = Value::Object(kernels.collect());
    functions[&callee] = json!({"vgprs": 200, "frame": 116_400});
    write_program(sandbox, &format!("{target}.yaml"), target, functions);
}

/// Two copies of a library with more kernels than a page plots, some of which spill. `verdicts.json` has what `why` says.
fn write_library(sandbox: &Sandbox) {
    let kernel = |index: u32| {
        let values = if index.is_multiple_of(10) {
            140 + index
        } else {
            66 + index
        };
        format!(
            "KERNEL void k{index}(volatile float *p) {{ float a[{values}]; p += __builtin_amdgcn_workitem_id_x(); \
             EACH a[i] = p[i]; EACH p[i] = a[{values} - 1 - i]; }}\n"
        )
    };
    let prelude = "#define KERNEL __attribute__((amdgpu_kernel, visibility(\"protected\")))\n\
        #define EACH _Pragma(\"unroll\") for (int i = 0; i < sizeof a / 4; i++)\n";
    sandbox.write(
        "lib.c",
        prelude.to_owned() + &String::from_iter((0..50).map(kernel)),
    );
    sandbox.compile(Compiler::Clang22, "gfx942", "lib.c", "");
    sandbox.lld("lib.o -o lib.hsaco");
    for copy in ["a/lib.hsaco", "b/lib.hsaco"] {
        sandbox.write(copy, sandbox.read("lib.hsaco"));
    }
    let verdict = |index| {
        let mut why = sandbox
            .kdlink(&format!("why --format json lib.hsaco k{index}"))
            .json();
        (
            format!("k{index}"),
            why["code_objects"][0]["kernels"][0]["why"]["occupancy"]["verdict"]["message"].take(),
        )
    };
    sandbox.write(
        "verdicts.json",
        Value::Object((0..50).map(verdict).collect()).to_string(),
    );
    sandbox.write(
        "by-scratch.csv",
        sandbox
            .kdlink("report --format csv --sort scratch lib.hsaco")
            .stdout,
    );
}

fn use_the_pages(browser: &str, program: &str) {
    let sandbox = &Sandbox::new();
    let program = tools::find(program);
    sandbox.add_sample();
    write_hostile_program(sandbox, 120);
    write_templates(sandbox, "gfx942");
    write_templates(sandbox, "gfx1100");
    let kernels = (0..20_000).map(|index| {
        let figures = json!({"kernel": true, "workgroup_size": 256, "vgprs": 1 + index % 250});
        (format!("k{index}"), figures)
    });
    write_program(
        sandbox,
        "many.yaml",
        "gfx942",
        Value::Object(kernels.collect()),
    );
    write_library(sandbox);
    for (page, inputs) in [
        (
            "library",
            &*format!(
                "{0}/a/lib.hsaco {0}/b/lib.hsaco",
                sandbox.path("").display()
            ),
        ),
        ("sample", SAMPLE),
        ("hostile", "hostile.yaml"),
        ("many", "many.yaml"),
        ("templates", "gfx942.yaml gfx1100.yaml"),
        ("fewer", "gfx1100.yaml"),
    ] {
        let run = sandbox.kdlink(&format!("report --format html {inputs}"));
        sandbox.write(&format!("{page}.html"), run.exits(0).stdout);
    }
    tools::run(
        node(sandbox, "page.js", tools::groups::PUPPETEER)
            .arg(browser)
            .arg(program),
    );
}

#[needs(chromium, llvm)]
fn the_page_works_in_chromium() {
    use_the_pages("chrome", "chromium");
}

#[needs(firefox, llvm)]
fn the_page_works_in_firefox() {
    use_the_pages("firefox", "firefox-esr");
}
