//! What stands in a window's square brackets.

use super::cursor::Cursor;
use crate::parse_duration;
use crate::token::{Kind, Token};
use eywa_model::{Duration, Result, Step, Window};

const FORMS: &str = "a window is [RANGE 10s], [RANGE 10s STEP 1s], [ROWS 5], [ROWS 5 STEP 2] or \
                     [ROWS 1 PER column]";

/// Other engines' words, each with the spelling to use in its place.
const REFUSED: [(&[&str], &str); 5] = [
    (&["TRIPLES"], "a count window counts rows, or the elements of an RDF stream: write [ROWS n]"),
    (
        &["FROM", "TO"],
        "a window ends at the present: for FROM NOW-10s TO NOW, write [RANGE 10s]. To leave out \
         the newest rows, FILTER on their time against NOW()",
    ),
    (&["NOW"], "write [ROWS 1] for the latest row, or [RANGE 1ms] for the rows of this moment"),
    (&["ALL", "UNBOUNDED"], "a window is bounded: write a long range, such as [RANGE 365d]"),
    (&["REPORT", "TICK"], "write STEP to say when it is evaluated, and ISTREAM for changes only"),
];

pub fn window(cursor: &mut Cursor) -> Result<Window> {
    cursor.expect("[", FORMS)?;
    refuse_other_forms(cursor)?;
    let window = if cursor.eat(&["RANGE"]) {
        time_window(cursor)?
    } else if cursor.eat(&["ROWS", "ELEMENTS"]) {
        let rows = count(cursor, "window")?;
        count_window(cursor, rows)?
    } else if cursor.eat(&["LAST"]) {
        count_window(cursor, 1)?
    } else {
        return Err(cursor.expected("RANGE, ROWS, ELEMENTS or LAST", FORMS));
    };
    cursor.expect("]", FORMS)?;
    Ok(window)
}

fn refuse_other_forms(cursor: &Cursor) -> Result<()> {
    // What follows PER is a column's name, whatever it looks like.
    for token in cursor.rest.iter().take_while(|token| !token.is_any(&["]", "PER"])) {
        if let Some((_, help)) = REFUSED.iter().find(|(words, _)| token.is_any(words)) {
            let message = format!("a window with {} is not supported", token.text.to_uppercase());
            return Err(cursor.text.error(token.start, message).help(*help));
        }
    }
    Ok(())
}

fn time_window(cursor: &mut Cursor) -> Result<Window> {
    let range = positive_duration(cursor, "range")?;
    let size = match step(cursor, range, |cursor| positive_duration(cursor, "step"))? {
        Some(size) => size,
        None if cursor.sees(&["OFFSET"]) => {
            return Err(cursor
                .error("OFFSET shifts a window's steps, and this one has none")
                .help("write STEP first, as in [RANGE 1d STEP 1d OFFSET 6h]"));
        }
        None => return Ok(Window::Sliding { range }),
    };
    let mut offset = 0;
    if cursor.eat(&["OFFSET"]) {
        let sign = if cursor.eat(&["-"]) { -1 } else { 1 };
        offset = (sign * duration(cursor)?.0).rem_euclid(size.0);
    }
    Ok(Window::Stepped { range, step: Step { size, offset: Duration(offset) } })
}

fn count_window(cursor: &mut Cursor, rows: u64) -> Result<Window> {
    let step = step(cursor, rows, |cursor| count(cursor, "step"))?;
    let mut per = None;
    if cursor.eat(&["PER"]) {
        per = Some(match cursor.next_if(|token| token.kind == Kind::Variable) {
            Some(variable) => variable.text[1..].into(),
            None => cursor.name("a column's name", FORMS)?,
        });
        if step.is_some() || cursor.sees(&["STEP", "SLIDE", "TUMBLING"]) {
            return Err(cursor
                .error("a window with PER has no STEP")
                .help("it is evaluated after every row: write [ROWS n PER column]"));
        }
    }
    Ok(Window::Count { rows, step, per })
}

/// TUMBLING and a bare STEP stand for the `whole` window.
fn step<T>(
    cursor: &mut Cursor,
    whole: T,
    size: impl FnOnce(&mut Cursor) -> Result<T>,
) -> Result<Option<T>> {
    if cursor.eat(&["TUMBLING"]) {
        Ok(Some(whole))
    } else if !cursor.eat(&["STEP", "SLIDE"]) {
        Ok(None)
    } else if cursor.sees(&["]", "OFFSET", "PER"]) {
        Ok(Some(whole))
    } else {
        size(cursor).map(Some)
    }
}

fn count(cursor: &mut Cursor, what: &str) -> Result<u64> {
    let number = cursor.rest.first().and_then(|token| token.text.parse::<u32>().ok());
    match number {
        Some(0) => Err(cursor.error(format!("a {what} of zero rows")).help("write 1 or more")),
        Some(number) => {
            cursor.next();
            Ok(number.into())
        }
        None => Err(cursor.expected("a whole number of rows, up to 4294967295", FORMS)),
    }
}

fn positive_duration(cursor: &mut Cursor, what: &str) -> Result<Duration> {
    let start = cursor.offset();
    match duration(cursor)? {
        Duration::ZERO => {
            Err(cursor.text.error(start, format!("the window's {what} is zero")).help(match what {
                "step" => "write a longer one, or leave STEP out to evaluate at every change",
                _ => "write a longer one, or [ROWS 1] for the latest row",
            }))
        }
        duration => Ok(duration),
    }
}

fn duration(cursor: &mut Cursor) -> Result<Duration> {
    let start = cursor.offset();
    let is_unit = |token: &Token| {
        token.kind == Kind::Word && !token.is_any(&["STEP", "SLIDE", "TUMBLING", "OFFSET", "PER"])
    };
    if !cursor.rest.first().is_some_and(|token| token.kind == Kind::Number || is_unit(token)) {
        return Err(cursor.expected("a duration", "write PT3S, P1D, 500ms, 3s, 5m, 1h or 1d"));
    }
    let mut spelling = cursor.name("a duration", FORMS)?;
    if spelling.ends_with(|c: char| c.is_ascii_digit())
        && let Some(unit) = cursor.next_if(is_unit)
    {
        spelling.push_str(&unit.text);
    }
    parse_duration(&spelling).map_err(|error| error.at(cursor.text.place(start)))
}
