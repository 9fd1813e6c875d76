//! Holds every column of the table against LLVM 23's assembler and compiler, and against lld.

mod assembler;
mod clang;
mod compiler;
mod id;

use super::{Demand, Launch, Limiter, Processor, Target, Wave};

/// The processors that LLVM 23 does not know, each with the one whose row it shares.
pub(crate) const NOT_IN_LLVM_23: [(&str, &str); 3] = [
    ("gfx940", "gfx942"),
    ("gfx941", "gfx942"),
    ("gfx1250-strict", "gfx1250"),
];

fn targets() -> impl Iterator<Item = Target> {
    let is_known = |processor: &&Processor| {
        NOT_IN_LLVM_23
            .iter()
            .all(|(name, _)| *name != processor.name())
    };
    Processor::all().iter().filter(is_known).map(Target::new)
}

#[test]
fn processors_that_llvm_23_lacks_are_like_one_that_it_has() {
    for (name, like) in NOT_IN_LLVM_23 {
        let [own, like] = [name, like].map(|id| target(id).processor);
        assert_eq!(own.name(), name);
        assert!(
            std::ptr::eq(own.family, like.family) && own.isa() == like.isa(),
            "{name}"
        );
    }
}

fn waves(target: Target) -> impl Iterator<Item = Wave> + Clone {
    [Wave::W32, Wave::W64]
        .into_iter()
        .filter(move |&wave| target.supports(wave))
}

/// Work-groups of up to `size` work-items, in each wave size and mode that the target has.
fn launches(target: Target, size: u32) -> impl Iterator<Item = Launch> + Clone {
    waves(target).flat_map(move |wave| {
        [false, true]
            .into_iter()
            .filter(move |&wgp_mode| !wgp_mode || target.has_wgp_mode())
            .map(move |wgp_mode| Launch {
                wave,
                wgp_mode,
                max_workgroup_size: size,
                fixed_size: false,
                dynamic_lds: 0,
            })
    })
}

fn target(id: &str) -> Target {
    Target::parse(id).unwrap()
}

#[test]
fn occupancy_names_its_limiter() {
    let gfx900 = target("gfx900");
    for (total_vgprs, total_sgprs, lds, size, waves, limiter) in [
        (24, 64, 0, 256, 10, Limiter::Hardware),
        (25, 64, 0, 256, 9, Limiter::Vgprs),
        (25, 65, 0, 256, 8, Limiter::Sgprs),
        (25, 65, 16_384, 256, 4, Limiter::Lds),
        (25, 65, 0, 1024, 8, Limiter::WorkgroupSize),
    ] {
        let launch = Launch {
            fixed_size: true,
            ..launches(gfx900, size).next().unwrap()
        };
        let found = gfx900.occupancy(
            Demand {
                total_vgprs,
                total_sgprs,
                lds,
            },
            launch,
        );
        assert_eq!((found.waves, found.limiter), (waves, limiter));
    }
}

#[test]
fn the_largest_workgroup_is_the_last_that_launches() {
    let gfx90a = target("gfx90a");
    let full = launches(gfx90a, 1024).next().unwrap();
    assert_eq!(gfx90a.vgprs_for_launch(full), 128);
    assert_eq!(gfx90a.largest_workgroup(150, full), 768);

    for target in targets() {
        for launch in launches(target, 1024) {
            let limit = |max_workgroup_size| {
                target.vgprs_for_launch(Launch {
                    max_workgroup_size,
                    ..launch
                })
            };
            for total in 0..=target.addressable_total_vgprs(launch.wave) {
                let size = target.largest_workgroup(total, launch);
                assert!(total <= limit(size), "{target} {launch:?} {total}");
                assert!(
                    size == 1024 || total > limit(size + 1),
                    "{target} {launch:?} {total}"
                );
            }
        }
    }
}

#[test]
fn sgprs_never_prevent_a_launch() {
    for target in targets() {
        for launch in launches(target, 1024) {
            let total_sgprs = target.addressable_total_sgprs();
            let found = target.occupancy(
                Demand {
                    total_sgprs,
                    ..Demand::default()
                },
                launch,
            );
            let resident = found.waves * target.processor.family.simds_per_cu * launch.wave.lanes();
            assert!(resident >= 1024, "{target} {launch:?}");
        }
    }
}

#[test]
fn gfx9_grants_sgprs_in_sixteens() {
    assert_eq!(target("gfx900").sgprs_in_blocks(2), Some(24));
    assert_eq!(target("gfx900").sgprs_granted(2), Some(32));
    assert_eq!(target("gfx803").sgprs_granted(2), Some(24));
    assert_eq!(target("gfx1030").sgprs_granted(2), None);
}

#[test]
fn absurd_figures_stay_absurd() {
    let total_vgprs = u32::MAX;
    for target in targets() {
        assert_eq!(target.total_vgprs(u32::MAX, u32::MAX), u32::MAX);
        for launch in [0, u32::MAX]
            .into_iter()
            .flat_map(|size| launches(target, size))
        {
            let demand = Demand {
                total_vgprs,
                total_sgprs: u32::MAX,
                lds: u32::MAX,
            };
            assert_eq!(target.occupancy(demand, launch).waves, 1);
            assert_eq!(target.largest_workgroup(total_vgprs, launch), 0);
            assert_eq!(target.vgprs_in_blocks(u32::MAX, launch.wave), u32::MAX);
            let too_many = target.max_waves() + 1;
            assert_eq!(target.vgprs_for_waves(too_many, launch.wave), None);
            assert_eq!(target.sgprs_for_waves(too_many), None);
            assert_eq!(target.lds_for_waves(too_many, launch), None);
        }
    }
}
