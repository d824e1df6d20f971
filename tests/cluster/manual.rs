//! The manual's examples, typed as they stand.
//!
//! A `sh` block that a `text` block follows directly is run, and must print exactly that. A `toml`
//! block whose first line is a comment with a file's name is saved under that name first.

use std::{fs, path::Path};

use crate::harness::*;

/// Where the manual has `muster up` listen.
const USUAL_ADDRESS: &str = "127.0.0.1:7700";

/// What a page has its reader do.
enum Example<'a> {
    Save { name: &'a str, text: &'a str },
    Type { script: &'a str, prints: &'a str },
}

impl<'a> Example<'a> {
    /// The example that starts with the first of `parts`, which are a page's blocks and prose in turn.
    fn at(parts: &[&'a str]) -> Option<Self> {
        if let Some(text) = parts[0].strip_prefix("toml\n") {
            let name = text.lines().next()?.strip_prefix("# ").filter(|name| name.ends_with(".toml"))?;
            return Some(Self::Save { name, text });
        }
        let [block, "\n\n", output, ..] = parts else { return None };
        Some(Self::Type { script: block.strip_prefix("sh\n")?, prints: output.strip_prefix("text\n")? })
    }

    fn all_in(page: &'a str) -> Vec<Self> {
        let parts = Vec::from_iter(page.split("```"));
        (1..parts.len()).step_by(2).filter_map(|block| Self::at(&parts[block..])).collect()
    }
}

/// Follows a page's examples in order, on a new cluster of one cpu, which is all that a reader may have.
fn follow(page: &Path, examples: &[Example<'_>]) {
    let sandbox = Sandbox::new();
    let up = sandbox.launcher().words("up --listen 127.0.0.1:0 --cpus 1").spawn();
    up.until_it_says("Muster is up");
    let connection = sandbox.launcher().words("cluster check").succeeds();
    let (_, address) = connection.trim().split_once('@').unwrap();
    let shell = sandbox.launcher().program("bash").words("-e -o pipefail -c");
    for example in examples {
        match *example {
            Example::Save { name, text } => fs::write(sandbox.folder("work").join(name), text).unwrap(),
            Example::Type { script, prints } => {
                let printed = shell.clone().arg(script.replace(USUAL_ADDRESS, address)).succeeds();
                assert_eq!(printed, prints, "in {}:\n{script}", page.display());
            }
        }
    }
}

#[test]
fn every_example_prints_what_its_page_says() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let files = files_under(&root.join("docs")).into_iter().chain([root.join("README.md")]);
    let mut followed = 0;
    for page in files.filter(|path| path.extension() == Some("md".as_ref())) {
        let text = fs::read_to_string(&page).unwrap();
        let examples = Example::all_in(&text);
        if !examples.is_empty() {
            follow(&page, &examples);
            followed += 1;
        }
    }
    assert!(followed >= 15, "only {followed} pages have examples that run");
}
