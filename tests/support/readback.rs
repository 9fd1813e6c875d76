//! Reads a linked code object with goblin and rmpv, which share no code with kdlink's own readers.

use std::collections::BTreeMap;

use goblin::elf::Elf;
use rmpv::Value;

use crate::sandbox::Sandbox;
use crate::tools;

/// A kernel's descriptor, and its entries in the metadata notes.
#[derive(Debug, PartialEq)]
pub struct Kernel {
    pub descriptor: [u8; 64],
    pub entries: Vec<Value>,
}

/// The metadata documents, as found through the program headers.
pub fn notes(file: &[u8]) -> Vec<Value> {
    let elf = Elf::parse(file).unwrap();
    let decode = |notes: Option<goblin::elf::note::NoteIterator>| -> Vec<Value> {
        (notes.into_iter().flatten().map(Result::unwrap))
            .filter(|note| note.name == "AMDGPU" && note.n_type == 32)
            .map(|mut note| {
                let document = rmpv::decode::read_value(&mut note.desc).unwrap();
                assert!(note.desc.is_empty(), "bytes after the document");
                document
            })
            .collect()
    };
    let by_segment = decode(elf.iter_note_headers(file));
    assert_eq!(by_segment, decode(elf.iter_note_sections(file, None)));
    by_segment
}

pub fn kernels(file: &[u8]) -> BTreeMap<String, Kernel> {
    let elf = Elf::parse(file).unwrap();
    let notes = notes(file);
    let entries = (notes.iter())
        .filter_map(|note| note["amdhsa.kernels"].as_array())
        .flatten();
    let mut kernels = BTreeMap::new();
    // clang 19 hides a C kernel, which is then only in the static table.
    let symbols = (elf
        .syms
        .iter()
        .map(|symbol| (symbol, &elf.strtab[symbol.st_name])))
    .chain(
        elf.dynsyms
            .iter()
            .map(|symbol| (symbol, &elf.dynstrtab[symbol.st_name])),
    );
    for (symbol, name) in symbols {
        if let Some(kernel) = name.strip_suffix(".kd") {
            let section = &elf.section_headers[symbol.st_shndx];
            let offset = (symbol.st_value - section.sh_addr + section.sh_offset) as usize;
            let own = entries
                .clone()
                .filter(|entry| entry[".symbol"].as_str() == Some(name));
            let found = Kernel {
                descriptor: file[offset..][..64].try_into().unwrap(),
                entries: own.cloned().collect(),
            };
            kernels.insert(kernel.to_owned(), found);
        }
    }
    kernels
}

impl Kernel {
    /// A field of the descriptor, or with a leading dot, a key on which all note entries agree.
    /// `vgprs` assumes the blocks of 8 that gfx90a, gfx942 and wave32 up to gfx1201 have.
    #[track_caller]
    pub fn get(&self, field: &str) -> u64 {
        let bits = |offset: usize, shift: u32, width: u32| {
            let word = u32::from_le_bytes(self.descriptor[offset..][..4].try_into().unwrap());
            u64::from(word) >> shift & ((1 << width) - 1)
        };
        match field {
            "lds" => bits(0, 0, 32),
            "scratch" => bits(4, 0, 32),
            "accum_offset" => (bits(44, 0, 6) + 1) * 4,
            "named_barrier_blocks" => bits(44, 14, 3),
            "vgpr_blocks" => bits(48, 0, 6),
            "vgprs" => (bits(48, 0, 6) + 1) * 8,
            "sgprs" => (bits(48, 6, 4) + 1) * 8,
            "scratch_enabled" => bits(52, 0, 1),
            "dynamic_stack" => bits(56, 11, 1),
            "entries" => self.entries.len() as u64,
            key => {
                let value = &self.entries[0][key];
                assert!(
                    self.entries.iter().all(|entry| entry[key] == *value),
                    "{key} differs"
                );
                (value.as_u64().or(value.as_bool().map(u64::from)))
                    .unwrap_or_else(|| panic!("no {key}"))
            }
        }
    }
}

/// The kernels' metadata as comgr reads it, where every scalar is a string.
pub fn comgr(sandbox: &Sandbox, file: &str) -> serde_json::Value {
    tools::locate(tools::groups::COMGR);
    let script = include_str!("comgr.py");
    let json = tools::run(sandbox.command("python3").args(["-c", script, file]));
    serde_json::from_str::<serde_json::Value>(&json).unwrap()["amdhsa.kernels"].take()
}
