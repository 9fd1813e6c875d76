//! SARIF, DOT, CSV and Markdown, each held against a reader that is not ours.

use std::process::Stdio;

use needs::needs;
use serde_json::{Value, json};

use super::{HOSTILE, SAMPLE, column, node, sample, write_hostile_program, write_program};
use crate::sandbox::{Run, Sandbox};
use crate::tools;

/// How every format shows [`HOSTILE`].
fn shown() -> String {
    HOSTILE.replace('\u{1b}', "\\u{1b}").replace('\n', "\\n")
}

#[needs(sarif)]
fn sarif_validates_against_its_schema() {
    let sandbox = &Sandbox::new();
    sandbox.add_sample();
    write_hostile_program(sandbox, 300);
    std::fs::rename(sandbox.path("hostile.yaml"), sandbox.path("odd #1%.yaml")).unwrap();
    let mut command = sandbox.kdlink_command();
    command
        .args(["check", "--format", "sarif", "odd #1%.yaml", "missing"])
        .args(SAMPLE.split(' '));
    let mut log = Run::of(&mut command).exits(2).json();
    let run = &log["runs"][0];
    assert_eq!(run["invocations"][0]["executionSuccessful"], false);
    let results = run["results"].as_array().unwrap();
    for rule in ["under-allocated", "over-limit", "recursion"] {
        let result = results
            .iter()
            .find(|result| result["ruleId"] == rule)
            .unwrap();
        assert_eq!(
            run["tool"]["driver"]["rules"][result["ruleIndex"].as_u64().unwrap() as usize]["id"],
            rule
        );
    }
    let validate = |log: &Value| {
        sandbox.write("log.sarif", log.to_string());
        Run::of(node(sandbox, "sarif.js", tools::groups::SARIF_VALIDATOR).arg("log.sarif"))
    };
    validate(&log).exits(0);
    log["runs"][0]["results"][0]["level"] = json!("fatal");
    validate(&log).exits(1).says("level");
}

fn drawn(sandbox: &Sandbox, command: &str) -> Value {
    sandbox.write(
        "g.dot",
        sandbox
            .kdlink(&format!("{command} --format dot"))
            .exits(0)
            .stdout,
    );
    assert!(sandbox.tool("dot -Tsvg g.dot").contains("</svg>"));
    serde_json::from_str(&sandbox.tool("dot -Tjson g.dot")).unwrap()
}

#[needs(markup)]
fn graphviz_draws_cycles_as_clusters_and_marks_the_deciding_chain() {
    let sandbox = &Sandbox::new();
    sandbox.add_sample();
    let graph = drawn(sandbox, &format!("report {SAMPLE}"));
    let name = |id: &Value| {
        let label = graph["objects"][id.as_u64().unwrap() as usize]["label"]
            .as_str()
            .unwrap();
        label.split('\\').next().unwrap()
    };
    let cycle = graph["objects"]
        .as_array()
        .unwrap()
        .iter()
        .find(|object| object["label"] == "cycle")
        .unwrap();
    let members = Vec::from_iter(cycle["nodes"].as_array().unwrap().iter().map(name));
    assert_eq!(members, ["sum_of", "product_of"]);
    let marked = |callee| {
        let mut edges = graph["edges"].as_array().unwrap().iter();
        edges.find(|edge| name(&edge["head"]) == callee).unwrap()["penwidth"] == "2"
    };
    assert!(marked("median") && marked("equalise") && !marked("linear"));

    write_hostile_program(sandbox, 8);
    let graph = drawn(sandbox, "report hostile.yaml");
    let kernel = graph["objects"]
        .as_array()
        .unwrap()
        .iter()
        .find(|object| object["name"] == "n0_0")
        .unwrap();
    let texts = column(&kernel["_ldraw_"], "text");
    let line = texts
        .as_array()
        .unwrap()
        .iter()
        .find_map(Value::as_str)
        .unwrap();
    assert!(
        line.len() > 80 && shown().starts_with(line.trim_end_matches('…')),
        "{line}"
    );
}

