//! The files of Nexmark, the auction site of Tucker, Tufte, Papadimos and Maier (2002). The shares,
//! sizes and skews are those of its common form, which Apache Beam and Flink use.
//!
//! There is an event in each millisecond. Of every 50, the first is a new person, the next three
//! are new auctions, and the rest are bids.

use super::data::{Data, at};
use anyhow::Result;
use fastrand::Rng;
use std::io::Write;
use std::ops::Range;

const ROUND: u64 = 50;
const AUCTIONS_IN_ROUND: u64 = 3;
const FIRST_ID: u64 = 1000;
/// Bids and sales go to the newest few people and auctions, and to a few that are yet to come.
const ACTIVE_PEOPLE: u64 = 1000;
const OPEN_AUCTIONS: u64 = 100;
const YET_TO_COME: u64 = 10;
/// A popular person or auction gives way to another once this many more have come.
const POPULAR_FOR: u64 = 100;
const CHANNELS: u64 = 10_000;
const SIDE_KEYS: u64 = 10_000;
const POPULAR_CHANNELS: [&str; 4] = ["Apple", "Baidu", "Facebook", "Google"];
const STATES: [&str; 6] = ["AZ", "CA", "ID", "OR", "WA", "WY"];
const CITIES: [&str; 6] = ["Tucson", "San Diego", "Twin Falls", "Eugene", "Spokane", "Laramie"];

impl Data {
    /// The numbers of the events at these places in each round.
    fn events(self, places: Range<u64>) -> impl Iterator<Item = u64> {
        (0..self.rows).filter(move |event| places.contains(&(event % ROUND)))
    }

    pub(super) fn people(self, out: &mut dyn Write) -> Result<()> {
        writeln!(out, "ts,id,name,email,card,city,state,extra")?;
        for event in self.events(0..1) {
            let random = &mut self.random("people", event);
            let [first, last, user, host] = [7, 9, 7, 5].map(|most| letters(random, 3..most));
            write!(out, "{},{},{first} {last},", time(event)?, FIRST_ID + event / ROUND)?;
            let card = [(); 4].map(|()| format!("{:04}", random.u16(..10_000))).join(" ");
            let (city, state) = (pick(random, &CITIES), pick(random, &STATES));
            writeln!(out, "{user}@{host}.com,{card},{city},{state},{}", filler(random, 140))?;
        }
        Ok(())
    }

    pub(super) fn auctions(self, out: &mut dyn Write) -> Result<()> {
        writeln!(out, "ts,id,item,description,opening,reserve,expires,seller,category,extra")?;
        let mean_length = OPEN_AUCTIONS * ROUND / AUCTIONS_IN_ROUND;
        for (id, event) in (FIRST_ID..).zip(self.events(1..1 + AUCTIONS_IN_ROUND)) {
            let random = &mut self.random("auctions", event);
            let (item, description) = (letters(random, 3..20), letters(random, 3..100));
            let (opening, expires) =
                (price(random), time(event + random.u64(1..=2 * mean_length))?);
            write!(out, "{},{id},{item},{description},{opening},", time(event)?)?;
            write!(out, "{},{expires},{},", opening + price(random), person(random, event, 0))?;
            writeln!(out, "{},{}", random.u8(10..15), filler(random, 390))?;
        }
        Ok(())
    }

    pub(super) fn bids(self, out: &mut dyn Write) -> Result<()> {
        writeln!(out, "ts,auction,bidder,price,channel,url,extra")?;
        let channels: Vec<_> = (0..CHANNELS).map(|number| self.channel(number)).collect();
        for event in self.events(1 + AUCTIONS_IN_ROUND..ROUND) {
            let random = &mut self.random("bids", event);
            let (auction, bidder) = (auction(random, event), person(random, event, 1));
            write!(out, "{},{auction},{bidder},{},", time(event)?, price(random))?;
            let among = if random.bool() { POPULAR_CHANNELS.len() } else { channels.len() };
            writeln!(out, "{},{}", pick(random, &channels[..among]), filler(random, 68))?;
        }
        Ok(())
    }

    /// The table that bids are enriched from.
    pub(super) fn side(out: &mut dyn Write) -> Result<()> {
        writeln!(out, "key,label")?;
        (0..SIDE_KEYS).try_for_each(|key| Ok(writeln!(out, "{key},label-{key}")?))
    }

    /// A channel's name and its URL, as two cells. The popular ones come first, and nine in ten of
    /// the others have their number in the URL.
    fn channel(self, number: u64) -> String {
        let random = &mut self.random("channels", number);
        let path = [(); 3].map(|()| letters(random, 3..5)).join("/");
        let url = format!("https://www.example.com/{path}/item.htm?query=1");
        match POPULAR_CHANNELS.get(number as usize) {
            Some(name) => format!("{name},{url}"),
            None if random.u8(..10) == 0 => format!("channel-{number},{url}"),
            None => format!("channel-{number},{url}&channel_id={}", random.u32(..)),
        }
    }
}

/// Three times in four this is the popular seller, or with `beside` a popular person next to that.
fn person(random: &mut Rng, event: u64, beside: u64) -> u64 {
    let newest = event / ROUND;
    if random.u8(..4) > 0 {
        return FIRST_ID + newest - newest % POPULAR_FOR + beside;
    }
    FIRST_ID + random.u64(newest.saturating_sub(ACTIVE_PEOPLE)..=newest + YET_TO_COME)
}

/// Half of all bids are for the popular auction.
fn auction(random: &mut Rng, event: u64) -> u64 {
    let newest = (event / ROUND + 1) * AUCTIONS_IN_ROUND - 1;
    if random.bool() {
        return FIRST_ID + newest - newest % POPULAR_FOR;
    }
    FIRST_ID + random.u64(newest.saturating_sub(OPEN_AUCTIONS)..=newest + YET_TO_COME)
}

/// In cents, from a dollar to a million, with each order of magnitude as likely as the others.
fn price(random: &mut Rng) -> u64 {
    10f64.powf(2.0 + 6.0 * random.f64()).round() as u64
}

/// Flink reads no `T` between the date and the time of day.
fn time(event: u64) -> Result<String> {
    Ok(at(event)?.strftime("%F %T%.3f").to_string())
}

fn letters(random: &mut Rng, lengths: Range<usize>) -> String {
    let length = random.usize(lengths);
    (0..length).map(|_| random.lowercase()).collect()
}

/// Brings an event to its kind's mean size.
fn filler(random: &mut Rng, mean: usize) -> String {
    letters(random, mean * 4 / 5..mean * 6 / 5)
}

fn pick<'a, T>(random: &mut Rng, all: &'a [T]) -> &'a T {
    &all[random.usize(..all.len())]
}
