//! The split of a frame into saved registers, spills and the rest, against what the compiler says of it.

use std::collections::BTreeMap;

use fastrand::Rng;
use needs::needs;
use serde_json::Value;

use super::seeded_kernels::{PRELUDE, Seeded};
use crate::sandbox::Sandbox;

/// What a compiler's remarks and comments say of one function.
#[derive(Debug, Default)]
struct Truth {
    /// The bytes of the frame's objects of type `Spill`, which saved registers are too.
    slot_bytes: u64,
    /// Whether the register allocator reports a spill of any kind.
    spills: bool,
    /// Whether a loop has an instruction that is marked as `Folded Spill` or `Folded Reload`.
    spills_in_loop: bool,
}

/// Kernels, and as many callees with a kernel each. Half of them have an array, and some make a call.
fn source(gpu: &str, random: &mut Rng) -> String {
    let mut source = format!(
        "{PRELUDE}extern \"C\" __attribute__((device, noinline)) void helper(char *out) {{ *out = 1; }}\n"
    );
    for index in 0..8 {
        let registers = if random.bool() {
            random.u32(20..100)
        } else {
            random.u32(130..220)
        };
        let mut seeded = Seeded::new(format!("job{index}"), 1024, registers, gpu, random);
        if random.bool() {
            seeded.add_array(random.u32(40..200));
        }
        if random.u32(..3) == 0 {
            seeded.add_call("helper(out)");
        }
        source += &if index % 2 == 0 {
            seeded.source()
        } else {
            seeded.source_as_callee()
        };
    }
    source
}

fn truths(record: &str, assembly: &str) -> BTreeMap<String, Truth> {
    let mut truths = BTreeMap::<_, Truth>::new();
    for remark in record.split("--- !") {
        let pairs = remark.lines().filter_map(|line| line.split_once(':'));
        let pairs = Vec::from_iter(pairs.map(|(key, value)| {
            (
                key.trim_matches([' ', '-']),
                value.trim_matches([' ', '\'']),
            )
        }));
        let value = |key| pairs.iter().find(|pair| pair.0 == key).map(|pair| pair.1);
        let Some(function) = value("Function") else {
            continue;
        };
        let truth = truths.entry(function.to_owned()).or_default();
        truth.spills |= value("Pass") == Some("regalloc") && value("NumSpills").is_some();
        let types = pairs.iter().filter(|pair| pair.0 == "Type");
        let sizes = pairs.iter().filter(|pair| pair.0 == "Size");
        let slots = types.zip(sizes).filter(|(kind, _)| kind.1 == "Spill");
        truth.slot_bytes += slots
            .map(|(_, size)| size.1.parse::<u64>().unwrap())
            .sum::<u64>();
    }
    for text in assembly.split("-- Begin function ").skip(1) {
        let name = text.lines().next().unwrap().to_owned();
        let mut blocks = text
            .split("\n.LBB")
            .flat_map(|blocks| blocks.split("\n; %bb."));
        truths.entry(name).or_default().spills_in_loop =
            blocks.any(|block| block.contains(" Depth=") && block.contains("-byte Folded "));
    }
    truths
}

#[needs(llvm)]
fn the_split_of_scratch_is_the_compilers() {
    let sandbox = Sandbox::new();
    let (mut framed, mut spilling, mut misses) = (0, 0, Vec::new());
    let builds = ["clang-19", "clang-22"]
        .into_iter()
        .flat_map(|compiler| ["gfx942", "gfx1030", "gfx1201"].map(|gpu| (compiler, gpu)));
    for ((compiler, gpu), seed) in builds.zip(0..) {
        sandbox.write("k.hip", source(gpu, &mut Rng::with_seed(seed)));
        sandbox.tool(&format!(
            "{compiler} -x hip --offload-arch={gpu} --offload-device-only -nogpuinc -nogpulib -O3 -fstack-size-section -S k.hip \
             -o k.s -Rpass-analysis=stack-frame-layout -foptimization-record-file=k.yaml \
             -foptimization-record-passes=regalloc|stack-frame-layout"
        ));
        sandbox.tool(&format!(
            "{compiler} --target=amdgcn-amd-amdhsa -mcpu={gpu} -nogpulib -c k.s -o k.o"
        ));
        let text = |name| String::from_utf8(sandbox.read(name)).unwrap();
        let truths = truths(&text("k.yaml"), &text("k.s"));
        for index in 0..8 {
            let name = format!("job{index}");
            let kernel = if index % 2 == 0 {
                name.clone()
            } else {
                format!("{name}_kernel")
            };
            let report = sandbox
                .kdlink(&format!("why --format json k.o {kernel}"))
                .json();
            let node = crate::sandbox::named(&report["code_objects"][0]["graph"], &name);
            let (truth, parts) = (&truths[&name], &node["frame_parts"]);
            let number = |value: &Value| value.as_u64().unwrap_or(0);
            let (frame, spills) = (number(&node["own"]["frame"]), number(&parts["spills"]));
            let label =
                format!("{name} of {compiler} for {gpu}: {frame} bytes, {parts}, {truth:?}");
            assert!(truth.spills || spills == 0, "{label}");
            let is_near = (number(&parts["saved"]) + spills).abs_diff(truth.slot_bytes) * 10
                <= truth.slot_bytes
                && truth.spills_in_loop == (number(&parts["spill_instructions_in_loops"]) > 0);
            framed += usize::from(frame > 0);
            spilling += usize::from(spills > 0);
            misses.extend((frame > 0 && !is_near).then_some(label));
        }
    }
    println!(
        "{framed} frames, {spilling} with spills, {} off by more than a tenth: {misses:#?}",
        misses.len()
    );
    assert!(
        framed >= 30 && spilling >= 12,
        "{framed} frames, {spilling} with spills"
    );
    assert!(misses.len() * 10 <= framed, "{misses:#?}");
}
