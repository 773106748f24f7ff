//! Seeded data with the layout, the columns and about the graph sizes of a CityBench checkout.

use super::query::PREFIXES;
use super::{Entry, Node};
use crate::lab::{read, write};
use crate::roads::{Roads, START, civil};
use anyhow::{Result, bail};
use fastrand::Rng;
use regex::Regex;
use std::fmt::Write;
use std::path::Path;

const ROWS: u64 = 5000;
/// The sensors in the repository beside those that have a stream.
const OTHER_SENSORS: usize = 5000;

pub fn checkout(folder: &Path, node: &Node) -> Result<()> {
    let mut random = Rng::with_seed(2014);
    let place = |within, entry: &Entry| {
        folder.join(within).join(entry.file.file_name().unwrap_or_default())
    };
    std::fs::create_dir_all(folder.join("streams"))?;
    for entry in &node.stream {
        match entry.name().strip_prefix("AarhusTrafficData") {
            Some(id) => Roads::single(id.parse()?, ROWS).write(&place("streams", entry))?,
            None => write(&place("streams", entry), &stream(entry.name(), &mut random)?)?,
        }
    }
    for entry in &node.graph {
        let triples = match entry.name() {
            "SensorRepository" => sensors(node, &mut random)?,
            "AarhusLibraryEvents" => events("library", 1500, &mut random)?,
            _ => events("culture", 100, &mut random)?,
        };
        write(&place("dataset", entry), &format!("{PREFIXES}{triples}"))?;
    }
    Ok(())
}

fn stream(name: &str, random: &mut Rng) -> Result<String> {
    type Cells = fn(&mut Rng) -> String;
    let (header, cells): (_, Cells) = if name.contains("Parking") {
        let header = "updatetime,vehiclecount,totalspaces";
        (Some(header), |random| format!("{},210", random.u32(100..250).min(210)))
    } else if name.contains("Pollution") {
        let header =
            "timestamp,ozone,particullate_matter,carbon_monoxide,sulfure_dioxide,nitrogen_dioxide";
        (Some(header), |random| [(); 5].map(|()| random.u32(15..215).to_string()).join(","))
    } else if name.contains("Weather") {
        (Some("TIMESTAMP,hum,tempm,wspdm"), |random| {
            format!("{},{},{:.1}", random.u32(30..100), random.u32(5..28), 30.0 * random.f64())
        })
    } else if name.contains("Location") {
        (None, |random| format!("http://example.org/user|{}", position(random).join(",")))
    } else {
        bail!("no data can be generated for the stream {name}");
    };
    let mut text = header.map(|header| format!("{header}\n")).unwrap_or_default();
    for row in 0..ROWS {
        if header.is_some() {
            write!(text, "{},", civil(START + row)?)?;
        }
        writeln!(text, "{}", cells(random))?;
    }
    Ok(text)
}

/// A site for each property that a mapping observes.
fn sensors(node: &Node, random: &mut Rng) -> Result<String> {
    let declared = Regex::new(r"(?m)^(ns:\S+) a (ct:\w+) \.")?;
    let mut properties = Vec::new();
    for mapping in node.stream.iter().filter_map(|entry| entry.mapping.as_ref()) {
        let text = read(mapping)?;
        let found = declared.captures_iter(&text).map(|found| found.extract().1.map(String::from));
        properties.extend(found);
    }
    properties.extend((0..OTHER_SENSORS).map(|n| [format!("ns:Property-{n}"), "ct:API".into()]));
    let mut text = String::new();
    for (n, [property, class]) in properties.iter().enumerate() {
        let [latitude, longitude] = position(random);
        writeln!(
            text,
            "ns:Sensor-{n} a ssn:Sensor ; ssn:observes {property} .
{property} a {class} ; ssn:isPropertyOf ns:Site-{n} .
ns:Site-{n} a ssn:FeatureOfInterest ; ct:hasNodeName \"Site {n}\" ;
    ct:hasStartLatitude {latitude}e0 ; ct:hasStartLongitude {longitude}e0 ."
        )?;
    }
    Ok(text)
}

fn events(kind: &str, count: usize, random: &mut Rng) -> Result<String> {
    let mut text = String::new();
    for n in 0..count {
        let [latitude, longitude] = position(random);
        let (price, link) = (random.u32(..400), format!("https://example.org/events/{kind}/{n}"));
        writeln!(
            text,
            "ns:{kind}-{n} a ssn:Observation, sao:Point ; ssn:featureOfInterest ns:{kind}-venue-{n} ;
    sao:value \"Title: An evening of {kind}, number {n} Price: {price} URL: {link}\" .
ns:{kind}-venue-{n} a sao:FeatureOfInterest ; ct:hasFirstNode [ a ct:Node ;
    ct:hasLatitude {latitude} ; ct:hasLongitude {longitude} ; ct:hasNodeName \"Hall {n}\" ] ."
        )?;
    }
    Ok(text)
}

/// Somewhere around Aarhus, so that most places are near each other as Q4 and Q5 see it.
fn position(random: &mut Rng) -> [String; 2] {
    [56.0, 10.0].map(|degrees| format!("{:.6}", degrees + 0.35 * random.f64()))
}
