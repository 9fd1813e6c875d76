//! Host files from clang and lld.

use std::ops::Range;

use needs::needs;

use super::bundles::{two_targets, unbundled};
use super::*;

const HIP: &str =
    "-x hip --offload-arch=gfx90a:xnack+ --offload-arch=gfx942 -nogpulib -nogpuinc -O1 -c k.hip";
const KERNEL: &str = r#"
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, __SIZE_TYPE__, void *);
__attribute__((global)) void NAME(int *p) { *p = 1; }
"#;

fn with_kernel() -> Folder {
    let folder = Folder::new();
    folder.write("k.hip", KERNEL);
    folder
}

/// Each entry's processor and content, sorted within its part.
fn summary(file: &[u8]) -> Vec<String> {
    let mut lines = Vec::new();
    for part in parts(file).unwrap() {
        let first = lines.len();
        for entry in part.open().unwrap().entries() {
            lines.push(format!(
                "{} {:?}",
                entry.origin.processor().unwrap(),
                entry.content()
            ));
        }
        lines[first..].sort();
    }
    lines
}

const BOTH: [&str; 2] = ["gfx90a CodeObject", "gfx942 CodeObject"];

pub(super) fn section(file: &[u8], name: &str) -> Range<usize> {
    let elf = goblin::elf::Elf::parse(file).unwrap();
    let mut headers = elf.section_headers.iter();
    let header = headers.find(|header| elf.shdr_strtab.get_at(header.sh_name) == Some(name));
    header.unwrap().file_range().unwrap()
}

/// A host object whose `.hip_fatbin` is `fat`.
pub(super) fn embedded(folder: &Folder, fat: &[u8]) -> Vec<u8> {
    folder.write("fat", fat);
    folder.write(
        "fat.s",
        ".section .hip_fatbin,\"a\"\n.p2align 12\n.incbin \"fat\"\n",
    );
    folder.run("clang-22 --target=x86_64-linux-gnu -c fat.s");
    folder.read("fat.o")
}

#[needs(llvm)]
fn a_library_changes_only_inside_its_section_and_bundles_keep_their_starts() {
    let folder = with_kernel();
    folder.run(&format!("clang-22 {HIP} -fPIC -DNAME=a -o a.o"));
    folder.run(&format!(
        "clang-22 {HIP} -fPIC -DNAME=b --offload-compress -o b.o"
    ));
    folder.run(&format!("clang-22 {HIP} -fPIC -DNAME=c -o c.o"));
    folder.run("ld.lld-22 -shared a.o b.o c.o -o lib.so");
    let library = folder.read("lib.so");
    assert_eq!(identify(&library), Some(Kind::HostFile));
    assert_eq!(summary(&library), BOTH.repeat(3));
    let archive = write_archive(&["a.o", "b.o"].map(|name| (name, folder.read(name))));
    assert_eq!(summary(&archive), BOTH.repeat(2));

    let fat = section(&library, ".hip_fatbin");
    let starts = |file| {
        parts(file)
            .unwrap()
            .iter()
            .map(|part| part.start)
            .collect::<Vec<_>>()
    };
    let old = contents(&library).unwrap();
    for which in 0..6 {
        let mut expected = old.clone();
        expected[which].extend(code(1, 2000));
        let new = replaced(&library, which, &expected[which]).unwrap();
        assert!(new[..fat.start] == library[..fat.start] && new[fat.end..] == library[fat.end..]);
        let found = parts(&new).unwrap();
        assert_eq!(
            found.iter().map(|part| part.start).collect::<Vec<_>>(),
            starts(&library)
        );
        let theirs = unbundled(&folder, "clang-offload-bundler-22", found[which / 2].bytes);
        assert!(theirs == expected[which & !1..][..2]);

        let error = replaced(&library, which, &code(1, 40_000)).unwrap_err();
        assert!(
            error.to_string().contains("before the host link"),
            "{error}"
        );
    }
}

#[needs(llvm)]
fn alignment_is_given_up_only_when_nothing_else_fits() {
    let folder = Folder::new();
    let host = embedded(&folder, &two_targets(&code(1, 3000), &code(2, 3000), false));
    let offsets = |size| {
        let new = replaced(&host, 0, &code(3, size))?;
        let table = bundle::read(&new[section(&new, ".hip_fatbin")])?;
        Ok(table.filled().map(|range| range.start).collect::<Vec<_>>())
    };
    assert_eq!(offsets(4096), Ok(vec![4096, 8192]));
    assert_eq!(offsets(4097), Ok(vec![208, 4312]));
    assert_eq!(offsets(7984), Ok(vec![208, 8192]));
    assert_eq!(
        offsets(7985),
        Err(ContainerError::NoRoom {
            needed: 11200,
            room: 11192
        })
    );
}

