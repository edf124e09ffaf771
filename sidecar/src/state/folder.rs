//! The folder of `--state-dir`, whose files are only ever replaced whole.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::Access;

use super::format::Unusable;
use crate::error::Error;

/// Space that is set aside, so that there is room for a checkpoint when the logs have filled the
/// disk: retention cannot free any without one.
const RESERVE: &str = "reserve";
const RESERVE_BYTES: u64 = 16 << 20;

pub(crate) struct Folder {
    pub path: PathBuf,
    /// Locked for as long as the process lives.
    handle: File,
}

impl Folder {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let open = || {
            DirBuilder::new().recursive(true).mode(0o700).create(path)?;
            rustix::fs::access(path, Access::WRITE_OK)?;
            let handle = File::open(path)?;
            match handle.try_lock() {
                Err(TryLockError::WouldBlock) => {
                    Err(io::Error::other("another holdtime is using it"))
                }
                // Some network file systems have no locks.
                Ok(()) | Err(TryLockError::Error(_)) => Ok(Self { path: path.into(), handle }),
            }
        };
        open().map_err(|source| Error::StateDir { path: path.into(), source })
    }

    /// A file that cannot be used is kept under another name, in case it is wanted after all.
    pub fn load<T>(
        &self,
        name: &str,
        decode: fn(&[u8]) -> Result<T, Unusable>,
    ) -> Result<Option<T>, Unusable> {
        let path = self.path.join(name);
        let loaded = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.map_err(Unusable::Unreadable).and_then(|bytes| decode(&bytes)),
        };
        if loaded.is_err() {
            let _ = fs::rename(&path, path.with_extension("unusable"));
        }
        loaded.map(Some)
    }

    /// It survives the death of the process.
    pub fn replace(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.write_new(name, bytes)?;
        fs::rename(self.new_path(name), self.path.join(name))
    }

    /// It survives a power cut too.
    pub fn replace_durably(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let write = || self.write_new(name, bytes)?.sync_all();
        write().or_else(|error| match error.kind() {
            // Renamed and not deleted, or the proxy would have the space first.
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
                fs::rename(self.path.join(RESERVE), self.new_path(name)).map_err(|_| error)?;
                write()
            }
            _ => Err(error),
        })?;
        fs::rename(self.new_path(name), self.path.join(name))?;
        self.handle.sync_all()
    }

    /// Sets space aside, if there is any.
    pub fn keep_reserve(&self) {
        let path = self.path.join(RESERVE);
        if path.metadata().is_ok_and(|reserve| reserve.len() == RESERVE_BYTES) {
            return;
        }
        let zeros = &mut io::repeat(0).take(RESERVE_BYTES);
        let _ = File::create(path).and_then(|mut file| io::copy(zeros, &mut file));
    }

    fn new_path(&self, name: &str) -> PathBuf {
        self.path.join(name).with_extension("new")
    }

    /// Over whatever is there, so that its space is used.
    fn write_new(&self, name: &str, bytes: &[u8]) -> io::Result<File> {
        let mut options = OpenOptions::new();
        options.write(true).create(true).truncate(false).mode(0o600);
        let mut file = options.open(self.new_path(name))?;
        file.write_all(bytes)?;
        file.set_len(bytes.len() as u64)?;
        Ok(file)
    }
}
