//! lld's standard error, as typed diagnostics. No other code reads the words of lld's messages.

const LDS_TRAP: &str = "local memory global used by non-kernel function";

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Diagnostic<'t> {
    pub kind: DiagnosticKind<'t>,
    /// The diagnostic's first line and the details that follow, with their line breaks.
    pub text: &'t str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DiagnosticKind<'t> {
    /// An undefined symbol error. Holds the symbol's demangled name.
    UndefinedSymbol(&'t str),
    /// The compiler had no address for an LDS variable, and put a trap into the named function.
    LdsTrap(&'t str),
    OtherError,
    /// Any other warning, or a remark.
    Other,
}

/// A diagnostic starts with a line like `ld.lld: error: ...`. Any other line continues the previous diagnostic.
pub(crate) fn parse(stderr: &str) -> Vec<Diagnostic<'_>> {
    let (mut diagnostics, mut start, mut end) = (Vec::<Diagnostic>::new(), 0, 0);
    for line in stderr.split_inclusive('\n') {
        end += line.len();
        match (kind_of(line.trim_end()), diagnostics.last_mut()) {
            (None, Some(last)) => last.text = &stderr[start..end],
            (kind, _) => {
                start = end - line.len();
                let kind = kind.unwrap_or(DiagnosticKind::Other);
                diagnostics.push(Diagnostic { kind, text: line });
            }
        }
    }
    diagnostics
}

fn kind_of(line: &str) -> Option<DiagnosticKind<'_>> {
    if line.starts_with(">>>") {
        return None;
    }
    if let Some((_, error)) = line.split_once("error: ") {
        let undefined = error.strip_prefix("undefined ");
        return Some(match undefined.and_then(|it| it.split_once("symbol: ")) {
            Some((_, name)) => DiagnosticKind::UndefinedSymbol(name),
            None => DiagnosticKind::OtherError,
        });
    }
    let (_, warning) = line.split_once("warning: ")?;
    let trapping = warning
        .strip_suffix(LDS_TRAP)
        .and_then(|place| place.split_once(" in function ")?.1.split(' ').next());
    Some(trapping.map_or(DiagnosticKind::Other, DiagnosticKind::LdsTrap))
}

#[cfg(test)]
mod tests {
    use super::DiagnosticKind::*;
    use super::*;

    #[test]
    fn each_diagnostic_has_its_kind_and_its_details() {
        let texts = [
            "ld.lld: warning: <unknown>:0:0: in function _Z1fv void (): local memory global used by non-kernel function\n\n",
            "lld: error: undefined hidden symbol: far(float*)\n>>> referenced by error: a.o\n",
            "lld: error: <inline asm>:1:2: invalid instruction\n\tv_none\n",
            "lld: warning: something else",
        ];
        let kinds = [
            LdsTrap("_Z1fv"),
            UndefinedSymbol("far(float*)"),
            OtherError,
            Other,
        ];
        let expected = kinds.into_iter().zip(texts);
        let expected = Vec::from_iter(expected.map(|(kind, text)| Diagnostic { kind, text }));
        assert_eq!(parse(&texts.concat()), expected);
    }
}
