//! Each folder of this crate may use only those before it in [`LAYERS`].

use std::{fs, path::Path};

const LAYERS: [&str; 14] = [
    "logic",
    "sphere",
    "error",
    "value",
    "backend",
    "shape",
    "check",
    "query",
    "geo",
    "model",
    "database",
    "table",
    "repository",
    "admin",
];

/// The first name of each path that starts from the crate's root, outside comments.
fn roots(source: &str) -> Vec<String> {
    let code =
        String::from_iter(source.lines().filter(|line| !line.trim_start().starts_with("//")));
    // An exported macro is named from the root, wherever it is declared.
    let (code, mut roots) = (code.replace("crate::leaf!", "crate::shape::leaf!"), Vec::new());
    for path in code.split("crate::").skip(1) {
        let name = |path: &str| {
            String::from_iter(path.trim_start().chars().take_while(|it| it.is_alphanumeric()))
        };
        roots.push(name(path.trim_start_matches('{')));
        let mut depth = 0;
        for (at, character) in path.char_indices().take_while(|_| path.starts_with('{')) {
            match character {
                '{' => depth += 1,
                '}' if depth == 1 => break,
                '}' => depth -= 1,
                ',' if depth == 1 => roots.push(name(&path[at + 1..])),
                _ => {}
            }
        }
    }
    roots.retain(|root| !root.is_empty());
    roots
}

/// `depth` is that of the folder's own module, whose `super` must not reach the root.
fn check(folder: &Path, allowed: &[&str], depth: usize) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            check(&path, allowed, depth + 1);
            continue;
        }
        let source = fs::read_to_string(&path).unwrap();
        for root in roots(&source) {
            assert!(allowed.contains(&&*root), "{} uses `crate::{root}`", path.display());
        }
        let to_root = "super::".repeat(depth + usize::from(!path.ends_with("mod.rs")));
        assert!(!source.contains(&to_root), "{} uses `{to_root}`", path.display());
    }
}

#[test]
fn a_folder_uses_only_those_above_it() {
    assert_eq!(roots("use crate::{a::{B, C}, d};\n// crate::e\ncrate::f::G"), ["a", "d", "f"]);
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for entry in fs::read_dir(source).unwrap().map(Result::unwrap).filter(|it| it.path().is_dir()) {
        let at = LAYERS.iter().position(|layer| entry.file_name() == *layer);
        check(&entry.path(), &LAYERS[..=at.expect("each folder has its place in LAYERS")], 1);
    }
}
