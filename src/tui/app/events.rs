//! Handles session events: updates the panes, opens dialogs, and notifies a user who is away.

use std::sync::Arc;
use std::time::Duration;

use super::{App, Damage, Origin, Session, Task};
use crate::protocol::{Activity, AgentId, Ask, Body, Event, Input, Live, Mode, Record, Request, Spend, TurnEnd, When};
use crate::sys::text::one_line;
use crate::tui::effect::{Effect, Query};
use crate::tui::modals::Confirm;
use crate::tui::review;

/// After this long without a key, the user is taken to be elsewhere.
const AWAY_TIMEOUT: Duration = Duration::from_secs(20);

impl App {
    pub(super) fn event(&mut self, Event { agent, body }: Event) {
        if agent.is_lead() {
            self.lead_event(&body);
        }
        let session = &mut self.session;
        let view = if agent.is_lead() { &mut session.lead } else { session.others.entry(agent.clone()).or_default() };
        let changes = view.apply(&body, self.now);
        let watched = agent == self.session.watched;
        if watched {
            self.each_pane(|_, pane| {
                let effects = pane.apply(&body);
                changes.iter().for_each(|change| pane.follow(change));
                effects
            });
        } else if matches!(&body, Body::Committed(entry) if review::may_change_files(&entry.record)) {
            // The recorded changes are those of all agents.
            self.each_pane(|_, pane| pane.files_restored());
            self.frames.damage(Damage::Stream);
        }
        if matches!(&body, Body::Committed(entry) if review::may_change_files(&entry.record))
            && let Some(layer) = self.modals.last_mut()
        {
            let origin = Origin::Layer(layer.id);
            let effects = layer.modal.files_changed();
            self.perform(origin, effects);
        }
        if self.session.caught_up
            && matches!(&body, Body::Committed(entry) if matches!(entry.record, Record::Result(_)))
        {
            self.refresh_branch();
        }
        match body {
            Body::Live(Live::Asked(ask)) => self.asked(agent, ask),
            Body::Live(Live::Settled(id)) => {
                self.session.dialogs.retain(|layer| layer.ask.as_ref().is_none_or(|ask| ask.id != id));
                self.frames.damage(Damage::All);
            }
            Body::Live(Live::Jobs(jobs)) if agent.is_lead() => {
                self.workspace.jobs = jobs;
                self.frames.damage(Damage::All);
            }
            Body::Live(Live::Alert(text)) => {
                self.show_info(format!("{} /sessions leads there.", one_line(&text, 80)));
                self.tasks.extend(self.ui.config.settings.ui.notifications.then_some(Task::Notify(text)));
            }
            Body::Live(Live::CaughtUp) => {
                self.session.caught_up = true;
                self.refresh_custom_status();
                self.refresh_branch();
                self.tasks.extend(self.session.is_fresh.then_some(Task::Fetch(Origin::App, Query::RecentSessions)));
                self.run_deferred();
                self.frames.damage(Damage::All);
            }
            Body::Live(Live::Activity(Activity::Idle)) => {
                self.run_deferred();
                self.frames.damage(Damage::Stream);
            }
            Body::Live(Live::Status(_)) if agent.is_lead() => {
                self.refresh_custom_status();
                self.frames.damage(Damage::Stream);
            }
            Body::Live(Live::Activity(_) | Live::Status(_)) => self.frames.damage(Damage::Stream),
            Body::Live(Live::Text(_) | Live::Thinking(_)) if watched && self.session.caught_up => {
                self.frames.damage(Damage::Reply);
            }
            _ if (watched || agent.is_lead()) && self.session.caught_up => self.frames.damage(Damage::Stream),
            _ => {}
        }
    }

    fn lead_event(&mut self, body: &Body) {
        if let Body::Committed(entry) = body
            && self.session.caught_up
        {
            match &entry.record {
                Record::Withdrawn { queued } if self.session.recalled.contains(queued) => {
                    if let Some(waiting) = self.session.lead.state.queue.iter().find(|waiting| waiting.seq == *queued) {
                        self.composer.prepend(&waiting.input.text, &waiting.input.images);
                    }
                }
                // A new turn dismisses the offer to continue.
                Record::TurnStarted => {
                    self.session.dialogs.retain(|layer| layer.ask.is_some());
                    self.deferred.is_paused = false;
                }
                Record::TurnEnded { end } => self.turn_ended(end),
                _ => {}
            }
        }
        if let Body::Committed(entry) = body {
            self.session.transcript.apply(entry);
            self.session.is_fresh &= !matches!(entry.record, Record::TurnStarted | Record::CallStarted { .. });
            if entry.record == Record::TurnStarted {
                self.remember_mode(self.session.lead.state.logged_mode);
            }
        }
    }

