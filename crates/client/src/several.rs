//! One request for each of several jobs.

use futures_util::{Stream, StreamExt, stream};

/// Requests under way at once, which then share the log's syncs.
const AT_ONCE: usize = 16;
/// Each of those takes a connection, which is worth its handshake only over this many.
const WORTH_A_CONNECTION: usize = 16;

/// The answer to a `request` for each of the `items`, in their order. A few are asked for one by one.
pub fn several<T, A: Future>(items: Vec<T>, request: impl FnMut(T) -> A) -> impl Stream<Item = A::Output> {
    let at_once = (items.len() / WORTH_A_CONNECTION).clamp(1, AT_ONCE);
    stream::iter(items).map(request).buffered(at_once)
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// How many of `count` requests are under way together, if later ones are often answered sooner.
    async fn most_at_once(count: usize) -> usize {
        let (open, most) = (Cell::new(0), Cell::new(0));
        let request = async |item| {
            open.set(open.get() + 1);
            most.set(most.get().max(open.get()));
            for _ in item % 3..3 {
                tokio::task::yield_now().await;
            }
            open.set(open.get() - 1);
            item
        };
        let answers: Vec<_> = several(Vec::from_iter(0..count), &request).collect().await;
        assert_eq!(answers, Vec::from_iter(0..count));
        most.get()
    }

    #[tokio::test]
    async fn a_few_go_one_by_one_and_many_together_and_answers_keep_their_order() {
        assert_eq!(most_at_once(0).await, 0);
        assert_eq!(most_at_once(WORTH_A_CONNECTION).await, 1);
        assert_eq!(most_at_once(1_000).await, AT_ONCE);
    }
}
