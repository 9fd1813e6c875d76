//! Wheels, kpack archives, standard input, bundled objects, and putting a code object back.

use std::fs::File;

use needs::needs;
use rmpv::Value as Packed;
use serde_json::{Value, json};

use crate::containers::{GPUS, build, bundle, embed, vgprs_in};
use crate::sandbox::{Compiler, Run, Sandbox};

fn places(report: &Value) -> Vec<String> {
    let objects = report["code_objects"].as_array().unwrap().iter();
    let place = |object: &Value| {
        let path = object["path"].as_str().unwrap().rsplit('/').next().unwrap();
        format!("{path}: {}", object["origin"].as_str().unwrap_or_default())
    };
    objects.map(place).collect()
}

#[needs(llvm, python)]
fn reads_the_libraries_in_a_wheel() {
    let sandbox = &Sandbox::new();
    build(sandbox);
    bundle(sandbox, "stock", "fat", "--compress");
    embed(sandbox, "fat", "host");
    sandbox.write("pkg/lib.so", sandbox.read("host"));
    sandbox.write("pkg/bare.co", sandbox.read("gfx942/stock"));
    sandbox.write("pkg/__init__.py", "");
    sandbox.write("pure/__init__.py", "print()");
    sandbox.tool("python3 -m zipfile -c app.whl pkg");
    sandbox.tool("python3 -m zipfile -c pure.whl pure");

    let report = sandbox
        .kdlink("check app.whl --format json")
        .exits(1)
        .never_says("__init__")
        .json();
    assert_eq!(
        places(&report),
        [
            "app.whl: member pkg/bare.co",
            "app.whl: member pkg/lib.so, bundle 0, hipv4-amdgcn-amd-amdhsa--gfx942",
            "app.whl: member pkg/lib.so, bundle 0, hipv4-amdgcn-amd-amdhsa--gfx1100",
        ]
    );
    let unpacked = sandbox.kdlink("check pkg --format json").json();
    for index in 0..3 {
        assert_eq!(
            report["code_objects"][index]["kernels"],
            unpacked["code_objects"][index]["kernels"]
        );
    }
    sandbox
        .kdlink("report app.whl --format html")
        .exits(0)
        .says("\"peak\":");
    sandbox.kdlink("extract app.whl -o out").exits(0);
    assert_eq!(sandbox.path("out").read_dir().unwrap().count(), 3);
    sandbox
        .kdlink("check pure.whl app.whl")
        .exits(2)
        .says("pure.whl: there is no AMD GPU code");
    sandbox
        .kdlink("patch app.whl -o new.whl")
        .exits(2)
        .says("unpack");

    let wheel = sandbox.read("app.whl");
    let record = wheel
        .windows(11)
        .rposition(|name| name == b"pkg/bare.co")
        .unwrap()
        - 46;
    for (field, value, problem) in [
        (16, 1, "checksum"),
        (24, 100, "size"),
        (24, u32::MAX - 1, "past the limit"),
    ] {
        let mut damaged = wheel.clone();
        damaged[record + field..][..4].copy_from_slice(&value.to_le_bytes());
        sandbox.write("damaged.whl", damaged);
        sandbox
            .kdlink("check damaged.whl")
            .exits(2)
            .says("damaged.whl")
            .says(problem);
    }
    sandbox.write("cut.whl", &wheel[..wheel.len() / 2]);
    sandbox
        .kdlink("check cut.whl")
        .exits(2)
        .says("cut.whl: damaged zip file");
}

#[needs(llvm)]
fn reads_standard_input() {
    let sandbox = &Sandbox::new();
    build(sandbox);
    let piped = |line: &str, file: &str| {
        let mut command = sandbox.kdlink_command();
        Run::of(
            command
                .args(line.split(' '))
                .stdin(File::open(sandbox.path(file)).unwrap()),
        )
    };
    piped("check -", "gfx942/stock").exits(1).says("<stdin>");
    piped("check gfx942/kernel.o -", "gfx942/heavy.o")
        .exits(1)
        .says("under-allocated");
    piped("why - k", "gfx942/stock")
        .exits(0)
        .says("needs exactly 100");
    piped("pressure - f", "gfx942/stock").exits(0).says("v99");
    piped("patch - -o fixed", "gfx942/stock").exits(0);
    piped("diff gfx942/stock -", "fixed")
        .exits(0)
        .says("allocated");
    piped("check -", "fixed").exits(0);
    piped("extract - -o out", "fixed").exits(0);
    assert!(sandbox.read("out/stdin.gfx942.hsaco") == sandbox.read("fixed"));
    piped("check - -", "fixed").exits(2).says("only once");
    piped("patch --in-place -", "fixed").exits(2).says("-o");
    sandbox
        .kdlink("check -")
        .exits(2)
        .says("standard input is empty");
}

