//! Watching one process, until it is found unhealthy.

use std::time::Duration;

use muster_model::{
    HealthCheck, Span,
    service::{Endpoint, Stage},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::{Instant, sleep, timeout},
};

/// A process that has yet to pass a check is asked at least this often, so that an update need not wait.
const FIRST_CHECKS: Duration = Duration::from_millis(200);

/// Tells when a process that has just started has been well for the `steady` period, and when it is unwell.
pub async fn watch(endpoint: Endpoint, check: Option<HealthCheck>, steady: Span, tell: impl Fn(Stage)) {
    let Some(check) = check else {
        sleep(steady.into()).await;
        return tell(Stage::Steady);
    };
    let fault = match await_first_pass(&endpoint, &check).await {
        Ok(()) => follow(&endpoint, &check, steady.into(), &tell).await,
        Err(fault) => format!("it passed none within {}, and at the last {fault}", check.start_period()),
    };
    tell(Stage::Unhealthy(fault));
}

async fn await_first_pass(endpoint: &Endpoint, check: &HealthCheck) -> Result<(), String> {
    let started = Instant::now();
    loop {
        match probe(endpoint, check).await {
            Err(_) if started.elapsed() < check.start_period().into() => {
                sleep(FIRST_CHECKS.min(check.period().into())).await
            }
            outcome => return outcome,
        }
    }
}

/// Returns the fault once too many checks in a row have failed.
async fn follow(endpoint: &Endpoint, check: &HealthCheck, steady: Duration, tell: impl Fn(Stage)) -> String {
    let (mut well_since, mut is_steady, mut failures) = (Instant::now(), false, 0);
    loop {
        let until_steady = steady.saturating_sub(well_since.elapsed());
        let period = Duration::from(check.period());
        sleep(if is_steady || failures > 0 { period } else { period.min(until_steady) }).await;
        match probe(endpoint, check).await {
            Ok(()) => failures = 0,
            Err(fault) if failures + 1 >= check.fatal_failures() => return fault,
            Err(_) => (well_since, failures) = (Instant::now(), failures + 1),
        }
        if !is_steady && failures == 0 && well_since.elapsed() >= steady {
            is_steady = true;
            tell(Stage::Steady);
        }
    }
}

async fn probe(Endpoint { host, port, .. }: &Endpoint, check: &HealthCheck) -> Result<(), String> {
    let ask = async {
        let mut stream = TcpStream::connect((host.as_str(), *port)).await?;
        let Some(path) = &check.http else { return Ok(None) };
        let authority =
            if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        stream
            .write_all(
                format!("GET {path} HTTP/1.1\r\nhost: {authority}\r\nconnection: close\r\n\r\n").as_bytes(),
            )
            .await?;
        let mut head = [0; "HTTP/1.1 200".len()];
        stream.read_exact(&mut head).await?;
        // Hanging up on an answer half read would fill the server's log with errors.
        let _ =
            timeout(FIRST_CHECKS, tokio::io::copy(&mut stream.take(1 << 20), &mut tokio::io::sink())).await;
        Ok::<_, std::io::Error>(Some((path, head)))
    };
    match timeout(Duration::from(check.period()).max(Duration::from_secs(1)), ask).await {
        Err(_) => Err(format!("port {port} did not answer in time")),
        Ok(Err(error)) => Err(format!("port {port} gave an error: {error}")),
        Ok(Ok(None)) => Ok(()),
        Ok(Ok(Some((path, head)))) => match status(&head) {
            Some(200..400) => Ok(()),
            Some(status) => Err(format!("{path} answered with status {status}")),
            None => Err(format!("port {port} did not answer in HTTP")),
        },
    }
}

fn status(head: &[u8]) -> Option<u16> {
    str::from_utf8(head).ok()?.strip_prefix("HTTP/")?.split_once(' ')?.1.parse().ok()
}
