//! Assembly with its resource symbols, descriptors and metadata as constants. Only values are
//! replaced, so comments, spacing and line ends stay as they were.

use super::metadata::{NoteValue, values};
use crate::assembly::{
    AT_LEAST_COMMENT, Assembly, Constant, Directive, KernelDirectives, Links, OWN_COMMENT, Source,
    Span,
};
use crate::audit::Cleared;
use crate::elf::note::{NoteFigures, key};
use crate::plan::{Analysis, Plan, Policy};
use crate::program::Kernel;

/// Each file's new text. `solved` is `None` if the files hold only symbols, with no call graph to solve.
pub(crate) fn rewrite(
    assembly: &Assembly,
    constants: &[Vec<Constant>],
    solved: Option<(&Links, Cleared)>,
) -> Vec<Vec<u8>> {
    let files = assembly.files.iter().zip(constants);
    let mut rewrites: Vec<_> = files
        .map(|(file, constants)| Rewrite::new(file.source, constants))
        .collect();
    if let Some((links, cleared)) = solved {
        for (stated, (kernel, plan)) in links.kernels.iter().zip(cleared.analysis().kernels()) {
            rewrites[stated.file].correct(stated, kernel, plan, cleared.analysis());
        }
    }
    rewrites.into_iter().map(Rewrite::finish).collect()
}

struct Rewrite<'s> {
    source: &'s Source,
    edits: Vec<(Span, String)>,
}

impl<'s> Rewrite<'s> {
    fn new(source: &'s Source, constants: &[Constant]) -> Self {
        let mut rewrite = Self {
            source,
            edits: Vec::new(),
        };
        for constant in constants {
            if let Some(span) = &constant.replaces {
                let at_least = constant.is_lower_bound.then(|| AT_LEAST_COMMENT.to_owned());
                rewrite.set(
                    span,
                    constant.value,
                    at_least.or(constant.own.map(own_comment)),
                );
            }
        }
        rewrite
    }

    fn correct(
        &mut self,
        stated: &KernelDirectives,
        kernel: &Kernel,
        plan: &Plan,
        analysis: &Analysis,
    ) {
        let corrected = directives(stated, kernel, plan, analysis);
        let frame = analysis.program[kernel.function].frame;
        // A kernel with no resource symbols states its own frame only in the scratch size directive. When that
        // directive is raised to the total with callees, write the frame in a comment so that it is not lost.
        let unrecorded = frame.source == Some(crate::program::Source::Descriptor);
        for (directive, written, span) in &stated.directives {
            let value = corrected.iter().find(|(it, _)| it == directive);
            let value = value.map_or(*written, |&(_, value)| value);
            let keeps_frame = *directive == Directive::Scratch && unrecorded && frame.value < value;
            let text = &self.source.original()[span.clone()];
            if value != *written || !text.iter().all(u8::is_ascii_alphanumeric) || is_name(text) {
                self.set(
                    span,
                    value.into(),
                    keeps_frame.then(|| own_comment(frame.value)),
                );
            }
        }
        for (directive, value) in corrected {
            let absent = stated.directives.iter().all(|(it, ..)| *it != directive);
            if absent && value != stated.get(directive) {
                let comment = (directive == Directive::Scratch && unrecorded)
                    .then(|| own_comment(frame.value));
                let line = format!(
                    "{} {value}{}",
                    directive.name(),
                    comment.unwrap_or_default()
                );
                self.insert_line(stated.end, &line);
            }
        }
        for (entry, after) in stated.entries.iter().zip(&plan.after.notes) {
            self.correct_note(&entry.places, &entry.noted, after);
        }
    }

    fn correct_note(&mut self, places: &[(Span, Span)], before: &NoteFigures, after: &NoteFigures) {
        let original = &self.source.original();
        let place = |key: &[u8]| places.iter().find(|(at, _)| original[at.clone()] == *key);
        for (key, value) in values(after) {
            if values(before).contains(&(key, value)) {
                continue;
            }
            let text = match value {
                NoteValue::Count(count) => count.to_string(),
                NoteValue::Flag(flag) => flag.to_string(),
            };
            if let Some((_, span)) = place(key) {
                self.edits.push((span.clone(), text));
            } else if let Some((anchor, _)) = place(key::SYMBOL) {
                let quoted = original[..anchor.start].ends_with(b"\"")
                    || original[..anchor.start].ends_with(b"'");
                let at = anchor.start - usize::from(quoted);
                let pair = format!("{}: {text}", key.escape_ascii());
                match original[..at].trim_ascii_end().last() {
                    Some(b'{' | b',') => self.edits.push((at..at, format!("{pair}, "))),
                    _ => self.insert_line(at, &pair),
                }
            }
        }
    }

