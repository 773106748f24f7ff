//! The web console's files, built into the binary.
//!
//! The page is plain JavaScript modules with no build step, and it uses only the service's public
//! HTTP API. The files hold no data, so they can be served to anyone.

/// The page runs only its own files, talks only to its own service, and cannot be framed.
pub const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; \
    style-src 'self'; img-src 'self' data:; connect-src 'self'; base-uri 'none'; \
    form-action 'none'; frame-ancestors 'none'";

/// One file of the page.
#[derive(Clone, Copy)]
pub struct ConsoleFile {
    /// The path of its URL.
    pub path: &'static str,
    pub media_type: &'static str,
    pub text: &'static str,
}

const HTML: &str = "text/html; charset=utf-8";
const CSS: &str = "text/css; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";
const TEXT: &str = "text/plain; charset=utf-8";

macro_rules! embed {
    ($name:literal, $media_type:expr) => {
        ConsoleFile {
            path: concat!("/console/", $name),
            media_type: $media_type,
            text: include_str!(concat!("../page/", $name)),
        }
    };
}

pub static FILES: &[ConsoleFile] = &[
    ConsoleFile { path: "/", ..embed!("index.html", HTML) },
    embed!("icon.svg", "image/svg+xml"),
    embed!("console.css", CSS),
    embed!("results.css", CSS),
    embed!("workbench.css", CSS),
    embed!("api.js", SCRIPT),
    embed!("chart.js", SCRIPT),
    embed!("checker.js", SCRIPT),
    embed!("completion.js", SCRIPT),
    embed!("deliveries.js", SCRIPT),
    embed!("dom.js", SCRIPT),
    embed!("download.js", SCRIPT),
    embed!("draft.js", SCRIPT),
    embed!("editor.js", SCRIPT),
    embed!("fields.js", SCRIPT),
    embed!("health.js", SCRIPT),
    embed!("history.js", SCRIPT),
    embed!("main.js", SCRIPT),
    embed!("memory.js", SCRIPT),
    embed!("network.js", SCRIPT),
    embed!("plan.js", SCRIPT),
    embed!("plot.js", SCRIPT),
    embed!("present.js", SCRIPT),
    embed!("queries.js", SCRIPT),
    embed!("results.js", SCRIPT),
    embed!("series.js", SCRIPT),
    embed!("stream.js", SCRIPT),
    embed!("tables.js", SCRIPT),
    embed!("terms.js", SCRIPT),
    embed!("words.js", SCRIPT),
    embed!("workbench.js", SCRIPT),
    embed!("vendor/ace.css", CSS),
    embed!("vendor/ace.js", SCRIPT),
    embed!("vendor/ace.LICENSE", TEXT),
    embed!("vendor/ext-language_tools.js", SCRIPT),
    embed!("vendor/uPlot.iife.min.js", SCRIPT),
    embed!("vendor/uPlot.min.css", CSS),
    embed!("vendor/uPlot.LICENSE", TEXT),
];
