//! Follows the advice for one more wave, and sees whether the wave appears.

use needs::needs;
use serde_json::{Value, json};

use super::{column, write_program};
use crate::sandbox::{Compiler, Sandbox};

fn kernel(sandbox: &Sandbox, arguments: &str) -> Value {
    let report = sandbox
        .kdlink(&format!("why --format json {arguments}"))
        .exits(0)
        .json();
    report["code_objects"][0]["kernels"][0].clone()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

/// The advice is enough, and no cut could be one register smaller.
#[test]
fn the_advice_is_exactly_enough() {
    let sandbox = Sandbox::new();
    let mut random = fastrand::Rng::with_seed(7);
    let (mut alternatives, mut joint) = (0, 0);
    for round in 0..48 {
        let target = [
            "gfx803", "gfx900", "gfx908", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201",
        ][round % 8];
        let has_agprs = (2..5).contains(&(round % 8));
        let most = if round % 8 < 2 { 34 } else { 200 };
        let mut functions = json!({});
        for name in ["k", "f", "g"] {
            functions[name] = json!({
                "vgprs": random.u32(1..most),
                "agprs": if has_agprs { random.u32(0..most) } else { 0 },
                "sgprs": random.u32(40..=100),
            });
        }
        functions["k"]["kernel"] = json!(true);
        functions["k"]["calls"] = json!(["f"]);
        functions["f"]["calls"] = json!(["g"]);
        let explained = |functions: Value| {
            write_program(&sandbox, "p.yaml", target, functions);
            kernel(&sandbox, "p.yaml k")
        };
        let before = explained(functions.clone());
        let advice = &before["why"]["occupancy"];
        let steps = list(&advice["steps"]);
        let Some(ways) = steps.iter().map(|step| list(&step["ways"]).len()).max() else {
            assert_eq!(
                before["occupancy"], advice["max_waves"],
                "{target} {functions}"
            );
            continue;
        };
        alternatives += usize::from(ways > 1);
        joint += usize::from(steps.len() > 1);

        for way in 0..ways {
            let cuts = steps.iter().flat_map(|step| {
                let ways = list(&step["ways"]);
                list(&ways[way % ways.len()]["items"])
            });
            let cuts = Vec::from_iter(cuts);
            let waves_with = |spared: Option<usize>| {
                let mut functions = functions.clone();
                for (index, cut) in cuts.iter().enumerate() {
                    let [name, figure] =
                        ["function", "resource"].map(|key| cut[key].as_str().unwrap());
                    let to = cut["to"].as_u64().unwrap() + u64::from(spared == Some(index));
                    functions[name][figure] = json!(to);
                }
                explained(functions)["occupancy"].as_u64()
            };
            let context = format!("{target} {functions} {advice}");
            assert_eq!(waves_with(None), advice["next_waves"].as_u64(), "{context}");
            assert!(
                advice["next_waves"].as_u64() > before["occupancy"].as_u64(),
                "{context}"
            );
            for spared in 0..cuts.len() {
                assert_eq!(
                    waves_with(Some(spared)),
                    before["occupancy"].as_u64(),
                    "{context}"
                );
            }
        }
    }
    assert!(alternatives > 3 && joint > 0, "{alternatives} {joint}");
}

#[needs(llvm)]
fn a_descriptor_that_holds_the_module_maximum_needs_only_tighten() {
    let sandbox = &Sandbox::new();
    sandbox.write(
        "k.c",
        "static int small(int *p) { return p[0]; }\n\
         int (*volatile pointer)(int *) = small;\n\
         __attribute__((noinline)) static void large(void) { __asm__ volatile(\"\" ::: \"v119\"); }\n\
         __attribute__((amdgpu_kernel)) void k(int *p) { *p = pointer(p); }\n\
         __attribute__((amdgpu_kernel)) void other(void) { large(); }",
    );
    sandbox.compile(Compiler::Clang22, "gfx942", "k.c", "-fstack-size-section");
    let before = kernel(sandbox, "k.o k");
    let step = &before["why"]["occupancy"]["steps"][0];
    assert_eq!(
        (&step["tighten"], &step["ways"]),
        (&json!(true), &json!([]))
    );
    sandbox
        .kdlink("why k.o k")
        .says("for 8 waves it takes:\n  at most 64 VGPRs")
        .says("the descriptor holds 120")
        .says("--tighten");

    sandbox.kdlink("link --tighten k.o -o tight").exits(0);
    let after = kernel(sandbox, "tight k");
    assert_eq!(after["occupancy"], before["why"]["occupancy"]["next_waves"]);
}

#[needs(llvm)]
fn the_padding_that_lds_causes_goes_with_it() {
    let sandbox = &Sandbox::new();
    let build = |bytes: u64| {
        let source = format!(
            "__attribute__((address_space(3), loader_uninitialized)) volatile char tile[{bytes}];\n\
             __attribute__((amdgpu_kernel, amdgpu_flat_work_group_size(1, 256)))\n\
             void k(char *p) {{ tile[p[0]] = 1; p[0] = tile[p[1]]; }}"
        );
        sandbox.write("k.c", source);
        sandbox.compile(Compiler::Clang22, "gfx942", "k.c", "");
        kernel(sandbox, "k.o k")
    };
    let before = build(30_000);
    let advice = &before["why"]["occupancy"];
    assert_eq!(column(&advice["steps"], "resource"), json!(["lds"]));
    assert_eq!(column(&advice["steps"], "tighten"), json!([false]));
    let limit = advice["steps"][0]["limit"].as_u64().unwrap();
    assert_eq!(build(limit)["occupancy"], advice["next_waves"]);
    assert_eq!(build(limit + 1)["occupancy"], before["occupancy"]);
}
