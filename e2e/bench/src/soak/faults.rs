//! What goes wrong, and how often.

use std::sync::Mutex;
use std::time::Duration;

use e2e::proxy::{Fault, Proxy};
use e2e::{GitServer, web};
use fastrand::Rng;

/// One request in this many meets a fault.
const ODDS: u32 = 12;
/// One change in this many comes with a fault of all open watches.
const WATCH_ODDS: u32 = 15;

const OF_ANY_REQUEST: [Fault; 6] = [
    Fault::Refuse(403),
    Fault::Refuse(500),
    Fault::Throttle(1),
    Fault::Hang,
    Fault::LoseReply,
    Fault::Delay(Duration::from_millis(300)),
];
const OF_WATCHES: [Fault; 1] = [Fault::Expire];
const OF_OTHERS: [Fault; 3] = [Fault::Refuse(409), Fault::WithholdReply, Fault::Truncate];

pub fn afflict(proxy: &Proxy, mut rng: Rng) {
    proxy.inject(move |request| {
        let own = if request.is_watch() {
            &OF_WATCHES[..]
        } else {
            &OF_OTHERS
        };
        let fault = rng.choice([&OF_ANY_REQUEST, own].concat());
        fault.filter(|_| rng.u32(..ODDS) == 0)
    });
}

pub fn upset_watches(proxy: &Proxy, rng: &mut Rng) {
    match rng.u32(..2 * WATCH_ODDS) {
        0 => proxy.freeze_watches(),
        1 => proxy.cut_watches(),
        _ => {}
    }
}

pub fn afflict_git(git: &GitServer, rng: Rng) {
    let rng = Mutex::new(rng);
    git.intercept(move |request, backend| {
        let fails = rng.lock().is_ok_and(|mut rng| rng.u32(..ODDS) == 0);
        async move {
            if fails {
                web::response(503, "")
            } else {
                backend.answer(request).await
            }
        }
    });
}
