//! Disagreements, by kind.

use std::collections::BTreeMap;

#[derive(Default)]
pub struct Report {
    kinds: BTreeMap<String, Vec<Vec<String>>>,
}

impl Report {
    pub fn add(&mut self, kind: &str, statements: &[&str]) {
        let on_one_line = |sql: &&str| Vec::from_iter(sql.split_whitespace()).join(" ");
        let example = statements.iter().map(on_one_line).collect();
        self.kinds.entry(kind.to_owned()).or_default().push(example);
    }

    /// Prints each kind's count and its shortest examples.
    pub fn print(self, examples: usize) {
        for (kind, mut found) in self.kinds {
            println!("\n{:>6}  {kind}", found.len());
            found.sort_by_key(|example| example[0].len());
            for example in found.iter().take(examples) {
                println!("        - {}", example.join("\n          "));
            }
        }
    }
}
