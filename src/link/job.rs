//! One link for one target.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::command_line::{Argument, CommandLine};
use super::inputs::Inputs;
use super::lld::Lld;
use super::map::LinkMap;
use super::notes;
use crate::audit::Purpose;
use crate::commands::context::Context;
use crate::commands::load::entries::Place;
use crate::commands::load::{ObjectFile, read_objects};
use crate::elf::Elf;
use crate::error::{Error, Result};
use crate::facts::image::{Image, Placed, Placement};
use crate::facts::{self, UnitId, Variables};
use crate::plan::Policy;
use crate::report::{CodeObject, Finding, Report, Rule, Severity};
use crate::write::{self, Extras};

pub(super) struct Job<'j> {
    pub lld: &'j Lld,
    pub command_line: &'j CommandLine,
    /// Only named in messages. The caller writes it.
    pub output: &'j Path,
    pub keep_facts: bool,
    pub context: &'j Context<'j>,
    pub scratch: &'j Path,
}

/// What one run of lld made.
struct Linked {
    bytes: Vec<u8>,
    warnings: String,
}

impl Job<'_> {
    /// The description of the code object and, unless that has errors, its bytes.
    pub fn run(&self) -> Result<(CodeObject, Vec<u8>)> {
        let files = self.open_inputs()?;
        let inputs = Inputs::read(&files, self.scratch)?;
        inputs.target()?;
        inputs.write_copies(|_, _| 0)?;
        let map_path = self.scratch.join("map");
        let first = self.run_lld(&inputs, Some(&map_path))?;
        let map_text = std::fs::read(&map_path).map_err(Error::at(&map_path))?;
        let map_text = String::from_utf8_lossy(&map_text);

        let damaged = |cause| Error::file(self.output.display(), cause);
        let in_objects = |error| Error::in_objects(error, self.output.display());
        let elf = Elf::parse(&first.bytes).map_err(damaged)?;
        let metadata = elf.metadata().map_err(damaged)?;
        let mut image = Image::of_linked(&elf, &metadata).map_err(damaged)?;
        let (mut placement, units) = place(&inputs, &map_text, &elf).map_err(in_objects)?;
        placement.attach(&mut image);
        let dropped_entries =
            notes::keep_own_entries(&mut image, &placement).map_err(in_objects)?;
        let mut program = facts::read_objects(&placement, &mut image).map_err(in_objects)?;
        notes::remark_on_conflicts(&metadata, &mut program);

        let analysis = self.context.analyse(program, Policy::Raise)?;
        let path = self.output.display().to_string();
        let mut described = self
            .context
            .describe(path, None, &analysis, Purpose::Correct);
        if !first.warnings.is_empty() {
            described
                .findings
                .push(Finding::new(Rule::Linker, None, first.warnings.clone()));
        }
        if described
            .findings
            .iter()
            .any(|finding| finding.severity == Severity::Error)
        {
            return Ok((described, Vec::new()));
        }

        let held_back = |argument: &Argument| matches!(argument, Argument::FinalOnly(_));
        let relink = !analysis.layout.addresses.is_empty()
            || self.command_line.arguments.iter().any(held_back);
        let second = relink.then(|| {
            let variables = Variables::collect(&placement);
            inputs.write_copies(|object, symbol| {
                let variable = units[object].and_then(|unit| variables.find(symbol, unit));
                variable.map_or(0, |variable| analysis.layout.addresses[variable.index()])
            })?;
            self.run_lld(&inputs, None)
        });
        let second = second.transpose()?;
        let relinked = second
            .as_ref()
            .map(|linked| Elf::parse(&linked.bytes))
            .transpose()
            .map_err(damaged)?;
        let (last, metadata) = match &relinked {
            Some(relinked) if !same_layout(&elf, relinked) => {
                let message =
                    "lld laid the code out differently on its second run; link without --icf";
                return Err(Error::Linker(message.to_owned()));
            }
            Some(relinked) => (relinked, relinked.metadata().map_err(damaged)?),
            None => (&elf, metadata),
        };

        let calls_by_type = (analysis.program.functions.iter())
            .any(|function| function.indirect_calls.iter().any(Option::is_some));
        let extras = Extras {
            dropped_entries,
            keep_facts: self.keep_facts || calls_by_type,
        };
        let corrected = write::correct(last, &metadata, &analysis, &extras)
            .map_err(|cause| Error::file(self.output.display(), cause))?;
        Ok((described, corrected.unwrap_or_else(|| last.bytes.to_vec())))
    }

    fn open_inputs(&self) -> Result<Vec<ObjectFile>> {
        let files = self
            .command_line
            .arguments
            .iter()
            .filter_map(|argument| match argument {
                Argument::Input { path, label } => Some(ObjectFile::open(path, label.clone())),
                _ => None,
            });
        files.collect()
    }

    /// With a `map`, this is the run that is analysed; without, the one that is only written.
    fn run_lld(&self, inputs: &Inputs, map: Option<&Path>) -> Result<Linked> {
        let output: PathBuf = self.scratch.join("linked");
        let mut paths = inputs.paths.iter();
        let mut arguments: Vec<OsString> = (self.command_line.arguments.iter())
            .filter_map(|argument| match argument {
                Argument::Input { .. } => paths.next().cloned(),
                Argument::Option(option) => Some(option.clone()),
                Argument::FinalOnly(option) => map.is_none().then(|| option.clone()),
            })
            .collect();
        if inputs.has_bitcode {
            // Code that lld compiles has no `.amdgpu.info`, and this is how it tells its frames.
            arguments.push("-plugin-opt=-stack-size-section".into());
        }
        if let Some(map) = map {
            arguments.extend(["-Map".into(), map.into()]);
        }
        arguments.extend(["-o".into(), output.clone().into()]);

        let result = self.lld.run(arguments)?;
        let message = inputs.restore_names(&result.stderr);
        if !result.status.success() {
            return Err(self
                .explain_failure(inputs)
                .unwrap_or(Error::DoesNotLink(message)));
        }
        let bytes = std::fs::read(&output)
            .map_err(|cause| Error::Linker(format!("the linker wrote no output: {cause}")))?;
        Ok(Linked {
            bytes,
            warnings: message,
        })
    }

    /// lld names an undefined symbol, but not the kernels that reach it or by which calls.
    fn explain_failure(&self, inputs: &Inputs) -> Option<Error> {
        // Bitcode may define what the objects lack.
        let target = inputs.target().ok()?.filter(|_| !inputs.has_bitcode)?;
        let place = Place::file(&self.output.display().to_string());
        let read = read_objects(
            place,
            &inputs.objects,
            target,
            Purpose::Correct,
            self.context,
            &|loaded| {
                Ok(self
                    .context
                    .describe(loaded.place.path, None, loaded.analysis, loaded.purpose))
            },
        );
        let mut described = match read {
            Ok(described) => described,
            Err(damage @ Error::File { .. }) => return Some(damage),
            Err(_) => return None,
        };
        described
            .findings
            .retain(|finding| finding.rule == Rule::UndefinedCallee);
        (!described.findings.is_empty()).then(|| {
            Error::Rejected(Box::new(Report {
                code_objects: vec![described],
                ..Report::default()
            }))
        })
    }
}

/// Where lld put each object, and the unit that each of `inputs.objects` became, if it was loaded.
fn place<'a>(
    inputs: &'a Inputs<'a>,
    map_text: &'a str,
    linked: &'a Elf<'a>,
) -> Result<(Placement<'a>, Vec<Option<UnitId>>), facts::image::ObjectError> {
    let mut map = LinkMap::parse(map_text);
    let mut placed = Vec::new();
    let mut units = Vec::new();
    for (object, name) in inputs.objects.iter().zip(&inputs.linker_names) {
        let sections = map.take(name, &object.elf, linked);
        units.push(sections.is_some().then_some(UnitId(placed.len() as u32)));
        if let Some(sections) = sections {
            placed.push(Placed::new(object, sections)?);
        }
    }
    Ok((Placement::of_linked(placed, linked), units))
}

/// Whether the offsets and addresses that were read from one file hold for the other.
fn same_layout(a: &Elf, b: &Elf) -> bool {
    let loaded = |elf: &Elf| -> Vec<_> {
        let sections = elf.sections.iter().filter(|section| section.is_loaded());
        sections
            .map(|section| (section.address, section.offset, section.size))
            .collect()
    };
    loaded(a) == loaded(b)
}
