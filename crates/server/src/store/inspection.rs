//! Checking a bundle before it is accepted. A server takes nobody's word for what is in one.

use std::collections::BTreeSet;

use bytes::Bytes;
use muster_model::{
    Size, Stream,
    api::{Problem, ProblemCode},
    files::{Bundle, Entry, Findings, OUTPUTS_FOLDER, Page, Staging, stream_file},
    limits,
};

use crate::context::Context;

/// What one attempt may send back.
#[derive(Clone, Debug)]
pub(crate) struct Terms {
    pub staging: Staging,
    pub index: u32,
}

/// An attempt's files so far.
struct Inspection<'a> {
    staging: &'a Staging,
    declared: BTreeSet<Vec<u8>>,
    seen: BTreeSet<Vec<u8>>,
    bytes: u64,
    findings: Findings,
}

fn invalid(why: impl ToString) -> Problem {
    ProblemCode::Invalid.because(why)
}

impl Context {
    /// Checks a bundle whose `root` has just come, and if it is an attempt's, says what is in it.
    pub async fn inspect(
        &self,
        bundle: Bundle,
        root: Bytes,
        terms: Option<&Terms>,
    ) -> Result<Option<Findings>, Problem> {
        let root = self.decode_page(bundle.space, bundle.root, root).await?;
        let pages = match &*root {
            Page::Index(pages) => pages.iter().map(Some).collect(),
            Page::Entries(_) => vec![None],
        };
        let mut inspection = terms.map(Inspection::new);
        let (mut files, mut last) = (0, None);
        for listed in pages {
            let page = match listed {
                Some((_, checksum)) => self.page(bundle.space, *checksum).await?,
                None => root.clone(),
            };
            let first = page.entries().first().map(|entry| &entry.path);
            if listed.is_some_and(|(start, _)| first != Some(start) || first <= last.as_ref()) {
                return Err(invalid("the pages of a list of files do not follow each other"));
            }
            files += page.entries().len();
            if files > limits::FILES_PER_BUNDLE {
                let limit = limits::FILES_PER_BUNDLE;
                return Err(
                    ProblemCode::TooLarge.because(format!("an upload may have {limit} files at most"))
                );
            }
            if let Some(inspection) = &mut inspection {
                page.entries().iter().try_for_each(|entry| inspection.add(entry))?;
            }
            last = page.entries().last().map(|entry| entry.path.clone());
        }
        Ok(inspection.map(Inspection::finish))
    }
}

impl<'a> Inspection<'a> {
    fn new(Terms { staging, index }: &'a Terms) -> Self {
        let declared = staging.outputs_of(*index).into_iter().collect();
        Self { staging, declared, seen: BTreeSet::new(), bytes: 0, findings: Findings::NOTHING }
    }

    fn add(&mut self, entry: &Entry) -> Result<(), Problem> {
        let undeclared = || invalid(format!("`{}` is not among the task's outputs", entry.path));
        let Some(path) = entry.path.0.strip_prefix(OUTPUTS_FOLDER.as_bytes()) else {
            let mut streams =
                [Stream::Stdout, Stream::Stderr].into_iter().filter(|_| self.staging.sends_streams);
            let stream =
                streams.find(|&it| entry.path.0 == stream_file(it).as_bytes()).ok_or_else(undeclared)?;
            return self.add_stream(stream, entry);
        };
        let ends = (1..=path.len()).filter(|&end| matches!(path.get(end), None | Some(b'/')));
        let outputs = Vec::from_iter(ends.filter_map(|end| self.declared.get(&path[..end]).cloned()));
        if outputs.is_empty() {
            return Err(undeclared());
        }
        self.seen.extend(outputs);
        self.bytes = self.bytes.saturating_add(entry.content.size());
        self.findings.add(entry);
        self.staging.admit(self.bytes)
    }

    fn add_stream(&mut self, stream: Stream, entry: &Entry) -> Result<(), Problem> {
        if entry.content.size() > limits::SENT_STREAM_BYTES {
            let limit = Size(limits::SENT_STREAM_BYTES);
            return Err(
                ProblemCode::TooLarge.because(format!("its {} is past the limit of {limit}", entry.path))
            );
        }
        if stream == Stream::Stdout && entry.content.size() > 0 {
            self.findings.stdout_bytes = entry.content.size();
            if self.declared.is_empty() {
                self.findings.add(entry);
            }
        }
        Ok(())
    }

    fn finish(self) -> Findings {
        Findings { is_complete: self.seen.len() == self.declared.len(), ..self.findings }
    }
}
