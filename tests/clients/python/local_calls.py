"""Calls a real model in each dialect, streamed and not, and prints the input and output tokens that it counted."""

import os

import anthropic
import openai

url = os.environ["OLLAMA_BASE_URL"]
gpt, claude = openai.OpenAI(base_url=url, api_key="none"), anthropic.Anthropic(base_url=url, api_key="none")
model, messages = "smol", [{"role": "user", "content": "Name three colours."}]


def chat(stream):
    request = {"model": model, "messages": messages, "max_tokens": 12}
    if stream:
        reply = list(gpt.chat.completions.create(stream=True, stream_options={"include_usage": True}, **request))[-1]
    else:
        reply = gpt.chat.completions.create(**request)
    return reply.usage.prompt_tokens, reply.usage.completion_tokens


def responses(stream):
    reply = gpt.responses.create(model=model, input=messages, max_output_tokens=16, stream=stream)
    usage = (list(reply)[-1].response if stream else reply).usage
    return usage.input_tokens, usage.output_tokens


def anthropic_messages(stream):
    request = {"model": model, "messages": messages, "max_tokens": 12}
    if stream:
        with claude.messages.stream(**request) as events:
            usage = events.get_final_message().usage
    else:
        usage = claude.messages.create(**request).usage
    return usage.input_tokens + (usage.cache_read_input_tokens or 0), usage.output_tokens


for call in chat, responses, anthropic_messages:
    for stream in False, True:
        print(*call(stream))
