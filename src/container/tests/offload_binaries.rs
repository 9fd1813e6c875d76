//! Offload binaries, checked against the packagers of LLVM 19 and 22 and the library of 23.

use needs::needs;

use super::*;

const PACKAGERS: [&str; 2] = ["clang-offload-packager-19", "llvm-offload-binary-22"];

/// A binary for gfx90a and then one for gfx942.
pub(super) fn packaged(folder: &Folder, packager: &str, objects: &[Vec<u8>; 2]) -> Vec<u8> {
    folder.write("1.o", &objects[0]);
    folder.write("2.o", &objects[1]);
    folder.run(&format!(
        "{packager} -o packed --image=file=1.o,triple=amdgcn-amd-amdhsa,arch=gfx90a,kind=openmp \
         --image=file=2.o,triple=amdgcn-amd-amdhsa,arch=gfx942,kind=hip"
    ));
    folder.read("packed")
}

#[needs(llvm)]
fn what_a_packager_writes_is_read_and_what_is_rewritten_it_reads() {
    let folder = Folder::new();
    let objects = [code(1, 301), code(2, 400)];
    for packager in PACKAGERS {
        let file = packaged(&folder, packager, &objects);
        assert_eq!(identify(&file), Some(Kind::OffloadBinary));
        assert_eq!(contents(&file).unwrap(), objects);
        assert_eq!(
            listing(&file),
            [
                "bundle 0, openmp-amdgcn-amd-amdhsa--gfx90a: CodeObject",
                "bundle 1, hip-amdgcn-amd-amdhsa--gfx942: CodeObject",
            ]
        );
        for size in [64, 5003] {
            folder.write("new", replaced(&file, 0, &code(3, size)).unwrap());
            folder.run(&format!(
                "{packager} new --image=file=a,arch=gfx90a --image=file=b,arch=gfx942"
            ));
            assert_eq!(
                [folder.read("a"), folder.read("b")],
                [code(3, size), code(2, 400)]
            );
        }
    }
}

#[needs(llvm)]
fn version_2_holds_several_images_and_is_rewritten_as_llvm_would_write_it() {
    let folder = Folder::new();
    let library = tools::locate(tools::groups::LLVM_23_LIBRARY);
    let flags = folder.run("llvm-config-22 --cxxflags");
    folder.write("v2.cpp", include_str!("offload_v2.cpp"));
    let mut compile = folder.command(&format!(
        "clang++-22 {flags} v2.cpp -o v2 -Wl,--allow-shlib-undefined"
    ));
    tools::run(
        compile
            .arg(&library)
            .arg("-rpath")
            .arg(library.parent().unwrap()),
    );
    let written = |first: &[u8]| {
        folder.write("1.o", first);
        folder.write("2.o", code(2, 400));
        let mut writer = Command::new(folder.path("v2"));
        tools::run(
            writer
                .current_dir(&folder.0)
                .args(["out", "gfx90a", "1.o", "gfx942", "2.o"]),
        );
        folder.read("out")
    };
    let file = written(&code(1, 304));
    assert_eq!(file[4], 2);
    assert_eq!(contents(&file).unwrap(), [code(1, 304), code(2, 400)]);
    assert_eq!(
        listing(&file)[1],
        "bundle 0, openmp-amdgcn-amd-amdhsa--gfx942: CodeObject"
    );
    assert!(replaced(&file, 0, &code(3, 5000)).unwrap() == written(&code(3, 5000)));
}

#[needs(llvm)]
fn an_image_in_a_linked_openmp_program_keeps_its_place_and_cannot_grow() {
    let folder = Folder::new();
    folder.write(
        "f.c",
        "int f(int x) {\n#pragma omp target map(x)\nx++;\nreturn x; }",
    );
    folder.run(
        "clang-22 -fopenmp --offload-arch=gfx942 -nogpulib -nogpuinc -fPIC -shared -nostdlib f.c \
         -Xoffload-linker --unresolved-symbols=ignore-all -o lib.so",
    );
    let library = folder.read("lib.so");
    assert_eq!(
        listing(&library),
        ["bundle 0, openmp-amdgcn-amd-amdhsa--gfx942: CodeObject"]
    );
    let image = contents(&library).unwrap().remove(0);
    let start = library
        .windows(image.len())
        .position(|window| window == image)
        .unwrap();

    let mut expected = library.clone();
    expected[start..][..image.len()].copy_from_slice(&code(1, image.len()));
    assert!(replaced(&library, 0, &code(1, image.len())).unwrap() == expected);
    let grown = replaced(&library, 0, &code(1, image.len() + 1));
    assert!(matches!(grown, Err(ContainerError::NoRoom { .. })));
}
