//! CityBench's Q1 and Q5 over two brokers, with each stream on a source of its own.

use crate::support::{Folder, json_lines};
use std::collections::BTreeMap;
use std::path::Path;

const NS: &str = "http://www.insight-centre.org/dataset/SampleEventService#";

/// One road, an event near it and one far from it.
const GRAPH: &str = "
@prefix ssn: <http://purl.oclc.org/NET/ssnx/ssn#> .
@prefix sao: <http://purl.oclc.org/NET/sao/> .
@prefix ct: <http://www.insight-centre.org/citytraffic#> .
@prefix ns: <http://www.insight-centre.org/dataset/SampleEventService#> .
ns:Property-b9f96475-bd7f-4868-8a3b-4d01ff8f9359
    ssn:isPropertyOf [ ct:hasStartLatitude 56.1e0 ; ct:hasStartLongitude 10.1e0 ] .
[] sao:value 'near' ;
    ssn:featureOfInterest [ ct:hasFirstNode [ ct:hasLatitude 56.2e0 ; ct:hasLongitude 10.2e0 ] ] .
[] sao:value 'far' ;
    ssn:featureOfInterest [ ct:hasFirstNode [ ct:hasLatitude 58.0e0 ; ct:hasLongitude 10.2e0 ] ] .
";
const ROWS: usize = 500;

fn copy(folder: &Folder, path: &str) {
    let from = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path);
    std::fs::copy(&from, folder.path().join(from.file_name().unwrap())).unwrap();
}

/// Writes a road's rows and mapping, and gives its node file.
fn road(folder: &Folder, id: usize) -> String {
    let row = |n| format!("{n},{},{},{}\n", 20 + n % 50, (n * id) % 23, 60 + n % 7);
    let rows: String = (0..ROWS).map(row).collect();
    folder
        .write(&format!("{id}.csv"), format!("time,avgSpeed,vehicleCount,avgMeasuredTime\n{rows}"));
    copy(folder, &format!("mappings/citybench/AarhusTrafficData{id}.ttl"));
    format!(
        "[[stream]]\niri = '{NS}AarhusTrafficData{id}'\nfile = '{id}.csv'\ntime = 'time'\n\
         mapping = 'AarhusTrafficData{id}.ttl'\n\
         columns = {{ avgSpeed = 'double', vehicleCount = 'double', avgMeasuredTime = 'double' }}\n\
         derived.congestionLevel = '?vehicleCount / 500'\nderived.estimatedTime = '500 / ?avgSpeed'\n"
    )
}

/// How often each solution is reported at each time.
fn bag(printed: &str) -> BTreeMap<String, usize> {
    let mut bag = BTreeMap::new();
    for report in json_lines(printed) {
        for solution in report["bindings"].as_array().unwrap() {
            *bag.entry(format!("{} {solution}", report["time"])).or_default() += 1;
        }
    }
    bag
}

#[test]
fn q1_and_q5_give_the_embedded_answers() {
    let folder = Folder::new();
    folder.write("city.ttl", GRAPH);
    let graph = |name| format!("[[graph]]\niri = '{NS}{name}'\nfile = 'city.ttl'\n");
    let graphs = graph("SensorRepository") + &graph("AarhusCulturalEvents");
    let nodes = [road(&folder, 182_955), road(&folder, 158_505), graphs];
    folder.write("all.toml", nodes.concat());

    let ((_first, one), (second, two)) = (folder.broker(), folder.broker());
    let brokers = format!("--broker {one} --broker {two}");
    let source = |(index, node)| {
        folder
            .write(&format!("{index}.toml"), node)
            .start(&format!("eywa-source {index}.toml {brokers}"))
    };
    let _sources: Vec<_> = nodes.iter().enumerate().map(source).collect();

    // In Q1, each new pair of rows meets the two older rows of the other road: 1, 3, 5, 5, …
    let check = |query: &str, solutions: usize| {
        copy(&folder, &format!("queries/citybench/{query}"));
        let embedded = bag(&folder.output(&format!("eywa run {query} --node all.toml")));
        assert_eq!(embedded.values().sum::<usize>(), solutions);
        assert_eq!(
            bag(&folder.output(&format!("eywa run {query} {brokers} --wait 60s"))),
            embedded
        );
    };
    check("q01.rq", 5 * ROWS - 6);
    check("q05.rq", ROWS);
    drop(second);
    check("q05.rq", ROWS);
}
