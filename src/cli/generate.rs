//! `kdlink cmake`, `kdlink completions` and `kdlink man`: the files that go with the program.

use std::io::{self, Write};

use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

use super::output::{self, Content, Status};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kdlink completions bash > ~/.local/share/bash-completion/completions/kdlink
  kdlink completions zsh > ~/.zfunc/_kdlink
  kdlink completions fish > ~/.config/fish/completions/kdlink.fish")]
pub struct Completions {
    /// The shell that is to read the script
    shell: Shell,
}

/// `kdlink generate WHAT`, one spelling for all three.
#[derive(clap::Args)]
pub struct Any {
    /// cmake, man, or the name of a shell
    what: String,
}

const ENVIRONMENT: &str = "Environment:
  KDLINK_LINKER  The lld to run
  ROCM_PATH      Where to look for an lld if PATH has none [default: /opt/rocm]
  NO_COLOR       Turns colour off";

pub fn any(Any { what }: Any, program: Command) -> anyhow::Result<Status> {
    match (&*what, what.parse()) {
        ("cmake", _) => cmake(),
        ("man", _) => man(program),
        (_, Ok(shell)) => completions(Completions { shell }, program),
        _ => anyhow::bail!("cannot generate `{what}`; name cmake, man or a shell, such as bash"),
    }
}

pub fn cmake() -> anyhow::Result<Status> {
    output::print(Content::Data, |out| {
        out.write_all(include_bytes!("Kdlink.cmake"))
    })?;
    Ok(Status::Done)
}

pub fn completions(arguments: Completions, mut program: Command) -> anyhow::Result<Status> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut program, "kdlink", &mut script);
    output::print(Content::Data, |out| out.write_all(&script))?;
    Ok(Status::Done)
}

/// One page for all commands, so that one file is all there is to install.
pub fn man(program: Command) -> anyhow::Result<Status> {
    let mut program = program.disable_help_subcommand(true);
    program.build();
    output::print(Content::Data, |out| {
        let source = concat!("kdlink ", env!("CARGO_PKG_VERSION"));
        let page = Man::new(program.clone()).source(source);
        page.render_title(out)?;
        page.render_name_section(out)?;
        page.render_synopsis_section(out)?;
        page.render_options_section(out)?;
        for command in program
            .get_subcommands()
            .filter(|command| !command.is_hide_set())
        {
            let title = format!("KDLINK {}", command.get_name().to_uppercase());
            let about = command.get_about().unwrap_or_default().to_string();
            let usage = command.clone().render_usage().to_string();
            Roff::new()
                .control("SH", [&*title])
                .text([roman(about)])
                .control("PP", [])
                .text([roman(usage)])
                .to_writer(out)?;
            let mut options = Vec::new();
            Man::new(command.clone()).render_options_section(&mut options)?;
            let options = String::from_utf8_lossy(&options);
            out.write_all(options.replace(".SH OPTIONS\n", "").as_bytes())?;
            paragraphs(&after_help(command), "SS", out)?;
        }
        let closing = format!("{}\n\n{ENVIRONMENT}", after_help(&program));
        paragraphs(&closing, "SH", out)
    })?;
    Ok(Status::Done)
}

fn after_help(command: &Command) -> String {
    command.get_after_help().unwrap_or_default().to_string()
}

/// Help text whose paragraphs are a title and lines that are laid out already.
fn paragraphs(text: &str, heading: &str, out: &mut dyn Write) -> io::Result<()> {
    let mut roff = Roff::new();
    for paragraph in text.split("\n\n") {
        let lines = match paragraph.split_once(":\n") {
            Some((title, lines)) if heading == "SH" => {
                roff.control(heading, [&*title.to_uppercase()]);
                lines
            }
            Some((title, lines)) => {
                roff.control(heading, [title]);
                lines
            }
            None => paragraph,
        };
        roff.control("nf", []);
        for line in lines.lines() {
            roff.text([roman(line.strip_prefix("  ").unwrap_or(line))]);
        }
        roff.control("fi", []);
    }
    roff.to_writer(out)
}
