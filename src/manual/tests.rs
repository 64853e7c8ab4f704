//! Checks that every page is published, and that its links work in the repository and in rustdoc.

use std::{collections::BTreeSet, fs, path::Path};

use super::PAGES;

const README: &str = "README.md";

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The text of a file, without its code blocks.
fn prose(file: &str) -> String {
    let text = fs::read_to_string(root().join(file)).unwrap_or_else(|it| panic!("{file}: {it}"));
    text.split("```").step_by(2).collect()
}

fn files() -> impl Iterator<Item = String> {
    PAGES.iter().map(|page| format!("docs/{page}")).chain([README.to_owned()])
}

/// Each piece of the text that starts after `open` and ends before `close`.
fn between<'a>(text: &'a str, open: &'a str, close: char) -> impl Iterator<Item = &'a str> {
    text.split(open).skip(1).filter_map(move |rest| rest.split(close).next())
}

fn has_anchor(text: &str, anchor: &str) -> bool {
    text.lines().filter(|line| line.starts_with('#')).any(|heading| {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        words.replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), "") == anchor
    })
}

#[test]
fn every_page_is_published_and_listed() {
    let readme = prose(README);
    for entry in fs::read_dir(root().join("docs")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        if name.ends_with(".md") {
            assert!(PAGES.contains(&&*name), "add {name} to src/manual/mod.rs");
            assert!(readme.contains(&format!("][{name}]")), "link to {name} from {README}");
        }
    }
}

#[test]
fn links_work_in_the_repository() {
    for file in files() {
        let text = prose(&file);
        let folder = if file == README { "docs/" } else { "" };
        for link in between(&text, "][", ']') {
            let definition = format!("[{link}]: {folder}{link}");
            assert!(text.lines().any(|line| line == definition), "add `{definition}` to {file}");
            let (page, anchor) = link.split_once('#').unzip();
            let target = prose(&format!("docs/{}", page.unwrap_or(link)));
            assert!(anchor.is_none_or(|it| has_anchor(&target, it)), "{file}: no heading {link}");
        }
        for anchor in between(&text, "](#", ')') {
            assert!(has_anchor(&text, anchor), "{file}: no heading #{anchor}");
        }
    }
}

#[test]
fn links_work_in_rustdoc() {
    let text = String::from_iter(files().map(|file| prose(&file)));
    let needed = BTreeSet::from_iter(between(&text, "][", ']').map(|link| {
        let (page, anchor) = link.split_once(".md").unwrap();
        format!("[{link}]: crate::manual::{}{anchor}", page.replace('-', "_"))
    }));
    let defined = BTreeSet::from_iter(include_str!("links.md").trim().lines().map(str::to_owned));
    let wrong = Vec::from_iter(needed.symmetric_difference(&defined));
    assert!(wrong.is_empty(), "missing or unused in src/manual/links.md: {wrong:#?}");
}

#[test]
fn no_link_names_a_file_inline() {
    for file in files() {
        for link in between(&prose(&file), "](", ')') {
            let works_in_rustdoc = link.starts_with('#') || link.starts_with("https://");
            assert!(works_in_rustdoc, "{file}: write the link to {link} as a reference");
        }
    }
}
