//! libpq's password file, whose lines are `host:port:database:user:password`.

use super::settings::PostgresSettings;

pub(super) fn look_up(settings: &PostgresSettings) -> Option<String> {
    let path = settings.password_file.as_ref()?;
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(&path.metadata().ok()?) & 0o077 != 0 {
        tracing::warn!("{} is not used, since others can read it; chmod it to 600", path.display());
        return None;
    }
    let text = std::fs::read_to_string(path).ok()?;
    let port = settings.port.to_string();
    let find = |host: &str| find(&text, [host, &port, &settings.database, &settings.user]);
    find(&settings.host).or_else(|| settings.socket().and_then(|_| find("localhost")))
}

/// The password on the first line that matches. `*` matches anything.
fn find(text: &str, wanted: [&str; 4]) -> Option<String> {
    let mut lines = text.lines().filter(|line| !line.starts_with('#')).map(fields);
    let matches = |fields: &Vec<String>| {
        fields.len() > 4
            && fields.iter().zip(wanted).all(|(own, wanted)| own == "*" || own == wanted)
    };
    lines.find(matches)?.into_iter().nth(4)
}

/// A backslash makes the next character an ordinary one.
fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut characters) = (Vec::new(), String::new(), line.chars());
    while let Some(character) = characters.next() {
        match character {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            other => field.push(other),
        }
    }
    fields.push(field);
    fields
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_first_matching_line_gives_the_password() {
        let text =
            "#*:*:*:*:no\n*:*:*:*\ndb:5432:city:ann:a\\:b\\\\\n\\:\\:1:*:*:*:six\n*:*:city:*:any";
        let find = |host, database| super::find(text, [host, "5432", database, "ann"]);
        assert_eq!(find("db", "city").as_deref(), Some("a:b\\"));
        assert_eq!(find("::1", "city").as_deref(), Some("six"));
        assert_eq!(find("other", "city").as_deref(), Some("any"));
        assert_eq!(find("db", "town"), None);
    }
}
