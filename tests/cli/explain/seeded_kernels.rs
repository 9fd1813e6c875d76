//! Seeded HIP kernels that keep many values of mixed widths live.

use fastrand::Rng;

/// The macros are as in HIP's headers, which take long to parse.
pub const PRELUDE: &str = "\
typedef float f2 __attribute__((ext_vector_type(2)));
typedef float f3 __attribute__((ext_vector_type(3)));
typedef float f4 __attribute__((ext_vector_type(4)));
typedef double d2 __attribute__((ext_vector_type(2)));
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __launch_bounds__(threads) __attribute__((amdgpu_flat_work_group_size(1, threads)))
#define IN(type, at) ((const type *)in)[at]
#define OUT(type, at) ((type *)out)[at]
";

/// Each type, with the registers that it takes.
const TYPES: [(&str, u32); 8] = [
    ("float", 1),
    ("unsigned", 1),
    ("double", 2),
    ("long", 2),
    ("f2", 2),
    ("f3", 3),
    ("f4", 4),
    ("d2", 4),
];

#[derive(Clone)]
pub struct Seeded {
    pub name: String,
    /// The most threads in a group.
    pub bound: u64,
    /// A line to put before the kernel.
    pub attribute: String,
    body: String,
}

impl Seeded {
    /// A kernel that carries about so many `registers` round a loop, and needs more inside it.
    pub fn new(name: String, bound: u64, registers: u32, gpu: &str, random: &mut Rng) -> Self {
        // Most kernels compute in 32 bits, and the others mix all widths.
        let types = &TYPES[..if random.u32(..3) == 0 { TYPES.len() } else { 2 }];
        let palette =
            Vec::from_iter((0..random.usize(1..=4)).map(|_| types[random.usize(..types.len())]));
        let (mut values, mut taken) = (Vec::new(), 0);
        while taken < registers {
            let (name, width) = palette[random.usize(..palette.len())];
            values.push(name);
            taken += width;
        }
        let mut body = String::from("  unsigned t = __builtin_amdgcn_workitem_id_x();\n");
        for (index, name) in values.iter().enumerate() {
            body += &format!("  {name} a{index} = IN({name}, t + {index} * 16);\n");
        }
        let shares = random.u32(..4) == 0;
        if shares {
            body += &format!("  __shared__ float tile[{}];\n", 256 << random.u32(..5));
        }
        body += "#pragma nounroll\n  for (int i = 0; i < n; i++, in += n) {\n";
        if shares {
            body +=
                "    tile[t] = IN(float, t); __builtin_amdgcn_s_barrier(); a0 += tile[t ^ i];\n";
        }
        let multiplies_matrices = gpu.starts_with("gfx9") && random.bool();
        let (loads, branches) = (random.u32(1..=6), random.u32(..=2));
        for (index, &name) in values.iter().enumerate() {
            let peers = (0..values.len()).filter(|&other| values[other] == name);
            let peer = random.choice(Vec::from_iter(peers)).unwrap();
            let operand = if random.u32(..10) < loads {
                format!("IN({name}, t + {})", random.u32(..64) * 16)
            } else {
                format!("a{peer}")
            };
            let update = match name {
                "f4" if multiplies_matrices => format!(
                    "a{index} = __builtin_amdgcn_mfma_f32_16x16x4f32(IN(float, t + {index}), IN(float, t), a{index}, 0, 0, 0);"
                ),
                "unsigned" | "long" => {
                    format!("a{index} = (a{index} >> 3) + ({operand} ^ a{peer} << 1);")
                }
                _ => format!("a{index} = a{index} * a{peer} + {operand};"),
            };
            if random.u32(..24) < branches {
                body += &format!(
                    "    if (IN(int, t + {index}) > i) {{ {update} OUT({name}, t) = a{index}; }}\n"
                );
            } else {
                body += &format!("    {update}\n");
            }
        }
        body += "  }\n";
        for (index, name) in values.iter().enumerate() {
            body += &format!("  OUT({name}, t + {index} * 1024) = a{index};\n");
        }
        Self {
            name,
            bound,
            attribute: String::new(),
            body,
        }
    }

    /// Gives it an array that stays in scratch. The last elements are also reached at constant offsets, as spills are.
    pub fn add_array(&mut self, words: u32) {
        let last = words - 1;
        self.body = format!(
            "  int table[{words}];\n  table[{last}] = n, table[{last} - 1] = IN(int, 1);\n  \
             for (int i = 0; i < n; i++) table[IN(int, i)] = i;\n{}  \
             OUT(int, 7) = table[IN(int, 9)] + table[{last}] * table[{last} - 1];\n",
            self.body
        );
    }

    /// Makes this call in each trip of its loop.
    pub fn add_call(&mut self, call: &str) {
        let head = "i++, in += n) {\n";
        self.body = self.body.replacen(head, &format!("{head}    {call};\n"), 1);
    }

    /// The same code as a function, and a kernel that calls it, whose name has `_kernel` added.
    pub fn source_as_callee(&self) -> String {
        let Self {
            name, bound, body, ..
        } = self;
        let parameters = "const char *__restrict in, char *__restrict out, int n";
        format!(
            "extern \"C\" __attribute__((device, noinline)) void {name}({parameters}) {{\n{body}}}\n\
             extern \"C\" __global__ __launch_bounds__({bound}) void {name}_kernel({parameters}) {{ {name}(in, out, n); }}\n"
        )
    }

    pub fn source(&self) -> String {
        let Self {
            name,
            bound,
            attribute,
            body,
        } = self;
        format!(
            "extern \"C\" __global__ __launch_bounds__({bound}) {attribute}\n\
             void {name}(const char *__restrict in, char *__restrict out, int n) {{\n{body}}}\n"
        )
    }
}
