//! Properties of the decoder that must hold for any input bytes.

use super::{
    DecodeError, Decoder, File, Footprint, Instruction, Scan, Slot, Uses, scalar_indices, tables,
};

/// The source codes that announce a DPP8, SDWA or DPP word.
const EXTENSION_MARKERS: [u8; 4] = [0xe9, 0xea, 0xf9, 0xfa];

/// The first two bytes choose the decoder, and the rest is code.
pub(crate) fn fuzz(bytes: &[u8]) {
    let [table, wave, code @ ..] = bytes else {
        return;
    };
    let (isa, ..) = tables::SOURCES[usize::from(*table) % tables::COUNT];
    let decoder = Decoder::new(isa, wave % 2 == 1);
    let scan = check_scan(decoder, code);
    for (offset, instruction) in decoder.instructions(code) {
        let Ok(instruction) = instruction else { break };
        let own = &code[offset..offset + instruction.len()];
        // `v_nop` and its like ignore their source field. If that field holds an extension marker, the word decodes
        // alone when an invalid extension follows, but is truncated when nothing follows. So that error is allowed.
        let may_go_on = own.len() == 4
            && EXTENSION_MARKERS.contains(&own[0])
            && instruction
                .registers()
                .all(|(_, operand)| operand.slot == Slot::Implicit);
        match decoder.decode(own) {
            Err(DecodeError::Truncated) if may_go_on => {}
            alone => assert_eq!(alone.map(|i| i.flow()), Ok(instruction.flow())),
        }
        let cut = decoder.decode(&own[..own.len() - 1]);
        assert!(matches!(
            cut,
            Err(DecodeError::Truncated | DecodeError::Unknown)
        ));
        assert!(instruction.to_string().starts_with(instruction.mnemonic()));
    }
    assert!(scan.code_size <= code.len());
    check_plain(decoder, code);
}

/// Checks the plain run at the start of `code` against decoding one instruction at a time.
fn check_plain(decoder: Decoder, code: &[u8]) {
    let plain = decoder.plain(code, code.len());
    let mut footprint = Footprint::default();
    let instructions = decoder.instructions(code);
    for (_, instruction) in instructions.take_while(|&(offset, _)| offset < plain.length) {
        let instruction = instruction.expect("a run is of known instructions");
        assert!(instruction.is_plain());
        footprint.append(instruction.footprint_of_operands());
    }
    assert_eq!(plain.footprint, footprint);
}

/// Scans `code`, and checks the result against decoding one instruction at a time.
pub(super) fn check_scan(decoder: Decoder, code: &[u8]) -> Scan {
    let scan = decoder.scan(code);
    let sought = Uses::SCRATCH | Uses::BUFFER;
    let slowly = decoder.scanner().scan_kernel::<false>(code, sought);
    assert_eq!(scan, slowly.scan);
    assert_eq!(decoder.scan_kernel(code, sought), slowly);
    let (mut vgprs, mut agprs, mut sgprs) = (0, 0, 0);
    for (offset, instruction) in decoder.instructions(&code[..scan.code_size]) {
        if code[offset..].starts_with(&[0; 4]) {
            if instruction.is_err() {
                return scan;
            }
            continue;
        }
        let plain = Instruction::decode(decoder.table, &code[offset..scan.code_size]);
        let identity = |it: Instruction| (std::ptr::from_ref(it.row()), it.len());
        assert_eq!(instruction.map(identity), plain.map(identity));
        let Ok(instruction) = instruction else {
            assert_eq!(scan.unknown_at, Some(offset));
            break;
        };
        assert_eq!(
            instruction.footprint(),
            instruction.footprint_of_operands(),
            "{instruction}"
        );
        for operand in instruction.operands() {
            if let Some(probed) = instruction.probed_scalars(operand.slot) {
                assert_eq!(
                    Some(probed),
                    instruction.register(operand.slot).map(scalar_indices),
                    "{instruction}"
                );
            }
        }
        for (register, _) in instruction.registers() {
            let count = match register.file {
                File::Vgpr => &mut vgprs,
                File::Agpr => &mut agprs,
                File::Sgpr => &mut sgprs,
                _ => continue,
            };
            *count = u32::from(register.end()).max(*count);
        }
    }
    assert_eq!((scan.vgprs, scan.agprs, scan.sgprs), (vgprs, agprs, sgprs));
    scan
}
