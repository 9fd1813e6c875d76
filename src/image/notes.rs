//! What is wrong with the metadata notes of a linked file, as the runtime will read them.
//!
//! lld concatenates the notes of its inputs. comgr, which reads them for HIP, merges them again, and drops a whole
//! note, kernels included, if it has another version than the first or brings a second printf table.

use rustc_hash::FxHashMap;

use crate::elf::descriptor::SYMBOL_SUFFIX;
use crate::elf::note::Metadata;
use crate::names::{printable, readable};
use crate::program::{Remark, Topic};

/// `undefined` lists the descriptor symbols that the notes name but the file lacks.
pub(super) fn remarks<'n>(
    notes: &[Metadata],
    undefined: impl Iterator<Item = &'n str>,
) -> Vec<Remark> {
    let mut undefined: Vec<_> = undefined.collect();
    undefined.sort_unstable();
    let missing = undefined.into_iter().map(|symbol| Remark {
        topic: Topic::MissingKernel,
        message: format!(
            "the metadata describes kernel `{}`, whose descriptor the file does not export, so the runtime cannot find it\n\
             help: give the kernel protected visibility, and keep `{}` global in any version script",
            kernel_name(symbol),
            printable(symbol)
        ),
    });
    let conflicts = dropped_notes(notes)
        .into_iter()
        .chain(colliding_formats(formats_of(notes)));
    conflicts.chain(missing).collect()
}

fn kernel_name(symbol: &str) -> String {
    readable(symbol.strip_suffix(SYMBOL_SUFFIX).unwrap_or(symbol))
}

fn dropped_notes(notes: &[Metadata]) -> Vec<Remark> {
    let Some((first, rest)) = notes.split_first() else {
        return Vec::new();
    };
    let major = |note: &Metadata| note.version.map(|[major, _]| major);
    let mut table = first.printf.as_ref();
    let mut remarks = Vec::new();
    for note in rest {
        let cause = if note.version != first.version {
            "has another amdhsa.version than the first"
        } else if table.is_some() && note.printf.is_some() {
            "has a second printf table"
        } else {
            table = table.or(note.printf.as_ref());
            continue;
        };
        let subject = match note.kernels.first() {
            Some(kernel) => format!("the note that describes `{}`", kernel_name(&kernel.symbol)),
            None if note.printf.is_some() && note.printf.as_ref() != table => {
                "a note of printf formats".to_owned()
            }
            None => continue,
        };
        let (topic, help) = if major(note) == major(first) {
            (
                Topic::UnmergedNotes,
                "`kdlink link` and `kdlink patch` merge the notes",
            )
        } else {
            (Topic::NoteConflict, "give all objects the same version")
        };
        let message = format!("{subject} {cause}, so the runtime will drop it\nhelp: {help}");
        remarks.push(Remark { topic, message });
    }
    remarks
}

pub(super) fn formats_of<'a>(notes: &[Metadata<'a>]) -> impl Iterator<Item = &'a [u8]> {
    notes
        .iter()
        .flat_map(|note| note.printf.iter().flatten().copied())
}

/// Reports two different printf formats with the same id. HIP's formats all have id 0 and are found by hash, so they
/// are exempt. OpenCL's are numbered from 1 in each file, and the code embeds the ids, so they cannot be renumbered.
pub(crate) fn colliding_formats<'f>(mut formats: impl Iterator<Item = &'f [u8]>) -> Option<Remark> {
    let mut by_number = FxHashMap::default();
    formats.find_map(|format| {
        let number = format.split(|&byte| byte == b':').next()?;
        let earlier = *by_number.entry(number).or_insert(format);
        (number != b"0" && earlier != format).then(|| {
            let [earlier, format] = [earlier, format].map(String::from_utf8_lossy);
            Remark {
                topic: Topic::NoteConflict,
                message: format!(
                    "two objects give their printf formats the same number, `{}` and `{}`, so one would print with the other's\n\
                     help: keep OpenCL's printf in one file, or use LTO",
                    printable(&earlier),
                    printable(&format)
                ),
            }
        })
    })
}
