//! Output that has been uploaded: with an attempt's result, or by a node before it left.

use muster_model::{
    Extent, NodeId,
    api::{Problem, ProblemCode},
    files::{Bundle, segment_file, stream_file},
};

use super::{Missing, Source};

impl Source<'_> {
    /// Reads from an attempt's own bundle, in which its output starts at 0.
    pub(super) async fn read_sent(&self, bundle: Bundle, extents: &[Extent]) -> Result<Vec<u8>, Missing> {
        let (mut reader, mut bytes) = (self.context.reader(bundle), Vec::new());
        for extent in extents {
            reader.read(stream_file(self.stream), stretch(extent), &mut bytes).await.map_err(missing)?;
        }
        Ok(bytes)
    }

    /// Reads from what a node has handed over, if that is all there.
    pub(super) async fn read_handed_over(
        &self,
        node: NodeId,
        extents: &[Extent],
    ) -> Option<Result<Vec<u8>, Missing>> {
        let bundle = self.context.replica.ledger().files().handed_over(self.job, node)?;
        let (mut reader, mut bytes) = (self.context.reader(bundle), Vec::new());
        for extent in extents {
            // Which it is depends on whether the node's agent was root.
            let [of_account, of_agent] =
                [Some(self.account.as_str()), None].map(|it| segment_file(it, extent.segment));
            let read = match reader.read(&of_account, stretch(extent), &mut bytes).await {
                Err(Problem { code: ProblemCode::Conflict, .. }) => {
                    reader.read(&of_agent, stretch(extent), &mut bytes).await
                }
                read => read,
            };
            match read {
                Ok(()) => {}
                Err(Problem { code: ProblemCode::Conflict, .. }) => return None,
                Err(problem) => return Some(Err(missing(problem))),
            }
        }
        Some(Ok(bytes))
    }
}

fn stretch(extent: &Extent) -> std::ops::Range<u64> {
    extent.offset..extent.offset.saturating_add(extent.length)
}

fn missing(problem: Problem) -> Missing {
    let why = format!("some output that a node uploaded cannot be read: {problem}");
    if problem.code == ProblemCode::Unavailable { Missing::ForNow(why) } else { Missing::ForGood(why) }
}
