//! One request: check, ask the test, bill, answer.

use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

use super::{
    Bill, Call, Config, Failure, Seen, bedrock, checks, errors,
    render::{self, Turn},
    reply::{Instead, Reply},
};
use crate::{
    journal::Journal,
    origin::{Received, Request, Response},
};

pub(super) struct Service {
    config: Config,
    pub(super) key: RwLock<String>,
    pub(super) journal: Journal<Seen>,
    pub(super) tally: Mutex<Tally>,
}

#[derive(Default)]
pub(super) struct Tally {
    pub(super) bill: Bill,
    pub(super) in_flight: usize,
    pub(super) peak: usize,
    started: u64,
}

impl Service {
    pub(super) fn new(config: Config) -> Self {
        let (key, journal) = (RwLock::new(config.key.clone()), Journal::new(config.record));
        Self { config, key, journal, tally: Mutex::default() }
    }

    pub(super) async fn handle(self: Arc<Self>, request: Request) -> Response {
        let mut seen = match Received::read(request).await {
            Ok(request) => Seen::new(request, self.config.bytes_per_token),
            Err(error) => return Response::text(error.to_string()).status(400),
        };
        if let (Call::Unknown, Some(answer)) = (seen.call, &self.config.other_routes) {
            self.journal.record(&seen, seen.body.len());
            return answer(&seen);
        }
        let rejection = checks::check(&seen, &self.key.read(), &self.config).err();
        seen.rejected = rejection.as_ref().map(|rejection| rejection.message.clone());
        seen.index = self.tally.lock().started;
        self.journal.record(&seen, seen.body.len());
        if let Some(rejection) = rejection {
            return errors::native(&seen, rejection.status, &rejection.message);
        }
        if !seen.call.is_billed() {
            return self.answer(&seen, (self.config.free_reply)(&seen));
        }
        let in_flight = InFlight::new(self.clone());
        let mut response = self.answer(&seen, (self.config.reply)(&seen));
        response.delivery.guard = Some(Box::new(in_flight));
        response
    }

    fn answer(&self, seen: &Seen, reply: Reply) -> Response {
        let Reply { content: mut answer, mut delivery } = reply;
        let served = answer.model.take().map(|model| Seen { model, ..seen.clone() });
        let (seen, failure) = (served.as_ref().unwrap_or(seen), answer.failure);
        let instead = answer.instead.take();
        let turn = Turn::new(seen, answer, self.config.bytes_per_token);
        let mut content = match instead {
            Some(Instead::Error(status, message)) => errors::native(seen, status, &message).content,
            Some(Instead::Raw(content)) => content,
            None => render::response(&turn).content,
        };
        if let (Some((_, failure)), Some(events)) = (failure, content.chunks_mut()) {
            *events = render::failed(seen.dialect, std::mem::take(events), failure);
            delivery.cut_after = (failure == Failure::Cut).then_some(events.len());
        }
        bedrock::frame_events(seen, &mut content);
        if seen.call.is_billed() && content.status < 400 {
            let bill = &mut self.tally.lock().bill;
            bill.calls += 1;
            bill.nanos += turn.usage.nanos(&seen.model);
            bill.input_tokens += turn.usage.input();
            bill.output_tokens += turn.usage.output;
        }
        Response { content, delivery }
    }
}

struct InFlight(Arc<Service>);

impl InFlight {
    fn new(service: Arc<Service>) -> Self {
        {
            let mut tally = service.tally.lock();
            tally.started += 1;
            tally.in_flight += 1;
            tally.peak = tally.peak.max(tally.in_flight);
        }
        Self(service)
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.tally.lock().in_flight -= 1;
    }
}
