// A kernel with no resource symbols and few directives, whose callee recurses.
	.amdgcn_target "amdgcn-amd-amdhsa--gfx90a"
	.amdhsa_code_object_version 5
	.set counter, 1
	.set counter, counter + 1
	.text
	.globl	entry
	.p2align 8
	.type	entry,@function
entry:	s_getpc_b64 s[4:5]
	s_add_u32 s4, s4, other_name@rel32@lo+4
	s_addc_u32 s5, s5, other_name@rel32@hi+12
	v_writelane_b32 v1, s4, 0
	v_writelane_b32 v1, s5, 1
again:	v_readlane_b32 s6, v1, 0	/* the address, after a spill */
	v_readlane_b32 s7, v1, 1
	s_swappc_b64 s[30:31], s[6:7]
	s_cbranch_scc1 again
	s_endpgm

	.type	worker,@function
worker:	v_mov_b32 v60, 0
	v_accvgpr_write_b32 a9, v60
	s_call_b64 s[30:31], worker
	s_setpc_b64 s[30:31]
	.set other_name, worker
	.set worker.num_vgpr, 61
	.set worker.num_agpr, 10
	.set worker.numbered_sgpr, 32 + counter
	.set worker.private_seg_size, 48
	.set worker.uses_vcc, 1

	.rodata
	.p2align 6
	.amdhsa_kernel entry
		.amdhsa_next_free_vgpr 0x2
		.amdhsa_next_free_sgpr 32
		.amdhsa_accum_offset 4
		.amdhsa_reserve_vcc 0
	.end_amdhsa_kernel

	.amdgpu_metadata
---
amdhsa.version: [1, 2]
amdhsa.kernels:
  - .symbol: entry.kd
    .name: entry
    .kernarg_segment_size: 0
    .kernarg_segment_align: 4
    .group_segment_fixed_size: 0
    .private_segment_fixed_size: 0
    .max_flat_workgroup_size: 256
    .wavefront_size: 64
    .sgpr_count: 38
    .vgpr_count: 2 # so far
...
	.end_amdgpu_metadata
