//! What stands in a window's square brackets.

use super::cursor::TokenCursor;
use super::length::{Length, count, has_unit};
use crate::excerpt;
use crate::token::TokenKind;
use eywa_model::{CalendarStep, Diagnostic, Duration, Period, Result, Step, Window, Zone};

pub(super) const FORMS: &str = "a window is [RANGE 10s], [RANGE 10s STEP 1s], [ROWS 5], \
    [LATEST PER column], [SESSION 5m PER column], [ALL] or [FROM NOW-2h TO NOW-1h]";
const PAST: &str = "write [FROM NOW-2h TO NOW-1h], or [RANGE 1h] for the last hour";

/// Other engines' words, each with the spelling to use in its place.
const REFUSED: [(&[&str], &str); 4] = [
    (&["TRIPLES"], "a count window counts rows, or the elements of an RDF stream: write [ROWS n]"),
    (&["UNBOUNDED"], "write [ALL]"),
    (&["TUMBLE", "HOP", "SLIDING"], "write [RANGE 1m STEP 1m], or with overlap [RANGE 5m STEP 1m]"),
    (&["REPORT", "TICK"], "write STEP to say when it is evaluated, and ISTREAM for changes only"),
];

/// Reads a window, and adds to `warnings` what is legal in it but seldom meant.
pub fn window(cursor: &mut TokenCursor, warnings: &mut Vec<Diagnostic>) -> Result<Window> {
    cursor.expect("[", FORMS)?;
    refuse_other_forms(cursor)?;
    let mut reader = WindowReader { cursor, warnings };
    let window = if reader.cursor.eat(&["RANGE"]) {
        reader.time_window()?
    } else if reader.cursor.eat(&["ROWS", "ELEMENTS"]) {
        let rows = count(reader.cursor, "window")?;
        reader.count_window(rows)?
    } else if reader.cursor.eat(&["LAST"]) {
        reader.count_window(1)?
    } else if reader.cursor.eat(&["LATEST"]) {
        reader.latest()?
    } else if reader.cursor.eat(&["SESSION"]) {
        reader.session()?
    } else if reader.cursor.eat(&["ALL"]) {
        Window::All { step: reader.time_step(None)? }
    } else if reader.cursor.eat(&["FROM"]) || reader.cursor.sees(&["NOW"]) {
        reader.past()?
    } else {
        return Err(cursor.expected("RANGE, ROWS, LATEST, SESSION, ALL or FROM", FORMS));
    };
    if cursor.sees(&["ZONE"]) {
        return Err(cursor
            .error("only a window with a RANGE and a STEP has a ZONE")
            .help("write [RANGE P1D STEP P1D ZONE \"Europe/Berlin\"]"));
    }
    let help = match window.per() {
        [] if cursor.sees(&["PER"]) => {
            "PER follows ROWS n, LATEST or SESSION; otherwise write GROUP BY"
        }
        [_, ..] if !cursor.sees(&["STEP", "RANGE"]) => "PER takes columns with commas between them",
        _ => FORMS,
    };
    cursor.expect("]", help)?;
    Ok(window)
}

fn refuse_other_forms(cursor: &TokenCursor) -> Result<()> {
    // What follows PER is a column's name, whatever it looks like.
    for token in cursor.rest.iter().take_while(|token| !token.is_any(&["]", "PER"])) {
        if let Some((_, help)) = REFUSED.iter().find(|(words, _)| token.is_any(words)) {
            let message = format!("a window with {} is not supported", token.text.to_uppercase());
            return Err(cursor.text.error(token.start, message).help(*help));
        }
    }
    Ok(())
}

struct WindowReader<'r, 'a, 't> {
    cursor: &'r mut TokenCursor<'a, 't>,
    warnings: &'r mut Vec<Diagnostic>,
}

