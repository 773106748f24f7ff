//! The checkpoint: what the input knows of its session at the MQTT broker.

use super::MqttSettings;
use super::unconfirmed::Unconfirmed;
use crate::live::checkpoint;
use eywa_model::{Result, origin};
use eywa_mqtt::{MqttFilter, Version};
use serde::{Deserialize, Serialize};

const VERSION: u8 = 2;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct MqttSession {
    /// Gives the client id, unless the settings do. It stays when they are edited, so that a new
    /// URL for the same broker finds the same session.
    pub id: u64,
    /// Where the last connection was made.
    home: Option<Home>,
    /// The filters of the settings, with a NUL between them.
    filter: String,
    /// Earlier filters, to which the session may still be subscribed.
    old_filters: Vec<String>,
    /// Another client made the session, or may have: it can have subscriptions that are not known.
    is_inherited: bool,
    /// Whether any subscription was ever granted. Before that, no message can be missed.
    has_begun: bool,
    /// Retained messages come with each subscription, and count only with a filter's first.
    pub has_had_retained: bool,
    /// The subscription was granted at QoS 0, so the broker keeps nothing during a break.
    is_at_qos_0: bool,
    /// Some sender publishes at QoS 0, and brokers need not keep such messages either.
    pub has_sender_at_qos_0: bool,
    /// Messages may have been missed, and the stream has not yet been told.
    has_gap: bool,
    pub unconfirmed: Unconfirmed,
}

/// What names a session.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Home {
    pub url: String,
    pub client_id: String,
}

/// The first version of the checkpoint.
#[derive(Deserialize)]
struct FirstVersion {
    /// Of the URL and the filter.
    digest: u64,
    id: u64,
    has_subscribed: bool,
    recent: Vec<u64>,
}

impl Home {
    pub fn new(settings: &MqttSettings, id: u64) -> Self {
        let client_id = settings.client_id.clone().unwrap_or_else(|| generated_id(id));
        Self { url: settings.url.clone(), client_id }
    }
}

fn generated_id(id: u64) -> String {
    format!("eywa{id:016x}")
}

impl MqttSession {
    pub fn restore(stored: Option<&[u8]>, settings: &MqttSettings) -> Self {
        let mut session = stored
            .and_then(|stored| checkpoint::decode_version(VERSION, stored))
            .or_else(|| Some(Self::migrate(checkpoint::decode(stored)?, settings)))
            .unwrap_or_else(|| Self { id: fastrand::u64(..), ..Self::default() });
        let filters = settings.topics.subscription();
        if session.filter != filters {
            let former = std::mem::replace(&mut session.filter, filters);
            session.old_filters.extend(former.split('\0').map(String::from));
            let is_present = |old: &str| session.filter.split('\0').any(|filter| filter == old);
            session.old_filters.retain(|old| !is_present(old) && !old.is_empty());
            session.has_had_retained = false;
        }
        session
    }

    fn migrate(first: FirstVersion, settings: &MqttSettings) -> Self {
        let home = Some(Home::new(settings, first.id));
        // The first version left old subscriptions behind under a fixed client id.
        let is_inherited = settings.client_id.is_some();
        if first.digest != origin(&[&settings.url, &settings.topics.subscription()]) {
            // The old filter is not known. A new id makes the old session an orphan, which is ended.
            return Self { id: fastrand::u64(..), home, is_inherited, ..Self::default() };
        }
        Self {
            id: first.id,
            home,
            filter: settings.topics.subscription(),
            is_inherited,
            has_begun: first.has_subscribed,
            has_had_retained: first.has_subscribed,
            unconfirmed: Unconfirmed::without_ids(first.recent),
            ..Self::default()
        }
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        checkpoint::encode_version(VERSION, self)
    }

    /// Under MQTT 5, Mosquitto sends a message once for each subscription that matches it, and
    /// under 3.1.1 once in all. So 3.1.1 is safer while there may be unknown subscriptions.
    pub fn version(&self) -> Version {
        if self.is_inherited { Version::V3 } else { Version::V5 }
    }

    /// Notes a connection, and whether the broker had a session for it. Gives the session of
    /// earlier settings, if that is now left behind.
    pub fn connected(&mut self, home: &Home, session_present: bool) -> Option<Home> {
        let former = self.home.replace(home.clone());
        let has_same_id = former.as_ref().is_some_and(|it| it.client_id == home.client_id);
        if session_present && has_same_id {
            self.has_gap |= self.is_at_qos_0 || self.has_sender_at_qos_0;
            return None;
        }
        // The messages in flight went with the session, and packet ids begin anew.
        self.unconfirmed = Unconfirmed::default();
        self.old_filters.clear();
        self.is_inherited = session_present && home.client_id != generated_id(self.id);
        self.has_gap = self.has_begun;
        self.has_had_retained &= former.as_ref().is_some_and(|it| it.url == home.url);
        former.filter(|former| former != home)
    }

    pub fn old_filters(&self) -> Vec<MqttFilter> {
        self.old_filters.iter().filter_map(|text| MqttFilter::new(text)).collect()
    }

    pub fn unsubscribed(&mut self) {
        self.old_filters.clear();
    }

    /// Notes a granted subscription, and tells whether messages may have been missed before it.
    pub fn subscribed(&mut self, qos: u8) -> bool {
        (self.has_begun, self.has_had_retained, self.is_at_qos_0) = (true, true, qos == 0);
        std::mem::take(&mut self.has_gap)
    }

    pub fn refused(&mut self) {
        self.has_gap = self.has_begun;
    }
}
