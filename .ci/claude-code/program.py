"""A program on the Claude Agent SDK. It takes the agent's path, and prints what it saw."""

import asyncio
import json
import sys
from typing import Any

import claude_agent_sdk as sdk

seen: dict[str, list[str | None]] = {"answers": [], "asked": [], "hooked": []}


@sdk.tool("count", "Counts bees", {"frames": int})
async def count(arguments: dict[str, Any]) -> dict[str, Any]:
    return {"content": [{"type": "text", "text": f"{arguments['frames'] * 1000} bees"}]}


async def approve(tool: str, arguments: dict[str, Any], _: sdk.ToolPermissionContext) -> sdk.PermissionResult:
    seen["asked"].append(tool)
    if arguments.get("file_path") == "no.txt":
        return sdk.PermissionResultDeny(message="Not that file.")
    return sdk.PermissionResultAllow()


async def guard(event: Any, _call: str | None, _context: sdk.HookContext) -> sdk.HookJSONOutput:
    seen["hooked"].append(event["tool_input"]["command"])
    return {
        "hookSpecificOutput": {
            "hookEventName": "PreToolUse",
            "permissionDecision": "deny",
            "permissionDecisionReason": "No commands today.",
        }
    }


async def main() -> None:
    options = sdk.ClaudeAgentOptions(
        cli_path=sys.argv[1],
        model="deepseek/deepseek-flash",
        system_prompt="You keep bees.",
        can_use_tool=approve,
        hooks={"PreToolUse": [sdk.HookMatcher(matcher="Bash", hooks=[guard])]},
        mcp_servers={"hive": sdk.create_sdk_mcp_server("hive", tools=[count])},
        include_partial_messages=True,
    )
    async with sdk.ClaudeSDKClient(options) as client:
        for prompt in ["first", "second", "a story", "fourth"]:
            await client.query(prompt)
            interrupts = prompt == "a story"
            async for message in client.receive_response():
                if interrupts and isinstance(message, sdk.StreamEvent):
                    interrupts = False
                    await client.interrupt()
                if isinstance(message, sdk.ResultMessage):
                    seen["answers"].append(None if message.is_error else message.result)
    print(json.dumps(seen))


asyncio.run(asyncio.wait_for(main(), 120))
