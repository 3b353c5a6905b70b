// A program on the Claude Agent SDK. It takes the agent's path, and prints what it saw.

import { EventEmitter, on } from "node:events";
import { createSdkMcpServer, query, tool } from "@anthropic-ai/claude-agent-sdk";
import { z } from "zod";

const seen = { answers: [], asked: [], hooked: [] };
const prompts = ["first", "second", "a story", "fourth"];
const turns = new EventEmitter();

async function* conversation() {
  const results = on(turns, "result");
  for (const content of prompts) {
    yield { type: "user", message: { role: "user", content }, parent_tool_use_id: null };
    await results.next();
  }
}

const count = tool("count", "Counts bees", { frames: z.number() }, async ({ frames }) => ({
  content: [{ type: "text", text: `${frames * 1000} bees` }],
}));

async function canUseTool(name, input) {
  seen.asked.push(name);
  if (input.file_path === "no.txt") return { behavior: "deny", message: "Not that file." };
  return { behavior: "allow", updatedInput: input };
}

async function guard(event) {
  seen.hooked.push(event.tool_input.command);
  const decision = { permissionDecision: "deny", permissionDecisionReason: "No commands today." };
  return { hookSpecificOutput: { hookEventName: "PreToolUse", ...decision } };
}

const session = query({
  prompt: conversation(),
  options: {
    pathToClaudeCodeExecutable: process.argv[2],
    model: "deepseek/deepseek-flash",
    systemPrompt: "You keep bees.",
    canUseTool,
    hooks: { PreToolUse: [{ matcher: "Bash", hooks: [guard] }] },
    mcpServers: { hive: createSdkMcpServer({ name: "hive", tools: [count] }) },
    includePartialMessages: true,
  },
});
setTimeout(() => process.exit(1), 120_000).unref();

let hasInterrupted = false;
for await (const message of session) {
  if (message.type === "stream_event" && prompts[seen.answers.length] === "a story" && !hasInterrupted) {
    hasInterrupted = true;
    await session.interrupt();
  }
  if (message.type === "result") {
    seen.answers.push(message.is_error ? null : message.result);
    turns.emit("result");
  }
}
console.log(JSON.stringify(seen));
