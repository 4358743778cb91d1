//! Error replies.

use std::fmt;

use naysayer::Error;
use naysayer::key::KeyError;

/// The first word of an error reply, which clients match on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Code {
    Err,
    NoGuard,
    BadKey,
    Busy,
    Unavailable,
    ReadOnly,
    NoAuth,
    WrongPass,
    NoProto,
    ExecAbort,
}

impl Code {
    pub(crate) const ALL: [Self; 10] = [
        Self::Err,
        Self::NoGuard,
        Self::BadKey,
        Self::Busy,
        Self::Unavailable,
        Self::ReadOnly,
        Self::NoAuth,
        Self::WrongPass,
        Self::NoProto,
        Self::ExecAbort,
    ];

    pub(crate) fn prefix(self) -> &'static str {
        match self {
            Self::Err => "ERR",
            Self::NoGuard => "NOGUARD",
            Self::BadKey => "BADKEY",
            Self::Busy => "BUSY",
            Self::Unavailable => "UNAVAILABLE",
            Self::ReadOnly => "READONLY",
            Self::NoAuth => "NOAUTH",
            Self::WrongPass => "WRONGPASS",
            Self::NoProto => "NOPROTO",
            Self::ExecAbort => "EXECABORT",
        }
    }

    #[cold]
    pub(super) fn because(self, reason: impl fmt::Display) -> Refusal {
        Refusal {
            code: self,
            reason: reason.to_string().into(),
        }
    }
}

/// An error that answers one command, and leaves the connection open.
#[derive(Debug)]
pub(super) struct Refusal {
    pub(super) code: Code,
    pub(super) reason: Box<str>,
}

impl Refusal {
    pub(super) fn no_guard(name: &[u8]) -> Self {
        Code::NoGuard.because(format_args!("no guard is named {}", quoted(name)))
    }

    pub(super) fn arity(command: &str) -> Self {
        Code::Err.because(format_args!(
            "wrong number of arguments for '{command}' command"
        ))
    }
}

impl From<&Error> for Refusal {
    fn from(error: &Error) -> Self {
        let code = match error {
            Error::Key(_) => Code::BadKey,
            Error::Busy => Code::Busy,
            Error::NotUnique | Error::CannotSync => Code::Err,
            _ => Code::Unavailable,
        };
        code.because(error)
    }
}

impl From<KeyError> for Refusal {
    fn from(error: KeyError) -> Self {
        Code::BadKey.because(error)
    }
}

/// The start of a client's word, for a message.
pub(super) fn quoted(word: &[u8]) -> String {
    format!("'{}'", String::from_utf8_lossy(&word[..word.len().min(80)]))
}
