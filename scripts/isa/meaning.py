"""What LLVM's operand data does not say, or says wrongly. docs/internals/decoder.md lists the corrections."""

import re

from forms import lookup

# The first match names an opcode's `Op` (src/isa/op.rs).
OPS = {
    "Branch": r"s_branch",
    "BranchIf": r"s_cbranch_(scc|vcc|exec|cdbg).*|s_subvector_loop_.*|s_cbranch_i_fork",
    "Call": r"s_call_[bi]64",
    "SwapPc": r"s_swappc_b64|s_swap_pc_i64",
    "SetPc": r"s_setpc_b64|s_set_pc_i64",
    "AddPc": r"s_add_pc_i64",
    "OtherJump": r"s_rfe_.*|s_cbranch_(g_fork|join)",
    "EndProgram": r"s_endpgm.*",
    "Trap": r"s_trap",
    "CodeEnd": r"s_code_end",
    "Nop": r"s_nop",
    "GetPc": r"s_getpc_b64|s_get_pc_i64",
    "SMov": r"s_mov_b(32|64)",
    "SMovK": r"s_movk_i32",
    "SAdd": r"s_add(_co)?_[iu]32",
    "SAddCarry": r"s_addc_u32|s_add_co_ci_u32",
    "SSub": r"s_sub(_co)?_[iu]32",
    "SSubBorrow": r"s_subb_u32|s_sub_co_ci_u32",
    "SAddK": r"s_addk(_co)?_i32",
    "SAdd64": r"s_add_nc_u64",
    "SSub64": r"s_sub_nc_u64",
    "SSext16": r"s_sext_i32_i16",
    "SAnd": r"s_and_b(32|64)",
    "SOr": r"s_or_b(32|64)",
    "SSelect": r"s_cselect_b(32|64)",
    "SaveExec": r"s_.*_(save|wr)exec_b(32|64)",
    "ScalarLoad": r"s_load_.*",
    "WriteLane": r"v_writelane_b32",
    "ReadLane": r"v_readlane_b32",
    "ReadFirstLane": r"v_readfirstlane_b32",
    "VMov": r"v_mov_b(32|64)",
    "AccMov": r"v_accvgpr_(read|write|mov)(_b32)?",
    "Scratch": r"(s_)?scratch_.*",
    "Buffer": r"t?buffer_(load|store|atomic)_.*",
    "Flat": r"flat_(load|store|atomic)_.*",
    "RelativeVgpr": r"v_movrel.*|v_swaprel_b32|s_set_gpr_idx_on",
    "RelativeSgpr": r"s_movrel.*",
    "SetVgprMsb": r"s_set_vgpr_msb",
    "Matrix": r"v_(mfma|smfmac|wmma|swmmac)_(?!ld_scale).*",
    "Dual": r"v_dual_.*",
}

NOT_LDS = r"ds_(nop|swizzle|b?permute|gws|ordered|(add|sub)_gs_reg).*"
LDS_BY_NAME = r".*_lds(_.*)?|lds_(direct|param)_load|ds_.*"
# The old value is an input, though LLVM shows no tie.
READS_DESTINATION = r"v_(dual_)?(mac|fmac|pk_fmac|dot\d+(c|acc))_.*|s_(addk|mulk)_.*|s_subvector_loop_.*|v_cvt_pkaccum_.*"
# Some bits or lanes, or on a condition all of them, keep their old value.
KEEPS_DESTINATION = (
    r"(ds|flat|global|scratch|t?buffer)_(read|load)_.*d16.*(?<!_xy)(?<!_xyz)(?<!_xyzw)"
    r"|s_cmovk?_.*|s_bitset[01]_.*|v_writelane_b32|v_(mad|fma)_mix(lo|hi)_.*|[sv]_movrel(d|sd).*"
    r"|(global|scratch)_load_block|v_permlanex?16_(var_)?b32|v_cvt_(scalef32_)?(pk|sr|sr_pk)_(fp8|bf8|fp4)_.*"
)
# Takes several passes, and writes early results before it has read all its sources.
CLOBBERS_EARLY = r"v_(wmma|swmmac)_.*|v_m?qsad_.*|v_cvt_scale(f32)?_(sr_)?(pk32|pk16|pk8|2xpk16)_.*"
SIZES = {"byte": 1, "short": 2, "dword": 4}


def op(name):
    return next((op for op, names in OPS.items() if re.fullmatch(names, name)), "Other")


def access_size(name):
    """The bytes that a load or store moves for each lane; 0 where its name does not tell."""
    if op(name) not in ("ScalarLoad", "Scratch", "Buffer", "Flat") or "format" in name:
        return 0
    if name.endswith("_block"):
        return 128
    if found := re.search(r"_[us]?(byte|short|dword)(?:x(\d+))?", name):
        return SIZES[found[1]] * int(found[2] or 1)
    if found := re.search(r"(?<!pk_add)_[biuf](\d+)$", name):
        return int(found[1]) // 8
    return 8 if name.endswith("_x2") else 4


