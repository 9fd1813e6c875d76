//! Tells what some bytes are from their content alone.

use super::{bundle, compressed, host, kpack, offload, zip};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// An AMDGPU ELF file, linked or relocatable, and perhaps damaged.
    CodeObject,
    /// A static archive, thin or not.
    Archive,
    /// One or more clang offload bundles, plain or compressed.
    Bundle,
    /// One or more LLVM offload binaries.
    OffloadBinary,
    /// Any other ELF, PE or COFF file. It need not hold GPU code.
    HostFile,
    Bitcode,
    /// A zip file, such as a Python wheel.
    Zip,
    /// One of TheRock's kpack archives.
    Kpack,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Content {
    CodeObject,
    Bitcode,
    /// Another vendor's code, SPIR-V, text or data.
    Other,
}

impl Content {
    pub(super) fn of(bytes: &[u8]) -> Self {
        match identify(bytes) {
            Some(Kind::CodeObject) => Self::CodeObject,
            Some(Kind::Bitcode) => Self::Bitcode,
            _ => Self::Other,
        }
    }
}

const EM_AMDGPU: [u8; 2] = 224u16.to_le_bytes();
const BITCODE: &[u8] = b"BC\xc0\xde";
const WRAPPED_BITCODE: &[u8] = b"\xde\xc0\x17\x0b";

/// The kind of file that `bytes` is, or `None` if kdlink has no use for it.
pub(crate) fn identify(bytes: &[u8]) -> Option<Kind> {
    let starts = |magic: &[u8]| bytes.starts_with(magic);
    if starts(&object::elf::ELFMAG) {
        // A file cut off before `e_machine` goes to the ELF reader, which names the damage.
        let for_gpu = bytes.get(18..20).is_none_or(|machine| machine == EM_AMDGPU);
        Some(if for_gpu {
            Kind::CodeObject
        } else {
            Kind::HostFile
        })
    } else if starts(&object::archive::MAGIC) || starts(&object::archive::THIN_MAGIC) {
        Some(Kind::Archive)
    } else if starts(bundle::MAGIC) || starts(compressed::MAGIC) {
        Some(Kind::Bundle)
    } else if starts(offload::MAGIC) {
        Some(Kind::OffloadBinary)
    } else if starts(BITCODE) || starts(WRAPPED_BITCODE) {
        Some(Kind::Bitcode)
    } else if starts(zip::MAGIC) {
        Some(Kind::Zip)
    } else if starts(kpack::MAGIC) {
        Some(Kind::Kpack)
    } else {
        host::is_windows_file(bytes).then_some(Kind::HostFile)
    }
}
