//! The thread that does the work of one `[[onem2m]]` entry.

use crate::address::ResourceAddress;
use crate::client::CseClient;
use crate::clock;
use crate::host::Host;
use crate::notifications::{Notifications, unguessable};
use crate::registration::{claim, register};
use crate::resource::Application;
use crate::settings::CseSettings;
use crate::streams::Streams;
use crate::survey::ContainerSurvey;
use eywa_link::Throttle;
use eywa_model::{Diagnostic, Result, origin};
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::{Arc, mpsc::SyncSender};
use std::thread::JoinHandle;
use std::time::Duration;
use tokio::sync::{mpsc, oneshot};
use tokio::task::{LocalSet, spawn_local};
use tokio::time::{sleep, timeout};

/// How often streams are asked whether they are read.
pub(crate) const TICK: Duration = Duration::from_millis(100);
/// The longest wait before a CSE that did not answer is scanned again.
const RETRY: Duration = Duration::from_secs(5);
/// How long a source that stops waits for its subscriptions to be removed.
const FAREWELL: Duration = Duration::from_secs(5);

/// Offers a CSE's containers until it is dropped, and then removes its subscriptions.
pub struct Connector {
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

/// What all the tasks of a connector share.
pub(crate) struct ConnectorContext {
    pub settings: CseSettings,
    pub client: CseClient,
    pub notifications: Arc<Notifications>,
    /// The name of this source's subscriptions.
    pub subscriber: String,
    pub stays: bool,
    pub warnings: Throttle,
    /// Why the CSE's times cannot be used, as of the last scan.
    pub wrong_clock: RefCell<Option<Diagnostic>>,
    has_scanned: Cell<bool>,
}

impl Connector {
    /// On a node that stays this does not wait for the CSE, which may start later. On any other
    /// it returns after the first scan.
    pub fn start(settings: CseSettings, host: impl Host) -> Result<Self> {
        let (stop, stopped) = oneshot::channel();
        let (started, outcome) = std::sync::mpsc::sync_channel(1);
        let runtime = eywa_input::parts::runtime()?;
        let work = move || {
            let ended = LocalSet::new().block_on(&runtime, run(settings, host, &started, stopped));
            ended.unwrap_or_else(|error| drop(started.send(Err(error))));
            // A look-up of the CSE's name may hang, and must not hold up the end.
            runtime.shutdown_background();
        };
        let thread = std::thread::Builder::new().name("eywa-onem2m".into()).spawn(work);
        let failed = |why: String| Diagnostic::new(format!("cannot start a oneM2M input: {why}"));
        let connector = Self { running: Some((stop, thread.map_err(|e| failed(e.to_string()))?)) };
        outcome.recv().map_err(|error| failed(error.to_string()))?.map(|()| connector)
    }
}

impl Drop for Connector {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            thread.join().ok();
        }
    }
}

/// Fails only before it has `started`.
async fn run(
    settings: CseSettings,
    host: impl Host,
    started: &SyncSender<Result<()>>,
    mut stopped: oneshot::Receiver<()>,
) -> Result<()> {
    let context = Rc::new(ConnectorContext::open(settings, &host)?);
    let mut streams = Streams::new(context.clone(), host);
    if context.stays {
        spawn_local(keep_claim(context.clone()));
    } else {
        streams.apply(context.scan().await?).await;
    }
    started.send(Ok(())).ok();
    let (scans, mut surveys) = mpsc::channel(1);
    spawn_local(keep_scanning(context, scans));
    loop {
        tokio::select! {
            _ = &mut stopped => break,
            Some(survey) = surveys.recv() => streams.apply(survey).await,
            () = sleep(TICK) => {}
        }
        streams.attend();
    }
    timeout(FAREWELL, streams.close()).await.ok();
    Ok(())
}

async fn keep_scanning(context: Rc<ConnectorContext>, scans: mpsc::Sender<ContainerSurvey>) {
    let period = context.settings.scan.to_std();
    let mut pause = if context.stays { Duration::ZERO } else { period };
    loop {
        sleep(pause).await;
        pause = match context.scan().await {
            Ok(survey) => {
                scans.send(survey).await.ok();
                period
            }
            Err(error) => {
                context.warnings.warn(error);
                period.min(RETRY)
            }
        };
    }
}

/// Apart from the scans, since those of a large tree may take longer than the lease.
async fn keep_claim(context: Rc<ConnectorContext>) {
    let ConnectorContext { client, settings, warnings, .. } = &*context;
    loop {
        // The scans report a registration that fails.
        let Ok((application, _)) = context.register().await else {
            sleep(settings.renewal().min(RETRY)).await;
            continue;
        };
        if let Err(failure) = claim(client, &application, settings).await {
            warnings.warn(failure.explain("tell sources further up that this CSE is served"));
        }
        sleep(settings.renewal()).await;
    }
}

impl ConnectorContext {
    fn open(settings: CseSettings, host: &impl Host) -> Result<Self> {
        let server = settings.listen.bind()?;
        let url = settings.notify_url.clone().unwrap_or_else(|| server.url());
        let notifications = Arc::new(Notifications::new(url));
        notifications.clone().listen(server)?;
        let stays = host.directory().is_some();
        // Several runs of one node file may read a container at once, beside its source.
        let owner = if stays { host.id().0.to_string() } else { unguessable()? };
        Ok(Self {
            client: CseClient::new(&settings)?,
            subscriber: format!("eywa-{:016x}", origin(&[&owner, &settings.url()])),
            warnings: Throttle::default(),
            wrong_clock: RefCell::default(),
            has_scanned: Cell::default(),
            settings,
            notifications,
            stays,
        })
    }

    async fn register(&self) -> Result<(ResourceAddress, Application)> {
        let CseSettings { originator, place, .. } = &self.settings;
        register(&self.client, &self.settings).await.map_err(|failure| {
            let attempt = format!("register as {originator} at {}", self.settings.url());
            failure.explain(attempt).at(place.clone())
        })
    }

    async fn scan(&self) -> Result<ContainerSurvey> {
        let (own, application) = self.register().await?;
        if let Some(skew) = clock::skew(&self.client, &own, &application).await {
            self.wrong_clock.replace(clock::refusal(skew));
        }
        if let Some(refusal) = self.wrong_clock.borrow().clone() {
            return Err(refusal.at(self.settings.place.clone()));
        }
        let survey = ContainerSurvey::take(self, &own.cse).await;
        survey.troubles.iter().for_each(|trouble| self.warnings.warn(trouble));
        if !self.has_scanned.replace(true)
            && survey.containers.is_empty()
            && survey.troubles.is_empty()
        {
            let (url, originator) = (self.settings.url(), &self.settings.originator);
            let none = Diagnostic::new(format!("{url} shows no container to {originator}"));
            tracing::warn!("{}", none.help("allow the originator in an access control policy"));
        }
        Ok(survey)
    }
}
