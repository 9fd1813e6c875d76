//! The first screen of a large report, its order, and names that fit.

use needs::needs;

use super::*;

/// The symbol of `void library::detail::NAME<...>(float*)`, whose instances differ far into their names.
fn instance(name: &str, number: u32) -> String {
    let same = "Li1234567E".repeat(60);
    format!(
        "_ZN7library6detail{}{name}I{same}Li{number}E{same}EEvPf",
        name.len()
    )
}

/// 120 instances of `gemm`, a third with a frame and a tenth with 200 VGPRs, and two of `walk`, which recurse.
fn write_library(sandbox: &Sandbox, gpu: &str) {
    let mut functions = serde_json::Map::new();
    for number in 0..120 {
        let vgprs = if number % 10 == 7 { 200 } else { 20 };
        let frame = if number % 3 == 0 { 16 + 4 * number } else { 0 };
        let kernel = json!({"kernel": true, "vgprs": vgprs, "frame": frame, "workgroup_size": 256});
        functions.insert(instance("gemm", number), kernel);
    }
    let visit = instance("visit", 0);
    for number in 0..2 {
        let kernel = json!({"kernel": true, "vgprs": 8, "calls": [visit]});
        functions.insert(instance("walk", number), kernel);
    }
    functions.insert(
        visit.clone(),
        json!({"vgprs": 40, "frame": 8, "calls": [visit]}),
    );
    write_program(sandbox, &format!("{gpu}.yaml"), gpu, functions.into());
}

fn library() -> Sandbox {
    let sandbox = Sandbox::new();
    write_library(&sandbox, "gfx90a");
    write_library(&sandbox, "gfx942");
    sandbox
}

fn widest(text: &str) -> usize {
    text.lines().map(|line| line.chars().count()).max().unwrap()
}

fn rows_of<'t>(text: &'t str, word: &str) -> Vec<&'t str> {
    let tables = text.lines().take_while(|line| !line.starts_with("note"));
    tables.filter(|line| line.contains(word)).collect()
}

#[test]
fn the_first_screen_counts_for_each_gpu_and_groups_instances() {
    let text = library()
        .kdlink("report gfx90a.yaml gfx942.yaml")
        .exits(0)
        .stdout;
    let tally = Vec::from_iter(rows_of(&text, "gfx942")[0].split_whitespace());
    assert_eq!(
        tally[..6],
        ["gfx942", "122", "0", "42", "2", "12"],
        "{text}"
    );
    let [gemm] = rows_of(&text, "gemm<")[..] else {
        panic!("{text}")
    };
    assert!(
        gemm.contains("gfx90a +1") && gemm.contains(" 120 "),
        "{gemm}"
    );
    // Of the kernels with two waves, this one has the largest frame.
    assert!(gemm.contains("117, "), "{gemm}");
    assert_eq!(rows_of(&text, "walk<").len(), 1, "{text}");
    assert!(widest(&text) <= 160, "{text}");
}

#[test]
fn every_short_name_of_a_full_list_is_its_own_and_leads_to_its_kernel() {
    let sandbox = library();
    let text = sandbox.kdlink("report gfx90a.yaml").exits(0).stdout;
    assert!(widest(&text) <= 160, "{text}");
    let report = sandbox.kdlink("report --format json gfx90a.yaml").json();
    let kernels = report["code_objects"][0]["kernels"].as_array().unwrap();
    let rows = text.lines().skip(2).zip(kernels);
    let names =
        Vec::from_iter(rows.map(|(row, kernel)| (row.rsplit("  ").next().unwrap(), kernel)));
    let untagged = names
        .iter()
        .map(|(name, _)| name.split_once('@').unwrap().0);
    assert_eq!(std::collections::BTreeSet::from_iter(untagged).len(), 122);
    for (name, kernel) in names.iter().step_by(30) {
        for wanted in [name, &name[name.find('@').unwrap()..]] {
            let arguments = ["why", "--format=json", "gfx90a.yaml", wanted];
            let why = Run::of(sandbox.kdlink_command().args(arguments));
            assert_eq!(
                why.json()["code_objects"][0]["kernels"][0]["name"],
                kernel["name"]
            );
        }
    }
    let whole = sandbox.kdlink("report --all gfx90a.yaml").exits(0).stdout;
    assert!(widest(&whole) > 1000 && !whole.contains('…'));
}

