//! How large a query may be. Within these limits parsing is quick, and what it gives is shallow
//! enough to clone, walk and drop on any thread.

use crate::SourceText;
use eywa_model::{Diagnostic, Result};

pub struct Limit {
    most: usize,
    /// Follows "the text is too", with `{}` for the number.
    problem: &'static str,
    help: &'static str,
}

const USE_A_GRAPH: &str = "put long lists of values in a graph, and join with it";
const SPLIT: &str = "split it into several queries";
const USE_BIND: &str = "give the inner parts names with BIND";

pub const LENGTH: Limit =
    Limit { most: 1 << 20, problem: "long: more than {} bytes", help: USE_A_GRAPH };
pub const TOKENS: Limit =
    Limit { most: 50_000, problem: "long: more than {} words, terms and marks", help: USE_A_GRAPH };
pub const IRI_LENGTH: Limit = Limit {
    most: 4096,
    problem: "long: an IRI has more than {} bytes",
    help: "use a shorter name",
};
pub const NESTING: Limit =
    Limit { most: 64, problem: "deep: more than {} brackets are open", help: USE_BIND };
pub const VARIABLES: Limit =
    Limit { most: 1_000, problem: "large: it has more than {} variables", help: SPLIT };
pub const AGGREGATES: Limit =
    Limit { most: 500, problem: "large: it has more than {} aggregates", help: SPLIT };
pub const WINDOWS: Limit = Limit {
    most: 500,
    problem: "large: it has more than {} windows",
    help: "read many streams through one window, with ON LABELS(…)",
};
pub const GRAPHS: Limit =
    Limit { most: 500, problem: "large: it names more than {} graphs with FROM", help: SPLIT };
pub const PATH_STEPS: Limit =
    Limit { most: 200, problem: "large: its paths have more than {} steps", help: SPLIT };
pub const PATTERNS: Limit =
    Limit { most: 2_000, problem: "large: it has more than {} triple patterns", help: SPLIT };
/// `;` and `,` repeat a subject and a path, and the parser copies them each time.
pub const REPEATED: Limit = Limit {
    most: 32 << 20,
    problem: "large: `;` and `,` repeat more than {} bytes",
    help: USE_A_GRAPH,
};
/// In bytes that the parser reads. It reads the operands of some forms twice.
pub const EFFORT: Limit = Limit {
    most: 4 << 20,
    problem: "complex: each level of `!`, REGEX, REPLACE, SUBSTR and GROUP_CONCAT doubles the \
              length of what it holds, and that comes to more than {} bytes",
    help: USE_BIND,
};
pub const DEPTH: Limit = Limit {
    most: 400,
    problem: "deep: it chains more than {} groups, OPTIONALs, UNIONs, BINDs and operators",
    help: "group the parts of a long chain with braces, or split the query",
};
pub const EXPRESSION_DEPTH: Limit = Limit {
    most: 200,
    problem: "deep: an expression chains more than {} operators",
    help: USE_BIND,
};
pub const EXPRESSION_SIZE: Limit = Limit {
    most: 100_000,
    problem: "large: with each IN written out, an expression has more than {} parts",
    help: USE_BIND,
};
pub const ROW_EFFORT: Limit = Limit {
    most: 200_000,
    problem: "complex: written out, the calls of PREVIOUS and its like have more than {} parts",
    help: SPLIT,
};
pub const BNODE_VARIABLES: Limit = Limit {
    most: 100_000,
    problem: "large: its calls of BNODE see more than {} variables in all",
    help: SPLIT,
};

impl Limit {
    /// Refuses a `count` past the limit, at the byte `offset` of the text.
    pub fn check(&self, count: usize, text: SourceText, offset: usize) -> Result<()> {
        self.allows(count).map_err(|error| error.at(text.place(offset)))
    }

    pub fn allows(&self, count: usize) -> Result<()> {
        if count <= self.most {
            return Ok(());
        }
        let problem = self.problem.replace("{}", &self.most.to_string());
        Err(Diagnostic::new(format!("the text is too {problem}")).help(self.help))
    }
}
