//! `why`, `diff`, budgets and the output formats.

mod advice;
mod budgets;
mod diff;
mod figures;
mod formats;
mod gate;
mod page;
mod scratch;
mod seeded_kernels;
mod triage;
mod wave;
mod why;

use std::process::Command;

use serde_json::{Value, json};

use crate::sandbox::{Run, Sandbox};
use crate::tools;
use crate::tools::groups::{self, Tool};

const SAMPLE: &str = "kernels.o filters.o tree.o";

/// Markup, quotes and escapes of every format, and a terminal's.
const HOSTILE: &str = "=1+1</script><img src=x onerror=\"document.title='run'\">&lt;`|\\N\\|[a](b){0},\u{1b}[31m\n@all\\";

fn sample() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.add_sample();
    sandbox
}

/// Writes a manifest that is a whole program. JSON is YAML.
fn write_program(sandbox: &Sandbox, name: &str, target: &str, functions: Value) {
    sandbox.write(
        name,
        json!({"target": target, "functions": functions}).to_string(),
    );
}

/// Writes `hostile.yaml`, whose kernel and recursive callee have [`HOSTILE`] names.
fn write_hostile_program(sandbox: &Sandbox, vgprs: u32) {
    let callee = format!("{HOSTILE}callee");
    let functions = json!({
        HOSTILE: {"kernel": true, "vgprs": 8, "calls": [callee]},
        &callee: {"vgprs": vgprs, "frame": 16, "calls": [callee]},
    });
    write_program(sandbox, "hostile.yaml", "gfx942", functions);
}

/// Runs one of this folder's scripts, with the npm packages that `scripts/install-tools` brings.
fn node(sandbox: &Sandbox, script: &str, package: Tool) -> Command {
    tools::locate(package);
    let packages = groups::prefix().join("node/node_modules");
    let mut command = sandbox.command("node");
    command.env("NODE_PATH", packages);
    command.arg(format!(
        "{}/tests/cli/explain/{script}",
        env!("CARGO_MANIFEST_DIR")
    ));
    command
}

/// One key of each element of a JSON list.
fn column(list: &Value, key: &str) -> Value {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| item[key].clone())
        .collect()
}