#[needs(llvm)]
fn bundled_objects_are_one_program() {
    let sandbox = &Sandbox::new();
    build(sandbox);
    bundle(sandbox, "kernel.o", "kernels.o", "");
    bundle(sandbox, "heavy.o", "heavies.o", "--compress");
    sandbox.tool("llvm-ar-22 qc bundled.a heavies.o");
    sandbox.tool("llvm-ar-22 qcT thin.a heavies.o");
    sandbox.tool("llvm-ar-22 qc whole.a kernels.o heavies.o");
    for inputs in [
        "kernels.o heavies.o",
        "bundled.a kernels.o",
        "kernels.o thin.a",
        "whole.a",
        "gfx942/heavy.o kernels.o gfx1100/heavy.o",
    ] {
        let run = sandbox.kdlink(&format!("check --format json {inputs}"));
        let report = run.exits(1).never_says("undefined-callee").json();
        let objects = report["code_objects"].as_array().unwrap().iter();
        let needs = objects.map(|it| json!([it["target"], it["kernels"][0]["required"]["vgprs"]]));
        assert_eq!(
            Vec::from_iter(needs),
            GPUS.map(|gpu| json!([gpu, 100])),
            "{inputs}"
        );
    }
    // By itself, one is only a part of some program.
    sandbox
        .kdlink("check kernels.o")
        .exits(0)
        .says("undefined-callee");
}

fn pack(value: &Value) -> Packed {
    match value {
        Value::Object(map) => Packed::Map(
            map.iter()
                .map(|(key, value)| (key.as_str().into(), pack(value)))
                .collect(),
        ),
        Value::Array(items) => items.iter().map(pack).collect(),
        Value::String(text) => text.as_str().into(),
        number => number.as_u64().unwrap().into(),
    }
}

fn message(value: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    rmpv::encode::write_value(&mut bytes, &pack(value)).unwrap();
    bytes
}

/// An archive with `code` for `libapp.so` and for `libapp.so.other`.
fn kpack(gpu: &str, code: &[u8], compress: bool) -> Vec<u8> {
    let mut bytes = [&b"KPAK\x01"[..], &[0; 59]].concat();
    let entry =
        |ordinal| json!({gpu: {"type": "hsaco", "ordinal": ordinal, "original_size": code.len()}});
    let mut table = json!({"gfx_arches": [gpu], "toc": {"lib/libapp.so#0": entry(0), "lib/libapp.so.other#0": entry(1)}});
    if compress {
        let frame = zstd::bulk::compress(code, 3).unwrap();
        bytes.extend(2u32.to_le_bytes());
        bytes.extend(
            [&(frame.len() as u32).to_le_bytes()[..], &frame]
                .concat()
                .repeat(2),
        );
        (table["compression_scheme"], table["zstd_offset"]) = (json!("zstd-per-kernel"), json!(64));
    } else {
        bytes.extend(code.repeat(2));
        let blobs =
            [64, 64 + code.len()].map(|offset| json!({"offset": offset, "size": code.len()}));
        (table["compression_scheme"], table["blobs"]) = (json!("none"), json!(blobs));
    }
    let offset = bytes.len() as u64;
    bytes[8..16].copy_from_slice(&offset.to_le_bytes());
    [bytes, message(&table)].concat()
}

