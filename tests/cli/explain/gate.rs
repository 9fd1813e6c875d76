//! A gate that an old code base can adopt: baselines, budgets with exceptions, and reports for CI.

use super::*;

/// So many kernels with long names and a frame of 100 bytes each, and then `others`.
fn write_library(sandbox: &Sandbox, count: usize, others: Value) {
    let kernel = |index| {
        (
            format!("a_kernel_whose_name_is_as_long_as_a_templates_{index:0>150}"),
            json!({"kernel": true, "frame": 100}),
        )
    };
    let mut functions = serde_json::Map::from_iter((0..count).map(kernel));
    functions.extend(others.as_object().unwrap().clone());
    write_program(sandbox, "library.yaml", "gfx942", functions.into());
}

#[test]
fn a_baseline_is_small_and_fails_only_on_what_is_new_or_worse() {
    let sandbox = Sandbox::new();
    let with = |count, frame: u32, others: &[&str]| {
        let mut kernels = json!({"watched": {"kernel": true, "frame": frame}});
        others
            .iter()
            .for_each(|name| kernels[name] = json!({"kernel": true, "frame": 4}));
        write_library(&sandbox, count, kernels);
    };
    let check =
        |flags: &str| sandbox.kdlink(&format!("check --max-scratch 0 library.yaml {flags}"));
    with(2000, 500, &[]);
    check("--write-baseline known")
        .exits(0)
        .says("recorded in the baseline: 2001");
    assert!(sandbox.read("known").len() < 2001 * 50);
    check("--baseline known").exits(0).says("nothing wrong");

    with(3, 500, &[]);
    check("--write-baseline known").exits(0);
    check("").exits(1);
    with(3, 504, &[]);
    check("--baseline known")
        .exits(1)
        .says("`watched` takes 504")
        .says("1 error");
    with(3, 500, &["added"]);
    check("--baseline known")
        .exits(1)
        .says("`added` takes 4")
        .says("1 error");
    with(3, 400, &[]);
    check("--baseline known").exits(0).never_says("no longer");
    with(3, 0, &[]);
    check("--baseline known")
        .exits(0)
        .says("no longer applies: [gfx942 over-budget scratch]")
        .says("watched");
    write_library(
        &sandbox,
        3,
        json!({"watched": {"kernel": true, "frame": 500, "dynamic_stack": true}}),
    );
    check("--baseline known").exits(1);
}

#[test]
fn static_kernels_of_one_name_are_compared_by_rank() {
    let sandbox = Sandbox::new();
    for (hash, frames, flag, code) in [
        (1, [400, 100], "--write-baseline", 0),
        (2, [80, 380], "--baseline", 0),
        (3, [400, 300], "--baseline", 1),
    ] {
        let kernel = |index: usize| {
            (
                format!("_ZL4initv.intern.{hash}{index}"),
                json!({"kernel": true, "frame": frames[index]}),
            )
        };
        write_library(&sandbox, 0, Value::from_iter([0, 1].map(kernel)));
        sandbox
            .kdlink(&format!("check --max-scratch 0 library.yaml {flag} known"))
            .exits(code);
        if hash == 1 {
            sandbox.write("first.yaml", sandbox.read("library.yaml"));
        }
        sandbox
            .kdlink("diff --deny regressions first.yaml library.yaml")
            .exits(code);
    }
}

#[test]
fn a_saved_report_is_compared_only_in_what_it_has() {
    let sandbox = Sandbox::new();
    write_library(&sandbox, 0, json!({"k": {"kernel": true, "vgprs": 80}}));
    sandbox.write(
        "saved.json",
        sandbox.kdlink("report --format json library.yaml").stdout,
    );
    let diff = |flags: &str| sandbox.kdlink(&format!("diff saved.json library.yaml {flags}"));
    diff("--deny regressions --workgroup-size 1024").exits(0);
    diff("--dynamic-lds 32768")
        .exits(2)
        .says("different LDS at launch");
    diff("--deny spills")
        .exits(2)
        .says("no kernel has spill counts");
    sandbox
        .kdlink("check library.yaml --dynamic-lds 70000")
        .exits(1)
        .says("[over-limit]");
}

#[test]
fn fewer_waves_are_worse() {
    let sandbox = Sandbox::new();
    for (vgprs, flag, code) in [
        (96, "--write-baseline", 0),
        (80, "--baseline", 0),
        (128, "--baseline", 1),
    ] {
        write_library(&sandbox, 0, json!({"k": {"kernel": true, "vgprs": vgprs}}));
        sandbox
            .kdlink(&format!(
                "check --min-occupancy 8 library.yaml {flag} known"
            ))
            .exits(code);
    }
}

#[test]
fn a_baseline_cannot_excuse_a_short_descriptor() {
    let sandbox = sample();
    sandbox
        .kdlink(&format!(
            "check {SAMPLE} --max-vgprs 1 --write-baseline known"
        ))
        .exits(1);
    let text = String::from_utf8(sandbox.read("known")).unwrap();
    sandbox.write("known", text.replace("over-budget", "under-allocated"));
    sandbox
        .kdlink(&format!("check {SAMPLE} --baseline known"))
        .exits(1)
        .says("3 errors");
}

