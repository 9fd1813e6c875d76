//! One link for one target.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use memmap2::Mmap;
use rustc_hash::{FxHashMap, FxHashSet};
use tempfile::TempDir;

use super::by_products::{self, ByProducts};
use super::failure;
use super::steering::{LldRun, Steering};
use crate::audit::Purpose;
use crate::code;
use crate::elf::Elf;
use crate::error::{Error, Result};
use crate::facts::Variables;
use crate::image::{Files, ObjectError, Placed, Placement};
use crate::input::{ObjectFile, OpenFiles, Site, file};
use crate::lld::command_line::{Argument, CommandLine, Product};
use crate::lld::inputs::Inputs;
use crate::lld::lto;
use crate::lld::map::{self, LinkMap};
use crate::lld::runner::Lld;
use crate::pipeline::{self, Context, Correction, Loaded, MachineCode};
use crate::program::{Program, UnitId};
use crate::report::{CodeObject, Finding, Rule};
use crate::target::Target;
use crate::write::Extras;

/// The subfolder of the scratch folder in which lld writes its output.
pub(crate) const OUTPUT_FOLDER: &str = "output";

pub(crate) struct Job<'j> {
    pub lld: &'j Lld,
    pub command_line: &'j CommandLine,
    pub files: &'j OpenFiles,
    /// The output path, used here for messages. The caller writes the file.
    pub output: &'j Path,
    pub keep_facts: bool,
    pub steering: &'j dyn Steering,
    pub context: &'j Context<'j>,
    pub scratch: &'j TempDir,
}

#[derive(Default)]
pub(crate) struct LinkOutput {
    pub bytes: Vec<u8>,
    pub by_products: ByProducts,
}

struct Linked {
    bytes: Mmap,
    warnings: String,
    stdout: Vec<u8>,
    /// The link map, and the output of `--print-icf-sections`. Both are empty for the second run.
    map: String,
    folds: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Run {
    /// The run whose output is analysed.
    First,
    /// The run with the final LDS addresses and the held-back options. Its output is not analysed again.
    Second,
}

impl Job<'_> {
    /// The description of the code object and, unless that has errors, its bytes.
    pub fn run(&self) -> Result<(CodeObject, LinkOutput)> {
        let files = self.open_for_writing()?;
        let link = |withheld| {
            let inputs = self.read_inputs(&files, withheld)?;
            inputs.target()?;
            inputs.write_copies(|_, _| 0)?;
            let objects = inputs.objects.iter().map(|object| &object.elf);
            let first = code::while_warming_up(objects, || self.run_lld(&inputs, Run::First))?;
            Ok::<_, Error>((inputs, first))
        };
        let (mut inputs, mut first) = link(FxHashSet::default())?;
        let stale = self.stale_descriptors(&inputs, &first)?;
        if !stale.is_empty() {
            (inputs, first) = link(stale)?;
        }
        let (mut described, made) = self.correct(&inputs, &first)?;
        if !first.warnings.is_empty() {
            described
                .findings
                .push(Finding::new(Rule::Linker, None, first.warnings));
        }
        Ok((described, made))
    }

