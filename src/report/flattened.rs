//! The result model of `flatten`.

use serde::{Serialize, Serializer};

use super::Report;

/// What [`flatten`](crate::flatten) found.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Flattened {
    /// The version of the JSON format.
    pub schema: u32,
    /// Every symbol that has a value, in the order of the inputs. Where files give one name
    /// different values, each is listed as `file:name`.
    #[serde(serialize_with = "as_map")]
    pub symbols: Vec<(String, i64)>,
    /// The warnings, and the kernels with what changed in them.
    #[serde(skip)]
    pub report: Report,
}

fn as_map<S: Serializer>(symbols: &[(String, i64)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(symbols.iter().map(|(name, value)| (name, value)))
}
