//! The HTML report in real browsers. The steps are in `page.js`.

use needs::needs;
use serde_json::{Value, json};

use super::{SAMPLE, node, write_hostile_program, write_program};
use crate::sandbox::Sandbox;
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
    for (page, inputs) in [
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

#[needs(chromium)]
fn the_page_works_in_chromium() {
    use_the_pages("chrome", "chromium");
}

#[needs(firefox)]
fn the_page_works_in_firefox() {
    use_the_pages("firefox", "firefox-esr");
}