    /// Opens the inputs, unless the link would write no code object or would write over one of them.
    fn open_for_writing(&self) -> Result<Vec<Rc<ObjectFile<'static>>>> {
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
        Ok(files)
    }

    fn stale_descriptors(&self, inputs: &Inputs, first: &Linked) -> Result<FxHashSet<String>> {
        if inputs.bitcode.is_empty() || inputs.objects.is_empty() {
            return Ok(FxHashSet::default());
        }
        let output = self.parse_output(inputs, &first.bytes)?;
        Ok(lto::stale_descriptors(
            &self.place(inputs, first, &output)?.0,
            &output,
        ))
    }

    fn place<'a>(
        &self,
        inputs: &'a Inputs<'a>,
        first: &'a Linked,
        output: &'a Elf<'a>,
    ) -> Result<(Placement<'a>, Vec<Option<UnitId>>)> {
        place(inputs, LinkMap::parse(&first.map, &first.folds), output)
            .map_err(|error| Error::in_objects(error, self.output.display()))
    }

    /// Analyses the first run's output, and corrects the descriptors in it, or in a second run's if one is needed.
    fn correct(&self, inputs: &Inputs, first: &Linked) -> Result<(CodeObject, LinkOutput)> {
        let output = self.parse_output(inputs, &first.bytes)?;
        let (placement, units) = self.place(inputs, first, &output)?;
        self.protect(placement.unread.iter().map(|input| Path::new(&input.name)))?;

        let amend = &|program: &mut Program| {
            lto::mark_lds_traps(&first.warnings, program);
            self.steering.amend(inputs, program);
            if self.command_line.has_partitions {
                lto::join_partitions(program);
            }
        };
        let code = MachineCode::Link {
            output: &output,
            placement,
            amend,
        };
        let mut second_stdout = None;
        let (described, correction) = pipeline::analyse_machine_code(
            self.site(),
            code,
            Purpose::Correct,
            self.context,
            |loaded| {
                pipeline::correct_code_object(
                    &loaded,
                    &output,
                    self.extras(&loaded),
                    self.context,
                    || {
                        let second = self.run_again(inputs, &loaded, &units, &output)?;
                        Ok(second.map(|second| {
                            second_stdout = Some(second.stdout);
                            second.bytes.to_vec()
                        }))
                    },
                )
            },
        )?;
        let bytes = match correction {
            Correction::Refused => return Ok((described, LinkOutput::default())),
            Correction::Unchanged => first.bytes.to_vec(),
            Correction::Changed(bytes) => bytes,
        };
        let stdout = self.for_user(second_stdout.as_ref().unwrap_or(&first.stdout));
        let paths = [self.scratch.path(), &self.scratch_output(), self.output];
        let by_products = ByProducts::collect(self.command_line, inputs, paths, &stdout)?;
        Ok((described, LinkOutput { bytes, by_products }))
    }

    fn parse_output<'b>(&self, inputs: &Inputs, bytes: &'b [u8]) -> Result<Elf<'b>> {
        if inputs.bitcode.is_empty()
            && inputs.objects.iter().all(|object| object.lazy)
            && Elf::identify(bytes).is_err()
        {
            let message = "nothing was linked, since no object refers to a member of these archives\n\
                           help: add `-- -u SYMBOL`, or give lld --whole-archive through `kdlink ld`";
            return Err(Error::DoesNotLink(message.to_owned()));
        }
        Elf::parse(bytes).map_err(Error::at(self.output))
    }

    fn extras(&self, loaded: &Loaded) -> Extras {
        Extras {
            keep_facts: self.keep_facts
                || self.command_line.folds
                || loaded.analysis.program.objects_add_facts,
            merge_notes: true,
            ..Extras::default()
        }
    }

    /// Links again with the LDS layout and the options that were held back, if there are any.
    fn run_again(
        &self,
        inputs: &Inputs,
        loaded: &Loaded,
        units: &[Option<UnitId>],
        first: &Elf,
    ) -> Result<Option<Linked>> {
        let addresses = &loaded.analysis.layout.addresses;
        let Some(Files::Objects(placement)) = loaded.binary.map(|binary| binary.files) else {
            return Ok(None);
        };
        if addresses.is_empty() && !self.command_line.holds_back() {
            return Ok(None);
        }
        let variables = Variables::collect(placement);
        inputs.write_copies(|object, symbol| {
            let variable = units[object].and_then(|unit| variables.find(symbol, unit));
            variable.map_or(0, |variable| addresses[variable.index()])
        })?;
        let second = self.run_lld(inputs, Run::Second)?;
        if !same_layout(
            first,
            &Elf::parse(&second.bytes).map_err(Error::at(self.output))?,
        ) {
            let message = "lld laid the code out differently on its second run; link without --icf";
            return Err(Error::Linker(message.to_owned()));
        }
        Ok(Some(second))
    }

    fn site(&self) -> Site {
        Site::file(&self.output.display().to_string())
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

    /// lld's stdout, without the `--print-icf-sections` lines unless the user asked for them.
    fn for_user(&self, stdout: &[u8]) -> Vec<u8> {
        if self.command_line.prints_folds {
            stdout.to_vec()
        } else {
            map::without_folds(stdout)
        }
    }

    pub fn open_inputs(&self) -> Result<Vec<Rc<ObjectFile<'static>>>> {
        self.command_line
            .inputs()
            .map(|(path, label)| self.files.open(path, label))
            .collect()
    }

    /// Reads the objects in `files`. The copies that lld gets will not define the `withheld` symbols.
    pub fn read_inputs<'f>(
        &self,
        files: &'f [Rc<ObjectFile>],
        withheld: FxHashSet<String>,
    ) -> Result<Inputs<'f>> {
        let mut inputs = Inputs::read(files, self.scratch.path(), withheld)?;
        let mut lazy = FxHashMap::default();
        for file in files {
            if let Some(&decided) = self.command_line.lazy.get(&file.label) {
                lazy.extend(
                    file.members()?
                        .into_iter()
                        .map(|member| (member.label, decided)),
                );
            }
        }
        for object in &mut inputs.objects {
            object.lazy = lazy.get(&object.name).copied().unwrap_or(object.lazy);
        }
        Ok(inputs)
    }

    /// Analyses the program that the objects would make, without running lld.
    pub fn inspect<T>(
        &self,
        inputs: &Inputs,
        target: Target,
        look: impl FnOnce(Loaded) -> T,
    ) -> Result<T> {
        let code = MachineCode::Objects(&inputs.objects, target);
        pipeline::analyse_machine_code(
            self.site(),
            code,
            Purpose::Correct,
            self.context,
            |loaded| Ok(look(loaded)),
        )
    }

    /// lld's output path. It keeps the real output's file name, because lld names other files after it.
    pub fn scratch_output(&self) -> PathBuf {
        let name = self.output.file_name().unwrap_or("a.out".as_ref());
        self.scratch.path().join(OUTPUT_FOLDER).join(name)
    }

    fn run_lld(&self, inputs: &Inputs, run: Run) -> Result<Linked> {
        let (scratch, output) = (self.scratch.path(), self.scratch_output());
        std::fs::create_dir_all(output.with_file_name("")).map_err(Error::at(scratch))?;
        if output.exists() {
            // Unlink an earlier run's output: it may still be memory-mapped, and lld might write over it in place.
            std::fs::remove_file(&output).map_err(Error::at(&output))?;
        }
        let mut paths = inputs.paths.iter();
        let mut arguments: Vec<OsString> = vec!["-o".into(), output.clone().into()];
        if !inputs.bitcode.is_empty() {
            // Code from LTO has no `.amdgpu.info`, so its frame sizes must come from `.stack_sizes`.
            arguments.push("-plugin-opt=-stack-size-section".into());
        }
        let mut products = vec![output.clone()];
        if run == Run::First || self.command_line.map.is_some() {
            products.push(scratch.join(by_products::MAP));
            arguments.extend(["-Map".into(), scratch.join(by_products::MAP).into()]);
        }
        if run == Run::First && self.command_line.folds {
            arguments.push("--print-icf-sections".into());
        }
        if self.command_line.dependency_file.is_some() {
            let path = scratch.join(by_products::DEPENDENCIES);
            arguments.extend(["--dependency-file".into(), path.into()]);
        }
        // The user's arguments come last, so that a trailing option with no value cannot swallow one of the above.
        let given = self.command_line.arguments.iter();
        arguments.extend(given.filter_map(|argument| match argument {
            Argument::Input { .. } => paths.next().cloned(),
            Argument::Option(option) => Some(option.clone()),
            Argument::FinalOnly(option) => (run == Run::Second).then(|| option.clone()),
        }));

        let result = self.steering.run_lld(&LldRun {
            lld: self.lld,
            arguments: &arguments,
            scratch,
            products: &products,
        })?;
        let message = inputs.restore_names(&result.stderr);
        if !result.status.success() {
            by_products::print(
                by_products::as_lines(inputs, &self.for_user(&result.stdout)).as_bytes(),
            )?;
            if message.is_empty() {
                return Err(self.lld.failed_silently());
            }
            let describe = |target| self.inspect(inputs, target, |it| self.context.describe(&it));
            return Err(failure::explain(inputs, message, describe));
        }
        std::fs::metadata(&output)
            .map_err(|cause| Error::Linker(format!("the linker wrote no output: {cause}")))?;
        let bytes = file::map(&output)?;
        let (mut map, mut folds) = Default::default();
        if run == Run::First {
            let path = scratch.join(by_products::MAP);
            let text = std::fs::read(&path).map_err(Error::at(&path))?;
            [map, folds] =
                [&text, &result.stdout].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        }
        Ok(Linked {
            map,
            folds,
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
) -> Result<(Placement<'a>, Vec<Option<UnitId>>), ObjectError> {
    let mut placed = Vec::new();
    let mut units = Vec::new();
    for (object, name) in inputs.objects.iter().zip(&inputs.linker_names) {
        let sections = map.take(name, &object.elf, linked);
        units.push(sections.is_some().then_some(UnitId(placed.len() as u32)));
        if let Some(sections) = sections {
            placed.push(Placed::new(object, sections)?);
        }
    }
    let unread = map.unread(linked);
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
