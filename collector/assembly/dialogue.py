"""What the user and the agent said, among all that models were told and wrote."""

from itertools import pairwise

from msgspec import UNSET, Struct

from tracegrade.collector.assembly.calls import Call
from tracegrade.collector.assembly.tree import Node
from tracegrade.collector.dialects import messages, payloads
from tracegrade.collector.dialects.facts import Prompt, Said
from tracegrade.collector.dialects.values import mapping, parsed, written
from tracegrade.schemas.run import Message


class Dialogue(Struct):
    input: str | None = None
    output: str | None = None
    system_prompt: str | None = None
    history: list[Message] = []
    conversation: list[Message] = []
    ended_on_tool_call: bool = False
    answered_by: Node | None = None
    """The agent or chain that reported the output as its own."""


def main_line(activity: list[Node]) -> list[Node]:
    """The calls of the agent that faces the user: not those within a tool, nor side calls beside the agent."""
    outer = [node for node in activity if not node.in_tool]
    inside = [node for node in outer if node.in_agent]
    return inside if any(node.kind == "model" for node in inside) else outer


def read(main: list[Node], opening: list[Node], closing: list[Node], calls: list[Call]) -> Dialogue:
    """`opening` and `closing` lead from the root to the first and last call. The outermost span knows best."""
    dialogue = Dialogue()
    models = [node for node in main if node.kind == "model"]
    _question(dialogue, opening, models[0] if models else None)
    _answer(dialogue, closing, main, models, calls)
    if dialogue.input:
        dialogue.conversation.append(Message(role="user", content=dialogue.input))
    dialogue.conversation += _later_turns(main)
    if dialogue.output:
        dialogue.conversation.append(Message(role="assistant", content=dialogue.output))
    return dialogue


def asked(node: Node) -> Prompt | None:
    if not node.prompt and node.input is not UNSET and node.kind in ("agent", "other"):
        node.prompt = payloads.question(node.input)
    return node.prompt


def answered(node: Node) -> Said | None:
    if not node.reply and node.output is not UNSET and node.kind in ("agent", "other"):
        node.reply = payloads.answer(node.output)
    return node.reply


def _question(dialogue: Dialogue, opening: list[Node], model: Node | None) -> None:
    outer = next((node for node in opening if node.kind != "model" and asked(node)), None)
    for node in (outer, model):
        if not node or not node.prompt:
            continue
        said = node.prompt.earlier() + node.prompt.news
        spoken = [s for s in said if s.text and s.role in ("user", "assistant")]
        turns = [at for at, s in enumerate(spoken) if s.role == "user"]
        if turns:
            dialogue.input = dialogue.input or spoken[turns[-1]].text
            history = [Message(role=s.role, content=s.text) for s in spoken[: turns[-1]]]  # type: ignore[arg-type]
            dialogue.history = history or dialogue.history
        system = "\n".join(s.text for s in said if s.role == "system" and s.text)
        dialogue.system_prompt = system or dialogue.system_prompt
    for node in reversed([*opening, model] if model else opening):
        if node.system and not dialogue.system_prompt:
            dialogue.system_prompt = messages.message({"content": messages.blocks(node.system)}).text


def _answer(
    dialogue: Dialogue, closing: list[Node], main: list[Node], models: list[Node], calls: list[Call]
) -> None:
    last = models[-1] if models else None
    reply = last.reply if last and not last.error else None
    captured = dialogue.input is not None
    for node in closing:
        said = answered(node) if node.kind != "model" else None
        silent = said and node.kind == "agent" and _is_silence(said, captured)
        if said and (said.text or silent):
            dialogue.output, dialogue.answered_by = said.text or "", node
            break

    final = _take_final_answer(calls, last, dialogue.output)
    if dialogue.output is None and final and final.arguments is not UNSET:
        dialogue.output = written(mapping(final.arguments).get("answer", final.arguments))
    elif reply and dialogue.output is None:
        if reply.text:
            dialogue.output = _after_reasoning(reply.text)
        elif not reply.withheld and (captured or reply.text == ""):
            dialogue.output = ""
    elif reply and reply.text and reply.text.strip() == (dialogue.output or "").strip():
        dialogue.output = reply.text  # without the newline that a framework adds

    acted = bool(main) and (
        main[-1].kind != "model" or bool(reply and reply.requests) or main[-1].finish == "tool_calls"
    )
    if acted and not final:
        said_before = (node.reply.text for node in models if node.reply)
        dialogue.ended_on_tool_call = not dialogue.output or dialogue.output in said_before


def _is_silence(said: Said, captured: bool) -> bool:
    return not said.withheld and not said.requests and (said.text == "" or captured)


def _take_final_answer(calls: list[Call], last: Node | None, output: str | None) -> Call | None:
    """Removes the calls that only deliver an answer: so named, or with the agent's output as arguments."""
    structured = parsed(output) if output and output.startswith("{") else None
    final = None
    kept = []
    for call in calls:
        ending = call.asker is last or (call.asker is None and call is calls[-1])
        named = call.name == "final_answer" or call.name.startswith("final_result")
        if named or (ending and structured and call.arguments == structured):
            final = call if ending else final
            if call.node:
                call.node.kind = "other"
        else:
            kept.append(call)
    calls[:] = kept
    return final


def _after_reasoning(text: str) -> str:
    """A ReAct agent shows the user only what follows its thought."""
    if text.startswith("Thought:"):
        for marker in ("\nFinal Answer:", "\nAnswer:"):
            if marker in text:
                return text.partition(marker)[2].strip()
    return text


def _later_turns(main: list[Node]) -> list[Message]:
    """Where the agent answered and the user went on within one trace."""
    turns = []
    for before, node in pairwise(main):
        reply, prompt = before.reply, node.prompt
        if not (reply and reply.text and prompt and prompt.news) or reply.requests:
            continue
        words = prompt.news[-1]
        if words.role != "user" or not words.text:
            continue
        # The next step of a chain also gets a user message, but not the answer before it.
        if earlier := prompt.earlier():
            goes_on = (earlier[-1].text or "").strip() == reply.text.strip()
        else:  # only what is new was recorded
            goes_on = (
                len(prompt.news) == 1
                and node.parent is before.parent
                and node.parent is node.owner is not None
            )
        if goes_on:
            turns += [Message(role="assistant", content=reply.text), Message(role="user", content=words.text)]
    return turns
