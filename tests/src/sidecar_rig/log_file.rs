//! One log, written as ProxySQL does it.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

pub struct LogFile {
    base: String,
    number: u64,
    file: File,
    pub offset: u64,
    copies: u64,
}

impl LogFile {
    pub fn create(base: String) -> Self {
        let file = File::create(format!("{base}.00000001")).unwrap();
        Self { base, number: 1, file, offset: 0, copies: 0 }
    }

    pub fn path(&self) -> String {
        format!("{}.{:08}", self.base, self.number)
    }

    /// Takes the first `count` of `bytes`, or all of them.
    pub fn write(&mut self, bytes: &mut Vec<u8>, count: usize) {
        let count = count.min(bytes.len());
        self.file.write_all_at(&bytes[..count], self.offset).unwrap();
        self.offset += bytes.drain(..count).len() as u64;
    }

    pub fn rotate(&mut self) {
        (self.number, self.offset) = (self.number + 1, 0);
        self.file = File::create(self.path()).unwrap();
    }

    /// As logrotate does. The proxy writes on at its old offset, and a shipper at the new end.
    pub fn copy_and_truncate(&mut self, leaves_hole: bool) {
        self.copies += 1;
        fs::copy(self.path(), format!("{}.{}", self.path(), self.copies)).unwrap();
        self.file.set_len(0).unwrap();
        self.offset *= u64::from(leaves_hole);
    }
}
