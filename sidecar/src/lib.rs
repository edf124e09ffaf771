//! Finds which business process holds ProxySQL's connections.

mod budget;
mod command;
mod compare;
mod error;
mod export;
mod input;
mod page;
mod render;
mod settings;
mod summary;
mod text_file;
mod time;

pub use command::main;
