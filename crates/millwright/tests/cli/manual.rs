//! The manual builds, lists every page, and has no link that leads nowhere.

use std::path::{Path, PathBuf};
use std::process::Command;

use millwright_local::Peer;
use regex::Regex;

use crate::deploy::output;
use crate::folder::Folder;
use crate::generated::top;

fn pages() -> Vec<PathBuf> {
    let all = walkdir::WalkDir::new(top("docs")).into_iter();
    let all = all.map(|entry| entry.unwrap().into_path());
    all.filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .collect()
}

/// Without its blocks of code.
fn prose(page: &Path) -> String {
    std::fs::read_to_string(page)
        .unwrap()
        .split("```")
        .step_by(2)
        .collect()
}

fn has_anchor(page: &Path, anchor: &str) -> bool {
    prose(page)
        .lines()
        .filter(|line| line.starts_with('#'))
        .any(|heading| {
            let heading = heading
                .trim_start_matches(['#', ' '])
                .to_lowercase()
                .replace(' ', "-");
            heading.replace(
                |char: char| !char.is_alphanumeric() && !"-_".contains(char),
                "",
            ) == anchor
        })
}

#[test]
fn every_link_leads_to_a_file_and_a_heading_and_every_page_is_listed() {
    let (link, summary) = (
        Regex::new(r"\]\(([^)\s]+)\)").unwrap(),
        prose(&top("docs/SUMMARY.md")),
    );
    let mut broken = Vec::new();
    for page in pages() {
        let name = page.strip_prefix(top("docs")).unwrap().to_str().unwrap();
        assert!(
            name == "SUMMARY.md" || summary.contains(&format!("({name})")),
            "{name} is not listed"
        );
    }
    for page in pages()
        .into_iter()
        .chain(["README.md", "CHANGELOG.md", "CONTRIBUTING.md"].map(top))
    {
        for found in link
            .captures_iter(&prose(&page))
            .filter(|found| !found[1].starts_with("https://"))
        {
            let (file, anchor) = found[1].split_once('#').unwrap_or((&found[1], ""));
            let target = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            if !target.exists() || !(anchor.is_empty() || has_anchor(&target, anchor)) {
                broken.push(format!("{}: {}", page.display(), &found[1]));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[tokio::test]
async fn it_builds_with_mdbook() {
    let (folder, tools) = (Folder::new(), Peer::Mdbook.fetch().await.unwrap());
    let mut mdbook = Command::new(tools.join("mdbook"));
    output(
        mdbook
            .arg("build")
            .arg(top(""))
            .arg("--dest-dir")
            .arg(folder.path("book")),
    );
    assert!(folder.path("book/guides/secret.html").exists());
}
