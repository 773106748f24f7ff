//! What an ontology, an RML mapping and a spatial join cost.

use super::Bench;
use crate::answers::{Tally, check};
use crate::figure::{Figure, Target};
use crate::lab;
use crate::statistics::Unit::Seconds;
use anyhow::Result;
use std::io::BufRead;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The classes form a tree in which each has ten below it.
const CLASSES: u64 = 10_000;

const MAPPING: &str = r#"@prefix s2sml: <http://iot.soton.ac.uk/s2s/s2sml#> .
_:r a <C{r.kind}> ; :value "r.value"^^s2sml:literalMap ;
    :lon "r.lon"^^s2sml:literalMap ; :lat "r.lat"^^s2sml:literalMap .
"#;

const RML: &str = r#"@prefix ex: <http://example.org/> . @prefix rml: <http://w3id.org/rml/> .
@prefix xsd: <http://www.w3.org/2001/XMLSchema#> .
ex:Readings a rml:TriplesMap ;
    rml:logicalSource [ rml:source "FILE" ; rml:referenceFormulation rml:CSV ] ;
    rml:subjectMap [ rml:template "http://example.org/reading/{id}" ; rml:class ex:Reading ] ;
    rml:predicateObjectMap
        [ rml:predicate ex:kind ; rml:objectMap [ rml:template "http://example.org/kind/{kind}" ] ] ,
        [ rml:predicate ex:lon ; rml:objectMap [ rml:reference "lon" ] ] ,
        [ rml:predicate ex:value ; rml:objectMap [ rml:reference "value" ; rml:datatype xsd:integer ] ] .
"#;

fn kind_of(row: u64) -> u64 {
    row % 1000 * 7919 % CLASSES
}

fn is_below_first(class: u64) -> bool {
    class == 1 || (class > 1 && is_below_first((class - 1) / 10))
}

/// Positions lie in the square of one degree, and on no edge of a grid of hundredths.
fn readings(bench: &Bench, rows: u64) -> Result<PathBuf> {
    bench.lab.generated(&format!("readings-{rows}.csv"), |path| {
        let line = |row: u64| {
            let (kind, lon, lat) = (kind_of(row), row * 7919 % 100_000, row * 104_729 % 99_991);
            format!(
                "{row},{},{kind},{},0.{lon:05}5,0.{lat:05}5\n",
                1_700_000_000 + row / 100,
                row % 97
            )
        };
        lab::write(
            path,
            &format!("id,time,kind,value,lon,lat\n{}", String::from_iter((0..rows).map(line))),
        )
    })
}

/// The CPU that the sum of `pattern`'s values takes, with a graph `:g` of this Turtle.
fn summed(
    bench: &Bench,
    rows: u64,
    graph: &str,
    [from, pattern]: [&str; 2],
    sum: u64,
) -> Result<f64> {
    let file = readings(bench, rows)?;
    bench.lab.write("readings.ttl", MAPPING)?;
    bench.lab.write("readings-graph.ttl", graph)?;
    let node = format!(
        "[[stream]]\niri = 's'\nfile = {file:?}\nmapping = 'readings.ttl'\ntime = 'time'\n\
         columns = {{ kind = 'string', value = 'integer', lon = 'double', lat = 'double' }}\n\
         [[graph]]\niri = 'g'\nfile = 'readings-graph.ttl'\n"
    );
    let query = format!(
        "SELECT (SUM(?v) AS ?sum) {from} FROM NAMED WINDOW :w ON :s [RANGE 1m STEP 1m] {{ {pattern} }}"
    );
    let (query, node) =
        (bench.lab.write("readings.rq", &query)?, bench.lab.write("readings.toml", &node)?);
    Ok(bench
        .cost(bench.lab.embedded(&[query], &node, "json")?, |run| check(Tally::of(run)?.sum, sum))?
        .cpu)
}

pub fn ontology(bench: &Bench) -> Result<Vec<Figure>> {
    let statement = |class| {
        format!(
            "<C{class}> <http://www.w3.org/2000/01/rdf-schema#subClassOf> <C{}> .\n",
            (class - 1) / 10
        )
    };
    let graph = String::from_iter((1..CLASSES).map(statement));
    let below =
        (0..CLASSES).filter(|class| is_below_first(*class)).map(|class| format!(":C{class}"));
    let expanded = format!(
        "WINDOW :w {{ ?r a ?c ; :value ?v }} FILTER (?c IN ({}))",
        Vec::from_iter(below).join(", ")
    );
    let queries = [["FROM ONTOLOGY :g", "WINDOW :w { ?r a :C1 ; :value ?v }"], ["", &expanded]];
    let cpu = |rows: u64, query| {
        let sum = (0..rows).filter(|row| is_below_first(kind_of(*row))).map(|row| row % 97).sum();
        summed(bench, rows, &graph, query, sum)
    };
    let (start, twin_start) = (cpu(1, queries[0])?, cpu(1, queries[1])?);
    let (inferred, twin) =
        (cpu(bench.rows(), queries[0])? - start, cpu(bench.rows(), queries[1])? - twin_start);
    let what = format!("A sum through {CLASSES} classes, CPU for {} rows", bench.rows());
    Ok(vec![
        Figure::new(what, inferred, Seconds)
            .beside("expanded by hand", twin)
            .target(Target::AtMostTimes(1.1)),
        Figure::new("Reading those classes and registering, CPU", start, Seconds)
            .target(Target::AtMost(0.1)),
    ])
}

