//! The steps after the compiler's. kdlink does those that touch AMD device code, and runs the rest.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::compile::Later;
use super::device::DeviceLink;
use super::fallback::{self, LinkedGpu};
use super::host_input::{DeviceModule, HostInput, HostInputs};
use super::run::{self, Stop};
use super::{Built, Launch, fat_binary, sections, verify};
use crate::container::{self, Kind};
use crate::driver::{Role, Step, WrapperLine, interrupt};
use crate::error::Error;
use crate::input::{by_target, file};
use crate::report::Report;
use crate::target::Target;

/// The state of a plan that is being run.
struct Linker<'l> {
    launch: &'l Launch<'l>,
    inputs: &'l HostInputs,
    /// The step that makes the command's result.
    last: Step,
    /// By the name that the plan has for the unbundled file: the object that is its own host half,
    /// or the device code.
    host_halves: FxHashMap<OsString, PathBuf>,
    device_halves: FxHashMap<OsString, Vec<DeviceModule>>,
    /// The files that the plan has taken device code from.
    unbundled: FxHashSet<PathBuf>,
    /// A library of the host's link that is not among those.
    bypassed: Option<PathBuf>,
    /// The links that have been met and not yet run, so that they can run together.
    waiting: Vec<DeviceLink>,
    /// The file that holds the linked code objects, once there is one.
    fat_binary: Option<PathBuf>,
    built: Built,
}

pub(super) fn run(
    steps: Vec<Later>,
    installed_in: &Path,
    inputs: &HostInputs,
    launch: &Launch,
) -> Result<Built, Stop> {
    let last = steps.iter().rev().find_map(|later| match later {
        Later::Step(step) => Some(step.clone()),
        Later::Embed { .. } => None,
    });
    let mut linker = Linker {
        launch,
        inputs,
        last: last.unwrap_or_default(),
        host_halves: FxHashMap::default(),
        device_halves: FxHashMap::default(),
        unbundled: FxHashSet::default(),
        bypassed: None,
        waiting: Vec::new(),
        fat_binary: None,
        built: Built::default(),
    };
    for later in steps {
        match later {
            _ if interrupt::is_pending() => return Err(Stop::Interrupted),
            Later::Embed {
                host,
                device,
                output,
            } => sections::embed(&host, &device, &output)?,
            Later::Step(step) => linker.step(step, installed_in)?,
        }
    }
    linker.link_waiting()?;
    if linker.fat_binary.is_some() {
        linker.verify()?;
    }
    Ok(linker.built)
}

