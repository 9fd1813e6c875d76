//! Follows the verdicts of `why` on seeded kernels, and asks clang what came of it.

use std::collections::BTreeMap;
use std::ops::Range;

use fastrand::Rng;
use serde_json::Value;

use super::seeded_kernels::{PRELUDE, Seeded};
use crate::sandbox::{Run, Sandbox, named};

const COMPILERS: [&str; 2] = ["clang-19", "clang-22"];
const GPUS: [&str; 4] = ["gfx90a", "gfx942", "gfx1030", "gfx1100"];

/// The kernels of one file, and how they are built and launched.
struct Batch {
    compiler: &'static str,
    gpu: &'static str,
    /// For `--workgroup-size`.
    threads: Option<u64>,
    kernels: Vec<Seeded>,
}

/// What clang's remarks say of a kernel.
#[derive(Clone, Copy, Debug, Default)]
struct Remarks {
    waves: u64,
    spilled_vgprs: u64,
    spilled_sgprs: u64,
}

/// A kernel before and after its verdict was followed.
#[derive(Debug)]
struct Trial {
    label: String,
    verdict: Value,
    before: Remarks,
    after: Remarks,
    /// The waves of the launch, in whole groups where it has a size. clang does not count those.
    launched_before: u64,
    launched_after: u64,
}

impl Batch {
    /// Successive seeds go through every compiler and GPU.
    fn new(seed: u64, count: usize, bounds: &[u64], registers: Range<u32>) -> Self {
        let mut random = Rng::with_seed(seed);
        let gpu = GPUS[seed as usize % GPUS.len()];
        let threads = random
            .bool()
            .then(|| [64, 192, 256, 320, 512, 1024][random.usize(..6)]);
        let kernels = (0..count).map(|index| {
            let bound = bounds[random.usize(..bounds.len())].max(threads.unwrap_or(0));
            let registers = random.u32(registers.clone());
            Seeded::new(format!("k{index}"), bound, registers, gpu, &mut random)
        });
        Self {
            compiler: COMPILERS[seed as usize / GPUS.len() % COMPILERS.len()],
            gpu,
            threads,
            kernels: kernels.collect(),
        }
    }

    fn compile(&self, sandbox: &Sandbox, kernels: &[Seeded]) -> Option<BTreeMap<String, Remarks>> {
        let sources = String::from_iter(kernels.iter().map(Seeded::source));
        sandbox.write("k.hip", format!("{PRELUDE}{sources}"));
        let flags = format!(
            "-x hip --offload-arch={} --offload-device-only --no-gpu-bundle-output -nogpuinc \
             -nogpulib -O3 -c k.hip -o k.o \
             -Rpass-analysis=kernel-resource-usage -fno-caret-diagnostics",
            self.gpu
        );
        let run = Run::of(
            sandbox
                .command(self.compiler)?
                .args(flags.split_whitespace()),
        )
        .exits(0);
        let (mut all, mut name) = (BTreeMap::<_, Remarks>::new(), "");
        for line in run.stderr.lines() {
            let remark = line
                .split_once("remark: ")
                .and_then(|(_, text)| text.split_once(": "));
            let Some((key, rest)) = remark else { continue };
            let value = rest.split(' ').next().unwrap();
            if key == "Function Name" {
                name = value;
            }
            let remarks = all.entry(name.to_owned()).or_default();
            match key.trim() {
                "Occupancy [waves/SIMD]" => remarks.waves = value.parse().unwrap(),
                "VGPRs Spill" => remarks.spilled_vgprs = value.parse().unwrap(),
                "SGPRs Spill" => remarks.spilled_sgprs = value.parse().unwrap(),
                _ => {}
            }
        }
        Some(all)
    }

    /// The kernels in the JSON of a command. A size above a kernel's bound counts as that bound.
    fn ask(&self, sandbox: &Sandbox, command: &str) -> Value {
        let launch = self
            .threads
            .map(|threads| format!("--workgroup-size {threads}"));
        let line = format!("{command} --format json {}", launch.unwrap_or_default());
        sandbox.kdlink(&line).json()["code_objects"][0]["kernels"].take()
    }

