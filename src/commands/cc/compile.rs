//! The compiler's own steps. A source file has one line of them for each GPU and one for the host,
//! and no line needs another.

use std::ffi::OsString;
use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, PoisonError};

use super::run::{self, Stop};
use super::{Launch, Mode, sections};
use crate::bitcode::{Bitcode, DORMANT_ATTRIBUTES, Lto};
use crate::driver::jobserver::Jobserver;
use crate::driver::{Role, Step};
use crate::error::Error;
use crate::input::file;

const EMBED: &str = "-fembed-offload-object=";

/// What is left to do once the sources are compiled.
pub(super) enum Later {
    Step(Step),
    /// The new driver's host compile takes the device code as an input, only to copy it into a
    /// section. It has been run without, and this is that copy.
    Embed {
        host: PathBuf,
        device: PathBuf,
        output: PathBuf,
    },
}

/// Steps of which each takes the output of the one before.
type Line = Vec<Step>;

/// Runs the steps that need nothing but sources, and gives the others in their order.
pub(super) fn run(
    steps: Vec<Step>,
    arguments: &[OsString],
    launch: &Launch,
) -> Result<Vec<Later>, Stop> {
    let (mut lines, later) = sort(steps, launch.scratch)?;
    if wants_colour(arguments) {
        lines
            .iter_mut()
            .flatten()
            .for_each(|step| step.push(["-fcolor-diagnostics"]));
    }
    let wants_bitcode = arguments.iter().any(|word| word == "-emit-llvm");
    let mode = if wants_bitcode {
        Mode::Thin
    } else {
        launch.mode
    };
    let results = side_by_side(&lines, |line| run_line(line, mode, launch.scratch));
    // Each half would report the same mistake in a source, so only the first is shown, as clang does.
    for (errors, result) in results {
        // As with any diagnostic, there is nobody to tell if this fails.
        let _ = std::io::stderr().write_all(&errors);
        result?;
    }
    Ok(later)
}

fn sort(steps: Vec<Step>, scratch: &Path) -> Result<(Vec<Line>, Vec<Later>), Error> {
    let (mut lines, mut later) = (Vec::<Line>::new(), Vec::new());
    let mut made_later = Vec::new();
    for mut step in steps {
        let output = step.output();
        if let Some(folder) = output
            .as_deref()
            .and_then(Path::parent)
            .filter(|folder| folder.starts_with(scratch))
        {
            std::fs::create_dir_all(folder).map_err(Error::at(folder))?;
        }
        let input = step.arguments.last().map(PathBuf::from);
        let is_compile = matches!(step.role(), Role::Compile | Role::DeviceCompile)
            && !made_later.contains(&input);
        let embed = is_compile
            .then(|| embed_afterwards(&mut step, &scratch.join(format!("host-{}.o", later.len()))))
            .flatten();
        if !is_compile
            || !step.values_after(EMBED).is_empty()
            || step.has("-fcuda-include-gpubinary")
        {
            made_later.push(output);
            later.push(Later::Step(step));
            continue;
        }
        later.extend(embed);
        match lines
            .iter_mut()
            .rfind(|line| line.last().is_some_and(|last| last.output() == input))
        {
            Some(line) => line.push(step),
            None => lines.push(vec![step]),
        }
    }
    Ok((lines, later))
}

/// Changes a host compile so that it does not wait for the device code, if it makes an ELF object.
fn embed_afterwards(step: &mut Step, host: &Path) -> Option<Later> {
    let [device] = <[OsString; 1]>::try_from(step.values_after(EMBED)).ok()?;
    let output = step.output().filter(|path| path != Path::new("-"))?;
    if !step.has("-emit-obj") || !step.value_of("-triple")?.to_str()?.contains("-linux") {
        return None;
    }
    step.remove_starting(EMBED);
    step.set_output(host);
    Some(Later::Embed {
        host: host.to_owned(),
        device: device.into(),
        output,
    })
}

/// The driver decides this by its standard error, which was a file.
fn wants_colour(arguments: &[OsString]) -> bool {
    let is_off = |word: &OsString| {
        [
            "-fno-color-diagnostics",
            "-fno-diagnostics-color",
            "-fdiagnostics-color=never",
        ]
        .iter()
        .any(|off| word == off)
    };
    std::io::stderr().is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && std::env::var_os("TERM").is_some_and(|terminal| terminal != "dumb")
        && !arguments.iter().any(is_off)
}

type LineResult = (Vec<u8>, Result<(), Stop>);

