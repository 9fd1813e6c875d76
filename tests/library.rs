//! The library's entries for bytes, and its typed results.

use kdlink::report::{Field, Gpu, Limiter, Report, Rule};
use kdlink::{Error, LinkOptions, Options, bytes};

const OBJECTS: [&str; 3] = [
    "samples/objects/kernels.o",
    "samples/objects/filters.o",
    "samples/objects/tree.o",
];

/// The sample as kdlink links it, and with the descriptor and note that the compiler guessed.
struct Sample {
    right: Vec<u8>,
    wrong: Vec<u8>,
}

impl Sample {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out");
        let mut link = LinkOptions::default();
        link.keep_facts = true;
        kdlink::link(&OBJECTS, &path, &link, &Options::default()).unwrap();
        let right = std::fs::read(path).unwrap();

        // The low six bits of COMPUTE_PGM_RSRC1, at byte 48, count blocks of VGPRs.
        let elf = goblin::elf::Elf::parse(&right).unwrap();
        let mut symbols = elf.dynsyms.iter();
        let descriptor = symbols.find(|symbol| &elf.dynstrtab[symbol.st_name] == "denoise.kd");
        let descriptor = descriptor.unwrap();
        let section = &elf.section_headers[descriptor.st_shndx];
        let at = descriptor.st_value - section.sh_addr + section.sh_offset + 48;
        let mut wrong = right.clone();
        wrong[usize::try_from(at).unwrap()] &= !0x3f;
        Self { right, wrong }
    }
}

fn json(report: &Report) -> String {
    serde_json::to_string(report).unwrap()
}

#[test]
fn bytes_give_what_their_file_gives() {
    let (sample, options) = (Sample::new(), Options::default());
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("wrong");
    std::fs::write(&path, &sample.wrong).unwrap();
    let renamed = |mut report: Report| {
        report.code_objects[0].path = "<bytes>".into();
        json(&report)
    };
    assert_eq!(
        json(&bytes::check(&sample.wrong, &options).unwrap()),
        renamed(kdlink::check(&[&path], &options).unwrap())
    );
    assert_eq!(
        json(&bytes::report(&sample.wrong, &options).unwrap()),
        renamed(kdlink::report(&[&path], &options).unwrap())
    );
}

#[test]
fn a_finding_has_its_chain_and_figures_and_a_patch_mends_it() {
    let (sample, options) = (Sample::new(), Options::default());
    let report = bytes::check(&sample.wrong, &options).unwrap();
    let mut findings = report.findings().map(|(_, finding)| finding);
    let finding = findings
        .find(|finding| finding.rule == Rule::UnderAllocated)
        .unwrap();
    assert_eq!(finding.chain.first().unwrap(), "denoise");
    assert!(finding.chain.len() > 1 && finding.message.contains(finding.chain.last().unwrap()));
    let excess = finding.figures[0];
    assert_eq!(
        (excess.field, excess.needed, excess.available),
        (Field::Vgprs, 122, 8)
    );

    let patched = bytes::patch(&sample.wrong, &options).unwrap();
    assert!(patched.bytes == sample.right);
    let object = &patched.report.code_objects[0];
    assert_eq!(object.gpu().unwrap().processor(), "gfx942");
    let kernel = object
        .kernels
        .iter()
        .find(|kernel| kernel.name == "denoise")
        .unwrap();
    assert_eq!(kernel.changes[0].kind(), Some(Field::Vgprs));
    assert_eq!(kernel.limiter(), Some(Limiter::Vgprs));
}

#[test]
fn options_are_typed_and_need_no_file() {
    let sample = Sample::new();
    let denying = Options::default().denying(Rule::Recursion);
    assert!(bytes::check(&sample.right, &denying).unwrap().has_denied());
    assert!(matches!(
        bytes::patch(&sample.right, &denying),
        Err(Error::Rejected(_))
    ));

    let has_dynamic_stack = |options: &Options| {
        let report = bytes::check(&sample.right, options).unwrap();
        let mut kernels = report.code_objects[0].kernels.iter();
        kernels.any(|kernel| kernel.required.dynamic_stack)
    };
    let mut bounded = Options::default();
    assert!(has_dynamic_stack(&bounded));
    bounded.manifest_text = Some("recursion: [{ through: sum_of, depth: 4 }]".into());
    assert!(!has_dynamic_stack(&bounded));

    let other = Options::default().with_target("gfx90a".parse().unwrap());
    let error = bytes::check(&sample.right, &other).unwrap_err();
    assert!(error.to_string().contains("gfx90a"), "{error}");
    assert!("gfx9999".parse::<Gpu>().is_err());
}

#[test]
fn bad_bytes_are_an_error_that_names_them() {
    let sample = Sample::new();
    for bad in [&[][..], b"plain text", &sample.right[..100]] {
        let options = Options::default();
        for result in [
            bytes::check(bad, &options).map(drop),
            bytes::patch(bad, &options).map(drop),
        ] {
            assert!(
                matches!(&result, Err(Error::File { path, .. }) if path == "<bytes>"),
                "{result:?}"
            );
        }
    }
}
