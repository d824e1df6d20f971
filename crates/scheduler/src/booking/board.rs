//! The bookable nodes over time, as one booking finds them. A node is drawn up when it is first asked.

use std::ops::Range;

use muster_ledger::{Class, Displace, Node, Outlook, Timeline};
use muster_model::{NodeId, Resources, Timestamp};

/// Nodes that one plan may ask, which bounds how long it holds the ledger.
const QUESTIONS: u32 = 1_000_000;

#[derive(Debug)]
pub(super) struct Board<'a> {
    outlook: &'a Outlook<'a>,
    displace: Displace,
    /// Whether time runs backwards over the window, so that what prefers early prefers late.
    is_mirrored: bool,
    /// In the order that they are filled: those with the fewest scarce resources first.
    nodes: Vec<(NodeId, &'a Node, Option<Timeline>)>,
    questions: u32,
}

/// A node on a board.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Square(pub usize);

impl<'a> Board<'a> {
    pub fn new(outlook: &'a Outlook<'a>, displace: Displace, is_mirrored: bool) -> Self {
        let bookable = outlook.ledger.nodes().filter(|(_, node)| node.is_bookable());
        let mut nodes: Vec<_> = bookable.map(|(id, node)| (id, node, None)).collect();
        nodes.sort_by_key(|(_, node, _)| node.capacity().named.len());
        Self { outlook, displace, is_mirrored, nodes, questions: 0 }
    }

    pub fn squares(&self) -> impl Iterator<Item = Square> + use<> {
        (0..self.nodes.len()).map(Square)
    }

    /// The same in stretches, where the nodes that have as many scarce resources as `first` go from that
    /// one round.
    pub fn stretches_from(&self, Square(first): Square) -> Vec<Range<usize>> {
        let scarce = |(_, node, _): &(NodeId, &Node, _)| node.capacity().named.len();
        let alike = |start: usize| {
            let most = scarce(self.nodes.get(start)?);
            Some(start..self.nodes.partition_point(|it| scarce(it) <= most))
        };
        let mut ahead = std::iter::successors(alike(first), |last| alike(last.end));
        ahead.next().into_iter().chain(std::iter::once(0..first)).chain(ahead).collect()
    }

    pub fn square_of(&self, id: NodeId) -> Option<Square> {
        let scarce = self.outlook.ledger.node(id)?.capacity().named.len();
        let found = self
            .nodes
            .binary_search_by_key(&(scarce, id), |(id, node, _)| (node.capacity().named.len(), *id));
        found.ok().map(Square)
    }

    pub fn node(&self, Square(at): Square) -> (NodeId, &'a Node) {
        (self.nodes[at].0, self.nodes[at].1)
    }

    pub fn is_exhausted(&self) -> bool {
        self.questions > QUESTIONS
    }

    /// A timeline of the outlook, in the board's time.
    pub fn turned(&self, timeline: Timeline) -> Timeline {
        if self.is_mirrored { timeline.mirrored(self.outlook.window.clone()) } else { timeline }
    }

    /// How many tasks of `class` a node can take for all of a time.
    pub fn room_for(&mut self, square: Square, class: &Class, during: &Range<Timestamp>) -> u32 {
        let (_, node) = self.node(square);
        self.questions += 1;
        if node.fit_ever(class).is_err() {
            return 0;
        }
        count_beside(node, class, &self.timeline(square).peak(during.start, during.end - during.start))
    }

    /// If a node would take more tasks of `class` at some later start: how many at most, and from when.
    pub fn gain(
        &mut self,
        square: Square,
        class: &Class,
        during: &Range<Timestamp>,
    ) -> Option<(Timestamp, u32)> {
        let ((_, node), count) = (self.node(square), self.room_for(square, class, during));
        let more = node.fit_ever(class).ok()?.checked_sub(count).filter(|&more| more > 0)?;
        let timeline = self.timeline(square);
        let (tightest, _) =
            timeline.spans(during.clone()).rfind(|(_, held)| count_beside(node, class, held) <= count)?;
        Some((timeline.next_change(tightest.start), more))
    }

    pub fn hold(&mut self, square: Square, during: &Range<Timestamp>, each: &Resources, tasks: u32) {
        self.timeline(square).book(during.clone(), each, tasks);
    }

    fn timeline(&mut self, Square(at): Square) -> &mut Timeline {
        let (id, node) = self.node(Square(at));
        let drawn = self.nodes[at].2.take();
        let timeline = drawn.unwrap_or_else(|| self.turned(self.outlook.on_node(id, node, self.displace)));
        self.nodes[at].2.insert(timeline)
    }
}

/// How many tasks of `class` fit on a node beside what is `held`.
pub(super) fn count_beside(node: &Node, class: &Class, held: &Resources) -> u32 {
    let mut room = node.room_when_empty().clone();
    room.narrow(node.capacity(), held);
    node.holds(&class.shape, &room).unwrap_or(0)
}

/// How often `each` goes into `all`.
pub(super) fn times(each: &Resources, all: &Resources) -> u32 {
    let times = each.iter().map(|(resource, amount)| all.get(resource) / amount).min();
    times.and_then(|times| times.try_into().ok()).unwrap_or(u32::MAX)
}
