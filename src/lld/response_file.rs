//! Response files: `@FILE` stands for the arguments in FILE, split and quoted as LLVM's tools do it.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use crate::error::{Error, Result};

#[derive(Clone, Copy)]
enum Quoting {
    /// A backslash escapes anything, and both kinds of quote group.
    Posix,
    /// Only double quotes group, and a backslash is special only before one.
    Windows,
}

pub(crate) struct Expanded {
    pub words: Vec<OsString>,
    pub files: Vec<PathBuf>,
}

/// Expands each `@FILE`. An unreadable one is left in place, for lld to report.
pub(crate) fn expand(arguments: &[OsString]) -> Result<Expanded> {
    let mut quoting = if cfg!(windows) {
        Quoting::Windows
    } else {
        Quoting::Posix
    };
    for (index, argument) in arguments.iter().enumerate() {
        let style = match argument.to_str() {
            Some("--rsp-quoting") => arguments.get(index + 1).and_then(|next| next.to_str()),
            other => other.and_then(|text| text.strip_prefix("--rsp-quoting=")),
        };
        match style {
            Some("posix") => quoting = Quoting::Posix,
            Some("windows") => quoting = Quoting::Windows,
            _ => {}
        }
    }
    let mut expanded = Expanded {
        words: Vec::new(),
        files: Vec::new(),
    };
    // The command line and the files that are being read, each with the arguments it has left.
    let mut open = vec![(PathBuf::new(), Vec::from(arguments).into_iter())];
    while let Some((_, rest)) = open.last_mut() {
        let Some(argument) = rest.next() else {
            open.pop();
            continue;
        };
        let path = argument
            .as_encoded_bytes()
            .strip_prefix(b"@")
            .map(os_string);
        let file = path.and_then(|path| Some((std::fs::read(&path).ok()?, PathBuf::from(path))));
        match file {
            None => expanded.words.push(argument),
            Some((_, path)) if open.iter().any(|(outer, _)| *outer == path) => {
                let cause = "this response file includes itself";
                return Err(Error::file(path.display(), cause));
            }
            Some((text, path)) => {
                expanded.files.push(path.clone());
                open.push((path, split(&text, quoting).into_iter()));
            }
        }
    }
    Ok(expanded)
}

fn split(text: &[u8], quoting: Quoting) -> Vec<OsString> {
    let mut rest = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let mut words = Vec::new();
    let mut word: Option<Vec<u8>> = None;
    let mut quote = None;
    while let Some((&byte, tail)) = rest.split_first() {
        rest = tail;
        if quote.is_none() && byte.is_ascii_whitespace() {
            words.extend(word.take());
            continue;
        }
        let word = word.get_or_insert_default();
        match (byte, quoting) {
            (b'\\', Quoting::Posix) => word.push(*rest.split_off_first().unwrap_or(&byte)),
            (b'\\', Quoting::Windows) => {
                let mut count = 1 + rest.iter().take_while(|&&next| next == b'\\').count();
                rest = &rest[count - 1..];
                let before_quote = rest.starts_with(b"\"");
                let escapes = before_quote && count % 2 == 1;
                count >>= u32::from(before_quote);
                word.extend(std::iter::repeat_n(b'\\', count));
                if escapes {
                    word.extend(rest.split_off_first());
                }
            }
            (b'"', Quoting::Windows) if quote.is_some() && rest.starts_with(b"\"") => {
                word.extend(rest.split_off_first());
            }
            _ if quote == Some(byte) => quote = None,
            (b'"', _) | (b'\'', Quoting::Posix) if quote.is_none() => quote = Some(byte),
            _ => word.push(byte),
        }
    }
    words.extend(word);
    words.iter().map(|word| os_string(word)).collect()
}

/// The text of a file that `--rsp-quoting=posix` reads back as `arguments`.
pub(crate) fn write(arguments: &[OsString]) -> Vec<u8> {
    let mut text = Vec::new();
    for argument in arguments {
        text.push(b'"');
        for &byte in argument.as_encoded_bytes() {
            if matches!(byte, b'"' | b'\\') {
                text.push(b'\\');
            }
            text.push(byte);
        }
        text.extend(b"\"\n");
    }
    text
}

/// The inverse of [`OsStr::as_encoded_bytes`].
pub(crate) fn os_string(bytes: &[u8]) -> OsString {
    #[cfg(unix)]
    return <OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).to_owned();
    #[cfg(not(unix))]
    return OsStr::new(&*String::from_utf8_lossy(bytes)).to_owned();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_by_either_convention() {
        let posix = split(b"\xef\xbb\xbfa\\ b 'c \"d'\r\n\t\"e\\\"\"f", Quoting::Posix);
        assert_eq!(posix, ["a b", "c \"d", "e\"f"]);
        let windows = split(br#"C:\a\b "c d\\" e\"f it's "g""h""#, Quoting::Windows);
        assert_eq!(windows, [r"C:\a\b", r"c d\", "e\"f", "it's", "g\"h"]);
    }

    #[test]
    fn what_is_written_is_read_back() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let mut word = || -> String {
                let length = random.usize(0..6);
                let letters = ['a', ' ', '\\', '"', '\'', '\n', 'é'];
                (0..length).filter_map(|_| random.choice(letters)).collect()
            };
            let arguments = [word().into(), word().into(), word().into()];
            assert_eq!(split(&write(&arguments), Quoting::Posix), arguments);
        }
    }
}
