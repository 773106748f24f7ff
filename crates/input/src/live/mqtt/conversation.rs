//! One connection to the MQTT broker: subscribes, and turns messages into rows.
//!
//! Messages are committed in groups: all that have arrived when the connection falls idle. A group
//! is acknowledged only after that, so no message is lost between the broker and the spool.

use super::link::MqttLink;
use super::{Lapse, Mqtt, MqttSettings, TICK};
use crate::live::{Contact, Envelope, RowSink};
use crate::text::excerpt;
use eywa_model::{Diagnostic, Place};
use eywa_mqtt::{
    MqttError, MqttMessage, Packet, PacketReceiver, Reason, TopicSubscription, Version,
};
use std::time::{Duration, Instant};

/// When a ping has had no answer for so long, the stream is told that the link is lost.
const DOUBT: Duration = Duration::from_secs(3);
/// When it has had none for so long, the connection is given up.
const DESPAIR: Duration = Duration::from_secs(15);
/// A subscription that was refused is tried again after this long.
const RETRY: Duration = Duration::from_secs(2);
/// Acknowledgements are confirmed after this long, or sooner after this many new messages. Each
/// commit stores the unconfirmed ones.
const CONFIRM_AFTER: Duration = Duration::from_secs(1);
const CONFIRM_EVERY: usize = 32;

pub(super) struct Conversation<'a> {
    input: &'a mut Mqtt,
    link: &'a MqttLink<'a>,
    sink: &'a mut dyn RowSink,
    /// MQTT 3.1.1 cannot subscribe without getting the retained messages again.
    drops_retained: bool,
    state: ConversationState,
    /// How many of the filters have been granted, one after the other, and the lowest QoS of them.
    granted: (usize, u8),
    /// Whether messages were taken since the last commit, and which await acknowledgement.
    has_group: bool,
    group_ids: Vec<u16>,
    /// The session has changed since it was last committed.
    is_unsaved: bool,
    has_had_message: bool,
    confirmation: Confirmation,
    /// How long the input has listened in vain for the answer to a ping. Time that it spends in
    /// the sink, or paused, is not the broker's fault and does not count.
    silence: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ConversationState {
    /// A subscription is to be sent at this time.
    Due(Instant),
    /// One was sent at this time.
    Asked(Instant),
    Subscribed,
}

struct Confirmation {
    /// The ping whose answer is awaited, and how many of the oldest messages that will confirm.
    awaited: Option<(u64, usize)>,
    /// When the last one was asked for. A message that is sent again resets this, so that none is
    /// forgotten while the broker is still repeating them.
    since: Instant,
    new_messages: usize,
}

impl<'a> Conversation<'a> {
    pub fn new(
        input: &'a mut Mqtt,
        link: &'a MqttLink<'a>,
        version: Version,
        sink: &'a mut dyn RowSink,
    ) -> Self {
        Self {
            drops_retained: version == Version::V3 && input.session.has_had_retained,
            input,
            link,
            sink,
            state: ConversationState::Due(Instant::now()),
            granted: (0, 1),
            has_group: false,
            group_ids: Vec::new(),
            is_unsaved: false,
            has_had_message: false,
            confirmation: Confirmation { awaited: None, since: Instant::now(), new_messages: 0 },
            silence: Duration::ZERO,
        }
    }

    /// Returns when the sink closes or the connection fails.
    pub fn run(mut self, receiver: &mut PacketReceiver) -> Result<(), Lapse> {
        let ended = self.converse(receiver);
        if matches!(ended, Err(Lapse::Lost(_))) && self.is_unsaved {
            self.input.save(self.sink, false)?;
        }
        ended
    }

    fn converse(&mut self, receiver: &mut PacketReceiver) -> Result<(), Lapse> {
        while !self.sink.is_closed() {
            let taken = self.take_packets(receiver);
            self.commit()?;
            if taken? && self.state == ConversationState::Subscribed {
                self.sink.contact(Contact::Heard);
            }
            self.acknowledge()?;
            self.subscribe_if_due()?;
            if self.link.receive(receiver)? {
                self.end_silence();
            } else {
                self.rest(receiver)?;
            }
        }
        Ok(())
    }

