//! Occupancy, register totals and limits, against what the compiler reports and refuses.

use std::fmt::Write;

use needs::needs;

use super::clang::Clang;
use super::{launches, targets, waves};
use crate::target::{Demand, Launch, Setting, Target, Wave};

/// Inline assembly cannot name a VGPR past these, even where there are more.
const NAMEABLE_VGPRS: u32 = 256;

/// A kernel that takes what it is told to and does nothing.
#[derive(Clone, Copy, Debug)]
struct ProbeKernel {
    launch: Launch,
    vgprs: u32,
    agprs: u32,
    sgprs: u32,
    vcc: bool,
    lds: u32,
    body: &'static str,
}

impl ProbeKernel {
    fn new(launch: Launch) -> Self {
        Self {
            launch,
            vgprs: 1,
            agprs: 0,
            // The first four are reserved where scratch goes through a buffer.
            sgprs: 5,
            vcc: false,
            lds: 0,
            body: "",
        }
    }

    /// With this total of vector registers, of which as many as possible are architectural.
    fn with_total(target: Target, launch: Launch, total: u32) -> Self {
        let vgprs = total.min(target.addressable_vgprs(launch.wave));
        Self {
            vgprs,
            agprs: total - vgprs,
            ..Self::new(launch)
        }
    }

    fn ir(&self, index: usize) -> String {
        let Self {
            launch, lds, body, ..
        } = self;
        let mut clobbers = format!("~{{v{}}},~{{s{}}}", self.vgprs - 1, self.sgprs - 1);
        if self.agprs > 0 {
            write!(clobbers, ",~{{a{}}}", self.agprs - 1).unwrap();
        }
        if self.vcc {
            clobbers.push_str(",~{vcc}");
        }
        let largest = launch.max_workgroup_size;
        let smallest = if launch.fixed_size { largest } else { 1 };
        let (lanes, cu_mode) = (launch.wave.lanes(), if launch.wgp_mode { '-' } else { '+' });
        let agprs = self.agprs;
        format!(
            r#"define amdgpu_kernel void @k{index}() "amdgpu-lds-size"="{lds}"
                "amdgpu-flat-work-group-size"="{smallest},{largest}" "amdgpu-agpr-alloc"="{agprs}"
                "target-features"="+wavefrontsize{lanes},{cu_mode}cumode" {{
              {body}
              call void asm sideeffect "; probe", "{clobbers}"()
              ret void
            }}
            "#
        )
    }
}

fn compile(clang: &Clang, target: Target, probes: &[ProbeKernel]) -> (String, String) {
    let ir: String = probes
        .iter()
        .enumerate()
        .map(|(index, probe)| probe.ir(index))
        .collect();
    clang.compile(target, &ir)
}

/// The number after each occurrence of `label`.
fn figures(text: &str, label: &str) -> Vec<u32> {
    text.split(label)
        .skip(1)
        .filter_map(|rest| {
            rest.split(|c: char| !c.is_ascii_digit())
                .next()?
                .parse()
                .ok()
        })
        .collect()
}

/// Compares totals and occupancy with the compiler's, and returns the occupancies.
fn check(clang: &Clang, target: Target, probes: &[ProbeKernel]) -> Vec<u32> {
    let (assembly, diagnostics) = compile(clang, target, probes);
    let column = |label| {
        let found = figures(&assembly, label);
        assert_eq!(found.len(), probes.len(), "{target} {label}: {diagnostics}");
        found
    };
    let occupancies = column("; Occupancy: ");
    let (vgprs, sgprs) = (column(".vgpr_count:     "), column(".sgpr_count:     "));
    let numbered = column(".numbered_sgpr, ");
    // The compiler pads a kernel whose occupancy is low anyway, and reports on the padded counts.
    let padded_vgprs = column("; NumVGPRsForWavesPerEU: ");
    let padded_sgprs = column("; NumSGPRsForWavesPerEU: ");
    for (i, probe) in probes.iter().enumerate() {
        assert_eq!(
            target.total_vgprs(probe.vgprs, probe.agprs),
            vgprs[i],
            "{target} {probe:?}"
        );
        let total_sgprs = numbered[i] + target.extra_sgprs(probe.vcc, false);
        assert_eq!(
            target.declared_sgprs(total_sgprs),
            sgprs[i],
            "{target} {probe:?}"
        );
        let demand = Demand {
            total_vgprs: padded_vgprs[i],
            total_sgprs: padded_sgprs[i],
            lds: probe.lds,
        };
        let found = target.compilers_occupancy(demand, probe.launch);
        assert_eq!(found.waves, occupancies[i], "{target} {probe:?} {demand:?}");
    }
    occupancies
}

