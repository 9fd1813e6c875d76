//! Runs a program under AMD's real runtimes, on a GPU that `rocr/device.c` mocks. No kernel executes.

use std::path::Path;
use std::process::Command;

use crate::sandbox::Sandbox;
use crate::tools;

const DRIVER: &str = "mock-gpu/device.so";

/// A command for `program` in the sandbox, to which the machine seems to have one `gpu`.
pub fn command(sandbox: &Sandbox, gpu: &str, program: &str) -> Command {
    if !sandbox.path(DRIVER).exists() {
        build_driver(sandbox);
    }
    write_topology(sandbox, gpu);
    let mut command = Command::new(sandbox.path(program));
    // Variables such as HSA_OVERRIDE_GFX_VERSION would change which GPU the runtime sees.
    command.current_dir(sandbox.path("")).env_clear();
    command.envs([
        ("LD_PRELOAD", DRIVER),
        ("MOCK_TOPOLOGY", "mock-gpu/topology"),
        // The mock has neither texture units nor copy engines.
        ("HSA_DISABLE_IMAGE", "1"),
        ("HSA_ENABLE_SDMA", "0"),
    ]);
    command
}

/// gcc in the sandbox, with ROCr's headers.
pub fn gcc(sandbox: &Sandbox) -> Command {
    let library = tools::locate(tools::groups::ROCR);
    let headers = library.ancestors().nth(2).unwrap().join("include");
    let mut gcc = sandbox.command("gcc");
    gcc.args(["-Wall", "-idirafter"]).arg(headers);
    gcc
}

/// The options that link a program with one of the runtimes.
pub fn link_options(library: &Path) -> [String; 3] {
    [
        library.display().to_string(),
        format!("-Wl,-rpath,{}", library.parent().unwrap().display()),
        // The runtimes need a newer libstdc++ than the system's, and find their own when they are loaded.
        "-Wl,--allow-shlib-undefined".to_owned(),
    ]
}

fn build_driver(sandbox: &Sandbox) {
    sandbox.write("mock-gpu/device.c", include_str!("rocr/device.c"));
    // Linux's kfd_ioctl.h includes this header, which Debian 12 leaves out. ROCr comes with a copy.
    sandbox.write("mock-gpu/drm/drm.h", "#include <libdrm/drm.h>\n");
    let arguments = "-Imock-gpu -shared -fPIC mock-gpu/device.c -o";
    tools::run(gcc(sandbox).args(arguments.split(' ')).arg(DRIVER));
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
        sandbox.write(&format!("mock-gpu/topology/{name}"), lines);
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
    // HIP refuses a GPU that has no cache.
    write(
        "nodes/1/caches/0/properties",
        "processor_id_low 2147487744, level 1, size 16, cache_line_size 64, type 9",
    );
    // A `gpu_id` of 0 marks a CPU, and a `heap_type` of 0 the host's memory.
    for (node, peer, processor) in [(0, 1, cpu), (1, 0, &gpu)] {
        write(&format!("nodes/{node}/gpu_id"), &node.to_string());
        write(
            &format!("nodes/{node}/properties"),
            &format!("{processor}, mem_banks_count 1, caches_count {node}, io_links_count 1"),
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
            let folder = format!("mock-gpu/topology/nodes/{node}/{empty}");
            std::fs::create_dir_all(sandbox.path(&folder)).unwrap();
        }
    }
}
