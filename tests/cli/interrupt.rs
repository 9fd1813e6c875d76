//! A command that is told to stop dies of that signal, says nothing, and leaves no temporary file.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;

use needs::needs;

use crate::sandbox::Sandbox;

fn names_in(sandbox: &Sandbox) -> Vec<String> {
    let entries = sandbox.path("").read_dir().unwrap();
    let mut names = Vec::from_iter(entries.map(|it| it.unwrap().file_name().display().to_string()));
    names.sort();
    names
}

#[test]
fn a_link_stops_its_linker_and_removes_its_folder() {
    let sandbox = Sandbox::new();
    sandbox.add_sample();
    sandbox.write("slow-ld", "#!/bin/sh\nkill -TERM $PPID; exec sleep 600\n");
    std::fs::set_permissions(sandbox.path("slow-ld"), PermissionsExt::from_mode(0o755)).unwrap();
    let before = names_in(&sandbox);
    for command in ["link", "ld -shared"] {
        let line = format!("{command} kernels.o filters.o tree.o -o linked");
        let output = sandbox
            .kdlink_command()
            .args(line.split(' '))
            .env("KDLINK_LINKER", "./slow-ld")
            .env("TMPDIR", sandbox.path(""))
            .output()
            .unwrap();
        assert_eq!(
            (output.status.signal(), &output.stderr[..]),
            (Some(15), &[][..]),
            "{command}"
        );
        assert_eq!(names_in(&sandbox), before, "{command}");
    }
}

/// The padding makes the copy last long enough to be seen.
#[needs(llvm)]
fn a_patch_leaves_no_part_of_its_copy() {
    let sandbox = Sandbox::new();
    sandbox.add_sample();
    sandbox.lld("kernels.o filters.o tree.o -o small");
    sandbox.write("padding", vec![0; 64 << 20]);
    sandbox.tool("llvm-objcopy-22 --add-section .padding=padding small large");
    let before = names_in(&sandbox);
    let mut patch = sandbox
        .kdlink_command()
        .args(["patch", "--in-place", "large"])
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    while patch.try_wait().unwrap().is_none() {
        if names_in(&sandbox) != before {
            let id = rustix::process::Pid::from_child(&patch);
            rustix::process::kill_process(id, rustix::process::Signal::TERM).unwrap();
            break;
        }
    }
    let status = patch.wait().unwrap();
    assert!(status.success() || status.signal() == Some(15));
    assert_eq!(names_in(&sandbox), before);
}
