import anthropic

client = anthropic.Anthropic()
request = {"model": "claude-sonnet-4-6", "messages": [{"role": "user", "content": "Say hello"}]}

assert request["model"] in [model.id for model in client.models.list()]
counted = client.messages.count_tokens(**request).input_tokens

message = client.messages.create(max_tokens=100, **request)
assert message.usage.input_tokens + message.usage.cache_read_input_tokens == counted
print(message.content[0].text)

with client.messages.stream(max_tokens=100, **request) as stream:
    print("".join(stream.text_stream))
    assert stream.get_final_message().usage.output_tokens == message.usage.output_tokens

try:
    client.messages.create(max_tokens=100, **request)
except anthropic.APIStatusError as error:
    print(error.status_code, error.body["error"]["message"])
