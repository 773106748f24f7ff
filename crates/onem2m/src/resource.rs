//! The attributes of oneM2M resources that are read here, and oneM2M's spelling of time.

use eywa_model::Time;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// The `cseType` of an infrastructure node.
pub(crate) const INFRASTRUCTURE: u8 = 1;

pub(crate) trait Resource: DeserializeOwned {
    /// The member of a message that holds it.
    const KEY: &str;
    /// Its `resourceType`.
    const TYPE: u8;
}

macro_rules! resources {
    ($($name:ident = $kind:literal $key:literal { $($short:literal $field:ident: $type:ty,)* })*) => {$(
        #[derive(Debug, Deserialize)]
        pub(crate) struct $name {
            $(#[serde(rename = $short)] pub $field: $type,)*
        }

        impl Resource for $name {
            const KEY: &str = $key;
            const TYPE: u8 = $kind;
        }
    )*};
}

resources! {
    Policy = 1 "m2m:acp" {
        "ri" id: String,
    }
    Application = 2 "m2m:ae" {
        "rn" name: Option<String>,
        "rr" is_reachable: Option<bool>,
        "lt" modified: Option<CseTime>,
    }
    Container = 3 "m2m:cnt" {
        "ri" id: String,
        "lbl" labels: Option<Vec<String>>,
        "st" state: Option<u64>,
        "ct" created: Option<CseTime>,
        "cni" count: Option<u64>,
        "mni" max_count: Option<u64>,
        "mbs" max_bytes: Option<u64>,
        "mia" max_age: Option<u64>,
    }
    Instance = 4 "m2m:cin" {
        "ri" id: String,
        "rn" name: Option<String>,
        "ct" created: CseTime,
        "st" state: Option<u64>,
        "con" content: Option<Box<RawValue>>,
    }
    Root = 5 "m2m:cb" {
        "csi" id: String,
        "rn" name: String,
    }
    Remote = 16 "m2m:csr" {
        "csi" id: String,
        "cb" base: String,
        "cst" kind: Option<u8>,
        "dcse" descendants: Option<Vec<String>>,
    }
    Subscription = 23 "m2m:sub" {}
}

impl Container {
    /// Whether one of its limits may have made it delete instances.
    pub fn may_have_deleted(&self) -> bool {
        let is_full = self.max_count.is_some() && self.count >= self.max_count;
        is_full || self.max_bytes.is_some() || self.max_age.is_some()
    }

    /// The earliest stamp that an instance can have which is made at `time`. Mobius and OM2M cut
    /// their times to whole seconds.
    pub fn earliest_stamp(&self, time: Time) -> Time {
        const SECOND: i64 = 1_000_000;
        let has_fractions = self.created.is_some_and(|created| created.0.0 % SECOND != 0);
        if has_fractions { time } else { Time(time.0 - time.0.rem_euclid(SECOND)) }
    }
}

impl Instance {
    /// Whether its state can be its number in the container, which counts from 1.
    pub fn has_number(&self) -> bool {
        self.state.is_some_and(|state| state > 0)
    }
}

/// A time in UTC such as `20240301T072054,991853`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CseTime(pub Time);

impl<'de> Deserialize<'de> for CseTime {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let civil = String::deserialize(deserializer)?.parse::<DateTime>();
        let time = civil.and_then(|civil| Offset::UTC.to_timestamp(civil));
        let time = time.map_err(|_| Error::custom("`ct` is not a oneM2M time"))?;
        Ok(Self(Time(time.as_microsecond())))
    }
}

/// Spells a time for a CSE. One that no calendar holds becomes the start of the year 0.
pub(crate) fn stamp(time: Time) -> String {
    time.civil().unwrap_or_default().strftime("%Y%m%dT%H%M%S,%6f").to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_with_and_without_a_fraction() {
        let read = |text: &str| serde_json::from_value::<CseTime>(text.into()).ok().map(|s| s.0);
        assert_eq!(read("20010909T014640,000500"), Some(Time(1_000_000_000_000_500)));
        assert_eq!(read("20010909T014640"), Some(Time(1_000_000_000_000_000)));
        assert_eq!(read("yesterday"), None);
        assert_eq!(stamp(Time(1_000_000_000_000_500)), "20010909T014640,000500");
    }
}
