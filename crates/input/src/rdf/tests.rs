//! Whatever the fast way reads, the full parser reads as the same statements.

use super::terms::Blanks;
use super::{RdfFile, RdfSyntax, Sink, usual};
use crate::table::tests::rounds;
use eywa_model::Result;

const TURTLE: &str = r#"@prefix : <http://x.org/> . PREFIX xsd: <http://www.w3.org/2001/XMLSchema#>
@prefix e.x: <http://x.org> . @base <http://b.org/a/b> . # note
:s a :C, e.x:D ; :p 1, -2.50, +3e1, 4.5E-2, true, false ; <q> "a\"b\n", "é"@en-GB, ""@da ; .
<http://x.org/a?b=c#d> <../r> [ :p [ :q _:b1 ] ; :t "2024-02-29T23:59:57.120Z"^^xsd:dateTime ], [] .
[ :p "7"^^xsd:byte ] . [] :a.b 5. _:b1 :p "2024-03-01T10:00:00+01:00"^^xsd:dateTime, :o.
"#;
const GRAPHS: &str =
    r#":g { :s :p 1 . [ :p 2 ] } GRAPH _:g { :s :p "x" ; } { :s :p :o . } <g> { }"#;
const QUADS: &str = r#"<http://x.org/s> <x:p> "a\t"@en <http://x.org/g#1> . # note
_:a <http://x.org/p> _:b _:c.

<x:s> <x:p> "2024-03-01T10:00:00Z"^^<http://www.w3.org/2001/XMLSchema#dateTime> .
"#;

impl Sink for Vec<Vec<String>> {
    fn add(&mut self, triple: [&[u8]; 3], graph: Option<&[u8]>) -> Result<()> {
        self.push(
            triple.into_iter().chain(graph).map(|term| term.escape_ascii().to_string()).collect(),
        );
        Ok(())
    }
}

/// Whether the fast way reads the text.
fn agrees(path: &std::path::Path, syntax: RdfSyntax, text: &[u8]) -> bool {
    let (mut fast, mut full) = (Vec::new(), Vec::new());
    let source = Box::new(std::io::Cursor::new(text.to_vec()));
    let is_usual = usual::read(source, syntax, Blanks::new(1), &mut fast).unwrap();
    if is_usual {
        std::fs::write(path, text).unwrap();
        let read = RdfFile {
            path: path.into(),
            syntax,
            contexts: Default::default(),
            encoding: None,
            origin: 1,
        }
        .read_any(&mut full);
        let text = String::from_utf8_lossy(text);
        // After a plain string, the full parser gives the triple that `]` ends before the one inside.
        if text.split('"').any(|part| part.trim_start().starts_with(']')) {
            for statements in [&mut fast, &mut full] {
                let terms = statements.iter_mut().flatten();
                terms.filter(|term| term.starts_with("\\x02")).for_each(String::clear);
                statements.sort();
            }
        }
        fast.iter().zip(&full).for_each(|(fast, full)| assert_eq!(fast, full, "{text:?}"));
        assert_eq!((read, fast.len()), (Ok(()), full.len()), "{text:?}");
    }
    is_usual
}

#[test]
fn usual_and_damaged_texts_read_the_same_both_ways() {
    const BYTES: &[u8] = b"  \n\r\t\"'<>[]{}()..,;::#@^_-+/\\%?aeETZt01569\0\xc3";
    let (file, trig) = (tempfile::NamedTempFile::new().unwrap(), format!("{TURTLE}{GRAPHS}"));
    let seeds = [(RdfSyntax::Turtle, TURTLE), (RdfSyntax::TriG, &trig), (RdfSyntax::NQuads, QUADS)];
    for (syntax, text) in seeds {
        assert!(
            agrees(file.path(), syntax, format!("{text}\n").repeat(400).as_bytes()),
            "{syntax:?}"
        );
    }
    assert!(!agrees(file.path(), RdfSyntax::Turtle, trig.as_bytes()));
    for mut random in rounds(4000) {
        let (syntax, text) = random.choice(seeds).unwrap();
        let mut text = text.as_bytes().to_vec();
        for _ in 0..random.usize(1..3) {
            let start = random.usize(..text.len());
            let end = text.len().min(start + random.usize(..3).pow(2));
            let bytes: Vec<u8> =
                (0..random.usize(..3)).map(|_| *random.choice(BYTES).unwrap()).collect();
            text.splice(start..end, bytes);
        }
        agrees(file.path(), syntax, &text);
    }
}
