//! One GPU's link: lld does the linking, and kdlink corrects what it made.
//!
//! lld also resolves the symbols. Its link map says where every input section went, which ties each object's resource
//! records to the copy of the code that was kept. Where LDS variables need addresses, lld runs twice: first with
//! placeholders, to learn the call graph, and then with the real layout.
//!
//! | File | Job |
//! | --- | --- |
//! | `bundle` | Sorting the inputs of `kdlink link` by GPU |
//! | `job` | Running lld, analysing its output and correcting it |
//! | `steering` | What a caller may change about those steps |
//! | `by_products` | The other files that lld writes |
//! | `failure` | Explaining why lld failed |
//! | `relocatable` | Whether `-r` would lose information that the final link needs |

pub(crate) mod bundle;
pub(crate) mod by_products;
mod failure;
pub(crate) mod job;
pub(crate) mod relocatable;
pub(crate) mod steering;
