//! Where a field is in a JSON document, seen from the value that is its row.

use crate::table::Field;
use crate::table::json::{Json, JsonPath};
use eywa_model::Result;

#[derive(Clone, Debug)]
pub(crate) enum Locator {
    /// Keys and indexes with dots between them: in the row, or else in the nearest value around it.
    Name { path: String, is_exact: bool },
    /// `@.a` in the row, or `^.a` in the value that is `up` levels around it.
    Near { up: usize, path: JsonPath },
    /// `$.a` in the document.
    Root(JsonPath),
    /// `~` is the row's own key, and `^~` that of the value around it.
    Key { up: usize },
}

impl Locator {
    pub fn new(field: &Field) -> Result<Self> {
        let rest = field.path.trim_start_matches('^');
        let up = field.path.len() - rest.len();
        let near = |rest| Ok(Self::Near { up, path: JsonPath::new(&format!("${rest}"))? });
        match (up, rest.as_bytes()) {
            (_, b"~") => Ok(Self::Key { up }),
            (0, [b'$', b'.' | b'[', ..]) => JsonPath::new(rest).map(Self::Root),
            (0, [b'@'] | [b'@', b'.' | b'[', ..]) => near(&rest[1..]),
            (1.., [b'.' | b'[', ..]) => near(rest),
            _ => Ok(Self::Name { path: field.path.clone(), is_exact: field.is_exact }),
        }
    }

    /// Whether it finds its values at the same places in rows that have the same keys.
    pub fn is_steady(&self) -> bool {
        match self {
            Self::Near { up: 0, path } => path.is_plain(),
            _ => true,
        }
    }

    pub fn is_plural(&self) -> bool {
        matches!(self, Self::Near { path, .. } | Self::Root(path) if path.is_plural())
    }

    /// Appends the indexes of the values that it finds. For a key, that is the value which has it.
    /// Tells whether it has found them in the row, and not from around it.
    pub fn locate(&self, row: Json<'_>, found: &mut Vec<usize>) -> bool {
        let mut outwards = std::iter::successors(Some(row), |json| json.parent());
        match self {
            Self::Name { path, is_exact } => {
                if let Some(own) = row.find(path, *is_exact) {
                    found.push(own.index);
                    return true;
                }
                // An index must not pick another row out of the array around this one.
                let mut objects = outwards.skip(1).filter(|json| !json.is_array());
                found.extend(objects.find_map(|it| it.find(path, *is_exact)).map(|it| it.index));
                false
            }
            Self::Near { up, path } => {
                if let Some(start) = outwards.nth(*up) {
                    path.select(start, found);
                }
                *up == 0
            }
            Self::Root(path) => {
                path.select(row.at(0), found);
                false
            }
            Self::Key { up } => {
                found.extend(outwards.nth(*up).map(|value| value.index));
                *up == 0
            }
        }
    }
}
