//! The cache saves compiling, and never changes the result.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::SystemTime;

use needs::needs;

use super::*;

/// Each entry with the time that it was written.
fn entries(sandbox: &Sandbox) -> BTreeSet<(PathBuf, SystemTime)> {
    let files = walkdir::WalkDir::new(sandbox.path("cache"))
        .into_iter()
        .flatten();
    let entries = files.filter(|file| file.file_name().to_string_lossy().starts_with("llvmcache-"));
    entries
        .map(|file| {
            (
                file.path().to_owned(),
                file.path().metadata().unwrap().modified().unwrap(),
            )
        })
        .collect()
}

fn build(sandbox: &Sandbox) -> Vec<Vec<u8>> {
    quiet(cc(sandbox, OLD_DRIVER, "-c near.hip far.hip"));
    relink(sandbox, "")
}

fn relink(sandbox: &Sandbox, flags: &str) -> Vec<Vec<u8>> {
    quiet(link(sandbox, OLD_DRIVER, &format!("near.o far.o {flags}")));
    code_objects(sandbox)
}

#[needs(llvm)]
fn an_edit_compiles_one_module_and_an_option_all() {
    let sandbox = &project();
    let (first, before) = (build(sandbox), entries(sandbox));
    assert_eq!(before.len(), 2);
    assert_eq!(
        (relink(sandbox, ""), entries(sandbox)),
        (first, before.clone())
    );

    source(sandbox, "far", &FAR.replace("80", "100"));
    build(sandbox);
    assert_eq!(entries(sandbox).difference(&before).count(), 1);
    assert!(kernels(sandbox)["near"].get("vgprs") > 100);

    relink(
        sandbox,
        "-Xoffload-linker -mllvm=-amdgpu-schedule-metric-bias=50",
    );
    assert_eq!(entries(sandbox).len(), 5);
}

#[needs(llvm)]
fn damage_costs_only_time() {
    let sandbox = &project();
    let right = build(sandbox);
    let damages: [fn(&mut Vec<u8>); 2] = [|bytes| bytes[0x110] ^= 1, |bytes| bytes.truncate(100)];
    for damage in damages {
        let cached = entries(sandbox);
        assert_eq!(cached.len(), 2);
        for (path, ..) in cached {
            let mut bytes = std::fs::read(&path).unwrap();
            damage(&mut bytes);
            std::fs::write(&path, bytes).unwrap();
        }
        assert_eq!(relink(sandbox, ""), right);
    }
    let checksums = entries(sandbox)
        .first()
        .unwrap()
        .0
        .with_file_name("checksums.json");
    assert!(checksums.is_file());
    std::fs::write(checksums, "{\"llvm").unwrap();
    assert_eq!(relink(sandbox, ""), right);

    std::fs::remove_dir_all(sandbox.path("cache")).unwrap();
    sandbox.write("cache", "a file where the folder should be");
    assert_eq!(relink(sandbox, ""), right);
}

#[needs(llvm)]
fn a_module_with_an_error_fails_every_link() {
    let sandbox = &project();
    source(
        sandbox,
        "far",
        r#"CALLEE float far(float *p) { asm volatile("v_no_such_thing"); return *p; }"#,
    );
    quiet(cc(sandbox, OLD_DRIVER, "-c near.hip far.hip"));
    for _ in 0..2 {
        link(sandbox, OLD_DRIVER, "near.o far.o")
            .exits(1)
            .says("v_no_such_thing");
    }
}

#[needs(llvm)]
fn links_may_run_at_once() {
    let sandbox = &project();
    quiet(cc(sandbox, OLD_DRIVER, "-c near.hip far.hip"));
    let outputs = ["a.so", "b.so", "app.so"];
    let start = |output| {
        launcher(
            sandbox,
            &format!("{OLD_DRIVER} {FLAGS} {LINK} near.o far.o -o {output}"),
        )
        .spawn()
        .unwrap()
    };
    for mut link in outputs.map(start) {
        assert!(link.wait().unwrap().success());
    }
    assert_eq!(sandbox.read("a.so"), sandbox.read("app.so"));
    assert_is_right(sandbox);
}

#[needs(llvm)]
fn the_least_recently_used_folders_are_pruned() {
    let sandbox = &project();
    build(sandbox);
    let old = entries(sandbox);
    for (megabytes, is_kept) in [("1", true), ("0", false)] {
        std::fs::remove_file(sandbox.path("cache/v1/last-pruned")).unwrap();
        let mut link = launcher(
            sandbox,
            &format!("{OLD_DRIVER} {FLAGS} {LINK} near.o far.o -o other.so"),
        );
        quiet(Run::of(link.env("KDLINK_CACHE_MEGABYTES", megabytes)));
        assert_eq!(entries(sandbox).is_superset(&old), is_kept);
    }
    assert_eq!(entries(sandbox).len(), 2);
}
