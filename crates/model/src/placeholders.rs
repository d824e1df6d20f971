//! The patterns that name a task's output files and fill its `task_env`.

use crate::{JobId, OsText, textual::digits};

/// The most digits that a number is padded to.
const WIDEST: usize = 20;

/// What the placeholders stand for in one attempt.
#[derive(Clone, Copy, Debug)]
pub struct Placeholders<'a> {
    /// `{job}`.
    pub job: JobId,
    /// `{group}`.
    pub group: &'a str,
    /// `{task}`: the task's index.
    pub task: u32,
    /// `{attempt}`, from 1. `{restart}` is one less, and empty in the first.
    pub attempt: u32,
    /// `{cpus}`: those that the task holds, rounded up.
    pub cpus: u64,
    /// `{node}`.
    pub node: &'a str,
    /// `{nodes}`: those of its gang with commas between them, or else its own.
    pub nodes: &'a str,
}

impl Placeholders<'_> {
    /// `pattern` with its placeholders filled in. `{task:4}` pads with zeros, and any other brace
    /// stands for itself.
    pub fn fill(&self, pattern: &OsText) -> OsText {
        let mut filled = Vec::new();
        let mut rest = &pattern.0[..];
        while let Some((&first, after)) = rest.split_first() {
            match (first == b'{').then(|| self.leading(after)).flatten() {
                Some((value, after)) => {
                    filled.extend(value.bytes());
                    rest = after;
                }
                None => {
                    filled.push(first);
                    rest = after;
                }
            }
        }
        OsText(filled)
    }

    /// The value of the placeholder that `text` closes, and what follows it.
    fn leading<'t>(&self, text: &'t [u8]) -> Option<(String, &'t [u8])> {
        let end = text.iter().take("attempt:00}".len()).position(|&byte| byte == b'}')?;
        let inside = str::from_utf8(&text[..end]).ok()?;
        let (name, width) = inside.split_once(':').unwrap_or((inside, "0"));
        let width = digits(width).filter(|&width: &usize| width <= WIDEST)?;
        let value = match name {
            "job" => format!("{:0width$}", self.job.0),
            "task" => format!("{:0width$}", self.task),
            "attempt" => format!("{:0width$}", self.attempt),
            "cpus" => format!("{:0width$}", self.cpus),
            "restart" if self.attempt <= 1 => String::new(),
            "restart" => format!("{:0width$}", self.attempt - 1),
            "group" => self.group.into(),
            "node" => self.node.into(),
            "nodes" => self.nodes.into(),
            _ => return None,
        };
        Some((value, &text[end + 1..]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_placeholders_change() {
        let task = Placeholders {
            job: JobId(7),
            group: "train",
            task: 12,
            attempt: 2,
            cpus: 4,
            node: "a",
            nodes: "a,b",
        };
        let pattern = OsText(b"{job}/{group}-{{task}}.{attempt}{}{x}%\xff".into());
        assert_eq!(task.fill(&pattern).0, b"7/train-{12}.2{}{x}%\xff");
        let pattern = "{task:4} {task:99} {node} {nodes} {restart}.{cpus}".into();
        assert_eq!(task.fill(&pattern), "0012 {task:99} a a,b 1.4".into());
        assert_eq!(Placeholders { attempt: 1, ..task }.fill(&"{restart}".into()), "".into());
    }
}
