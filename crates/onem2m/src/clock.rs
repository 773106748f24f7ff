//! Compares the CSE's clock with the source's.
//!
//! oneM2M's times are in UTC, and carry no zone. OM2M writes its local time all the same. Readings
//! that seem hours old would never be fetched, so such a CSE is refused.

use crate::address::ResourceAddress;
use crate::client::CseClient;
use crate::resource::Application;
use eywa_model::{Diagnostic, Duration, Time};
use serde_json::json;

/// Less than the offset of any time zone, and far more than a clock that is kept in step strays.
pub(crate) const MAX_SKEW: Duration = Duration::from_secs(600);

/// Has the CSE stamp the source's application, by an update that changes nothing. `None` if the CSE
/// does not allow that.
pub(crate) async fn skew(
    client: &CseClient,
    own: &ResourceAddress,
    known: &Application,
) -> Option<Duration> {
    let before = Time::now();
    let unchanged = json!({ "rr": known.is_reachable? });
    let stamped = client.update::<Application>(own, unchanged).await.ok()?.modified?.0;
    Some(stamped - stamped.clamp(before, Time::now().max(before)))
}

/// Why a CSE whose times are `skew` ahead cannot be read, if it cannot.
pub(crate) fn refusal(skew: Duration) -> Option<Diagnostic> {
    let (size, side) = (Duration(skew.0.abs()), if skew.0 < 0 { "behind" } else { "ahead of" });
    let minutes = (size.to_std().as_secs() + 30) / 60;
    (size > MAX_SKEW).then(|| {
        Diagnostic::new(format!("the CSE's times are {minutes} minutes {side} this machine's UTC"))
            .help("run the CSE in UTC (OM2M: -Duser.timezone=UTC), and keep both clocks in step")
    })
}