    fn set(&mut self, span: &Span, value: i64, comment: Option<String>) {
        let stale = match self.source.own_comment(span) {
            Some((length, _)) => length,
            None if self.source.is_marked_at_least(span) => AT_LEAST_COMMENT.len(),
            None => 0,
        };
        let span = span.start..span.end + stale;
        let rest = &self.source.original()[span.end..];
        // If a block comment follows, move it to a new line, or the added `;` comment would swallow its `/*`.
        let text = match comment {
            Some(comment) if rest.trim_ascii_start().starts_with(b"/*") => {
                format!("{value}{comment}\n")
            }
            Some(comment) => format!("{value}{comment}"),
            None => value.to_string(),
        };
        self.edits.push((span, text));
    }

    /// Puts `line` at `offset`, and what was there on a new line in the same column.
    fn insert_line(&mut self, offset: usize, line: &str) {
        let before = &self.source.original()[..offset];
        let start = memchr::memrchr(b'\n', before).map_or(0, |at| at + 1);
        let line_end = if before[..start].ends_with(b"\r\n") {
            "\r\n"
        } else {
            "\n"
        };
        let blank = |&byte: &u8| if byte == b'\t' { '\t' } else { ' ' };
        let indent: String = before[start..].iter().map(blank).collect();
        self.edits
            .push((offset..offset, format!("{line}{line_end}{indent}")));
    }

    fn finish(mut self) -> Vec<u8> {
        self.edits.sort_by_key(|(span, _)| span.start);
        let original = &self.source.original();
        let (mut file, mut done) = (Vec::with_capacity(original.len()), 0);
        for (span, text) in self.edits {
            // Skip an edit that overlaps the one before, as when entries share a value through a YAML alias.
            if let Some(kept) = original.get(done..span.start) {
                file.extend(kept);
                file.extend(text.bytes());
                done = span.end;
            }
        }
        file.extend(&original[done..]);
        file
    }
}

fn own_comment(own: u32) -> String {
    format!("{OWN_COMMENT}{own}")
}

fn is_name(word: &[u8]) -> bool {
    word.first().is_some_and(u8::is_ascii_alphabetic)
}

/// The values that make the assembler write the descriptor of `plan.after`.
fn directives(
    stated: &KernelDirectives,
    kernel: &Kernel,
    plan: &Plan,
    analysis: &Analysis,
) -> Vec<(Directive, u32)> {
    if plan.policy == Policy::Keep || !plan.need.calls && plan.after == plan.before {
        return Vec::new();
    }
    let (target, need, after) = (analysis.program.target, &plan.need, &plan.after.granted);
    let usage = analysis.solution.usage(kernel.function);
    let at_least = |directive, value: u32| (directive, stated.get(directive).max(value));

    // Prefer the exact VGPR count, which tells a reader more, if the assembler rounds it to the planned blocks.
    let (_, exact) = at_least(Directive::Vgprs, target.total_vgprs(need.vgprs, need.agprs));
    let rounds_right = target.vgpr_blocks(exact, need.wave)
        == target.vgpr_blocks(after.total_vgprs, need.wave)
        && target.accum_offset_blocks(exact)
            >= after
                .accum_offset
                .and_then(|split| target.accum_offset_blocks(split));
    let mut all = vec![
        (
            Directive::Vgprs,
            if rounds_right {
                exact
            } else {
                after.total_vgprs
            },
        ),
        at_least(Directive::Sgprs, need.numbered_sgprs),
        at_least(Directive::ReserveVcc, usage.uses_vcc.into()),
        at_least(
            Directive::ReserveFlatScratch,
            usage.uses_flat_scratch.into(),
        ),
        (Directive::Scratch, after.scratch),
        (
            Directive::enabling_scratch(target),
            after.scratch_enabled.into(),
        ),
        (Directive::Lds, after.lds),
    ];
    all.extend(
        after
            .accum_offset
            .map(|split| (Directive::AccumOffset, split)),
    );
    let has_flag = target.version.has_dynamic_stack_flag();
    all.extend(has_flag.then_some((Directive::DynamicStack, after.dynamic_stack.into())));
    all
}
