//! Holds the source to the table of modules in `docs/internals/architecture.md`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// The crate's roots, and what only tests and the fuzzer compile.
const UNLISTED: [&str; 4] = ["lib", "main", "fuzzing", "mutation"];

struct SourceFile {
    /// Below `src`.
    path: PathBuf,
    text: String,
}

impl SourceFile {
    fn all() -> Vec<Self> {
        let entries = walkdir::WalkDir::new("src").sort_by_file_name().into_iter();
        entries
            .map(|entry| entry.unwrap().into_path())
            .filter(|path| path.extension().is_some_and(|ending| ending == "rs"))
            .map(|path| Self {
                text: std::fs::read_to_string(&path).unwrap(),
                path: path.strip_prefix("src").unwrap().to_owned(),
            })
            .collect()
    }

    fn module(&self) -> &str {
        let first = Path::new(self.path.iter().next().unwrap());
        first.file_stem().unwrap().to_str().unwrap()
    }

    /// What is compiled into the product: no comments and no tests.
    fn code(&self) -> String {
        if self
            .path
            .iter()
            .any(|part| part == "tests" || part == "tests.rs")
        {
            return String::new();
        }
        let before_tests = self.text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let lines = before_tests
            .lines()
            .filter(|line| !line.trim_start().starts_with("//"));
        Vec::from_iter(lines).join("\n")
    }

    /// The first name of each path that starts at the crate's root.
    fn imports(&self) -> Vec<String> {
        let depth = self.path.iter().count() - usize::from(self.path.ends_with("mod.rs"));
        let code = self.code().replace(&"super::".repeat(depth), "crate::");
        code.split("crate::")
            .skip(1)
            .flat_map(first_names)
            .map(str::to_owned)
            .collect()
    }
}

/// `a` of `a::b`, or `a` and `d` of `{a::{b, c}, d}`.
fn first_names(path: &str) -> Vec<&str> {
    fn first(path: &str) -> &str {
        let mut words = path
            .trim_start()
            .split(|c: char| !c.is_alphanumeric() && c != '_');
        words.next().unwrap()
    }
    let mut names = vec![first(path)];
    let mut depth = 0;
    for (at, c) in path.char_indices() {
        depth += i32::from(c == '{') - i32::from(c == '}');
        match (depth, c) {
            (0, _) => break,
            (1, '{' | ',') => names.push(first(&path[at + 1..])),
            _ => {}
        }
    }
    names.retain(|name| !name.is_empty());
    names
}

/// The modules in the order of the table.
fn documented_order() -> Vec<String> {
    let page = std::fs::read_to_string("docs/internals/architecture.md").unwrap();
    let table = page
        .lines()
        .skip_while(|line| !line.starts_with("| Module |"));
    table
        .take_while(|line| line.starts_with('|'))
        .flat_map(|row| row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2))
        .map(str::to_owned)
        .collect()
}

#[test]
fn a_module_imports_only_those_above_it() {
    let order = documented_order();
    let rank = |name: &str| order.iter().position(|module| module == name);
    let (mut seen, mut wrong) = (0, Vec::new());
    for file in SourceFile::all()
        .iter()
        .filter(|file| !UNLISTED.contains(&file.module()))
    {
        let own = rank(file.module()).unwrap_or_else(|| panic!("{} has no row", file.module()));
        for name in file.imports() {
            // Any other name is part of the public API, which stands on all but the program.
            let imported = rank(&name).or(rank("commands")).unwrap();
            seen += 1;
            if imported > own {
                wrong.push(format!("{} imports {name}", file.path.display()));
            }
        }
    }
    assert!(seen > 500, "only {seen} imports were found");
    assert!(wrong.is_empty(), "{wrong:#?}");
}

/// For each file or folder in `folder`, the siblings that it uses. What `mod.rs` itself defines is every file's to use.
fn uses_among_siblings(folder: &Path, files: &[SourceFile]) -> BTreeMap<String, BTreeSet<String>> {
    let inside = || {
        files
            .iter()
            .filter_map(|file| Some((file.path.strip_prefix(folder).ok()?, file)))
    };
    let child = |path: &Path| {
        Path::new(path.iter().next().unwrap())
            .file_stem()
            .unwrap()
            .to_str()
            .unwrap()
            .to_owned()
    };
    let mut owners = BTreeMap::from_iter(inside().map(|(path, _)| (child(path), child(path))));
    let (_, root) = inside()
        .find(|(path, _)| *path == Path::new("mod.rs"))
        .unwrap();
    for exported in root.code().split("use ").skip(1) {
        let path = exported
            .split(';')
            .next()
            .unwrap()
            .trim_start_matches("self::");
        if let Some((owner, names)) = path
            .split_once("::")
            .filter(|(owner, _)| owners.contains_key(*owner))
        {
            owners.extend(
                first_names(names)
                    .into_iter()
                    .map(|name| (name.to_owned(), owner.to_owned())),
            );
        }
    }
    let from_the_root = format!("crate::{}::", folder.display()).replace('/', "::");
    let mut uses = BTreeMap::<_, BTreeSet<_>>::new();
    for (path, file) in inside().filter(|(path, _)| *path != Path::new("mod.rs")) {
        let depth = path.iter().count() - usize::from(path.ends_with("mod.rs"));
        let code = file
            .code()
            .replace(&"super::".repeat(depth), &from_the_root);
        let names = code.split(&from_the_root).skip(1).flat_map(first_names);
        let used = names
            .filter_map(|name| owners.get(name))
            .filter(|owner| **owner != child(path));
        uses.entry(child(path)).or_default().extend(used.cloned());
    }
    uses
}

#[test]
fn the_files_of_a_module_form_no_circle() {
    let files = SourceFile::all();
    let mut seen = 0;
    for root in files.iter().filter(|file| file.path.ends_with("mod.rs")) {
        let mut uses = uses_among_siblings(root.path.parent().unwrap(), &files);
        seen += uses.values().map(BTreeSet::len).sum::<usize>();
        // Files that use no other are taken away until none is left, or only circles and their users.
        while let Some(leaf) = uses
            .keys()
            .find(|file| uses[*file].iter().all(|used| !uses.contains_key(used)))
        {
            uses.remove(&leaf.clone());
        }
        assert!(uses.is_empty(), "{}: {uses:#?}", root.path.display());
    }
    assert!(seen > 300, "only {seen} uses were found");
}

#[test]
fn no_module_has_over_a_fifth_of_the_source() {
    let files = SourceFile::all();
    let mut lines = BTreeMap::<_, usize>::new();
    for file in &files {
        *lines.entry(file.module()).or_default() += file.text.lines().count();
    }
    let total: usize = lines.values().sum();
    assert!(lines.values().all(|count| count * 5 <= total), "{lines:#?}");
    for module in documented_order() {
        assert!(lines.contains_key(&*module), "there is no module {module}");
    }
}

#[test]
fn each_stage_is_entered_from_one_place() {
    let files = SourceFile::all();
    for (call, expected) in [
        ("container::parts(", "input/walk.rs"),
        ("Analysis::new(", "pipeline/context.rs"),
        ("audit::clear(", "pipeline/context.rs"),
    ] {
        let callers = files.iter().filter(|file| file.code().contains(call));
        let callers = Vec::from_iter(callers.map(|file| &*file.path));
        assert_eq!(callers, [Path::new(expected)], "{call}");
    }
}
