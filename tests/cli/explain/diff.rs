//! `diff`, between programs and saved reports.

use serde_json::{Value, json};

use super::{column, write_program};
use crate::sandbox::{Sandbox, named};

fn two_builds() -> Sandbox {
    let calling = |callee| json!({"kernel": true, "vgprs": 8, "calls": [callee]});
    let old = json!({
        "same": {"kernel": true, "vgprs": 8},
        "gone": {"kernel": true, "vgprs": 8},
        "better": calling("shrinks"), "shrinks": {"vgprs": 128},
        "slower": calling("grows"), "grows": {"vgprs": 64},
        "deeper": calling("big"), "big": {"frame": 1000, "calls": ["small"]}, "small": {"frame": 16},
        "unbounded": calling("walk"), "walk": {"vgprs": 4},
    });
    let mut new = old.clone();
    new["fresh"] = new.as_object_mut().unwrap().remove("gone").unwrap();
    new["shrinks"]["vgprs"] = json!(64);
    new["grows"]["vgprs"] = json!(128);
    new["small"]["frame"] = json!(48);
    new["walk"]["calls"] = json!(["walk"]);
    let sandbox = Sandbox::new();
    write_program(&sandbox, "old.yaml", "gfx942", old);
    write_program(&sandbox, "new.yaml", "gfx942", new);
    sandbox
}

fn diff(sandbox: &Sandbox, arguments: &str) -> Value {
    sandbox
        .kdlink(&format!("diff --format json {arguments}"))
        .exits(0)
        .json()
}

#[test]
fn lists_the_worst_first_with_the_callee_responsible() {
    let sandbox = two_builds();
    let diff = diff(&sandbox, "old.yaml new.yaml");
    let kernels = &diff["kernels"];
    assert_eq!(
        column(kernels, "name"),
        json!(["slower", "unbounded", "deeper", "better", "fresh", "gone"])
    );
    assert_eq!(
        column(kernels, "regression"),
        json!([true, true, true, false, false, false])
    );
    assert_eq!(diff["unchanged"], 1);
    assert_eq!(named(kernels, "gone")["status"], "removed");
    (sandbox.kdlink("diff old.yaml new.yaml").exits(0))
        .says("regressed: slower (gfx942)\n  occupancy 8 -> 4\n  VGPRs 64 -> 128, in `grows`")
        .says("scratch 1016 -> 1048, in `small`")
        .says("dynamic stack off -> on, in `walk`")
        .says("VGPRs 128 -> 64, in `shrinks`");
    sandbox
        .kdlink("diff --format markdown old.yaml new.yaml")
        .says("| **regressed** | `slower` |");
}

#[test]
fn only_regressions_are_denied() {
    let sandbox = two_builds();
    for (kernel, code) in [
        ("slower", 1),
        ("deeper", 1),
        ("unbounded", 1),
        ("better", 0),
        ("{better,fresh,gone}", 0),
        ("fresh", 2),
        ("typo", 2),
    ] {
        sandbox
            .kdlink(&format!(
                "diff --deny regressions old.yaml new.yaml --kernel {kernel}"
            ))
            .exits(code);
    }
}

#[test]
fn a_saved_report_serves_on_either_side_however_it_was_saved() {
    let sandbox = two_builds();
    let blamed = |diff: Value| {
        (
            column(&diff["kernels"], "name"),
            column(&diff["kernels"], "changes"),
        )
    };
    let expected = blamed(diff(&sandbox, "old.yaml new.yaml"));
    for side in ["old", "new"] {
        let run = sandbox.kdlink(&format!("report --format json {side}.yaml"));
        sandbox.write(&format!("{side}.saved"), &run.stdout);
        sandbox.write(
            &format!("{side}.windows"),
            format!("\u{feff}{}", run.stdout.replace('\n', "\r\n")),
        );
        let utf16 = Vec::from_iter(
            format!("\u{feff}{}", run.stdout)
                .encode_utf16()
                .flat_map(u16::to_le_bytes),
        );
        sandbox.write(&format!("{side}.powershell"), utf16);
        let mut future = run.json();
        let object = &mut future["code_objects"][0];
        object["findings"] =
            json!([{"rule": "from-the-future", "severity": "note", "message": ""}]);
        sandbox.write(&format!("{side}.future"), future.to_string());
    }
    for kind in ["saved", "windows", "powershell", "future"] {
        for (old, new) in [(kind, "yaml"), ("yaml", kind), (kind, kind)] {
            assert_eq!(
                blamed(diff(&sandbox, &format!("old.{old} new.{new}"))),
                expected,
                "{old} {new}"
            );
        }
    }
}

