//! One file's statements, sorted by what they are. Nothing is resolved or evaluated here.

use rustc_hash::FxHashMap;

use super::Directive;
use super::error::{AssemblyError, Result};
use super::metadata::{self, MetadataEntry};
use super::text::{MAX_BYTES, METADATA_END, METADATA_START, Source, split_word, without_mark};
use crate::expression::{Quantity, split_name};
use crate::target::{CodeObjectVersion, Target, TargetError};

const EXPAND_FIRST: &str = "expand it with `llvm-mc`, or assemble it and use `kdlink link`";

pub(crate) struct Listing<'a> {
    pub source: &'a Source,
    pub target: Option<Target>,
    pub version: Option<CodeObjectVersion>,
    /// The symbol assignments, and also the `.amdhsa_*` directives that kdlink reads, each under the directive's name.
    pub(super) assignments: Vec<Assignment<'a>>,
    pub(super) items: Vec<Statement<'a>>,
    /// The indices in `items` of the instructions in macros, loops and conditions.
    pub(super) unexpanded: Vec<usize>,
    /// Each label's index in `items`.
    pub(super) labels: FxHashMap<&'a str, usize>,
    pub(super) attributes: FxHashMap<&'a str, Attributes>,
    pub descriptors: Vec<DescriptorBlock<'a>>,
    pub(super) metadata: Vec<MetadataEntry>,
    pub(super) has_metadata: bool,
    /// The format strings of the file's printf table, if it has one.
    pub(super) printf: Option<Vec<String>>,
    pub(super) object_linking: bool,
    /// Whether the file has LDS variables whose addresses are left for the linker to choose.
    pub(super) unplaced_lds: bool,
}

pub(super) struct Assignment<'a> {
    pub name: &'a str,
    pub expression: &'a str,
    pub role: AssignmentKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum AssignmentKind {
    Symbol,
    /// In a macro, a loop or a condition, so that only the assembler knows its value.
    Conditional,
    Directive,
}

