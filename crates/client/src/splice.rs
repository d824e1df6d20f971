//! Carrying a conversation between two connections.

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, copy, split};

/// Copies both ways until `far` has no more to say. However `near` ends, `far` is shut down in good order,
/// which tells it that this go-between is not what failed.
pub async fn splice(near: impl AsyncRead + AsyncWrite, far: impl AsyncRead + AsyncWrite) {
    let ((mut from_near, mut to_near), (mut from_far, mut to_far)) = (split(near), split(far));
    let forth = async {
        let _ = copy(&mut from_near, &mut to_far).await;
        let _ = to_far.shutdown().await;
    };
    let back = async {
        let _ = copy(&mut from_far, &mut to_near).await;
        let _ = to_near.shutdown().await;
        // What is still unread would reset the connection, and lose what is on its way.
        let _ = copy(&mut from_far, &mut tokio::io::sink()).await;
    };
    tokio::select! {
        () = back => {}
        never = async { forth.await; std::future::pending().await } => never,
    }
}