    fn subscribe_if_due(&mut self) -> Result<(), MqttError> {
        if !matches!(self.state, ConversationState::Due(time) if time <= Instant::now()) {
            return Ok(());
        }
        self.state = ConversationState::Asked(Instant::now());
        let Mqtt { settings, session, .. } = &*self.input;
        self.link.send(|sender| {
            // The old filters go first, or a message that matches both might come twice.
            let old_filters = session.old_filters();
            if !old_filters.is_empty() {
                sender.unsubscribe(old_filters)?;
            }
            sender.subscribe(&TopicSubscription {
                filter: &settings.topics.filters[self.granted.0],
                is_acknowledged: settings.is_acknowledged,
                wants_retained: !session.has_had_retained,
            })
        })
    }

    /// Takes the packets that have arrived, and tells whether there was any.
    fn take_packets(&mut self, receiver: &mut PacketReceiver) -> Result<bool, Lapse> {
        let mut has_any = false;
        while let Some(packet) = receiver.packet()? {
            has_any = true;
            match packet {
                Packet::Message(message) => self.take(&message),
                Packet::Subscribed(Ok(qos)) => self.granted(qos)?,
                Packet::Subscribed(Err(reason)) => self.refused(reason),
                Packet::Unsubscribed => self.input.session.unsubscribed(),
                Packet::Pong(number) => self.confirm(number),
                Packet::Published { .. } => return Err(MqttError::Malformed.into()),
            }
        }
        Ok(has_any)
    }

    fn granted(&mut self, qos: u8) -> Result<(), Diagnostic> {
        let MqttSettings { url, topics, is_acknowledged, .. } = &self.input.settings;
        let Some(filter) = topics.filters.get(self.granted.0) else { return Ok(()) };
        let (client_id, qos) = (self.input.home().client_id, qos.min(self.granted.1));
        tracing::info!("subscribed to `{}` at {url}, as `{client_id}`", filter.as_str());
        self.granted = (self.granted.0 + 1, qos);
        if self.granted.0 < topics.filters.len() {
            self.state = ConversationState::Due(Instant::now());
            return Ok(());
        }
        if qos == 0 && *is_acknowledged {
            tracing::warn!("{url} grants only QoS 0, so it keeps no messages during a break");
        }
        (self.state, self.input.trouble) = (ConversationState::Subscribed, None);
        self.sink.contact(Contact::Made { forgotten: self.input.session.subscribed(qos) });
        self.input.save(self.sink, !self.group_ids.is_empty())
    }

    fn refused(&mut self, reason: Reason) {
        let MqttSettings { url, topics, .. } = &self.input.settings;
        let Some(filter) = topics.filters.get(self.granted.0) else { return };
        let why = format!("{url} refuses a subscription to `{}`: {reason}", filter.as_str());
        let why = Diagnostic::new(why).help("check the topic, and the MQTT broker's access rules");
        self.input.tell_lost(why, self.sink);
        self.input.session.refused();
        (self.state, self.is_unsaved) = (ConversationState::Due(Instant::now() + RETRY), true);
    }

    fn take(&mut self, message: &MqttMessage<'_>) {
        self.has_group = true;
        if let Some(id) = message.id {
            self.group_ids.push(id);
            if !self.input.session.unconfirmed.admit(id, message) {
                self.confirmation.since = Instant::now();
                return;
            }
            self.confirmation.new_messages += 1;
        }
        let Mqtt { settings: MqttSettings { topics, .. }, intake, .. } = &*self.input;
        let Some(captures) = topics.captures(message.topic, intake.format.columns.len()) else {
            if !topics.filters.iter().any(|filter| filter.matches(message.topic)) {
                self.warn_of_topic(message.topic);
            }
            return;
        };
        if !message.is_retained {
            self.note_qos(message);
        } else if self.drops_retained {
            return;
        }
        let from = Envelope { topic: Some(message.topic), retained: message.is_retained };
        let name = || format!("topic {}", excerpt(message.topic.as_bytes()));
        if message.is_cut {
            let why = Diagnostic::new("this message is larger than 1 MiB");
            self.sink.reject(message.payload, why.at(Place::new(name(), 0, 0)), from);
        } else {
            self.input.intake.message(message.payload, from, &captures, &name, self.sink);
        }
    }