/// Whether no earlier row has the same figures, for a sweep that is too slow to repeat.
fn first_of_family(target: Target) -> bool {
    targets().find(|other| std::ptr::eq(other.processor.family, target.processor.family))
        == Some(target)
}

/// Occupancy only falls as registers grow, so agreeing on both sides of each step is agreeing on all.
#[needs(llvm)]
fn occupancy_at_every_register_step() {
    let clang = Clang::find();
    for target in targets() {
        let mut probes = Vec::new();
        // For each probe: an occupancy, and whether the probe should reach it.
        let mut claims = Vec::new();
        for wave in waves(target) {
            let launch = launches(target, 64)
                .find(|launch| launch.wave == wave)
                .unwrap();
            let extra = target.extra_sgprs(false, false);
            for wanted in 1..=target.max_waves() {
                let most = target.vgprs_for_waves(wanted, wave).unwrap();
                let nameable = target.total_vgprs(NAMEABLE_VGPRS, target.addressable_agprs());
                for total in most..=(most + 1).min(nameable) {
                    probes.push(ProbeKernel::with_total(target, launch, total));
                    claims.push((wanted, total == most));
                }
                let most = target
                    .sgprs_for_waves(wanted)
                    .map_or(0, |total| total - extra);
                for sgprs in most.max(1)..=(most + 1).min(target.addressable_sgprs()) {
                    probes.push(ProbeKernel {
                        sgprs,
                        ..ProbeKernel::new(launch)
                    });
                    claims.push((wanted, sgprs == most));
                }
            }
        }
        let found = check(&clang, target, &probes);
        for ((probe, (wanted, reached)), waves) in probes.iter().zip(claims).zip(found) {
            // With the bug every kernel has 96 SGPRs, which hide the higher steps.
            let reached = reached && target.sgprs_for_waves(wanted).is_some();
            assert_eq!(waves >= wanted, reached, "{target} {wanted} {probe:?}");
        }
    }
}

/// A cap on its waves makes the compiler pad a kernel to the least count that allows no more. That
/// shows the steps which inline assembly cannot reach.
#[needs(llvm)]
fn occupancy_steps_above_the_nameable_vgprs() {
    let clang = Clang::find();
    for target in targets().filter(|&target| first_of_family(target) && !target.has_agprs()) {
        let wave = target.default_wave();
        let caps = [1, 2, 3];
        let ir = caps.map(|cap| {
            format!(
                r#"define amdgpu_kernel void @k{cap}() "amdgpu-waves-per-eu"="1,{cap}"
                "amdgpu-flat-work-group-size"="1,32" {{ ret void }}"#
            )
        });
        let (assembly, _) = clang.compile(target, &ir.join("\n"));
        if target.addressable_vgprs(wave) == NAMEABLE_VGPRS {
            let padded = figures(&assembly, "; NumVGPRsForWavesPerEU: ");
            assert!(padded[0] <= NAMEABLE_VGPRS, "{target}: {padded:?}");
            continue;
        }
        let steps = caps.map(|cap| target.vgprs_for_waves(cap + 1, wave).unwrap() + 1);
        assert_eq!(
            figures(&assembly, "; NumVGPRsForWavesPerEU: "),
            steps,
            "{target}"
        );
        assert_eq!(figures(&assembly, "; Occupancy: "), caps, "{target}");
    }
}