pub fn places(bench: &Bench) -> Result<Vec<Figure>> {
    let rows = bench.rows() / 2;
    let cpu = |across: u32, up: u32| {
        let cell = |n: u32| {
            let [west, east] = [0, 1].map(|more| f64::from(n % across + more) / f64::from(across));
            let [south, north] = [0, 1].map(|more| f64::from(n / across + more) / f64::from(up));
            format!(
                "<z{n}> <shape> 'POLYGON(({west} {south}, {east} {south}, {east} {north}, {west} {north}, {west} {south}))'\
                 ^^<http://www.opengis.net/ont/geosparql#wktLiteral> .\n"
            )
        };
        let pattern = "WINDOW :w { ?r :lon ?x ; :lat ?y ; :value ?v } GRAPH :g { ?zone :shape ?shape } \
                       FILTER (<http://www.opengis.net/def/function/geosparql/sfWithin>(POINT(?x, ?y), ?shape))";
        let sum = (0..rows).map(|row| row % 97).sum();
        summed(bench, rows, &String::from_iter((0..across * up).map(cell)), ["", pattern], sum)
    };
    let figure =
        Figure::new(format!("{rows} positions in 10,000 polygons, CPU"), cpu(100, 100)?, Seconds);
    Ok(vec![figure.beside("in 10", cpu(5, 2)?).target(Target::AtMostTimes(3.0))])
}

/// The number of triples in N-Triples, and a digest that ignores their order and spacing.
fn digest(text: impl BufRead) -> Result<(u64, u64)> {
    text.lines().try_fold((0, 0u64), |(count, sum), line| {
        let hash = xxhash_rust::xxh3::xxh3_64(line?.trim_end_matches([' ', '.']).as_bytes());
        Ok((count + 1, sum.wrapping_add(hash)))
    })
}

pub fn rml(bench: &Bench) -> Result<Vec<Figure>> {
    let rows = bench.rows() / 8;
    let expected = String::from_iter((0..rows).map(|row| {
        let (ex, w3) = ("http://example.org", "http://www.w3.org");
        let (subject, kind, lon) = (format!("<{ex}/reading/{row}>"), kind_of(row), row * 7919 % 100_000);
        format!(
            "{subject} <{w3}/1999/02/22-rdf-syntax-ns#type> <{ex}/Reading>\n{subject} <{ex}/kind> <{ex}/kind/{kind}>\n\
             {subject} <{ex}/lon> \"0.{lon:05}5\"\n{subject} <{ex}/value> \"{}\"^^<{w3}/2001/XMLSchema#integer>\n",
            row % 97
        )
    }));
    let expected = digest(expected.as_bytes())?;
    let mapping = bench.lab.write(
        "readings.rml.ttl",
        &RML.replace("FILE", &readings(bench, rows)?.to_string_lossy()),
    )?;
    let node = bench.lab.write(
        "rml.toml",
        "[[graph]]\niri = 'g'\nmapping = 'readings.rml.ttl'\ndefault = true\n",
    )?;
    let query = bench.lab.write("all.rq", "CONSTRUCT WHERE { ?s ?p ?o }")?;
    let eywa = bench.cost(bench.lab.embedded(&[query], &node, "ntriples")?, |run| {
        check(digest(run.output()?)?, expected)
    })?;
    let figure =
        Figure::new(format!("{rows} rows of CSV through RML to N-Triples, CPU"), eywa.cpu, Seconds);
    let Some(python) = &bench.morph_kgc else { return Ok(vec![figure]) };
    let peer = morph_kgc(bench, python, &mapping, expected)?;
    Ok(vec![figure.beside("Morph-KGC", peer).target(Target::AtMostTimes(0.2))])
}

/// The CPU of one process of Morph-KGC.
fn morph_kgc(bench: &Bench, python: &Path, mapping: &Path, expected: (u64, u64)) -> Result<f64> {
    let output = bench.lab.path("morph-kgc.nt");
    let settings = format!(
        "[CONFIGURATION]\noutput_file: {}\nnumber_of_processes: 1\nlogging_level: ERROR\n[readings]\nmappings: {}\n",
        output.display(),
        mapping.display()
    );
    let mut command = Command::new(python);
    command.args(["-m", "morph_kgc"]).arg(bench.lab.write("morph-kgc.ini", &settings)?);
    Ok(bench.cost(command, |_| check(digest(lab::read(&output)?.as_bytes())?, expected))?.cpu)
}
