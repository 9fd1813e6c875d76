//! Budgets, `--deny` and `--allow`.

use needs::needs;
use serde_json::json;

use super::{SAMPLE, column, sample, write_program};
use crate::sandbox::{Compiler, Sandbox};

#[needs(llvm)]
fn each_flag_passes_at_its_limit_and_fails_past_it() {
    let sandbox = sample();
    for (flag, enough, too_little) in [
        ("--max-vgprs", 122, 121),
        ("--max-sgprs", 46, 45),
        ("--max-scratch", 172, 171),
        ("--min-occupancy", 4, 5),
    ] {
        for command in ["report", "check --allow under-allocated"] {
            let run = |limit| {
                sandbox.kdlink(&format!(
                    "{command} {SAMPLE} --kernel denoise {flag} {limit}"
                ))
            };
            run(enough).exits(0).never_says("over-budget");
            run(too_little)
                .exits(1)
                .says("[over-budget]")
                .says("kernel `denoise`");
        }
    }
    sandbox
        .kdlink(&format!(
            "report {SAMPLE} --allow under-allocated --max-vgprs 100"
        ))
        .says("denoise -> median");

    let sandbox = &Sandbox::new();
    sandbox.write(
        "k.c",
        "__attribute__((address_space(3), loader_uninitialized)) volatile char tile[512];\n\
         __attribute__((amdgpu_kernel)) void k(char *p) { *p = tile[*p]; }",
    );
    sandbox.compile(Compiler::Clang22, "gfx942", "k.c", "");
    sandbox.kdlink("check k.o --max-lds 512").exits(0);
    sandbox
        .kdlink("check k.o --max-lds 511")
        .exits(1)
        .says("512 bytes of LDS");
}

#[test]
fn a_dynamic_stack_puts_a_scratch_budget_in_doubt() {
    (sample()
        .kdlink(&format!(
            "report {SAMPLE} --kernel evaluate --max-scratch 4096"
        ))
        .exits(0))
    .says("warning: kernel `evaluate` has a dynamic stack, which may outgrow");
}

#[test]
fn a_manifest_budget_matches_demangled_names() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "p.yaml",
        "target: gfx942\n\
         functions:\n  \
           _Z9gemm_slowPf: { kernel: true, workgroup_size: 256, vgprs: 200 }\n  \
           _Z9gemm_fastPf: { kernel: true, vgprs: 128 }\n  \
           other: { kernel: true, workgroup_size: 256, vgprs: 256 }\n\
         budgets:\n  \
           - { kernels: \"gemm_*\", min_occupancy: 4, max_vgprs: 128, max_scratch: 0 }\n",
    );
    let report = sandbox.kdlink("check --format json p.yaml").exits(1).json();
    let findings = &report["code_objects"][0]["findings"];
    assert_eq!(
        column(findings, "kernel"),
        json!(["_Z9gemm_slowPf", "_Z9gemm_slowPf"])
    );
    sandbox
        .kdlink("report p.yaml")
        .exits(0)
        .says("[over-budget]");
    sandbox.kdlink("report p.yaml --deny over-budget").exits(1);
    sandbox.kdlink("check p.yaml --allow over-budget").exits(0);
}

#[test]
fn a_manifest_budget_that_matches_nothing_is_reported() {
    let sandbox = sample();
    sandbox.write(
        "m.yaml",
        "budgets:\n  - { kernels: denoize, max_vgprs: 8 }\n",
    );
    sandbox
        .kdlink(&format!("report {SAMPLE} --manifest m.yaml"))
        .says("denoize")
        .says("nearest");
    sandbox.write(
        "m.yaml",
        "budgets:\n  - { kernels: denoise, max_vgprs: 8 }\n",
    );
    (sandbox.kdlink(&format!("report {SAMPLE} --manifest m.yaml")))
        .says("the budget is from m.yaml:2")
        .never_says("nearest");
}

#[test]
fn denying_recursion_catches_a_bounded_cycle_but_not_an_unreached_one() {
    let sandbox = Sandbox::new();
    let functions = json!({
        "k": {"kernel": true, "calls": ["f"]},
        "f": {"frame": 16, "calls": ["f"]},
        "plain": {"kernel": true},
    });
    write_program(&sandbox, "p.yaml", "gfx942", functions);
    sandbox.write("m.yaml", "recursion:\n  - { through: f, depth: 4 }\n");
    for command in [
        "check p.yaml",
        "report p.yaml",
        "check p.yaml --manifest m.yaml",
    ] {
        sandbox.kdlink(command).exits(0);
        sandbox
            .kdlink(&format!("{command} --deny warnings"))
            .exits(0);
        sandbox
            .kdlink(&format!("{command} --deny recursion"))
            .exits(1)
            .says("error: kernel `k`");
        sandbox
            .kdlink(&format!("{command} --deny recursion --kernel plain"))
            .exits(0);
    }
}

#[test]
fn a_rule_counts_for_more_than_warnings() {
    let sandbox = sample();
    let check = |flags: &str| {
        let doubt = "--kernel evaluate --max-scratch 4096 --allow under-allocated";
        sandbox.kdlink(&format!("check {SAMPLE} {doubt} {flags}"))
    };
    check("").exits(0).says("1 warning");
    check("--deny warnings").exits(1);
    check("--allow warnings").exits(0).says("nothing wrong");
    check("--deny warnings --allow over-budget,recursion")
        .exits(0)
        .never_says("recursion");
    check("--allow warnings --deny over-budget").exits(1);
    check("--deny recursoin")
        .exits(2)
        .says("the nearest is `recursion`");
    check("--deny under-allocated")
        .exits(2)
        .says("both denied and allowed");
}

#[needs(llvm)]
fn link_and_patch_write_nothing_that_is_forbidden() {
    let sandbox = &Sandbox::new();
    sandbox.add_sample();
    sandbox.lld(&format!("{SAMPLE} -o plain"));
    for command in [format!("link {SAMPLE}"), "patch plain".to_owned()] {
        for guard in ["--max-vgprs 100", "--deny recursion", "--min-occupancy 5"] {
            sandbox
                .kdlink(&format!("{command} -o refused {guard}"))
                .exits(1)
                .says("error");
            assert!(!sandbox.path("refused").exists());
        }
        sandbox.kdlink(&format!("{command} -o free")).exits(0);
        sandbox
            .kdlink(&format!(
                "{command} -o allowed --max-vgprs 100 --allow over-budget"
            ))
            .exits(0);
        assert_eq!(sandbox.read("allowed"), sandbox.read("free"));

        sandbox.write("m.yaml", "functions:\n  median: { vgprs: 300 }\n");
        let unsound = "--manifest m.yaml --allow over-limit,launch-bound,warnings";
        sandbox
            .kdlink(&format!("{command} -o refused {unsound}"))
            .exits(1)
            .says("[over-limit]");
        assert!(!sandbox.path("refused").exists());
    }
}

#[test]
fn every_rule_has_a_paragraph() {
    let page = include_str!("../../../docs/rules.md");
    for rule in kdlink::report::Rule::ALL {
        assert!(
            page.contains(&format!("### `{}`\n", rule.name())),
            "{rule:?}"
        );
    }
}
