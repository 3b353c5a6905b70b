//! Sub-agents, the task board, teams and worktrees.
