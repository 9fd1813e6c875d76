//! Loads a code object with ROCr, the runtime under HIP, OpenCL and OpenMP, on a mock GPU.
//!
//! The runtime is the real one. `rocr/device.c` stands in for the driver, and `rocr/load.c` asks
//! the runtime about each kernel. Nothing executes.

use std::path::Path;

use crate::sandbox::Sandbox;
use crate::tools;

/// What ROCr tells its caller to allocate for a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sizes {
    pub scratch: u32,
    pub lds: u32,
    pub dynamic_stack: bool,
}

/// The sizes of each of `kernels`, or `None` for one that ROCr does not find in `file`.
/// A file that ROCr refuses fails the test.
#[track_caller]
pub fn load<const N: usize>(
    sandbox: &Sandbox,
    gpu: &str,
    file: &str,
    kernels: [&str; N],
) -> [Option<Sizes>; N] {
    let library = tools::locate(tools::groups::ROCR);
    let runtime = library.ancestors().nth(2).unwrap();
    if !sandbox.path("rocr/load").exists() {
        build(sandbox, runtime);
    }
    write_topology(sandbox, gpu);

    // Variables such as HSA_OVERRIDE_GFX_VERSION would change which GPU the runtime sees.
    let printed = tools::run(
        std::process::Command::new(sandbox.path("rocr/load"))
            .current_dir(sandbox.path(""))
            .env_clear()
            .env("LD_PRELOAD", "rocr/device.so")
            .env("MOCK_TOPOLOGY", "rocr/topology")
            .arg(file)
            .args(kernels.map(|kernel| format!("{kernel}.kd"))),
    );
    let sizes: Vec<_> = printed.lines().map(parse_sizes).collect();
    sizes.try_into().expect("a line for each kernel")
}

fn parse_sizes(line: &str) -> Option<Sizes> {
    let (scratch, lds, dynamic_stack) = serde_json::from_str::<Option<_>>(line).unwrap()?;
    Some(Sizes {
        scratch,
        lds,
        dynamic_stack,
    })
}

fn build(sandbox: &Sandbox, runtime: &Path) {
    sandbox.write("rocr/device.c", include_str!("rocr/device.c"));
    sandbox.write("rocr/load.c", include_str!("rocr/load.c"));
    // Linux's kfd_ioctl.h includes this header, which Debian 12 leaves out. ROCr comes with a copy.
    sandbox.write("rocr/drm/drm.h", "#include <libdrm/drm.h>\n");

    let gcc = |arguments: &str| {
        let mut gcc = sandbox.command("gcc");
        gcc.args(["-Wall", "-Irocr", "-idirafter"])
            .arg(runtime.join("include"))
            .args(arguments.split(' '));
        gcc
    };
    tools::run(&mut gcc("-shared -fPIC rocr/device.c -o rocr/device.so"));
    // The runtime needs a newer libstdc++ than the system's. It finds its own when it is loaded.
    tools::run(
        gcc("rocr/load.c -o rocr/load -Wl,--allow-shlib-undefined")
            .arg(runtime.join("lib/libhsa-runtime64.so"))
            .arg(format!("-Wl,-rpath,{}", runtime.join("lib").display())),
    );
}

/// The driver's number for a processor, such as 90010 for gfx90a. The last two characters of a name
/// are the minor version and the stepping, in hexadecimal.
fn target_version(gpu: &str) -> u32 {
    let digits = gpu.strip_prefix("gfx").unwrap();
    let (major, rest) = digits.split_at(digits.len() - 2);
    let rest = u32::from_str_radix(rest, 16).unwrap();
    major.parse::<u32>().unwrap() * 10_000 + rest / 16 * 100 + rest % 16
}

/// Writes what the driver shows in sysfs for one CPU and one GPU, joined by PCIe. Only the target
/// version decides whether a code object loads. The other figures need only be plausible.
fn write_topology(sandbox: &Sandbox, gpu: &str) {
    let write = |name: &str, properties: &str| {
        let lines = properties.replace(", ", "\n") + "\n";
        sandbox.write(&format!("rocr/topology/{name}"), lines);
    };
    write("generation_id", "1");
    write(
        "system_properties",
        "platform_oem 0, platform_id 0, platform_rev 0",
    );

    let cpu = "cpu_cores_count 1, simd_count 0, cpu_core_id_base 0";
    let gpu = format!(
        "cpu_cores_count 0, simd_count 8, gfx_target_version {}, vendor_id 4098, device_id 1, \
         simd_id_base 2147487744, max_waves_per_simd 8, lds_size_in_kb 64, wave_front_size 64, \
         array_count 1, simd_arrays_per_engine 1, cu_per_simd_array 2, simd_per_cu 4, \
         max_slots_scratch_cu 32, drm_render_minor 128, num_cp_queues 8, num_xcc 1, \
         capability 8192, fw_version 999, max_engine_clk_fcompute 1000",
        target_version(gpu)
    );
    // A `gpu_id` of 0 marks a CPU, and a `heap_type` of 0 the host's memory.
    for (node, peer, processor) in [(0, 1, cpu), (1, 0, &gpu)] {
        write(&format!("nodes/{node}/gpu_id"), &node.to_string());
        write(
            &format!("nodes/{node}/properties"),
            &format!("{processor}, mem_banks_count 1, caches_count 0, io_links_count 1"),
        );
        write(
            &format!("nodes/{node}/mem_banks/0/properties"),
            &format!("heap_type {node}, size_in_bytes {}", 8u64 << 30),
        );
        write(
            &format!("nodes/{node}/io_links/0/properties"),
            &format!("type 2, node_from {node}, node_to {peer}, weight 20, flags 1"),
        );
        for empty in ["caches", "p2p_links"] {
            let folder = format!("rocr/topology/nodes/{node}/{empty}");
            std::fs::create_dir_all(sandbox.path(&folder)).unwrap();
        }
    }
}