fn random_probe(rng: &mut fastrand::Rng, target: Target, launch: Launch) -> ProbeKernel {
    let largest = 1024 >> rng.u32(0..4);
    let launch = Launch {
        max_workgroup_size: rng.u32(1..=largest),
        fixed_size: rng.bool(),
        ..launch
    };
    // Small demands are the likelier, or one resource would hide the others.
    let mut some = |most: u32| {
        let scale = rng.u32(0..5);
        rng.u32(0..=most >> scale)
    };
    let mut probe = ProbeKernel {
        vgprs: some(NAMEABLE_VGPRS).max(1),
        agprs: some(target.addressable_agprs()),
        sgprs: some(target.addressable_sgprs() - 6).max(1),
        lds: some(target.max_lds() / 2),
        ..ProbeKernel::new(launch)
    };
    probe.vcc = rng.bool();
    // Half aim at the LDS and the work-group size alone, on either side of a step.
    if rng.bool() {
        let step = target.lds_for_waves(rng.u32(1..=target.max_waves()), launch);
        let lds = step.map_or(0, |most| (most + rng.u32(0..=1)).min(target.max_lds()));
        probe = ProbeKernel {
            lds,
            ..ProbeKernel::new(launch)
        };
    }
    probe
}

#[needs(llvm)]
fn occupancy_of_random_kernels() {
    let clang = Clang::find();
    let mut rng = fastrand::Rng::with_seed(23);
    for mut target in targets() {
        // clang takes no XNACK setting for gfx125x, the targets with named barriers and XNACK.
        if target.xnack == Setting::Any && target.max_named_barriers() == 0 {
            target.xnack = rng
                .choice([Setting::Any, Setting::Off, Setting::On])
                .unwrap();
        }
        let count = if first_of_family(Target::new(target.processor)) {
            160
        } else {
            12
        };
        let probes: Vec<_> = launches(target, 1)
            .cycle()
            .take(count)
            .map(|launch| random_probe(&mut rng, target, launch))
            .collect();
        for (probe, waves) in probes.iter().zip(check(&clang, target, &probes)) {
            let limit = target.lds_for_waves(waves, probe.launch);
            assert!(
                limit.is_some_and(|most| probe.lds <= most),
                "{target} {probe:?}"
            );
        }
    }
}

/// The compiler reserves the registers that a kernel's work-group size leaves it no room for, and
/// warns of assembly that uses one.
#[needs(llvm)]
fn launch_limits_are_the_compilers() {
    let clang = Clang::find();
    for target in targets() {
        let sizes: &[u32] = if first_of_family(target) {
            &[64, 256, 257, 384, 512, 513, 768, 769, 1024]
        } else {
            &[1024]
        };
        let (mut probes, mut reserved) = (Vec::new(), Vec::new());
        for launch in sizes.iter().flat_map(|&size| launches(target, size)) {
            let most = target.vgprs_for_launch(launch).min(NAMEABLE_VGPRS);
            probes.push(ProbeKernel {
                vgprs: most,
                ..ProbeKernel::new(launch)
            });
            // With two files, the compiler keeps the last VGPR for copying between AGPRs.
            if target.has_agprs() && !target.unified_register_file() {
                reserved.push(most - 1);
            }
            if most < NAMEABLE_VGPRS {
                probes.push(ProbeKernel {
                    vgprs: most + 1,
                    ..ProbeKernel::new(launch)
                });
                reserved.push(most);
            }
        }
        let (assembly, diagnostics) = compile(&clang, target, &probes);
        assert_eq!(figures(&assembly, "; Occupancy: ").len(), probes.len());
        assert_eq!(
            figures(&diagnostics, "reserved registers: v"),
            reserved,
            "{target}"
        );
    }
}

