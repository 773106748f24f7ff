//! Questions that are asked once, and wait for their answer.

use crate::answers::{AnswerUpdate, StaticAnswers};
use crate::directory::Directory;
use crate::launch::{Phase, RegisteredQuery};
use crate::lookup::Lookup;
use crate::options::Options;
use crate::requests::{ReplyQueue, Requester};
use eywa_model::{Description, Diagnostic, Duration, Result, Selector, Sources};
use eywa_syntax::StandingQuery;
use std::sync::Arc;
use std::time::Instant;

pub struct Explanation {
    /// The plan as a tree, and what each source is asked for.
    pub text: String,
    pub warnings: Vec<Diagnostic>,
}

/// All that matches `selector`. While nothing does, it waits up to `wait` for sources to appear.
pub fn find(
    sources: &dyn Sources,
    selector: Selector,
    wait: Duration,
) -> Result<Vec<Arc<Description>>> {
    let (began, deadline) = (eywa_clock::instant(), crate::lookup::after(wait));
    until_done(sources, deadline, |directory, _, requester| {
        let find =
            Some(directory.ask(&selector, began, requester)).filter(|find| find.is_answered())?;
        match &find.trouble {
            _ if find.offers.is_empty() && eywa_clock::instant() < deadline => None,
            Some(trouble) if find.offers.is_empty() => Some(Err(trouble.clone())),
            _ => Some(Ok(find.offers.values().map(|offer| offer.description.clone()).collect())),
        }
    })
}

/// The streams and graphs that a query reads.
pub fn describe(
    sources: &dyn Sources,
    query: impl Into<StandingQuery>,
    wait: Duration,
) -> Result<Vec<Arc<Description>>> {
    let query = &query.into();
    let mut lookup = Lookup::new(query, wait);
    let offers = until_done(sources, lookup.deadline, |directory, _, requester| {
        lookup.poll(query, directory, requester)
    })?;
    Ok(offers.into_values().map(|offer| offer.description).collect())
}

/// How a query would run. Its static answers are worked out, since their keys shape the plan.
pub fn explain(
    sources: &dyn Sources,
    query: impl Into<StandingQuery>,
    options: &Options,
) -> Result<Explanation> {
    let mut registered = RegisteredQuery::new(query.into(), options.clone(), 0);
    until_done(sources, registered.lookup.deadline, |directory, answers, requester| {
        if let Err(why) = registered.prepare(directory, answers, requester) {
            return Some(Err(why));
        }
        let Phase::Ready(compiled, _) = &registered.phase else { return None };
        let program = compiled.split(&|plan| answers.rows(plan, None));
        let mut text = eywa_compile::explain(compiled, &program, registered.query.prefixes());
        text.extend(registered.explain_workers(compiled, &program));
        Some(Ok(Explanation { text, warnings: registered.warnings(compiled, answers) }))
    })
}

/// Calls `poll` after each reply, at `deadline` and several times a second, until it has a result.
pub(crate) fn until_done<T>(
    sources: &dyn Sources,
    deadline: Instant,
    mut poll: impl FnMut(&mut Directory, &mut StaticAnswers, &mut Requester<'_>) -> Option<Result<T>>,
) -> Result<T> {
    let (mut queue, mut directory, mut answers) =
        (ReplyQueue::new(), Directory::default(), StaticAnswers::default());
    loop {
        let now = eywa_clock::instant();
        let alarm =
            [deadline, now + crate::once::GLANCE].into_iter().filter(|alarm| *alarm > now).min();
        if let Some(result) =
            poll(&mut directory, &mut answers, &mut Requester { sources, queue: &mut queue })
        {
            return result;
        }
        let deliveries = queue.take(alarm);
        for delivery in deliveries.into_iter().filter_map(|delivery| directory.deliver(delivery)) {
            if let AnswerUpdate::Unreachable(_, why) = answers.deliver(delivery) {
                return Err(why);
            }
        }
    }
}
