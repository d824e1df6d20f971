//! The tour in the manual, typed as it stands.

use crate::harness::*;

#[test]
fn getting_started_prints_what_it_says() {
    let page = include_str!("../../docs/getting-started.md");
    let blocks = Vec::from_iter(page.split("```").skip(1).step_by(2));
    let sandbox = Sandbox::new();
    let up = sandbox.launcher().words("up --listen 127.0.0.1:0").spawn();
    up.until_it_says("Muster is up");
    assert!(blocks.len() >= 8);
    for pair in blocks.chunks(2) {
        let (script, expected) =
            (pair[0].strip_prefix("sh\n").unwrap(), pair[1].strip_prefix("text\n").unwrap());
        let printed = sandbox.tool("sh").arg("-ec").arg(script).succeeds();
        assert!(printed.ends_with(expected), "{script}\nprinted:\n{printed}");
    }
}