#[test]
fn a_baseline_is_read_as_editors_save_it_and_refused_if_damaged() {
    let sandbox = Sandbox::new();
    write_library(&sandbox, 2, json!({}));
    let check =
        |flags: &str| sandbox.kdlink(&format!("check --max-scratch 0 library.yaml {flags}"));
    check("--write-baseline library.yaml").exits(2);
    check("--write-baseline known").exits(0);
    let text = String::from_utf8(sandbox.read("known")).unwrap();
    let utf16 = format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for saved in [
        format!("\u{feff}# ours\n{text}")
            .replace('\n', " \r\n")
            .into_bytes(),
        utf16,
    ] {
        sandbox.write("known", saved);
        check("--baseline known").exits(0);
    }
    for (damaged, message) in [
        (
            text.replace("baseline 1", "baseline 2"),
            "only baselines of version 1",
        ),
        (text.clone() + "<<<<<<< HEAD\n", "known:6: expected"),
        (String::new(), "this is no baseline"),
    ] {
        sandbox.write("known", damaged);
        check("--baseline known").exits(2).says(message);
    }
}

#[test]
fn a_budget_can_name_a_target_and_override_the_general_ones() {
    let sandbox = Sandbox::new();
    write_library(
        &sandbox,
        0,
        json!({"big": {"kernel": true, "frame": 1200}, "small": {"kernel": true, "frame": 8}}),
    );
    let check = |budgets: &str, flags: &str| {
        sandbox.write("m.yaml", format!("budgets: [{budgets}]"));
        sandbox.kdlink(&format!("check library.yaml --manifest m.yaml {flags}"))
    };
    let exception = "{kernels: big, max_scratch: 2000, override: true}";
    check(&format!("{{max_scratch: 8}}, {exception}"), "").exits(0);
    check(exception, "--max-scratch 0")
        .exits(1)
        .says("`small`")
        .never_says("`big`");
    check(&exception.replace("2000", "1000"), "").exits(1);
    check("{max_scratch: 8}, {kernels: big, max_scratch: 2000}", "").exits(1);
    check("{max_scratch: 8, target: gfx942}", "").exits(1);
    check("{max_scratch: 8, target: gfx90a}", "--deny warnings").exits(0);
    check("{kernels: bug, target: gfx942}", "").says("matches no kernel for gfx942");
}

#[test]
fn a_comparison_of_nothing_does_not_pass() {
    let sandbox = Sandbox::new();
    for gpu in ["gfx90a", "gfx942"] {
        write_program(&sandbox, gpu, gpu, json!({"k": {"kernel": true}}));
    }
    sandbox.kdlink("diff gfx90a gfx942").exits(0);
    sandbox
        .kdlink("diff --deny regressions gfx90a gfx942")
        .exits(2)
        .says("no kernel in common");
}

#[test]
fn markdown_fits_a_comment_and_has_the_worst_findings() {
    let sandbox = Sandbox::new();
    let kernel = |index: u32| {
        (
            format!("{index:0>1000}"),
            json!({"kernel": true, "frame": 4 + index}),
        )
    };
    write_library(
        &sandbox,
        0,
        serde_json::Map::from_iter((0..100).map(kernel)).into(),
    );
    let mut functions =
        serde_json::from_slice::<Value>(&sandbox.read("library.yaml")).unwrap()["functions"].take();
    functions["zz_worst"] = json!({"kernel": true, "frame": 9000});
    write_library(&sandbox, 0, functions);
    let text = sandbox
        .kdlink("check --max-scratch 0 --format markdown library.yaml")
        .exits(1)
        .stdout;
    assert!(text.chars().count() < 65_536);
    assert!(
        text.split("```text\n")
            .nth(1)
            .unwrap()
            .starts_with("kernel `zz_worst`")
    );
}

#[test]
fn csv_marks_failures_and_sarif_keeps_its_fingerprints() {
    let sandbox = Sandbox::new();
    let fingerprints = |frame: u32| {
        write_library(
            &sandbox,
            0,
            json!({"bad": {"kernel": true, "frame": frame, "vgprs": 9}, "good": {"kernel": true, "frame": 0, "vgprs": 1}}),
        );
        let log = sandbox
            .kdlink("check --max-scratch 0 --max-vgprs 8 --format sarif library.yaml")
            .json();
        [0, 1].map(|index| {
            log["runs"][0]["results"][index]["partialFingerprints"]["kdlink/v1"]
                .as_str()
                .unwrap()
                .to_owned()
        })
    };
    let first = fingerprints(8);
    assert_ne!(first[0], first[1]);
    assert_eq!(fingerprints(16), first);
    let rows = sandbox
        .kdlink("check --max-scratch 0 --format csv library.yaml")
        .stdout;
    let endings = Vec::from_iter(
        rows.lines()
            .map(|row| Vec::from_iter(row.rsplit(',').take(2))),
    );
    assert_eq!(
        endings,
        [
            ["rules", "status"],
            ["\"over-budget\"", "\"error\""],
            ["\"\"", "\"ok\""]
        ]
    );
}

#[test]
fn a_finding_points_at_its_kernels_object_and_an_unread_input_is_not_nothing_wrong() {
    let sandbox = sample();
    sandbox
        .kdlink("check tree.o filters.o kernels.o")
        .says("--> kernels.o (gfx942)")
        .never_says("--> tree.o");
    let log = sandbox
        .kdlink("check --format sarif tree.o filters.o kernels.o")
        .json();
    assert_eq!(
        log["runs"][0]["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"],
        "kernels.o"
    );

    write_library(&sandbox, 1, json!({}));
    sandbox
        .kdlink("check library.yaml absent")
        .exits(2)
        .says("1 input not read")
        .never_says("nothing wrong");
    sandbox
        .kdlink("pressure filters.o --summary median")
        .exits(0);
}
