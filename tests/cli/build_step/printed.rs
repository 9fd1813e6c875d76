//! Completions, the man page and `--help`, each read by the program that it is for.

use needs::needs;

use super::*;

#[needs(shells)]
fn shells_complete_commands_and_flags() {
    let sandbox = &Sandbox::new();
    for shell in ["bash", "zsh", "fish"] {
        let script = sandbox.kdlink(&format!("completions {shell}")).exits(0);
        sandbox.write(shell, script.stdout);
    }
    let shell = |name, script| {
        let mut command = sandbox.command(name);
        crate::tools::run(command.env("HOME", sandbox.path("")).args(["-c", script]))
    };
    let bash = "source ./bash; COMP_WORDS=(kdlink link --tig); COMP_CWORD=2; \
                _kdlink kdlink --tig link; echo ${COMPREPLY[@]}";
    assert_eq!(shell("bash", bash), "--tighten\n");
    assert!(shell("fish", "source ./fish; complete -C 'kdlink pat'").starts_with("patch\t"));
    sandbox.tool("zsh -n zsh");
}

#[needs(markup)]
fn the_man_page_has_every_command_and_no_warning() {
    let sandbox = &Sandbox::new();
    sandbox.write("kdlink.1", sandbox.kdlink("man").exits(0).stdout);
    let groff = "-man -Tascii -ww -P-cbou -rLL=120n kdlink.1".split(' ');
    let page = Run::of(sandbox.command("groff").args(groff)).exits(0);
    assert_eq!(page.stderr, "");
    let help = sandbox.kdlink("--help").exits(0).says("Examples:").stdout;
    let (_, commands) = help.split_once("Commands:\n").unwrap();
    let commands = commands
        .lines()
        .map_while(|line| line.split_whitespace().next());
    for command in commands.filter(|&command| command != "help") {
        let heading = format!("\nKDLINK {}\n", command.to_uppercase());
        assert!(page.stdout.contains(&heading), "{heading}");
    }
    (page.says("--in-place").says("--kdlink-manifest")).says("\nEXIT CODES\n");
}

#[test]
fn generate_is_another_spelling() {
    let sandbox = Sandbox::new();
    for (what, command) in [
        ("cmake", "cmake"),
        ("man", "man"),
        ("zsh", "completions zsh"),
    ] {
        let generated = sandbox.kdlink(&format!("generate {what}")).exits(0);
        assert_eq!(generated.stdout, sandbox.kdlink(command).stdout);
    }
    sandbox.kdlink("generate bazel").exits(2).says("bazel");
}