#[test]
fn sort_orders_text_markdown_csv_and_json() {
    let sandbox = library();
    let run = |flags: &str| {
        sandbox
            .kdlink(&format!("report gfx90a.yaml gfx942.yaml {flags}"))
            .exits(0)
    };
    let first_row = |text: &str| rows_of(text, "gemm<")[0].to_owned();
    for format in ["text", "markdown", "csv"] {
        let by_name = run(&format!("--sort name --format {format}")).stdout;
        assert!(first_row(&by_name).contains("0, "), "{by_name}");
        let by_scratch = run(&format!("--sort scratch --format {format}")).stdout;
        assert!(first_row(&by_scratch).contains("117, "), "{by_scratch}");
    }
    let csv = run("--sort scratch --format csv").stdout;
    let paths = Vec::from_iter(csv.lines().skip(1).take(2).map(|row| &row[1..7]));
    assert_eq!(paths, ["gfx90a", "gfx942"]);
    let report = run("--sort vgprs --format json").json();
    let kernels = report["code_objects"][1]["kernels"].as_array().unwrap();
    let vgprs = Vec::from_iter(
        kernels
            .iter()
            .map(|kernel| kernel["allocated"]["vgprs"].as_u64()),
    );
    assert!(vgprs.is_sorted_by(|a, b| a >= b) && vgprs[0] > vgprs[121]);
}

#[needs(terminal)]
fn rows_fit_the_terminal() {
    let sandbox = library();
    for (columns, files) in [
        (80, "gfx90a.yaml"),
        (64, "gfx90a.yaml gfx942.yaml"),
        (240, "gfx90a.yaml"),
    ] {
        let mut script = sandbox.command("script");
        let kdlink = env!("CARGO_BIN_EXE_kdlink");
        let inner = format!("stty cols {columns} rows 50; NO_COLOR=1 '{kdlink}' report {files}");
        let output = script.args(["-qec", &inner, "/dev/null"]).output().unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        assert!((columns - 20..=columns).contains(&widest(&text)), "{text}");
    }
}

/// 210 instances of one launcher, over classes or over lambdas. The first five have few waves.
fn write_launched(sandbox: &Sandbox, functor: fn(&str) -> String) {
    let kernels = (0..210).map(|number| {
        let wrapped = functor(&format!("Job{number}x"));
        let symbol = format!(
            "_ZN3lib4Impl28parallel_launch_local_memoryINS0_11ParallelForI{wrapped}{}EEEEvT_",
            "Li1234567E".repeat(30)
        );
        let vgprs = if number < 5 { 128 - 8 * number } else { 8 };
        (
            symbol,
            json!({"kernel": true, "vgprs": vgprs, "workgroup_size": 256}),
        )
    });
    write_program(
        sandbox,
        "launched.yaml",
        "gfx942",
        Value::Object(kernels.collect()),
    );
}

#[test]
fn the_kernels_of_a_launcher_are_known_by_their_functors() {
    let class = |name: &str| format!("N3app{}{name}E", name.len());
    let lambda = |name: &str| format!("ZN3app{}{name}EiEUliE_", name.len());
    for functor in [class, lambda] {
        let sandbox = Sandbox::new();
        write_launched(&sandbox, functor);
        let run = sandbox
            .kdlink("report launched.yaml")
            .says("The first 20 of 210");
        let worst = (0..5).map(|number| rows_of(&run.stdout, &format!("Job{number}x")));
        let rows = Vec::from_iter(worst.flatten());
        assert_eq!(rows.len(), 5, "{}", run.stdout);

        let tag = rows[0].rsplit(' ').next().unwrap();
        assert_eq!(tag.len(), 11, "{tag}");
        let why = sandbox
            .kdlink(&format!("why launched.yaml {tag}"))
            .says("Job0x")
            .stdout;
        assert_eq!(why.matches("ParallelFor<app::Job0x").count(), 1, "{why}");
        assert!(why.len() < 2000, "{why}");

        sandbox
            .kdlink("check launched.yaml --max-vgprs 100 --write-baseline known")
            .exits(0);
        let baseline = String::from_utf8(sandbox.read("known")).unwrap();
        assert!(baseline.contains(" 128 app::Job0x\n"), "{baseline}");
    }
}