    /// Notes whether senders use QoS 0, as far as the last connection with messages has shown.
    fn note_qos(&mut self, message: &MqttMessage<'_>) {
        let noted = &mut self.input.session.has_sender_at_qos_0;
        let is_so = message.id.is_none() || (*noted && self.has_had_message);
        self.is_unsaved |= std::mem::replace(noted, is_so) != is_so;
        self.has_had_message = true;
    }

    fn warn_of_topic(&mut self, topic: &str) {
        if !std::mem::replace(&mut self.input.has_warned_of_topic, true) {
            tracing::warn!(
                "{} sends messages of an earlier subscription, such as one of topic {}. They are \
                 passed over. If they go on coming, give the stream another `client_id`",
                self.input.settings.url,
                excerpt(topic.as_bytes())
            );
        }
    }

    fn commit(&mut self) -> Result<(), Diagnostic> {
        if !std::mem::take(&mut self.has_group) {
            return Ok(());
        }
        let is_awaited = !self.group_ids.is_empty();
        if std::mem::take(&mut self.is_unsaved) || is_awaited {
            self.input.save(self.sink, is_awaited)
        } else {
            self.sink.commit(None, false)
        }
    }

    /// Acknowledges the committed group. Now and then a ping follows, to confirm all so far.
    fn acknowledge(&mut self) -> Result<(), MqttError> {
        let Confirmation { awaited, since, new_messages } = &mut self.confirmation;
        let unconfirmed = self.input.session.unconfirmed.len();
        let confirms = awaited.is_none()
            && unconfirmed > 0
            && (*new_messages >= CONFIRM_EVERY || since.elapsed() >= CONFIRM_AFTER);
        if self.group_ids.is_empty() && !confirms {
            return Ok(());
        }
        self.link.send(|sender| {
            self.group_ids.drain(..).for_each(|id| sender.acknowledge(id));
            if confirms {
                (*awaited, *since) = (Some((sender.ping(), unconfirmed)), Instant::now());
                *new_messages = 0;
            }
            Ok(())
        })
    }

    fn confirm(&mut self, pong: u64) {
        if let Some((_, count)) = self.confirmation.awaited.take_if(|(ping, _)| *ping <= pong) {
            self.input.session.unconfirmed.confirm(count);
            self.is_unsaved = true;
        }
    }

    /// Nothing has come for a tick.
    fn rest(&mut self, receiver: &PacketReceiver) -> Result<(), Lapse> {
        if std::mem::take(&mut self.is_unsaved) {
            self.input.save(self.sink, false)?;
        }
        if self.link.pings() > receiver.pongs() {
            self.silence += TICK;
        }
        let is_ignored =
            matches!(self.state, ConversationState::Asked(time) if time.elapsed() > DESPAIR);
        if self.silence >= DESPAIR || is_ignored {
            return Err(MqttError::Silent.into());
        }
        if self.silence >= DOUBT {
            self.input.tell_lost(self.input.no_connection(&MqttError::Silent), self.sink);
        }
        Ok(())
    }

    /// A connection that speaks again has lost nothing.
    fn end_silence(&mut self) {
        if std::mem::take(&mut self.silence) >= DOUBT && self.state == ConversationState::Subscribed
        {
            tracing::info!("{} answers again", self.input.settings.url);
            self.input.trouble = None;
            self.sink.contact(Contact::Made { forgotten: false });
        }
    }
}
