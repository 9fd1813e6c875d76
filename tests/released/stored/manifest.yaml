version: 1
target: gfx942
functions:
  render: { kernel: true, vgprs: 24, calls: [shade, trace], lds: 4096, workgroup_size: 256 }
  pick: { kernel: true, vgprs: 8, indirect: [on_*] }
  shade: { vgprs: "max(32, blend.num_vgpr + 4)", uses_flat_scratch: true }
  blend: { vgprs: 96, frame: 64, calls: [copy], dynamic_stack: false }
  copy: { vgprs: 100, agprs: 16, sgprs: 40, uses_vcc: true }
  trace: { frame: 100, calls: [trace, blend] }
  on_hit: &handler { vgprs: 40, frame: 16 }
  on_miss: { <<: *handler, frame: 32 }
recursion:
  - { through: trace, depth: 8 }
  - { through: absent, depth: 2, optional: true }
budgets:
  - { kernels: "r*", min_occupancy: 4, max_vgprs: 128, max_sgprs: 96, max_scratch: 512, max_lds: 8192 }
