//! Listens to a topic for a while, to learn what its messages are like.

use super::MqttSettings;
use crate::live::network;
use eywa_model::{Diagnostic, Result};
use eywa_mqtt::{MqttError, Packet, SessionExpiry, TopicSubscription, Version};
use std::time::Duration;
use tokio::time::{Instant, timeout_at};

/// Each message's topic and payload.
pub(crate) type Messages = Vec<(String, Vec<u8>)>;

impl MqttSettings {
    /// The cells that a wanted topic holds, for each of so many columns.
    pub fn captures<'a>(&self, topic: &'a str, columns: usize) -> Option<Vec<&'a str>> {
        self.topics.captures(topic, columns)
    }

    /// Stops after so many messages, or so much time. It leaves no session behind.
    pub fn sample(&self, most: usize, patience: Duration) -> Result<Messages> {
        let (endpoint, runtime, mut messages) = (self.endpoint()?, network::runtime()?, Vec::new());
        let listening = async {
            let client_id = format!("eywa{:016x}", fastrand::u64(..));
            let mut link = endpoint.connect(&client_id, SessionExpiry::None, Version::V5).await?;
            for filter in &self.topics.filters {
                let wish =
                    TopicSubscription { filter, is_acknowledged: false, wants_retained: true };
                link.sender.subscribe(&wish)?;
            }
            let (end, mut ping_time) = (Instant::now() + patience, Instant::now());
            while messages.len() < most && Instant::now() < end {
                link.sender.flush().await?;
                timeout_at(end.min(ping_time), link.receiver.fill()).await.unwrap_or(Ok(()))?;
                if Instant::now() >= ping_time {
                    link.sender.ping();
                    ping_time = Instant::now() + link.ping_interval;
                }
                while let Some(packet) = link.receiver.packet()? {
                    match packet {
                        Packet::Message(it)
                            if !it.is_cut && self.captures(it.topic, 0).is_some() =>
                        {
                            messages.push((it.topic.to_owned(), it.payload.to_vec()));
                        }
                        Packet::Subscribed(Err(reason)) => return Err(MqttError::Refused(reason)),
                        _ => {}
                    }
                }
            }
            link.sender.disconnect();
            link.sender.flush().await
        };
        let outcome = runtime.block_on(listening);
        runtime.shutdown_background();
        outcome.map(|()| messages).map_err(|error| {
            Diagnostic::new(format!("cannot listen at {}: {error}", self.url))
                .help("check that the MQTT broker runs, and lets this user subscribe to the topic")
        })
    }
}
