//! Keeps a new connection waiting, with no thread blocked meanwhile.

use std::sync::Arc;
use std::time::Duration;

const PAUSE: Duration = Duration::from_millis(5);

/// Says, from how long a connection has waited, whether it must wait longer.
#[derive(Clone)]
pub struct Hold(pub Arc<dyn Fn(Duration) -> bool + Send + Sync>);

impl Hold {
    pub async fn wait(self) {
        let began = tokio::time::Instant::now();
        while (self.0)(began.elapsed()) {
            tokio::time::sleep(PAUSE).await;
        }
    }
}
