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
mod follow;
mod history;
mod input;
mod live;
mod metrics;
mod page;
mod query;
mod remote;
mod render;
mod run;
mod server;
mod settings;
mod state;
mod summary;
mod text_file;
mod time;
mod token;
mod top;

pub use command::main;