#[test]
fn copies_of_a_kernel_pair_by_target_whatever_their_order() {
    let sandbox = Sandbox::new();
    for (name, target, vgprs) in [
        ("a", "gfx942", 32),
        ("b", "gfx942", 200),
        ("c", "gfx1100", 200),
    ] {
        write_program(
            &sandbox,
            name,
            target,
            json!({"k": {"kernel": true, "vgprs": vgprs}}),
        );
    }
    let save = |name: &str, parts: &[&str]| {
        let object = |part| {
            sandbox
                .kdlink(&format!("report --format json {part}"))
                .json()["code_objects"][0]
                .clone()
        };
        sandbox.write(
            name,
            json!({"schema": 1, "code_objects": Value::from_iter(parts.iter().map(object))})
                .to_string(),
        );
    };
    save("old", &["a", "b", "c"]);
    save("new", &["c", "b", "a"]);
    let same = diff(&sandbox, "old new");
    assert_eq!(
        [&same["kernels"], &same["unchanged"]],
        [&json!([]), &json!(3)]
    );
    // What both sides have wrong is said once.
    assert_eq!(column(&same["findings"], "path"), json!(["b", "c"]));
    assert_eq!(diff(&sandbox, "old new --target gfx1100")["unchanged"], 1);
    assert_eq!(
        column(&diff(&sandbox, "b c")["kernels"], "status"),
        json!(["added", "removed"])
    );
}

#[test]
fn a_damaged_report_is_named() {
    let sandbox = two_builds();
    let saved = sandbox.kdlink("report --format json old.yaml").stdout;
    sandbox.write("cut.json", &saved[..saved.len() / 2]);
    sandbox
        .kdlink("diff cut.json new.yaml")
        .exits(2)
        .says("cut.json: not the JSON of `kdlink report`");
    sandbox.write("later.json", r#"{"schema": 2}"#);
    sandbox
        .kdlink("diff old.yaml later.json")
        .exits(2)
        .says("later.json: a report of schema 2");
    sandbox
        .kdlink("diff old.yaml missing")
        .exits(2)
        .says("missing");
}

#[test]
fn an_undefined_callee_is_no_improvement() {
    let sandbox = Sandbox::new();
    for (file, callee) in [("old.yaml", "helper"), ("new.yaml", "helpr")] {
        let functions = json!({"k": {"kernel": true, "calls": [callee]}, "helper": {"vgprs": 100}});
        write_program(&sandbox, file, "gfx942", functions);
    }
    (sandbox
        .kdlink("diff --deny regressions old.yaml new.yaml")
        .exits(1))
    .says("undefined callee 0 -> 1")
    .never_says("occupancy 4 -> 8");
    let findings = &diff(&sandbox, "old.yaml new.yaml")["findings"];
    assert_eq!(
        column(findings, "rule"),
        json!(["undefined-callee", "manifest"])
    );
    assert_eq!(findings[0]["path"], "new.yaml");

    sandbox.write("m.yaml", "functions: {hepler: {vgprs: 10}}");
    let findings = &diff(&sandbox, "old.yaml old.yaml --manifest m.yaml")["findings"];
    assert_eq!(column(findings, "rule"), json!(["manifest"]));
}