    /// Records the mode to return to after a plan is approved.
    pub(super) fn remember_mode(&mut self, mode: Option<Mode>) {
        let is_usable = |mode: &Mode| *mode != Mode::Plan && self.session.info.modes.contains(mode);
        self.mode_before_plan = mode.filter(is_usable).or(self.mode_before_plan);
    }

    /// Shows another agent in the panes. They are refilled from its log, so unwatched agents keep no pane state.
    pub(super) fn watch(&mut self, agent: AgentId) {
        if agent != self.session.watched {
            self.session =
                Session { watched: agent, ..Session::new(self.session.info.clone(), self.session.old_tasks.clone()) };
            self.tasks.push(Task::Replay);
        }
    }

    fn asked(&mut self, agent: AgentId, ask: Arc<Ask>) {
        let dialogs = &mut self.session.dialogs;
        let index = dialogs.iter().position(|layer| layer.ask.as_ref().is_some_and(|open| open.id == ask.id));
        if index.is_some_and(|index| dialogs[index].ask.as_ref() == Some(&ask)) {
            return;
        }
        let index = index.inspect(|index| drop(dialogs.remove(*index))).unwrap_or(dialogs.len());
        self.session.dialog_factory.mode_after_plan = self.mode_before_plan.unwrap_or(self.session.info.default_mode);
        self.session.dialog_factory.mode =
            self.session.lead.state.status.as_ref().map(|status| status.mode).unwrap_or_default();
        let modal = self.session.dialog_factory.open(agent, &ask);
        self.notify(modal.title());
        if self.session.dialogs.is_empty() {
            self.layout.set_focus(None);
        }
        self.add_layer(modal, Some(ask), |app, layer| app.session.dialogs.insert(index, layer));
    }

    fn turn_ended(&mut self, end: &TurnEnd) {
        self.deferred.is_paused |= *end != TurnEnd::Done;
        let notification = match end {
            TurnEnd::Interrupted => return,
            TurnEnd::Done if !self.session.lead.state.queue.is_empty() || !self.deferred.entries.is_empty() => return,
            TurnEnd::Done => "Finished",
            TurnEnd::Failed { message } => message,
            TurnEnd::MaxTurns => {
                let limit = self.session.info.max_turns;
                let reason = format!("has made the {limit} model requests that one prompt may take.");
                self.offer_to_continue(&reason, None);
                "Stopped at the turn limit"
            }
            TurnEnd::MaxBudget => {
                let budget = self.session.info.max_budget_usd.unwrap_or_default();
                let reason = format!("has spent its budget of ${budget}. Going on lets it spend as much again.");
                self.offer_to_continue(&reason, Some(Request::RenewBudget));
                "Stopped at the budget"
            }
        };
        self.notify(notification.to_owned());
    }

    fn offer_to_continue(&mut self, reason: &str, first: Option<Request>) {
        let go_on = Request::Submit { agent: AgentId::lead(), input: Input::user("Go on."), when: When::Steer };
        let on_yes = first.into_iter().chain([go_on]).map(Effect::Send).collect();
        let offer =
            Confirm::new("Go on?", format!("The agent is not finished, but {reason}"), ["go on", "stop here"], on_yes);
        self.add_layer(Box::new(offer), None, |app, layer| app.session.dialogs.push_back(layer));
    }

    fn notify(&mut self, text: String) {
        let away = !self.window_focused || self.now - self.last_input >= AWAY_TIMEOUT;
        if away && self.ui.config.settings.ui.notifications {
            self.tasks.push(Task::Notify(text));
        }
    }

    pub fn title(&self) -> String {
        let state = match () {
            _ if !self.session.dialogs.is_empty() => "Needs you · ",
            _ if self.is_busy() => "Working · ",
            _ => "",
        };
        format!("{state}{} · longrein", self.ui.config.paths.root.file_name().unwrap_or_default().display())
    }

    pub(super) fn is_busy(&self) -> bool {
        self.session.lead.state.is_busy() || self.session.others.values().any(|agent| agent.state.is_busy())
    }

    /// What the session has cost. `None` if its transcript is empty.
    pub fn spend(&self) -> Option<Spend> {
        let spend = self.session.lead.state.status.as_ref().map(|status| status.spend);
        self.session.transcript.last_seq().map(|_| spend.unwrap_or_default())
    }
}
