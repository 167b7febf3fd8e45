//! Lines of `authorized_keys`: <https://man.openbsd.org/sshd#AUTHORIZED_KEYS_FILE_FORMAT>.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use sha2::{Digest, Sha256};

/// A public key that sshd can read.
pub struct Key<'a> {
    /// What stands before its type.
    pub options: &'a str,
    /// Its type, such as `ssh-ed25519`.
    pub algorithm: &'a str,
    /// As `ssh-keygen -l` prints it.
    pub fingerprint: String,
    /// What follows its data.
    pub comment: &'a str,
}

/// Why sshd would skip a line. None quotes it, as it may be a private key.
#[derive(Debug, PartialEq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum KeyError {
    #[error("is not an SSH public key: it names no key type, such as ssh-ed25519")]
    NoType,
    #[error("is not an SSH public key: its data is cut short or damaged")]
    Damaged,
    #[error("is not an SSH public key: its data is of another type than it names")]
    OtherType,
    #[error(
        "is not an SSH public key: what stands before the key type is not a list of sshd's options"
    )]
    Options,
    #[error(
        "is a certificate, which sshd does not read here; give the key of its CA with the option cert-authority"
    )]
    Certificate,
}

const SWITCHES: &str = "agent-forwarding cert-authority port-forwarding pty restrict touch-required \
    user-rc verify-required x11-forwarding";
const SETTINGS: &str =
    "command environment expiry-time from permitlisten permitopen principals tunnel";

fn are_options(text: &str) -> bool {
    let is_in = |list: &str, name: &str| list.split(' ').any(|known| known == name);
    let (mut quoted, mut escaped) = (false, false);
    let ends = |char: char| {
        quoted ^= char == '"' && !escaped;
        escaped = char == '\\';
        !quoted && char == ','
    };
    let text = text.to_ascii_lowercase();
    text.split_terminator(ends)
        .all(|option| match option.split_once('=') {
            Some((name, value)) => is_in(SETTINGS, name) && value.starts_with('"'),
            None => is_in(SWITCHES, option.trim_start_matches("no-")),
        })
}

impl<'a> Key<'a> {
    /// Reads one line.
    pub fn parse(line: &'a str) -> Result<Self, KeyError> {
        let is_type = |word: &str| {
            ["ssh-", "ecdsa-", "sk-", "rsa-sha2-"]
                .iter()
                .any(|start| word.starts_with(start))
        };
        let (options, rest) = match first_word(line) {
            (word, _) if is_type(word) => ("", line),
            split => split,
        };
        let (algorithm, rest) = first_word(rest);
        if !is_type(algorithm) {
            return Err(KeyError::NoType);
        }
        if !are_options(options) {
            return Err(KeyError::Options);
        }
        let (data, comment) = first_word(rest);
        let blob = STANDARD.decode(data).map_err(|_| KeyError::Damaged)?;
        check(algorithm, &blob)?;
        Ok(Self {
            options,
            algorithm,
            fingerprint: format!("SHA256:{}", STANDARD_NO_PAD.encode(Sha256::digest(&blob))),
            comment,
        })
    }
}

/// Options may have spaces within quotes.
fn first_word(text: &str) -> (&str, &str) {
    let (mut quoted, mut escaped) = (false, false);
    let ends = |char: char| {
        quoted ^= char == '"' && !escaped;
        escaped = char == '\\';
        !quoted && matches!(char, ' ' | '\t')
    };
    let (word, rest) = text.split_once(ends).unwrap_or((text, ""));
    (word, rest.trim_start_matches([' ', '\t']))
}

/// A key is a row of fields that each begin with their length: RFC 4253 §6.6, RFC 5656 §3.1,
/// RFC 8709 §4, and OpenSSH's PROTOCOL.u2f.
fn check(algorithm: &str, mut blob: &[u8]) -> Result<(), KeyError> {
    let mut field = || {
        let (length, rest) = blob.split_first_chunk()?;
        let (field, rest) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        blob = rest;
        Some(field)
    };
    let algorithm = if algorithm.starts_with("rsa-sha2-") {
        "ssh-rsa"
    } else {
        algorithm
    };
    if field().ok_or(KeyError::Damaged)? != algorithm.as_bytes() {
        return Err(KeyError::OtherType);
    }
    let lengths = Vec::from_iter(std::iter::from_fn(field).map(<[u8]>::len));
    let is_whole = match algorithm {
        "ssh-ed25519" => lengths == [32],
        // OpenSSH takes no modulus of under 1024 bits.
        "ssh-rsa" => matches!(lengths[..], [(1..), (128..)]),
        "ssh-dss" => lengths.len() == 4,
        "ecdsa-sha2-nistp256" => lengths == [8, 65],
        "ecdsa-sha2-nistp384" => lengths == [8, 97],
        "ecdsa-sha2-nistp521" => lengths == [8, 133],
        "sk-ssh-ed25519@openssh.com" => matches!(lengths[..], [32, _]),
        "sk-ecdsa-sha2-nistp256@openssh.com" => matches!(lengths[..], [8, 65, _]),
        _ if algorithm.contains("-cert-") => return Err(KeyError::Certificate),
        _ => !lengths.is_empty(),
    };
    if is_whole && blob.is_empty() {
        Ok(())
    } else {
        Err(KeyError::Damaged)
    }
}
