//! Why a container cannot be read or written. The caller adds the file and the origin.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum ContainerError {
    #[error(
        "not an AMD GPU code object, archive, offload bundle, offload binary, wheel or host file"
    )]
    Unrecognised,
    #[error("{0} lies past the end of the data: the file is truncated or damaged")]
    OutOfBounds(&'static str),
    #[error("{0} overlaps its neighbour")]
    Overlap(&'static str),
    #[error("{what} is {value}, past the limit of {limit}")]
    Limit {
        what: &'static str,
        value: u64,
        limit: u64,
    },
    #[error("{what} {value} is not supported")]
    Unsupported { what: &'static str, value: u64 },
    #[error("damaged archive: {0}")]
    Archive(object::Error),
    #[error("damaged host file: {0}")]
    Host(object::Error),
    #[error("the data at offset {0:#x} is neither an offload bundle nor an offload binary")]
    Stray(usize),
    #[error("cannot decompress the bundle: {0}")]
    Decompress(String),
    #[error("cannot compress the bundle: {0}")]
    Compress(String),
    #[error("the bundle does not expand to the {0} bytes that its header states")]
    WrongSize(usize),
    #[error("the bundle's content does not match its hash")]
    WrongHash,
    #[error("the member of a thin archive is a file of its own")]
    ThinMember,
    #[error("damaged zip file: {0}")]
    Zip(String),
    #[error("damaged kpack data: {0}")]
    Kpack(String),
    #[error("cannot unpack it: {0}")]
    Unpack(String),
    #[error("kdlink only audits what is in a wheel or a kpack archive; unpack or extract it first")]
    Packed,
    #[error("its GPU code is in kpack archives, which kdlink audits and does not write")]
    Elsewhere,
    #[error("there is no entry {0} to replace")]
    NoSuchEntry(usize),
    #[error(
        "the result needs {needed} bytes where the host file has room for {room}; \
         patch the code object before the host link, and embed the patched one"
    )]
    NoRoom { needed: usize, room: usize },
}
