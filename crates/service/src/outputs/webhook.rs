//! POSTs each report to a URL. Any 2xx status acknowledges it.

use super::{Backlog, PATIENCE, failed};
use eywa_model::Result;
use url::Url;

pub(super) async fn send(url: &Url, backlog: &mut Backlog<'_>) -> Result<()> {
    let agent: ureq::Agent = crate::web::agent(url).timeout_global(Some(PATIENCE)).build().into();
    while let Some(reports) = backlog.reader.next().await? {
        for (number, line) in reports {
            if backlog.entry.is_dropped() {
                return Ok(());
            }
            let request = agent.post(url.as_str()).content_type("application/json");
            let sent = tokio::task::spawn_blocking(move || request.send(line)).await;
            let status = sent.map_err(failed)?.map_err(failed)?.status();
            if !status.is_success() {
                return Err(failed(format!("the webhook answered {status}")));
            }
            backlog.acknowledge(number, 1).await?;
        }
    }
    Ok(())
}
