//! One link for one target.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;
use tempfile::TempDir;

use super::by_products::{self, ByProducts};
use super::command_line::{Argument, CommandLine, Product};
use super::inputs::Inputs;
use super::lld::Lld;
use super::map::{self, LinkMap};
use super::{failure, lto, notes};
use crate::audit::Purpose;
use crate::commands::context::Context;
use crate::commands::load::entries::Place;
use crate::commands::load::{Loaded, ObjectFile, read_objects};
use crate::elf::Elf;
use crate::error::{Error, Result};
use crate::facts::{self, Variables};
use crate::file;
use crate::image::{Image, Placed, Placement};
use crate::plan::Policy;
use crate::program::UnitId;
use crate::report::{CodeObject, Finding, Rule};
use crate::target::Target;
use crate::write::{self, Extras};

pub(super) struct Job<'j> {
    pub lld: &'j Lld,
    pub command_line: &'j CommandLine,
    /// Only named in messages. The caller writes it.
    pub output: &'j Path,
    pub keep_facts: bool,
    pub context: &'j Context<'j>,
    pub scratch: &'j TempDir,
}

/// What a link made, for the caller to write.
#[derive(Default)]
pub(super) struct Made {
    pub bytes: Vec<u8>,
    pub by_products: ByProducts,
}

