//! lld's option syntax: which words belong together, and which option they spell.
//!
//! A long option takes one dash or two, and its value after `=` or as the next word. A short one
//! takes its value as the next word or attached.

use std::ffi::OsString;

use super::response_file::os_string;

/// The options of lld 22 whose value may be the next word.
const WITH_VALUE: &str = "\
    F G L O R T b e f h l m o u y z Map Tbss Tdata Ttext Ttext-segment android-memtag-mode \
    auxiliary call-graph-ordering-file compress-debug-sections compress-sections dT default-script \
    defsym dependency-file dynamic-linker dynamic-list entry error-handling-script error-limit \
    exclude-libs export-dynamic-symbol export-dynamic-symbol-list filter fini flavor format \
    hash-style image-base in-implib init irpgo-profile just-symbols keep-unique library \
    library-path load-pass-plugin lto-known-safe-vtables mllvm oformat opt-remarks-filename \
    opt-remarks-format opt-remarks-hotness-threshold opt-remarks-passes orphan-handling out-implib \
    output pack-dyn-relocs plugin plugin-opt print-symbol-order remap-inputs reproduce \
    retain-symbols-file rpath rpath-link rsp-quoting script section-start shuffle-sections soname \
    sort-section split-stack-adjust-size symbol-ordering-file sysroot target2 thinlto-cache-policy \
    thinlto-distributor-arg thinlto-remote-compiler-arg thinlto-remote-compiler-prepend-arg threads \
    time-trace-granularity trace-symbol undefined undefined-glob unresolved-symbols version-script \
    warn-backrefs-exclude why-live wrap kdlink-allow kdlink-linker kdlink-manifest";

/// Prefixes that mark a short option with an attached value, as in `-lfoo`. Only options that kdlink reads are listed.
const ATTACHED: [&str; 6] = ["l", "L", "o", "melf", "bbinary", "belf"];
/// The long options that start with such a prefix and also accept a single dash.
const NOT_ATTACHED: [&str; 3] = ["library", "library-path", "orphan-handling"];

/// An option with its value, or an input.
pub(crate) struct Item<'w> {
    /// The option's name without dashes. Empty for an input file, whose path is then the value.
    pub name: String,
    pub value: Option<OsString>,
    /// The words of the command line that make up this item, unchanged.
    pub words: &'w [OsString],
}

impl Item<'_> {
    pub fn text(&self) -> &str {
        self.value
            .as_ref()
            .and_then(|value| value.to_str())
            .unwrap_or_default()
    }
}

pub(crate) fn items(mut words: &[OsString]) -> impl Iterator<Item = Item<'_>> {
    std::iter::from_fn(move || {
        let (name, mut value) = name_and_value(words.first()?.as_encoded_bytes());
        let mut count = 1;
        if value.is_none() && WITH_VALUE.split(' ').any(|known| known == name) {
            value = words.get(1).cloned();
            count += usize::from(value.is_some());
        }
        let words = words.split_off(..count)?;
        Some(Item { name, value, words })
    })
}

fn name_and_value(word: &[u8]) -> (String, Option<OsString>) {
    let (body, may_be_short) = match word {
        [b'-', b'-', body @ ..] if !body.is_empty() => (body, false),
        [b'-', body @ ..] if !body.is_empty() => (body, true),
        _ => return (String::new(), Some(os_string(word))),
    };
    let mut parts = body.splitn(2, |&byte| byte == b'=');
    let name = String::from_utf8_lossy(parts.next().unwrap_or_default()).into_owned();
    let attached = may_be_short
        && ATTACHED.iter().any(|start| name.starts_with(start))
        && !NOT_ATTACHED.contains(&&*name);
    match body {
        [letter, value @ ..] if attached && !value.is_empty() => {
            (char::from(*letter).into(), Some(os_string(value)))
        }
        _ => (name, parts.next().map(os_string)),
    }
}
