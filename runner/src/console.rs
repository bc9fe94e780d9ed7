//! Printing that never panics, and that an agent's text cannot steer.

use std::io::{self, Write};

use crate::Failure;

/// The standard ones panic once stderr is closed or its disk is full, which would cost a run its logs and its status.
#[macro_export]
macro_rules! eprint {
    ($($text:tt)*) => {
        drop(std::io::Write::write_fmt(&mut std::io::stderr(), format_args!($($text)*)))
    };
}

#[macro_export]
macro_rules! eprintln {
    ($($text:tt)*) => {
        $crate::eprint!("{}\n", format_args!($($text)*))
    };
}

/// Writes to stdout. A reader that has left, such as `head`, is no failure.
pub fn print(text: &str) -> Result<(), Failure> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Failure::internal(error)),
        _ => Ok(()),
    }
}

/// An agent chooses some of this text. It must not move the cursor, nor act as a command to the Actions runner.
pub fn inert(text: &str) -> String {
    text.replace(char::is_control, " ").replace("##[", "# #[")
}
