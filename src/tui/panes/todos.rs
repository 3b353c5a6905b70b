//! The Todos pane: the last checklist that has not been rewound, and below it the project's task board.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use ratatui::layout::Rect;
use ratatui::text::Line;

use crate::protocol::{Body, Live, Task, Todo, WorkStatus};
use crate::sys::text::one_line;
use crate::tui::effect::Effect;
use crate::tui::keymap::Action;
use crate::tui::pager::{Cell, CellKind, Pager};
use crate::tui::rows::StyleRef;
use crate::tui::text::{self, Wrap};
use crate::tui::view::{Canvas, InputEvent, Pane, View};
use crate::view::ViewChange;

/// `/tasks` shows them all, in full.
const MAX_SHOWN_TASKS: usize = 200;
const SUBJECT_CHARS: usize = 120;

/// The ids of tasks that were already completed when the session opened, which are hidden. Shared, since the pane is
/// recreated for each watched agent.
pub type OldTasks = Rc<OnceCell<Vec<String>>>;

#[derive(Default)]
pub struct Todos {
    pager: Pager,
    checklist: Arc<[Todo]>,
    /// The board's tasks, worded as todos.
    board: Vec<Todo>,
    old_tasks: OldTasks,
    is_stale: bool,
    /// When this changes, the current todo is scrolled into view again.
    height: u16,
}

impl Todos {
    pub fn new(old_tasks: OldTasks) -> Self {
        Self { old_tasks, ..Self::default() }
    }

    fn todos(&self) -> impl Iterator<Item = &Todo> {
        self.checklist.iter().chain(&self.board)
    }

    fn show_board(&mut self, tasks: &[Task]) {
        let completed = tasks.iter().filter(|task| task.status == WorkStatus::Completed);
        let old = self.old_tasks.get_or_init(|| completed.map(|task| task.id.clone()).collect());
        let as_todo = |task: &Task| {
            let waits = (!task.blocked_by.is_empty()).then(|| format!("after #{}", task.blocked_by.join(" #")));
            let words = [
                Some(format!("#{} {}", task.id, one_line(&task.subject, SUBJECT_CHARS))),
                task.owner.as_deref().map(|owner| one_line(owner, SUBJECT_CHARS)),
                waits,
            ];
            Todo { content: words.into_iter().flatten().collect::<Vec<_>>().join(" · "), status: task.status }
        };
        let is_shown = |task: &&Task| task.status != WorkStatus::Completed || !old.contains(&task.id);
        self.board = tasks.iter().filter(is_shown).take(MAX_SHOWN_TASKS).map(as_todo).collect();
        self.is_stale = true;
    }

    /// Rebuilds the cells, with the current todo in view.
    fn refresh(&mut self) {
        let cells: Vec<Cell> = self.todos().map(cell).collect();
        let current = self.todos().position(|todo| todo.status != WorkStatus::Completed);
        self.pager.document.truncate(0);
        cells.into_iter().for_each(|cell| _ = self.pager.document.push(cell));
        self.pager.show(current.unwrap_or(0).saturating_sub(1));
    }
}

impl Pane for Todos {
    fn apply(&mut self, body: &Body) -> Vec<Effect> {
        if let Body::Live(Live::Tasks(tasks)) = body {
            self.show_board(tasks);
        }
        Vec::new()
    }

    fn follow(&mut self, change: &ViewChange) {
        if let ViewChange::Todos { todos } = change {
            self.checklist = todos.clone();
            self.is_stale = true;
        }
    }

    fn wanted_rows(&self, width: u16) -> u16 {
        let beside_mark = usize::from(width.saturating_sub(2));
        let rows: usize = self.todos().map(|todo| text::rows(&todo.content, beside_mark, Wrap::Words).len()).sum();
        rows.clamp(2, u16::MAX.into()) as u16
    }

    fn badge(&self) -> String {
        let done = self.todos().filter(|todo| todo.status == WorkStatus::Completed).count();
        match self.todos().count() {
            0 => String::new(),
            all => format!("{done}/{all}"),
        }
    }
}

impl View for Todos {
    fn draw(&mut self, area: Rect, canvas: &mut Canvas) {
        let resized = std::mem::replace(&mut self.height, area.height) != area.height;
        if std::mem::take(&mut self.is_stale) || resized {
            self.refresh();
        }
        let empty = "For work of several steps, the plan shows here.";
        self.pager.draw(area, canvas, |canvas| vec![Line::styled(empty, canvas.theme.muted)]);
    }

    fn actions(&self) -> Vec<Action> {
        self.pager.actions()
    }

    fn hints(&self) -> Vec<(Action, &'static str)> {
        self.pager.hints(&[])
    }

    fn handle(&mut self, input: InputEvent) -> Vec<Effect> {
        self.pager.handle(input)
    }
}

fn cell(todo: &Todo) -> Cell {
    let (mark, margin, style): (_, _, fn(&str) -> StyleRef) = match todo.status {
        WorkStatus::Pending => ("○ ", StyleRef::MUTED, |_| StyleRef::PLAIN),
        WorkStatus::InProgress => ("● ", StyleRef::ACCENT, |_| StyleRef::BOLD),
        WorkStatus::Completed => ("✓ ", StyleRef::GOOD, |_| StyleRef::MUTED),
    };
    Cell::new(CellKind::Literal { mark, bar: "  ", margin, style, wrap: Wrap::Words }, todo.content.as_str())
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use serde_json::json;

    use super::*;

    type PaneHarness = crate::tui::panes::harness::PaneHarness<Todos>;

    fn write(harness: &mut PaneHarness, done: usize, all: usize) {
        let status = |n: usize| ["completed", "in_progress", "pending"][(n.cmp(&done) as i8 + 1) as usize];
        let todos: Vec<_> = (0..all).map(|n| json!({"content": format!("Step {n}"), "status": status(n)})).collect();
        harness.finish("id", "done", "", json!({"shape": "checklist", "todos": todos}));
    }

    #[test]
    fn the_work_at_hand_is_in_view_and_rolls_back_with_a_rewind() {
        let mut harness = PaneHarness::new(30, 5);
        assert!(harness.screen().contains("plan"));
        harness.prompt("one");
        write(&mut harness, 0, 3);
        write(&mut harness, 1, 3);
        let first = harness.screen();
        let turn = harness.prompt("two");
        write(&mut harness, 10, 20);
        assert_snapshot!(harness.screen());
        harness.commit(json!({"type": "rewound", "turn": turn}));
        assert_eq!((harness.screen(), harness.pane.badge()), (first, "1/3".to_owned()));
    }
}
