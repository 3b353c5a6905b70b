"""Drives the agent that the arguments start with the official client: an approval, a cancellation, then a load."""

import asyncio
import logging
import os
import sys
from pathlib import Path
from typing import Any, cast

import acp
from acp import schema


class Editor:
    def __init__(self) -> None:
        self.updates: list[Any] = []
        self.approved: list[schema.ToolCallUpdate] = []
        self.story_began = asyncio.Event()

    async def session_update(self, update: Any, **_: Any) -> None:
        self.updates.append(update)
        if "Written.O" in self.said(schema.AgentMessageChunk):
            self.story_began.set()

    async def request_permission(
        self, tool_call: schema.ToolCallUpdate, options: list[schema.PermissionOption], **_: Any
    ) -> schema.RequestPermissionResponse:
        assert not Path("a.txt").exists()
        self.approved.append(tool_call)
        once = next(option.option_id for option in options if option.kind == "allow_once")
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(outcome="selected", option_id=once))

    def said(self, kind: type[Any]) -> str:
        return "".join(update.content.text for update in self.updates if isinstance(update, kind))


class Complaints(logging.Handler):
    """The client only logs a notification that does not fit its schema."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.lines: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.lines.append(self.format(record))


def prompt(text: str) -> list[Any]:
    return [schema.TextContentBlock(type="text", text=text)]


async def converse() -> None:
    editor, cwd = Editor(), os.getcwd()
    async with acp.spawn_agent_process(cast(acp.Client, editor), *sys.argv[1:], env=os.environ) as (agent, process):
        assert (await agent.initialize(protocol_version=1)).protocol_version == 1
        session = (await agent.new_session(cwd=cwd, mcp_servers=[])).session_id

        first = await agent.prompt(session_id=session, prompt=prompt("Write. "))
        assert first.stop_reason == "end_turn", first
        (call,) = editor.approved
        diffs = [part for part in call.content or [] if isinstance(part, schema.FileEditToolCallContent)]
        assert [(diff.path, diff.old_text, diff.new_text) for diff in diffs] == [(f"{cwd}/a.txt", None, "x\n")]

        second = asyncio.create_task(agent.prompt(session_id=session, prompt=prompt("Tell a story.")))
        await editor.story_began.wait()
        await agent.cancel(session_id=session)
        assert (await second).stop_reason == "cancelled"

        await agent.load_session(cwd=cwd, session_id=session, mcp_servers=[])
        await agent.set_session_mode(session_id=session, mode_id="plan")
        assert editor.said(schema.UserMessageChunk) == "Write. Tell a story."
    assert process.returncode == 0, process.returncode


if __name__ == "__main__":
    complaints = Complaints()
    logging.getLogger().addHandler(complaints)
    asyncio.run(asyncio.wait_for(converse(), timeout=60))
    assert not complaints.lines, complaints.lines
