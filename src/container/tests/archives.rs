//! Archives, checked against llvm-ar, llvm-nm and lld.

use needs::needs;

use super::*;
use crate::container::archive::Member;

const NAMES: [&str; 3] = ["a.o", "a_name_too_long_for_a_header.o", "c.o"];

/// Three objects, which define `f0`, `f1` and `f2`.
fn with_objects() -> (Folder, Vec<Vec<u8>>) {
    let folder = Folder::new();
    for (number, name) in NAMES.iter().enumerate() {
        folder.write("f.c", format!("int f{number}(void) {{ return {number}; }}"));
        folder.run(&format!(
            "clang-22 --target=amdgcn-amd-amdhsa -mcpu=gfx942 -nogpulib -c f.c -o {name}"
        ));
    }
    let objects = NAMES.map(|name| folder.read(name)).to_vec();
    (folder, objects)
}

#[needs(llvm)]
fn members_change_size_and_the_index_follows_in_every_format() {
    let (folder, objects) = with_objects();
    let wide = "0";
    let narrow = "4294967296";
    for (format, threshold) in [
        ("gnu", narrow),
        ("gnu", wide),
        ("bsd", narrow),
        ("darwin", wide),
        ("coff", narrow),
    ] {
        let name = format!("{format}{threshold}.a");
        let mut ar = folder.command(&format!("llvm-ar-22 --format={format} rcs {name}"));
        tools::run(ar.args(NAMES).env("SYM64_THRESHOLD", threshold));
        let mut archive = folder.read(&name);
        let members = archive_members(&archive).unwrap();
        assert_eq!(
            members
                .iter()
                .map(|member| &member.name)
                .collect::<Vec<_>>(),
            NAMES
        );
        assert_eq!(members[2].data.unwrap(), objects[2]);

        let index = folder.run(&format!("llvm-nm-22 --print-armap {name}"));
        assert!(index.contains("f2 in c.o"), "{index}");
        for (which, growth) in [(0, 1001), (1, 4000), (2, 3), (0, 0)] {
            let new = [&objects[which], &vec![7; growth][..]].concat();
            archive = replaced(&archive, which, &new).unwrap();
            folder.write(&name, &archive);
            assert_eq!(
                folder.run(&format!("llvm-nm-22 --print-armap {name}")),
                index,
                "{name}"
            );
        }
    }
}

#[needs(llvm)]
fn a_thin_archive_gives_paths() {
    let (folder, _) = with_objects();
    std::fs::create_dir(folder.path("lib")).unwrap();
    folder.run("llvm-ar-22 rcs --thin lib/thin.a a.o c.o");
    let archive = folder.read("lib/thin.a");
    let found = parts(&archive).unwrap();
    let paths: Vec<_> = found.iter().map(|part| part.thin_path().unwrap()).collect();
    assert_eq!(paths, ["../a.o", "../c.o"].map(PathBuf::from));
    assert_eq!(
        archive_members(&archive).unwrap()[0],
        Member {
            name: "../a.o".into(),
            data: None
        }
    );
}

#[needs(llvm)]
fn lld_takes_only_what_it_needs_from_a_written_archive() {
    let (folder, mut objects) = with_objects();
    objects[0].push(0);
    let names = ["odd size.o", "dir/b.o", "odd size.o"];
    folder.write(
        "new.a",
        write_archive(&names.iter().zip(&objects).collect::<Vec<_>>()),
    );
    assert_eq!(
        folder.run("llvm-ar-22 t new.a").lines().collect::<Vec<_>>(),
        names
    );
    folder.run("ld.lld-22 -shared -m elf64_amdgpu -u f2 new.a -o out");
    let symbols = folder.run("llvm-nm-22 out");
    assert!(
        symbols.contains(" f2\n") && !symbols.contains(" f1\n"),
        "{symbols}"
    );
    assert_eq!(archive_members(&write_archive(&[("", ""); 0])).unwrap(), []);
}

#[test]
fn members_can_be_anything_and_grow_through_every_level() {
    let bundle = bundles::two_targets(&code(1, 301), &code(2, 301), true);
    let inner = write_archive(&[("fat", bundle), ("last.o", code(3, 101))]);
    let members = [
        ("inner.a", &inner[..]),
        ("lto.o", b"BC\xc0\xde.."),
        ("notes", b"text!"),
    ];
    let archive = write_archive(&members);
    assert_eq!(
        listing(&archive),
        [
            "member inner.a, member fat, bundle 0, hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+: CodeObject",
            "member inner.a, member fat, bundle 0, hipv4-amdgcn-amd-amdhsa--gfx942: CodeObject",
            "member inner.a, member last.o: CodeObject",
            "member lto.o: Bitcode",
            "member notes: Other",
        ]
    );
    for which in 0..5 {
        for size in [64, 101, 5000, 5001] {
            replaced(&archive, which, &code(4, size)).unwrap();
        }
    }
}
