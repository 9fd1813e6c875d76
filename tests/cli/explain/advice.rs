//! Follows the verdicts of `why` on seeded kernels, and asks clang what came of it.

use std::collections::BTreeMap;
use std::ops::Range;

use fastrand::Rng;
use needs::needs;
use serde_json::Value;

use super::seeded_kernels::{PRELUDE, Seeded};
use crate::sandbox::{Compiler, Run, Sandbox, named};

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
    #[expect(dead_code, reason = "a failure prints it")]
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

    fn compile(&self, sandbox: &Sandbox, kernels: &[Seeded]) -> BTreeMap<String, Remarks> {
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
                .command(self.compiler)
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
        all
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
    fn follow(&self, kinds: &[&str]) -> Vec<Trial> {
        let sandbox = Sandbox::new();
        let before = self.compile(&sandbox, &self.kernels);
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
            return Vec::new();
        }
        let after = self.compile(&sandbox, &edited);
        let reported = self.ask(&sandbox, "report k.o");
        let trials = edited
            .iter()
            .zip(explained)
            .map(|(Seeded { name, .. }, mut found)| Trial {
                label: format!("{name} by {} for {}", self.compiler, self.gpu),
                verdict: found["why"]["occupancy"]["verdict"].take(),
                before: before[name],
                after: after[name],
                launched_before: found["occupancy"].as_u64().unwrap(),
                launched_after: named(&reported, name)["occupancy"].as_u64().unwrap(),
            });
        trials.collect()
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

/// The trials of some seeds, on two threads.
fn trials(seeds: Range<u64>, follow: impl Fn(u64) -> Vec<Trial> + Sync) -> Vec<Trial> {
    let half = |first| Vec::from_iter(seeds.clone().skip(first).step_by(2).map(&follow));
    let (even, odd) = std::thread::scope(|scope| {
        let odd = scope.spawn(|| half(1));
        (half(0), odd.join().unwrap())
    });
    even.into_iter().chain(odd).flatten().collect()
}

fn for_a_wave(seeds: Range<u64>, kinds: &[&str]) -> Vec<Trial> {
    trials(seeds, |seed| {
        Batch::new(seed, 16, &[256, 256, 512, 1024], 32..112).follow(kinds)
    })
}

/// Prints the figures of `docs/why.md`.
#[needs(llvm)]
fn what_fits_gains_its_wave_and_seldom_spills() {
    let kinds = ["fits", "may-fit", "will-probably-spill"];
    let trials = for_a_wave(2000..2064, &kinds);
    let shares = kinds.map(|kind| {
        let given = Vec::from_iter(trials.iter().filter(|trial| trial.verdict["kind"] == kind));
        let count = |holds: fn(&Trial) -> bool| given.iter().filter(|trial| holds(trial)).count();
        let (gained, spilled) = (count(Trial::gained_its_wave), count(Trial::has_new_spills));
        println!(
            "{kind}: {} kernels, {gained} gained the wave, {spilled} spilled",
            given.len()
        );
        assert!(
            given.len() >= 8 && (kind != "fits" || gained == given.len()),
            "{kind}: {given:#?}"
        );
        spilled as f64 / given.len() as f64
    });
    assert!(shares.is_sorted() && shares[0] <= 0.1, "{shares:?}");
}

#[needs(llvm)]
fn a_lower_launch_bound_ends_the_spills_where_it_says_so() {
    let follow =
        |seed| Batch::new(seed, 3, &[768, 1024, 1024], 110..260).follow(&["lower-launch-bound"]);
    let trials = trials(0..8, follow);
    let (ending, easing): (Vec<_>, Vec<_>) = trials
        .iter()
        .partition(|trial| trial.verdict["ends_spills"] == true);
    assert!(!ending.is_empty() && !easing.is_empty());
    for trial in &trials {
        assert!(
            trial.has_its_waves() && trial.after.spilled_vgprs < trial.before.spilled_vgprs,
            "{trial:#?}"
        );
    }
    for trial in ending {
        assert_eq!(trial.after.spilled_vgprs, 0, "{trial:#?}");
    }
}

#[needs(llvm)]
fn a_callee_at_the_cap_gets_a_launch_bound_and_unoptimised_code_gets_none() {
    let sandbox = &Sandbox::new();
    let values = Vec::from_iter((0..140).map(|index| format!("a{index}")));
    let each = |line: &dyn Fn(usize, &str) -> String| {
        String::from_iter(
            values
                .iter()
                .enumerate()
                .map(|(index, name)| line(index, name)),
        )
    };
    let source = format!(
        "static __attribute__((noinline)) void f(float *p, int n) {{ {} while (n--) {{ {} }} {} }}
         __attribute__((amdgpu_kernel, amdgpu_flat_work_group_size(1, BOUND))) void k(float *p, int n) {{ f(p, n); }}",
        each(&|index, name| format!("float {name} = p[{index}];")),
        each(&|index, name| format!("{name} = {name} * a{} + n;", (index + 7) % 140)),
        each(&|index, name| format!("p[{index}] = {name};")),
    );
    sandbox.write("k.c", source);
    let verdict = |flags: &str| {
        sandbox.compile(Compiler::Clang22, "gfx942", "k.c", flags);
        let mut report = sandbox.kdlink("why --format json k.o k").json();
        report["code_objects"][0]["kernels"][0]["why"]["occupancy"]["verdict"].take()
    };
    let capped = verdict("-DBOUND=1024");
    assert_eq!(capped["kind"], "lower-launch-bound");
    verdict(&format!("-DBOUND={}", capped["workgroup_size"]));
    sandbox.kdlink("check k.o --max-scratch 16").exits(0);
    assert_ne!(verdict("-DBOUND=1024 -O0")["kind"], "lower-waves");
}
