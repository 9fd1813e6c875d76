//! `shapes.c` from three compilers, held against their `.amdgpu.info`, `.stack_sizes` and
//! relocations. The reader sees none of the first two.

use std::collections::{BTreeMap, BTreeSet};

use needs::needs;
use rayon::prelude::*;

use super::{at, build, link, name, names};
use crate::code::{self, CodeFunction};
use crate::elf::Elf;
use crate::elf::info::{DYNAMIC_STACK, USES_VCC};
use crate::image::{Image, Object, Placed, Placement, resolve};
use crate::program::Figure;
use crate::tools;

const SHAPES: &str = include_str!("shapes.c");

pub(super) const TARGETS: &[&str] = &[
    "-mcpu=gfx803",
    "-mcpu=gfx900",
    "-mcpu=gfx90a",
    "-mcpu=gfx90a -Xclang -target-feature -Xclang +enable-flat-scratch",
    "-mcpu=gfx942",
    "-mcpu=gfx1030",
    "-mcpu=gfx1030 -mwavefrontsize64",
    "-mcpu=gfx1100",
    "-mcpu=gfx1201",
    "-mcpu=gfx1250",
];

const LEVELS: &[&str] = &["-O0", "-O2"];

#[derive(Default)]
struct Faults(Vec<String>);

impl Faults {
    fn expect<T: PartialEq + std::fmt::Debug>(&mut self, of: &str, what: &str, found: T, truth: T) {
        if found != truth {
            self.0
                .push(format!("{of}: {what} is {found:?}, not {truth:?}"));
        }
    }

    /// A compiler's frame may have one spare slot, which no instruction touches.
    fn bounds_frame(&mut self, of: &str, found: Figure, truth: u32) {
        let touched = if found.value + 4 == truth {
            found.value
        } else {
            truth
        };
        self.bounds(of, "frame", found, touched);
    }

    fn bounds(&mut self, of: &str, what: &str, found: Figure, truth: u32) {
        if found.value > truth || (found.exact && found.value != truth) {
            self.0
                .push(format!("{of}: {what} is {found:?}, not {truth}"));
        }
    }
}

fn check_compiler(version: u32, extra: &str) {
    let clang = tools::find(&format!("clang-{version}"));
    let knows = |target: &&&str| version > 19 || !target.contains("gfx1250");
    let builds: Vec<_> = TARGETS
        .iter()
        .filter(knows)
        .flat_map(|target| LEVELS.iter().map(move |level| format!("{target} {level}")))
        .collect();
    let faults = builds.par_iter().flat_map_iter(|build_flags| {
        let flags = format!("{build_flags} -fstack-size-section {extra}");
        let flags: Vec<_> = flags.split_whitespace().collect();
        let faults = check_object(&build(&clang, "shapes.c", SHAPES, &flags));
        faults
            .0
            .into_iter()
            .map(move |fault| format!("{build_flags}: {fault}"))
    });
    let faults: Vec<_> = faults.collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

fn with_image<T>(bytes: &[u8], test: impl FnOnce(&Image, &Placement) -> T) -> T {
    let objects = [Object {
        name: "shapes.o".to_owned(),
        elf: Elf::parse(bytes).unwrap(),
        lazy: false,
    }];
    let mut placement = resolve(&objects).unwrap().unwrap();
    let image = Image::of_objects(&mut placement, objects[0].elf.target).unwrap();
    test(&image, &placement)
}

fn check_object(bytes: &[u8]) -> Faults {
    let stack_sizes = with_image(bytes, |image, _| {
        let definitions = image.definitions();
        BTreeMap::from_iter(definitions.filter_map(|(_, it)| Some((it.body?.address, it.frame?))))
    });
    let mut without_sizes = bytes.to_vec();
    for at in memchr::memmem::find_iter(bytes, b".stack_sizes") {
        without_sizes[at] = b'_';
    }
    with_image(&without_sizes, |image, placement| {
        check_image(image, placement, &stack_sizes)
    })
}

fn check_image(image: &Image, placement: &Placement, stack_sizes: &BTreeMap<u64, u32>) -> Faults {
    let functions = code::read_both_ways(image).functions;
    let placed = &placement.objects[0];
    assert!(functions.len() > 25 && stack_sizes.len() > 15);

    let mut faults = Faults::default();
    for function in &functions {
        let own = name(image, function.address);
        faults.expect(own, "unknown encoding", function.obstacle, None);
        let reached = function.calls.iter().chain(&function.takes_addresses);
        let reached: BTreeSet<_> = reached.map(|&to| name(image, to)).collect();
        let referred = references(image, placement, placed, function);
        faults.expect(own, "references", reached, referred);
        let taken: &[_] = match own {
            "stores" => &["stored"],
            "returns" => &["returned"],
            _ => &[],
        };
        faults.expect(
            own,
            "taken",
            &*names(image, &function.takes_addresses),
            taken,
        );
        faults.expect(
            own,
            "indirect",
            function.calls_indirectly,
            own.starts_with("indirect_"),
        );
        faults.expect(
            own,
            "alloca",
            function.dynamic_alloca,
            own.starts_with("dynamic_"),
        );
        if function.frame.value == 0 && !function.frame.exact {
            let is_kernel = image.kernels.iter().any(|k| k.entry == function.address);
            faults.expect(own, "an empty lower bound", true, is_kernel);
        }
        // `.stack_sizes` leaves out the padding for alignment.
        let realigns = ["aligned", "arguments", "passes_on"]
            .iter()
            .any(|part| own.contains(part));
        if let (Some(&size), false) = (stack_sizes.get(&function.address), realigns) {
            faults.bounds_frame(own, function.frame, size);
        }
        if ["aligned", "huge", "recurses", "calls", "calls_with_array"].contains(&own) {
            faults.expect(own, "frame's exactness", function.frame.exact, true);
        }
    }
    for record in &image.records {
        let body = record.definition.and_then(|id| image[id].body);
        if let (Some(address), Some(truth)) = (body.map(|it| it.address), record.own) {
            let (own, function) = (name(image, address), at(&functions, address));
            faults.bounds_frame(own, function.frame, truth.frame.value);
            // The compiler also counts arguments that no instruction names.
            let ignores_arguments = own.ends_with("tail") || own.ends_with("_arguments");
            let named = |figure: Figure| Figure {
                exact: figure.exact && !ignores_arguments,
                ..figure
            };
            faults.bounds(own, "VGPRs", named(function.vgprs), truth.vgprs.value);
            faults.bounds(own, "AGPRs", function.agprs, truth.agprs.value);
            faults.bounds(own, "SGPRs", named(function.sgprs), truth.sgprs.value);
            // It takes any call to use VCC.
            if function.uses_vcc || (function.calls.is_empty() && !function.calls_indirectly) {
                faults.expect(own, "VCC", function.uses_vcc, truth.flags & USES_VCC != 0);
            }
            faults.expect(
                own,
                "flag",
                function.dynamic_alloca,
                truth.flags & DYNAMIC_STACK != 0,
            );
            let mut calls = names(image, &record.calls);
            calls.dedup();
            faults.expect(own, "calls", names(image, &function.calls), calls);
        }
    }
    faults
}

/// The functions and imports that the relocations in a function's code name.
fn references<'a>(
    image: &Image<'a>,
    placement: &Placement,
    placed: &Placed,
    function: &CodeFunction,
) -> BTreeSet<&'a str> {
    let input = image.input_at(function.address).unwrap();
    let start = function.address - input.range.start;
    let section = placed
        .sections
        .iter()
        .position(|&at| at == Some(input.range.start));
    let inside = placed.relocations[section.unwrap()]
        .iter()
        .filter(|relocation| (start..start + function.size).contains(&relocation.offset));
    // The addend includes the few bytes from `s_getpc_b64` to the relocation.
    let targets = inside.filter_map(|relocation| {
        let target = placement.target(placed, relocation)?;
        let starts = image
            .definitions()
            .filter_map(|(_, it)| Some((it.body?.address, it.name?)));
        let before =
            starts.filter(|&(start, _)| start + 4 <= target && image.code_at(target).is_some());
        let named = target - relocation.addend as u64;
        if placed.symbol(relocation).name.is_empty() {
            before.last().map(|(_, name)| name)
        } else {
            Some(name(image, named)).filter(|&name| name != "?")
        }
    });
    targets.collect()
}