#[derive(Clone, Copy)]
pub(super) enum Statement<'a> {
    Label(&'a str),
    Instruction(&'a str),
    /// A data directive, with the symbol whose address it holds, if any.
    Datum(Option<&'a str>),
}

#[derive(Clone, Copy, Default)]
pub(super) struct Attributes {
    pub global: bool,
    pub weak: bool,
    pub hidden: bool,
    pub function: bool,
    /// Whether the symbol is a variable that the linker finds room for, and so has no label.
    pub allocated: bool,
}

/// An `.amdhsa_kernel` block.
pub(crate) struct DescriptorBlock<'a> {
    pub kernel: &'a str,
    /// Each directive's index in `assignments`.
    pub directives: Vec<(Directive, usize)>,
    /// The block's `.end_amdhsa_kernel` statement.
    pub end: &'a str,
}

/// Guesses whether a file is assembly that kdlink can use. It must start with an assignment, or have a `.set` or an
/// equivalent, a resource symbol, `.amdgcn_target` or `.amdhsa_kernel` before any NUL byte.
pub(crate) fn is_assembly(bytes: &[u8]) -> bool {
    let head = without_mark(&bytes[..bytes.len().min(MAX_BYTES)]);
    let lines = head
        .split(|&byte| byte == b'\n' || byte == b'\r')
        .take_while(|line| !line.contains(&0))
        .filter_map(|line| Some(line.utf8_chunks().next()?.valid().trim_ascii()));
    let mut statements =
        lines.filter(|line| !line.is_empty() && !line.starts_with([';', '#', '/']));
    let mut first = true;
    statements.any(|statement| {
        let is_first = std::mem::take(&mut first);
        match split_equation(statement) {
            Some((name, _)) => is_first || Quantity::of_symbol(name).is_some(),
            None => matches!(
                split_word(statement).0,
                ".set" | ".equ" | ".equiv" | ".amdgcn_target" | ".amdhsa_kernel"
            ),
        }
    })
}

/// Splits a statement of the form `name = expression` into those two parts.
fn split_equation(statement: &str) -> Option<(&str, &str)> {
    let (name, rest) = split_name(statement)?;
    let expression = rest.trim_ascii_start().strip_prefix('=')?;
    Some((name, expression.trim_ascii_start()))
}

impl<'a> Listing<'a> {
    pub fn read(source: &'a Source) -> Result<Self> {
        let mut reader = ListingReader {
            listing: Self {
                source,
                target: None,
                version: None,
                assignments: Vec::new(),
                items: Vec::new(),
                unexpanded: Vec::new(),
                labels: FxHashMap::default(),
                attributes: FxHashMap::default(),
                descriptors: Vec::new(),
                metadata: Vec::new(),
                has_metadata: false,
                printf: None,
                object_linking: false,
                unplaced_lds: false,
            },
            depth: 0,
        };
        let mut statements = source.statements();
        while let Some(statement) = statements.next() {
            reader.statement(statement, &mut statements)?;
        }
        let mut listing = reader.listing;
        if let (Some(target), Some(version)) = (&mut listing.target, listing.version) {
            target.version = version;
        }
        Ok(listing)
    }

    /// The name of the function that a resource symbol is about. The symbol may have the private
    /// prefix `.L` although the function's label does not.
    pub(super) fn function_name(&self, stem: &'a str) -> &'a str {
        let bare = stem.strip_prefix(".L");
        bare.filter(|bare| !self.labels.contains_key(stem) && self.labels.contains_key(bare))
            .unwrap_or(stem)
    }

    pub(super) fn attributes(&self, name: &str) -> Attributes {
        self.attributes.get(name).copied().unwrap_or_default()
    }
}

struct ListingReader<'a> {
    listing: Listing<'a>,
    /// How many macros, loops and conditions are open.
    depth: usize,
}

impl<'a> ListingReader<'a> {
    fn statement(
        &mut self,
        mut statement: &'a str,
        following: &mut impl Iterator<Item = &'a str>,
    ) -> Result<()> {
        while let Some((label, rest)) = split_name(statement)
            && let Some(rest) = rest.trim_ascii_start().strip_prefix(':')
        {
            self.listing.labels.insert(label, self.listing.items.len());
            self.listing.items.push(Statement::Label(label));
            statement = rest.trim_ascii_start();
        }
        if let Some((name, expression)) = split_equation(statement) {
            return self.assign(name, expression);
        }
        let (word, rest) = split_word(statement);
        match word {
            "" => Ok(()),
            ".amdhsa_kernel" => self.descriptor(statement, following),
            METADATA_START => self.metadata(statement, following),
            _ if word.starts_with('.') => self.directive(word, rest),
            _ => {
                if self.depth > 0 {
                    if super::operation::bears_on_calls(statement) {
                        return Err(self.conditional(statement, "a call or an address"));
                    }
                    self.listing.unexpanded.push(self.listing.items.len());
                }
                self.listing.items.push(Statement::Instruction(statement));
                Ok(())
            }
        }
    }

    fn directive(&mut self, word: &'a str, rest: &'a str) -> Result<()> {
        let source = self.listing.source;
        match word {
            ".set" | ".equ" | ".equiv" => {
                let (name, expression) = split_name(rest)
                    .and_then(|(name, rest)| Some((name, rest.trim_ascii().strip_prefix(',')?)))
                    .ok_or_else(|| source.error(word, format!("expected `{word} NAME, VALUE`")))?;
                self.assign(name, expression.trim_ascii_start())?;
            }
            ".amdgcn_target" => {
                let target = Target::parse(rest.trim_matches('"'));
                self.listing.target = Some(target.map_err(|cause| source.error(word, cause))?);
            }
            ".amdhsa_code_object_version" => {
                use CodeObjectVersion::{V4, V5, V6};
                let number = rest
                    .parse()
                    .map_err(|_| source.error(word, "expected a number"))?;
                let known = [V4, V5, V6].into_iter().find(|it| it.number() == number);
                let unknown = || source.error(word, TargetError::Version(number));
                self.listing.version = Some(known.ok_or_else(unknown)?);
            }
            ".globl" | ".global" => self.mark(rest, |it| it.global = true),
            ".weak" => self.mark(rest, |it| (it.global, it.weak) = (true, true)),
            ".hidden" | ".internal" => self.mark(rest, |it| it.hidden = true),
            ".type" if rest.ends_with("function") || rest.ends_with("STT_FUNC") => {
                self.mark(rest, |it| it.function = true);
            }
            ".quad" | ".8byte" | ".long" | ".4byte" => {
                let symbols = rest.split(',').map(|value| split_name(value.trim_ascii()));
                symbols.for_each(|symbol| self.datum(symbol.map(|(name, _)| name)));
            }
            ".byte" | ".short" | ".zero" | ".ascii" | ".asciz" | ".size" => self.datum(None),
            ".amdgpu_info" => self.listing.object_linking = true,
            ".comm" | ".lcomm" => self.mark(rest, |it| it.allocated = true),
            ".amdgpu_lds" => {
                self.mark(rest, |it| it.allocated = true);
                (self.listing.object_linking, self.listing.unplaced_lds) = (true, true)
            }
            ".include" => {
                return Err(
                    source.error(word, format!("`.include` is not followed; {EXPAND_FIRST}"))
                );
            }
            ".macro" | ".rept" | ".irp" | ".irpc" => self.depth += 1,
            _ if word.starts_with(".if") => self.depth += 1,
            ".endm" | ".endmacro" | ".endr" | ".endif" => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        Ok(())
    }

    fn assign(&mut self, name: &'a str, expression: &'a str) -> Result<()> {
        let role = match self.depth {
            0 => AssignmentKind::Symbol,
            _ if Quantity::of_symbol(name).is_none() => AssignmentKind::Conditional,
            _ => return Err(self.conditional(name, "a resource symbol")),
        };
        self.listing.assignments.push(Assignment {
            name,
            expression,
            role,
        });
        Ok(())
    }

    fn mark(&mut self, mut list: &'a str, set: impl Fn(&mut Attributes)) {
        while let Some((name, rest)) = split_name(list) {
            set(self.listing.attributes.entry(name).or_default());
            list = rest.trim_ascii_start().trim_start_matches(',').trim_ascii();
        }
    }

    fn datum(&mut self, symbol: Option<&'a str>) {
        // Data with no symbol is kept only right after a label, to show that the label is not code.
        if symbol.is_some() || matches!(self.listing.items.last(), Some(Statement::Label(_))) {
            self.listing.items.push(Statement::Datum(symbol));
        }
    }

    fn descriptor(
        &mut self,
        start: &'a str,
        following: &mut impl Iterator<Item = &'a str>,
    ) -> Result<()> {
        let source = self.listing.source;
        if self.depth > 0 {
            return Err(self.conditional(start, "a descriptor"));
        }
        let (kernel, _) = split_name(split_word(start).1)
            .ok_or_else(|| source.error(start, "expected the name of a kernel"))?;
        let mut directives = Vec::new();
        for statement in following {
            let (name, expression) = split_word(statement);
            if name == ".end_amdhsa_kernel" {
                self.listing.descriptors.push(DescriptorBlock {
                    kernel,
                    directives,
                    end: statement,
                });
                return Ok(());
            }
            if !name.starts_with(".amdhsa_") {
                return Err(source.error(name, "expected an `.amdhsa_` directive"));
            }
            if let Some(directive) = Directive::named(name) {
                if directives.iter().any(|&(given, _)| given == directive) {
                    return Err(source.error(name, format!("`{name}` is given twice")));
                }
                directives.push((directive, self.listing.assignments.len()));
                self.listing.assignments.push(Assignment {
                    name,
                    expression,
                    role: AssignmentKind::Directive,
                });
            }
        }
        Err(source.error(start, "the file ends before `.end_amdhsa_kernel`"))
    }

    fn metadata(
        &mut self,
        start: &'a str,
        following: &mut impl Iterator<Item = &'a str>,
    ) -> Result<()> {
        let source = self.listing.source;
        let end = following
            .find(|statement| statement.starts_with(METADATA_END))
            .ok_or_else(|| source.error(start, format!("the file ends before `{METADATA_END}`")))?;
        let block = &source.text[source.span(start).end..source.span(end).start];
        let block = metadata::read(source, block.trim_ascii_end())?;
        self.listing.metadata.extend(block.kernels);
        self.listing.has_metadata = true;
        if let Some(formats) = block.printf {
            self.listing.printf.get_or_insert_default().extend(formats);
        }
        Ok(())
    }

    fn conditional(&self, part: &str, what: &str) -> AssemblyError {
        let cause = format!("{what} inside a macro, loop or condition is not read; {EXPAND_FIRST}");
        self.listing.source.error(part, cause)
    }
}
