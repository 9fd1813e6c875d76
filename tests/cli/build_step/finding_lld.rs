//! However kdlink is put in lld's place, it finds the real one or says that there is none.

use std::os::unix::fs::PermissionsExt;

use needs::needs;

use super::*;

#[needs(llvm)]
fn links_copies_and_scripts_are_passed_over() {
    let sandbox = &Sandbox::new();
    let lld = crate::tools::find("ld.lld-22");
    sandbox.add_sample();
    install(sandbox, "a/ld.lld");
    install(sandbox, "a/ld.kdlink");
    // Another process writes the programs, so that no thread here holds one open when it runs.
    sandbox.write("text", format!("#!/bin/sh\nexec '{KDLINK}' ld \"$@\"\n"));
    std::fs::set_permissions(sandbox.path("text"), PermissionsExt::from_mode(0o755)).unwrap();
    sandbox.tool("mkdir b c real");
    sandbox.tool("cp text b/ld.lld");
    crate::tools::run(sandbox.command("cp").args([KDLINK, "c/ld.lld"]));
    sandbox.tool("ln c/ld.lld c/lld");
    sandbox.tool("ln c/ld.lld c/ld.lld-99");

    let folders = ["a", "b", "c", "real"].map(|name| sandbox.path(name));
    let path = std::env::join_paths(folders).unwrap();
    let link = |program: &str| {
        let line = format!("{program} -shared {SAMPLE} -o out");
        let mut command = command(sandbox, &line);
        Run::of(
            command
                .env("PATH", &path)
                .env("ROCM_PATH", sandbox.path("")),
        )
    };
    let programs = [
        "a/ld.kdlink",
        "a/ld.lld",
        "b/ld.lld",
        "c/lld -flavor gnu",
        "c/ld.lld-99",
    ];
    for program in programs {
        link(program).exits(2).says("found no lld");
    }
    std::os::unix::fs::symlink(lld, sandbox.path("real/lld")).unwrap();
    for program in programs {
        quiet(link(program));
        assert_sample_is_corrected(sandbox, "out");
        std::fs::remove_file(sandbox.path("out")).unwrap();
    }
    for named in ["a/ld.lld", "b/ld.lld", "c/lld"] {
        (link(&format!("a/ld.kdlink --kdlink-linker={named}")).exits(2)).says("kdlink itself");
    }
}
