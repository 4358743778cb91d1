//! Filter files on disk.
//!
//! A file is never changed in place: a writer renames a finished copy over it, so readers need no
//! lock and a crash leaves the old file. Writers take turns by locking the file they replace.

use std::fs::{self, File};
use std::io::{self, ErrorKind, IsTerminal, Read, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use naysayer_filter::{ClassicFilter, ClassicLayout, Filter, ReadError};
use same_file::Handle;
use tempfile::NamedTempFile;

use super::any::{AnyFilter, Layout};

pub(super) fn is_standard_stream(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Reads a filter. Naysayer's own files name their layout; Go's do not.
pub(super) fn load(path: &Path, layout: Option<Layout>) -> Result<AnyFilter> {
    if is_standard_stream(path) {
        return load_stream(io::stdin(), layout).context("standard input");
    }
    let load = || {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        match metadata.is_file() {
            true => decode(file, metadata.len(), layout),
            false => load_stream(file, layout),
        }
    };
    load().with_context(|| path.display().to_string())
}

fn load_stream(mut stream: impl Read, layout: Option<Layout>) -> Result<AnyFilter> {
    let mut copy = tempfile::spooled_tempfile(16 << 20);
    let len = io::copy(&mut stream, &mut copy)?;
    copy.rewind()?;
    decode(copy, len, layout)
}

fn decode(mut file: impl Read + Seek, len: u64, layout: Option<Layout>) -> Result<AnyFilter> {
    let outcome = match layout.and_then(Layout::classic) {
        Some(layout) => ClassicFilter::read_within(&mut file, layout, len).map(AnyFilter::Classic),
        None => Filter::read_within(&mut file, len).map(AnyFilter::Blocked),
    };
    let filter = match outcome {
        Err(ReadError::WrongLayout {
            found: "classic", ..
        }) if layout.is_none() => {
            file.rewind()?;
            AnyFilter::Classic(ClassicFilter::read_within(
                &mut file,
                ClassicLayout::Textbook,
                len,
            )?)
        }
        Err(error @ ReadError::NotAFilter) => {
            bail!("{error} (a Go library's file needs --layout bits-and-blooms or atomic-bloom)")
        }
        outcome => outcome?,
    };
    ensure!(
        file.stream_position()? == len,
        ReadError::Damaged("other data follows it")
    );
    Ok(filter)
}

/// Where a filter is to be written.
pub(super) enum Destination {
    /// A regular file, which may not exist yet. Symbolic links are already followed.
    File(PathBuf),
    /// Standard output, a pipe or a device: nothing that could be replaced.
    Stream(Box<dyn Write>),
}

impl Destination {
    /// Fails now, not after a long input, if the filter could not be saved.
    pub(super) fn new(path: &Path) -> Result<Self> {
        if is_standard_stream(path) {
            ensure!(
                !io::stdout().is_terminal(),
                "a filter is binary, so it is not written to a terminal"
            );
            return Ok(Self::Stream(Box::new(io::stdout())));
        }
        let prepare = || {
            let path = match fs::metadata(path) {
                Ok(metadata) if !metadata.is_file() => {
                    return Ok(Self::Stream(Box::new(File::create(path)?)));
                }
                Ok(metadata) if metadata.permissions().readonly() => bail!("it is read-only"),
                Ok(_) => path.canonicalize()?,
                Err(error) if error.kind() == ErrorKind::NotFound => std::path::absolute(path)?,
                Err(error) => bail!(error),
            };
            draft_beside(&path)?;
            Ok(Self::File(path))
        };
        prepare().with_context(|| format!("cannot write {}", path.display()))
    }

    /// Waits for other writers, calls `finish` while they wait, and saves what it returns.
    pub(super) fn save(self, finish: impl FnOnce() -> Result<AnyFilter>) -> Result<AnyFilter> {
        match self {
            Self::Stream(mut stream) => {
                let filter = finish()?;
                filter.write_to(&mut stream)?;
                stream.flush()?;
                Ok(filter)
            }
            Self::File(path) => {
                let context = || format!("cannot write {}", path.display());
                let old = lock(&path).with_context(context)?;
                let filter = finish()?;
                replace(&path, old.as_ref(), &filter).with_context(context)?;
                Ok(filter)
            }
        }
    }
}

/// Locks the file at `path`, if there is one, until the handle is dropped.
fn lock(path: &Path) -> io::Result<Option<Handle>> {
    loop {
        let file = match Handle::from_path(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        file.as_file().lock()?;
        // The writer that we waited for has put another file in this one's place.
        if file == Handle::from_path(path)? {
            return Ok(Some(file));
        }
    }
}

fn replace(path: &Path, old: Option<&Handle>, filter: &AnyFilter) -> io::Result<()> {
    let draft = draft_beside(path)?;
    if let Some(old) = old {
        draft
            .as_file()
            .set_permissions(old.as_file().metadata()?.permissions())?;
    }
    filter.write_to(draft.as_file())?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    // The rename is durable only once the folder is.
    #[cfg(unix)]
    File::open(folder_of(path))?.sync_all()?;
    Ok(())
}

fn draft_beside(path: &Path) -> io::Result<NamedTempFile> {
    // Opened here so that it gets the permissions of any new file, not those of a secret.
    let mut builder = tempfile::Builder::new();
    builder
        .prefix(".naysayer-")
        .make_in(folder_of(path), |path| File::create_new(path))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
