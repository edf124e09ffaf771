//! The full-screen view. It has a thread of its own, so keys work while a source is slow.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::Feed;
use super::widgets::View;
use crate::error::Error;
use crate::render::top::Top;

const TICK: Duration = Duration::from_millis(50);
/// Of holds, for Page Up and Page Down.
const PAGE: usize = 5;

/// Returns when the user quits. Only a first look that fails is an error.
pub(crate) fn show(feed: &mut dyn Feed, interval: Duration) -> Result<(), Error> {
    let mut top = feed.look()?;
    let view = View { top: top.clone(), source: feed.describe(), is_paused: false, skipped: 0 };
    let is_over = Arc::new(AtomicBool::new(false));
    for signal in [SIGTERM, SIGINT, SIGHUP] {
        signal_hook::flag::register(signal, Arc::clone(&is_over)).map_err(Error::Runtime)?;
    }
    let (sender, tops) = mpsc::channel();
    let screen = std::thread::spawn(move || {
        let shown = ratatui::try_init().and_then(|mut it| run(&mut it, view, &tops, &is_over));
        ratatui::restore();
        shown
    });
    let mut looked = Instant::now();
    while !screen.is_finished() {
        feed.sleep(TICK);
        if looked.elapsed() >= interval.max(feed.rest()) {
            match feed.look() {
                Ok(new) => top = new,
                Err(error) => top.mark_old(&error.to_string()),
            }
            let _ = sender.send(top.clone());
            looked = Instant::now();
        }
    }
    screen.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map_err(Error::Write)
}

fn run(
    terminal: &mut DefaultTerminal,
    mut view: View,
    tops: &Receiver<Top>,
    is_over: &AtomicBool,
) -> io::Result<()> {
    let (mut newest, mut is_drawn) = (None, false);
    while !is_over.load(Ordering::Relaxed) {
        newest = tops.try_iter().last().or(newest);
        if let Some(top) = newest.take_if(|_| !view.is_paused) {
            (view.top, is_drawn) = (top, false);
        }
        if !is_drawn {
            view.skipped = view.skipped.min(view.top.holds.len().saturating_sub(1));
            terminal.draw(|frame| view.draw(frame))?;
        }
        is_drawn = !event::poll(TICK)?;
        if is_drawn {
            continue;
        }
        let Event::Key(key) = event::read()? else { continue };
        match key.code {
            KeyCode::Char('q') | KeyCode::Esc => break,
            KeyCode::Char('c' | 'd') if key.modifiers == KeyModifiers::CONTROL => break,
            KeyCode::Char(' ' | 'p') => view.is_paused = !view.is_paused,
            KeyCode::Down | KeyCode::Char('j') => view.skipped += 1,
            KeyCode::Up | KeyCode::Char('k') => view.skipped = view.skipped.saturating_sub(1),
            KeyCode::PageDown => view.skipped += PAGE,
            KeyCode::PageUp => view.skipped = view.skipped.saturating_sub(PAGE),
            KeyCode::Home => view.skipped = 0,
            _ => {}
        }
    }
    Ok(())
}
