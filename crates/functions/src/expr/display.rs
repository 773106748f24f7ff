//! Writes an expression much as SPARQL would, for `explain` and for messages.

use super::{Expr, Function};
use eywa_data::Value;

impl Expr {
    /// The expression as text, with `column` and `term` to name its leaves.
    pub fn show(
        &self,
        column: &dyn Fn(usize) -> String,
        term: &dyn Fn(&Value) -> String,
    ) -> String {
        let (function, arguments) = match self {
            Self::Const(value) => return term(value),
            Self::Column(index) => return column(*index),
            Self::Call(function, arguments) => (function, arguments),
        };
        let shown: Vec<_> = arguments.iter().map(|argument| argument.show(column, term)).collect();
        let list = shown.join(", ");
        let infix = |symbol: &str| format!("({})", shown.join(&format!(" {symbol} ")));
        match function {
            Function::And => infix("&&"),
            Function::Or => infix("||"),
            Function::Compare(how) => infix(how.symbol()),
            Function::Arithmetic(how) => infix(how.symbol()),
            Function::Not => format!("!{list}"),
            Function::Negate => format!("-{list}"),
            Function::Plus => format!("+{list}"),
            Function::SameTerm => format!("sameTerm({list})"),
            Function::Bound => format!("BOUND({list})"),
            Function::If => format!("IF({list})"),
            Function::Coalesce => format!("COALESCE({list})"),
            Function::Iri(_) => format!("IRI({list})"),
            Function::Now => "NOW()".to_owned(),
            Function::Matches(pattern) => format!("REGEX({list}, {:?})", pattern.source),
            Function::Replace(pattern) => format!("REPLACE({list}, {:?})", pattern.source),
            Function::Named(named)
                if let Some(own) = named.name().strip_prefix(crate::PRIVATE_NAMESPACE) =>
            {
                format!("{own}({list})")
            }
            Function::Named(named) if named.name().contains(':') => {
                format!("{}({list})", term(&Value::iri(named.name())))
            }
            Function::Named(named) => format!("{}({list})", named.name()),
            Function::LabelledNode => format!("BNODE({list})"),
            Function::TemplateCell(..) => format!("cell({list})"),
            Function::Weighted => infix("*"),
            Function::RowNode(_) | Function::ValueNode(_) => format!("node({list})"),
            Function::RowId(_) => format!("uuid({list})"),
            Function::EqualityKey => format!("value({list})"),
            Function::InSet(keys) => match keys.iter().len() {
                ..=3 => {
                    let key = |key: &[Value]| key.iter().map(term).collect::<Vec<_>>().join(" ");
                    format!("{list} IN ({})", keys.iter().map(key).collect::<Vec<_>>().join(", "))
                }
                count => format!("{list} IN ({count} keys)"),
            },
            Function::Template(template) => {
                let holes = shown.iter().zip(&template.holes);
                let rest: String =
                    holes.map(|(cell, (_, after))| format!("{{{cell}}}{after}")).collect();
                format!("<{}{rest}>", template.prefix)
            }
        }
    }
}
