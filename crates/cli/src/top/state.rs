//! What `top` shows, and how keys change it.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::fleet::Overview;
use super::lists::{List, Tab};

#[derive(Default)]
pub struct State {
    pub overview: Overview,
    pub tab: Tab,
    /// The list's rows as they are shown: filtered and sorted.
    pub rows: Vec<usize>,
    /// Positions in `rows`.
    pub selected: usize,
    pub first_shown: usize,
    /// The rows that fit on the screen.
    pub page: usize,
    pub filter: String,
    pub is_typing: bool,
    pub shows_detail: bool,
    pub detail_scroll: usize,
    pub is_paused: bool,
    pub has_quit: bool,
    sorts: [isize; Tab::ALL.len()],
}

impl State {
    pub fn new(overview: Overview) -> State {
        let mut state = State { overview, ..State::default() };
        state.rearrange();
        state
    }

    pub fn list(&self) -> &dyn List {
        self.tab.list(&self.overview)
    }

    pub fn sort(&self) -> isize {
        self.sorts[self.tab as usize]
    }

    /// A row that was chosen stays selected as it moves. Until one is, the top stays in view.
    pub fn show(&mut self, overview: Overview) {
        let chosen =
            self.rows.get(self.selected).filter(|_| self.selected > 0 || self.shows_detail);
        let chosen = chosen.map(|&row| self.list().identity(row));
        self.overview = overview;
        self.rows = self.list().order(&self.filter, self.sort());
        let moved_to = chosen.and_then(|chosen| {
            self.rows.iter().position(|&row| self.list().identity(row) == chosen)
        });
        self.selected = moved_to.unwrap_or(self.selected).min(self.rows.len().saturating_sub(1));
    }

    pub fn press(&mut self, key: KeyEvent) {
        match key.code {
            KeyCode::Char(character) if key.modifiers.contains(KeyModifiers::CONTROL) => {
                self.has_quit |= character == 'c';
            }
            code if self.is_typing => self.type_filter(code),
            code => self.command(code),
        }
    }

    fn type_filter(&mut self, code: KeyCode) {
        match code {
            KeyCode::Char(character) => self.filter.push(character),
            KeyCode::Backspace => drop(self.filter.pop()),
            KeyCode::Esc => (self.filter, self.is_typing) = (String::new(), false),
            KeyCode::Enter | KeyCode::Down | KeyCode::Up => self.is_typing = false,
            _ => return,
        }
        self.rearrange();
    }

    fn command(&mut self, code: KeyCode) {
        let tab = self.tab as usize;
        match code {
            KeyCode::Char('q') => self.has_quit = true,
            KeyCode::Char(' ') => self.is_paused = !self.is_paused,
            KeyCode::Char('/') => self.is_typing = true,
            KeyCode::Enter => self.shows_detail = !self.shows_detail,
            KeyCode::Esc if self.shows_detail => self.shows_detail = false,
            KeyCode::Esc => self.type_filter(code),
            KeyCode::Tab => self.open(tab + 1),
            KeyCode::BackTab => self.open(tab + Tab::ALL.len() - 1),
            KeyCode::Char(digit @ '1'..='6') => self.open(digit as usize - '1' as usize),
            KeyCode::Right | KeyCode::Char('s' | '>') => self.sort_by_neighbour(1),
            KeyCode::Left | KeyCode::Char('<') => self.sort_by_neighbour(-1),
            KeyCode::Down | KeyCode::Char('j') => self.select(self.selected + 1),
            KeyCode::Up | KeyCode::Char('k') => self.select(self.selected.saturating_sub(1)),
            KeyCode::PageDown if self.shows_detail => self.detail_scroll += 5,
            KeyCode::PageUp if self.shows_detail => {
                self.detail_scroll = self.detail_scroll.saturating_sub(5);
            }
            KeyCode::PageDown => self.select(self.selected + self.page),
            KeyCode::PageUp => self.select(self.selected.saturating_sub(self.page)),
            KeyCode::Home | KeyCode::Char('g') => self.select(0),
            KeyCode::End | KeyCode::Char('G') => self.select(usize::MAX),
            _ => {}
        }
    }

    fn open(&mut self, tab: usize) {
        self.tab = Tab::ALL[tab % Tab::ALL.len()];
        self.rearrange();
    }

    fn sort_by_neighbour(&mut self, step: isize) {
        self.sorts[self.tab as usize] += step;
        self.rearrange();
    }

    fn rearrange(&mut self) {
        self.rows = self.list().order(&self.filter, self.sort());
        self.select(0);
    }

    fn select(&mut self, position: usize) {
        self.selected = position.min(self.rows.len().saturating_sub(1));
        self.detail_scroll = 0;
    }
}
