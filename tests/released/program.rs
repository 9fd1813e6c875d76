//! A program written against the library of the first release. It names the public items of that release with their
//! types. Whatever is taken out of it needs an upgrade step in `CHANGELOG.md`.

use std::ffi::{OsStr, OsString};
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use kdlink::report::{
    Change, CodeObject, Diff, Difference, Finding, Function, Kernel, KernelDiff, Location, Own,
    PerFigure, Presence, Report, Resources, Rule, Severity, Unread,
};
use kdlink::{
    Budget, Chain, ChainState, Counts, Destination, DropIn, Error, Extracted, Extraction,
    Flattened, LinkOptions, Maximum, Options, Point, Pressure, Profile, render,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

const OBJECTS: [&str; 3] = [
    "samples/objects/kernels.o",
    "samples/objects/filters.o",
    "samples/objects/tree.o",
];

/// Compiles only while each type has these public fields, of these types.
macro_rules! fields {
    ($($owner:ty { $($field:ident: $type:ty),* })*) => {
        $($(const _: fn(&$owner) -> &$type = |value| &value.$field;)*)*
    };
}

/// Compiles only while each type has these traits.
macro_rules! traits {
    ($($($type:ty),+: [$($bounds:tt)*];)*) => {
        $(const _: () = {
            const fn has<T: Send + Sync + $($bounds)*>() {}
            $(has::<$type>();)+
        };)*
    };
}

fields! {
    Options {
        manifest: Option<PathBuf>, targets: Vec<String>, kernels: Vec<String>, stack_limit: u32,
        tighten: bool, budget: Budget, deny: Vec<String>, allow: Vec<String>,
        progress: Option<Arc<dyn Fn(u64, u64) + Send + Sync>>
    }
    Budget {
        max_vgprs: Option<u32>, max_sgprs: Option<u32>, max_scratch: Option<u32>,
        max_lds: Option<u32>, min_occupancy: Option<u32>
    }
    LinkOptions {
        linker: Option<PathBuf>, linker_arguments: Vec<OsString>, bundle: bool, compress: bool,
        keep_facts: bool
    }
    Report {
        schema: u32, code_objects: Vec<CodeObject>, failures: Vec<Unread>, skipped: Vec<Unread>
    }
    Unread { path: String, message: String }
    CodeObject {
        path: String, origin: Option<String>, target: String, target_id: String,
        kernels: Vec<Kernel>, functions: Vec<Function>, cycles: Vec<Vec<String>>,
        findings: Vec<Finding>
    }
    Kernel {
        name: String, occupancy: u32, wave_size: u32, max_workgroup_size: u32,
        allocated: Resources, required: Resources, exact: PerFigure<bool>,
        set_by: PerFigure<Option<String>>, unbounded_by: Option<String>, changes: Vec<Change>
    }
    Resources { vgprs: u32, agprs: u32, sgprs: u32, scratch: u64, dynamic_stack: bool, lds: u64 }
    PerFigure<bool> { vgprs: bool, agprs: bool, sgprs: bool, scratch: bool }
    Change { from: u32, to: u32 }
    Function {
        name: String, own: Own, exact: PerFigure<bool>, source: PerFigure<Option<String>>,
        stack: u64, calls: Vec<String>, calls_indirectly: bool, address_taken: bool, kernel: bool,
        code_size: u64, object: Option<String>
    }
    Own { vgprs: u32, agprs: u32, sgprs: u32, frame: u32 }
    Finding {
        rule: Rule, severity: Severity, kernel: Option<String>, message: String,
        location: Option<Location>, denied: bool
    }
    Location { file: String, line: u32 }
    Diff {
        schema: u32, kernels: Vec<KernelDiff>, unchanged: usize, doubts: Report,
        failures: Vec<Unread>, skipped: Vec<Unread>
    }
    KernelDiff {
        name: String, target: String, status: Presence, regression: bool, changes: Vec<Difference>
    }
    Difference { field: &'static str, from: u64, to: u64, function: Option<String> }
    Extraction {
        schema: u32, code_objects: Vec<Extracted>, failures: Vec<Unread>, skipped: Vec<Unread>
    }
    Extracted {
        path: String, origin: Option<String>, target: String, target_id: String, size: usize,
        kernel_count: usize, output: Option<PathBuf>
    }
    Flattened { schema: u32, symbols: Vec<(String, i64)>, report: Report }
    Pressure {
        schema: u32, function: String, path: String, target: String, greedy_vgprs: u32,
        profile: Profile, failures: Vec<Unread>
    }
    Profile {
        allocated: Counts, peak: Counts, greedy: Counts, hinted: Counts, maxima: Vec<Maximum>,
        mfma_chains: Vec<Chain>, dropped_mfma_chains: Vec<Chain>, caveats: Vec<String>,
        instructions: Vec<Point>
    }
    Counts { vgprs: u32, agprs: u32, sgprs: u32 }
    Point { address: u64, text: String, before: Counts, peak: Counts }
    Maximum { file: &'static str, address: u64, count: u32, live: Vec<String> }
    Chain {
        state: ChainState, instructions: Vec<u64>, width: u32, tuples: Vec<String>, copies: u32,
        extra_registers: u32
    }
}

traits! {
    Options: [Clone + Default];
    LinkOptions, Destination<'static>, Budget: [Clone + Debug + Default];
    Report, CodeObject, Kernel, Function: [Clone + Debug + Default + Serialize + DeserializeOwned];
    Unread, Change, Finding, Location: [Clone + Debug + Serialize + DeserializeOwned];
    Resources, Own, PerFigure<bool>: [Copy + Debug + Default + Eq + Serialize + DeserializeOwned];
    Rule, Severity: [Copy + Debug + Eq + Serialize + DeserializeOwned];
    Severity, Presence: [Ord];
    Diff, KernelDiff, Difference, Extraction, Extracted, Flattened: [Clone + Debug + Serialize];
    Pressure, Profile, Point, Maximum, Chain: [Clone + Debug + Serialize];
    Presence, ChainState, Counts: [Copy + Debug + Eq + Serialize];
    Budget, Change, Finding, Location: [Eq];
    Resources, Rule: [Hash];
    Location, Severity: [Display];
    DropIn: [Debug];
    Error: [std::error::Error];
}

const _: [Presence; 3] = [Presence::Changed, Presence::Added, Presence::Removed];
const _: [ChainState; 3] = [
    ChainState::Intact,
    ChainState::Broken,
    ChainState::Incompatible,
];
const _: [Severity; 3] = [Severity::Note, Severity::Warning, Severity::Error];
const _: [fn(String) -> Error; 3] = [Error::Usage, Error::Linker, Error::DoesNotLink];
const _: fn(Box<Report>) -> Error = Error::Rejected;
const _: fn(i32) -> DropIn = DropIn::Exit;

fn rendered(render: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> String {
    let mut out = Vec::new();
    render(&mut out).unwrap();
    String::from_utf8(out).unwrap()
}

#[test]
fn rules_keep_their_names() {
    for (rule, name) in [
        (Rule::UnderAllocated, "under-allocated"),
        (Rule::OverLimit, "over-limit"),
        (Rule::LaunchBound, "launch-bound"),
        (Rule::UndefinedCallee, "undefined-callee"),
        (Rule::WaveMismatch, "wave-mismatch"),
        (Rule::LdsConflict, "lds-conflict"),
        (Rule::OverBudget, "over-budget"),
        (Rule::StackLimit, "stack-limit"),
        (Rule::UnknownFrame, "unknown-frame"),
        (Rule::StackCapped, "stack-capped"),
        (Rule::AssumedStack, "assumed-stack"),
        (Rule::NoteMismatch, "note-mismatch"),
        (Rule::DuplicateNote, "duplicate-note"),
        (Rule::NoteConflict, "note-conflict"),
        (Rule::Undecoded, "undecoded"),
        (Rule::SourcesDisagree, "sources-disagree"),
        (Rule::Manifest, "manifest"),
        (Rule::Expression, "expression"),
        (Rule::Linker, "linker"),
        (Rule::Recursion, "recursion"),
        (Rule::NotTightened, "not-tightened"),
    ] {
        assert_eq!(rule.name(), name);
        assert!(Rule::ALL.contains(&rule));
    }
}

#[test]
fn reads_and_renders() -> Result<(), Error> {
    let done = Arc::new(AtomicU64::new(0));
    let seen = Arc::clone(&done);
    let mut options = Options::default();
    options.budget.max_vgprs = Some(1);
    options.progress = Some(Arc::new(move |bytes, _| {
        _ = seen.fetch_max(bytes, Ordering::Relaxed)
    }));
    let checked: Report = kdlink::check(&OBJECTS, &options)?;
    assert!(checked.has_errors() && checked.has_denied());
    assert!(
        checked
            .findings()
            .any(|(_, finding)| finding.rule == Rule::UnderAllocated)
    );
    kdlink::check(&["tests/released/stored/kept-facts.hsaco"], &options)?;
    assert!(done.load(Ordering::Relaxed) > 0);

    let options = Options::default();
    let report = kdlink::report(&OBJECTS, &options)?;
    let explained = kdlink::explain(&OBJECTS, &options)?;
    let why = kdlink::why(&OBJECTS, "denoise", &options)?;
    let pressure: Pressure = kdlink::pressure(&OBJECTS, "denoise", &options)?;
    for text in [
        rendered(|out| render::listing(&report, true, out)),
        rendered(|out| render::findings(&checked, true, out)),
        rendered(|out| render::diagnostics(&checked, true, out)),
        rendered(|out| render::markdown(&report, true, out)),
        rendered(|out| render::csv(&report, out)),
        rendered(|out| render::json(&report, out)),
        rendered(|out| render::sarif(&checked, out)),
        rendered(|out| render::html(&explained, out)),
        rendered(|out| render::dot(&explained, out)),
        rendered(|out| render::why(&why, out)),
        rendered(|out| render::pressure(&pressure, out)),
    ] {
        assert!(text.contains("denoise"), "{text}");
    }

    let error = kdlink::check(&["missing"], &options).unwrap_err();
    assert!(!error.blames_program());
    assert!(
        matches!(error, Error::File { path, cause, .. } if path == "missing" && !cause.is_empty())
    );
    Ok(())
}

#[test]
fn links_patches_compares_and_extracts() -> Result<(), Error> {
    let (folder, options) = (tempfile::tempdir().unwrap(), Options::default());
    let [linked, again, patched] = ["a", "b", "c"].map(|name| folder.path().join(name));
    let report = kdlink::link(&OBJECTS, &linked, &LinkOptions::default(), &options)?;
    assert!(rendered(|out| render::changes(&report, out)).contains("denoise"));
    assert!(!kdlink::patch(&linked, &patched, &options)?.has_errors());

    let mut arguments = Vec::from_iter(OBJECTS.map(OsString::from));
    arguments.extend(["-shared".into(), "-o".into(), again.clone().into()]);
    let DropIn::Linked {
        report, verbose, ..
    } = kdlink::ld(None::<&OsStr>, &arguments)?
    else {
        panic!("lld was left to link alone");
    };
    assert!(!report.has_errors() && !verbose);

    let diff: Diff = kdlink::diff(&again, &patched, &options)?;
    assert!(!diff.has_regressions() && diff.unchanged > 0);
    assert_ne!(rendered(|out| render::diff(&diff, true, out)), "");
    assert_ne!(rendered(|out| render::diff_markdown(&diff, true, out)), "");

    let extraction: Extraction = kdlink::extract(&[&linked], None::<&Path>, &options)?;
    assert!(rendered(|out| render::extraction(&extraction, out)).contains("gfx"));
    Ok(())
}

#[test]
fn flattens() -> Result<(), Error> {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("flat.s");
    for destination in [
        Destination::Nowhere,
        Destination::File(&file),
        Destination::Folder(folder.path()),
    ] {
        let flattened: Flattened =
            kdlink::flatten(&["tests/data/cycles.s"], destination, &Options::default())?;
        let text = rendered(|out| render::symbols(&flattened, out));
        assert!(text.contains(&flattened.symbols[0].0));
    }
    assert!(file.exists() && folder.path().join("cycles.s").exists());
    Ok(())
}
