//! Finds which business process holds ProxySQL's connections.

mod admin;
mod backend;
mod budget;
mod capture;
mod command;
mod compare;
mod doctor;
mod error;
mod export;
mod input;
mod live;
mod page;
mod query;
mod render;
mod settings;
mod summary;
mod text_file;
mod time;
mod top;

pub use command::main;