    /// Writes into each kernel what its verdict says, if that is of one of these kinds.
    fn follow(&self, kinds: &[&str]) -> Option<Vec<Trial>> {
        let sandbox = Sandbox::new();
        let before = self.compile(&sandbox, &self.kernels)?;
        let (mut edited, mut explained) = (Vec::new(), Vec::new());
        for kernel in &self.kernels {
            let found = self.ask(&sandbox, &format!("why k.o {}", kernel.name))[0].take();
            let verdict = &found["why"]["occupancy"]["verdict"];
            if !kinds.iter().any(|&kind| verdict["kind"] == kind) {
                continue;
            }
            let (mut kernel, source) = (kernel.clone(), verdict["source"].as_str().unwrap());
            match source.strip_prefix("__launch_bounds__(") {
                Some(bound) => kernel.bound = bound.trim_end_matches(')').parse().unwrap(),
                None => kernel.attribute = source.to_owned(),
            }
            edited.push(kernel);
            explained.push(found);
        }
        if edited.is_empty() {
            return Some(Vec::new());
        }
        let after = self.compile(&sandbox, &edited)?;
        let reported = self.ask(&sandbox, "report k.o");
        let trials = edited
            .iter()
            .zip(explained)
            .map(|(Seeded { name, .. }, mut found)| Trial {
                label: format!(
                    "{} {} {:?} {name} {} {} {}",
                    self.compiler,
                    self.gpu,
                    self.threads,
                    found["required"],
                    found["why"]["occupancy"]["steps"][0]["ways"][0]["items"][0]["pressure"],
                    named(&reported, name)["required"]
                ),
                verdict: found["why"]["occupancy"]["verdict"].take(),
                before: before[name],
                after: after[name],
                launched_before: found["occupancy"].as_u64().unwrap(),
                launched_after: named(&reported, name)["occupancy"].as_u64().unwrap(),
            });
        Some(trials.collect())
    }
}

impl Trial {
    fn has_its_waves(&self) -> bool {
        self.after.waves.min(self.launched_after) >= self.verdict["waves"].as_u64().unwrap()
    }

    fn gained_its_wave(&self) -> bool {
        self.has_its_waves() && self.launched_after > self.launched_before
    }

    fn has_new_spills(&self) -> bool {
        self.after.spilled_vgprs > self.before.spilled_vgprs
            || self.after.spilled_sgprs > self.before.spilled_sgprs
    }
}

fn for_a_wave(seeds: Range<u64>, kinds: &[&str]) -> Option<Vec<Trial>> {
    let batches =
        seeds.map(|seed| Batch::new(seed, 16, &[256, 256, 512, 1024], 32..112).follow(kinds));
    Some(
        batches
            .collect::<Option<Vec<_>>>()?
            .into_iter()
            .flatten()
            .collect(),
    )
}

fn against_spills(seeds: Range<u64>) -> Option<Vec<Trial>> {
    let batches = seeds.map(|seed| {
        Batch::new(seed, 3, &[768, 1024, 1024], 110..260)
            .follow(&["lower-launch-bound", "lower-waves"])
    });
    Some(
        batches
            .collect::<Option<Vec<_>>>()?
            .into_iter()
            .flatten()
            .collect(),
    )
}

#[test]
#[ignore = "takes minutes"]
fn explore() {
    let range = std::env::var("SEEDS").unwrap();
    let [a, b, what] = Vec::from_iter(range.split(' ').map(|n| n.parse::<u64>().unwrap()))[..]
    else {
        panic!()
    };
    for seed in a..b {
        let trials = if what == 0 {
            for_a_wave(
                seed..seed + 1,
                &["fits", "may-fit", "will-probably-spill", "unknown"],
            )
        } else {
            against_spills(seed..seed + 1)
        };
        for t in trials.unwrap() {
            println!(
                "{} gained={} has={} newspill={} ends={} seed={seed} {} {} {:?} {:?} {}->{}",
                t.verdict["kind"],
                t.gained_its_wave(),
                t.has_its_waves(),
                t.has_new_spills(),
                t.verdict["ends_spills"],
                t.verdict["source"],
                t.label,
                t.before,
                t.after,
                t.launched_before,
                t.launched_after
            );
        }
    }
}