#[needs(llvm)]
fn memory_limits_are_the_compilers() {
    const HUGE_FRAME: &str = "%frame = alloca [100000000 x i8], addrspace(5)
                              store volatile i8 0, ptr addrspace(5) %frame";
    let clang = Clang::find();
    for target in targets() {
        let (mut probes, mut limits) = (Vec::new(), Vec::new());
        for launch in launches(target, 64) {
            let probe = ProbeKernel::new(launch);
            let lds = target.max_lds();
            probes.extend([
                ProbeKernel { lds, ..probe },
                ProbeKernel {
                    lds: lds + 1,
                    ..probe
                },
                ProbeKernel {
                    body: HUGE_FRAME,
                    ..probe
                },
            ]);
            limits.extend([lds, target.max_scratch(launch.wave)]);
        }
        let (_, diagnostics) = compile(&clang, target, &probes);
        let mut refused = figures(&diagnostics, "exceeds limit (");
        refused.sort_unstable();
        limits.sort_unstable();
        assert_eq!(refused, limits, "{target}");
    }
}

#[needs(llvm)]
fn defaults_and_work_item_ids_are_the_compilers() {
    const IR: &str = r#"define amdgpu_kernel void @k() {
        %y = call i32 @llvm.amdgcn.workitem.id.y()
        call void asm sideeffect "", "v"(i32 %y)
        ret void
    }"#;
    let clang = Clang::find();
    for target in targets() {
        let (assembly, _) = clang.compile(target, IR);
        assert_eq!(
            figures(&assembly, ".wavefront_size: "),
            [target.default_wave().lanes()]
        );
        assert_eq!(
            assembly.contains("v_bfe_u32"),
            target.packed_work_item_ids(),
            "{target}"
        );
        // The default is WGP mode wherever there is one, whatever the descriptor's bit says.
        let bit = assembly.contains(".amdhsa_workgroup_processor_mode 1");
        assert_eq!(
            target.runs_in_wgp_mode(bit),
            target.has_wgp_mode(),
            "{target}"
        );
    }
}

#[needs(llvm)]
fn wave64_is_supported_where_the_back_end_compiles_it() {
    let clang = Clang::find();
    for target in targets().filter(|target| target.default_wave() == Wave::W32) {
        let launch = Launch {
            wave: Wave::W64,
            ..launches(target, 64).next().unwrap()
        };
        // The back end drops a function that its processor cannot run.
        let (assembly, diagnostics) = compile(&clang, target, &[ProbeKernel::new(launch)]);
        assert_eq!(
            figures(&assembly, ".wavefront_size: ") == [64],
            target.supports(Wave::W64),
            "{target}: {diagnostics}"
        );
    }
}

#[needs(llvm)]
fn named_barrier_field_for_every_count() {
    let clang = Clang::find();
    for target in targets().filter(|target| target.max_named_barriers() > 0) {
        let counts = 1..=target.max_named_barriers();
        let ir: String = counts.clone()
            .map(|n| {
                format!(
                    r#"@b{n} = internal addrspace(3) global [{n} x target("amdgcn.named.barrier", 0)] poison
                    define amdgpu_kernel void @k{n}() {{
                      call void @llvm.amdgcn.s.barrier.signal.var(ptr addrspace(3) @b{n}, i32 1)
                      ret void
                    }}
                    "#
                )
            })
            .collect();
        let (assembly, _) = clang.compile(target, &ir);
        let fields: Vec<_> = counts.map(|n| target.named_barrier_blocks(n)).collect();
        assert_eq!(
            figures(&assembly, ".amdhsa_named_barrier_count "),
            fields,
            "{target}"
        );
        let most = target.named_barriers_in_blocks(*fields.last().unwrap());
        assert_eq!(most, target.max_named_barriers());
    }
}