#[needs(llvm)]
fn a_library_finds_its_kpack_archives_or_names_them() {
    let sandbox = &Sandbox::new();
    build(sandbox);
    let paths = ["../.kpack/app_@GFXARCH@.kpack"];
    sandbox.write(
        "ref",
        message(&json!({"kernel_name": "lib/libapp.so", "kpack_search_paths": paths})),
    );
    sandbox.write("app.s", ".section .hip_fatbin,\"a\",@nobits\n.zero 4096\n.section .rocm_kpack_ref,\"a\"\n.incbin \"ref\"\n");
    sandbox.write("root/lib/README", "");
    sandbox.tool("clang-22 -shared -nostdlib app.s -o root/lib/libapp.so");
    sandbox
        .kdlink("check root/lib/libapp.so")
        .exits(2)
        .says(paths[0])
        .says("not found");
    sandbox
        .kdlink("check root")
        .exits(2)
        .never_says("nothing wrong");

    for (gpu, compress) in GPUS.into_iter().zip([true, false]) {
        let code = sandbox.read(&format!("{gpu}/stock"));
        sandbox.write(
            &format!("root/.kpack/app_{gpu}.kpack"),
            kpack(gpu, &code, compress),
        );
    }
    let found = |inputs: &str| {
        places(
            &sandbox
                .kdlink(&format!("check --format json {inputs}"))
                .exits(1)
                .json(),
        )
    };
    let own = ["gfx1100", "gfx942"].map(|gpu| {
        format!("app_{gpu}.kpack: member lib/libapp.so#0, hipv4-amdgcn-amd-amdhsa--{gpu}")
    });
    assert_eq!(found("root/lib/libapp.so"), own);
    assert_eq!(found("root/lib"), own);
    assert_eq!(found("root/lib/libapp.so --target gfx942"), own[1..]);
    assert_eq!(found("root/.kpack/app_gfx942.kpack").len(), 2);
    sandbox.write("moved.so", sandbox.read("root/lib/libapp.so"));
    assert_eq!(found("moved.so root/.kpack").len(), 4);
    assert_eq!(found("root").len(), 4, "nothing is read twice");
    sandbox
        .kdlink("patch root/lib/libapp.so -o new")
        .exits(2)
        .says("kpack");

    let whole = sandbox.read("root/.kpack/app_gfx942.kpack");
    sandbox.write("root/.kpack/app_gfx942.kpack", &whole[..whole.len() - 9]);
    sandbox
        .kdlink("check root/lib/libapp.so")
        .exits(2)
        .says("app_gfx942.kpack: damaged");
}

/// Links `GPU/new`, whose callee takes 60 VGPRs.
fn link_another(sandbox: &Sandbox, gpu: &str, kernel: &str) {
    sandbox.write(
        "light.c",
        r#"void f(void) { __asm__ volatile("v_mov_b32 v59, 0" ::: "v59"); }"#,
    );
    sandbox.compile(Compiler::Clang22, gpu, "light.c", "");
    sandbox.compile(
        Compiler::Clang22,
        gpu,
        &format!("{gpu}/kernel.c"),
        &format!("-Dk={kernel}"),
    );
    sandbox.lld(&format!("{gpu}/kernel.o light.o -o {gpu}/new"))
}

#[needs(llvm, comgr)]
fn puts_a_changed_code_object_back_and_corrects_it() {
    let sandbox = &Sandbox::new();
    build(sandbox);
    link_another(sandbox, "gfx1100", "k");
    for flags in ["--compress", ""] {
        bundle(sandbox, "stock", "fat", flags);
        sandbox
            .kdlink("patch fat --replace gfx1100/new -o changed")
            .exits(0);
        assert_eq!(vgprs_in(sandbox, "changed"), ["100", "60"]);
    }
    embed(sandbox, "fat", "host");
    sandbox
        .kdlink("patch --in-place host --replace gfx1100/new")
        .exits(0);
    sandbox
        .kdlink("why host k --target gfx1100")
        .says("needs exactly 60");

    // Where kernels do not tell which one is meant, the name from `extract` does.
    sandbox.write("twice", sandbox.read("fat").repeat(2));
    sandbox
        .kdlink("patch twice --replace gfx1100/new -o out")
        .exits(2)
        .says("any of 2");
    let listing = sandbox
        .kdlink("extract twice -o unpacked --format json")
        .json();
    let last = listing["code_objects"][3]["output"].as_str().unwrap();
    sandbox.write(last, sandbox.read("gfx1100/new"));
    sandbox
        .kdlink(&format!("patch twice --replace {last} -o out"))
        .exits(0);
    let report = sandbox.kdlink("check out --format json").json();
    let needs =
        [1, 3].map(|index| &report["code_objects"][index]["kernels"][0]["required"]["vgprs"]);
    assert_eq!(needs, [100, 60]);

    link_another(sandbox, "gfx942", "renamed");
    sandbox
        .kdlink("patch fat --replace gfx942/new -o bad")
        .exits(2)
        .says("lacks `k`");
    sandbox
        .kdlink("patch gfx942/stock --replace gfx1100/new -o bad")
        .exits(2)
        .says("has its target");
    assert!(!sandbox.path("bad").exists());
}
