//! The options that give a query outputs.

use eywa::{Diagnostic, Result};
use eywa_service::Destination;

/// Each option goes to those of the outputs that can take it.
#[derive(clap::Args)]
#[command(next_help_heading = "Outputs")]
pub struct OutputArguments {
    /// Send the reports to mqtt[s]://HOST/TOPIC, http[s]://…, postgres://…, sqlite:FILE,
    /// influx[s]://HOST/DATABASE or file:FILE; give it again for more
    #[arg(long = "to", value_name = "URL")]
    urls: Vec<String>,
    /// Send one message for each result, which says whether it came or went
    #[arg(long, requires = "urls")]
    each: bool,
    /// Make each message from this Jinja template
    #[arg(long, value_name = "TEMPLATE", requires = "urls", allow_hyphen_values = true)]
    body: Option<String>,
    /// Have the MQTT broker keep the last message of each topic
    #[arg(long, requires = "urls")]
    retain: bool,
    /// Add a header to each HTTP request; ${NAME} in it reads a secret from the environment
    #[arg(long = "header", value_name = "NAME: VALUE", requires = "urls")]
    headers: Vec<String>,
}

impl OutputArguments {
    /// `None` if no output is given.
    pub fn outputs(&self) -> Result<Option<Vec<Destination>>> {
        let header = |header: &String| {
            let parts = header.split_once(':');
            let (name, value) =
                parts.ok_or_else(|| Diagnostic::new("a header is `NAME: VALUE`"))?;
            Ok((name.trim().to_owned(), value.trim().to_owned()))
        };
        let headers = self.headers.iter().map(header).collect::<Result<_>>()?;
        let (each, body, retain) = (self.each, self.body.clone(), self.retain);
        let settings = Destination { to: String::new(), each, body, retain, headers };
        let outputs = settings.shared_by(&self.urls);
        let outputs = outputs
            .map_err(|name| Diagnostic::new(format!("no output of these kinds takes `{name}`")))?;
        Ok(Some(outputs).filter(|outputs| !outputs.is_empty()))
    }
}
