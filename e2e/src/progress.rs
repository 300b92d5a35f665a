//! Progress lines for long steps.

use std::io::{Write, stderr};
use std::pin::pin;
use std::time::{Duration, Instant};

const REMINDER: Duration = Duration::from_secs(15);

/// Announces `work`, and repeats the line with the time spent for as long as it runs.
pub async fn step<T>(label: &str, work: impl Future<Output = T>) -> T {
    say(&format!("==> {label}"));
    let start = Instant::now();
    let mut work = pin!(work);
    loop {
        if let Ok(outcome) = tokio::time::timeout(REMINDER, &mut work).await {
            return outcome;
        }
        say(&format!("    {label}: {} s", start.elapsed().as_secs()));
    }
}

/// Bypasses the test runner, which would hold `eprintln!` back until the test ends. This crate's
/// own unit tests fetch nothing real, and stay quiet.
fn say(line: &str) {
    if !cfg!(test) {
        let _ = writeln!(stderr(), "{line}");
    }
}
