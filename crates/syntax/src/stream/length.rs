//! The lengths in a window: numbers of rows, durations, and periods of the calendar.

use super::cursor::TokenCursor;
use super::window::FORMS;
use crate::duration::{parse_duration, parse_period};
use crate::token::{Token, TokenKind};
use eywa_model::{Diagnostic, Duration, Period, Place, Result};

/// The words that can follow a length.
const KEYWORDS: [&str; 8] = ["STEP", "SLIDE", "TUMBLING", "OFFSET", "PER", "TO", "ZONE", "RANGE"];

/// A length of time as it was written. The window around it says whether it is by the calendar.
#[derive(Clone)]
pub struct Length {
    fixed: Result<Duration>,
    period: Option<Period>,
    pub place: Place,
}

fn is_unit(token: &Token) -> bool {
    token.kind == TokenKind::Word && !token.is_any(&KEYWORDS)
}

/// Whether the length that comes next is more than a bare number.
pub fn has_unit(cursor: &TokenCursor) -> bool {
    cursor.rest.iter().find(|token| token.kind != TokenKind::Number).is_some_and(is_unit)
}

pub fn count(cursor: &mut TokenCursor, what: &str) -> Result<u64> {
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

impl Length {
    pub fn of(duration: Duration, place: Place) -> Self {
        Self { fixed: Ok(duration), period: None, place }
    }

    pub fn read(cursor: &mut TokenCursor) -> Result<Self> {
        let place = cursor.text.place(cursor.offset());
        if !cursor
            .rest
            .first()
            .is_some_and(|token| token.kind == TokenKind::Number || is_unit(token))
        {
            return Err(cursor.expected("a duration", "write PT3S, P1D, 500ms, 3s, 5m, 1h or 1d"));
        }
        let mut spelling = cursor.name("a duration", FORMS)?;
        // Units may be words of their own, as in `1 hour 30 minutes`.
        while let Some(next) = cursor.rest.first() {
            let ends_in_number = spelling.ends_with(|c: char| c.is_ascii_digit());
            if if ends_in_number { !is_unit(next) } else { next.kind != TokenKind::Number } {
                break;
            }
            spelling += &cursor.name("a duration", FORMS)?;
        }
        let fixed = parse_duration(&spelling).map_err(|error| error.at(place.clone()));
        match (fixed, parse_period(&spelling)) {
            (Err(error), None) => Err(error),
            (fixed, period) => Ok(Self { fixed, period, place }),
        }
    }

    pub fn positive(cursor: &mut TokenCursor, what: &str) -> Result<Self> {
        let length = Self::read(cursor)?;
        if length.fixed != Ok(Duration::ZERO) {
            return Ok(length);
        }
        Err(Diagnostic::new(format!("the window's {what} is zero")).at(length.place).help(
            match what {
                "step" => "write a longer one, or leave STEP out to evaluate at every change",
                _ => "write a longer one, or [ROWS 1] for the latest row",
            },
        ))
    }

    pub fn has_months(&self) -> bool {
        matches!(self.period, Some(Period::Months(_)))
    }

    pub fn fixed(&self) -> Result<Duration> {
        let help = "they need a RANGE and a STEP, as in [RANGE P1M STEP P1D]; otherwise write \
            days, as in P30D, or for minutes PT1M";
        self.fixed.clone().map_err(|error| error.help(help))
    }

    pub fn period(&self) -> Result<Period> {
        self.period.ok_or_else(|| {
            Diagnostic::new("a window by the calendar takes whole days, weeks, months or years")
                .at(self.place.clone())
                .help("write P1D, P1W, P1M or P1Y; hours need no ZONE, as in [RANGE 1h STEP 1h]")
        })
    }
}