/// Works on this thread, and on one more for each slot that make has free. After a failure no line
/// is started. The results are in the order of the lines.
fn side_by_side(lines: &[Line], work: impl Fn(&Line) -> LineResult + Sync) -> Vec<LineResult> {
    let (next, results) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
    let take_lines = || {
        loop {
            let index = next.fetch_add(1, SeqCst);
            let Some(line) = lines.get(index) else { break };
            let result = work(line);
            if result.1.is_err() {
                next.store(lines.len(), SeqCst);
            }
            results
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .push((index, result));
        }
    };
    let jobserver = Jobserver::find();
    std::thread::scope(|scope| {
        for slot in (1..lines.len()).map_while(|_| jobserver.as_ref()?.free_slot()) {
            // Without this thread, the others take its lines.
            let _ = std::thread::Builder::new().spawn_scoped(scope, || {
                take_lines();
                drop(slot);
            });
        }
        take_lines();
    });
    let mut results = results.into_inner().unwrap_or_else(PoisonError::into_inner);
    results.sort_by_key(|&(index, _)| index);
    results.into_iter().map(|(_, result)| result).collect()
}

fn run_line(line: &Line, mode: Mode, scratch: &Path) -> LineResult {
    let mut errors = Vec::new();
    let mut start = |step: &Step| {
        let (printed, result) = run::holding_errors(step, scratch);
        errors.extend(printed);
        result
    };
    let result = line
        .iter()
        .enumerate()
        .try_for_each(|(index, step)| match (step.role(), mode) {
            (Role::DeviceCompile, Mode::Object) if index + 1 == line.len() => {
                to_object(step, scratch, &mut start)
            }
            (Role::DeviceCompile, Mode::Object) => start(&with_dormant_attributes(step)),
            (Role::DeviceCompile, Mode::Thin | Mode::Lto) => to_bitcode(step, &mut start),
            _ => start(step),
        });
    (errors, result)
}

fn with_dormant_attributes(step: &Step) -> Step {
    let mut step = step.clone();
    step.remove_starting("-flto");
    step.push(
        DORMANT_ATTRIBUTES
            .iter()
            .flat_map(|attribute| ["-default-function-attr", attribute]),
    );
    step
}

/// Compiles for ThinLTO, and stores the module so that any other link takes it for full LTO.
fn to_bitcode(step: &Step, start: &mut impl FnMut(&Step) -> Result<(), Stop>) -> Result<(), Stop> {
    // What is not a file cannot be changed afterwards, and so stays as the compiler makes it.
    let Some(output) = step
        .output()
        .filter(|path| path != Path::new("-") && (path.is_file() || !path.exists()))
    else {
        return start(step);
    };
    let mut step = with_dormant_attributes(step);
    // That would make two modules of a file that has virtual functions.
    step.remove_starting("-fsplit-lto-unit");
    step.push(["-flto=thin", "-flto-unit"]);
    start(&step)?;
    edit_bitcode(&output, |bitcode, bytes| bitcode.choose(Lto::Full, bytes))
        .inspect_err(|_| run::remove_output(&step))
}

/// Stops after the front end, to see whether this file can do without AGPRs, and then goes on.
fn to_object(
    step: &Step,
    scratch: &Path,
    start: &mut impl FnMut(&Step) -> Result<(), Stop>,
) -> Result<(), Stop> {
    let folder = tempfile::tempdir_in(scratch).map_err(Error::at(scratch))?;
    let halfway = folder.path().join("device.bc");
    let mut front = with_dormant_attributes(step);
    front.push(["-mllvm", "-amdgpu-enable-object-linking"]);
    let mut back = front.clone();
    front.set_output(&halfway);
    front.push(["-disable-llvm-passes"]);
    start(&front)?;
    edit_bitcode(&halfway, |bitcode, bytes| {
        if !bitcode.names_agprs {
            bitcode.wake_attributes(bytes);
        }
    })?;

    back.replace("-emit-llvm-bc", "-emit-obj");
    back.remove_starting("-emit-llvm-uselists");
    if let Some(language) = back.arguments.iter().rposition(|word| word == "-x") {
        back.arguments.splice(
            language..(language + 3).min(back.arguments.len()),
            ["-x".into(), "ir".into(), halfway.into()],
        );
    }
    // lld drops and folds only whole sections.
    back.push(["-ffunction-sections", "-fdata-sections"]);
    start(&back)?;
    let output = back.output().filter(|path| path.is_file());
    let marked = output.map_or(Ok(()), |path| sections::require_launcher(&path));
    Ok(marked.inspect_err(|_| run::remove_output(&back))?)
}

fn edit_bitcode(path: &Path, edit: impl FnOnce(&Bitcode, &mut [u8])) -> Result<(), Stop> {
    let mut bytes = std::fs::read(path).map_err(Error::at(path))?;
    let bitcode = Bitcode::read(&bytes).ok_or_else(|| Error::file(path.display(), "kdlink cannot read this compiler's bitcode\nhelp: build without `kdlink cc`, and run `kdlink check` on the result"))?;
    edit(&bitcode, &mut bytes);
    Ok(file::replace(path, [&bytes[..]], None)?)
}
