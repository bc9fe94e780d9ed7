//! `tollgate prices`.

use std::path::PathBuf;

use tollgate_runner::{Failure, prices, print};

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// Download the newest prices, for this user's runs and servers
    Update {
        /// A price list in the JSON format of genai-prices
        #[arg(long, default_value = prices::USUAL_URL)]
        url: String,
        /// Policy file whose parent proxy and roots the download uses
        #[arg(long, value_name = "FILE")]
        policy: Option<PathBuf>,
    },
}

pub(crate) fn run(Action::Update { url, policy }: Action) -> Result<u8, Failure> {
    let (count, file) = prices::update(&url, policy)?;
    print(&format!("Saved the prices of {count} models in {}\n", file.display())).map(|()| 0)
}
