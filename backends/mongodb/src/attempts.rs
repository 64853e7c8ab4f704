//! Whether the driver sent a write more than once, which it does not say.
//!
//! It matters because the error of a later attempt tells nothing about the first.

use std::{
    cell::Cell,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use mongodb::{
    error::{Error as DriverError, SYSTEM_OVERLOADED_ERROR},
    event::{EventHandler, cmap::CmapEvent, sdam::SdamEvent},
    options::ClientOptions,
};

use crate::call::Call;

tokio::task_local! {
    static CHECKOUTS: Cell<u32>;
}

/// How often a write reached a server that could apply it.
#[derive(Clone, Copy, PartialEq)]
pub enum Sent {
    Once,
    Again,
    /// The driver client is the application's, so its attempts cannot be counted.
    Unknown,
}

/// The driver's events that show its attempts.
pub struct Attempts {
    /// How often a server was lost, found or changed its role.
    upsets: Option<Arc<AtomicU64>>,
}

impl Attempts {
    /// Listens to the events of the client that these options will make, unless the application
    /// does.
    pub fn observe(options: &mut ClientOptions) -> Option<Self> {
        if options.cmap_event_handler.is_some() {
            return None;
        }
        // Each attempt asks for a connection, and does so in the task that awaits the write.
        options.cmap_event_handler = Some(EventHandler::callback(|event| {
            if let CmapEvent::ConnectionCheckoutStarted(_) = event {
                _ = CHECKOUTS.try_with(|count| count.set(count.get() + 1));
            }
        }));
        if options.sdam_event_handler.is_some() || options.load_balanced == Some(true) {
            return Some(Self { upsets: None });
        }
        let upsets = Arc::<AtomicU64>::default();
        let count = upsets.clone();
        options.sdam_event_handler = Some(EventHandler::callback(move |event| {
            if let SdamEvent::ServerDescriptionChanged(change) = event
                && change.previous_description.server_type() != change.new_description.server_type()
            {
                count.fetch_add(1, Relaxed);
            }
        }));
        Some(Self { upsets: Some(upsets) })
    }

    fn upsets(&self) -> Option<u64> {
        self.upsets.as_ref().map(|upsets| upsets.load(Relaxed))
    }
}

impl Call<'_> {
    /// Runs one write of the driver's, which may send it twice.
    pub async fn attempt<T>(
        self,
        write: impl IntoFuture<Output = Result<T, DriverError>>,
    ) -> (Result<T, DriverError>, Sent) {
        let attempts = self.client().attempts();
        let upsets = attempts.and_then(Attempts::upsets);
        let counted = async { (write.await, CHECKOUTS.with(Cell::get)) };
        let (outcome, checkouts) = CHECKOUTS.scope(Cell::new(0), counted).await;
        let sent = match (attempts, &outcome) {
            (Some(_), _) if checkouts <= 1 => Sent::Once,
            // The driver also repeats what a busy server turned away. Had it lost a reply instead,
            // it would have taken the server for lost.
            (Some(attempts), Err(error))
                if error.contains_label(SYSTEM_OVERLOADED_ERROR)
                    && upsets.is_some_and(|before| attempts.upsets() == Some(before)) =>
            {
                Sent::Once
            }
            (Some(_), _) => Sent::Again,
            (None, Err(_))
                if self.client().deployment.lock().is_some_and(|it| !it.has_transactions()) =>
            {
                Sent::Once
            }
            (None, _) => Sent::Unknown,
        };
        (outcome, sent)
    }
}