#[needs(llvm)]
fn a_bundle_with_no_padding_is_compressed_harder() {
    let folder = Folder::new();
    let mut random = fastrand::Rng::with_seed(1);
    let words: Vec<_> = (0..300).map(|seed| code(seed, 24)[8..].to_vec()).collect();
    let mut object = code(1, 64);
    for _ in 0..5000 {
        object.extend(&words[random.usize(..300)][..random.usize(4..16)]);
    }
    let fat = write_bundle(&[("gfx942", &object)], &[], true).unwrap();
    let host = embedded(&folder, &fat);
    object.extend(code(2, 200));
    assert!(
        write_bundle(&[("gfx942", &object)], &[], true)
            .unwrap()
            .len()
            > fat.len()
    );
    assert_eq!(replaced(&host, 0, &object).unwrap().len(), host.len());
}

#[needs(llvm)]
fn windows_objects_and_libraries_are_read_and_rewritten() {
    let folder = with_kernel();
    for name in ["a", "b"] {
        folder.run(&format!(
            "clang-22 --target=x86_64-pc-windows-msvc {HIP} -DNAME={name} -o {name}.obj"
        ));
    }
    folder.run("lld-link-22 /dll /noentry /force:unresolved /out:lib.dll a.obj b.obj");
    for (name, bundles) in [("a.obj", 1), ("lib.dll", 2)] {
        let file = folder.read(name);
        assert_eq!(summary(&file), BOTH.repeat(bundles), "{name}");
        let grown = [contents(&file).unwrap().pop().unwrap(), code(1, 1000)].concat();
        assert_eq!(
            replaced(&file, 2 * bundles - 1, &grown).unwrap().len(),
            file.len()
        );
    }
}

#[needs(llvm)]
fn every_compiler_and_driver_is_read() {
    let folder = with_kernel();
    // LLVM 22 lends its lld, and to clang 23 its bundler too.
    let helpers = tools::find("ld.lld-22").canonicalize().unwrap();
    let helpers = helpers.parent().unwrap();
    let clang_23 = "clang-23 --no-default-config -fno-offload-lto";
    let bitcode = ["gfx90a Bitcode", "gfx942 Bitcode"];
    for (compiler, flags, expected) in [
        ("clang-19", "--offload-compress", BOTH),
        ("clang-19", "-fgpu-rdc", bitcode),
        ("clang-19", "-fgpu-rdc --offload-new-driver", bitcode),
        ("clang-22", "-fgpu-rdc --no-offload-new-driver", bitcode),
        ("clang-22", "-fgpu-rdc --offload-new-driver", bitcode),
        (clang_23, "--offload-compress", BOTH),
        (clang_23, "-fgpu-rdc", BOTH),
    ] {
        let mut command = folder.command(&format!("{compiler} {flags} {HIP} -o k.o"));
        if compiler == "clang-19" {
            // Its own bundler and packager come first.
            let own = tools::find("clang-offload-bundler-19")
                .canonicalize()
                .unwrap();
            command.arg("-B").arg(own.parent().unwrap());
        }
        tools::run(command.arg("-B").arg(helpers));
        assert_eq!(summary(&folder.read("k.o")), expected, "{compiler} {flags}");
    }
}

#[needs(llvm)]
fn an_entry_that_is_a_section_changes_in_place_or_not_at_all() {
    let folder = with_kernel();
    folder.run(&format!(
        "clang-22 {HIP} -fgpu-rdc --no-offload-new-driver -o k.o"
    ));
    let host = folder.read("k.o");
    let size = contents(&host).unwrap()[0].len();
    assert_eq!(
        replaced(&host, 0, &code(1, size)).unwrap().len(),
        host.len()
    );
    let refusal = ContainerError::NoRoom {
        needed: size + 1,
        room: size,
    };
    assert_eq!(replaced(&host, 0, &code(1, size + 1)), Err(refusal));
}

#[needs(llvm)]
fn files_without_gpu_code_have_no_parts() {
    let folder = Folder::new();
    embedded(&folder, &two_targets(&code(1, 64), &code(2, 64), false));
    folder.run("llvm-objcopy-22 --only-keep-debug fat.o debug");
    folder.run("llvm-objcopy-22 --remove-section=.hip_fatbin fat.o plain");
    for name in ["debug", "plain"] {
        assert_eq!(listing(&folder.read(name)), [""; 0]);
    }
}
