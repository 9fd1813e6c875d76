//! Bad input gets a message with the file and the cause, exit code 2, and no output.

use crate::sandbox::{Run, Sandbox};

fn with_linked_sample() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.add_sample();
    sandbox
        .kdlink("link kernels.o filters.o tree.o -o linked")
        .exits(0);
    sandbox
}

fn files_in(sandbox: &Sandbox) -> usize {
    sandbox.path("").read_dir().unwrap().count()
}

#[test]
fn every_command_names_the_file_and_the_cause() {
    let sandbox = with_linked_sample();
    let object = sandbox.read("kernels.o");
    let changed = |offset: usize, value| {
        let mut copy = object.clone();
        copy[offset] = value;
        copy
    };
    let (abi_version, machine, processor) = (8, 18, 48);
    let inputs = [
        (
            "truncated",
            object[..object.len() / 2].to_vec(),
            "truncated",
        ),
        ("stub", object[..30].to_vec(), "truncated"),
        ("empty", Vec::new(), ""),
        ("picture", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR".to_vec(), ""),
        ("x86", changed(machine, 62), "AMD GPU"),
        ("future", changed(processor, 0xfe), "processor"),
        ("v3", changed(abi_version, 1), "v3"),
    ];
    for (name, bytes, _) in &inputs {
        sandbox.write(name, bytes);
    }
    let files = files_in(&sandbox);
    for (name, _, cause) in inputs
        .iter()
        .chain(&[("missing", Vec::new(), "No such file")])
    {
        for command in [
            "link filters.o @ -o out",
            "patch @ -o out",
            "check @",
            "report @",
            "extract @ -o out",
        ] {
            let run = sandbox.kdlink(&command.replace('@', name)).exits(2);
            let message = run.stderr.strip_prefix(&format!("error: {name}: "));
            assert!(
                message.is_some_and(|message| message.contains(cause)),
                "{command}: {run:?}"
            );
            assert_eq!(run.stdout, "", "{command} {name}");
        }
    }
    assert_eq!(files_in(&sandbox), files);
}

#[test]
fn each_kind_of_file_is_sent_to_its_command() {
    let sandbox = with_linked_sample();
    sandbox
        .kdlink("link linked -o out")
        .exits(2)
        .says("kdlink patch");
    sandbox
        .kdlink("patch kernels.o -o out")
        .exits(2)
        .says("kdlink link");
    sandbox.kdlink("patch . -o out").exits(2).says("a folder");
    sandbox
        .kdlink("link kernels.o tree.o -o tree.o")
        .exits(2)
        .says("would overwrite an input");
    sandbox
        .kdlink("patch linked -o no/such/folder")
        .exits(2)
        .says("no/such/folder: cannot write it");
}

#[test]
fn a_filter_that_selects_nothing_is_an_error() {
    let sandbox = with_linked_sample();
    sandbox
        .kdlink("check linked --kernel denoize")
        .exits(2)
        .says("the nearest is `denoise`");
    sandbox
        .kdlink("check linked --target gfx1100")
        .exits(2)
        .says("the input has gfx942");
    sandbox
        .kdlink("check linked --target gfx9042")
        .exits(2)
        .says("gfx9042");
    sandbox
        .kdlink("check linked --kernel *e --target gfx942")
        .exits(0)
        .says("2 kernels");
}

#[test]
fn a_failed_link_keeps_the_old_output() {
    let sandbox = with_linked_sample();
    let before = sandbox.read("linked");
    sandbox
        .kdlink("link kernels.o filters.o -o linked")
        .exits(1)
        .says("sum_of");
    assert!(sandbox.read("linked") == before);
}

/// A limit on file size fails a write part of the way through, as a full disk or a kill would.
#[cfg(unix)]
#[test]
fn an_interrupted_write_leaves_the_input_whole() {
    let sandbox = with_linked_sample();
    sandbox.write("more.yaml", "functions:\n  median: { frame: 4000 }\n");
    let (before, files) = (sandbox.read("linked"), files_in(&sandbox));
    let limited = |prelude: &str| {
        let script = format!(
            "{prelude} ulimit -f 4; exec \"$0\" patch linked --in-place --manifest more.yaml"
        );
        let mut shell = std::process::Command::new("sh");
        shell
            .args(["-c", &script, env!("CARGO_BIN_EXE_kdlink")])
            .current_dir(sandbox.path(""));
        shell
    };
    Run::of(&mut limited("trap '' XFSZ;"))
        .exits(2)
        .says("linked: cannot write it");
    assert_eq!(files_in(&sandbox), files);
    assert_eq!(
        limited("").output().unwrap().status.code(),
        None,
        "killed by SIGXFSZ"
    );
    assert!(sandbox.read("linked") == before);
}

#[cfg(unix)]
#[test]
fn patching_in_place_keeps_links_and_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let sandbox = with_linked_sample();
    sandbox.write("more.yaml", "functions:\n  median: { frame: 4000 }\n");
    std::fs::set_permissions(sandbox.path("linked"), PermissionsExt::from_mode(0o751)).unwrap();
    symlink("linked", sandbox.path("alias")).unwrap();
    sandbox
        .kdlink("patch alias --in-place --manifest more.yaml")
        .exits(0)
        .says("-> 4000");
    assert!(sandbox.path("alias").is_symlink());
    assert_eq!(
        sandbox
            .path("linked")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o751
    );
    assert_eq!(
        crate::readback::kernels(&sandbox.read("linked"))["denoise"].get("scratch"),
        4000
    );
}
