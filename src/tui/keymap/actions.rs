//! The one table of everything that a key can do. It drives the keys, the hints, `/help` and rebinding.

/// A row of the table. `name` is its key under `[keys]` in the settings, and so must never change.
pub struct Binding {
    pub action: Action,
    pub group: &'static str,
    pub name: &'static str,
    pub keys: &'static [&'static str],
    pub help: &'static str,
}

macro_rules! actions {
    ($($group:literal { $($action:ident $name:literal [$($key:literal),*] $help:literal)* })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Action {
            $($(#[doc = $help] $action,)*)*
        }

        /// In the order of [`Action`]'s variants.
        pub const TABLE: &[Binding] = &[
            $($(Binding { action: Action::$action, group: $group, name: $name, keys: &[$($key),*], help: $help },)*)*
        ];
    };
}

actions! {
    "Prompt" {
        Submit "submit" ["enter"] "Send, or steer while the agent works"
        Complete "complete" ["tab"] "Complete, or queue for after the turn"
        Newline "newline" ["ctrl+j", "shift+enter", "alt+enter"] "New line; so does \\ before Enter"
        Previous "previous" ["up"] "Line up, then take back queued input, then earlier prompts"
        Next "next" ["down"] "Line down, then later prompts"
        History "history" ["ctrl+r"] "Search earlier prompts"
        Editor "editor" ["ctrl+g"] "Write the prompt in your editor, with pastes expanded"
        ExpandPaste "expand_paste" ["alt+e"] "Expand a long paste in the draft"
        PasteImage "paste_image" ["ctrl+v"] "Attach the image on the clipboard"
    }
    "Editing" {
        CharBack "char_back" ["left", "ctrl+b"] "A character back"
        CharForward "char_forward" ["right", "ctrl+f"] "A character forward"
        WordBack "word_back" ["alt+b", "ctrl+left", "alt+left"] "A word back"
        WordForward "word_forward" ["alt+f", "ctrl+right", "alt+right"] "A word forward"
        LineStart "line_start" ["ctrl+a", "home"] "To the start of the line"
        LineEnd "line_end" ["ctrl+e", "end"] "To the end of the line"
        DeleteBack "delete_back" ["backspace", "ctrl+h"] "Delete the character before the caret"
        DeleteForward "delete_forward" ["delete", "ctrl+d"] "Delete the character after the caret"
        CutToSpace "cut_to_space" ["ctrl+w"] "Cut back to the last space"
        CutWordBack "cut_word_back" ["alt+backspace", "ctrl+backspace"] "Cut the word before the caret"
        CutWordForward "cut_word_forward" ["alt+d", "ctrl+delete", "alt+delete"] "Cut the word after the caret"
        CutToStart "cut_to_start" ["ctrl+u"] "Cut to the start of the line"
        CutToEnd "cut_to_end" ["ctrl+k"] "Cut to the end of the line"
        PutBack "put_back" ["ctrl+y"] "Put back what was cut"
        UndoEdit "undo_edit" ["ctrl+_", "ctrl+-", "ctrl+/"] "Undo the last edit of the text"
    }
    "Anywhere" {
        Interrupt "interrupt" ["esc"] "Interrupt and keep the work; twice, rewind"
        NextMode "next_mode" ["shift+tab"] "Next permission mode"
        Background "background" ["ctrl+b"] "Move the running command to the background"
        Palette "palette" ["ctrl+p"] "Command palette"
        Search "search" ["ctrl+f"] "Search the conversation, or the focused pane"
        Abort "abort" ["ctrl+c"] "Interrupt or clear; twice, quit"
        Quit "quit" ["ctrl+d"] "Quit, when the prompt is empty"
        Suspend "suspend" ["ctrl+z"] "Suspend to the shell"
        Redraw "redraw" ["ctrl+l"] "Redraw the screen"
        ToggleMouse "toggle_mouse" ["alt+m", "f6"] "Leave the mouse to the terminal, or take it again"
    }
    "Layout" {
        FocusConversation "focus_conversation" ["alt+1", "f1"] "Focus Conversation"
        FocusTodos "focus_todos" ["alt+2", "f2"] "Focus Todos"
        FocusTools "focus_tools" ["alt+3", "f3"] "Focus Tools"
        FocusDiff "focus_diff" ["alt+4", "f4"] "Focus Diff"
        Enlarge "enlarge" ["ctrl+o"] "Enlarge the pane, or shrink it again"
        Hide "hide" ["alt+0", "f5"] "Hide the focused side pane, or all of them; again, show them"
        Narrow "narrow" ["alt+,"] "Move the divider left"
        Widen "widen" ["alt+."] "Move the divider right"
        Shorten "shorten" ["alt+-"] "Make the focused side pane shorter"
        Lengthen "lengthen" ["alt+="] "Make the focused side pane taller"
    }
    "Panes and lists" {
        Up "up" ["up", "k"] "Up"
        Down "down" ["down", "j"] "Down"
        Left "left" ["left", "h"] "Left"
        Right "right" ["right", "l"] "Right"
        PageUp "page_up" ["pageup"] "A page up; from the prompt, in the conversation"
        PageDown "page_down" ["pagedown"] "A page down"
        Top "top" ["home", "g", "ctrl+home"] "To the start"
        Bottom "bottom" ["end", "G", "ctrl+end"] "To the end, and follow it"
        Accept "accept" ["enter"] "Choose, open or fold"
        Toggle "toggle" ["space"] "Switch the item under the cursor"
        Cancel "cancel" ["esc"] "Close, or go back to the prompt"
        Switch "switch" ["tab"] "Next section or view"
        Select "select" ["v"] "Start or drop a selection"
        Copy "copy" ["y"] "Copy the selection, or the item under the cursor"
        Source "source" ["s"] "Show a diagram's source, or the diagram"
        Thinking "thinking" ["t"] "Unfold or fold thinking"
        NextMatch "next_match" ["n"] "Next match"
        PreviousMatch "previous_match" ["N"] "Previous match"
    }
    "Approvals" {
        Allow "allow" ["y"] "Allow what is selected"
        Always "always" ["a"] "Always allow, by a rule that you can edit"
        AcceptEdits "accept_edits" ["A"] "Apply what is selected, and accept later edits unasked"
        Deny "deny" ["n", "esc"] "Deny"
        Comment "comment" ["c"] "Deny with a comment"
        NextHunk "next_hunk" ["j"] "Next hunk"
        PreviousHunk "previous_hunk" ["k"] "Previous hunk"
        Unconfined "unconfined" ["u"] "Run a blocked command outside the sandbox"
        ToggleFile "toggle_file" ["f"] "Switch the whole file"
        EditProposal "edit_proposal" ["e"] "Edit the proposal in your editor"
        Try "try" ["t"] "Try the command first, and review what it changes"
        Peek "peek" ["p"] "Fold the question away to read the conversation, or bring it back"
    }
    "Review" {
        NextFile "next_file" ["]", "J"] "Next file"
        PreviousFile "previous_file" ["[", "K"] "Previous file"
        Split "split" ["s"] "Show old and new side by side, or one above the other"
        RevertHunk "revert_hunk" ["r"] "Revert the hunk"
        RevertFile "revert_file" ["R"] "Revert the file"
    }
}