#[test]
fn csv_has_a_row_for_each_kernel_and_no_formula() {
    let sandbox = sample();
    write_hostile_program(&sandbox, 8);
    let text = sandbox
        .kdlink(&format!("report --format csv {SAMPLE} hostile.yaml"))
        .exits(0)
        .stdout;
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let rows: Vec<std::collections::HashMap<String, String>> =
        reader.deserialize().map(Result::unwrap).collect();
    assert_eq!(rows.len(), 4);
    let denoise = rows.iter().find(|row| row["name"] == "denoise").unwrap();
    let cells = [
        "required_vgprs",
        "allocated_vgprs",
        "required_scratch",
        "occupancy",
        "vgprs_set_by",
    ];
    assert_eq!(
        cells.map(|name| &denoise[name]),
        ["122", "44", "172", "4", "median"]
    );
    assert!(
        rows.iter()
            .any(|row| row["name"] == format!("'{}", shown()))
    );
    assert!(
        !rows
            .iter()
            .flat_map(|row| row.values())
            .any(|cell| cell.starts_with('='))
    );
}

#[needs(markup)]
fn markdown_keeps_a_name_in_its_cell_as_text() {
    let sandbox = &Sandbox::new();
    write_hostile_program(sandbox, 8);
    sandbox.write(
        "old.json",
        sandbox.kdlink("report --format json hostile.yaml").stdout,
    );
    write_hostile_program(sandbox, 120);
    for (command, cells) in [
        ("report hostile.yaml", 10),
        ("diff old.json hostile.yaml", 4),
    ] {
        sandbox.write(
            "out.md",
            sandbox
                .kdlink(&format!("{command} --format markdown"))
                .exits(0)
                .stdout,
        );
        let page = sandbox.tool("cmark-gfm --unsafe -e table -e autolink out.md");
        assert_eq!(page.matches("<td").count(), cells, "{page}");
        assert!(
            page.contains("&lt;img src=x") && page.contains("120"),
            "{page}"
        );
        assert!(!page.contains("<img") && !page.contains("<a "), "{page}");
    }
}

#[needs(terminal)]
fn colour_is_for_a_terminal_and_a_name_cannot_steer_one() {
    let sandbox = &Sandbox::new();
    write_hostile_program(sandbox, 120);
    write_program(
        sandbox,
        "other.yaml",
        "gfx942",
        json!({"k": {"kernel": true}}),
    );
    for command in [
        "why hostile.yaml '=*'",
        "report hostile.yaml",
        "diff other.yaml hostile.yaml",
    ] {
        let piped = sandbox
            .kdlink(&command.replace('\'', ""))
            .exits(0)
            .says(&shown());
        piped.never_says("\u{1b}");
        let on_terminal = |no_color: &str| {
            let line = format!("'{}' {command}", env!("CARGO_BIN_EXE_kdlink"));
            let mut script = sandbox.command("script");
            script
                .args(["-qec", &line, "/dev/null"])
                .env("TERM", "xterm")
                .env("NO_COLOR", no_color);
            tools::run(script.env_remove("CLICOLOR").env_remove("CLICOLOR_FORCE"))
        };
        let coloured = on_terminal("");
        assert!(
            coloured.contains("\u{1b}[1m") && coloured.contains(&shown()),
            "{coloured}"
        );
        assert!(!on_terminal("1").contains('\u{1b}'));
    }
}

#[test]
fn a_closed_pipe_is_quiet_in_every_format() {
    let sandbox = Sandbox::new();
    let kernels = (0..1000).map(|index| (format!("k{index}"), json!({"kernel": true})));
    write_program(
        &sandbox,
        "p.yaml",
        "gfx942",
        Value::Object(kernels.collect()),
    );
    for format in ["text", "json", "sarif", "markdown", "csv", "dot", "html"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = sandbox.kdlink_command();
        command
            .args(["report", "--all", "p.yaml", "--format", format])
            .stdout(Stdio::from(writer));
        assert_eq!(Run::of(&mut command).exits(0).stderr, "", "{format}");
    }
}

#[test]
fn json_keeps_a_character_that_text_would_strip() {
    let sandbox = Sandbox::new();
    let name = "a\u{7f}b.yaml";
    write_program(&sandbox, name, "gfx942", json!({"k": {"kernel": true}}));
    for command in [&["check", name][..], &["why", name, "k"]] {
        let mut kdlink = sandbox.kdlink_command();
        kdlink.args(command).args(["--format", "json"]);
        let report = Run::of(&mut kdlink).exits(0).json();
        assert_eq!(report["code_objects"][0]["path"], name, "{command:?}");
    }
}