#[needs(llvm)]
fn agrees_with_clang_19() {
    check_compiler(19, "");
}

#[needs(llvm)]
fn agrees_with_clang_22_where_most_branches_are_long() {
    check_compiler(22, "-mllvm -amdgpu-s-branch-bits=5");
}

#[needs(llvm)]
fn agrees_with_clang_23() {
    check_compiler(23, "-mllvm -amdgpu-enable-object-linking");
}

#[needs(llvm)]
fn a_stripped_file_reads_like_the_whole_one() {
    let (clang, lld) = (tools::find("clang-22"), tools::find("ld.lld-22"));
    let source = format!(
        "{SHAPES}
        int outside(int i) {{ return i; }}
        __attribute__((weak)) void use(int *p) {{ *p = 1; }}
        __attribute__((weak)) void fail(void) {{ __builtin_trap(); }}
        int (*table[])(int) = {{ aligned, tail, got_tail, recurses, spills, traps, passes }};
        KERNEL void rest(int (**out)(int)) {{ stores(out); out[1] = returns(); never_returns(1); }}"
    );
    for processor in ["-mcpu=gfx900", "-mcpu=gfx1100", "-mcpu=gfx1250"] {
        let object = build(&clang, "shapes.c", &source, &[processor, "-O2"]);
        let files = [&[][..], &["--strip-all"]].map(|flags| link(&lld, &object, flags));
        let elves = files.each_ref().map(|file| Elf::parse(file).unwrap());
        let images = elves
            .each_ref()
            .map(|elf| Image::of_linked(elf, &[]).unwrap());
        let [whole, stripped] = images
            .each_ref()
            .map(|image| code::read_both_ways(image).functions);
        assert!(images[1].definitions().count() < 10 && stripped.len() > 20);
        for function in &stripped {
            let truth = at(&whole, function.address);
            let own = name(&images[0], function.address);
            let without_definition = |it: &CodeFunction| {
                format!("{it:?}").replace(&format!("{:?}", it.definition), "None")
            };
            assert_eq!(
                without_definition(function),
                without_definition(truth),
                "{processor} {own}"
            );
            for &callee in &function.calls {
                if images[0].import_at(callee).is_none() {
                    at(&stripped, callee);
                }
            }
        }
    }
}
