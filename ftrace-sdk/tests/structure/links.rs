//! Every relative link in the repository's Markdown files leads to a file, and to a heading in it.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

#[derive(Default)]
struct Page {
    /// The targets of its links and images.
    links: Vec<String>,
    anchors: BTreeSet<String>,
}

impl Page {
    fn parse(markdown: &str) -> Self {
        let (mut page, mut heading) = (Self::default(), String::new());
        let mut uses = HashMap::new();
        for event in Parser::new_ext(markdown, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string());
                }
                Event::Start(Tag::Heading { .. }) => heading.clear(),
                Event::Text(text) | Event::Code(text) => heading.push_str(&text),
                Event::End(TagEnd::Heading(_)) => {
                    let anchor = anchor_of(&heading);
                    let earlier = uses.entry(anchor.clone()).and_modify(|n| *n += 1).or_insert(0);
                    let suffix = if *earlier == 0 { String::new() } else { format!("-{earlier}") };
                    page.anchors.insert(anchor + &suffix);
                }
                _ => {}
            }
        }
        page
    }

    fn read(path: &Path) -> Self {
        Self::parse(&std::fs::read_to_string(path).unwrap())
    }
}

/// GitHub's rule: lower case, hyphens for spaces, and no other punctuation than `-` and `_`.
fn anchor_of(heading: &str) -> String {
    let is_kept = |c: &char| c.is_alphanumeric() || matches!(c, '-' | '_');
    heading.to_lowercase().replace(' ', "-").chars().filter(is_kept).collect()
}

fn markdown_files(path: &Path) -> Vec<PathBuf> {
    if !path.is_dir() {
        return Vec::from_iter(path.extension().is_some_and(|it| it == "md").then(|| path.into()));
    }
    let is_ours = |entry: &std::fs::DirEntry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        !name.starts_with('.') && !["target", "node_modules", "corpus"].contains(&name.as_str())
    };
    let entries = std::fs::read_dir(path).unwrap().map(Result::unwrap).filter(is_ours);
    entries.flat_map(|entry| markdown_files(&entry.path())).collect()
}

fn resolves(from: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { from.to_owned() } else { from.with_file_name(file) };
    target.exists() && (anchor.is_empty() || Page::read(&target).anchors.contains(anchor))
}

#[test]
fn every_relative_link_resolves() {
    let files = markdown_files(&crate::in_repository(""));
    assert!(files.len() > 10, "{files:?}");
    let mut broken = Vec::new();
    for file in &files {
        let links = Page::read(file).links.into_iter().filter(|link| !link.contains(':'));
        let links = links.filter(|link| !resolves(file, link));
        broken.extend(links.map(|link| format!("{}: {link}", file.display())));
    }
    assert!(broken.is_empty(), "these links lead nowhere:\n{}", broken.join("\n"));
}

#[test]
fn a_missing_file_or_heading_is_noticed() {
    let page =
        Page::parse("# The `#[traced]` macro\n## Limits\n## Limits\n```\n# code [a](b)\n```");
    assert_eq!(Vec::from_iter(page.anchors), ["limits", "limits-1", "the-traced-macro"]);
    assert!(page.links.is_empty());

    let readme = crate::in_repository("README.md");
    let links = ["#license", "docs/files.md", "docs/none.md", "docs/files.md#none"];
    assert_eq!(links.map(|link| resolves(&readme, link)), [true, true, false, false]);
}