/// What one run of lld made.
struct Linked {
    bytes: Vec<u8>,
    warnings: String,
    stdout: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Run {
    /// The one that is analysed.
    First,
    /// The one that is only written.
    Second,
}

impl Job<'_> {
    /// The description of the code object and, unless that has errors, its bytes.
    pub fn run(&self) -> Result<(CodeObject, Made)> {
        if self.command_line.product != Product::Executable {
            let message = "with these options lld writes no code object whose descriptors kdlink \
                           could correct\nhelp: for -r, bitcode or assembly, use `kdlink ld`";
            return Err(Error::Usage(message.to_owned()));
        }
        let files = self.open_inputs()?;
        let members = files
            .iter()
            .flat_map(|file| &file.thin_paths)
            .map(PathBuf::as_path);
        self.protect(self.command_line.files_read().chain(members))?;
        let inputs = self.read_inputs(&files)?;
        inputs.target()?;
        inputs.write_copies(|_, _| 0)?;
        let first = self.run_lld(&inputs, Run::First)?;
        let map_path = self.scratch.path().join(by_products::MAP);
        let map_text = std::fs::read(&map_path).map_err(Error::at(&map_path))?;
        let map_text = String::from_utf8_lossy(&map_text);

        let damaged = |cause| Error::file(self.output.display(), cause);
        let in_objects = |error| Error::in_objects(error, self.output.display());
        if inputs.objects.iter().all(|object| object.lazy) && Elf::identify(&first.bytes).is_err() {
            let message = "nothing was linked, since no object refers to a member of these archives\n\
                           help: add `-- -u SYMBOL`, or give lld --whole-archive through `kdlink ld`";
            return Err(Error::DoesNotLink(message.to_owned()));
        }
        let elf = Elf::parse(&first.bytes).map_err(damaged)?;
        let metadata = elf.metadata().map_err(damaged)?;
        let mut image = Image::of_linked(&elf, &metadata).map_err(damaged)?;
        let printed = String::from_utf8_lossy(&first.stdout);
        let map = LinkMap::parse(&map_text, &printed);
        let (mut placement, units) = place(&inputs, map, &elf).map_err(in_objects)?;
        self.protect(placement.unread.iter().map(|input| Path::new(&input.name)))?;
        placement.attach(&mut image).map_err(in_objects)?;
        let dropped_entries =
            notes::keep_own_entries(&mut image, &placement).map_err(in_objects)?;
        let mut program = facts::read_objects(&placement, &mut image).map_err(in_objects)?;
        lto::mark_trapped_lds(&first.warnings, &mut program);

        let analysis = self.context.analyse(program, Policy::Raise)?;
        let path = self.output.display().to_string();
        let (mut described, cleared) = self.context.clear(path, None, &analysis);
        if !first.warnings.is_empty() {
            described
                .findings
                .push(Finding::new(Rule::Linker, None, first.warnings.clone()));
        }
        let Some(cleared) = cleared else {
            return Ok((described, Made::default()));
        };

        let relink = !analysis.layout.addresses.is_empty() || self.command_line.holds_back();
        let second = relink.then(|| {
            let variables = Variables::collect(&placement);
            inputs.write_copies(|object, symbol| {
                let variable = units[object].and_then(|unit| variables.find(symbol, unit));
                variable.map_or(0, |variable| analysis.layout.addresses[variable.index()])
            })?;
            self.run_lld(&inputs, Run::Second)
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

        let extras = Extras {
            dropped_entries,
            keep_facts: self.keep_facts
                || self.command_line.folds
                || analysis.program.objects_add_facts,
            merge_notes: true,
            ..Extras::default()
        };
        let corrected = write::correct(last, &metadata, cleared, &extras)
            .map_err(|cause| Error::file(self.output.display(), cause))?;
        described.findings.extend(
            corrected
                .as_ref()
                .is_some_and(|it| it.note_is_unloaded)
                .then(Finding::unloaded_note),
        );
        let stdout = &self.for_user(&second.as_ref().unwrap_or(&first).stdout);
        let made = Made {
            bytes: corrected.map_or_else(|| last.bytes.to_vec(), |corrected| corrected.bytes),
            by_products: ByProducts::collect(self, &inputs, stdout)?,
        };
        Ok((described, made))
    }

    /// Refuses to write over the manifest or any of `inputs`.
    pub fn protect<'p>(&self, inputs: impl Iterator<Item = &'p Path>) -> Result<()> {
        let inputs: Vec<_> = inputs.collect();
        let others = [&self.command_line.map, &self.command_line.dependency_file];
        for output in others
            .into_iter()
            .flatten()
            .map(PathBuf::as_path)
            .chain([self.output])
        {
            self.context.protect_manifest(output)?;
            file::protect(inputs.iter().copied(), output)?;
        }
        Ok(())
    }

    /// What lld printed, less what only kdlink asked for.
    fn for_user(&self, stdout: &[u8]) -> Vec<u8> {
        if self.command_line.prints_folds {
            stdout.to_vec()
        } else {
            map::without_folds(stdout)
        }
    }

    pub fn open_inputs(&self) -> Result<Vec<ObjectFile>> {
        (self.command_line.inputs())
            .map(|(path, label)| ObjectFile::open(path, label.to_owned()))
            .collect()
    }

    pub fn read_inputs<'f>(&self, files: &'f [ObjectFile]) -> Result<Inputs<'f>> {
        let mut inputs = Inputs::read(files, self.scratch.path())?;
        let mut lazy = FxHashMap::default();
        for file in files {
            if let Some(&decided) = self.command_line.lazy.get(&file.label) {
                lazy.extend((file.members()?.into_iter()).map(|member| (member.label, decided)));
            }
        }
        for object in &mut inputs.objects {
            object.lazy = lazy.get(&object.name).copied().unwrap_or(object.lazy);
        }
        Ok(inputs)
    }

    /// Looks at the program that the objects would make, without lld.
    pub fn inspect<T>(
        &self,
        inputs: &Inputs,
        target: Target,
        look: impl Fn(Loaded) -> T + Sync,
    ) -> Result<T> {
        let place = Place::file(&self.output.display().to_string());
        let visit = |loaded: Loaded| Ok(look(loaded));
        read_objects(
            place,
            &inputs.objects,
            target,
            Purpose::Correct,
            self.context,
            &visit,
        )
    }

    /// Where lld writes. It has the output's name, after which lld names other files.
    pub fn scratch_output(&self) -> PathBuf {
        let name = self.output.file_name().unwrap_or("a.out".as_ref());
        self.scratch.path().join("output").join(name)
    }

    fn run_lld(&self, inputs: &Inputs, run: Run) -> Result<Linked> {
        let (scratch, output) = (self.scratch.path(), self.scratch_output());
        std::fs::create_dir_all(output.with_file_name("")).map_err(Error::at(scratch))?;
        let mut paths = inputs.paths.iter();
        let mut arguments: Vec<OsString> = vec!["-o".into(), output.clone().into()];
        if inputs.has_bitcode {
            // Code that lld compiles has no `.amdgpu.info`, and this is how it tells its frames.
            arguments.push("-plugin-opt=-stack-size-section".into());
        }
        if run == Run::First || self.command_line.map.is_some() {
            arguments.extend(["-Map".into(), scratch.join(by_products::MAP).into()]);
        }
        if run == Run::First && self.command_line.folds {
            arguments.push("--print-icf-sections".into());
        }
        if self.command_line.dependency_file.is_some() {
            let path = scratch.join(by_products::DEPENDENCIES);
            arguments.extend(["--dependency-file".into(), path.into()]);
        }
        // These come last, so that an option that lacks its value does not take one of the above.
        let given = self.command_line.arguments.iter();
        arguments.extend(given.filter_map(|argument| match argument {
            Argument::Input { .. } => paths.next().cloned(),
            Argument::Option(option) => Some(option.clone()),
            Argument::FinalOnly(option) => (run == Run::Second).then(|| option.clone()),
        }));

        let result = self.lld.run(&arguments, scratch)?;
        let message = inputs.restore_names(&result.stderr);
        if !result.status.success() {
            by_products::print(
                by_products::as_lines(inputs, &self.for_user(&result.stdout)).as_bytes(),
            )?;
            if message.is_empty() {
                return Err(self.lld.failed_silently());
            }
            return Err(failure::explain(self, inputs, message));
        }
        let bytes = std::fs::read(&output)
            .map_err(|cause| Error::Linker(format!("the linker wrote no output: {cause}")))?;
        Ok(Linked {
            bytes,
            warnings: message,
            stdout: result.stdout,
        })
    }
}

/// Where lld put each object, and the unit that each of `inputs.objects` became, if it was loaded.
fn place<'a>(
    inputs: &'a Inputs<'a>,
    mut map: LinkMap<'a>,
    linked: &'a Elf<'a>,
) -> Result<(Placement<'a>, Vec<Option<UnitId>>), crate::image::ObjectError> {
    let mut placed = Vec::new();
    let mut units = Vec::new();
    for (object, name) in inputs.objects.iter().zip(&inputs.linker_names) {
        let sections = map.take(name, &object.elf, linked);
        units.push(sections.is_some().then_some(UnitId(placed.len() as u32)));
        if let Some(sections) = sections {
            placed.push(Placed::new(object, sections)?);
        }
    }
    let mut unread = map.unread(linked);
    for input in &mut unread {
        input.name = lto::unit_name(&input.name).unwrap_or(std::mem::take(&mut input.name));
    }
    Ok((Placement::of_linked(placed, unread, linked), units))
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