impl Linker<'_> {
    fn step(&mut self, step: Step, installed_in: &Path) -> Result<(), Stop> {
        let step = self.with_host_halves(step);
        match step.role() {
            Role::Unbundle => self.unbundle(&step),
            Role::DeviceLink => Ok(self.queue(step)?),
            Role::Bundle => self.bundle(&step),
            Role::EmbedFatBinary => self.embed_fat_binary(&step),
            Role::LinkerWrapper => self.wrapper(&step, &WrapperLine::read(&step, installed_in)?),
            Role::Compile | Role::DeviceCompile | Role::Other => self.run(&step),
        }
    }

    fn run(&mut self, step: &Step) -> Result<(), Stop> {
        self.link_waiting()?;
        match (run::plainly(step, self.launch.scratch), &self.bypassed) {
            (Err(Stop::StepFailed(_)), Some(library)) => Err(bypassed(library).into()),
            (result, _) => result,
        }
    }

    fn with_host_halves(&self, mut step: Step) -> Step {
        for word in &mut step.arguments {
            if let Some(original) = self.host_halves.get(word) {
                *word = original.into();
            }
        }
        step
    }

    fn unbundle(&mut self, step: &Step) -> Result<(), Stop> {
        let path = PathBuf::from(step.values_after("-input=").pop().unwrap_or_default());
        if !path.exists() {
            let cause = "the compiler's wrapper made this file for its plan, and has removed it\n\
help: give kdlink the compiler itself, or name static libraries with -l";
            return Err(Error::file(path.display(), cause).into());
        }
        let input = self.inputs.get(&path)?;
        self.unbundled.extend(path.canonicalize());
        // Under `-flto` the host's half is bitcode in a bundle, which no linker takes as it is.
        let mut needs_bundler = container::identify(&file::map(&path)?) == Some(Kind::Bundle);
        let is_own_host_half = !needs_bundler;
        for (id, output) in step.bundle_ids().iter().zip(step.values_after("-output=")) {
            if id.starts_with("host-") {
                self.host_halves
                    .extend(is_own_host_half.then(|| (output, path.clone())));
            } else if let Some(gpu) = amd_gpu(id) {
                self.device_halves.insert(
                    output,
                    input.modules_for(parse_gpu(gpu)?).cloned().collect(),
                );
            } else {
                needs_bundler = true;
            }
        }
        if needs_bundler {
            run::plainly(step, self.launch.scratch)
        } else {
            Ok(())
        }
    }

    /// The old driver's run of lld. Its inputs were unbundled, or compiled by this command.
    fn queue(&mut self, step: Step) -> Result<(), Error> {
        let mut link = DeviceLink::new(&step, self.result());
        for word in &step.arguments {
            let path = Path::new(word);
            let is_compiled_here = path.is_file()
                && Some(path) != link.output.as_deref()
                && matches!(
                    container::identify(&file::map(path)?),
                    Some(Kind::Bitcode | Kind::CodeObject)
                );
            match self.device_halves.get(word) {
                Some(modules) => link.add_modules(modules.iter().cloned()),
                None if is_compiled_here => {
                    let label = path
                        .file_name()
                        .unwrap_or_default()
                        .to_string_lossy()
                        .into_owned();
                    link.add_modules([DeviceModule {
                        label,
                        bytes: file::map(path)?.to_vec(),
                    }]);
                }
                None => link.add_word(word),
            }
        }
        self.waiting.push(link);
        Ok(())
    }

    fn result(&self) -> PathBuf {
        self.last.output().unwrap_or_else(|| "a.out".into())
    }

    fn link_waiting(&mut self) -> Result<(), Stop> {
        let (empty, links): (Vec<_>, Vec<_>) = std::mem::take(&mut self.waiting)
            .into_iter()
            .partition(DeviceLink::is_empty);
        for path in empty.iter().filter_map(|link| link.output.as_deref()) {
            file::replace(path, [], None)?;
        }
        for (link, linked) in links.iter().zip(self.link_all(&links)?) {
            link.output
                .as_deref()
                .map_or(Ok(()), |path| file::replace(path, [&linked[..]], None))?;
        }
        Ok(())
    }

    /// The code objects, if all are right.
    fn link_all(&mut self, links: &[DeviceLink]) -> Result<Vec<Vec<u8>>, Stop> {
        let launch = self.launch;
        let linked: Vec<LinkedGpu> = match links {
            [] => return Ok(Vec::new()),
            [only] => vec![fallback::link(only, launch)?],
            _ => links
                .par_iter()
                .map(|link| fallback::link(link, launch))
                .collect::<Result<_, _>>()?,
        };
        let (mut report, mut outputs) = (Report::default(), Vec::new());
        for gpu in linked {
            report.code_objects.push(gpu.described);
            self.built.notes.extend(gpu.note);
            outputs.push(gpu.output);
        }
        self.built
            .report
            .code_objects
            .extend(launch.context.approve(report)?.code_objects);
        outputs
            .iter()
            .try_for_each(|output| output.by_products.deliver(false))?;
        Ok(outputs.into_iter().map(|output| output.bytes).collect())
    }

    fn bundle(&mut self, step: &Step) -> Result<(), Stop> {
        if self.waiting.is_empty() && self.built.report.code_objects.is_empty() {
            return if sections::bundle(step)? {
                Ok(())
            } else {
                self.run(step)
            };
        }

        self.link_waiting()?;
        let output = step.output().unwrap_or_default();
        self.fat_binary = Some(output.clone());
        let mut entries = Vec::new();
        for (id, input) in step
            .bundle_ids()
            .into_iter()
            .zip(step.values_after("-input="))
        {
            match amd_gpu(&id) {
                Some(gpu) => entries.push((gpu.to_owned(), file::map(input.as_ref())?)),
                None if id.starts_with("host-") => {}
                None => return self.run(step),
            }
        }
        // A GPU that no object has code for is left out.
        entries.retain(|(_, bytes)| !bytes.is_empty());
        let gpus = entries
            .iter()
            .map(|(gpu, _)| parse_gpu(gpu))
            .collect::<Result<Vec<_>, _>>()?;
        self.note_objects_left_out(&gpus)?;
        let entries = Vec::from_iter(entries.iter().map(|(gpu, bytes)| (&**gpu, &bytes[..])));
        Ok(fat_binary::write(
            &entries,
            step.has("--compress") || step.has("-compress"),
            &output,
        )?)
    }

    /// The old driver links for the GPUs of the link's own flags, and says nothing of code for others.
    fn note_objects_left_out(&mut self, gpus: &[Target]) -> Result<(), Error> {
        let inputs = self
            .inputs
            .of_link(&self.with_host_halves(self.last.clone()))?;
        let left_out = inputs.iter().filter(|input| {
            gpus.iter()
                .all(|&gpu| input.modules_for(gpu).next().is_none())
        });
        for (gpu, module) in left_out.filter_map(|input| input.modules.first()) {
            let message = format!(
                "{} has device code for {gpu}, and none for the GPUs of this link",
                module.label
            );
            if gpus.is_empty() {
                return Err(Error::DoesNotLink(
                    message + "\nhelp: link with the --offload-arch that it was compiled with",
                ));
            }
            self.built.notes.push(message);
        }
        Ok(())
    }

    fn embed_fat_binary(&mut self, step: &Step) -> Result<(), Stop> {
        let (Some(source), Some(fat_binary)) = (step.generated_assembly(), &self.fat_binary) else {
            let message = "the compiler's plan embeds device code that kdlink did not see linked\n\
                           help: build without `kdlink cc`, and run `kdlink check` on the result";
            return Err(Error::Usage(message.to_owned()).into());
        };
        let inputs = self
            .inputs
            .of_link(&self.with_host_halves(self.last.clone()))?;
        refuse_other_driver(&inputs, HostInput::has_code_of_new_driver)?;
        let (left_out, linked): (Vec<_>, Vec<_>) = inputs.iter().partition(|input| {
            let is_unbundled = |path| self.unbundled.contains(&path);
            !input.modules.is_empty() && !input.path.canonicalize().is_ok_and(is_unbundled)
        });
        // Without its names for the fat binary, a library fails the host's link just if a member with device code is needed.
        let has_own_names = |input: &HostInput| {
            input.is_archive && !input.fat_binary_ids.iter().any(String::is_empty)
        };
        if let Some(input) = left_out.iter().find(|input| !has_own_names(input)) {
            return Err(bypassed(&input.path).into());
        }
        let ids = linked.iter().flat_map(|input| &input.fat_binary_ids);
        file::replace(source, [&fat_binary::assembly(fat_binary, ids)[..]], None)?;
        self.run(step)?;
        self.bypassed = left_out.first().map(|input| input.path.clone());
        Ok(())
    }

    fn wrapper(&mut self, step: &Step, line: &WrapperLine) -> Result<(), Stop> {
        let inputs = self.inputs.of_link(&line.host_link)?;
        let other = inputs.iter().find(|input| input.has_other_code);
        if other.is_some() || line.host_link.has("-r") {
            let reason = other.map_or("this is a relocatable link".to_owned(), |input| {
                format!(
                    "{} has device code that kdlink does not link",
                    input.path.display()
                )
            });
            self.built.notes.push(format!(
                "the compiler linked all device code as a whole, and kdlink checked it: {reason}"
            ));
            self.run(step)?;
            return self.verify();
        }
        refuse_other_driver(&inputs, |input| {
            !input.fat_binary_ids.is_empty() && !input.is_archive
        })?;

        let (scratch, gpus) = (
            self.launch.scratch,
            gpus_to_link(&inputs, &line.named_gpus)?,
        );
        if gpus.is_empty() {
            return self.run(step);
        }
        let placeholder = scratch.join("device-code.o");
        file::replace(&placeholder, [], None)?;
        let result = self.result();
        let steps: Vec<Step> = gpus
            .par_iter()
            .map(|gpu| line.device_link(&gpu.to_string(), &placeholder, &result, scratch))
            .collect::<Result<_, _>>()?;
        let links = gpus.iter().zip(&steps).map(|(&gpu, step)| {
            let mut link = DeviceLink::new(step, self.result());
            for word in &step.arguments {
                if *word == placeholder {
                    link.add_modules(
                        inputs
                            .iter()
                            .flat_map(|input| input.modules_for(gpu))
                            .cloned(),
                    );
                } else {
                    link.add_word(word);
                }
            }
            link
        });
        let code_objects = self.link_all(&links.collect::<Vec<_>>())?;

        let ids = Vec::from_iter(gpus.iter().map(Target::to_string));
        let entries = Vec::from_iter(
            ids.iter()
                .zip(&code_objects)
                .map(|(id, bytes)| (&**id, &bytes[..])),
        );
        let fat_binary = scratch.join("device-code.hipfb");
        fat_binary::write(&entries, line.compress, &fat_binary)?;
        let registration = fat_binary::registration(&fat_binary, line)?;
        self.run(&registration)?;
        self.fat_binary = Some(fat_binary);
        // The object must come before the runtime library that it calls.
        let mut host_link = line.host_link.clone();
        let after_output = host_link
            .arguments
            .iter()
            .position(|word| word == "-o")
            .map_or(0, |option| option + 2);
        host_link.arguments.splice(
            after_output..after_output,
            registration.output().map(Into::into),
        );
        self.run(&host_link)
    }

    fn verify(&mut self) -> Result<(), Stop> {
        let checked = verify::finished_binary(
            &self.result(),
            self.fat_binary.as_deref(),
            self.launch.context.options,
        );
        match checked {
            Ok(notes) if !interrupt::is_pending() => {
                self.built.notes.extend(notes);
                Ok(())
            }
            _ => {
                run::remove_output(&self.last);
                Err(checked.err().map_or(Stop::Interrupted, Stop::Error))
            }
        }
    }
}

