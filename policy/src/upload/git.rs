//! The requests of git's smart HTTP protocol (gitprotocol-pack and gitprotocol-v2).

pub(super) const RECEIVE_PACK: &str = "/git-receive-pack";
/// The most bytes in the list of refs with which a push begins: room for about 8,000.
pub(super) const MAX_COMMANDS: usize = 1 << 20;
const FLUSH: &[u8] = b"0000";

/// What a push asks for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Push {
    /// Each ref that it would create, move or delete.
    /// They follow the commands, and can have a server merge the branch.
    pub has_options: bool,
    pub refs: Vec<String>,
    wants_report: bool,
    has_side_band: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadPush {
    #[error("it is compressed; send it as git does")]
    Compressed,
    #[error("it is signed; push without --signed")]
    Signed,
    #[error("its list of refs is malformed, or is over 1 MiB")]
    Malformed,
}

enum Packet<'a> {
    Flush,
    Delimiter,
    /// Without its line end.
    Line(&'a [u8]),
}

fn next_packet<'a>(bytes: &mut &'a [u8]) -> Option<Packet<'a>> {
    let digits = bytes.split_off(..4)?;
    let length = digits.iter().try_fold(0, |sum, digit| Some(sum * 16 + char::from(*digit).to_digit(16)? as usize))?;
    Some(match length {
        0 => Packet::Flush,
        1 => Packet::Delimiter,
        _ => {
            let line = bytes.split_off(..length.checked_sub(4)?)?;
            Packet::Line(line.strip_suffix(b"\n").unwrap_or(line))
        }
    })
}

fn packet(content: &[u8]) -> Vec<u8> {
    [format!("{:04x}", content.len() + 4).as_bytes(), content].concat()
}

/// Whether `body` is nothing but short lines of text, as the request of a fetch is.
pub(super) fn is_fetch(mut body: &[u8]) -> bool {
    while !body.is_empty() {
        match next_packet(&mut body) {
            Some(Packet::Line(line)) if line.len() > 1024 || line.iter().any(u8::is_ascii_control) => return false,
            Some(_) => {}
            None => return false,
        }
    }
    true
}

/// By the rules of `git check-ref-format`, under which a name has only one reading.
pub(super) fn is_ref(name: &str) -> bool {
    let is_odd = |c: char| c.is_ascii_control() || " ~^:?*[\\".contains(c);
    let is_part = |part: &str| !part.is_empty() && !part.starts_with('.');
    name.starts_with("refs/")
        && name.len() <= 1024
        && !(name.contains(is_odd) || name.contains("..") || name.contains("@{"))
        && name.split('/').all(is_part)
}

fn is_object_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Push {
    /// Reads the commands at the start of a push. Before a large one, git sends an empty list to try its login.
    pub fn read(mut bytes: &[u8]) -> Result<Self, BadPush> {
        let mut push = Self::default();
        loop {
            let line = match next_packet(&mut bytes) {
                Some(Packet::Flush) if push.refs.is_empty() && !bytes.is_empty() => return Err(BadPush::Malformed),
                Some(Packet::Flush) => return Ok(push),
                Some(Packet::Line(line)) => str::from_utf8(line).map_err(|_| BadPush::Malformed)?,
                Some(Packet::Delimiter) | None => return Err(BadPush::Malformed),
            };
            let (command, capabilities) = line.split_once('\0').unwrap_or((line, ""));
            push.wants_report |= capabilities.split(' ').any(|name| name.starts_with("report-status"));
            push.has_options |= capabilities.split(' ').any(|name| name == "push-options");
            push.has_side_band |= capabilities.split(' ').any(|name| name == "side-band-64k");
            match command.splitn(3, ' ').collect::<Vec<_>>()[..] {
                ["push-cert"] => return Err(BadPush::Signed),
                ["shallow", id] if is_object_id(id) => {}
                [old, new, name] if is_object_id(old) && is_object_id(new) && is_ref(name) => {
                    push.refs.push(name.into())
                }
                _ => return Err(BadPush::Malformed),
            }
        }
    }

    /// The reply on which git shows `message` as the remote's and marks each ref as rejected, if the client takes one.
    pub fn rejection(&self, message: &str, reason: &str) -> Option<Vec<u8>> {
        let statuses = self.refs.iter().map(|name| packet(format!("ng {name} {reason}\n").as_bytes()));
        let report = [packet(b"unpack ok\n")].into_iter().chain(statuses).chain([FLUSH.to_vec()]);
        if !self.has_side_band {
            return self.wants_report.then(|| report.flatten().collect());
        }
        let on_band = |band: u8, content: &[u8]| packet(&[&[band], content].concat());
        let bands = [on_band(2, message.as_bytes())].into_iter().chain(report.map(|line| on_band(1, &line)));
        self.wants_report.then(|| bands.chain([FLUSH.to_vec()]).flatten().collect())
    }
}
