//! Tables in Markdown and plots in SVG.

mod flame;
mod hardware;
mod plot;
mod summary;
mod table;
mod targets;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

pub use flame::flame_graph;
pub use hardware::hardware;
pub use plot::plot;
pub use summary::{Summary, quantile};
pub use table::{Table, case_table, figure};
pub use targets::Targets;

/// Prints each section, and saves it both alone and as part of one document.
pub struct Report {
    folder: PathBuf,
    path: PathBuf,
    document: String,
    failures: Vec<String>,
}

impl Report {
    pub fn new(folder: &Path, name: &str) -> Result<Report> {
        fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
        let path = folder.join(format!("{name}.md"));
        Ok(Report {
            folder: folder.to_owned(),
            path,
            document: String::new(),
            failures: Vec::new(),
        })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn section(&mut self, name: &str, title: &str, body: &str) -> Result<()> {
        fs::write(self.folder.join(format!("{name}.md")), body)?;
        let text = format!("## {title}\n\n{}\n\n", body.trim_end());
        print!("{text}");
        self.append(&text)
    }

    pub fn image(&mut self, name: &str, svg: &str) -> Result<()> {
        fs::write(self.folder.join(format!("{name}.svg")), svg)?;
        self.append(&format!("![{name}]({name}.svg)\n\n"))
    }

    /// Makes [`Report::finish`] fail.
    pub fn fail(&mut self, failure: String) {
        eprintln!("FAILED: {failure}");
        self.failures.push(failure);
    }

    pub fn finish(mut self) -> Result<()> {
        let failures: String =
            self.failures.iter().map(|failure| format!("- {failure}\n")).collect();
        if !failures.is_empty() {
            self.append(&format!("## Failures\n\n{failures}"))?;
        }
        eprintln!("Written to {}", self.path.display());
        ensure!(failures.is_empty(), "these failed:\n{failures}");
        Ok(())
    }

    fn append(&mut self, text: &str) -> Result<()> {
        self.document += text;
        Ok(fs::write(&self.path, &self.document)?)
    }
}

/// Fills each `<!-- bench NAME -->` … `<!-- end -->` of the page for which `results` has a NAME.md.
pub fn publish(results: &Path, docs: &Path) -> Result<()> {
    let path = docs.join("../loadtests/RESULTS.md");
    let page = fs::read_to_string(&path).with_context(|| path.display().to_string())?;
    let section = |name: &str| {
        let body = fs::read_to_string(results.join(format!("{name}.md"))).ok();
        println!("{name}: {}", if body.is_some() { "replaced" } else { "no result, kept" });
        body
    };
    fs::write(&path, fill(&page, section)?)?;
    let headline = results.join("relay-prepared-16.svg");
    if headline.exists() {
        fs::create_dir_all(docs.join("images"))?;
        fs::copy(headline, docs.join("images/performance.svg"))?;
    }
    Ok(())
}

fn fill(page: &str, section: impl Fn(&str) -> Option<String>) -> Result<String> {
    const START: &str = "<!-- bench ";
    const END: &str = "<!-- end -->";
    let mut parts = page.split(START);
    let mut filled = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (name, rest) = part.split_once(" -->").context("a marker is not closed")?;
        let (old, rest) = rest.split_once(END).with_context(|| format!("{name} has no {END}"))?;
        let body = section(name).map_or(old.to_owned(), |new| format!("\n\n{}\n\n", new.trim()));
        filled += &format!("{START}{name} -->{body}{END}{rest}");
    }
    Ok(filled)
}

fn escape_xml(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_sections_with_a_result_are_replaced() {
        let page =
            "a\n<!-- bench x -->\nold\n<!-- end -->\nb\n<!-- bench y -->\nold\n<!-- end -->\n";
        let filled = fill(page, |name| (name == "x").then(|| "new\n".to_owned())).unwrap();
        assert_eq!(filled, page.replacen("\nold\n", "\n\nnew\n\n", 1));
    }
}