/// The old driver does not look into what it is told to pass on to the host's linker.
fn bypassed(input: &Path) -> Error {
    Error::DoesNotLink(format!(
        "{} goes only to the host's linker, so its device code is left out\n\
         help: name it by itself or with -l, and not within -Wl, or -Xlinker",
        input.display()
    ))
}

/// The target id in a bundle's entry id, if that is of HIP code for an AMD GPU.
fn amd_gpu(id: &str) -> Option<&str> {
    container::target_id(id)
        .filter(|_| id.starts_with("hip-amdgcn-") || id.starts_with("hipv4-amdgcn-"))
}

fn parse_gpu(id: &str) -> Result<Target, Error> {
    Target::parse(id).map_err(|cause| Error::Usage(format!("--offload-arch={id}: {cause}")))
}

/// As the wrapper chooses: those of the objects, and those of the flags that a library has code for.
fn gpus_to_link(inputs: &[Rc<HostInput>], named: &[String]) -> Result<Vec<Target>, Error> {
    let of = |archives: bool| {
        inputs
            .iter()
            .filter(move |input| input.is_archive == archives)
            .flat_map(|input| &input.modules)
            .map(|&(gpu, _)| gpu)
    };
    let mut gpus: Vec<_> = of(false).collect();
    for id in named {
        let gpu = parse_gpu(id)?;
        gpus.extend(
            of(true)
                .any(|own| own.merge(gpu) == Some(gpu))
                .then_some(gpu),
        );
    }
    if gpus.is_empty() {
        gpus.extend(of(true));
    }
    let merged = by_target(gpus.into_iter().map(|gpu| (gpu, ())), Target::merge);
    Ok(merged.into_iter().map(|(gpu, _)| gpu).collect())
}

/// Each driver's link registers only its own objects' kernels.
fn refuse_other_driver(
    inputs: &[Rc<HostInput>],
    is_of_other: impl Fn(&HostInput) -> bool,
) -> Result<(), Error> {
    inputs.iter().find(|input| is_of_other(input)).map_or(Ok(()), |input| {
        Err(Error::DoesNotLink(format!(
            "{} was compiled with the other offload driver than this link uses\n\
             help: give every compile and link the same --offload-new-driver or --no-offload-new-driver",
            input.path.display()
        )))
    })
}
