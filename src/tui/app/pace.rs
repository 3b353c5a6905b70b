//! When to draw, and how much. Keys are drawn at once and streams at 30 frames a second; at rest there is no timer.

use std::time::{Duration, Instant};

const FRAME: Duration = Duration::from_millis(33);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Damage {
    /// The composer and the status line, at once.
    Prompt,
    /// Everything, at once.
    All,
    /// Everything, when the next frame is due.
    Stream,
}

#[derive(Debug)]
pub struct Pace {
    prompt: bool,
    all: bool,
    stream: bool,
    last_whole: Instant,
    /// When time alone will change the screen, and what.
    alarm: Option<(Instant, Damage)>,
}

impl Pace {
    pub fn new(now: Instant) -> Self {
        Self { prompt: false, all: true, stream: false, last_whole: now, alarm: None }
    }

    pub fn damage(&mut self, damage: Damage) {
        *match damage {
            Damage::Prompt => &mut self.prompt,
            Damage::All => &mut self.all,
            Damage::Stream => &mut self.stream,
        } = true;
    }

    pub fn set_alarm(&mut self, alarm: Option<(Instant, Damage)>) {
        self.alarm = alarm;
    }

    /// What has to be drawn now, if anything. A key does not wait for a stream's frame, even one that is due.
    pub fn due(&self, now: Instant) -> Option<Damage> {
        if self.all || self.prompt {
            Some(if self.all { Damage::All } else { Damage::Prompt })
        } else if self.stream && now >= self.last_whole + FRAME {
            Some(Damage::All)
        } else {
            self.alarm.filter(|(at, _)| now >= *at).map(|(_, damage)| damage)
        }
    }

    pub fn drew(&mut self, whole: bool, now: Instant) {
        self.prompt = false;
        if whole {
            (self.all, self.stream, self.last_whole) = (false, false, now);
        }
    }

    pub fn since_whole(&self, now: Instant) -> Duration {
        now - self.last_whole
    }

    /// Whether a frame is coming anyway, so that there is no need to wake for each event before it.
    pub fn is_streaming(&self) -> bool {
        self.stream
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.stream.then(|| self.last_whole + FRAME).into_iter().chain(self.alarm.map(|(at, _)| at)).min()
    }
}
