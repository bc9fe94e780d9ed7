//! A real primary and its replica, under a real Sentinel.

use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::{fs, io};

use super::{Valkey, launch, program};

pub struct Replicated {
    primary: Valkey,
    replica: Valkey,
    sentinel: Valkey,
}

impl Replicated {
    /// The Sentinel gives up on a primary after half a second.
    pub fn start(folder: &Path) -> io::Result<Self> {
        let node = |name| {
            fs::create_dir(folder.join(name))
                .and_then(|()| Valkey::start(&folder.join(name), &["--repl-diskless-sync-delay", "0"]))
        };
        let (primary, replica) = (node("first")?, node("second")?);
        follow(&replica, &primary)?;
        Ok(Self { sentinel: sentinel_of(&primary, &folder.join("sentinel.conf"))?, primary, replica })
    }

    pub fn url(&self) -> String {
        format!("redis+sentinel://{}/ledger", self.sentinel.address)
    }

    /// Whether the replica is following, Sentinel knows it, and no fail-over is under way.
    pub fn is_ready(&self) -> bool {
        let says = |what, field: &str| {
            self.sentinel.text(&["SENTINEL", what, "ledger"]).is_ok_and(|text| text.contains(field))
        };
        self.replica.text(&["INFO", "replication"]).is_ok_and(|text| text.contains("master_link_status:up"))
            && says("MASTER", "flags\nmaster\n")
            && says("REPLICAS", "flags\nslave\n")
            && says("REPLICAS", "master-link-status\nok\n")
    }

    /// Cuts the replica off, so that it misses all later writes. Sentinel still promotes it for five seconds.
    pub fn fall_behind(&self) -> io::Result<()> {
        self.replica.command(&["CONFIG", "SET", "masterauth", "wrong"])?;
        self.primary.command(&["CLIENT", "KILL", "TYPE", "replica"])
    }

    /// It keeps its settings in `file`.
    pub fn another_sentinel(&self, file: &Path) -> io::Result<Valkey> {
        sentinel_of(&self.primary, file)
    }

    pub fn kill_primary(&mut self) {
        self.primary.kill();
    }

    /// Once the replica has been promoted, starts the old primary again as its replica.
    pub fn rejoin(&mut self) -> io::Result<()> {
        std::mem::swap(&mut self.primary, &mut self.replica);
        self.replica.restart()?;
        follow(&self.replica, &self.primary)
    }
}

fn follow(replica: &Valkey, primary: &Valkey) -> io::Result<()> {
    replica.command(&["REPLICAOF", "127.0.0.1", &primary.address.port().to_string()])
}

fn sentinel_of(primary: &Valkey, file: &Path) -> io::Result<Valkey> {
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let watching = format!(
        "sentinel monitor ledger 127.0.0.1 {} 1\nsentinel down-after-milliseconds ledger 500",
        primary.address.port()
    );
    fs::write(
        file,
        format!("bind 127.0.0.1\nport {}\n{watching}\nsentinel failover-timeout ledger 2000\n", address.port()),
    )?;
    let mut command = Command::new(program());
    command.arg(file).arg("--sentinel");
    Ok(Valkey { process: launch(&mut command)?, command, address })
}
