//! The attribute by which kdlink's tests name their outside tools.

mod groups;

use proc_macro::{Delimiter, TokenStream, TokenTree};

/// Each group whose tests are ignored, with the reason, as the build script found them.
const REASONS: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/reasons.rs"));

/// Stands in place of `#[test]` on a test that uses outside tools: `#[needs(llvm, cmake)]`.
///
/// The names are those of `GROUPS` in `groups.rs`. The test is ignored if one of their tools is
/// missing, unless `KDLINK_REQUIRE_TOOLS` is set. The test's crate must have the module `tools`.
#[proc_macro_attribute]
pub fn needs(arguments: TokenStream, function: TokenStream) -> TokenStream {
    let arguments = arguments.to_string();
    let names = Vec::from_iter(
        arguments
            .split_terminator(',')
            .map(|name| groups::Group::named(name.trim()).name),
    );
    assert!(!names.is_empty(), "a test that needs no tool is a #[test]");

    let mut signature = Vec::from_iter(function);
    let Some(TokenTree::Group(body)) = signature.pop() else {
        panic!("#[needs] belongs on a function");
    };

    let mut test = parse("#[test]");
    if let Some((_, reason)) = REASONS.iter().find(|(group, _)| names.contains(group))
        && !signature.iter().any(is_ignore_attribute)
    {
        test.extend(parse(&format!("#[ignore = {reason:?}]")));
    }
    test.extend(signature);

    let mut statements = parse(&format!("crate::tools::declare(&{names:?});"));
    statements.extend(body.stream());
    let mut new_body = proc_macro::Group::new(Delimiter::Brace, statements);
    new_body.set_span(body.span());
    test.extend([TokenTree::Group(new_body)]);
    test
}

fn parse(code: &str) -> TokenStream {
    code.parse().expect("the code is Rust")
}

/// Whether `token` is the brackets of `#[ignore]`, which a test may have only once.
fn is_ignore_attribute(token: &TokenTree) -> bool {
    let TokenTree::Group(brackets) = token else {
        return false;
    };
    let first = brackets.stream().into_iter().next();
    first.is_some_and(|name| name.to_string() == "ignore")
}
