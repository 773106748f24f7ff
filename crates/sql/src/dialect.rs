//! All that differs in the SQL of the two databases.

use eywa_model::Type;
use std::sync::atomic::AtomicBool;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    Sqlite,
    Postgres,
}

/// How to read a column of one SQL type.
pub(crate) struct TypeReading {
    pub kind: Type,
    /// The expression to select.
    pub selected: String,
    /// An expression that the database compares as Eywa compares the cells, or more leniently.
    pub compared: Option<String>,
    /// Whether a cell that does not fit `kind` has been reported.
    pub warned: AtomicBool,
}

impl Dialect {
    /// SQLite would take an unknown name in double quotes for a string.
    pub fn quote(self, name: &str) -> String {
        match self {
            Self::Sqlite => format!("`{}`", name.replace('`', "``")),
            Self::Postgres => format!("\"{}\"", name.replace('"', "\"\"")),
        }
    }

    /// The placeholder for the `number`th parameter, from 1.
    pub fn placeholder(self, number: usize) -> String {
        match self {
            Self::Sqlite => "?".to_owned(),
            Self::Postgres => format!("${number}"),
        }
    }

    /// Lists each table and view, and whether its rows have an address.
    pub fn tables(self) -> &'static str {
        match self {
            Self::Sqlite => {
                "SELECT name, type = 'table' AND NOT wr FROM pragma_table_list WHERE schema = 'main'"
            }
            Self::Postgres => {
                "SELECT relname::text, (relkind IN ('r', 'p', 'm'))::int::int8 FROM pg_class \
                 WHERE relkind IN ('r', 'p', 'm', 'v', 'f') AND pg_table_is_visible(oid) \
                 AND relnamespace <> 'pg_catalog'::regnamespace"
            }
        }
    }

    /// Lists the columns of one table: the name, the type, and whether it is in the primary key.
    pub fn columns(self) -> &'static str {
        match self {
            Self::Sqlite => "SELECT name, type, pk > 0 FROM pragma_table_xinfo(?) ORDER BY cid",
            Self::Postgres => {
                "SELECT attname::text, coalesce(base.typname, own.typname)::text, \
                 EXISTS (SELECT FROM pg_index WHERE indrelid = attrelid AND indisprimary \
                 AND attnum = ANY (indkey))::int::int8 \
                 FROM pg_attribute JOIN pg_type own ON own.oid = atttypid \
                 LEFT JOIN pg_type base ON base.oid = own.typbasetype \
                 WHERE attrelid = quote_ident($1)::regclass AND attnum > 0 AND NOT attisdropped \
                 ORDER BY attnum"
            }
        }
    }

    /// Expressions for the address of a row in a table that has these columns.
    pub fn address(self, columns: &[&str]) -> Vec<String> {
        match self {
            Self::Sqlite => {
                let free = |name: &&str| !columns.iter().any(|own| own.eq_ignore_ascii_case(name));
                ["rowid", "_rowid_", "oid"]
                    .into_iter()
                    .find(free)
                    .into_iter()
                    .map(Into::into)
                    .collect()
            }
            Self::Postgres => vec!["tableoid::int8".into(), "ctid::text".into()],
        }
    }

    pub fn reading(self, name: &str, sql_type: &str) -> TypeReading {
        let name = self.quote(name);
        match self {
            Self::Sqlite => sqlite_reading(name, &sql_type.to_ascii_uppercase()),
            Self::Postgres => postgres_reading(name, sql_type),
        }
    }
}

/// The first tests are those by which SQLite gives a column its affinity, in their order.
fn sqlite_reading(name: String, declared: &str) -> TypeReading {
    let has = |parts: &[&str]| parts.iter().any(|part| declared.contains(part));
    let kinds: [(&[&str], Type); 8] = [
        (&["INT"], Type::Integer),
        (&["CHAR", "CLOB", "TEXT"], Type::String),
        (&["BLOB"], Type::Any),
        (&["REAL", "FLOA", "DOUB"], Type::Double),
        (&["BOOL"], Type::Boolean),
        (&["DATETIME", "TIMESTAMP"], Type::DateTime),
        (&["DATE"], Type::Date),
        (&["DECIMAL", "NUMERIC"], Type::Decimal),
    ];
    let kind = kinds.iter().find(|(parts, _)| has(parts)).map_or(Type::Any, |(_, kind)| *kind);
    let comparable = matches!(kind, Type::Integer | Type::Double | Type::String);
    TypeReading {
        kind,
        compared: comparable.then(|| name.clone()),
        selected: name,
        warned: false.into(),
    }
}

fn postgres_reading(name: String, sql_type: &str) -> TypeReading {
    let (text, iso) = (format!("{name}::text"), format!("to_json({name}) #>> '{{}}'"));
    let (kind, selected, compared) = match sql_type {
        "int2" | "int4" | "int8" => (Type::Integer, format!("{name}::int8"), Some(name)),
        "float8" => (Type::Double, format!("{name}::float8"), Some(name)),
        // By way of its text, a REAL that was written as 0.1 stays 0.1.
        "float4" => (Type::Double, format!("{text}::float8"), None),
        "numeric" => (Type::Decimal, text, None),
        "bool" => (Type::Boolean, text, None),
        "timestamp" | "timestamptz" => (Type::DateTime, iso, Some(name)),
        "date" => (Type::Date, iso, None),
        "text" | "varchar" => (Type::String, text, Some(name)),
        _ => (Type::String, text.clone(), Some(text)),
    };
    TypeReading { kind, selected, compared, warned: false.into() }
}
