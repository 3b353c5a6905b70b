//! When to draw, and how much. Keys are drawn at once and streams at 20 frames a second; when idle there is no timer.

use std::time::{Duration, Instant};

const FRAME_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Damage {
    /// The composer and the status line, at once.
    Prompt,
    /// Everything, at once.
    All,
    /// Everything, when the next frame is due.
    Stream,
    /// The text of the conversation, when the next frame is due.
    Reply,
}

#[derive(Debug)]
pub struct FrameScheduler {
    prompt: bool,
    all: bool,
    /// Streamed content has changed since the last full frame.
    streamed: bool,
    replied: bool,
    /// The last frame drew more of a reply, so the next probably will too.
    expects_reply: bool,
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
            replied: false,
            expects_reply: false,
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
            Damage::Reply => self.replied = true,
        }
    }

    pub fn set_timer(&mut self, timer: Option<(Instant, Damage)>) {
        self.timer = timer;
    }

    /// Ends the wait for more of a reply, once its frame has come.
    pub fn tick(&mut self, now: Instant) {
        self.expects_reply &= now < self.next_for_stream;
    }

    /// What has to be drawn now, if anything. A key does not wait for a stream's frame, even one that is due.
    pub fn due(&self, now: Instant) -> Option<Damage> {
        let timed = self.timer.filter(|(at, _)| now >= *at).map(|(_, damage)| damage);
        if self.all || self.prompt {
            Some(if self.all { Damage::All } else { Damage::Prompt })
        } else if (self.streamed || self.replied) && now >= self.next_for_stream {
            Some(if self.streamed || timed == Some(Damage::All) { Damage::All } else { Damage::Reply })
        } else {
            timed
        }
    }

    pub fn mark_drawn(&mut self, drawn: Damage, now: Instant) {
        self.prompt &= drawn == Damage::Reply;
        if drawn != Damage::Prompt {
            self.next_for_stream = now + FRAME_INTERVAL;
            self.expects_reply = std::mem::take(&mut self.replied);
        }
        if drawn == Damage::All {
            self.all = false;
            self.streamed = false;
            self.last_whole = now;
        }
    }

    pub fn since_whole(&self, now: Instant) -> Duration {
        now - self.last_whole
    }

    /// Whether the loop wakes for the next frame anyway, so that there is no need to wake for each event before it.
    pub fn is_streaming(&self) -> bool {
        self.streamed || self.replied || self.expects_reply
    }

    /// During a stream, the timer waits for the next frame.
    pub fn deadline(&self) -> Option<Instant> {
        if self.is_streaming() { Some(self.next_for_stream) } else { self.timer.map(|(at, _)| at) }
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
            frames.mark_drawn(Damage::All, now);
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

    #[test]
    fn a_reply_that_pauses_costs_one_more_wake() {
        let mut frames = FrameScheduler::new(Instant::now());
        frames.mark_drawn(Damage::All, Instant::now());
        frames.damage(Damage::Reply);
        let now = frames.deadline().unwrap();
        assert_eq!(frames.due(now), Some(Damage::Reply));
        frames.mark_drawn(Damage::Reply, now);
        let now = frames.deadline().unwrap();
        frames.tick(now);
        assert_eq!((frames.due(now), frames.deadline(), frames.is_streaming()), (None, None, false));
    }
}