def addresses_lds(gen, layout, name, form):
    if layout == "ds":
        gds = form.value >> (16 if gen < 10 else 17) & 1
        return not gds and not re.fullmatch(NOT_LDS, name)
    if re.fullmatch(LDS_BY_NAME, name):
        return True
    # Before gfx11 a mode bit sends a load to LDS, and the load then has no destination.
    is_load = layout in ("buffer", "flat") and "_load_" in name
    return is_load and not any(o.slot in ("dst", "data") for o in form.operands)


def correct(gen, layout, variant, name, form):
    """`form` as the hardware has it."""
    halves = name.split("::")
    operands = []
    for operand in form.operands:
        own_name = halves[-1] if operand.slot.startswith("y") else halves[0]
        operand = operand._replace(slot=_slot(layout, own_name, operand))
        if operand.slot in ("dst", "ydst", "data"):
            access = _destination(gen, layout, variant, own_name, form, operand)
            operand = operand._replace(access=access + "!" * _clobbers_early(gen, name, operand))
        if layout == "exp" and operand.kind == "v":
            operand = _exported(gen, operand)
        if operand.slot == "offset" and name.startswith("flat_") and gen < 12:
            operand = operand._replace(kind="u")
        if (
            operand.access == "r"
            and operand.kind[0] == "s"
            and _takes_literal(gen, layout, variant, form, operand)
        ):
            operand = operand._replace(access="l")
        operands.append(operand)
    traits = ("lds",) * addresses_lds(gen, layout, name, form)
    if op(name) == "VMov" and (variant or layout == "vop3"):
        # The marker of DPP or SDWA; else VOP3's abs, op_sel, clamp, omod and neg.
        modifiers = 0xFF << 32 * (layout == "vop3") if variant else 0x1F << 59 | 0xFF00
        traits += (f"mod={modifiers:x}",)
    return form._replace(operands=tuple(operands), traits=traits)


def _slot(layout, name, operand):
    if re.search(r"(fmamk|madmk)", name) and operand.slot.endswith("src1"):
        return operand.slot.replace("src1", "src2")  # the literal is the second factor
    if (
        operand.slot == "dst"
        and operand.access == "r"
        and not re.match(r".*movrels?d|s_subvector", name)
    ):
        return "data" if layout in ("smem", "flat") else "src0"
    return operand.slot


def _destination(gen, layout, variant, name, form, operand):
    access = operand.access[0]
    if re.fullmatch(READS_DESTINATION, name):
        return "x"
    if re.fullmatch(KEEPS_DESTINATION, name):
        return "p"
    if gen == 11 and re.match(r"v_wmma_b?f16_", name):
        return "p"  # one half of each register
    if access == "r" or operand.kind != "v":
        return access
    if (
        layout == "buffer"
        and access == "w"
        and form.value >> {11: 53, 12: 22}.get(int(gen), 55) & 1
    ):
        return "p"  # with tfe, a failed load writes only the status
    if variant == "dpp":
        all_lanes = form.value >> form.length * 8 - 8 == 0xFF
        access = "w" if all_lanes else "p"
    elif variant == "dpp8":
        access = "w"
    elif variant == "sdwa":
        access = "p" if form.value >> 43 & 3 == 2 else "w"
    writes_high_half = (
        layout == "vop3" and gen < 11 and form.value >> 14 & 1 and re.search(r"16$", name)
    )
    if access == "w" and (operand.half >= 0 or writes_high_half):
        return "p"
    return access


def _takes_literal(gen, layout, variant, form, operand):
    """LLVM reads a literal wherever a source has its code, and crashes where none can follow."""
    if operand.bits < 8:
        return operand.slot == "literal"
    is_plain_vop3 = layout in ("vop3", "vop3p", "vopd") and not variant and form.length == 8
    return form.length == 4 or gen >= 10 and is_plain_vop3


def _clobbers_early(gen, name, operand):
    if re.match(r"v_s?mfmac?_", name):
        return name.startswith("v_mfma") and int(operand.width) > 4
    return (
        bool(re.fullmatch(CLOBBERS_EARLY, name))
        or gen == 11
        and bool(re.match(r"v_mad_[iu]64_", name))
    )


def _exported(gen, operand):
    """An export reads only the registers that it enables; a compressed one packs two in each."""
    index = (operand.shift - 32) // 8

    def width(bits):
        if bits >> 10 & 1:
            return int(bits >> 2 * index & 3 != 0) if index < 2 else 0
        return bits >> index & 1

    return operand._replace(width=lookup([0, 1, 2, 3] + [10] * (gen < 11), width))
