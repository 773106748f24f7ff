//! Publishes at QoS 1, and tells what the broker made of each message.

use crate::{Endpoint, MqttConnection, MqttError, Packet, Reason, SessionExpiry, Version};
use std::time::Duration;
use tokio::time::{Instant, timeout, timeout_at};

/// The most messages that are sent before the first of them is answered.
const WINDOW: usize = 64;
/// How long the broker may take to answer.
const PATIENCE: Duration = Duration::from_secs(30);

pub struct MqttPublisher {
    connection: MqttConnection,
    /// It starts at one and doubles while the broker takes all. So after a failure the first
    /// message goes alone: no later one overtakes it, and a refusal can only be about it.
    window: usize,
    /// The size of the largest message that was taken. None is sent behind a larger one: if that
    /// were refused for its size, those behind it would be delivered now, and then again.
    proven_size: usize,
    next_ping: Instant,
}

#[derive(Clone, Copy, Debug)]
pub struct Publication<'a> {
    /// It has no wildcard.
    pub topic: &'a str,
    pub payload: &'a str,
    /// The broker keeps it for later subscribers.
    pub retain: bool,
}

/// What became of the first messages in a list.
#[derive(Debug)]
pub enum Verdict {
    /// The broker has taken so many.
    Taken(usize),
    /// The broker refuses the first, and would refuse that one again.
    Unfit(Reason),
    /// The broker refuses the first for now.
    Refused(Reason),
}

impl MqttPublisher {
    pub async fn connect(endpoint: &Endpoint, client_id: &str) -> Result<Self, MqttError> {
        let connection = endpoint.connect(client_id, SessionExpiry::None, Version::V5).await?;
        if !connection.limits.has_qos_1 {
            let why = "the MQTT broker has no QoS 1, so it cannot say that it took a message";
            return Err(MqttError::Unsendable(why.to_owned()));
        }
        let next_ping = Instant::now() + connection.ping_interval;
        Ok(Self { connection, window: 1, proven_size: 0, next_ping })
    }

    /// Sends the first of `messages`, and maybe more. Those that the verdict does not cover are to
    /// be sent again. After an error, the publisher is of no more use.
    pub async fn publish(&mut self, messages: &[Publication<'_>]) -> Result<Verdict, MqttError> {
        let MqttConnection { sender, limits, .. } = &mut self.connection;
        let mut ids = Vec::new();
        for message in messages.iter().take(self.window.min(limits.in_flight)) {
            match sender.publish(message, limits.packet_size) {
                Some(id) => ids.push(id),
                None if ids.is_empty() => return Ok(Verdict::Unfit(Reason::TOO_LARGE)),
                None => break,
            }
            // A broker may refuse one topic and take another, whose message would then come twice.
            let changes_topic =
                messages.get(ids.len()).is_some_and(|next| next.topic != message.topic);
            if message.size() > self.proven_size || changes_topic {
                break;
            }
        }
        sender.flush().await?;
        let mut answers = vec![None; ids.len()];
        let answered = timeout(PATIENCE, self.collect(&ids, &mut answers)).await;
        let taken = answers.iter().take_while(|it| it.is_some_and(Reason::is_success)).count();
        self.window = if taken == ids.len() { WINDOW.min(self.window * 2) } else { 1 };
        let sizes = messages[..taken].iter().map(Publication::size);
        self.proven_size = sizes.fold(self.proven_size, usize::max);
        match (answered.unwrap_or(Err(MqttError::Silent)), answers.first()) {
            _ if taken > 0 => Ok(Verdict::Taken(taken)),
            (_, Some(&Some(reason))) if is_lasting(reason) => Ok(Verdict::Unfit(reason)),
            (_, Some(&Some(reason))) => Ok(Verdict::Refused(reason)),
            (Err(MqttError::Dismissed(reason)), _) if ids.len() == 1 && is_lasting(reason) => {
                Ok(Verdict::Unfit(reason))
            }
            (answered, _) => answered.map(|()| Verdict::Taken(0)),
        }
    }

    /// Keeps the connection open while there is nothing to publish, and returns when it breaks.
    /// It may be cancelled at any point.
    pub async fn idle(&mut self) -> MqttError {
        loop {
            if let Err(error) = self.listen().await {
                return error;
            }
        }
    }

    async fn listen(&mut self) -> Result<(), MqttError> {
        let MqttConnection { receiver, sender, ping_interval, .. } = &mut self.connection;
        while receiver.packet()?.is_some() {}
        if let Ok(filled) = timeout_at(self.next_ping, receiver.fill()).await {
            return filled;
        }
        if sender.pings() > receiver.pongs() + 2 {
            return Err(MqttError::Silent);
        }
        sender.ping();
        self.next_ping = Instant::now() + *ping_interval;
        sender.flush().await
    }

    /// Waits for the answer to each of the messages with these ids.
    async fn collect(
        &mut self,
        ids: &[u16],
        answers: &mut [Option<Reason>],
    ) -> Result<(), MqttError> {
        let receiver = &mut self.connection.receiver;
        while answers.contains(&None) {
            match receiver.packet()? {
                Some(Packet::Published { id, reason }) => {
                    if let Some(index) = ids.iter().position(|sent| *sent == id) {
                        answers[index] = Some(reason);
                    }
                }
                Some(_) => {}
                None => receiver.fill().await?,
            }
        }
        Ok(())
    }
}

impl Publication<'_> {
    fn size(&self) -> usize {
        self.topic.len() + self.payload.len()
    }
}

/// Whether a refusal is about the message itself.
fn is_lasting(reason: Reason) -> bool {
    matches!(reason, Reason::TOO_LARGE | Reason::BAD_PAYLOAD)
}
