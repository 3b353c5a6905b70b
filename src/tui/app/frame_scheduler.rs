//! When to draw, and how much. Keys are drawn at once and streams at 30 frames a second; when idle there is no timer.

use std::time::{Duration, Instant};

const FRAME_INTERVAL: Duration = Duration::from_millis(33);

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
pub struct FrameScheduler {
    prompt: bool,
    all: bool,
    /// Streamed content has changed since the last full frame.
    streamed: bool,
    last_whole: Instant,
    next_for_stream: Instant,
    /// The next timed redraw, and its extent.
    timer: Option<(Instant, Damage)>,
}

impl FrameScheduler {
    pub fn new(now: Instant) -> Self {
        Self {
            prompt: false,
            all: true,
            streamed: false,
            last_whole: now,
            next_for_stream: now + FRAME_INTERVAL,
            timer: None,
        }
    }

    pub fn damage(&mut self, damage: Damage) {
        match damage {
            Damage::Prompt => self.prompt = true,
            Damage::All => self.all = true,
            Damage::Stream => self.streamed = true,
        }
    }

    pub fn set_timer(&mut self, timer: Option<(Instant, Damage)>) {
        self.timer = timer;
    }

    /// What has to be drawn now, if anything. A key does not wait for a stream's frame, even one that is due.
    pub fn due(&self, now: Instant) -> Option<Damage> {
        if self.all || self.prompt {
            Some(if self.all { Damage::All } else { Damage::Prompt })
        } else if self.is_streaming() && now >= self.next_for_stream {
            Some(Damage::All)
        } else {
            self.timer.filter(|(at, _)| now >= *at).map(|(_, damage)| damage)
        }
    }

    pub fn mark_drawn(&mut self, whole: bool, now: Instant) {
        self.prompt = false;
        if whole {
            self.next_for_stream = now + FRAME_INTERVAL;
            self.all = false;
            self.streamed = false;
            self.last_whole = now;
        }
    }

    pub fn since_whole(&self, now: Instant) -> Duration {
        now - self.last_whole
    }

    /// Whether a frame is coming anyway, so that there is no need to wake for each event before it.
    pub fn is_streaming(&self) -> bool {
        self.streamed
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.is_streaming().then_some(self.next_for_stream).into_iter().chain(self.timer.map(|(at, _)| at)).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_of_any_speed_gets_the_same_frames_and_a_key_never_waits() {
        let mut now = Instant::now();
        let mut frames = FrameScheduler::new(now);
        for pieces in [3, 300] {
            (0..pieces).for_each(|_| frames.damage(Damage::Stream));
            now = frames.deadline().unwrap();
            frames.mark_drawn(true, now);
            frames.damage(Damage::Stream);
            assert_eq!(
                (frames.due(now), frames.deadline()),
                (None, Some(now + FRAME_INTERVAL)),
                "after {pieces} pieces"
            );
            frames.damage(Damage::Prompt);
            assert_eq!(frames.due(now), Some(Damage::Prompt));
        }
    }
}