impl WindowReader<'_, '_, '_> {
    fn time_window(&mut self) -> Result<Window> {
        let range = Length::positive(self.cursor, "range")?;
        let Some(size) = self.step_size(Some(&range))? else {
            return Ok(Window::Sliding { range: range.fixed()? });
        };
        let has_zone = self.cursor.eat(&["ZONE"]);
        let zone = match has_zone {
            true => Some(self.zone()?),
            false => Zone::named("UTC").filter(|_| range.has_months() || size.has_months()),
        };
        let Some(zone) = zone else {
            return Ok(Window::Stepped { range: range.fixed()?, step: self.shifted(&size)? });
        };
        if self.cursor.sees(&["OFFSET"]) {
            return Err(self
                .cursor
                .error("a window by the calendar has no OFFSET")
                .help("it closes at local midnight; for another hour, write days and no ZONE"));
        }
        let mut period = size.period()?;
        if let (Period::Weeks(weeks), false) = (period, has_zone) {
            self.warn_of_thursdays(&size);
            period = Period::Days(7 * weeks);
        }
        Ok(Window::Calendar { range: range.period()?, step: CalendarStep { period, zone } })
    }

    fn zone(&mut self) -> Result<Zone> {
        const HELP: &str = "write a name of the IANA database in quotes, such as \"Europe/Berlin\"";
        let start = self.cursor.offset();
        if self.cursor.rest.first().is_none_or(|token| token.kind != TokenKind::String) {
            return Err(self.cursor.expected("a time zone", HELP));
        }
        let name = self.cursor.name("a time zone", HELP)?;
        Zone::named(&name).ok_or_else(|| {
            let message = format!("unknown time zone \"{}\"", excerpt(&name));
            self.cursor.text.error(start, message).help(HELP)
        })
    }

    fn count_window(&mut self, rows: u64) -> Result<Window> {
        let start = self.cursor.offset();
        let step = if self.cursor.eat(&["TUMBLING"]) {
            Some(rows)
        } else if !self.cursor.eat(&["STEP", "SLIDE"]) {
            None
        } else if self.cursor.sees(&["]", "PER"]) {
            Some(rows)
        } else {
            Some(count(self.cursor, "step")?)
        };
        if step.is_some() && !self.cursor.sees(&["]"]) {
            let help =
                "a step of rows is [ROWS 10 STEP 5], and one of time [ROWS 10 PER column STEP 5m]";
            return Err(match self.cursor.sees(&["PER"]) {
                true => self
                    .cursor
                    .text
                    .error(start, "a window with PER has no step of rows")
                    .help(help),
                false => self.cursor.expected("`]`", help),
            });
        }
        let per = self.per()?;
        Ok(match self.time_step(None)? {
            Some(step) => Window::LastRows { rows, per, step },
            None => Window::Count { rows, step, per },
        })
    }

    fn session(&mut self) -> Result<Window> {
        let (has_unit, length) = (has_unit(self.cursor), Length::positive(self.cursor, "gap")?);
        let gap = length.fixed()?;
        if !has_unit {
            let warning = Diagnostic::new("a gap with no unit is in milliseconds").at(length.place);
            self.warnings.push(warning.help("write its unit, as in [SESSION 10m]"));
        }
        Ok(Window::Session { gap, per: self.per()? })
    }

    fn latest(&mut self) -> Result<Window> {
        let per = self.per()?;
        if per.is_empty() {
            let help =
                "write [LATEST PER column] for each device's state, or [ROWS 1] for the last row";
            return Err(self.cursor.expected("`PER`", help));
        }
        let has_range = self.cursor.eat(&["RANGE"]);
        let range = has_range.then(|| Length::positive(self.cursor, "range")).transpose()?;
        let step = self.time_step(range.as_ref())?;
        Ok(Window::Latest { per, range: range.map(|range| range.fixed()).transpose()?, step })
    }

    /// `FROM NOW-a TO NOW-b`, of which SPARQLStream leaves out the FROM, and the TO if it is NOW.
    fn past(&mut self) -> Result<Window> {
        let start = self.cursor.offset();
        let from = self.time_ago()?;
        if from == Duration::ZERO && self.cursor.sees(&["]"]) {
            return Err(self
                .cursor
                .text
                .error(start, "a window with NOW alone is not supported")
                .help(
                    "write [ROWS 1] for the latest row, or [RANGE 1ms] for the rows of this moment",
                ));
        }
        let to = if self.cursor.eat(&["TO"]) { self.time_ago()? } else { Duration::ZERO };
        if from <= to {
            return Err(self
                .cursor
                .text
                .error(start, "the window must begin before it ends")
                .help(PAST));
        }
        let whole = Length::of(Duration(from.0 - to.0), self.cursor.text.place(start));
        Ok(match (to, self.time_step(Some(&whole))?) {
            (Duration::ZERO, None) => Window::Sliding { range: from },
            (Duration::ZERO, Some(step)) => Window::Stepped { range: from, step },
            (_, step) => Window::Past { from, to, step },
        })
    }

    fn time_ago(&mut self) -> Result<Duration> {
        self.cursor.expect("NOW", PAST)?;
        if self.cursor.eat(&["-"]) {
            Length::read(self.cursor)?.fixed()
        } else {
            Ok(Duration::ZERO)
        }
    }

    fn per(&mut self) -> Result<Vec<String>> {
        /// Each is compared with the others, and is a part of each row's key.
        const MOST: usize = 64;
        let mut columns = Vec::new();
        while self.cursor.eat(if columns.is_empty() { &["PER"] } else { &[","] }) {
            if columns.len() == MOST {
                return Err(self
                    .cursor
                    .error(format!("PER has more than {MOST} columns"))
                    .help(FORMS));
            }
            columns.push(match self.cursor.next_if(|token| token.kind == TokenKind::Variable) {
                Some(variable) => variable.text[1..].into(),
                None => self.cursor.name("a column's name", FORMS)?,
            });
        }
        Ok(columns)
    }

    /// TUMBLING and a bare STEP stand for the `whole` window. Where that has no length, a bare
    /// number could be taken for rows, so the step needs a unit.
    fn step_size(&mut self, whole: Option<&Length>) -> Result<Option<Length>> {
        if self.cursor.sees(&["OFFSET"]) {
            return Err(self
                .cursor
                .error("OFFSET shifts a window's steps, and this one has none")
                .help("write STEP first, as in [RANGE 1d STEP 1d OFFSET 6h]"));
        }
        if whole.is_some() && self.cursor.eat(&["TUMBLING"]) {
            return Ok(whole.cloned());
        }
        if !self.cursor.eat(&["STEP", "SLIDE"]) {
            return Ok(None);
        }
        match whole {
            Some(whole) if self.cursor.sees(&["]", "OFFSET", "ZONE"]) => Ok(Some(whole.clone())),
            None if !has_unit(self.cursor) => Err(self
                .cursor
                .expected("a duration with a unit", "this step is one of time, such as STEP 15m")),
            _ => Length::positive(self.cursor, "step").map(Some),
        }
    }

    fn time_step(&mut self, whole: Option<&Length>) -> Result<Option<Step>> {
        self.step_size(whole)?.map(|size| self.shifted(&size)).transpose()
    }

    /// Steps of this length, with the OFFSET that may follow.
    fn shifted(&mut self, length: &Length) -> Result<Step> {
        let (size, mut offset) = (length.fixed()?, 0);
        if self.cursor.eat(&["OFFSET"]) {
            let sign = if self.cursor.eat(&["-"]) { -1 } else { 1 };
            offset = (sign * Length::read(self.cursor)?.fixed()?.0).rem_euclid(size.0);
        } else if let Ok(Period::Weeks(_)) = length.period() {
            self.warn_of_thursdays(length);
        }
        Ok(Step { size, offset: Duration(offset) })
    }

    fn warn_of_thursdays(&mut self, step: &Length) {
        self.warnings.push(
            Diagnostic::new("with no ZONE, weeks count from the epoch, and so end on Thursdays")
                .at(step.place.clone())
                .help("for weeks that begin on Monday, write [RANGE P1W STEP P1W ZONE \"UTC\"]"),
        );
    }
}
